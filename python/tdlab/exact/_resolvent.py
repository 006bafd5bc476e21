"""Solves (shift - change) X = B for the recursion's moments, without forming its matrix."""

import numpy as np
import scipy.linalg
from scipy.sparse import linalg

from tdlab._support.types import Array
from tdlab.exact._recursion import Recursion


class Resolvent:
    """The moments' total moves slowly, by a Lyapunov operator; their spread over the states moves
    with the chain. Inverting each apart is close enough for GMRES to finish in a few steps.
    """

    def __init__(self, recursion: Recursion, alpha: Array, center: Array, shift: float) -> None:
        self.recursion = recursion
        self.alpha = alpha
        self.center = center
        self.shift = shift
        mass = recursion.mass
        r = recursion.rank
        drift = recursion.drift(alpha)
        damping = shift + np.abs(drift).sum(axis=1).mean()
        self._spread = np.linalg.inv(damping * np.eye(len(mass)) - recursion.generator)
        self._schur, self._axes = scipy.linalg.schur(shift / 2 * np.eye(r) - drift)
        self._one_sided = np.linalg.inv(shift * np.eye(r) - drift)
        self._mass = mass[:, None, None]
        self._damping = shift or np.abs(drift).max()

    def scale(self, Z: Array) -> Array:
        """The sizes that make the entries of moments like Z comparable."""
        is_sum = np.arange(Z.shape[2]) > self.recursion.rank
        present = np.where(self._mass > 0, self._mass, 1 / len(Z))  # transient states count too
        return np.asarray(np.sqrt(present) * np.where(is_sum, 1 / self._damping, 1))

    def _guess(self, B: Array) -> Array:
        r = self.recursion.rank
        total = B.sum(axis=0)
        spread = self._spread @ (B - self._mass * total).reshape(len(B), -1)
        slow = np.empty_like(total)
        axes = self._axes
        rotated, scale, _ = scipy.linalg.lapack.dtrsyl(
            self._schur, self._schur, axes.T @ total[:r, :r] @ axes, tranb="T"
        )
        slow[:r, :r] = axes @ rotated @ axes.T / scale
        slow[:r, r] = self._one_sided @ total[:r, r]
        slow[r, :r] = self._one_sided @ total[r, :r]
        # Total probability and the mean of S are conserved: at shift 0 they are left as they are.
        inverse = 1 / self.shift if self.shift else 0
        slow[r, r] = inverse * total[r, r]
        if total.shape[1] > r + 1:
            sums = total[:, r + 1 :] + slow[:, :r] - slow[:, r : r + 1] * self.center
            slow[:r, r + 1 :] = self._one_sided @ sums[:r]
            slow[r, r + 1 :] = inverse * sums[r]
        return self.recursion.symmetrized(spread.reshape(B.shape) + self._mass * slow)

    def solve(self, B: Array, tolerance: float, restarts: int = 1) -> tuple[Array, float]:
        """X, and an estimate of its relative error."""
        scale = self.scale(B)

        def unscaled(x: Array) -> Array:
            return np.asarray(x.reshape(B.shape) * scale)

        def apply(x: Array) -> Array:
            X = unscaled(x)
            changed = self.recursion.change(X, self.alpha, self.center)
            return (self._guess(self.shift * X - changed) / scale).ravel()

        b = (self._guess(B) / scale).ravel()
        if not b.any():
            return np.zeros(B.shape), 0.0
        operator = linalg.LinearOperator((B.size, B.size), apply, dtype=float)
        x, _ = linalg.gmres(
            operator, b, rtol=tolerance, restart=60 if restarts == 1 else 100, maxiter=restarts
        )
        error = np.linalg.norm(b - apply(x)) / np.linalg.norm(b) if restarts > 1 else np.nan
        return unscaled(x), float(error)
