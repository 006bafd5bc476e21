"""Reads users' matrices into one canonical form."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab._support import checks as check
from tdlab._support.labels import aligned, is_frame, squared
from tdlab._support.types import Array, Labels, Matrix


def matrix(
    name: str, values: Any, labels: Labels = None, *, by_state: bool = False, barring: bool = False
) -> Matrix:
    """A copy as a float64 array or a canonical CSR array, with labelled rows in the states' order.

    With `by_state`, a square DataFrame's columns are states too.
    """
    if by_state and is_frame(values) and min(values.shape) > 1:
        values = squared(name, values, labels)
    values = aligned(name, values, labels)
    if not sp.issparse(values):
        return check.floats(name, values, barring=barring)
    if values.ndim != 2:
        return check.floats(name, values.toarray())
    check.memory(name, 8 * values.shape[0], "pass a smaller matrix")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} has complex entries; pass real numbers")
    if values.format in ("csr", "csc", "bsr"):
        values = values.copy()
        try:
            values.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{name} is a malformed sparse matrix ({error}); rebuild it") from None
    result = sp.csr_array(values.astype(np.float64, copy=False), copy=values.format != "csr")
    result.sum_duplicates()
    check.floats(f"{name}.data", result.data, barring=barring)
    result.eliminate_zeros()
    return result


def by_action(
    name: str, values: object, states: Labels, actions: Labels = None, *, barring: bool = False
) -> Matrix:
    """`matrix`, where a DataFrame's columns are actions."""
    if is_frame(values) and values.shape[1] > 1:
        values = aligned(name, values, actions, axis=1)
    return matrix(name, values, states, barring=barring)


def square(name: str, values: object, labels: Labels, *, barring: bool = False) -> Matrix:
    result = matrix(name, values, labels, by_state=True, barring=barring)
    if result.ndim != 2 or result.shape[0] != result.shape[1] or result.shape[0] == 0:
        raise ValueError(
            f"{name} has shape {result.shape}; pass a square matrix with a row for each state"
        )
    return result


def dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if sp.issparse(values) else values)


def rows_of(csr: Matrix) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(csr.shape[0], dtype=np.int32), np.diff(csr.indptr))
