"""Logs of transitions."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._data import columns as log_columns
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes, compact, constant, source
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array
from tdlab._support.immutable import Immutable


class Transitions(Immutable):
    """A log: one entry of each array per transition.

    Parameters
    ----------
    state, next_state : arrays
        Small non-negative integers are state numbers. Anything else is a label: the sorted labels
        become `states`, and the arrays hold their positions. A DataFrame given as `state` supplies
        every column.
    reward : array
    discount : array or number, optional
        Each transition's discount, 0 on termination. Give this or `gamma`.
    ratio : array or number, optional
        Importance ratios.
    last : array of flags, optional
        Where an episode ends, by termination or by a time limit.
    gamma, terminated, truncated : optional
        The discount and Gymnasium's two flags, in place of `discount` and `last`.
    states : sequence, optional
        Every state's label, in the order wanted; `range(S)` includes states that the log missed.
    """

    state: Array
    reward: Array
    next_state: Array
    discount: Array
    ratio: Array
    last: Array
    states: inputs.Labels

    def __init__(
        self,
        state: Any,
        reward: Any = None,
        next_state: Any = None,
        discount: Any = None,
        ratio: Any = None,
        last: Any = None,
        *,
        gamma: float | None = None,
        terminated: Any = None,
        truncated: Any = None,
        states: Sequence[Any] | None = None,
    ) -> None:
        given = {"state": state, "reward": reward, "next_state": next_state, "discount": discount}
        given |= {"ratio": ratio, "last": last, "terminated": terminated, "truncated": truncated}
        columns = {name: value for name, value in given.items() if value is not None}
        if inputs.is_pandas(state):
            columns = log_columns.of_frame(columns.pop("state")) | columns
        self._set(**log_columns.read(columns, gamma, states))

    @classmethod
    def from_dataframe(
        cls, frame: Any, gamma: float | None = None, states: Sequence[Any] | None = None
    ) -> "Transitions":
        """From columns state, reward and next_state; optionally terminated, truncated and ratio."""
        if not inputs.is_pandas(frame):
            raise TypeError(f"frame is {check.show(frame)}; pass a pandas DataFrame")
        return cls(frame, gamma=gamma, states=states)

    @classmethod
    def read_csv(
        cls,
        path: str | os.PathLike[str],
        gamma: float | None = None,
        states: Sequence[Any] | None = None,
    ) -> "Transitions":
        """From a UTF-8 file with the columns of `from_dataframe`.

        Commas, semicolons, tabs or bars may separate them. Titles above the header, empty rows and
        other columns are passed over.
        """
        from tdlab._data.log_file import read_columns

        return cls(**read_columns(path, states is not None), gamma=gamma, states=states)

    @classmethod
    def _of(cls, **columns: Any) -> "Transitions":
        """From columns that are known to be sound."""
        log = cls.__new__(cls)
        log._set(**columns)
        return log

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} transitions, n_states={self.n_states})"

    @property
    def n_states(self) -> int:
        """How many states there are; by default, enough for those in the log."""
        known: int | None = vars(self).get("_n_states")
        return known or int(max(self.state.max(initial=-1), self.next_state.max(initial=-1))) + 1

    @property
    def is_episodic(self) -> bool:
        """Whether some transition terminates an episode."""
        return bool((self.last & (self.discount == 0)).any())

    @property
    def is_off_policy(self) -> bool:
        """Whether some ratio differs from 1."""
        return bool((compact(self.ratio) != 1).any())

    @cached_property
    def _ends(self) -> Array:
        """Where traces end: with an episode, or at a break in the log."""
        return np.asarray(self.last | np.append(self.next_state[:-1] != self.state[1:], False))

    def _rows_of(self, frame: Any) -> Array:
        """A DataFrame's row for each state, by label; zeros for states that never occur."""
        names = self.states or range(self.n_states)
        places = {inputs.label_key(label): place for place, label in enumerate(frame.index)}
        rows = np.array([places.get(inputs.label_key(name), -1) for name in names])
        lacking = np.intersect1d(np.flatnonzero(rows < 0), np.append(self.state, self.next_state))
        if lacking.size or len(places) < len(frame):
            fault = f"lacks the state {names[lacking[0]]!r}" if lacking.size else "repeats a label"
            raise ValueError(f"the index of features {fault}; label one row for each state")
        return np.asarray(check.floats("features", frame)[rows] * (rows >= 0)[:, None])

    def _source(self, n_states: int) -> _core.Source:
        states = self.state.astype(np.uint32), self.next_state.astype(np.uint32)
        details = compact(self.discount), compact(self.ratio), self._ends
        table = _core.Table.from_log(n_states, *states, self.reward, *details)
        return source(table, _core.Drawing.log, sp.csr_array((1, n_states)))

    def to_mrp(self, terminal: Any = None) -> MRP:
        """The empirical MRP: each distinct outcome of a state, at its frequency in the log.

        Episodes start as those in the log do. Ratios are scaled to a mean of 1 in each state.
        States that only end episodes, or never occur, are terminal. So are those in `terminal`.
        """
        import pandas as pd

        n, gamma = self.n_states, float(self.discount.max(initial=0))
        if len(self) == 0 or not np.isin(self.discount, (0, gamma)).all():
            raise ValueError(
                f"the log has the discounts {check.show(np.unique(self.discount).tolist())}; an "
                "MRP needs one gamma, and 0 on termination"
            )
        ended = (self.discount == 0) & (self.last | (gamma > 0))
        visits = np.bincount(self.state, minlength=n)
        named = inputs.state_indices("terminal", terminal, n, self.states)
        unknown = np.setdiff1d(self.next_state[~ended & (visits[self.next_state] == 0)], named)
        target_visits = np.bincount(self.state, self.ratio, n)
        untried = np.setdiff1d(np.flatnonzero((visits > 0) & (target_visits == 0)), named)
        for missing, why in (unknown, "never leaves"), (untried, "has only ratios of 0 in"):
            if missing.size:
                names = [self.states[s] for s in missing] if self.states else missing.tolist()
                raise ValueError(
                    f"the log {why} the states {check.show(names)}, so their rows are unknown; "
                    "log more, or give them value 0 with to_mrp(terminal=[...])"
                )
        columns = [self.state, self.next_state, self.reward, ended, self.ratio]
        counts = pd.DataFrame(dict(enumerate(columns))).value_counts(sort=False).sort_index()
        state, following, reward, stops, ratio = (
            counts.index.get_level_values(i).to_numpy() for i in range(5)
        )
        ratio = ratio * (visits / np.maximum(target_visits, 1e-300))[state]
        chances = counts.to_numpy() / visits[state]
        ends = np.union1d(named, np.flatnonzero(visits == 0))
        outcomes = Outcomes.of(n, state, chances, following, reward, stops, ratio).ending_at(ends)
        mrp = MRP._of(outcomes, gamma, None, ends, self.states)
        if not mrp.is_episodic:
            return mrp
        firsts = np.bincount(self.state[np.append(True, self.last[:-1])], minlength=n)
        firsts[ends] = 0
        return mrp.with_start(firsts / firsts.sum()) if firsts.any() else mrp


