"""What theory says about a Result, worked out under the Result's own settings."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from tdlab import exact
from tdlab._learners.prediction import TD, ReplayTD
from tdlab._results.result import Result
from tdlab.bounds import Bound


def _conditions(result: Result) -> dict[str, Any]:
    experiment = result._experiment
    if experiment.unit != "step":
        raise ValueError("exact errors and bounds count steps, not episodes; simulate with steps=")
    return {name: getattr(experiment, name) for name in ("initial", "start", "sampling")}


def evaluated(result: Result, bound: Callable[..., Bound] | Bound) -> Bound:
    """At each checkpoint; or at the horizon alone, if that is what sets the step size."""
    conditions, steps = _conditions(result), result.data["step"].to_numpy()
    if isinstance(bound, Bound):
        return bound
    at_horizon = bound(result.problem, result.learner, [result._experiment.horizon], **conditions)
    if at_horizon.fixed_horizon:
        return at_horizon
    return bound(result.problem, result.learner, steps[steps > 0], **conditions)


def bound_curve(result: Result, bound: Bound, metric: str) -> xr.DataArray:
    iterate = "average" if getattr(result.learner, "average", False) else "last"
    if (bound.metric, bound.iterate) != (metric, iterate):
        raise ValueError(
            f"{bound.name} bounds {bound.metric!r} of the {bound.iterate} iterate, but this is "
            f"{metric!r} of the {iterate} one; simulate with metrics=[{bound.metric!r}] "
            f"and average={bound.iterate == 'average'}"
        )
    total = xr.DataArray(bound.total)
    return total if "step" in total.dims else total.expand_dims(step=[bound.steps])


def exact_curve(result: Result, metric: str) -> tuple[str, xr.DataArray]:
    """The nearest thing to an exact curve, under a name that says what it is."""
    conditions, steps = _conditions(result), result.data["step"].to_numpy()
    learner, name = result.learner, "exact"
    if isinstance(learner, ReplayTD):
        floor = exact.error_floor(result.problem, learner, metric, sampling=conditions["sampling"])
        return "approximate floor", xr.DataArray(floor).expand_dims(step=steps)
    if isinstance(learner, TD) and learner.radius is not None:
        learner, name = dataclasses.replace(learner, radius=None), "exact, without projection"
    every = np.union1d(steps, result._experiment.horizon)  # the horizon may set the step size
    curve = exact.learning_curve(result.problem, learner, every, metric, **conditions)
    return name, curve.sel(step=steps)
