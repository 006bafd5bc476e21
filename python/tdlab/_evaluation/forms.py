"""The weighted sum of squares that every metric is, and that the core can score."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._evaluation.basis import times
from tdlab._support.inputs import dense
from tdlab._support.packing import core_matrix, padded
from tdlab._support.types import Array, Matrix

_MOST_DENSIFIED = 5e7  # entries of a sparse form that compression may spell out


@dataclass(frozen=True, eq=False)
class Form:
    """sum_i weights_i (rows_i . w + shifts_i c - targets_i)^2, c = rate_gain rate - center . w.

    With `largest`, it is the largest of the squares whose weight is not zero.
    """

    rows: Matrix | None  # None is the identity
    weights: Array
    targets: Array
    shifts: Array | None = None
    center: Array | None = None
    rate_gain: float = 0.0
    largest: bool = False
    root: bool = False
    time_average: bool = False

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def changes(self, w: Array) -> Array:
        """What each w along the last axis adds to the residuals."""
        added = w if self.rows is None else times(self.rows, w)
        if self.shifts is not None:
            added = added - np.multiply.outer(w @ self.center, self.shifts)
        return added

    def __call__(self, w: Array) -> Array:
        """Its value for each w along the last axis, before any reward has been seen."""
        with np.errstate(over="ignore"):
            residual = self.changes(w) - self.targets
            if self.largest:
                total = (residual * residual).max(axis=-1, where=self.weights > 0, initial=0)
            else:
                total = (self.weights * residual * residual).sum(axis=-1)
        value: Array = np.sqrt(total) if self.root else total
        return value

    def compressed(self) -> "Form":
        """The same form on a triangle of about K rows, by QR, which keeps it a sum of squares."""
        rows = self.rows
        if rows is None or self.largest or rows.shape[0] < rows.shape[1]:
            return self
        n, K = rows.shape
        if sp.issparse(rows) and (rows.nnz < K * K or n * K > _MOST_DENSIFIED):
            return self
        shifts = [] if self.shifts is None else [self.shifts]
        table = np.column_stack([dense(rows), *shifts, self.targets])
        table *= np.sqrt(np.abs(self.weights))[:, None]
        parts = [np.linalg.qr(table[sign * self.weights > 0], mode="r") for sign in (1, -1)]
        signs = np.repeat([1.0, -1.0], [len(part) for part in parts])
        R = np.vstack(parts)
        shift = R[:, K] if shifts else None
        return replace(self, rows=R[:, :K], weights=signs, targets=R[:, -1], shifts=shift)

    @cached_property
    def compiled(self) -> _core.Form:
        return _core.Form(
            rows=core_matrix(self.rows, len(self.weights)),
            weights=padded((self.weights > 0) * 1.0 if self.largest else self.weights),
            targets=padded(self.targets),
            shifts=None if self.shifts is None else padded(self.shifts),
            center=None if self.center is None else padded(self.center),
            rate_gain=self.rate_gain,
            largest=self.largest,
            root=self.root,
            time_average=self.time_average,
        )
