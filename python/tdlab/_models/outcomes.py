"""The table of outcomes that every model becomes: one per action and result, never merged."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._support.types import Array, Matrix


def constant(value: ArrayLike, n: int) -> Array:
    """A column that takes no memory."""
    entry = np.asarray(value)
    # Five times as quick as broadcast_to.
    return np.ndarray(n, entry.dtype, entry.tobytes(), strides=0)


def compact(column: Array) -> Array:
    """A constant column as its one entry, which the core accepts in its place."""
    return column[:1].copy() if column.strides == (0,) else column


def taken(column: Array, places: Array) -> Array:
    """`column[places]`, where a constant column stays one."""
    return constant(column[0], len(places)) if len(compact(column)) == 1 else column[places]


def in_rows(row: Array, probability: Array) -> slice | Array:
    """The index that puts the possible outcomes in the order of their rows."""
    if probability.all() and (row[1:] >= row[:-1]).all():
        return slice(None)
    picked = np.flatnonzero(probability)
    return picked[np.argsort(row[picked], kind="stable")]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Row i holds the outcomes from offsets[i] up to offsets[i + 1]."""

    offsets: Array
    probability: Array  # under the behaviour policy
    next_state: Array
    reward: Array
    terminated: Array
    ratio: Array
    behavior: Array  # the probability of the outcome's action under the behaviour policy
    action: Array  # -1 where it is not known

    @classmethod
    def of(
        cls,
        n_rows: int,
        row: Array,
        probability: Array,
        next_state: Array,
        *,
        reward: ArrayLike = 0.0,
        terminated: ArrayLike = False,
        ratio: ArrayLike = 1.0,
        behavior: ArrayLike = 1.0,
        action: ArrayLike = -1,
    ) -> "Outcomes":
        """From columns in any order. Impossible outcomes are dropped."""
        picked = in_rows(row, probability)
        offsets = np.append(0, np.bincount(row[picked], minlength=n_rows).cumsum())

        def column(values: ArrayLike, kind: type) -> Array:
            values = np.asarray(values, kind)
            alike = values.ndim == 0 or (values == values[0]).all()
            return constant(values.flat[0], offsets[-1]) if alike else values[picked]

        return cls(
            offsets=offsets,
            probability=probability[picked],
            next_state=np.asarray(next_state[picked], np.int32),
            reward=column(reward, float),
            terminated=column(terminated, bool),
            ratio=column(ratio, float),
            behavior=column(behavior, float),
            action=column(action, np.int32),
        )

    @classmethod
    def of_matrix(cls, P: Matrix) -> "Outcomes":
        if isinstance(P, np.ndarray):
            rows, columns = P.nonzero()
            offsets = rows.searchsorted(np.arange(len(P) + 1))
            probability = P[rows, columns]
        else:
            offsets = P.indptr
            columns = P.indices
            probability = P.data
        ones = constant(1.0, len(columns))
        return cls(
            offsets=offsets.astype(np.int64, copy=False),
            probability=probability,
            next_state=columns.astype(np.int32, copy=False),
            reward=constant(0.0, len(columns)),
            terminated=constant(False, len(columns)),
            ratio=ones,
            behavior=ones,
            action=constant(-1, len(columns)),
        )

    @cached_property
    def is_episodic(self) -> bool:
        return bool(compact(self.terminated).any())

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def row(self) -> Array:
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.offsets[1:] - self.offsets[:-1])

    def totals(self, values: Array) -> Array:
        """Each row's sum."""
        return np.add.reduceat(values, self.offsets[:-1])

    def of_rows(self, rows: Array) -> "Outcomes":
        """These rows, in this order."""
        counts = np.diff(self.offsets)[rows]
        offsets = np.append(0, counts.cumsum())
        picked = np.repeat(self.offsets[rows] - offsets[:-1], counts) + np.arange(offsets[-1])
        names = [field.name for field in fields(self) if field.name != "offsets"]
        return Outcomes(offsets, **{name: taken(getattr(self, name), picked) for name in names})

    def matrix(self, values: Array, n_states: int | None = None) -> Matrix:
        """The values added up by row and next state."""
        shape = self.n_rows, n_states or self.n_rows
        parts = values, self.next_state, self.offsets.astype(np.int32)
        result = sp.csr_array(parts, shape=shape, copy=True)
        result.sum_duplicates()
        result.eliminate_zeros()
        return result

    def dense_matrix(self, values: Array) -> Array:
        n = self.n_rows
        return np.bincount(self.row * n + self.next_state, values, n * n).reshape(n, n)

    def ending_at(self, terminal: Array, n_actions: int = 1) -> "Outcomes":
        """Entering a terminal state ends the episode. What its own rows held does not count."""
        if len(terminal) == 0:
            return self
        row = self.row
        is_terminal = np.zeros(self.n_rows // n_actions, bool)
        is_terminal[terminal] = True
        idle = np.flatnonzero(np.repeat(is_terminal, n_actions))
        ones = np.ones(len(idle))
        return Outcomes.of(
            self.n_rows,
            row=np.append(row, idle),
            probability=np.append(self.probability * ~is_terminal[row // n_actions], ones),
            next_state=np.append(self.next_state, idle // n_actions),
            reward=np.append(self.reward, 0 * ones),
            terminated=np.append(self.terminated | is_terminal[self.next_state], ones > 0),
            ratio=np.append(self.ratio, ones),
            behavior=np.append(self.behavior, ones),
        )

    def table(self, gamma: float, restart: int | None = None) -> _core.Table:
        """With `restart`, episodes end straight into that state, which spares a draw."""
        terminated = compact(self.terminated)
        next_state = self.next_state
        if restart is not None:
            next_state = np.where(self.terminated, np.int32(restart), next_state)
        return _core.Table(
            offsets=self.offsets,
            probability=self.probability,
            next_state=next_state.view(np.uint32),
            reward=self.reward,
            discount=np.where(terminated, 0.0, gamma),
            ratio=compact(self.ratio),
            last=terminated,
        )


def source(
    table: _core.Table,
    drawing: _core.Drawing,
    start: Matrix,
    *,
    time_limit: int | None = None,
    rows: Array | None = None,  # of the features, for each outcome, if not its state's
) -> _core.Source:
    return _core.Source(
        table=table,
        drawing=drawing,
        n_states=start.shape[1],
        starts=start.indices.astype(np.uint32),
        chances=start.data,
        time_limit=time_limit,
        row_of_outcome=None if rows is None else rows.astype(np.uint32),
    )
