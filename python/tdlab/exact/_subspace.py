"""The moments' recursion, projected on an orthonormal basis that can grow."""

from collections.abc import Callable

import numpy as np

from tdlab._support.types import Array
from tdlab.exact._resolvent import Resolvent

Readout = Callable[[Array], Array]  # a few linear functions of the moments

_MOST_VECTORS = 150  # for each phase of the chain
_MOST_NUMBERS = 1e8  # in the basis
_NOTHING_NEW = 1e-13  # the share of a vector that is left when the basis already holds it


def power_through(change: Array, readout: Array, first: Array, times: Array) -> tuple[Array, Array]:
    """Follows a small explicit system. Squaring the change, not I + change, keeps slow rates."""
    m = len(first)
    size = m + len(readout)
    power = np.zeros((size, size))
    power[:m, :m] = change
    power[m:, :m] = readout
    states = np.zeros((size, len(times)))
    states[:m] = first[:, None]
    for bit in range(int(times[-1]).bit_length()):
        chosen = times >> bit & 1 == 1
        states[:, chosen] += power @ states[:, chosen]
        power = 2 * power + power @ power
    return np.vstack([readout @ states[:m], states[m:]]).T, states[:m, -1]


class Subspace:
    def __init__(self, resolvent: Resolvent, Z: Array, read: Readout) -> None:
        self.resolvent = resolvent
        self.read = read
        self.shape = Z.shape
        self.scale = resolvent.scale(Z)
        self.start = (Z / self.scale).ravel()
        self.size = 0
        self.room = min(
            Z.size, _MOST_VECTORS * resolvent.recursion.period, int(_MOST_NUMBERS / Z.size)
        )
        self.basis = np.empty((self.room, Z.size))
        self.images = np.empty((self.room, Z.size))
        self.change = np.empty((self.room, self.room))
        self.readout = np.empty((len(read(Z)), self.room))

    def moments(self, vector: Array) -> Array:
        return np.asarray(vector.reshape(self.shape) * self.scale)

    def _add(self, vector: Array) -> None:
        resolvent = self.resolvent
        m = self.size
        length = np.linalg.norm(vector)
        for _ in range(2):
            vector -= (self.basis[:m] @ vector) @ self.basis[:m]
            resolvent.recursion.symmetrized(vector.reshape(self.shape))
        if m == self.room or not np.linalg.norm(vector) > _NOTHING_NEW * length:
            return
        self.basis[m] = vector / np.linalg.norm(vector)
        added = self.moments(self.basis[m])
        changed = resolvent.recursion.change(added, resolvent.alpha, resolvent.center)
        self.images[m] = (changed / self.scale).ravel()
        self.change[: m + 1, m] = self.basis[: m + 1] @ self.images[m]
        self.change[m, :m] = self.images[:m] @ self.basis[m]
        self.readout[:, m] = self.read(added)
        self.size += 1

    def extend(self, Z: Array) -> Array:
        """Add what is new in Z, and return that part."""
        recursion = self.resolvent.recursion
        known = self.size
        # In a periodic chain each slow mode has rotating twins; splitting by phase holds them all.
        for phase in range(recursion.period):
            self._add((Z / self.scale * (recursion.phase == phase)[:, None, None]).ravel())
        return self.moments(self.basis[known : self.size].sum(axis=0))

    def follow(self, times: Array) -> tuple[Array, Array]:
        """At each time, the readout beside its sum over the steps before; and the last vector."""
        m = self.size
        first = self.basis[:m] @ self.start
        found, end = power_through(self.change[:m, :m], self.readout[:, :m], first, times)
        return found, end @ self.basis[:m]
