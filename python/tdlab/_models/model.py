"""What an MRP and an MDP share."""

from functools import cached_property
from typing import Any

import numpy as np

from tdlab._models.outcomes import Outcomes, compact
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array, Matrix
from tdlab._support.immutable import Immutable


class Model(Immutable):
    gamma: float
    n_states: int
    n_actions: int
    states: inputs.Labels
    terminal: Array
    _outcomes: Outcomes
    _start: Matrix | None

    def _define(
        self,
        outcomes: Outcomes,
        gamma: Any,
        start: Any,
        terminal: Array,
        states: inputs.Labels,
        n_states: int,
        n_actions: int,
    ) -> None:
        self._set(_outcomes=outcomes, gamma=check.real("gamma", gamma, 0, 1), states=states)
        self._set(n_states=n_states, n_actions=n_actions, terminal=check.frozen(terminal))
        self._set(_start=None if start is None else self._law(start))

    def _law(self, start: Any) -> Matrix:
        law = inputs.start_law(start, self.n_states, self.states)
        if (ended := np.intersect1d(law.indices, self.terminal)).size:
            raise ValueError(f"start includes the terminal state {ended[0]}; start elsewhere")
        return law

    @property
    def start(self) -> Array | None:
        """The law of the first state, if the model has one."""
        return None if self._start is None else np.asarray(self._start.toarray()[0])

    @cached_property
    def is_episodic(self) -> bool:
        """Whether some outcome ends the episode."""
        return bool(compact(self._outcomes.terminated).any())

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(n_states={self.n_states}, n_actions={self.n_actions}, "
            f"gamma={self.gamma}{', episodic' * self.is_episodic})"
        )
