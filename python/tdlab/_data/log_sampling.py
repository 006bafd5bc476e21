"""A log as a source of transitions."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._data.transitions import Transitions
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import compact, source
from tdlab._models.sampling import Sampling
from tdlab._support import checks as check
from tdlab._support import labels
from tdlab._support.types import Array

if TYPE_CHECKING:
    import pandas as pd


class LogSampling(Sampling):
    log: Transitions

    def __init__(self, log: Transitions, n_states: int) -> None:
        discounts = compact(log.discount)
        constant = len(log) and (discounts == discounts[0]).all()
        self._set(log=log, n_states=n_states, states=log.states, length=len(log))
        self._set(gamma=float(discounts[0]) if constant else math.nan)
        self._set(is_episodic=log.is_episodic, is_off_policy=log.is_off_policy)

    @property
    def mrp(self) -> MRP:
        raise ValueError("a fitted log has no model; its empirical one is transitions.to_mrp()")

    @property
    def mass(self) -> Array:
        return np.bincount(self.log.state, minlength=self.n_states) / len(self.log)

    @property
    def terminal(self) -> Array:
        """Those that the log only ever ends in."""
        log = self.log
        ended = log.last & (log.discount == 0)
        return np.setdiff1d(log.next_state[ended], np.append(log.state, log.next_state[~ended]))

    @property
    def behavior(self) -> Array:
        return compact(self.log.behavior_probability)

    @cached_property
    def source(self) -> _core.Source:
        log = self.log
        breaks = np.append(log.next_state[:-1] != log.state[1:], False)
        table = _core.Table.from_log(
            n_states=self.n_states,
            state=log.state.astype(np.uint32),
            next_state=log.next_state.astype(np.uint32),
            reward=log.reward,
            discount=compact(log.discount),
            ratio=compact(log.ratio),
            last=log.last | breaks,  # a break ends the traces too
        )
        return source(table, _core.Drawing.log, sp.csr_array((1, self.n_states)))


def numbered_like(log: Transitions, n_rows: int) -> Transitions:
    """Ids too far between to be state numbers are those after all, if features has their rows."""
    ids = log.states or ()
    if n_rows == len(ids) or not ids or not all(type(x) is int and 0 <= x < n_rows for x in ids):
        return log
    arrays = {name: x for name, x in vars(log).items() if isinstance(x, np.ndarray)}
    arrays |= {name: np.array(ids)[arrays[name]] for name in ("state", "next_state")}
    return Transitions.from_sound(arrays, None, n_rows)


def rows_by_state(features: "pd.DataFrame", log: Transitions) -> "pd.DataFrame":
    """A row for each of the log's states, by label; zeros for states that never occur."""
    import pandas as pd

    names = log.states or range(log.n_states)
    places = {labels.key(label): place for place, label in enumerate(features.index)}
    rows = np.array([places.get(labels.key(name), -1) for name in names])
    lacking = np.intersect1d(np.flatnonzero(rows < 0), np.append(log.state, log.next_state))
    if lacking.size or len(places) < len(features):
        fault = f"lacks the state {names[lacking[0]]!r}" if lacking.size else "repeats a label"
        raise ValueError(f"the index of features {fault}; label one row for each state")
    table = check.floats("features", features)[rows] * (rows >= 0)[:, None]
    return pd.DataFrame(table, pd.Index(list(names), tupleize_cols=False), features.columns)
