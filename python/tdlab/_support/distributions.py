"""Checks rows of probabilities, and mends the rounding in them."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.labels import state_index
from tdlab._support.types import Array, Labels, Matrix

_LARGEST_MISS = 0.01 + 1e-7  # however few the digits; float32 may add a little
_FLOAT32 = float(np.finfo(np.float32).eps)
_PARSING = 1e-15  # a decimal's relative error as a float64, with room
_SHORT_OF_TIES = 1 - 1e-4  # a miss that needs every entry to be a tie is a mistake
_MOST_DIGITS = 7  # float32's rounding covers any more


def _printed_error(entries: Array, rows: Array, n_rows: int) -> Array:
    """For each row, how far rounding to its decimal places, or its digits, can move its sum."""
    single = entries == entries.astype(np.float32)
    precision = np.where(single, _FLOAT32, _PARSING) * entries
    leading = 10.0 ** (np.floor(np.log10(entries)) + 1)
    allowed = np.zeros(n_rows)
    for size, fewest in ((np.ones(len(entries)), 1), (leading, 2)):  # nobody prints one digit
        for digits in range(fewest, _MOST_DIGITS + 1):
            unit = size / 10**digits
            unrounded = np.abs(entries - np.round(entries / unit) * unit) > precision
            fits = np.bincount(rows, unrounded, n_rows) == 0
            allowed = np.maximum(allowed, fits * np.bincount(rows, unit / 2, n_rows))
    return allowed * _SHORT_OF_TIES


def _first_wrong_row(rows: Matrix, misses: Array) -> int | None:
    """The first whose miss neither float32 nor its printed digits explain."""
    (suspects,) = (misses > 2 * _FLOAT32).nonzero()
    if not suspects.size:
        return None
    part = sp.csr_array(rows[suspects])
    with np.errstate(all="ignore"):
        allowed = _printed_error(part.data, inputs.rows_of(part), len(suspects))
    allowed = np.maximum(allowed, _FLOAT32 * (1 + np.sqrt(np.diff(part.indptr))))
    wrong = suspects[misses[suspects] > np.minimum(allowed, _LARGEST_MISS)]
    return int(wrong[0]) if wrong.size else None


def _diagnosis(rows: Matrix, entries: Array, total: float) -> str:
    with np.errstate(over="ignore"):
        by_column = rows.shape[0] > 1 and np.abs(rows.sum(axis=0) - 1).max() <= _LARGEST_MISS
    if total == 0:
        return "it is all zero: say where it leads, or if episodes end there, list it in `terminal`"
    if by_column and abs(total - 1) > _LARGEST_MISS:
        return "the columns do, so it is column-stochastic: pass its transpose"
    if abs(total - 100) <= 100 * _LARGEST_MISS:
        return "these look like percentages: divide them by 100"
    if (entries == np.round(entries)).all():
        return "these look like counts: divide each row by its sum"
    if 1 - _LARGEST_MISS <= total < 1:
        return (
            "rounding cannot explain that. If the rest is the chance that the episode ends, "
            "give it to a `terminal` state"
        )
    return "look for a mistyped entry"


def normalized(
    name: str,
    rows: Matrix,
    *,
    ignored: Array | None = None,
    describe: Callable[[int], str] = "row {}".format,
) -> Matrix:
    """Rescale, in place, rows that are distributions up to their rounding."""
    sparse = sp.issparse(rows)
    entries = rows.data if sparse else rows
    if entries.min(initial=0) < 0:
        least = entries.argmin()
        row = inputs.rows_of(rows)[least] if sparse else least // rows.shape[1]
        raise ValueError(
            f"{name}: {describe(row)} has the negative entry {entries.min():g}; probabilities "
            "must be at least 0"
        )
    with np.errstate(over="ignore"):
        sums = rows @ np.ones(rows.shape[1]) if sparse else rows.sum(axis=1)
    if ignored is not None:
        sums[ignored] = 1
    if (row := _first_wrong_row(rows, np.abs(sums - 1))) is not None:
        remedy = _diagnosis(rows, entries, sums[row])
        raise ValueError(f"{name}: {describe(row)} sums to {sums[row]:.8g}, not 1; {remedy}")
    if (sums != 1).any():
        entries /= np.repeat(sums, np.diff(rows.indptr)) if sparse else sums[:, None]
    return rows


def start_law(start: object, n_states: int, labels: Labels) -> Matrix:
    """A state or a distribution, as a sparse row: one state of a million costs nothing."""
    listed = isinstance(start, list | tuple) or getattr(start, "ndim", 0) > 0
    if not listed or (isinstance(start, tuple) and start in (labels or ())):
        state = state_index("start", start, n_states, labels=labels)
        return check.frozen(sp.csr_array((np.ones(1), [state], [0, 1]), shape=(1, n_states)))
    law = inputs.dense(inputs.matrix("start", start, labels))
    if law.shape not in ((n_states,), (1, n_states)):
        raise ValueError(
            f"start has shape {law.shape}; pass one state, or {n_states} probabilities"
        )
    row = normalized("start", law.reshape(1, -1), describe=lambda _: "the distribution")
    return check.frozen(sp.csr_array(row))
