"""The public functions, over a learner's sweeps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._evaluation import metrics
from tdlab._evaluation.assumptions import require
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Learner, as_learner, average_from
from tdlab._learners.prediction import LSTD
from tdlab._models.acting import require_no_acting
from tdlab._models.mdp import MDP, Policy
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.grids import Grid
from tdlab._support.types import Array, SamplingName, Start
from tdlab._theory.tabulate import over_time, tabulate
from tdlab.errors import AccuracyError
from tdlab.predict import _curve, _least_squares, _paths
from tdlab.predict._pairs import PairTask
from tdlab.predict._score import Score
from tdlab.predict._task import Task


def _task(
    problem: Problem | MRP | MDP,
    behavior: Policy | None,
    start: Start | None,
    sampling: SamplingName,
) -> Task:
    given = as_problem(problem)
    if isinstance(given.model, MDP):
        return PairTask(given, behavior, start, sampling)
    require_no_acting(behavior, None)
    return Task(given, None, start, sampling)


def _or_nan(
    learner: Learner,
    figures: Callable[[Any], Mapping[str, Any]],
    shapes: Mapping[str, tuple[int, ...]],
) -> Callable[[Any], Mapping[str, Any]]:
    """In a sweep, a setting that is out of range gives NaN."""
    is_swept = bool(Grid(as_learner(learner)).axes)

    def guarded(setting: Any) -> Mapping[str, Any]:
        try:
            with np.errstate(all="ignore"):
                return figures(setting)
        except AccuracyError:
            if not is_swept:
                raise
            return {name: np.full(shape, np.nan) for name, shape in shapes.items()}

    return guarded


def _matrices(task: Task, learner: Learner, name: str, find: Callable[[Any], Array]) -> Any:
    def figures(setting: Any) -> dict[str, Array]:
        return {name: task.span @ find(setting) @ task.span.T}

    found = tabulate(learner, _or_nan(learner, figures, {name: (len(task.span),) * 2}))[name]
    return found if found.ndim > 2 else found.to_numpy()


def noise(
    problem: Problem | MRP | MDP,
    learner: Learner,
    sampling: SamplingName = "markov",
    *,
    behavior: Policy | None = None,
    start: Start | None = None,
) -> Any:
    """Gamma: the long-run covariance of the updates at the fixed point, per unit step size.

    It is a (K, K) array; for a sweep, a DataArray of them. For GTD2 and TDC it is that of delta z,
    their one source of noise there. `behavior` is for Q-learning, and is "uniform" by default.
    """
    task = _task(problem, behavior, start, sampling)
    return _matrices(task, learner, "noise", lambda x: task.system(x, 1).long_run_noise())


def covariance(
    problem: Problem | MRP | MDP,
    learner: Learner,
    sampling: SamplingName = "markov",
    *,
    behavior: Policy | None = None,
    start: Start | None = None,
) -> Any:
    """A^-1 Gamma A^-T: the limit of T times the covariance of averaged weights, or of LSTD's."""
    task = _task(problem, behavior, start, sampling)

    def find(setting: Any) -> Array:
        system = task.system(setting, 1)
        return system.rule.solved(system.long_run_noise())

    return _matrices(task, learner, "covariance", find)


def mean_path(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
) -> xr.DataArray:
    """The weights under the expected update, (sweeps..., step, feature).

    They are averaged if the learner's are. It holds at any step size; with a decaying one it is
    good to about 1e-4.
    """
    task = Task(problem, initial, start, "markov")

    def path(setting: Any, times: Array) -> dict[str, Array]:
        system = task.system(setting, int(times[-1]))
        first, center = task.start(setting)
        if isinstance(setting, LSTD):
            x = np.array([_least_squares.mean(system.rule, setting, first, t) for t in times])
        else:
            x = _paths.means(system, system.plain_change, first, times, average_from(setting))[1]
        weights = center + x @ task.span.T
        if radius := getattr(setting, "radius", None):
            longest = np.linalg.norm(weights, axis=1).max()
            require(longest <= radius, "a path inside the ball", f"it leaves radius={radius:g}")
        return {"weights": np.where(np.isfinite(weights), weights, np.inf)}

    with np.errstate(all="ignore"):
        return over_time(learner, path, checkpoints)["weights"]


