"""The moments at the ends of episodes."""

import numpy as np
from scipy.sparse import linalg

from tdlab._support.types import Array
from tdlab.errors import AccuracyError
from tdlab.exact._recursion import Recursion
from tdlab.exact._subspace import Readout, power_through

_SOLVE = 1e-12  # the relative residual asked of an episode's total moments
_TRUSTED = 1e-8  # a change in the readouts, beside their size
_LOOK_EVERY = 8  # vectors
_MOST_VECTORS = 1000


class _Episode:
    """The linear map from the moments at one episode's start to those at its end."""

    def __init__(self, recursion: Recursion, alpha: Array) -> None:
        self.recursion = recursion
        self.alpha = alpha
        self.shape = recursion.start.shape
        self.visits = np.linalg.inv(
            np.outer(recursion.first, recursion.ending) - recursion.generator
        )

    def _step(self, totals: Array) -> tuple[Array, Array]:
        """What a step takes from the moments within an episode, and what it ends."""
        recursion = self.recursion
        totals = recursion.symmetrized(totals.reshape(self.shape).copy())
        change, ended = recursion.change_and_endings(totals, self.alpha, np.zeros(0))
        return recursion.first[:, None, None] * ended - change, ended

    def _spread(self, sources: Array) -> Array:
        return np.asarray(self.visits @ sources.reshape(len(self.visits), -1)).ravel()

    def totals(self, Z: Array) -> Array:
        """The moments in each state, summed over the episode's steps."""
        guess = self._spread(np.multiply.outer(self.recursion.first, Z))
        operator = linalg.LinearOperator(
            (guess.size,) * 2, lambda x: self._spread(self._step(x)[0]), dtype=float
        )
        totals, failed = linalg.gmres(operator, guess, guess, rtol=_SOLVE, restart=150, maxiter=8)
        if failed:
            raise AccuracyError(
                "the moments at an episode's end did not converge: the step size is too large for "
                "episodes this long; count steps instead, or simulate"
            )
        return np.asarray(totals.reshape(self.shape))

    def change(self, Z: Array) -> Array:
        change = self._step(self.totals(Z))[1] - Z
        change[-1, -1] = 0  # probability is conserved
        return np.asarray((change + change.T) / 2)


def follow(recursion: Recursion, alpha: Array, read: Readout, episodes: Array) -> Array:
    """The readouts after these numbers of episodes, by Arnoldi's method."""
    episode = _Episode(recursion, alpha)
    Z = recursion.start.sum(axis=0)
    first = read(Z[None])
    if np.linalg.eigvalsh(episode.totals(np.eye(len(Z)))).min() < 0:  # the sum has no limit
        return np.where(episodes[:, None] > 0, np.inf, first)
    fresh = episode.change(Z).ravel()
    length = np.linalg.norm(fresh)
    basis = np.zeros((0, Z.size))
    reduced = np.zeros((_MOST_VECTORS + 1, _MOST_VECTORS))
    found = np.tile(first, (len(episodes), 1))
    left = length
    for size in range(1, _MOST_VECTORS + 1):
        if not left:
            return found
        basis = np.vstack([basis, fresh / left])
        fresh = episode.change(basis[-1].reshape(Z.shape)).ravel()
        whole = np.linalg.norm(fresh)
        for _ in range(2):
            reduced[:size, size - 1] += (parts := basis @ fresh)
            fresh -= parts @ basis
        left = reduced[size, size - 1] = np.linalg.norm(fresh)
        is_exact = size >= episodes[-1] or left <= 100 * _SOLVE * whole
        if is_exact or size % _LOOK_EVERY == 0:
            readout = np.transpose([read(x.reshape(1, *Z.shape)) for x in basis])
            start = length * np.eye(size)[0]
            sums = power_through(reduced[:size, :size], readout, start, times=episodes)[0]
            previous = found
            found = first + sums[:, len(first) :]
            gaps = np.abs(found - previous)[:, 0]
            if is_exact or (gaps <= _TRUSTED * np.abs(found[:, 0]) + _SOLVE * abs(first[0])).all():
                return found
    raise AccuracyError(
        "the curve by episode did not converge; use nearer checkpoints, or simulate"
    )
