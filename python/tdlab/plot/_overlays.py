"""What theory says about a Result, worked out under the Result's own settings."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from tdlab import exact
from tdlab._engine.tasks import Task
from tdlab._learners.prediction import TD, ReplayTD
from tdlab._results.result import Result
from tdlab._support.grids import Grid
from tdlab._support.types import Array
from tdlab.bounds import Bound
from tdlab.errors import AccuracyError, AssumptionError

BoundLike: TypeAlias = Bound | Callable[..., Bound]
Overlay: TypeAlias = tuple[str, str, Array, Array]  # its name, dashes, steps and values


def _conditions(result: Result, task: Task) -> dict[str, Any]:
    if result.experiment.unit != "step":
        raise ValueError("exact errors and bounds count steps, not episodes; simulate with steps=")
    return {
        "initial": result.experiment.initial,
        "start": getattr(task.sampling, "start", None),
        "sampling": task.sampling.name,
    }


def _evaluated(result: Result, task: Task, bound: Callable[..., Bound]) -> Bound:
    """At each checkpoint; or at the horizon alone, if that is what sets the step size."""
    conditions = _conditions(result, task)
    at_horizon = bound(task.problem, result.learner, [result.experiment.horizon], **conditions)
    if at_horizon.fixed_horizon:
        return at_horizon
    steps = result.data["step"].to_numpy()
    return bound(task.problem, result.learner, steps[steps > 0], **conditions)


def _total_for(single: Result, bound: Bound) -> xr.DataArray:
    """A ready bound's figures for the one setting that is this learner."""
    total = xr.DataArray(bound.total)
    if bound.learner is None:
        return total
    grid = Grid(bound.learner)
    wanted = vars(single.learner) | {"average": None}
    for place, setting in zip(np.ndindex(grid.shape), grid.points(bound.learner), strict=True):
        if type(setting) is type(single.learner) and vars(setting) | {"average": None} == wanted:
            return total[place]
    raise AssumptionError(f"{bound.name} was worked out for {bound.learner}, not {single.learner}")


def _bound_curve(
    single: Result, task: Task, given: BoundLike, metric: str
) -> tuple[str, Array, Array]:
    bound = given if isinstance(given, Bound) else _evaluated(single, task, given)
    average = getattr(single.learner, "average", False)
    iterate = {True: "average", False: "last"}.get(average, "tail")
    if (bound.metric, bound.iterate) != (metric, iterate):
        raise AssumptionError(
            f"{bound.name} bounds {bound.metric!r} of the {bound.iterate} iterate, but this is "
            f"{metric!r} of the {iterate} one; simulate with metrics=[{bound.metric!r}] "
            f"and average={bound.iterate == 'average'}"
        )
    return bound.name, np.atleast_1d(bound.steps), np.atleast_1d(_total_for(single, bound))


def _exact_curve(single: Result, task: Task, metric: str) -> tuple[str, Array, Array]:
    """The nearest thing to an exact curve, under a name that says what it is."""
    conditions = _conditions(single, task)
    steps = single.data["step"].to_numpy()
    learner = single.learner
    name = "exact"
    if isinstance(learner, ReplayTD):
        floor = exact.error_floor(task.problem, learner, metric, sampling=conditions["sampling"])
        return "approximate floor", steps, np.full(len(steps), floor)
    if isinstance(learner, TD) and learner.radius is not None:
        learner = dataclasses.replace(learner, radius=None)
        name = "exact, without projection"
    every = np.union1d(steps, single.experiment.horizon)  # the horizon may set the step size
    curve = exact.learning_curve(task.problem, learner, every, metric, **conditions)
    return name, steps, curve.sel(step=steps).to_numpy()


class Theory:
    """A setting that theory does not cover is left out. If it covers none, that is an error."""

    def __init__(self, *, exact: bool, bound: BoundLike | Sequence[BoundLike] | None) -> None:
        self.bounds = list(bound) if isinstance(bound, Sequence) else [bound] * (bound is not None)
        if not all(isinstance(x, Bound) or callable(x) for x in self.bounds):
            raise TypeError(f"bound is {bound!r}; pass a Bound, a function of td.bounds, or a list")
        self.wanted: list[tuple[BoundLike | None, str]] = list(
            zip(self.bounds, itertools.cycle([":", "-."]))
        )
        self.wanted += [(None, "--")] * exact
        self.refusals: dict[int, ValueError | None] = {}

    def metric_for(self, result: Result) -> str | None:
        """The first bound's, if it was recorded."""
        for bound in self.bounds[:1]:
            if bound is not None and not isinstance(bound, Bound):
                single = result.sel(
                    **{x: labels[0] for x, labels in result.experiment.axes.items()}
                )
                try:
                    bound = _evaluated(single, single.experiment.first_task, bound)
                except AssumptionError:
                    return None
            if bound and bound.metric in result.metrics:
                return bound.metric
        return None

    def curves(self, result: Result, setting: Mapping[str, object], metric: str) -> list[Overlay]:
        """With a problem for each run, each is the mean over the problems."""
        overlays = []
        for number, (bound, dashes) in enumerate(self.wanted):
            single = result.sel(**setting)
            try:
                found = [
                    _bound_curve(single, task, bound, metric)
                    if bound
                    else _exact_curve(single, task, metric)
                    for task in single.experiment.tasks[0]
                ]
            except (AssumptionError, AccuracyError) as refusal:
                self.refusals.setdefault(number, refusal)
                continue
            self.refusals[number] = None
            name, steps, _ = found[0]
            overlays.append((name, dashes, steps, np.mean([y for *_, y in found], axis=0)))
        return overlays

    def require_drawn(self) -> None:
        for refusal in filter(None, self.refusals.values()):
            raise refusal
