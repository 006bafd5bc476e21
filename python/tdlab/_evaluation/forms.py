"""The weighted sum of squares that every metric is, and that the core can score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._evaluation.basis import times
from tdlab._support.checks import Array, Matrix
from tdlab._support.packing import core_matrix, padded


@dataclass(frozen=True, eq=False)
class Form:
    """sum_i weights_i (rows_i . w + shifts_i c - targets_i)^2, c = rate_gain rate - center . w."""

    rows: Matrix | None  # None is the identity
    weights: Array
    targets: Array
    shifts: Array | None = None
    center: Array | None = None
    rate_gain: float = 0.0
    root: bool = False
    time_average: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def __call__(self, w: Array) -> Any:
        """The value of a form that has no shift."""
        with np.errstate(over="ignore"):
            residual = (w if self.rows is None else times(self.rows, w)) - self.targets
            total = (self.weights * residual * residual).sum(axis=-1)
        return np.sqrt(total) if self.root else total

    def compressed(self) -> "Form":
        """The same form on about K rows, by QR, which keeps it a sum of squares."""
        rows = self.rows
        if rows is None or len(self.weights) <= rows.shape[1] + 2:
            return self
        K = rows.shape[1]
        if sp.issparse(rows) and (rows.nnz < K * K or len(self.weights) * K > 5e7):
            return self
        shifts = [] if self.shifts is None else [self.shifts]
        table = np.column_stack(
            [rows.toarray() if sp.issparse(rows) else rows, *shifts, self.targets]
        )
        table *= np.sqrt(np.abs(self.weights))[:, None]
        parts = [np.linalg.qr(table[sign * self.weights > 0], mode="r") for sign in (1, -1)]
        R, signs = np.vstack(parts), np.repeat([1.0, -1.0], [len(part) for part in parts])
        shift = R[:, K] if shifts else None
        return replace(self, rows=R[:, :K], weights=signs, targets=R[:, -1], shifts=shift)

    @cached_property
    def compiled(self) -> _core.Form:
        shifts, center = (None if x is None else padded(x) for x in (self.shifts, self.center))
        return _core.Form(
            core_matrix(self.rows, len(self.weights)),
            padded(self.weights),
            padded(self.targets),
            shifts,
            center,
            self.rate_gain,
            self.root,
            self.time_average,
        )
