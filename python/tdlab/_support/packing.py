"""Lays arrays out as the core wants them: on cache lines, in whole vectors."""

import math

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._support.checks import Array, Matrix
from tdlab._support.pages import zero_bytes


def aligned_zeros(shape: tuple[int, ...], kind: type) -> Array:
    size = math.prod(shape) * np.dtype(kind).itemsize
    space = zero_bytes(size + 64)
    skip = -space.ctypes.data % 64
    return space[skip : skip + size].view(kind).reshape(shape)


def padded(values: Array) -> Array:
    *outer, n = values.shape
    result = aligned_zeros((*outer, n + -n % _core.LANES), np.float64)
    result[..., :n] = values
    return result


def storage(matrix: Matrix | None) -> str:
    """None is the identity. The storage follows the share of zeros, not the way it was given."""
    if matrix is None:
        return "identity"
    filled = matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix)
    return "sparse" if 0 < filled <= math.prod(matrix.shape) / 8 else "dense"


def core_matrix(matrix: Matrix | None, n_rows: int) -> _core.Matrix:
    if matrix is None:
        return _core.Matrix(n_rows, n_rows, None, None, None)
    n_columns = matrix.shape[1]
    if storage(matrix) == "dense":
        rows = padded(matrix.toarray() if sp.issparse(matrix) else matrix)
        return _core.Matrix(n_rows, n_columns, rows, None, None)
    csr = sp.csr_array(matrix)
    places = csr.indptr.astype(np.int64), csr.indices.astype(np.uint32)
    return _core.Matrix(n_rows, n_columns, csr.data, *places)
