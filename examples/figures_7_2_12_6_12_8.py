"""Sutton and Barto's parameter studies on the 19-state walk: mean error over ten episodes."""

import numpy as np

import tdlab as td

walk = td.problems.random_walk(19, left_reward=-1)
alpha = td.sweep(np.linspace(0.02, 1, 50))
lam = td.sweep([0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1])
figures = {
    "7.2": td.NStepTD(alpha, n=td.sweep([2**k for k in range(10)])),
    "12.6": td.TD(alpha, lam),
    "12.8": td.TrueOnlineTD(alpha, lam),
}
best = {}
for name, learner in figures.items():
    result = td.simulate(
        walk, learner, episodes=10, runs=300, metrics="rms", checkpoints=range(1, 11)
    )
    errors = result["rms"].mean(["run", "episode"]).to_series()
    best[name] = errors.min()
    print(f"Figure {name}, the best setting:", errors.nsmallest(1).to_string(), sep="\n")

    ax = td.plot.sensitivity(result, "alpha", over="mean")
    ax.set(yscale="linear", ylim=(0.25, 0.55), title=f"Figure {name}: {type(learner).__name__}")
    ax.figure.savefig(f"figure_{name}.png")
