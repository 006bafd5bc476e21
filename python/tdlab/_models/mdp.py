"""Markov decision processes."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab._models.model import Model
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes
from tdlab._numerics import graphs
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array, Matrix


def _is_matrix_list(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    return listed and len(values) > 0 and all(getattr(x, "ndim", 0) == 2 for x in values)


def _stacked(
    name: str, values: Any, order: str | None, states: inputs.Labels
) -> tuple[Matrix, str]:
    """A three-way array as a matrix with row s * A + a, and the order it was read in."""
    if _is_matrix_list(values) and order != "state-first":
        parts = [inputs.square(f"{name}[{a}]", x, states) for a, x in enumerate(values)]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise ValueError(f"{name} holds matrices of shapes {shapes}; give them all one shape")
        rows = np.arange(len(parts) * parts[0].shape[0]).reshape(len(parts), -1).T.ravel()
        return sp.vstack(list(map(sp.csr_array, parts)), format="csr")[rows], "action-first"
    array = inputs.matrix(name, values)
    shape = array.shape if array.ndim == 3 and array.size else (0, 1, 2)
    fits = [o for o, s in (("state-first", shape[0]), ("action-first", shape[1])) if s == shape[2]]
    if not fits or (order and order not in fits):
        raise ValueError(
            f"{name} has shape {array.shape} and order={order!r}; pass (S, A, S) with "
            "order='state-first', (A, S, S) with order='action-first', or a list of one matrix "
            "per action"
        )
    if len(fits) == 2 and order is None and shape[2] > 1:
        raise ValueError(
            f"{name} has shape {shape}, which could be (S, A, S) or (A, S, S); pass "
            "order='state-first' or order='action-first'"
        )
    order = order or fits[0]
    return (array if order == "state-first" else array.swapaxes(0, 1)).reshape(-1, shape[2]), order


class MDP(Model):
    """A Markov decision process.

    Parameters
    ----------
    P : (S, A, S) or (A, S, S) array, or a list of one (S, S) matrix per action
        Transition probabilities. The matrices may be sparse.
    rewards : (S,), (S, A) or shaped like P
    gamma, start, terminal
        As for `MRP`.
    order : "state-first" or "action-first", optional
        Required when S == A, since the shape cannot tell.
    """

    def __init__(
        self,
        P: Any,
        rewards: Any,
        gamma: float,
        start: Any = None,
        terminal: Any = None,
        order: str | None = None,
    ) -> None:
        if order is not None:
            check.choice("order", order, ("state-first", "action-first"))
        states = inputs.labels_of(P[0]) if _is_matrix_list(P) else None
        matrix, order = _stacked("P", P, order, states)
        n, n_actions = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
        ends = inputs.state_indices("terminal", terminal, n, states)
        matrix = inputs.normalized(
            "P",
            matrix,
            ignored=(ends[:, None] * n_actions + np.arange(n_actions)).ravel(),
            describe=lambda row: "the row of state {}, action {}".format(*divmod(row, n_actions)),
        )
        outcomes = Outcomes.of_matrix(sp.csr_array(matrix))

        given = None if _is_matrix_list(rewards) else inputs.matrix("rewards", rewards, states)
        if given is None or given.ndim == 3:
            given = _stacked("rewards", rewards, order, states)[0]
            reward = outcomes.entries_of(given) if given.shape == matrix.shape else None
        elif given.shape in ((n,), (n, n_actions)):
            by_action = np.broadcast_to(inputs.dense(given).reshape(n, -1), (n, n_actions))
            reward = by_action.ravel()[outcomes.row]
        else:
            reward = None
        if reward is None:
            raise ValueError(
                f"rewards has shape {np.shape(rewards)}; pass ({n},), ({n}, {n_actions}) or the "
                "shape of P"
            )
        outcomes = dataclasses.replace(outcomes, reward=reward).ending_at(ends, n_actions)
        self._define(outcomes, gamma, start, ends, states, n, n_actions)

    @classmethod
    def _of(
        cls, outcomes: Outcomes, n_actions: int, gamma: float, start: Any = None, terminal: Any = ()
    ) -> "MDP":
        mdp, ends = cls.__new__(cls), np.array(terminal, np.int64)
        n_states = outcomes.n_rows // n_actions
        mdp._define(
            outcomes.ending_at(ends, n_actions), gamma, start, ends, None, n_states, n_actions
        )
        return mdp

    @classmethod
    def from_gymnasium(cls, env: Any, gamma: float, **options: Any) -> "MDP":
        """The model behind a Gymnasium environment, or its id and `gymnasium.make`'s options.

        The model is the task without its time limit. Environments whose `P` is missing or does not
        describe what `step` does are refused.
        """
        from tdlab._models.gymnasium import read

        outcomes, n_actions, start, terminal = read(env, options)
        return cls._of(outcomes, n_actions, gamma, start, terminal)

    def _policy(self, name: str, policy: Any) -> Array:
        n, n_actions = self.n_states, self.n_actions
        if isinstance(policy, str):
            check.choice(name, policy, ("uniform",))
            return np.full((n, n_actions), 1 / n_actions)
        given = inputs.dense(inputs.matrix(name, policy, self.states))
        if given.shape == (n,):
            actions = check.wholes(name, given, 0, n_actions - 1)
            return np.asarray(actions[:, None] == np.arange(n_actions), float)
        if given.shape != (n, n_actions):
            raise ValueError(
                f"{name} has shape {given.shape}; pass ({n}, {n_actions}) probabilities, ({n},) "
                "actions or 'uniform'"
            )
        given[self.terminal] = 1 / n_actions
        return np.asarray(inputs.normalized(name, given))

    def with_policy(self, policy: Any, behavior: Any = None) -> MRP:
        """The process that evaluates `policy`, on transitions drawn under `behavior` if given.

        Each is (S, A) probabilities, (S,) actions or "uniform".
        """
        target = self._policy("policy", policy)
        acting = target if behavior is None else self._policy("behavior", behavior)
        target[self.terminal] = acting[self.terminal]
        if (uncovered := np.argwhere((target > 0) & (acting < 1e-300 * target))).size:
            raise ValueError(
                f"behavior never takes action {uncovered[0, 1]} in state {uncovered[0, 0]}, but "
                "policy does; off-policy evaluation needs coverage, so give it some probability"
            )
        outcomes, row = self._outcomes, self._outcomes.row
        ratio = np.divide(target, acting, out=np.ones_like(target), where=acting > 0)
        by_state = Outcomes.of(
            self.n_states,
            row // self.n_actions,
            outcomes.probability * acting.ravel()[row],
            outcomes.next_state,
            outcomes.reward,
            outcomes.terminated,
            ratio.ravel()[row],
        )
        return MRP._of(
            by_state, self.gamma, self._start, self.terminal, self.states, self.n_actions
        )

    def _quickest_to_end(self) -> Array:
        """A policy that ends the episode from wherever one can, so that its values are finite."""
        outcomes, n = self._outcomes, self.n_states
        state = outcomes.row // self.n_actions
        idle = outcomes.totals((outcomes.next_state != state) | (outcomes.reward != 0)) == 0
        ends = outcomes.terminated | idle.reshape(n, -1).all(axis=1)[state]
        following = np.where(ends, n, outcomes.next_state)
        backwards = sp.csr_array((np.ones(len(state)), (following, state)), shape=(n + 1, n + 1))
        left = graphs.hops(backwards, np.array([n]))[following]
        return np.asarray(np.minimum.reduceat(left, outcomes.offsets[:-1]).reshape(n, -1).argmin(1))

    def optimal_policy(self) -> Array:
        """An optimal action for each state, by policy iteration. On a tie the action stays."""
        outcomes, states = self._outcomes, np.arange(self.n_states)
        policy, seen = self._quickest_to_end(), set()
        while policy.tobytes() not in seen:
            seen.add(policy.tobytes())
            future = self.with_policy(policy).values[outcomes.next_state] * ~outcomes.terminated
            returns = outcomes.probability * (outcomes.reward + self.gamma * future)
            worth = outcomes.totals(returns).reshape(self.n_states, -1)
            noise = 1e-14 * outcomes.totals(np.abs(returns)).reshape(self.n_states, -1).max(axis=1)
            better = worth.max(axis=1) > worth[states, policy] + noise
            policy = np.where(better, worth.argmax(axis=1), policy)
        return policy
