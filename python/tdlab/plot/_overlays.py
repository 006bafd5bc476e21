"""What theory says about a Result, worked out under the Result's own settings."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tdlab import exact, predict
from tdlab._engine.tasks import Task
from tdlab._evaluation.assumptions import require
from tdlab._learners.prediction import ReplayTD
from tdlab._results.result import Result
from tdlab._support.grids import Grid
from tdlab._support.types import Array
from tdlab.bounds import Bound
from tdlab.errors import AccuracyError, AssumptionError, TooLargeError
from tdlab.plot._canvas import Overlay

BoundLike: TypeAlias = Bound | Callable[..., Bound]

_REFUSALS = AssumptionError, AccuracyError, TooLargeError


def _require_steps(result: Result) -> None:
    require(
        result.experiment.unit == "step",
        "a count of steps",
        "these are episodes; simulate with steps=",
    )


def _conditions(result: Result, task: Task) -> dict[str, Any]:
    return {
        "initial": result.experiment.initial,
        "start": getattr(task.sampling, "start", None),
        "sampling": task.sampling.name,
    }


def _evaluated(result: Result, task: Task, bound: Callable[..., Bound]) -> Bound:
    """At each checkpoint; or at the horizon alone, if that is what sets the step size."""
    _require_steps(result)
    conditions = _conditions(result, task)
    at_horizon = bound(task.problem, result.learner, [result.experiment.horizon], **conditions)
    if at_horizon.fixed_horizon:
        return at_horizon
    steps = result.data["step"].to_numpy()
    return bound(task.problem, result.learner, steps[steps > 0], **conditions)


def _place_in(bound: Bound, single: Result) -> tuple[int, ...]:
    """Where a ready bound has the one setting that is this learner."""
    if bound.learner is None:
        return ()
    grid = Grid(bound.learner)
    wanted = vars(single.learner) | {"average": None}
    for place, setting in zip(np.ndindex(grid.shape), grid.points(bound.learner), strict=True):
        if type(setting) is type(single.learner) and vars(setting) | {"average": None} == wanted:
            return place
    raise AssumptionError(f"{bound.name} was worked out for {bound.learner}, not {single.learner}")


def _bound_curve(
    single: Result, task: Task, given: BoundLike, *, metric: str, dashes: str
) -> Overlay:
    bound = given if isinstance(given, Bound) else _evaluated(single, task, given)
    average = getattr(single.learner, "average", False)
    iterate = {True: "average", False: "last"}.get(average, "tail")
    if (bound.metric, bound.iterate) != (metric, iterate):
        raise AssumptionError(
            f"{bound.name} bounds {bound.metric!r} of the {bound.iterate} iterate, but this is "
            f"{metric!r} of the {iterate} one; simulate with metrics=[{bound.metric!r}] "
            f"and average={bound.iterate == 'average'}"
        )
    place = _place_in(bound, single)
    total, vacuous = (np.atleast_1d(np.asarray(x)[place]) for x in (bound.total, bound.vacuous))
    return Overlay(bound.name, dashes, x=np.atleast_1d(bound.steps), y=total, vacuous=vacuous)


def _exact(single: Result, task: Task, metric: str, times: Array) -> tuple[str, Array]:
    learner = single.learner
    name = "exact"
    if getattr(learner, "radius", None) is not None:
        learner = dataclasses.replace(learner, radius=None)  # type: ignore[call-arg]
        name = "exact, without projection"
    unit = "checkpoints" if single.experiment.unit == "step" else "episodes"
    arguments: dict[str, Any] = _conditions(single, task) | {unit: times}
    return name, exact.learning_curve(task.problem, learner, metric=metric, **arguments).to_numpy()


def _predicted(single: Result, task: Task, metric: str, times: Array) -> tuple[str, Array]:
    _require_steps(single)
    conditions = _conditions(single, task)
    curve = predict.learning_curve(
        task.problem, single.learner, times, metric=metric, partial=True, **conditions
    )
    if curve.where(curve.step > 0).isnull().all():  # it will say why
        predict.learning_curve(task.problem, single.learner, times, metric=metric, **conditions)
    return "predicted", curve.to_numpy()


def _replay_floor(single: Result, task: Task, metric: str, times: Array) -> tuple[str, Array]:
    floor = exact.error_floor(task.problem, single.learner, metric, sampling=task.sampling.name)  # type: ignore[arg-type]
    return "approximate floor", np.full(len(times), floor)


def _expected_curve(single: Result, task: Task, metric: str) -> Overlay:
    """The best that theory has, under a name that says what it is."""
    experiment = single.experiment
    require(not experiment.acts, "a rule that evaluates a policy", f"got {single.learner}")
    steps = single.data[experiment.unit].to_numpy()
    times = np.union1d(steps, experiment.horizon)  # the horizon may set the step size
    is_replay = isinstance(single.learner, ReplayTD)
    refusals = []
    for source in (_predicted, _replay_floor) if is_replay else (_exact, _predicted):
        try:
            name, values = source(single, task, metric=metric, times=times)
        except _REFUSALS as refusal:
            refusals.append(refusal)
            continue
        dashes = "--" if name.startswith("exact") else "-."
        return Overlay(name, dashes, x=steps, y=values[times.searchsorted(steps)])
    raise type(refusals[-1])("; and ".join(dict.fromkeys(map(str, refusals))))


class Theory:
    """A setting that theory does not cover is left out. If it covers none, that is an error."""

    def __init__(self, *, exact: bool, bound: BoundLike | Sequence[BoundLike] | None) -> None:
        self.bounds = list(bound) if isinstance(bound, Sequence) else [bound] * (bound is not None)
        if not all(isinstance(x, Bound) or callable(x) for x in self.bounds):
            raise TypeError(f"bound is {bound!r}; pass a Bound, a function of td.bounds, or a list")
        self.wanted: list[tuple[BoundLike | None, Any]] = list(
            zip(self.bounds, itertools.cycle([":", (0, (1, 3))]))
        )
        self.wanted += [(None, "--")] * exact
        self.refusals: dict[int, ValueError | None] = {}

    def metric_for(self, result: Result) -> str | None:
        """The first bound's, if it was recorded."""
        bound = next(iter(self.bounds), None)
        if bound is None:
            return None
        if not isinstance(bound, Bound):
            setting = {field: labels[0] for field, labels in result.experiment.axes.items()}
            single = result.sel(**setting)
            try:
                bound = _evaluated(single, single.experiment.first_task, bound)
            except AssumptionError:
                return None
        return bound.metric if bound.metric in result.metrics else None

    def curves(self, result: Result, setting: Mapping[str, object], metric: str) -> list[Overlay]:
        """With a problem for each run, each is the mean over the problems."""
        overlays = []
        for number, (bound, dashes) in enumerate(self.wanted):
            single = result.sel(**setting)
            try:
                found = [
                    _bound_curve(single, task, bound, metric=metric, dashes=dashes)
                    if bound
                    else _expected_curve(single, task, metric)
                    for task in single.experiment.tasks[0]
                ]
            except _REFUSALS as refusal:
                self.refusals.setdefault(number, refusal)
                continue
            self.refusals[number] = None
            roughest = max(found, key=lambda overlay: overlay.name == "predicted")
            overlays.append(roughest._replace(y=np.mean([x.y for x in found], axis=0)))
        return overlays

    def require_drawn(self) -> None:
        for refusal in filter(None, self.refusals.values()):
            raise refusal
