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

figure, (errors, axes) = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for above, ax, (name, result) in zip(errors, axes, results.items(), strict=True):
    td.plot.learning_curves(result, "rmspbe", ax=above).set(title=name)
    paths = result.history("weights").sel(run=0, step=slice(1000))
    ax.plot(paths.step, paths, label=[f"$w_{k}$" for k in range(1, 9)])
    ax.set(xlabel="steps", ylabel="weight")
axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
figure.savefig("baird.png")
