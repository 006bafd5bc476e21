"""How the noise depends on where the weights are, as measured along a few directions.

The noise is quadratic in the point, and the pulls are linear. A small problem is probed in every
direction. A large one is probed along the start's slowest modes, and along one random direction
that stands for all the rest.
"""

import itertools
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tdlab._support.checks import TINY
from tdlab._support.types import Array
from tdlab.predict._rules import Rule
from tdlab.predict._walk import dots

_BUDGET = 3e9  # in multiply-adds, for all the probes
_OVERHEAD = 1e7  # Python's, for one probe
_LOST = 1e-12  # of the largest energy: a direction with less is rounding


def _root(energies: Array) -> Array:
    """One that can be divided by."""
    return np.asarray(np.sqrt(np.maximum(energies, TINY)))


def _n_directions(rule: Rule, size: int) -> int:
    """`size` is that of the matrices that will be followed through time."""
    walk = rule.walk
    sums = 40 * walk.n * rule.size**2 + 300 * walk.n_outcomes * rule.size
    each = (_OVERHEAD + sums) * rule.trace.cost + 400 * size**3
    return max(int((2 * _BUDGET / each) ** 0.5) - 1, 0)


class Probes:
    def __init__(self, rule: Rule, start: Array, size: int) -> None:
        self.rule = rule
        energy = rule.energy[:-1, :-1]
        count = _n_directions(rule, size)
        self.is_complete = count >= rule.size
        directions = np.eye(rule.size) if self.is_complete else self._slow(start, max(count, 1))
        directions /= _root(dots(directions @ energy, directions))[:, None]
        squares, axes = np.linalg.eigh(directions @ energy @ directions.T)
        kept = squares > _LOST * squares[-1]
        directions = (axes[:, kept] / np.sqrt(squares[kept])).T @ directions
        # Each point has unit energy, so that differences of their noises lose no digits.
        self.points = np.vstack([np.pad(directions, [(0, 0), (0, 1)]), rule.origin])
        unit = np.sqrt(rule.energy[-1, -1]) or 1.0
        self.points[-1] /= unit
        self.readout = self.points @ rule.energy
        self.readout[-1, -1] = unit
        self._noisy = slice(0 if count else -1, None)  # the points that the noise is taken at
        self._pairs = np.triu_indices(len(self.points[self._noisy]))

    def _slow(self, start: Array, count: int) -> Array:
        inverse = np.linalg.inv(self.rule.matrix)
        vectors = [start if start.any() else np.ones(len(start))]
        for _ in range(count):
            vectors.append(inverse @ vectors[-1] / np.abs(vectors[-1]).max())
        return np.linalg.qr(np.transpose([vectors[-1], *vectors[: count - 1]]))[0].T

    def tabulate(self, noise: Callable[[Array], Array]) -> Array:
        """Matrices that `weights` combines into the mean of a quadratic function of the point."""
        points = self.points[self._noisy]
        own = [noise(point) for point in points]
        parts = [
            own[i] if i == j else noise(points[i] + points[j]) - own[i] - own[j]
            for i, j in itertools.combinations_with_replacement(range(len(own)), 2)
        ]
        if not self.is_complete:
            other = np.append(np.random.default_rng(0).normal(size=self.rule.size), 0)
            other[:-1] /= _root(self.rule.energy.diagonal()[:-1])
            parts.insert(0, noise(other / np.sqrt(other @ self.rule.energy @ other)))
        return np.array(parts)

    @cached_property
    def noises(self) -> Array:
        """The last is the noise at the fixed point."""
        return self.tabulate(self.rule.noise)

    @property
    def noise_at_rest(self) -> Array:
        return np.asarray(self.noises[-1] * self.readout[-1, -1] ** 2)

    @cached_property
    def pulls(self) -> Array:
        """For each block, a matrix that acts on the point."""
        at_points = np.stack([self.rule.pulls(point) for point in self.points], axis=-1)
        return np.asarray(at_points @ self.readout)

    def weights(self, point: Array, spread: Array) -> Array:
        """For points that have this mean and this covariance of x."""
        readout = self.readout[self._noisy, :-1]
        center = self.readout[self._noisy] @ point
        moments = np.outer(center, center) + readout @ spread @ readout.T
        weights = moments[self._pairs]
        if self.is_complete:
            return np.asarray(weights)
        energy = self.rule.energy[:-1, :-1]
        total = point[:-1] @ energy @ point[:-1] + np.einsum("ij,ij", energy, spread)
        return np.append(max(total - moments[:-1, :-1].trace(), 0), weights)
