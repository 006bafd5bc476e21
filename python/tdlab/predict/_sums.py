"""Sums along a chain's paths, for many signed columns at once."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse import linalg

from tdlab._numerics.graphs import WIDEST_FOR_LU, bandwidth
from tdlab._support.inputs import dense
from tdlab._support.types import Array, Matrix
from tdlab.errors import AccuracyError

_LARGEST_DENSE = 2000  # states
_RESIDUAL = 1e-6  # of an iterative solve
_MOST_ITERATIONS = 1000


class Sums:
    """Applies (I - links)^-1, or its transpose."""

    def __init__(self, links: Matrix) -> None:
        n = links.shape[0]
        self._dense = self._sparse = self._matrix = None
        if not links.max():
            return
        if n <= _LARGEST_DENSE or not sp.issparse(links):
            self._dense = lapack.dgetrf(np.eye(n) - dense(links))[:2]
            return
        self._matrix = sp.eye_array(n, format="csr") - links
        width = bandwidth(self._matrix)
        if width < WIDEST_FOR_LU and width**2 <= 64 * n:
            self._sparse = linalg.splu(self._matrix.tocsc(), "MMD_AT_PLUS_A")

    def ahead(self, columns: Array) -> Array:
        """For each state, the sum over the future."""
        return self._solve(columns, transposed=False)

    def behind(self, columns: Array) -> Array:
        """For each state, what flows into it from the past."""
        return self._solve(columns, transposed=True)

    def _solve(self, columns: Array, *, transposed: bool) -> Array:
        if self._dense:
            return np.asarray(lapack.dgetrs(*self._dense, columns, trans=transposed)[0])
        if self._sparse:
            return np.asarray(self._sparse.solve(columns, "T" if transposed else "N"))
        if self._matrix is None:
            return columns
        matrix = sp.csr_array(self._matrix.T) if transposed else self._matrix
        sizes = np.maximum(np.abs(columns).max(axis=0), np.finfo(float).tiny)
        operator = linalg.LinearOperator(
            (columns.size,) * 2, lambda x: (matrix @ x.reshape(columns.shape)).ravel(), dtype=float
        )
        solved, failed = linalg.bicgstab(
            operator, (columns / sizes).ravel(), rtol=_RESIDUAL, maxiter=_MOST_ITERATIONS
        )
        if failed:
            raise AccuracyError(
                f"this chain of {len(columns):,} states mixes too slowly for its noise to be "
                "summed; simulate instead"
            )
        return np.asarray(solved.reshape(columns.shape) * sizes)
