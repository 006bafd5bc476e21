"""Large sparse systems, by Krylov iteration or sparse LU, with a proof of the error.

A small residual r proves nothing. But M^-1 has no negative entry, so any y with M y >= |r| bounds
the error entry by entry, and one product checks such a y however it was found.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph, linalg

from tdlab._support.checks import Array, Matrix
from tdlab._support.inputs import dense, rows_of
from tdlab.errors import AccuracyError

TOLERANCE = 1e-6
LEAKY = 1e-2  # with this much leak in every state, M is well conditioned
_EPSILON = 2.0**-53


def _is_narrow(moves: Matrix) -> bool:
    """Whether small cuts split the graph, as on a grid, so that LU makes little fill."""
    place = np.argsort(csgraph.reverse_cuthill_mckee(moves))
    reach = np.abs(place[rows_of(moves)] - place[moves.indices])
    return bool(reach.max(initial=0) <= 3000)


class Certified:
    def __init__(self, moves: Matrix, leak: Array) -> None:
        self.diagonal = leak + moves.sum(axis=1)
        self.matrix = (sp.diags_array(self.diagonal) - moves).tocsr()
        self.lu = None
        if leak.min() < LEAKY and _is_narrow(moves):
            try:  # the transpose is column dominant, so it needs no pivoting
                options = {"SymmetricMode": True}
                self.lu = linalg.splu(self.matrix.T, "MMD_AT_PLUS_A", 0, options=options)
            except RuntimeError as error:
                raise AccuracyError(f"a sparse system is singular to rounding: {error}") from None

    def solve(self, columns: Array) -> Array:
        """Accurate relative to each column's largest entry."""
        solved = [self._certify(b, False) for b in columns.reshape(len(columns), -1).T]
        return np.stack(solved, axis=1).reshape(columns.shape)

    def solve_left(self, rows: Matrix) -> Array:
        """Accurate relative to each entry."""
        solved = [self._certify(b, True) for b in np.atleast_2d(dense(rows))]
        return np.maximum(solved, 0).reshape(rows.shape)

    def _guess(self, b: Array, left: bool, tolerance: float) -> Array:
        if self.lu is not None:
            return np.asarray(self.lu.solve(b, "N" if left else "T"))
        matrix, size = self.matrix.T if left else self.matrix, np.abs(b).max()
        scaled = linalg.LinearOperator(matrix.shape, lambda x: matrix @ (x / self.diagonal), float)
        x, _ = linalg.gcrotmk(scaled, b / size, rtol=tolerance, maxiter=60, m=16, k=8)
        return np.asarray(size * x / self.diagonal)

    def _refine(
        self, b: Array, left: bool, tolerance: float, allowed: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """x and |b - M x|. Entries already good enough are left out, so that small ones count."""
        matrix = self.matrix.T if left else self.matrix
        x, residual = np.zeros(len(b)), b
        for _ in range(8):
            excess = np.abs(residual) / allowed(x)
            if not excess.max() > 1 or not np.isfinite(x).all():
                break
            x += self._guess(np.where(excess > 0.5, residual, 0), left, tolerance)
            residual = b - matrix @ x
        return x, np.abs(residual)

    def _certify(self, b: Array, left: bool) -> Array:
        matrix = self.matrix.T if left else self.matrix
        terms = np.bincount(self.matrix.indices) if left else np.diff(self.matrix.indptr)
        precision = _EPSILON * (2 + np.sqrt(terms))

        def scale(x: Array) -> Array:
            return np.asarray((np.abs(x) if left else np.abs(x).max()) + np.full(len(x), 1e-280))

        def rounding(x: Array) -> Array:
            size = scale(x)
            return np.asarray(precision * (2 * self.diagonal * size - matrix @ size + np.abs(b)))

        with np.errstate(all="ignore"):
            x, residual = self._refine(b, left, 1e-9, rounding)
            slack = residual + rounding(x)
            bound, misfit = self._refine(2 * slack, left, 1e-4, lambda _: slack)
            proved = (misfit <= slack).all() and (bound <= TOLERANCE * scale(x)).all()
        if not proved:
            raise AccuracyError(
                f"a sparse system of {len(b):,} states could not be solved to a proven relative "
                f"error of {TOLERANCE:g}: the chain mixes too slowly or is nearly decomposable. "
                "Use fewer states, or simulate with metrics=() and a start, which solves nothing"
            )
        return x
