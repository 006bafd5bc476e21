"""Where a run's transitions come from: a source together with its start law."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import get_args

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import compact, source
from tdlab._support import checks as check
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, Labels, Matrix, SamplingName, Start
from tdlab.errors import AssumptionError


def sampling_name(sampling: object) -> str:
    return check.choice("sampling", sampling, get_args(SamplingName))


def is_independent(sampling: object) -> bool:
    """For theory, which covers one transition at a time."""
    if sampling_name(sampling) == "synchronous":
        raise AssumptionError("this result assumes sampling='markov' or 'iid', not 'synchronous'")
    return sampling == "iid"


class Sampling(Immutable, ABC):
    n_states: int
    states: Labels
    gamma: float  # NaN for a log whose discount varies
    is_episodic: bool
    is_off_policy: bool
    name: str = "markov"
    length: int | None = None  # how many transitions there are, if they run out

    @property
    def independent(self) -> bool:
        return self.name == "iid"

    @property
    def is_greedy(self) -> bool:
        """Whether the trajectory depends on the learner."""
        return False

    @property
    def choices(self) -> _core.Choices | None:
        return None

    @property
    def endless_states(self) -> Array:
        return self.mrp.endless_states

    @property
    def live_rows(self) -> Array:
        """Those of the table that synchronous sampling draws from."""
        return np.setdiff1d(np.arange(self.n_states), self.terminal)

    @property
    @abstractmethod
    def mrp(self) -> MRP: ...

    @property
    @abstractmethod
    def source(self) -> _core.Source: ...

    @property
    @abstractmethod
    def mass(self) -> Array:
        """The share of transitions that leave each state."""

    @property
    @abstractmethod
    def terminal(self) -> Array:
        """The states whose value is 0 by definition."""

    @property
    @abstractmethod
    def behavior(self) -> Array:
        """Each outcome's action's probability under the behaviour, or one for all; else NaN."""


class ModelSampling(Sampling):
    start: Matrix | None  # only where it is not the model's own

    def __init__(self, mrp: MRP, start: Matrix | None = None, name: str = "markov") -> None:
        self._set(_mrp=mrp, start=start, name=name)
        self._set(n_states=mrp.n_states, states=mrp.states, gamma=mrp.gamma)
        self._set(is_episodic=mrp.is_episodic, is_off_policy=mrp.is_off_policy)

    @classmethod
    def of(
        cls, mrp: MRP, start: Start | None, sampling: SamplingName, *, weighted: bool
    ) -> "ModelSampling":
        """From a call's arguments. `weighted` says that the stationary law will be used.

        The start becomes part of the model where it decides that law. Elsewhere the model stays,
        and so do its caches.
        """
        name = sampling_name(sampling)
        if start is None:
            return cls(mrp, None, name)
        law = mrp.law_of(start)
        if mrp.is_episodic or ((weighted or name == "iid") and len(mrp.chain.closed_classes) > 1):
            same = mrp.start_law is not None and (mrp.start_law != law).nnz == 0
            return cls(mrp if same else mrp.with_start(start), None, name)
        return cls(mrp, law, name)

    _mrp: MRP

    def __getstate__(self) -> dict[str, object]:
        """The first law goes along, since another machine might round it differently."""
        return {key: value for key, value in vars(self).items() if key != "source"}

    @property
    def mrp(self) -> MRP:
        return self._mrp

    @property
    def mass(self) -> Array:
        return self.mrp.stationary

    @property
    def terminal(self) -> Array:
        return self.mrp.terminal

    @property
    def behavior(self) -> Array:
        return compact(self.mrp.outcomes.behavior)

    @cached_property
    def first_law(self) -> Matrix:
        """The law of a run's first state; with independent sampling, of every state."""
        given = self.mrp.start_law if self.start is None else self.start
        if given is not None and not self.independent:
            return given
        if self.name == "synchronous":  # it has no use for one
            return sp.eye_array(1, self.n_states, format="csr")
        require_lasting(self.mrp)
        return sp.csr_array(self.mrp.stationary[None])

    @cached_property
    def source(self) -> _core.Source:
        drawing = _core.Drawing.walk
        if self.independent:
            drawing = _core.Drawing.independent
        elif self.is_episodic and self.first_law.nnz > 1:
            drawing = _core.Drawing.walk_with_restarts
        return source(self.mrp.table, drawing, self.first_law)


def require_lasting(mrp: MRP) -> None:
    """Refuse a process whose stationary law would hide all that there is to learn."""
    recurrent = mrp.stationary > 0
    if recurrent.all():
        return
    outcomes = mrp.outcomes
    inside = recurrent[outcomes.row]
    pays = outcomes.reward[inside].any()
    # States whose mass merely underflowed can still be entered.
    closed = recurrent[outcomes.next_state[inside]].all()
    if not closed or outcomes.terminated[inside].any() or (pays and recurrent.sum() > 1):
        return
    remedy = "List them in the model's `terminal` and give a `start`, so that episodes begin again"
    if pays:
        remedy = (
            "They keep paying, so ending episodes there would change the values. Give a `start`, "
            "and score with metrics=['sse'], which weighs all states alike"
        )
    raise ValueError(
        f"the process falls into the absorbing states "
        f"{check.show(np.flatnonzero(recurrent).tolist())} for good, so its stationary law gives "
        f"all others no weight. {remedy}"
    )
