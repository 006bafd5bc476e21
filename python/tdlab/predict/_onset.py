"""The noise of the first steps, before the chain forgets its start and the trace fills."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._rules import Rule
from tdlab.predict._score import Score
from tdlab.predict._system import System
from tdlab.predict._traces import Recurrence
from tdlab.predict._walk import dots

_MOST_WORK = 6e9  # multiply-adds
_STEP_OVERHEAD = 2e5  # Python's, in the same units
_MOST_ENTRIES = 2e7  # in the matrices of all outcomes
_FOLLOWED = 10  # times tau
_TOTALS = 3  # the last update, the sum of all, and the sum of the earlier sums


def _kron(first: Array, second: Array) -> Array:
    """For each outcome."""
    height = first.shape[1] * second.shape[1]
    return np.asarray(np.einsum("oab,oij->oaibj", first, second).reshape(len(first), height, -1))


def _with_sums(recurrence: Recurrence) -> Recurrence:
    """Appends the two sums to its vectors."""
    vectors = np.insert(recurrence.vectors, [recurrence.vectors.shape[1]] * 2, 0, axis=2)
    vectors = np.pad(vectors, [(0, 0), (0, 2), (0, 0)])
    update, total, nested = range(vectors.shape[1])[-_TOTALS:]
    vectors[:, total] = vectors[:, update]
    vectors[:, [total, nested, nested], [total, total, nested]] = 1
    return recurrence._replace(vectors=vectors)


def _squared_totals(rule: Rule, point: Array, first: Array, curvature: Array) -> Iterator[Array]:
    """After each step at this point: E[v' curvature v] for each total v, less its long-run mean.

    It follows the moments of the recurrence's numbers u and vectors y, jointly with the state.
    """
    walk = rule.walk
    features = rule.features
    bent = features @ curvature
    feature_squares = dots(features, bent)[:, None, None]
    on_numbers, on_vectors = _with_sums(rule.trace.recurrence(rule.errors(point)))
    n_numbers = on_numbers.shape[1]
    n_vectors = on_vectors.shape[1]
    carry_numbers = walk.carrier(_kron(on_numbers, on_numbers))
    carry_products = walk.carrier(_kron(on_numbers, on_vectors))
    usual = -rule.td_matrix @ point[: rule.rank]

    numbers = np.zeros((walk.n, n_numbers, n_numbers))  # E[u u']
    numbers[:, 0, 0] = first
    products = np.zeros((walk.n, n_numbers, n_vectors, rule.rank))  # E[u y]
    squares = np.zeros((walk.n, n_vectors, n_vectors))  # E[y' curvature y]
    counts = np.array([1.0, 0, 0])  # how many updates each total holds
    while True:
        overlaps = np.einsum("sayk,sk->say", products, bent)
        squares = np.block(
            [[squares, overlaps.swapaxes(1, 2)], [overlaps, numbers * feature_squares]]
        )
        squares = walk.landed(on_vectors @ squares[walk.left] @ on_vectors.swapaxes(1, 2))
        sources = np.concatenate([products, numbers[..., None] * features[:, None, None]], axis=2)
        products = carry_products(sources.reshape(-1, rule.rank)).reshape(products.shape)
        numbers = carry_numbers(numbers.ravel()).reshape(numbers.shape)
        counts[1:] += counts[:-1]
        expected = np.outer(counts, usual)
        means = products[:, 0, -_TOTALS:].sum(axis=0)
        raw = squares.sum(axis=0).diagonal()[-_TOTALS:]
        yield raw + dots((expected - 2 * means) @ curvature, expected)


def _extended(gains: Array, times: Array) -> Array:
    """From those of steps 1, 2, ... Past the last, the excess is spread over more steps."""
    known = np.minimum(times, len(gains))
    return np.asarray(1 + (gains[known - 1] - 1) * known / times)


class Onset(NamedTuple):
    system: System
    start: Array  # the first point
    first_law: Array
    tau: float

    def _affordable_steps(self) -> float:
        rule = self.system.rule
        width = rule.trace.width + _TOTALS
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
        rate = score.variance(rule.noise(self.start)[-rule.rank :, -rule.rank :])
        affordable = self._affordable_steps()
        if not (rule.follows_trace and first.any() and rate > 0 and affordable >= 1):
            return np.ones(len(times)), rough
        if not system.is_online:  # the first transition leaves the buffer unused
            first = rule.walk.landed(first[rule.walk.left])
        steps = int(min(times[-1] + system.buffer_size, _FOLLOWED * self.tau, affordable))
        totals = _squared_totals(rule, self.start, first / first.sum(), score.curvature)
        singles, sums, nested = np.transpose(list(islice(totals, steps))) / rate
        counts = np.arange(1, steps + 1)
        if not system.is_online:
            batch = score.variance(system.batch_noise(self.start)) / rate
            lengths = (times + 1) // 2 if averaged else times
            gains = self._replayed(lengths, singles, sums / counts, batch)
        elif averaged:
            gains = _extended(nested / np.maximum(((counts - 1.0) ** 2).cumsum(), 1), times)
        else:
            gains = _extended(sums / counts, times)
        unseen = (spans > steps) & (affordable < _FOLLOWED * self.tau)
        return gains, rough * np.maximum(unseen, score.form.root / 4)  # a root needs normal weights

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
