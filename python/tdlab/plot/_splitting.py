"""The picture of a gradient splitting."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.problem import Problem, as_problem
from tdlab._models.mrp import MRP
from tdlab.plot._canvas import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def splitting_field(
    problem: Problem | MRP,
    lam: float = 0.0,
    *,
    initial: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """For two features: TD's mean update over the contours of the quadratic that it splits.

    The mean path and gradient descent both leave from `initial`, which is zero by default.
    """
    task = as_problem(problem)
    if task.n_features != 2:
        raise ValueError(
            f"the problem has {task.n_features} weights; this picture needs exactly 2, "
            "so give it two features"
        )
    splitting = task.splitting(lam)
    first = task.basis.weights("initial", initial)
    reach = 1.3 * np.linalg.norm(first - splitting.center) or 1.0
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 91)] * 2), axis=-1) + splitting.center
    ax = ax or new_axes()[0]
    heights = splitting.quadratic(grid)
    arrows = grid[3::6, 3::6]
    levels = np.unique(np.quantile(heights, np.linspace(0.1, 0.95, 9) ** 2))
    ax.contour(*np.moveaxis(grid, -1, 0), heights, levels, colors="0.65", linewidths=0.8)
    field = np.concatenate([arrows, -splitting.direction(arrows)], axis=-1)
    ax.quiver(*np.moveaxis(field, -1, 0), color="0.3", angles="xy", width=0.003)
    alpha = 0.02 / np.linalg.norm(splitting.matrix, 2)
    ax.plot(*splitting.mean_path(alpha, 5000, first).T, label="mean path of TD")
    ax.plot(*splitting.gradient_descent(alpha, 5000, first).T, "--", label="gradient descent")
    ax.plot(*splitting.center, "k*", label="fixed point")
    low = grid[0, 0]
    high = grid[-1, -1]
    ax.set(
        xlabel="weight 0",
        ylabel="weight 1",
        xlim=(low[0], high[0]),
        ylim=(low[1], high[1]),
        aspect="equal",
    )
    ax.legend(fontsize="small")
    return ax
