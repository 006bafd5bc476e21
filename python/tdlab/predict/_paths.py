"""Follows the mean of the estimate, and its spread, through time."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._flow import Flow, Spread, ladder, pieces
from tdlab.predict._system import System


def _per_octave(size: int) -> int:
    """How many pieces each doubling of time is cut into. Each costs some products of matrices."""
    return 16 if size <= 40 else 4 if size <= 128 else 2 if size <= 400 else 1


def grid(system: System, horizon: int, average_from: float) -> Array:
    """From 0 to the horizon, and close together again where an average begins."""
    first = int(min(average_from, horizon))
    count = _per_octave(system.size)
    return np.concatenate([[0], pieces(first, count), pieces(horizon - first, count)]).cumsum()


class Means(NamedTuple):
    points: Array  # (times, size + 1), of the last iterate
    estimates: Array  # (times, rank)


def means(
    system: System,
    change: Callable[[Array], Array],
    start: Array,
    times: Array,
    average_from: float,
) -> Means:
    """The times are distinct, and increase."""
    rank = system.rule.rank
    horizon = int(times[-1])
    edges = np.unique([0, int(min(average_from, horizon)), horizon])
    if not system.is_constant:
        finer = pieces(horizon, 4 * _per_octave(system.rule.size)).cumsum()
        edges = np.union1d(edges, finer)
        edges = np.union1d(edges, times) if len(times) < 2 * len(edges) else edges
    points = np.tile(start, (len(times), 1))
    sums = np.zeros((len(times), rank))
    total = np.zeros(rank)
    for begin, end in itertools.pairwise(edges.tolist()):
        summing = begin >= average_from
        flow = Flow.step(change(system.mean_steps(begin, end - begin)), rank * summing)
        inside = slice(*times.searchsorted([begin, end], "right"))
        reached, added = flow.follow(start, np.append(times[inside], end) - begin)
        points[inside] = reached[:-1]
        start = reached[-1]
        if summing:
            sums[inside] = total + added[:-1]
            total = total + added[-1]
    counts = (times - average_from)[:, None]
    return Means(points, np.where(counts > 0, sums / np.maximum(counts, 1), points[:, :rank]))


def _evened(before: float, after: float) -> float:
    """Noise that dies out with the error has the effect of this many times its last value."""
    if not 0 < after < before:
        return 1.0
    return float(np.log(before / after) / (1 - after / before))


def spreads(
    system: System, times: Array, points: Array, average_from: float
) -> Iterator[tuple[Array, Array]]:
    """At each time of the grid but the first: the covariance of x, and that of the estimate."""
    rule = system.rule
    probes = system.find_probes()
    energy = rule.energy[:-1, :-1]
    energies = np.sum(points[:, :-1] @ energy * points[:, :-1], axis=1)
    spread = Spread.fresh(system.first_spread, 0)
    own = spread.own[: rule.size, : rule.size]
    kept = 1.0  # of the spread's energy, in the last piece
    reached = last_length = 1

    def climb(begin: int, length: int, noises: Array) -> Iterator[tuple[Flow, Spread]]:
        change, added = system.noisy_step(system.mean_steps(begin, length), noises)
        return ladder(Flow.step(change, len(spread.cross)), Spread.fresh(added, len(spread.cross)))

    for index, (begin, end) in enumerate(itertools.pairwise(times.tolist())):
        length = end - begin
        if begin == average_from:
            spread = Spread.fresh(spread.own, rule.rank)
        point = points[index]
        if length > 1:
            point = points[index + 1] * np.sqrt(_evened(*energies[index : index + 2]))
            point[-1] = 1
            kept **= length / last_length
            own = own * kept * _evened(1, kept)
        weights = probes.weights(point, own)
        if not system.is_constant:
            rungs = climb(begin, length, np.tensordot(weights, system.noises, 1))
            flow, gathered = next(itertools.islice(rungs, length.bit_length() - 1, None))
        else:
            if begin in (0, average_from):
                rungs = climb(begin, length, system.noises)
                reached = 0
            while reached < length:
                flow, stack = next(rungs)
                reached = max(1, 2 * reached)
            gathered = stack.combined(weights)
        before = np.vdot(energy, spread.own[: rule.size, : rule.size])
        spread = flow.move(spread).plus(gathered)
        own = spread.own[: rule.size, : rule.size]
        kept = float(np.clip(np.vdot(energy, own) / before, 0, 1)) if before > 0 else 1.0
        last_length = length
        if end > average_from:
            yield own, spread.summed / (end - average_from) ** 2
        else:
            yield own, own[: rule.rank, : rule.rank]
