"""Many steps of x <- (I + change) x + noise at once, with the running sum of x's first entries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tdlab._support.types import Array

_BARELY = 1e-3  # a change this small leaves the noise that it gathers as it is
_LARGE = 1000  # rows
_GONE = 1e-9  # what is left of the start, once it is forgotten


def _multiplier(matrix: Array) -> Callable[[Array], Array]:
    """stack -> matrix @ stack. Replay's filter ends a large matrix with nearly empty rows."""
    if len(matrix) < _LARGE:
        return matrix.__matmul__
    n_full = 1 + np.flatnonzero(np.count_nonzero(matrix, axis=1) > 2).max(initial=0)
    rest = sp.csr_array(matrix[n_full:])

    def times(stack: Array) -> Array:
        product = np.empty(stack.shape)
        for place in np.ndindex(stack.shape[:-2]):
            np.matmul(matrix[:n_full], stack[place], out=product[place][:n_full])
            product[place][n_full:] = rest @ stack[place]
        return product

    return times


class Spread(NamedTuple):
    """A covariance in blocks: of x, of the sum with x, and of the sum. They may be stacks."""

    own: Array
    cross: Array
    summed: Array

    @classmethod
    def fresh(cls, own: Array, n_summed: int) -> "Spread":
        *stack, size = own.shape[:-1]
        return cls(own, np.zeros((*stack, n_summed, size)), np.zeros((*stack, n_summed, n_summed)))

    def plus(self, other: "Spread") -> "Spread":
        return Spread(*map(np.add, self, other))

    def combined(self, weights: Array) -> "Spread":
        return Spread(*((weights @ x.reshape(len(x), -1)).reshape(x.shape[1:]) for x in self))


@dataclass(frozen=True, eq=False)
class Flow:
    """Squaring the change, and not I + change, keeps slow rates."""

    change: Array
    adds: Array  # to the sum

    @classmethod
    def step(cls, change: Array, n_summed: int) -> "Flow":
        return cls(change, np.eye(n_summed, len(change)))

    @cached_property
    def power(self) -> Array:
        return np.asarray(np.eye(len(self.change)) + self.change)

    @cached_property
    def _carry(self) -> Callable[[Array], Array]:
        return _multiplier(self.power)

    @cached_property
    def forgets(self) -> bool:
        return bool(np.abs(self.power).max() < _GONE)

    def doubled(self) -> "Flow":
        if self.forgets:
            return self
        change = self.change
        return Flow(2 * change + _multiplier(change)(change), 2 * self.adds + self.adds @ change)

    def move(self, spread: Spread) -> Spread:
        added = self.adds @ spread.own
        half = (spread.cross + added / 2) @ self.adds.T
        summed = spread.summed + half + half.swapaxes(-1, -2)
        if self.forgets:
            return Spread(0 * spread.own, 0 * spread.cross, summed)
        own = self._carry(self._carry(spread.own).swapaxes(-1, -2))
        return Spread(own, (spread.cross + added) @ self.power.T, summed)

    def follow(self, point: Array, times: Array) -> tuple[Array, Array]:
        """At each time, the point and the sum."""
        points = np.tile(point, (len(times), 1))
        sums = np.zeros((len(times), len(self.adds)))
        flow = self
        for bit in range(int(times.max()).bit_length()):
            flow = flow.doubled() if bit else flow
            chosen = times >> bit & 1 == 1
            sums[chosen] += points[chosen] @ flow.adds.T
            points[chosen] += points[chosen] @ flow.change.T
        return points, sums


def ladder(flow: Flow, noise: Spread) -> Iterator[tuple[Flow, Spread]]:
    """The flow over 1, 2, 4, ... steps, with the noise that it gathers."""
    while True:
        yield flow, noise
        is_idle = not len(flow.adds) and np.abs(flow.change).sum(axis=1).max() < _BARELY
        noise = noise.plus(noise if is_idle else flow.move(noise))
        flow = flow.doubled()


def pieces(length: int, per_octave: int) -> Array:
    """Powers of two that add up to the length, and that grow with the distance covered."""
    sizes: list[int] = []
    size = 1
    while length:
        count = min(length, per_octave * (1 + (size == 1)))
        count += (length - count) % 2
        sizes += [size] * count
        length = (length - count) // 2
        size *= 2
    return np.array(sizes, np.int64)
