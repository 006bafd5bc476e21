"""The values that features can express on the states with mass, in a well-conditioned basis.

A Gram matrix squares the condition number, and so loses directions that the features really have.
It is used only for sparse features, and only once it is known to have lost nothing.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from tdlab._support import checks as check
from tdlab._support import inputs, packing
from tdlab._support.types import Array, Matrix

_EPSILON = float(np.finfo(float).eps)
_SAFE_CONDITION = 1e3  # of features; that of their Gram matrix then costs six digits of sixteen
_REMEDY = "use fewer features, or ones that are further from dependent"


def _noise(n_rows: int) -> float:
    """The share of a column's length below which what is left of it is rounding."""
    return float(30 * _EPSILON * max(n_rows, 100) ** 0.5)


def _is_sparse(features: Matrix) -> bool:
    return packing.storage(features) == "sparse"


def _densified(matrix: Matrix) -> Array:
    check.memory("an orthonormal basis", 32 * matrix.shape[0] * matrix.shape[1], _REMEDY)
    return inputs.dense(matrix)


def _pivoted(matrix: Array, noise: float) -> tuple[Array, Array]:
    """The independent columns, and rows that span the matrix's own."""
    R, order = scipy.linalg.qr(matrix, mode="r", pivoting=True)
    pivots = np.abs(R.diagonal())
    rank = int((pivots > noise * pivots[0]).sum())
    return np.sort(order[:rank]), R[:rank, np.argsort(order)]


def _pivoted_by_gram(matrix: Matrix, noise: float) -> tuple[Array, Array] | None:
    """`_pivoted` for a sparse matrix; None unless each direction is clearly in or out."""
    squares, axes = np.linalg.eigh((matrix.T @ matrix).toarray())
    clear = squares > squares[-1] / _SAFE_CONDITION**2
    longest = max((np.linalg.norm(matrix @ axis) for axis in axes.T[~clear]), default=0)
    if longest > _SAFE_CONDITION * noise * np.sqrt(squares[-1]):
        return None
    return _pivoted(np.sqrt(squares[clear, None]) * axes.T[clear], noise)


def independent(features: Matrix) -> tuple[Array, Array]:
    """A largest set of independent features, and an orthonormal basis of the weights that matter.

    Columns are scaled first, so that a small feature is not a missing one.
    """
    n_rows, n_features = features.shape
    check.dense_size("the fixed point", n_features, "features")
    scales = inputs.dense(abs(features).max(axis=0)).ravel()
    if not scales.any():
        return np.zeros(0, np.int64), np.zeros((n_features, 0))
    scales[scales == 0] = 1
    found = None
    if _is_sparse(features):
        found = _pivoted_by_gram(sp.csr_array(features) / scales, _noise(n_rows))
    columns, rows = found or _pivoted(_densified(features) / scales, _noise(n_rows))
    if len(columns) == n_features:
        return columns, np.eye(n_features)
    return columns, np.linalg.qr((rows * scales).T)[0]


def principal_axes(features: Matrix) -> Array:
    """An orthonormal basis of the weights that matter, along which the features are orthogonal.

    Nearly dependent features make the fixed point huge. Along these axes that is only a scale.
    """
    row_space = independent(features)[1]
    triangle = np.linalg.qr(_densified(features @ row_space), mode="r")
    return np.asarray(row_space @ np.linalg.svd(triangle)[2].T)


def _constants_first(features: Matrix, columns: Array) -> Array:
    """A constant that leads the basis stays exactly constant, which gamma near 1 needs."""
    spread = inputs.dense(features.max(axis=0) - features.min(axis=0)).ravel()
    return columns[np.argsort(spread[columns] > 0, kind="stable")]


@dataclass(frozen=True, eq=False)
class Span:
    columns: Array  # independent features
    row_space: Array  # (features, rank), orthonormal
    basis: Matrix  # (states, rank): Phi[:, columns] triangle^-1, near orthonormal under the mass
    triangle: Array

    @classmethod
    def of(cls, features: Matrix, mass: Array) -> "Span":
        # From here on nothing depends on how the features were passed.
        features = sp.csr_array(features) if _is_sparse(features) else _densified(features)
        columns, row_space = independent(features[np.flatnonzero(mass)])
        columns = _constants_first(features, columns)
        chosen = features[:, columns]
        weighted = sp.diags_array(np.sqrt(mass)) @ chosen
        if not columns.size:
            return cls(columns, row_space, basis=chosen, triangle=np.eye(0))
        if sp.issparse(chosen):
            sizes = abs(weighted).max(axis=0).toarray().ravel()
            scaled = weighted / sizes
            squares = np.linalg.eigvalsh((scaled.T @ scaled).toarray())
            if squares[0] > squares[-1] / _SAFE_CONDITION**2:
                return cls(
                    columns, row_space, basis=sp.csr_array(chosen / sizes), triangle=np.diag(sizes)
                )
        heaviest_first = np.argsort(-mass)  # Householder's method then keeps the light rows
        triangle = np.asarray(np.linalg.qr(_densified(weighted)[heaviest_first], mode="r"))
        basis = scipy.linalg.solve_triangular(triangle, inputs.dense(chosen).T, trans="T").T
        return cls(columns, row_space, basis=basis, triangle=triangle)

    def weights(self, coordinates: Array) -> Array:
        """The least in norm that give the values `basis @ coordinates`."""
        n_features, rank = self.row_space.shape
        weights = np.zeros(n_features)
        weights[self.columns] = scipy.linalg.solve_triangular(
            self.triangle, coordinates, check_finite=False
        )
        return weights if rank == n_features else self.row_space @ (self.row_space.T @ weights)


def whitening(features: Matrix | None) -> Array | None:
    """For ill-conditioned features, a matrix T with orthogonal columns such that each column of
    Phi T has length 1, or is rounding where the features are dependent. Otherwise None.
    """
    if features is None:
        return None
    row_space = independent(features)[1]
    if _is_sparse(features):
        squares = np.linalg.eigvalsh(row_space.T @ inputs.dense(features.T @ features) @ row_space)
        if squares[0] > squares[-1] / _SAFE_CONDITION**2:
            return None
    _, lengths, axes = np.linalg.svd(_densified(features) @ row_space, full_matrices=False)
    if not lengths.size or lengths[0] < _SAFE_CONDITION * lengths[-1]:
        return None
    return np.asarray(row_space @ axes.T / lengths)
