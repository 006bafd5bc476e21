"""Many steps of x <- (I + change) x + noise at once, with the running sum of x's first entries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tdlab._support.types import Array

_BARELY = 1e-3  # a change this small leaves the noise that it gathers as it is
_LARGE = 1000  # rows
_GONE = 1e-9  # what is left of the start, once it is forgotten


def _times(matrix: Array, stack: Array) -> Array:
    """matrix @ stack. Replay's filter fills most of a large matrix with nearly empty rows."""
    if len(matrix) < _LARGE or (full := np.count_nonzero(matrix, axis=1) > 2).all():
        return np.asarray(matrix @ stack)
    product = np.empty(stack.shape)
    product[..., full, :] = matrix[full] @ stack
    for place in np.ndindex(stack.shape[:-2]):
        product[place][~full] = sp.csr_array(matrix[~full]) @ stack[place]
    return product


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


class Flow(NamedTuple):
    """Squaring the change, and not I + change, keeps slow rates."""

    change: Array
    adds: Array  # to the sum

    @classmethod
    def step(cls, change: Array, n_summed: int) -> "Flow":
        return cls(change, np.eye(n_summed, len(change)))

    @property
    def power(self) -> Array:
        return np.asarray(np.eye(len(self.change)) + self.change)

    @property
    def forgets(self) -> bool:
        return bool(np.abs(self.power).max() < _GONE)

    def doubled(self) -> "Flow":
        if self.forgets:
            return self
        change, adds = self
        return Flow(2 * change + _times(change, change), 2 * adds + adds @ change)

    def move(self, spread: Spread) -> Spread:
        added = self.adds @ spread.own
        half = (spread.cross + added / 2) @ self.adds.T
        summed = spread.summed + half + half.swapaxes(-1, -2)
        if self.forgets:
            return Spread(0 * spread.own, 0 * spread.cross, summed)
        power = self.power
        own = _times(power, _times(power, spread.own).swapaxes(-1, -2))
        return Spread(own, (spread.cross + added) @ power.T, summed)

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
