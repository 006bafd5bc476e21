"""Tail averaging leaves a bias in proportion to the step size, and Richardson-Romberg extrapolation
cancels it: twice the average at alpha, less the average at 2 alpha, on the same trajectory.
"""

import numpy as np

import tdlab as td

problem = td.Problem(td.problems.cycle(10), td.features.normalize(td.features.fourier(10, 2)))
learner = td.TD(td.sweep([0.1, 0.2]), average=td.Tail(5000))
steps = np.geomspace(10**4, 10**7, 19).round()
result = td.simulate(
    problem, learner, 10**7, runs=40, metrics="weight_error", record="weights", checkpoints=steps
)

weights = result.history("weights")
extrapolated = 2 * weights.sel(alpha=0.1) - weights.sel(alpha=0.2)
errors = problem.error("weight_error", extrapolated).mean(axis=0)
print(result.summary(), f"Extrapolated: {errors[-1]:.3g}", sep="\n")

ax = td.plot.learning_curves(result)
ax.plot(steps, errors, "k")
ax.annotate("extrapolated", (steps[-4], errors[-4]), (4, 4), textcoords="offset points")
ax.set_ylim(bottom=errors.min() / 2)
ax.figure.savefig("tail_averaging.png")
