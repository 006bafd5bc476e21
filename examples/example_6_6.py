"""Sutton and Barto's Example 6.6: Sarsa takes the safe path, and Q-learning the cliff's edge."""

import matplotlib.pyplot as plt

import tdlab as td

learners = {"Sarsa": td.Sarsa(0.5, epsilon=0.1), "Q-learning": td.QLearning(0.5, epsilon=0.1)}
study = td.compare(
    td.problems.cliff_walking(), learners, episodes=500, runs=1000, checkpoints=range(501)
)
print(study.summary())

layout = [["returns", "returns"], ["returns", "returns"], [*study]]
figure, axes = plt.subplot_mosaic(layout, figsize=(10, 6), layout="constrained")
td.plot.learning_curves(study, ax=axes["returns"]).set(ylim=(-100, -15))
for name, result in study.items():
    td.plot.grid(result, ax=axes[name]).set(title=name)
figure.savefig("example_6_6.png")
