"""Turns the moments of the weights into a metric's mean, bias and variance."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab import schedules
from tdlab._evaluation import metrics
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require
from tdlab._evaluation.forms import Form
from tdlab._evaluation.problem import Problem
from tdlab._learners.base import average_from, spec_of
from tdlab._models.sampling import ModelSampling
from tdlab._support.types import Array
from tdlab.errors import AccuracyError
from tdlab.exact import _episodes, _evolution, _rules
from tdlab.exact._recursion import Recursion, visited

_SETTLED = {False: 50, True: 1e7}  # time constants, for the last iterate and for an average


def form_of(problem: Problem, aim: Aim, metric: str) -> Form:
    is_root = metrics.base_of(metrics.checked(metric)) in metrics.ROOTS
    found = f"{metric!r} is a root or a maximum; ask for msve, sse or mspbe, or use td.predict"
    require(not is_root, "a metric that is a sum of squares", found)
    return problem.form_for(metric, aim)


class Exact:
    """For one setting of a learner."""

    def __init__(
        self, problem: Problem, learner: Any, metric: str, initial: Array, drawn: ModelSampling
    ) -> None:
        _rules.require_covered(problem, learner)
        self.learner = learner
        self.form = form = form_of(problem, spec_of(learner, problem.n_features).target, metric)
        first = drawn.first_law.toarray()[0]
        self.rule = rule = _rules.rule_of(problem, learner, visited(problem.mrp, first), initial)
        self.recursion = Recursion(problem.mrp, rule, first, independent=drawn.independent)
        self.origin = np.zeros(self.recursion.rank)
        # The weights are base + span x, so the metric is y' quadratic y.
        residuals = form.changes(np.vstack([(rule.span * self.recursion.units).T, rule.base]))
        residuals[-1] -= form.targets
        self.quadratic = (residuals * form.weights) @ residuals.T

    def _step_sizes(self, horizon: int) -> tuple[Callable[[int], Array], bool]:
        """Each entry's at each step, and whether they are constant."""
        given = spec_of(self.learner, 1).step_sizes.values()
        sizes = [schedules.resolve(size, horizon) for size in given]
        by_visit = any(decay.by_visit for _, decay in sizes)
        require(not by_visit, "step sizes that do not depend on the path", f"got {self.learner}")
        by_block = np.array([(scale, decay.offset, decay.power) for scale, decay in sizes])
        scales, offsets, powers = by_block[self.recursion.blocks].T
        return lambda t: scales * (offsets + t) ** -powers, not powers.any()

    def _limit(self, alpha: Array) -> tuple[Array, Array]:
        """The stationary moments, and the stationary mean of x."""
        recursion = self.recursion
        r = recursion.rank
        resting = recursion.mass[:, None, None] * np.diag(np.arange(r + 1) == r)
        Z = _evolution.steady(recursion, alpha, self.origin, resting)
        return Z, Z[:, :r, r].sum(axis=0)

    def _late_error(self, time_constant: float) -> float:
        """Over one period, long after the start."""
        settled = time_constant * _SETTLED[bool(self.learner.average)]
        late = int(min(settled, _evolution.FURTHEST_UNAIMED))
        times = late - np.arange(self.recursion.period)[::-1]
        return float(self.by_step(times)["error"].mean())

    def floor(self) -> float:
        alpha = self._step_sizes(1)[0](0)
        stable = _evolution.is_stable(self.recursion, alpha)
        if stable is None:
            time = self.recursion.settling_time(alpha)
            if time < 1 / _evolution.SLOWEST:
                return self._late_error(time)
            raise AccuracyError(
                f"with {self.learner} some error falls by under {_evolution.SLOWEST:g} a step, too "
                "little to find its limit; ask for learning_curve at the horizon you need"
            )
        if not stable:
            return np.inf
        Z, center = self._limit(alpha)
        y = np.append(center, 1)
        moments = np.outer(y, y) if self.learner.average else Z.sum(axis=0)
        return float(np.sum(self.quadratic * moments))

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

    def _path(self, center: Array) -> _evolution.Path:
        return _evolution.Path(self.recursion, center, lambda Z: self._read(Z, center))

    def _destination(self, Z: Array, alpha: Array) -> tuple[bool | None, Array, Array]:
        """Whether it is stable, and the limit of these moments with its center; 0 if not known."""
        recursion = self.recursion
        stable = None
        with contextlib.suppress(AccuracyError):
            if stable := _evolution.is_stable(recursion, alpha):
                limit, center = self._limit(alpha)
                if limit.shape != Z.shape:
                    limit = _evolution.steady(recursion, alpha, center, recursion.with_sums(limit))
                return stable, limit, center
        return stable, 0 * Z, self.origin

    def _follow(
        self, Z: Array, times: Array, begin: int, horizon: int
    ) -> tuple[Array, Array, Array]:
        """From step `begin`: the readouts, the center that they are around, and the last Z."""
        recursion = self.recursion
        alphas, is_constant = self._step_sizes(horizon)
        if is_constant and times[-1] > 4 * _evolution.NEAR:
            alpha = alphas(0)
            try:
                stable, limit, center = self._destination(Z, alpha)
                leaps = _evolution.Leaps(self._path(center), alpha, limit, diverges=stable is False)
                found, end = leaps.follow(Z, times)
                return found, center, end
            except AccuracyError:
                if times[-1] > _evolution.most_steps(recursion):
                    raise
        found, end = self._path(self.origin).step(lambda t: alphas(begin + t), Z, times)
        return found, self.origin, end

    def _figures(
        self, error: Array | None, x: Array, spread: Array | float = 0
    ) -> dict[str, Array]:
        mean = self.rule.base + self.recursion.units * x @ self.rule.span.T
        bias = self.form(mean)
        error = bias + spread if error is None else error
        if self.form.weights.min() >= 0:
            error = np.maximum(error, 0)  # rounding must not take a square below 0
        figures = {"error": error, "bias": bias, "variance": error - bias, "mean": mean}
        return {name: np.where(np.isfinite(x), x, np.inf) for name, x in figures.items()}

    def by_step(self, times: Array) -> dict[str, Array]:
        horizon = int(times[-1])
        begin = int(min(average_from(self.learner), horizon))
        plain = not (self.learner.average and self.form.time_average)
        require(
            plain, "average=False for a time average", "the learner averages; use the metric itself"
        )
        early = np.append(times[times <= begin], begin)
        found, center, Z = self._follow(self.recursion.start, early, 0, horizon)
        now, summed = np.split(found[:-1], 2, axis=1)
        means = np.where(early[:-1] > 0, summed[:, 0] / early[:-1], now[:, 0])
        last = self._figures(means if self.form.time_average else now[:, 0], center + now[:, 2:])
        counts = times[times > begin] - begin
        if not counts.size:
            return last
        found, center, _ = self._follow(self.recursion.with_sums(Z), counts, begin, horizon)
        summed = np.split(found, 2, axis=1)[1]
        drift = summed[:, 2:] / counts[:, None]
        spread = summed[:, 1] / counts**2.0 - np.sum(
            drift @ self.quadratic[:-1, :-1] * drift, axis=1
        )
        averaged = self._figures(None, center + drift, spread)
        return {name: np.concatenate([last[name], averaged[name]]) for name in last}

    def by_episode(self, episodes: Array) -> dict[str, Array]:
        learner = self.learner
        fixed = all(isinstance(x, float) for x in spec_of(learner, 1).step_sizes.values())
        plain = fixed and not learner.average and not self.form.time_average
        require(
            plain, "a constant step size and no average, by episode", f"got {learner}; count steps"
        )
        alpha = self._step_sizes(1)[0](0)
        found = _episodes.follow(self.recursion, alpha, self._path(self.origin).read, episodes)
        return self._figures(found[:, 0], found[:, 2:])
