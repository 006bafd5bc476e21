"""Puts a setting's mean and spread together, and says at which steps they can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from tdlab._learners.base import average_from
from tdlab._support.checks import TINY
from tdlab._support.types import Array
from tdlab.errors import AccuracyError
from tdlab.predict import _lumps, _paths
from tdlab.predict._flow import pieces
from tdlab.predict._onset import Onset
from tdlab.predict._score import Score
from tdlab.predict._task import Task
from tdlab.predict._walk import dots

# The limits of the range. benchmarks/prediction_range.py measures what they let through.
_FASTEST = 0.15  # alpha |A| tau, where the noise is correlated for tau steps
_NOISIEST = 0.05  # the step's size, times how much the weights' noise inflates the TD errors
RIPPLE = 0.25  # of the error
_DOUBT = 0.15  # the share of the error that the first steps may leave unknown
DEEPEST = 1e-10  # of the first error: below it, nothing is promised
_FORGOTTEN = 15  # times tau: by then the start no longer shapes the noise
_SAFE_DEVIATIONS = 4  # between the weights and the edge of a projection's ball
_FINE = 16  # times in each octave at which the mean is known


class Curve(NamedTuple):
    times: Array
    error: Array
    bias: Array  # the metric of the mean
    mean: Array
    covariance: Array  # of the last estimate, in the span's coordinates
    doubts: dict[str, Array]  # for each reason, the times at which the curve is not to be trusted


def _between(times: Array, grid: Array, values: Array) -> Array:
    """Straight lines on logarithmic axes; 0 at time 0."""
    if not len(grid):
        return np.zeros(len(times))
    logs = np.interp(np.log(times), np.log(grid), np.log(np.maximum(np.abs(values), TINY)))
    signs = np.sign(values)[grid.searchsorted(times).clip(max=len(grid) - 1)]
    return np.asarray(signs * np.exp(logs) * (times > 0))


def _time_average(times: Array, errors: Array) -> Array:
    """Over steps 0 to t - 1, with straight lines between the times."""
    gaps = np.diff(times)
    totals = np.cumsum(((gaps + 1) * errors[:-1] + (gaps - 1) * errors[1:]) / 2)
    return np.append(errors[0], totals / times[1:])


class _Spread(NamedTuple):
    """What is read off the covariances, at each time."""

    variance: Array  # its part of the metric's square
    scatter: Array  # the variance of that square
    energy: Array  # its part of the TD error's mean square
    trace: Array  # of the last iterate's weights


class _Prediction:
    def __init__(self, task: Task, setting: Any, metric: str, asked: Array) -> None:
        horizon = int(asked[-1])
        self.task = task
        self.setting = setting
        self.asked = asked
        self.average_from = average_from(setting)
        self.system = system = task.system(setting, horizon)
        self.rule = system.rule
        self.tau = task.walk.relaxation_time + self.rule.trace.memory
        self.speed = system.fastest_rate() * self.tau
        self.reach = system.mean_steps(0, 1).max() * dots(task.features, task.features).max()
        self._require_small_steps()
        self.start, center = task.start(setting)
        self.score = Score(task.form(metric, setting), center, task.span)
        self.grid = _paths.grid(system, horizon, self.average_from)
        self.times = np.unique(np.concatenate([self.grid, asked, pieces(horizon, _FINE).cumsum()]))
        self.early = self.times < _FORGOTTEN * self.tau
        self.means = _paths.means(system, system.change, self.start, self.times, self.average_from)

    def _require_small_steps(self) -> None:
        if not self.speed <= _FASTEST:
            raise AccuracyError(
                f"{self.setting} is outside the range of predictions: its noise lasts "
                f"{self.tau:.3g} steps, in which the weights move {self.speed:.3g} of their way, "
                f"and the limit is {_FASTEST}. Simulate it, or divide its (first) step size by "
                f"{self.speed / _FASTEST:.2g}"
            )
        transient = self.task.walk.transient_time(self.task.first_law)
        if self.reach * transient > _FASTEST:
            raise AccuracyError(
                f"{self.setting} is outside the range of predictions: runs spend {transient:.3g} "
                "steps in states that they never see again. Simulate it, or start elsewhere"
            )

    def _spread(self) -> tuple[_Spread, Array]:
        """And the last estimate's covariance."""
        rule = self.rule
        places = self.times.searchsorted(self.grid)
        points = self.means.points[places]
        covariance = np.zeros((rule.rank,) * 2)
        figures = np.zeros((len(self.grid) - 1, len(_Spread._fields)))
        found = _paths.spreads(self.system, self.grid, points, self.average_from)
        for index, (own, covariance) in enumerate(found):
            figures[index] = (
                self.score.variance(covariance),
                self.score.scatter(self.means.estimates[places[index + 1]], covariance),
                np.einsum("ij,ij", rule.energy[:-1, :-1], own),
                own.diagonal()[: rule.rank].sum(),
            )
        return _Spread(*(_between(self.times, self.grid[1:], x) for x in figures.T)), covariance

    def _ripple(self) -> Array:
        """The part of the error that comes and goes with the state, which Gamma leaves out."""
        if not self.system.is_online:
            return np.zeros(len(self.times))
        rule = self.rule
        alphas = self.system.alphas(self.times)
        size = self.score.variance(rule.ripple)
        counts = np.maximum(self.times - self.average_from, 0)
        ripple = np.fmin(alphas**2 * size, self.score.variance(rule.solved_ripple) / counts**2)
        # In the first steps it matters only where the noise cancels over a cycle.
        noise = self.system.find_probes().noise_at_rest[: rule.rank, : rule.rank]
        cancels = size > _FORGOTTEN * self.tau * self.score.variance(noise)
        return np.asarray(ripple * (self.times > 0) * (cancels | ~self.early))

    def _is_lumpy(self, variance: Array, squares: Array) -> Array:
        system = self.system
        lumps = _lumps.Lumps(self.rule, self.score)
        remembered = variance / (lumps.rate * system.alphas(self.times) ** 2)
        pooled = np.maximum(self.times - self.average_from, system.buffer_size)
        n_updates = np.fmin(np.fmax(2 * remembered, pooled), self.times * system.batch_size)
        return lumps.matter(variance, squares, n_updates)

    def _doubts(self, squares: Array, spread: _Spread) -> dict[str, Array]:
        points = self.means.points
        counts = np.abs(squares) >= DEEPEST * abs(squares[0])
        feedback = np.log1p(spread.energy / dots(points @ self.rule.energy, points))
        neglected = np.where(spread.energy > 0, feedback, 0) * (self.speed + self.reach / 4)
        doubts = {
            "the error overflows": ~np.isfinite(squares),
            "the weights' own noise feeds the TD errors": np.maximum.accumulate(
                counts & ~(neglected <= _NOISIEST)
            ),
            "the weights follow the chain's cycles": counts
            & (self._ripple() > RIPPLE * np.abs(squares)),
        }
        if radius := getattr(self.setting, "radius", None):
            lengths = np.linalg.norm(self.score.weights(points[:, : self.rule.rank]), axis=1)
            furthest = np.maximum.accumulate(lengths + _SAFE_DEVIATIONS * np.sqrt(spread.trace))
            doubts[f"the weights come near radius={radius:g}"] = furthest > radius
        return doubts

    def curve(self) -> Curve:
        score = self.score
        times = self.times
        places = times.searchsorted(self.asked)
        spread, covariance = self._spread()
        bias = score.squares(self.means.estimates)
        share = np.nan_to_num(np.abs(spread.variance / (bias + spread.variance)))
        share = np.fmax(share, self.early * (1 - np.abs(bias[0] / bias)))  # a rise is noise's too
        gains = np.ones(len(times))
        unsure = np.zeros(len(times))
        if (self.early & (share > _DOUBT / 5))[places].any():
            onset = Onset(self.system, self.start, self.task.first_law, self.tau)
            gains, unsure = onset.gains(score, times, averaged=self.average_from == 0)
        bias[gains == 0] = bias[0]  # no update has been applied yet
        squares = bias + gains * spread.variance
        doubts = self._doubts(squares, spread)
        doubts["the noise still depends on the start"] = share * unsure > _DOUBT
        if score.form.root:
            lumpy = self._is_lumpy(squares - bias, squares)
            doubts[_lumps.REASON] = lumpy & (squares >= DEEPEST * squares[0])

        error = score.expected(squares, gains**2 * spread.scatter)
        bias = np.sqrt(bias) if score.form.root else bias
        if score.form.time_average:
            error = _time_average(times, error)
            bias = _time_average(times, bias)
        return Curve(
            times=self.asked,
            error=error[places],
            bias=bias[places],
            mean=score.weights(self.means.estimates[places]),
            covariance=covariance,
            doubts={reason: when[places] for reason, when in doubts.items()},
        )


def curve(task: Task, setting: Any, metric: str, times: Array) -> Curve:
    """The times are distinct, and increase."""
    return _Prediction(task, setting, metric, times).curve()
