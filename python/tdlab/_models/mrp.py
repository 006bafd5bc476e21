"""Markov reward processes."""

import dataclasses
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._models import rewards as state_rewards
from tdlab._models.chain import MarkovChain
from tdlab._models.dynamics import Dynamics
from tdlab._models.edges import Shape
from tdlab._models.model import Model
from tdlab._models.outcomes import Outcomes, compact
from tdlab._models.rewards import RewardOn
from tdlab._numerics import graphs, solvers
from tdlab._support import checks as check
from tdlab._support import distributions, inputs, labels
from tdlab._support.types import Array, Labels, Matrix, MatrixLike, Start, States

_DENSE_CHAIN = 2000  # states up to which `chain.P` is an ordinary array


class MRP(Model):
    """A Markov reward process.

    Parameters
    ----------
    P : array, scipy.sparse matrix or DataFrame, (S, S)
        Transition probabilities.
    rewards : (S,), (S, S) or a number
        The reward for each state, or for each transition.
    gamma : float
        The discount, in [0, 1].
    start : state or (S,) distribution, optional
        Where runs and episodes begin. A continuing task starts from its stationary law by default.
    terminal : states, optional
        Entering one ends the episode. They have value 0 and no mass, and their rows are ignored.
    reward_on : "exit" or "entry", optional
        Whether a state's reward is paid on leaving it, the default, or on arriving. It is required
        when the states' rewards differ and a terminal state's is not zero.
    """

    def __init__(
        self,
        P: MatrixLike,
        rewards: MatrixLike,
        gamma: float,
        start: Start | None = None,
        terminal: States | None = None,
        *,
        reward_on: RewardOn | None = None,
    ) -> None:
        states = labels.of_states(P)
        matrix = inputs.square("P", P, states)
        n = matrix.shape[0]
        ends = labels.state_indices("terminal", terminal, n, states)
        shape = Shape(n, states=states)
        matrix = distributions.normalized(
            "P", matrix, ignored=ends, describe=shape.name_row if states else "row {}".format
        )
        outcomes = Outcomes.of_matrix(matrix)
        given = state_rewards.read(rewards, shape, has_actions=False)
        reward = state_rewards.of_outcomes(given, outcomes, shape, ends, reward_on)
        outcomes = dataclasses.replace(outcomes, reward=reward).ending_at(ends)
        self._define(outcomes, gamma=gamma, start=start, terminal=ends, states=states, n_actions=1)

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        gamma: float,
        *,
        start: Start | None = None,
        start_law: Matrix | None = None,
        terminal: ArrayLike = (),
        states: Labels = None,
        n_actions: int = 1,
    ) -> "MRP":
        mrp = cls.__new__(cls)
        mrp._define(
            outcomes,
            gamma=gamma,
            start=start,
            start_law=start_law,
            terminal=terminal,
            states=states,
            n_actions=n_actions,
        )
        return mrp

    def with_start(self, start: Start) -> "MRP":
        """The same process, with every run and episode beginning at `start`."""
        return MRP.from_outcomes(
            self.outcomes,
            self.gamma,
            start_law=self.law_of(start),
            terminal=self.terminal,
            states=self.states,
            n_actions=self.n_actions,
        )

    @cached_property
    def is_off_policy(self) -> bool:
        """Whether the policy that acts differs from the one that is evaluated."""
        return bool((compact(self.outcomes.ratio) != 1).any())

    @property
    def _target_probability(self) -> Array:
        outcomes = self.outcomes
        return outcomes.probability * outcomes.ratio if self.is_off_policy else outcomes.probability

    @cached_property
    def target(self) -> Dynamics:
        return Dynamics(self.outcomes, self._target_probability)

    @cached_property
    def behavior(self) -> Dynamics:
        if not self.is_off_policy:
            return self.target
        return Dynamics(self.outcomes, self.outcomes.probability)

    @cached_property
    def expected_rewards(self) -> Array:
        """The mean reward on leaving each state, under the target policy."""
        totals = self.outcomes.totals(self._target_probability * self.outcomes.reward)
        return np.asarray(check.frozen(totals))

    @cached_property
    def P(self) -> Matrix:
        """The target policy's transition matrix; sparse above 2,000 states."""
        P = self.transition_matrix(self._target_probability)
        return check.frozen(P.toarray() if self.n_states <= _DENSE_CHAIN else P)

    @property
    def rewards(self) -> Array:
        """The same as `expected_rewards`."""
        return self.expected_rewards

    @cached_property
    def values(self) -> Array:
        """V, the target policy's expected discounted return from each state."""
        return np.asarray(check.frozen(self.target.total(self.gamma, self.expected_rewards)))

    @cached_property
    def differential_values(self) -> Array:
        """The values of the average-reward setting, with mean 0 under the target's own mu."""
        if self.is_episodic:
            raise ValueError("differential values need a continuing task; this one has episodes")
        chain = MarkovChain(self.target.P)
        if len(chain.closed_classes) > 1:
            raise ValueError(
                f"differential values need one closed class, but the chain has "
                f"{len(chain.closed_classes)}; simulate with metrics=(), which needs none"
            )
        law = chain.stationary
        pin = law.argmax()
        values = np.zeros(self.n_states)
        if (others := np.delete(np.arange(self.n_states), pin)).size:
            moves = self.target.moves(1.0)[others]
            solver = solvers.factor(moves[:, others], moves[:, [pin]].toarray()[:, 0])
            excess = self.expected_rewards - law @ self.expected_rewards
            values[others] = solver.solve(excess[others])
        return np.asarray(check.frozen(values - law @ values))

    def _restart_law(self) -> Matrix:
        if self.start_law is None:
            raise ValueError(
                "the task has terminal states but start=None; pass `start`, the state or "
                "distribution where episodes begin"
            )
        return self.start_law

    @cached_property
    def chain(self) -> MarkovChain:
        """The chain of states under the behaviour policy, with ended episodes restarting."""
        P = self.behavior.P
        if self.is_episodic:
            ending = sp.csr_array(self.behavior.ending[:, None])
            size = 50 * ending.nnz * self._restart_law().nnz
            check.memory("the chain with restarts", size, "use `stationary`, which needs none")
            P = P + ending @ self._restart_law()
        return MarkovChain.labelled(P.toarray() if P.shape[0] <= _DENSE_CHAIN else P, self.states)

    @cached_property
    def stationary(self) -> Array:
        """mu, the long-run share of steps that leave each state, from the model's start."""
        n = self.n_states
        if not self.is_episodic and (self.start_law is None or len(self.chain.closed_classes) == 1):
            return self.chain.stationary
        # Restarts pass through one extra state, which keeps them sparse.
        ending = sp.csr_array(self.behavior.ending[:, None])
        P = sp.block_array([[self.behavior.P, ending], [self._restart_law(), None]], format="csr")
        unseen = np.isinf(graphs.hops(P, np.array([n])))
        to_start = sp.csr_array(unseen[:, None] * 1.0) @ sp.eye_array(1, n + 1, k=n)
        law = MarkovChain(P * ~unseen[:, None] + to_start).stationary[:n]
        return np.asarray(check.frozen(law / law.sum()))

    @cached_property
    def endless_states(self) -> Array:
        # Those that a run can reach, and from which no episode ends.
        P = self.behavior.P
        reached = np.isfinite(graphs.hops(P, self._restart_law().indices))
        can_end = np.isfinite(graphs.hops(P.T, np.flatnonzero(self.behavior.ending)))
        return np.flatnonzero(reached & ~can_end)

    @cached_property
    def table(self) -> _core.Table:
        single = self.is_episodic and self.start_law is not None and self.start_law.nnz == 1
        return self.outcomes.table(self.gamma, self._restart_law().indices[0] if single else None)
