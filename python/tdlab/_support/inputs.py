"""Reads users' matrices, distributions and state labels into one canonical form."""

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from tdlab._support import checks as check
from tdlab._support.checks import Array, Matrix

Labels: TypeAlias = tuple[Hashable, ...] | None


def is_pandas(value: Any, kind: str = "DataFrame") -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def label_key(label: Any) -> str:
    """1, 1.0 and "1" name the same state, as they would in a CSV header."""
    return str(label).removesuffix(".0")


def labels_of(P: Any) -> Labels:
    """A DataFrame's states: its index, or its columns if only they are named."""
    if not is_pandas(P):
        return None
    numbered = list(map(label_key, range(len(P))))
    unnamed = list(map(label_key, P.index)) == numbered
    if not unnamed:
        return tuple(P.index.tolist())
    return None if set(map(label_key, P.columns)) == set(numbered) else tuple(P.columns.tolist())


def _order(name: str, axis: Any, labels: Labels) -> Any:
    """Where each state stands on a pandas axis."""
    wanted = list(map(label_key, labels or range(len(axis))))
    places = {label_key(label): place for place, label in enumerate(axis)}
    if len(places) == len(axis) == len(wanted) and places.keys() == set(wanted):
        return [places[label] for label in wanted]
    if len(places) == len(axis) and (labels is None or list(axis) == list(range(len(axis)))):
        return slice(None)
    raise ValueError(
        f"{name} is labelled {check.show(list(axis))} but the states are {check.show(wanted)}; "
        "label each state exactly once"
    )


def matrix(name: str, values: Any, labels: Labels = None, *, by_state: bool = False) -> Matrix:
    """A copy as a float64 array or a canonical CSR array, with pandas rows in the states' order.

    With `by_state`, a DataFrame's columns are states too.
    """
    if is_pandas(values) or is_pandas(values, "Series"):
        values = values.iloc[_order(name, values.index, labels)]
        if by_state and values.ndim == 2 and values.shape[0] == values.shape[1]:
            values = values.iloc[:, _order(name, values.columns, labels)]
    if not sp.issparse(values):
        return check.floats(name, values)
    if values.ndim != 2:
        return check.floats(name, values.toarray())
    check.memory(name, 8 * values.shape[0], "pass a smaller matrix")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} has entries of type {values.dtype}; pass real numbers")
    if values.format in ("csr", "csc", "bsr"):
        values = values.copy()
        values.check_format(full_check=True)
    result = sp.csr_array(values.astype(np.float64, copy=False), copy=values.format != "csr")
    result.sum_duplicates()
    check.floats(f"{name}.data", result.data)
    result.eliminate_zeros()
    return result


def dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if sp.issparse(values) else values)


def rows_of(csr: Matrix) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(csr.shape[0], dtype=np.int32), np.diff(csr.indptr))


def normalized(
    name: str,
    rows: Matrix,
    *,
    ignored: Array | None = None,
    describe: Callable[[int], str] = "row {}".format,
) -> Matrix:
    """Rescale, in place, rows that are distributions up to their printed rounding."""
    sparse = sp.issparse(rows)
    entries = rows.data if sparse else rows
    if entries.min(initial=0) < 0:
        row = rows_of(rows)[entries.argmin()] if sparse else entries.argmin() // rows.shape[1]
        raise ValueError(
            f"{name}: {describe(row)} has the negative entry {entries.min():g}; probabilities "
            "must be at least 0"
        )
    with np.errstate(over="ignore"):
        sums = rows @ np.ones(rows.shape[1]) if sparse else rows.sum(axis=1)
    if ignored is not None:
        sums[ignored] = 1
    if np.abs(sums - 1).max() > 5e-4:
        counts = np.diff(rows.indptr) if sparse else np.count_nonzero(rows, axis=1)
        wrong = np.abs(sums - 1) > np.minimum(5e-4 * counts, 0.01) + 1e-12
        if wrong.any():
            row = int(wrong.argmax())
            remedy = _diagnosis(rows, entries, sums[row])
            raise ValueError(f"{name}: {describe(row)} sums to {sums[row]:.6g}, not 1; {remedy}")
    if (sums != 1).any():
        entries /= np.repeat(sums, np.diff(rows.indptr)) if sparse else sums[:, None]
    return rows


def _diagnosis(rows: Matrix, entries: Array, total: float) -> str:
    with np.errstate(over="ignore"):
        by_column = rows.shape[0] > 1 and np.abs(rows.sum(axis=0) - 1).max() <= 0.01
    if by_column:
        return "the columns do, so it is column-stochastic: pass its transpose"
    if total == 0:
        return "it is all zero: give it an entry, or list its state in `terminal`"
    if (entries == np.round(entries)).all():
        return "these look like counts: divide each row by its sum"
    return "look for a mistyped entry"


def square(name: str, values: Any, labels: Labels) -> Matrix:
    result = matrix(name, values, labels, by_state=True)
    if result.ndim != 2 or result.shape[0] != result.shape[1] or result.shape[0] == 0:
        raise ValueError(
            f"{name} has shape {result.shape}; pass a square matrix with a row for each state"
        )
    return result


def state_indices(name: str, states: Any, n_states: int, labels: Labels) -> Array:
    """States given by label, by number or as a mask."""
    if states is None:
        return np.zeros(0, np.int64)
    several = isinstance(states, list | tuple | set | frozenset | range) or np.ndim(states) > 0
    listed: Sequence[Any] = list(states) if several else [states]
    if len(listed) == n_states and all(isinstance(x, bool | np.bool_) for x in listed):
        return np.flatnonzero(listed)
    places = {label: place for place, label in enumerate(labels or ())}
    numbered = not any(isinstance(label, int) for label in places)

    def index(state: Any) -> int:
        if isinstance(state, Hashable) and state in places:
            return places[state]
        if labels and (isinstance(state, str) or not numbered):
            raise ValueError(f"{name}={state!r} is no state; choose from {check.show(labels)}")
        return check.whole(name, state, 0, n_states - 1)

    return np.unique(np.array([index(state) for state in listed], np.int64))


def start_law(start: Any, n_states: int, labels: Labels) -> Matrix:
    """A state or a distribution, as a sparse row: one state of a million costs nothing."""
    listed = isinstance(start, list | tuple) or getattr(start, "ndim", 0) > 0
    if not listed or (isinstance(start, tuple) and start in (labels or ())):
        state = state_indices("start", [start], n_states, labels)
        return check.frozen(sp.csr_array((np.ones(1), state, [0, 1]), shape=(1, n_states)))
    law = dense(matrix("start", start, labels))
    if law.shape not in ((n_states,), (1, n_states)):
        raise ValueError(
            f"start has shape {law.shape}; pass one state, or {n_states} probabilities"
        )
    row = normalized("start", law.reshape(1, -1), describe=lambda _: "the distribution")
    return check.frozen(sp.csr_array(row))
