"""Turns the moments of the weights into a metric's mean, bias and variance."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdlab import schedules
from tdlab._evaluation import metrics
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require, require_ergodic
from tdlab._evaluation.forms import Form
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Learner, Tail
from tdlab._learners.prediction import TD, ReplayTD
from tdlab._models.mrp import MRP
from tdlab._models.sampling import ModelSampling, is_independent, require_lasting
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array, SamplingName, Start
from tdlab._theory.tabulate import tabulate
from tdlab.errors import AccuracyError
from tdlab.exact import _evolution, _replay_floor
from tdlab.exact._recursion import Recursion, require_size


class Approximate(float):
    """A figure that is right only to first order in the step size."""

    approximate = True

    def __repr__(self) -> str:
        return f"{float(self):.6g} (first-order approximation)"


def _form(problem: Problem, metric: str) -> Form:
    if metrics.base_of(metrics.checked(metric)) in metrics.ROOTS:
        raise ValueError(
            f"metric {metric!r} is a root or a maximum, whose mean the moments do not give; "
            "ask for msve, sse or mspbe"
        )
    return problem.form_for(metric, Aim())


def _require_linear(learner: Any) -> None:
    require(isinstance(learner, TD), "td.TD", f"the learner is {learner}; simulate it instead")
    require(learner.radius is None, "no projection", f"radius={learner.radius}; simulate instead")
    require(
        not isinstance(learner.average, Tail), "no tail average", "it has one; simulate instead"
    )
    found = f"with lam={learner.lam} no finite recursion closes"
    require(
        learner.lam == 0, "TD(0)", f"{found}; problem.splitting(lam).mean_path gives the mean path"
    )


class _Exact:
    def __init__(
        self,
        problem: Problem | MRP,
        metric: str,
        initial: ArrayLike | None,
        start: Start | None,
        sampling: SamplingName,
    ) -> None:
        require_size(as_problem(problem))
        is_independent(sampling)
        drawn = ModelSampling.of(as_problem(problem).mrp, start, sampling, weighted=True)
        require_lasting(drawn.mrp)
        task = as_problem(problem).on(drawn.mrp)
        self.form = form = _form(task, metric)
        self.recursion = recursion = Recursion(task, drawn.first_law, drawn.independent)
        self.offset = task.basis.weights("initial", initial) - recursion.limit
        span = recursion.span
        # The weights are base + span x, so the metric is y' quadratic y.
        self.base = recursion.limit + self.offset - span @ (span.T @ self.offset)
        affine = np.column_stack([span * recursion.units, self.base])
        residuals = affine if form.rows is None else dense(form.rows @ affine)
        residuals[:, -1] -= form.targets
        self.quadratic = (residuals.T * form.weights) @ residuals

    def limit(self, alpha: float, average: bool) -> tuple[Array, Array]:
        """The stationary moments, and the stationary mean of x."""
        recursion = self.recursion
        r = recursion.rank
        resting = recursion.mass[:, None, None] * np.diag(np.arange(r + 1) == r)
        Z = _evolution.steady(recursion, alpha, np.zeros(r), resting)
        center = Z[:, :r, r].sum(axis=0)
        if average:
            Z = _evolution.steady(recursion, alpha, center, np.pad(Z, [(0, 0), (0, 0), (0, r)]))
        return Z, center

    def _read(self, Z: Array, center: Array) -> Array:
        """The metric, the growth of E[S' quadratic S] in this step, and the mean of x - center."""
        r = self.recursion.rank
        total = Z.sum(axis=0)
        centered = total[:r] - np.outer(center, total[r])
        growth = 0.0
        if total.shape[1] > r + 1:
            own = centered[:, :r] - np.outer(centered[:, r], center)
            growth = np.sum(self.quadratic[:r, :r] * (own + 2 * centered[:, r + 1 :]))
        return np.append([np.sum(self.quadratic * total[:, : r + 1]), growth], centered[:, r])

    def _follow(self, learner: TD, times: Array) -> tuple[Array, Array]:
        """The readouts at these times, and the center that they are taken around."""
        recursion = self.recursion
        origin = np.zeros(recursion.rank)
        scale, decay = schedules.resolve(learner.alpha, int(times[-1]))
        independent = "step sizes that do not depend on the path"
        require(not decay.by_visit, independent, f"alpha={learner.alpha}")
        Z = recursion.start(self.offset, bool(learner.average))

        def path(center: Array) -> _evolution.Path:
            return _evolution.Path(recursion, center, lambda Z: self._read(Z, center))

        if not decay.power and times[-1] > 4 * _evolution.NEAR:
            try:
                stable = _evolution.is_stable(recursion, scale)
                limit = np.zeros(Z.shape)
                center = origin
                if stable:
                    limit, center = self.limit(scale, bool(learner.average))
                leaps = _evolution.Leaps(path(center), scale, limit, diverges=stable is False)
                return leaps.follow(Z, times), center
            except AccuracyError:
                if times[-1] > _evolution.most_steps(recursion):
                    raise
        found, _ = path(origin).step(lambda t: scale * (decay.offset + t) ** -decay.power, Z, times)
        return found, origin

    def curve(self, learner: Any, times: Array) -> dict[str, Array]:
        _require_linear(learner)
        if learner.average and self.form.time_average:
            raise ValueError(
                "a time average is exact only with average=False; use the metric itself"
            )
        with np.errstate(all="ignore"):
            found, center = self._follow(learner, times)
            now, summed = np.split(found, 2, axis=1)
            k = times[:, None] * 1.0
            means = np.where(k > 0, summed / k, now)
            drift = (means if learner.average else now)[:, 2:]
            mean = self.base + self.recursion.units * (center + drift) @ self.recursion.span.T
            bias = self.form(mean)
            error = (means if self.form.time_average else now)[:, 0]
            if learner.average:
                spread = summed[:, 1] / times**2.0 - np.sum(
                    drift @ self.quadratic[:-1, :-1] * drift, axis=1
                )
                error = np.where(times > 0, bias + spread, bias)
            if self.form.weights.min() >= 0:
                error = np.maximum(error, 0)  # rounding must not take a square below 0
            figures = {"error": error, "bias": bias, "variance": error - bias, "mean": mean}
        return {name: np.where(np.isfinite(x), x, np.inf) for name, x in figures.items()}


def moments(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> xr.Dataset:
    """The expected metric, "error", as "bias" (that of the "mean" weights) plus "variance"."""
    asked = np.atleast_1d(check.times("checkpoints", checkpoints, "step"))
    if asked.ndim != 1 or asked.size == 0:
        raise ValueError(f"checkpoints={check.show(checkpoints)} is not a list of steps; pass one")
    times, order = np.unique(asked, return_inverse=True)
    exact = _Exact(problem, metric, initial, start, sampling)
    return xr.Dataset(tabulate(learner, lambda setting: exact.curve(setting, times), times)).isel(
        step=order
    )


def learning_curve(
    problem: Problem | MRP,
    learner: Learner,
    checkpoints: ArrayLike,
    metric: str = "msve",
    initial: ArrayLike | None = None,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> xr.DataArray:
    """The expected metric at these steps, (sweeps..., step): the mean over endless runs."""
    return moments(problem, learner, checkpoints, metric, initial, start, sampling)["error"].rename(
        metric
    )


def _replay_error(problem: Problem, learner: Any, form: Form, sampling: SamplingName) -> float:
    require_ergodic(problem.mrp)
    plain = problem.features is None and learner.radius is None and not learner.average
    require(plain, "a table and the last, unprojected iterate", f"got {learner} on {problem}")
    require(0 < learner.alpha <= 1, "alpha above 0 and at most 1", f"alpha={learner.alpha}")
    check.dense_size("the replay floor", problem.mrp.n_states, limit=1000)
    setting = {name: getattr(learner, name) for name in ("alpha", "buffer_size", "batch_size")}
    _replay_floor.require_range(problem, **setting, independent=is_independent(sampling))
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
    """The limit of the learning curve; infinite if TD diverges in mean square.

    For tabular `ReplayTD` it is a first-order approximation, marked by the type `Approximate` or by
    `attrs["approximate"]`; outside its range it raises `td.AccuracyError`. On a periodic chain it
    is the mean over a period.
    """
    task = as_problem(problem)
    approximated = []

    def floor(setting: Any) -> dict[str, float]:
        alpha = getattr(setting, "alpha", None)
        require(isinstance(alpha, float), "TD(0) or replay at a constant alpha", f"got {setting}")
        if isinstance(setting, ReplayTD):
            if (setting.buffer_size, setting.batch_size) != (1, 1):
                approximated.append(setting)
                return {metric: _replay_error(task, setting, _form(task, metric), sampling)}
            setting = TD(setting.alpha, radius=setting.radius, average=setting.average)
        _require_linear(setting)
        exact = _Exact(task, metric, initial, None, sampling)
        with np.errstate(all="ignore"):
            stable = _evolution.is_stable(exact.recursion, setting.alpha)
        if stable is None:
            raise AccuracyError(
                f"with alpha={setting.alpha:g} some error falls by under "
                f"{_evolution.SLOWEST:g} a step, too little to find its limit; ask for "
                "learning_curve at the horizon you need"
            )
        if not stable:
            return {metric: np.inf}
        Z, center = exact.limit(setting.alpha, average=False)
        y = np.append(center, 1)
        return {
            metric: np.sum(exact.quadratic * (np.outer(y, y) if setting.average else Z.sum(axis=0)))
        }

    found = tabulate(learner, floor)[metric]
    if isinstance(found, xr.DataArray):
        return found.assign_attrs(approximate=bool(approximated))
    return Approximate(found) if approximated else found
