"""Markov reward processes."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._models.chain import MarkovChain
from tdlab._models.model import Model
from tdlab._models.outcomes import Outcomes, compact, source
from tdlab._numerics import graphs, solvers
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array, Matrix


class MRP(Model):
    """A Markov reward process.

    Parameters
    ----------
    P : array, scipy.sparse matrix or DataFrame, (S, S)
        Transition probabilities.
    rewards : (S,) or (S, S)
        The reward for each state left, or for each transition.
    gamma : float
        The discount, in [0, 1].
    start : state or (S,) distribution, optional
        Where runs and episodes begin. A continuing task starts from its stationary law by default.
    terminal : states, optional
        Entering one ends the episode. They have value 0 and no mass, and their rows are ignored.
    """

    def __init__(
        self, P: Any, rewards: Any, gamma: float, start: Any = None, terminal: Any = None
    ) -> None:
        states = inputs.labels_of(P)
        matrix = inputs.square("P", P, states)
        n = matrix.shape[0]
        ends = inputs.state_indices("terminal", terminal, n, states)
        outcomes = Outcomes.of_matrix(sp.csr_array(inputs.normalized("P", matrix, ignored=ends)))
        given = inputs.matrix("rewards", rewards, states, by_state=True)
        if given.shape == (n, n):
            reward = outcomes.entries_of(given)
        elif given.shape in ((n,), (n, 1), (1, n)):
            reward = inputs.dense(given).ravel()[outcomes.row]
        else:
            raise ValueError(
                f"rewards has shape {given.shape}; pass ({n},), a reward for each state left, or "
                f"({n}, {n}), one for each transition"
            )
        outcomes = dataclasses.replace(outcomes, reward=reward).ending_at(ends)
        self._define(outcomes, gamma, start, ends, states, n, 1)

    @classmethod
    def _of(
        cls,
        outcomes: Outcomes,
        gamma: float,
        start: Matrix | None = None,
        terminal: Any = (),
        states: inputs.Labels = None,
        n_actions: int = 1,
    ) -> "MRP":
        mrp = cls.__new__(cls)
        ends = np.array(terminal, np.int64)
        mrp._define(outcomes, gamma, None, ends, states, outcomes.n_rows, n_actions)
        mrp._set(_start=start)
        return mrp

    def with_start(self, start: Any) -> "MRP":
        """The same process, with every run and episode beginning at `start`."""
        law = self._law(start)
        return MRP._of(self._outcomes, self.gamma, law, self.terminal, self.states, self.n_actions)

    @cached_property
    def is_off_policy(self) -> bool:
        """Whether the policy that acts differs from the one that is evaluated."""
        return bool((compact(self._outcomes.ratio) != 1).any())

    @cached_property
    def max_reward(self) -> float:
        """R, the largest |reward| of a possible outcome."""
        return float(np.abs(self._outcomes.reward).max())

    @property
    def _target_probability(self) -> Array:
        outcomes = self._outcomes
        return outcomes.probability * outcomes.ratio if self.is_off_policy else outcomes.probability

    @cached_property
    def expected_rewards(self) -> Array:
        """The mean reward on leaving each state, under the target policy."""
        totals = self._outcomes.totals(self._target_probability * self._outcomes.reward)
        return np.asarray(check.frozen(totals))

    def _split(self, probability: Array) -> tuple[Matrix, Array]:
        """The chances of moving to each state within the episode, and of ending it."""
        outcomes = self._outcomes
        if not self.is_episodic:
            return outcomes.matrix(probability), np.zeros(self.n_states)
        ended = outcomes.terminated
        return outcomes.matrix(probability * ~ended), outcomes.totals(probability * ended)

    def _system(self, discount: float) -> tuple[Matrix, Array]:
        """I - discount P for the target policy, as the moves and leak that `_linear` takes."""
        P, ending = self._split(self._target_probability)
        return graphs.without_diagonal(discount * P), (1 - discount) + discount * ending

    def _solve(self, discount: float, columns: Array, *, left: bool = False) -> Array:
        """The total of `columns` along the target's discounted future; with `left`, its past."""
        if discount == 0:
            return columns
        moves, leak = self._system(discount)
        live = np.arange(self.n_states)
        if discount == 1:
            traps = [states for states in graphs.closed_classes(moves) if not leak[states].any()]
            for states in traps:
                if columns[states].any():
                    raise ValueError(
                        f"with gamma=1 the total is unbounded, since episodes never end from the "
                        f"states {check.show(states.tolist())}; lower gamma, or list the states "
                        "that end an episode in `terminal`"
                    )
            if traps:
                stuck = np.concatenate(traps)
                leak, live = leak + moves[:, stuck].sum(axis=1), np.delete(live, stuck)
        result = np.zeros(columns.shape)
        if live.size:
            with np.errstate(all="ignore"):
                solver = solvers.factor(graphs.restricted(moves, live), leak[live])
                result[live] = (solver.solve_left if left else solver.solve)(columns[live])
        if not np.isfinite(result).all():
            raise ValueError(f"with gamma={self.gamma} the values overflow; rescale the rewards")
        return result

    @cached_property
    def values(self) -> Array:
        """V, the target policy's expected discounted return from each state."""
        return np.asarray(check.frozen(self._solve(self.gamma, self.expected_rewards)))

    @cached_property
    def differential_values(self) -> Array:
        """The values of the average-reward setting, with mean 0 under the target's own mu."""
        if self.is_episodic:
            raise ValueError("differential values need a continuing task; this one has episodes")
        chain = MarkovChain(self._outcomes.matrix(self._target_probability))
        if len(chain.closed_classes) > 1:
            raise ValueError(
                f"differential values need one closed class, but the chain has "
                f"{len(chain.closed_classes)}; keep one, or simulate with metrics=()"
            )
        law = chain.stationary
        values, pin = np.zeros(self.n_states), law.argmax()
        if (others := np.delete(np.arange(self.n_states), pin)).size:
            moves = self._system(1.0)[0][others]
            solver = solvers.factor(moves[:, others], moves[:, [pin]].toarray()[:, 0])
            values[others] = solver.solve(
                self.expected_rewards[others] - law @ self.expected_rewards
            )
        return np.asarray(check.frozen(values - law @ values))

    def _restart_law(self) -> Matrix:
        if self._start is None:
            raise ValueError(
                "the task has terminal states but start=None; pass `start`, the state or "
                "distribution where episodes begin"
            )
        return self._start

    @cached_property
    def chain(self) -> MarkovChain:
        """The chain of states under the behaviour policy, with ended episodes restarting."""
        P, ending = self._split(self._outcomes.probability)
        if self.is_episodic:
            links = np.count_nonzero(ending) * self._restart_law().nnz
            check.memory(
                "the chain with restarts", 50 * links, "use `stationary`, which needs none"
            )
            P = P + sp.csr_array(ending[:, None]) @ self._restart_law()
        chain = MarkovChain(P.toarray() if self.n_states <= 2000 else P)
        chain._set(states=self.states)
        return chain

    @cached_property
    def stationary(self) -> Array:
        """mu, the long-run share of steps that leave each state, from the model's start."""
        n = self.n_states
        if not self.is_episodic and (self._start is None or len(self.chain.closed_classes) == 1):
            return self.chain.stationary
        # Restarts pass through one extra state, which keeps them sparse.
        P, ending = self._split(self._outcomes.probability)
        blocks = [[P, sp.csr_array(ending[:, None])], [self._restart_law(), None]]
        P = sp.block_array(blocks, format="csr")
        unseen = np.isinf(graphs.hops(P, np.array([n])))
        to_start = sp.csr_array(unseen[:, None] * 1.0) @ sp.eye_array(1, n + 1, k=n)
        law = MarkovChain(P * ~unseen[:, None] + to_start).stationary[:n]
        return np.asarray(check.frozen(law / law.sum()))

    @cached_property
    def _endless_states(self) -> Array:
        """The states that a run can reach, and from which no episode ends."""
        P, ending = self._split(self._outcomes.probability)
        reached = np.isfinite(graphs.hops(P, self._restart_law().indices))
        return np.flatnonzero(reached & np.isinf(graphs.hops(P.T, np.flatnonzero(ending))))

    def _require_lasting(self) -> None:
        """Refuse a process whose stationary law would hide all that there is to learn."""
        recurrent = self.stationary > 0
        if recurrent.all():
            return
        outcomes = self._outcomes
        inside = recurrent[outcomes.row]
        stuck = recurrent.sum() == 1 or not outcomes.reward[inside].any()
        # States whose mass merely underflowed can still be entered.
        closed = recurrent[outcomes.next_state[inside]].all()
        if stuck and closed and not outcomes.terminated[inside].any():
            raise ValueError(
                f"the process falls into the absorbing states "
                f"{check.show(np.flatnonzero(recurrent).tolist())} for good, so its stationary law "
                "gives all others no weight. List them in the model's `terminal` and give a "
                "`start`, so that episodes begin again"
            )

    @cached_property
    def _table(self) -> _core.Table:
        single = self.is_episodic and self._start is not None and self._start.nnz == 1
        return self._outcomes.table(self.gamma, self._restart_law().indices[0] if single else None)

    def _first_law(self, start: Matrix | None, sampling: str) -> Matrix:
        """The law of a run's first state; with independent sampling, of every state."""
        if sampling == "markov" and (start is not None or self._start is not None):
            return self._start if start is None else start
        self._require_lasting()
        return sp.csr_array(self.stationary[None])

    def _source(self, first_law: Matrix, sampling: str) -> _core.Source:
        drawing = _core.Drawing.walk
        if sampling == "iid":
            drawing = _core.Drawing.independent
        elif self.is_episodic and first_law.nnz > 1:
            drawing = _core.Drawing.walk_with_restarts
        return source(self._table, drawing, first_law)

    def _started(self, start: Any, *, weighted: bool) -> tuple["MRP", Matrix | None]:
        """The process as a call's `start` makes it, and that start's law.

        The start is part of the model where it decides mu. Elsewhere the model and its caches stay.
        """
        if start is None:
            return self, None
        law = self._law(start)
        if self.is_episodic or (weighted and len(self.chain.closed_classes) > 1):
            same = self._start is not None and (self._start != law).nnz == 0
            return self if same else self.with_start(start), None
        return self, law
