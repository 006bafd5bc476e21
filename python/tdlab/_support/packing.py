"""Lays arrays out as the core wants them: on cache lines, in whole vectors."""

import math

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._support.types import Array, Matrix

_LINE = 64  # bytes
_SPARSE_SHARE = 1 / 8  # of non-zero entries, up to which following indices is quicker


def _padded_zeros(shape: tuple[int, ...]) -> Array:
    shape = (*shape[:-1], shape[-1] + -shape[-1] % _core.LANES)
    size = 8 * math.prod(shape)
    space = np.zeros(size + _LINE, np.uint8)
    skip = -space.ctypes.data % _LINE
    return space[skip : skip + size].view(np.float64).reshape(shape)


def zero_rows(shape: tuple[int, ...]) -> Array:
    """An array whose rows the core may work in, since padding lies behind each."""
    return _padded_zeros(shape)[..., : shape[-1]]


def padded(values: Array) -> Array:
    result = _padded_zeros(values.shape)
    result[..., : values.shape[-1]] = values
    return result


def storage(matrix: Matrix | None) -> str:
    """None is the identity. The storage follows the share of zeros, not the way it was given."""
    if matrix is None:
        return "identity"
    filled = matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix)
    return "sparse" if 0 < filled <= math.prod(matrix.shape) * _SPARSE_SHARE else "dense"


def dense_matrix(matrix: Array) -> _core.Matrix:
    return _core.Matrix(n_rows=matrix.shape[0], n_columns=matrix.shape[1], values=padded(matrix))


def core_matrix(matrix: Matrix | None, n_rows: int, *, sparse: bool = False) -> _core.Matrix:
    if matrix is None:
        return _core.Matrix(n_rows=n_rows, n_columns=n_rows)
    if not sparse and storage(matrix) == "dense":
        return dense_matrix(matrix.toarray() if sp.issparse(matrix) else matrix)
    csr = sp.csr_array(matrix)
    return _core.Matrix(
        n_rows=n_rows,
        n_columns=matrix.shape[1],
        values=csr.data,
        offsets=csr.indptr.astype(np.int64),
        columns=csr.indices.astype(np.uint32),
    )
