"""Evaluates a formula at each setting of a learner, and labels the figures like a Result's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from tdlab._learners.prediction import Learner
from tdlab._support import checks as check
from tdlab._support import sweeps


def tabulate(
    learner: Learner, figures: Callable[[Any], Mapping[str, Any]], steps: Any = None
) -> dict[str, Any]:
    """Floats if there is one of each, else DataArrays over (sweeps..., step, feature)."""
    check.instance("learner", learner, Learner, "one such as td.TD(alpha=0.1)")
    axes = sweeps.axes(learner)
    rows = [figures(setting) for setting in sweeps.singles(learner)]
    shape, coords = (
        tuple(map(len, axes.values())),
        axes | ({"step": steps} if np.ndim(steps) else {}),
    )

    def labelled(name: str) -> Any:
        values = np.array([row[name] for row in rows], float)
        values = values.reshape(shape + values.shape[1:])
        if values.ndim == 0:
            return float(values)
        return xr.DataArray(values, coords, [*coords, "feature"][: values.ndim], name=name)

    return {name: labelled(name) for name in rows[0]}
