"""Baird's star: off-policy TD diverges, and TDC does not (Sutton and Barto, Figures 11.2, 11.5)."""

import matplotlib.pyplot as plt

import tdlab as td

results = td.compare(
    td.problems.baird(),
    {"TD": td.TD(alpha=0.01), "TDC": td.TDC(alpha=0.005, beta=0.05)},
    steps=5000,
    runs=200,
    initial=[1, 1, 1, 1, 1, 1, 10, 1],
    metrics=["rmsve", "rmspbe"],
    record="weights",
    checkpoints=range(0, 5001, 10),
)
print(results.summary("rmspbe"))
td.plot.learning_curves(results, "rmspbe").figure.savefig("baird.png")

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, (name, result) in zip(axes, results.items(), strict=True):
    paths = result.history("weights").sel(run=0, step=slice(1000))
    ax.plot(paths.step, paths, label=[f"$w_{k}$" for k in range(1, 9)])
    ax.set(title=name, xlabel="steps", ylabel="weight")
axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
figure.savefig("baird_weights.png")
