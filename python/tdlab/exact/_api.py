"""The public functions, over a learner's sweeps."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require, require_ergodic
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Learner
from tdlab._learners.prediction import TD, ReplayTD
from tdlab._models.mrp import MRP
from tdlab._models.sampling import ModelSampling, is_independent, require_lasting
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array, SamplingName, Start
from tdlab._theory.tabulate import over_time, tabulate
from tdlab.exact import _replay_floor
from tdlab.exact._curve import Exact, form_of


class Approximate(float):
    """A figure that is right only to first order in the step size."""

    approximate = True

    def __repr__(self) -> str:
        return f"{float(self):.6g} (first-order approximation)"


def _drawn(
    problem: Problem | MRP, start: Start | None, sampling: SamplingName
) -> tuple[Problem, ModelSampling]:
    is_independent(sampling)
    drawn = ModelSampling.of(as_problem(problem).mrp, start, sampling, weighted=True)
    require_lasting(drawn.mrp)
    return as_problem(problem).on(drawn.mrp), drawn


def moments(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike | None = None,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    *,
    episodes: ArrayLike | None = None,
) -> xr.Dataset:
    """The expected metric, "error", as "bias" (that of the "mean" weights) plus "variance"."""
    if (checkpoints is None) == (episodes is None):
        raise ValueError(
            f"checkpoints={check.show(checkpoints)} and episodes={check.show(episodes)}; "
            "pass exactly one"
        )
    task, drawn = _drawn(problem, start, sampling)
    weights = task.basis.weights("initial", initial)
    by_episode = episodes is not None or getattr(checkpoints, "name", None) == "episode"
    if by_episode:
        ends = drawn.is_episodic and not drawn.independent and not drawn.endless_states.size
        require(ends, "episodes that end, along a trajectory", "these do not; count steps")

    def figures(setting: Any, times: Array) -> dict[str, Array]:
        exact = Exact(task, setting, metric, weights, drawn)
        with np.errstate(all="ignore"):
            return exact.by_episode(times) if by_episode else exact.by_step(times)

    times: Any = checkpoints if episodes is None else episodes
    return over_time(learner, figures, times, "episode" if by_episode else "step")


def learning_curve(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike | None = None,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    *,
    episodes: ArrayLike | None = None,
) -> xr.DataArray:
    """The expected metric at these steps, (sweeps..., step): the mean over endless runs.

    With `episodes`, or a result's `episode` coordinate as the checkpoints, it is the metric at the
    ends of those episodes.
    """
    found = moments(
        problem, learner, checkpoints, metric, initial, start, sampling, episodes=episodes
    )
    return found["error"].rename(metric)


def _replay_error(problem: Problem, learner: Any, metric: str, independent: bool) -> float:
    require_ergodic(problem.mrp)
    plain = problem.features is None and learner.radius is None and not learner.average
    require(plain, "a table and the last, unprojected iterate", f"got {learner} on {problem}")
    require(learner.scheme == "uniform", "uniform replay", f"scheme={learner.scheme!r}")
    require(0 < learner.alpha <= 1, "alpha above 0 and at most 1", f"alpha={learner.alpha}")
    check.dense_size("the replay floor", problem.mrp.n_states, limit=1000)
    form = form_of(problem, Aim(), metric)
    setting = {name: getattr(learner, name) for name in ("alpha", "buffer_size", "batch_size")}
    _replay_floor.require_range(problem, **setting, independent=independent)
    spread = _replay_floor.covariance(problem, **setting)
    rows = np.eye(len(spread)) if form.rows is None else dense(form.rows)
    return float(form.weights @ np.sum(rows @ spread * rows, axis=1))


def error_floor(
    problem: Problem | MRP,
    learner: Learner,
    metric: str = "msve",
    *,
    initial: ArrayLike | None = None,
    sampling: SamplingName = "markov",
) -> Any:
    """The limit of the learning curve; infinite if the learner diverges in mean square.

    For tabular `ReplayTD` it is a first-order approximation, marked by the type `Approximate` or by
    `attrs["approximate"]`; outside its range it raises `td.AccuracyError`. On a periodic chain it
    is the mean over a period.
    """
    task, drawn = _drawn(problem, None, sampling)
    weights = task.basis.weights("initial", initial)
    approximated = []

    def floor(setting: Any) -> dict[str, float]:
        sizes = getattr(setting, "alpha", None), getattr(setting, "beta", 0.0)
        require(all(isinstance(x, float) for x in sizes), "a constant alpha", f"got {setting}")
        if isinstance(setting, ReplayTD):
            if (setting.buffer_size, setting.batch_size) != (1, 1):
                approximated.append(setting)
                return {metric: _replay_error(task, setting, metric, drawn.independent)}
            setting = TD(setting.alpha, radius=setting.radius, average=setting.average)
        with np.errstate(all="ignore"):
            return {metric: Exact(task, setting, metric, weights, drawn).floor()}

    found = tabulate(learner, floor)[metric]
    if isinstance(found, xr.DataArray):
        return found.assign_attrs(approximate=bool(approximated))
    return Approximate(found) if approximated else found
