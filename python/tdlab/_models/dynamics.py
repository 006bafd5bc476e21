"""How one policy moves within an episode, and the discounted totals that follow from that."""

from functools import cached_property

import numpy as np

from tdlab._models.outcomes import Outcomes
from tdlab._numerics import graphs, solvers
from tdlab._support import checks as check
from tdlab._support.types import Array, Matrix

_SMALL = 100  # states up to which making a sparse matrix costs more than the dense solve


class Dynamics:
    def __init__(self, outcomes: Outcomes, probability: Array) -> None:
        self._outcomes = outcomes
        self._going = probability
        self.ending = np.zeros(outcomes.n_rows)  # each state's chance of ending the episode
        if outcomes.is_episodic:
            self._going = probability * ~outcomes.terminated
            self.ending = outcomes.totals(probability * outcomes.terminated)

    @cached_property
    def P(self) -> Matrix:
        return self._outcomes.matrix(self._going)

    def leak(self, discount: float) -> Array:
        """The row sums of I - discount P, found without a subtraction."""
        return (1 - discount) + discount * self.ending

    def moves(self, discount: float) -> Matrix:
        """The rest of I - discount P, as the solvers take it."""
        return graphs.without_diagonal(discount * self.P)

    def total(self, discount: float, columns: Array, *, past: bool = False) -> Array:
        """The sum of `columns` along the discounted future, or along the past."""
        if discount == 0:
            return columns
        leak = self.leak(discount)
        if len(leak) <= _SMALL:
            moves = graphs.without_diagonal(self._outcomes.dense_matrix(discount * self._going))
        else:
            moves = self.moves(discount)
        live: Array | slice = slice(None)
        if discount == 1 and (stuck := self._idle_traps(moves, columns)).size:
            live = np.delete(np.arange(len(leak)), stuck)
            leak = (leak + moves[:, stuck].sum(axis=1))[live]
            moves = moves[live][:, live]
        result = np.zeros(columns.shape)
        if leak.size:
            with np.errstate(all="ignore"):
                solver = solvers.factor(moves, leak)
                result[live] = (solver.solve_left if past else solver.solve)(columns[live])
        if not np.isfinite(result).all():
            raise ValueError(f"with gamma={discount} the values overflow; rescale the rewards")
        return result

    def _idle_traps(self, moves: Matrix, columns: Array) -> Array:
        """The states where episodes never end. Without discounting they must add nothing."""
        traps = [states for states in graphs.closed_classes(moves) if not self.ending[states].any()]
        for states in traps:
            if columns[states].any():
                raise ValueError(
                    f"with gamma=1 the total is unbounded, since the states "
                    f"{check.show(states.tolist())} pay for ever. If episodes were meant to end "
                    "there, list them in `terminal`; if not, the task needs a gamma below 1, or "
                    "DifferentialTD"
                )
        return np.concatenate([np.zeros(0, np.int64), *traps])
