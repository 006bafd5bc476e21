"""The noise of the first steps, before the chain forgets its start and the trace fills."""

from typing import NamedTuple

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._score import Score
from tdlab.predict._system import System
from tdlab.predict._totals import N_TOTALS, squared_totals, white_totals

_MOST_WORK = 6e9  # multiply-adds
_STEP_OVERHEAD = 2e5  # Python's, in the same units
_MOST_ENTRIES = 2e7  # in the matrices of all outcomes
_FOLLOWED = 7  # times tau


def _extended(gains: Array, times: Array) -> Array:
    """From those of steps 1, 2, ... Past the last, the excess is spread over more steps."""
    known = np.minimum(times, len(gains)).astype(int)
    return np.asarray(1 + (gains[known - 1] - 1) * known / times)


def _integrals(values: Array, grid: Array) -> Array:
    """By trapezoids, up to each later point. SciPy's would slow the package's import."""
    return np.cumsum(np.diff(grid) * (values[1:] + values[:-1]) / 2)


class Onset(NamedTuple):
    system: System
    start: Array  # the first point
    first_law: Array
    tau: float

    def _affordable_steps(self) -> float:
        rule = self.system.rule
        width = rule.trace.width + N_TOTALS
        rows = rule.walk.n_outcomes * width
        if rows * width > _MOST_ENTRIES:
            return 0
        return _MOST_WORK / (_STEP_OVERHEAD + rows * (4 * rule.rank + width**2))

    def gains(self, score: Score, times: Array, *, averaged: bool) -> tuple[Array, Array]:
        """At each time: the variance over what Gamma makes it, and the relative doubt in that."""
        system = self.system
        rule = system.rule
        times = np.maximum(times, 1)
        spans = np.maximum(times, system.buffer_size)  # how many transitions have had their effect
        rough = 2 * self.tau / spans
        first = self.first_law[rule.walk.states]
        rate = score.variance(rule.trace_noise(self.start))
        affordable = self._affordable_steps()
        if not (rule.follows_trace and first.any() and rate > 0 and affordable >= 1):
            return np.ones(len(times)), rough
        if not system.is_online:  # the first transition leaves the buffer unused
            first = rule.walk.landed(first[rule.walk.left])
        steps = int(min(times[-1] + system.buffer_size, _FOLLOWED * self.tau, affordable))
        alphas = system.alphas(np.arange(steps)) if system.is_online else np.ones(steps)
        totals = squared_totals(
            rule, self.start, first=first / first.sum(), curvature=score.curvature, alphas=alphas
        )
        singles, sums, nested = np.transpose(list(totals)) / rate
        white_sums, white_nested = white_totals(alphas)
        if not system.is_online:
            batch = score.variance(system.batch_noise(self.start)) / rate
            lengths = (times + 1) // 2 if averaged else times
            gains = self._replayed(lengths, singles, sums / white_sums, batch)
        else:
            found, white = (nested, white_nested) if averaged else (sums, white_sums)
            gains = _extended(found / np.where(white > 0, white, 1), self._paced(times, steps))
        unseen = (spans > steps) & (affordable < _FOLLOWED * self.tau)
        return gains, rough * np.maximum(unseen, score.form.root / 4)  # a root needs normal weights

    def _paced(self, times: Array, steps: int) -> Array:
        """A decaying step gives the first steps more weight, until they are forgotten. So later
        times count as earlier ones.
        """
        grid = np.append(0, times)
        alphas = self.system.alphas(np.maximum(grid - 0.5, 0))
        gathered = _integrals(alphas**2, grid)
        moved = _integrals(alphas, grid) * self.system.rule.rates[0]
        forgotten = np.exp(2 * (moved - np.interp(steps, times, moved)))
        later = steps * forgotten * gathered / np.interp(steps, times, gathered)
        return np.asarray(np.fmin(times, np.maximum(later, steps)))

    def _replayed(self, times: Array, singles: Array, summed: Array, batch: float) -> Array:
        """The buffers' means add up to a sum with tapered ends, and each batch scatters about one.

        All are in units of Gamma's variance, and `batch` is that scatter in the long run.
        """
        size = self.system.buffer_size
        batch_size = self.system.batch_size
        shorter = 1.0 * np.minimum(times, size)
        longer = np.maximum(times, size)
        tapered = (shorter * longer - (shorter**2 - 1) / 3) * shorter / size**2
        of_means = tapered * _extended(summed, longer + (np.minimum(times, size) - 1) // 2)

        # The mean square of the transitions that each step's buffer holds.
        lasting = batch * batch_size / (1 - 1 / size)
        excess = np.append(0, (singles - lasting).cumsum())
        oldest = np.arange(len(singles))
        held = lasting + (excess[np.minimum(oldest + size, len(singles))] - excess[oldest]) / size
        in_mean = _extended(summed, np.array([size])) / size / held[0]
        scatters = held * (1 - np.fmin(in_mean, 1)) / batch_size
        known = np.minimum(times, len(scatters))
        of_batches = scatters.cumsum()[known - 1] + batch * (times - known)
        return np.asarray((of_means + of_batches) / (tapered + batch * times))