def sample(
    mrp: Any,
    steps: int,
    *,
    seed: int = 0,
    run: int = 0,
    start: Any = None,
    sampling: str = "markov",
) -> Transitions:
    """The transitions that run `run` of `simulate` sees, given the same arguments."""
    mrp = check.instance("mrp", getattr(mrp, "mrp", mrp), MRP, "an MRP or a Problem")
    steps, run = check.whole("steps", steps), check.whole("run", run)
    check.memory(f"steps={steps:,}", 64 * steps, "sample fewer")
    mrp, law = mrp._started(
        start, weighted=check.choice("sampling", sampling, ("markov", "iid")) == "iid"
    )
    drawn = mrp._source(mrp._first_law(law, sampling), sampling)
    outcomes, ids = mrp._outcomes, drawn.outcomes(check.seed(seed), run, 1, steps)[0]
    ended = outcomes.terminated[ids]
    columns = {
        "state": outcomes.row[ids].astype(np.int64),
        "reward": outcomes.reward[ids],
        "next_state": outcomes.next_state[ids].astype(np.int64),
        "discount": np.where(ended, 0.0, mrp.gamma),
        "ratio": outcomes.ratio[ids] if mrp.is_off_policy else constant(1.0, steps),
        "last": ended,
    }
    frozen = {name: check.frozen(column) for name, column in columns.items()}
    return Transitions._of(**frozen, states=mrp.states, _n_states=mrp.n_states)
