"""Evaluates a formula at each setting of a learner, and labels the figures like a Result's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from tdlab._learners.base import Learner, as_learner
from tdlab._support.grids import Grid
from tdlab._support.types import Array


def tabulate(
    learner: Learner,
    figures: Callable[[Any], Mapping[str, Any]],
    steps: Array | None = None,
    unit: str = "step",
) -> dict[str, Any]:
    """Floats if there is one of each, else DataArrays over (sweeps..., step, features...)."""
    grid = Grid(as_learner(learner))
    rows = [figures(setting) for setting in grid.points(learner)]
    shape = grid.shape
    coords = grid.axes | ({unit: steps} if steps is not None and steps.ndim else {})

    def labelled(name: str) -> Any:
        values = np.array([row[name] for row in rows], float)
        values = values.reshape(shape + values.shape[1:])
        if values.ndim == 0:
            return float(values)
        dims = [*coords, "feature", "other_feature"][: values.ndim]
        return xr.DataArray(values, coords, dims, name=name)

    return {name: labelled(name) for name in rows[0]}
