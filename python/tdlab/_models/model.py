"""What an MRP and an MDP share."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tdlab._models.edges import Shape
from tdlab._models.outcomes import Outcomes
from tdlab._support import checks as check
from tdlab._support import distributions
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, Labels, Matrix, Start


class Model(Immutable):
    gamma: float
    n_states: int
    n_actions: int
    states: Labels
    terminal: Array
    outcomes: Outcomes
    start_law: Matrix | None  # `start`, as a sparse row

    def _define(
        self,
        outcomes: Outcomes,
        *,
        gamma: float,
        start: Start | None,
        start_law: Matrix | None = None,  # in place of `start`: kept to the last bit
        terminal: ArrayLike,
        states: Labels,
        n_actions: int,
    ) -> None:
        self._set(
            outcomes=outcomes,
            gamma=check.real("gamma", gamma, low=0, high=1),
            states=states,
            n_states=self._count_states(outcomes, n_actions),
            n_actions=n_actions,
            terminal=check.frozen(np.array(terminal, np.int64)),
        )
        self._set(start_law=start_law if start is None else self.law_of(start))

    def _count_states(self, outcomes: Outcomes, n_actions: int) -> int:
        return outcomes.n_rows

    # Members with no docstring serve the rest of tdlab, and are not in the API reference.

    def law_of(self, start: Start) -> Matrix:
        law = distributions.start_law(start, self.n_states, self.states)
        if (ended := np.intersect1d(law.indices, self.terminal)).size:
            state = Shape(self.n_states, states=self.states).name_state(ended[0])
            raise ValueError(f"start includes the terminal {state}; start elsewhere")
        return law

    def transition_matrix(self, probability: Array) -> Matrix:
        # An episode that ends without entering a terminal state leaves its row short of 1.
        shown = ~self.outcomes.terminated | np.isin(self.outcomes.next_state, self.terminal)
        return self.outcomes.matrix(probability * shown, self.n_states)

    @property
    def start(self) -> Array | None:
        """The law of the first state, if the model has one."""
        return None if self.start_law is None else np.asarray(self.start_law.toarray()[0])

    @cached_property
    def max_reward(self) -> float:
        """R, the largest |reward| of a possible outcome."""
        return float(np.abs(self.outcomes.reward).max())

    @property
    def is_episodic(self) -> bool:
        """Whether some outcome ends the episode."""
        return self.outcomes.is_episodic

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(n_states={self.n_states}, n_actions={self.n_actions}, "
            f"gamma={self.gamma}{', episodic' * self.is_episodic})"
        )
