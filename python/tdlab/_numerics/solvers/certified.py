"""Large sparse systems, by Krylov iteration or sparse LU, with a proof of the error.

A small residual r proves nothing. But M^-1 has no negative entry, so any y with M y >= |r| bounds
the error entry by entry, and one product checks such a y however it was found.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

from tdlab._numerics.graphs import WIDEST_FOR_LU, bandwidth
from tdlab._support.inputs import dense
from tdlab._support.types import Array, Matrix
from tdlab.errors import AccuracyError

TOLERANCE = 1e-6  # what every solve proves
LEAKY = 1e-2  # with this much leak in every state, M is well conditioned
_EPSILON = 2.0**-53
_SOLUTION_GOAL = 1e-9  # the residual asked of each round, for a solution
_BOUND_GOAL = 1e-4  # and for the bound on its error
_MOST_FOR_PLANAR_LU = 250_000  # states up to which LU beats Krylov even on a leaky grid
_NEGLIGIBLE = 1e-280  # entries below it need no relative accuracy


class Certified:
    """Tries its methods in turn, the likeliest to be quick first, until one gives a proof."""

    def __init__(self, moves: Matrix, leak: Array) -> None:
        n = len(leak)
        self.moves = moves
        self.diagonal = leak + moves.sum(axis=1)
        self.matrix = (sp.diags_array(self.diagonal) - moves).tocsr()
        self.leaky = leak.min() >= LEAKY
        self.methods = [self._by_krylov, self._by_lu, self._by_sweeps]
        if not self.leaky or (n <= _MOST_FOR_PLANAR_LU and self._width**2 <= 16 * n):
            self.methods = [self._by_lu, self._by_krylov, self._by_sweeps]

    @cached_property
    def _width(self) -> int:
        return bandwidth(self.moves)

    @cached_property
    def _lu(self) -> Any:
        if self._width > WIDEST_FOR_LU:
            return None
        try:  # the transpose is column dominant, so it needs no pivoting
            return linalg.splu(self.matrix.T, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        except RuntimeError:  # singular to rounding
            return None

    def solve(self, columns: Array) -> Array:
        """Accurate relative to each column's largest entry."""
        solved = [self._certify(b, False) for b in columns.reshape(len(columns), -1).T]
        return np.stack(solved, axis=1).reshape(columns.shape)

    def solve_left(self, rows: Matrix) -> Array:
        """Accurate relative to each entry."""
        solved = [self._certify(b, True) for b in np.atleast_2d(dense(rows))]
        return np.maximum(solved, 0).reshape(rows.shape)

    # Each method gives an approximate solution, or NaN if it does not apply.

    def _by_lu(self, b: Array, left: bool, tolerance: float) -> Array:
        return b * np.nan if self._lu is None else self._lu.solve(b, "N" if left else "T")

    def _by_sweeps(self, b: Array, left: bool, tolerance: float) -> Array:
        """Slow, but sure to converge where every state leaks."""
        if not self.leaky:
            return b * np.nan
        moves = self.moves.T if left else self.moves
        x = b / self.diagonal
        for _ in range(math.ceil(-math.log(tolerance) / LEAKY)):
            x = (b + moves @ x) / self.diagonal
        return np.asarray(x)

    def _by_krylov(self, b: Array, left: bool, tolerance: float) -> Array:
        matrix = self.matrix.T if left else self.matrix
        size = np.abs(b).max()
        scaled = linalg.LinearOperator(matrix.shape, lambda x: matrix @ (x / self.diagonal), float)
        x, _ = linalg.gcrotmk(scaled, b / size, rtol=tolerance, maxiter=60, m=16, k=8)
        return np.asarray(size * x / self.diagonal)

    def _refine(
        self, b: Array, left: bool, tolerance: float, allowed: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """x and |b - M x|. Entries already good enough are left out, so that small ones count."""
        matrix = self.matrix.T if left else self.matrix
        x = np.zeros(len(b))
        residual = b
        for _ in range(8):
            excess = np.abs(residual) / allowed(x)
            if not excess.max() > 1 or not np.isfinite(x).all():
                break
            x += self.methods[0](np.where(excess > 0.5, residual, 0), left, tolerance)
            residual = b - matrix @ x
        return x, np.abs(residual)

    def _certify(self, b: Array, left: bool) -> Array:
        while (x := self._proven(b, left)) is None:
            if len(self.methods) == 1:
                raise AccuracyError(
                    f"a sparse system of {len(b):,} states could not be solved to a proven "
                    f"relative error of {TOLERANCE:g}: the chain mixes too slowly or is nearly "
                    "decomposable. Simulate with metrics=() and a start, which solves nothing"
                )
            del self.methods[0]
        return x

    def _proven(self, b: Array, left: bool) -> Array | None:
        matrix = self.matrix.T if left else self.matrix
        terms = np.bincount(self.matrix.indices) if left else np.diff(self.matrix.indptr)
        precision = _EPSILON * (2 + np.sqrt(terms))

        def scale(x: Array) -> Array:
            return np.asarray(
                (np.abs(x) if left else np.abs(x).max()) + np.full(len(x), _NEGLIGIBLE)
            )

        def rounding(x: Array) -> Array:
            size = scale(x)
            return np.asarray(precision * (2 * self.diagonal * size - matrix @ size + np.abs(b)))

        with np.errstate(all="ignore"):
            x, residual = self._refine(b, left, _SOLUTION_GOAL, rounding)
            slack = residual + rounding(x)
            bound, misfit = self._refine(2 * slack, left, _BOUND_GOAL, lambda _: slack)
            proved = (misfit <= slack).all() and (bound <= TOLERANCE * scale(x)).all()
        return x if proved else None