def _trusted(curve: _curve.Curve, setting: Learner) -> _curve.Curve:
    for reason, when in curve.doubts.items():
        if when.any():
            times = curve.times[when]
            raise AccuracyError(
                f"{setting} is outside the range of predictions at the checkpoints from "
                f"{times[0]:,} to {times[-1]:,}, where {reason}; leave those out, pass "
                "partial=True, or simulate"
            )
    return curve


def moments(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    sampling: SamplingName = "markov",
    *,
    start: Start | None = None,
    partial: bool = False,
) -> xr.Dataset:
    """The expected metric, "error", as "bias" (that of the "mean" weights) plus "variance"."""
    largest = metrics.base_of(metrics.checked(metric)) == "max_error"
    require(not largest, "a sum of squares, or its root", f"metric={metric!r}; error_floor has it")
    evaluates = not isinstance(as_problem(problem).model, MDP)
    require(evaluates, "a policy to evaluate", "this is an MDP; Q-learning has only error_floor")
    check.flag("partial", partial)
    task = Task(problem, initial, start, sampling)

    def figures(setting: Any, times: Array) -> Mapping[str, Any]:
        def find(setting: Any) -> dict[str, Array]:
            method = _least_squares if isinstance(setting, LSTD) else _curve
            curve = method.curve(task, setting, metric, times)
            curve = curve if partial else _trusted(curve, setting)
            blank = np.where(np.any(list(curve.doubts.values()), axis=0), np.nan, 0)
            return {
                "error": curve.error + blank,
                "bias": curve.bias + blank,
                "variance": curve.error - curve.bias + blank,
                "mean": curve.mean + blank[:, None],
            }

        shapes = dict.fromkeys(["error", "bias", "variance"], times.shape)
        return _or_nan(learner, find, shapes | {"mean": (len(times), len(task.span))})(setting)

    return over_time(learner, figures, checkpoints)


def learning_curve(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    sampling: SamplingName = "markov",
    *,
    start: Start | None = None,
    partial: bool = False,
) -> xr.DataArray:
    """The expected metric at these steps, (sweeps..., step), for small step sizes.

    Outside its range it raises `td.AccuracyError`; in a sweep, those settings are NaN. Where only
    some checkpoints are outside, such as LSTD's first, `partial=True` makes just those NaN.
    """
    found = moments(
        problem, learner, checkpoints, metric, initial, sampling, start=start, partial=partial
    )
    return found["error"].rename(metric)


def error_floor(
    problem: Problem | MRP | MDP,
    learner: Learner,
    metric: str = "msve",
    *,
    sampling: SamplingName = "markov",
    behavior: Policy | None = None,
    start: Start | None = None,
) -> Any:
    """The limit of the learning curve at a constant step size: a float, or a DataArray for a sweep.

    It also takes `max_error`. For Q-learning, `msve` and `sse` are those of the action values.
    """
    name = metrics.base_of(metrics.checked(metric))
    task = _task(problem, behavior, start, sampling)

    def floor(setting: Any) -> dict[str, float]:
        system = task.system(setting, 1)
        sizes = [getattr(setting, "alpha", None), getattr(setting, "beta", 1.0)]
        require(
            all(isinstance(x, float) and x for x in sizes),
            "constant step sizes above 0",
            f"got {setting}",
        )
        if system.diverges():
            return {metric: np.inf}
        task.initial = task.fixed_point(setting)
        curve = _curve.curve(task, setting, name, np.array([check.LARGEST_COUNT]))
        for reason in (reason for reason, when in curve.doubts.items() if when.any()):
            raise AccuracyError(
                f"{setting} is outside the range of predictions: {reason}; simulate it"
            )
        if isinstance(task, PairTask):
            require(not setting.average, "Q-learning's last iterate", "this one is averaged")
            task.require_apart(setting, curve.covariance)
        if name != "max_error":
            return {metric: curve.error[0]}
        score = Score(task.form(name, setting), curve.mean[0], task.span)
        return {metric: score.largest(np.zeros(len(curve.covariance)), curve.covariance)}

    return tabulate(learner, _or_nan(learner, floor, {metric: ()}))[metric]
