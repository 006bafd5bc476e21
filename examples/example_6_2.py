"""Sutton and Barto's Example 6.2: TD(0) on the five-state random walk."""

import tdlab as td

learner = td.TD(alpha=td.sweep([0.05, 0.1, 0.15]))
result = td.simulate(
    td.problems.random_walk(5),
    learner,
    episodes=100,
    runs=2000,
    initial=0.5,
    metrics=["rms"],
    checkpoints=range(101),
)
print(result.summary())

ax = td.plot.learning_curves(result)
ax.set(yscale="linear", ylim=(0, 0.25), title="Example 6.2")
ax.figure.savefig("example_6_2.png")
