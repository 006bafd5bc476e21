"""Sutton and Barto's Figure 6.5: Q-learning is fooled by its own maximum, and Double Q is not."""

import matplotlib.pyplot as plt

import tdlab as td

study = td.compare(
    td.problems.maximization_bias(),
    {"Q-learning": td.QLearning(0.1, 0.1), "Double Q-learning": td.DoubleQLearning(0.1, 0.1)},
    episodes=300,
    runs=10_000,
    metrics="episode_length",
    checkpoints=range(1, 301),
)
# An episode has a second step only if it began with the action "left".
left = {name: result["episode_length"].mean("run") - 1 for name, result in study.items()}

figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
for name, share in left.items():
    ax.plot(share.episode, 100 * share, label=name)
ax.axhline(5, color="0.4", linestyle="--", label="optimal")
ax.set(xlabel="episodes", ylabel="% of left actions from A", ylim=(0, 100))
ax.legend(frameon=False)
figure.savefig("figure_6_5.png")
