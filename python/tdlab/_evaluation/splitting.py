"""TD's mean update, seen as a splitting of a quadratic's gradient."""

from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require_plain_chain
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.mean_update import MeanUpdate
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array

_SLOWEST_DECAY = 1e-5  # of the series' weights, per term
_NEGLIGIBLE = 1e-18  # a term's weight, beside the first's


class ProblemLike(Protocol):
    basis: Basis

    @property
    def mrp(self) -> MRP: ...

    def update_for(self, aim: Aim) -> MeanUpdate: ...


class Splitting(Immutable):
    """Minus the mean update of TD(lam) is `matrix` (w - `center`), which splits the gradient of
    f(w) = (w - `center`)' `symmetric` (w - `center`). Off-policy, f need not be convex.

    Methods take K weights, or any array of such rows.
    """

    problem: ProblemLike
    lam: float
    matrix: Array
    center: Array

    def __init__(self, problem: ProblemLike, lam: float = 0.0) -> None:
        update = problem.update_for(Aim(check.real("lam", lam, low=0, high=1)))
        self._set(problem=problem, lam=update.aim.lam)
        self._set(matrix=check.frozen(update.matrix), center=update.fixed_point)

    def __repr__(self) -> str:
        return f"Splitting({self.problem}, lam={self.lam})"

    @cached_property
    def symmetric(self) -> Array:
        """S, the matrix of the quadratic."""
        return np.asarray(check.frozen((self.matrix + self.matrix.T) / 2))

    def _offset(self, weights: ArrayLike, *, stacked: bool = True) -> Array:
        return np.asarray(
            self.problem.basis.weights("weights", weights, stacked=stacked) - self.center
        )

    def quadratic(self, weights: ArrayLike) -> Array:
        """f_lam(w), in closed form."""
        offset = self._offset(weights)
        heights: Array = (offset @ self.symmetric * offset).sum(axis=-1)
        return heights

    def gradient(self, weights: ArrayLike) -> Array:
        """The gradient of f."""
        return np.asarray(2 * self._offset(weights) @ self.symmetric)

    def direction(self, weights: ArrayLike) -> Array:
        """The splitting itself: minus the mean update."""
        return np.asarray(self._offset(weights) @ self.matrix.T)

    def series(self, weights: ArrayLike) -> float:
        """f_lam(w) as Theorems 1 and 2 state it: a D-norm plus k-step Dirichlet seminorms.

        It shares no step with `quadratic`, so each checks the other.
        """
        mrp = self.problem.mrp
        require_plain_chain(mrp)
        lam = self.lam
        gamma = mrp.gamma
        mu = mrp.stationary
        z = self.problem.basis.values(self._offset(weights, stacked=False))
        total = (1 - gamma * (1 - lam) / (1 - gamma * lam)) * (mu @ z**2)
        if (1 - gamma * lam) < _SLOWEST_DECAY and lam < 1:
            raise ValueError(f"the series needs millions of terms at lam={lam}; use quadratic")
        z = ahead = z - mu @ z
        weight = (1 - lam) * gamma
        while weight > _NEGLIGIBLE * (1 - lam):
            ahead = mrp.target.P @ ahead
            total += weight * (mu @ (z * (z - ahead)))  # |z|_Dir,k^2, since mu P^k = mu
            weight *= gamma * lam
        return float(total)

    def _path(self, matrix: Array, alpha: float, steps: int, initial: ArrayLike | None) -> Array:
        alpha = check.real("alpha", alpha, 0)
        steps = check.whole("steps", steps)
        check.memory(f"a path of steps={steps:,}", 16 * steps * len(matrix), "take fewer")
        path = np.empty((steps + 1, len(matrix)))
        path[0] = self.problem.basis.weights("initial", initial)
        with np.errstate(all="ignore"):
            for t in range(steps):
                path[t + 1] = path[t] - alpha * (matrix @ (path[t] - self.center))
        return np.where(np.isnan(path), np.inf, path)

    def mean_path(self, alpha: float, steps: int, initial: ArrayLike | None = None) -> Array:
        """Eq. 8: w <- w + alpha * mean update, with no noise. Shaped (steps + 1, K)."""
        return self._path(self.matrix, alpha, steps, initial=initial)

    def gradient_descent(self, alpha: float, steps: int, initial: ArrayLike | None = None) -> Array:
        """w <- w - alpha * gradient / 2: the mean path's counterpart in Proposition 1."""
        return self._path(self.symmetric, alpha, steps, initial=initial)
