"""Evaluates a formula at each setting of a learner, and labels the figures like a Result's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._learners.base import Learner, as_learner
from tdlab._support import checks as check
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


def over_time(
    learner: Learner,
    figures: Callable[[Any, Array], Mapping[str, Any]],
    checkpoints: ArrayLike,
    unit: str = "step",
) -> xr.Dataset:
    """`figures` is given the distinct checkpoints in order, however they were asked for."""
    asked = np.atleast_1d(check.times("checkpoints", checkpoints, unit))
    if asked.ndim != 1 or asked.size == 0:
        raise ValueError(
            f"checkpoints={check.show(checkpoints)} is not a list of {unit}s; pass one"
        )
    times, order = np.unique(asked, return_inverse=True)
    table = tabulate(learner, lambda setting: figures(setting, times), times, unit=unit)
    return xr.Dataset(table).isel({unit: order})
