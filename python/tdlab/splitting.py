"""TD as gradient splitting (Liu and Olshevsky, 2020)."""

from functools import cached_property
from typing import Any

import numpy as np

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.problem import Problem
from tdlab._support import checks as check
from tdlab._support.checks import Array
from tdlab._support.immutable import Immutable

__all__ = ["Splitting", "is_splitting"]


def is_splitting(B: Any, S: Any, tolerance: float = 1e-10) -> bool:
    """Definition 1: whether B(w - c) splits the gradient of (w - c)'S(w - c).

    That is, whether S is symmetric positive semi-definite and B + B' = 2S, to a relative tolerance.
    """
    B, S = check.floats("B", B), check.floats("S", S)
    if B.ndim != 2 or B.shape != S.shape or B.shape != B.T.shape or B.size == 0:
        raise ValueError(f"B has shape {B.shape} and S {S.shape}; pass square matrices of one size")
    slack = check.real("tolerance", tolerance, 0) * max(np.abs(B).max(), np.abs(S).max())
    return bool(np.abs(B + B.T - 2 * S).max() <= slack and np.linalg.eigvalsh(S)[0] >= -slack)


class Splitting(Immutable):
    """Minus the mean update of TD(lam) is `matrix` (w - `center`), which splits the gradient of
    f(w) = (w - `center`)' `symmetric` (w - `center`). Off-policy, f need not be convex.

    Methods take K weights, or any array of such rows.
    """

    problem: Problem
    lam: float
    matrix: Array
    center: Array

    def __init__(self, problem: Problem, lam: float = 0.0) -> None:
        aim = Aim(check.real("lam", lam, 0, 1))
        matrix, center = check.frozen(problem._matrix(aim)), check.frozen(problem._fixed_point(aim))
        self._set(problem=problem, lam=aim.lam, matrix=matrix, center=center)

    def __repr__(self) -> str:
        return f"Splitting({self.problem}, lam={self.lam})"

    @cached_property
    def symmetric(self) -> Array:
        """S, the matrix of the quadratic."""
        return np.asarray(check.frozen((self.matrix + self.matrix.T) / 2))

    def _offset(self, weights: Any, *, stacked: bool = True) -> Array:
        return np.asarray(
            self.problem._basis.weights("weights", weights, stacked=stacked) - self.center
        )

    def quadratic(self, weights: Any) -> Any:
        """f_lam(w), in closed form."""
        offset = self._offset(weights)
        return (offset @ self.symmetric * offset).sum(axis=-1)

    def gradient(self, weights: Any) -> Array:
        """The gradient of f."""
        return np.asarray(2 * self._offset(weights) @ self.symmetric)

    def direction(self, weights: Any) -> Array:
        """The splitting itself: minus the mean update."""
        return np.asarray(self._offset(weights) @ self.matrix.T)

    def series(self, weights: Any) -> float:
        """f_lam(w) as Theorems 1 and 2 state it: a D-norm plus k-step Dirichlet seminorms.

        It shares no step with `quadratic`, so each checks the other.
        """
        from tdlab._theory.assumptions import require_plain_chain

        mrp, lam = self.problem.mrp, self.lam
        require_plain_chain(mrp)
        gamma, mu, P = mrp.gamma, mrp.stationary, mrp.chain._sparse
        z = self.problem._basis.values(self._offset(weights, stacked=False))
        total = (1 - gamma * (1 - lam) / (1 - gamma * lam)) * (mu @ z**2)
        if (1 - gamma * lam) < 1e-5 and lam < 1:
            raise ValueError(f"the series needs millions of terms at lam={lam}; use quadratic")
        z = ahead = z - mu @ z
        weight = (1 - lam) * gamma
        while weight > 1e-18 * (1 - lam):
            ahead = P @ ahead
            total += weight * (mu @ (z * (z - ahead)))  # |z|_Dir,k^2, since mu P^k = mu
            weight *= gamma * lam
        return float(total)

    def _path(self, matrix: Array, alpha: float, steps: int, initial: Any) -> Array:
        alpha, steps = check.real("alpha", alpha, 0, above=True), check.whole("steps", steps)
        check.memory(f"a path of steps={steps:,}", 16 * steps * len(matrix), "take fewer")
        path = np.empty((steps + 1, len(matrix)))
        path[0] = self.problem._basis.weights("initial", initial)
        with np.errstate(all="ignore"):
            for t in range(steps):
                path[t + 1] = path[t] - alpha * (matrix @ (path[t] - self.center))
        return np.where(np.isnan(path), np.inf, path)

    def mean_path(self, alpha: float, steps: int, initial: Any = None) -> Array:
        """Eq. 8: w <- w + alpha * mean update, with no noise. Shaped (steps + 1, K)."""
        return self._path(self.matrix, alpha, steps, initial)

    def gradient_descent(self, alpha: float, steps: int, initial: Any = None) -> Array:
        """w <- w - alpha * gradient / 2: the mean path's counterpart in Proposition 1."""
        return self._path(self.symmetric, alpha, steps, initial)
