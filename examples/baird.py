"""Baird's star: off-policy TD diverges, and TDC does not."""

import tdlab as td

problem, initial = td.problems.baird(), [1, 1, 1, 1, 1, 1, 10, 1]
learners = {"TD": td.TD(alpha=0.01), "TDC": td.TDC(alpha=0.005, beta=0.05)}
ax, results = None, {}
for name, learner in learners.items():
    result = td.simulate(
        problem, learner, 5000, runs=200, initial=initial, metrics=["rmsve", "rmspbe"]
    )
    results[name] = result
    print(name, result.summary(), sep="\n")
    ax = td.plot.learning_curves(result, "rmsve", label=name, ax=ax)

ax.set(title="Baird's counterexample")
ax.figure.savefig("baird.png")
