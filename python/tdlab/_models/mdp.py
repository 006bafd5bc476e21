"""Markov decision processes."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab._models import gymnasium, planning
from tdlab._models import rewards as state_rewards
from tdlab._models.model import Model
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes
from tdlab._models.rewards import RewardOn
from tdlab._support import checks as check
from tdlab._support import distributions, inputs, labels
from tdlab._support.types import Array, Labels, Matrix, MatrixLike, Start, States

if TYPE_CHECKING:
    from gymnasium import Env

Order: TypeAlias = Literal["state-first", "action-first"]
Policy: TypeAlias = ArrayLike | Literal["uniform"]


def _is_matrix_list(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    return listed and len(values) > 0 and all(getattr(x, "ndim", 0) == 2 for x in values)


def _labels_of(P: Any) -> Labels:
    return labels.of_states(P[0]) if _is_matrix_list(P) else None


def _stacked(name: str, values: Any, order: str | None, states: Labels) -> tuple[Matrix, str]:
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
    gamma, start, terminal, reward_on
        As for `MRP`.
    order : "state-first" or "action-first", optional
        Required when S == A, since the shape cannot tell.
    """

    def __init__(
        self,
        P: ArrayLike | Sequence[MatrixLike],
        rewards: MatrixLike | Sequence[MatrixLike],
        gamma: float,
        start: Start | None = None,
        terminal: States | None = None,
        order: Order | None = None,
        *,
        reward_on: RewardOn | None = None,
    ) -> None:
        if order is not None:
            check.choice("order", order, get_args(Order))
        states = _labels_of(P)
        matrix, read_as = _stacked("P", P, order, states)
        n = matrix.shape[1]
        n_actions = matrix.shape[0] // n
        ends = labels.state_indices("terminal", terminal, n, states)
        matrix = distributions.normalized(
            "P",
            matrix,
            ignored=(ends[:, None] * n_actions + np.arange(n_actions)).ravel(),
            describe=lambda row: "the row of state {}, action {}".format(*divmod(row, n_actions)),
        )
        outcomes = Outcomes.of_matrix(matrix)

        given = None if _is_matrix_list(rewards) else inputs.by_action("rewards", rewards, states)
        if given is None or given.ndim == 3:
            given = _stacked("rewards", rewards, read_as, states)[0]
            state_rewards.refuse_entry(reward_on)
            reward = outcomes.entries_of(given) if given.shape == matrix.shape else None
        elif given.shape in ((n,), (n, n_actions)):
            table = np.broadcast_to(inputs.dense(given).reshape(n, -1), (n, n_actions))
            reward = state_rewards.by_state(table, outcomes, ends, reward_on)
        else:
            reward = None
        if reward is None:
            raise ValueError(
                f"rewards has shape {given.shape}; pass ({n},), ({n}, {n_actions}) or the "
                "shape of P"
            )
        outcomes = dataclasses.replace(outcomes, reward=reward).ending_at(ends, n_actions)
        self._define(
            outcomes, gamma=gamma, start=start, terminal=ends, states=states, n_actions=n_actions
        )

    def _count_states(self, outcomes: Outcomes, n_actions: int) -> int:
        return outcomes.n_rows // n_actions

    @classmethod
    def from_gymnasium(cls, env: "Env[Any, Any] | str", gamma: float, **options: object) -> "MDP":
        """The model behind a Gymnasium environment, or its id and `gymnasium.make`'s options.

        The model is the task without its time limit. Environments whose `P` is missing or does not
        describe what `step` does are refused.
        """
        outcomes, n_actions, start, terminal = gymnasium.read(env, options)
        outcomes = outcomes.ending_at(terminal, n_actions)
        return cls.from_outcomes(
            outcomes, gamma, start=start, terminal=terminal, n_actions=n_actions
        )

    def _policy(self, name: str, policy: Policy) -> Array:
        n = self.n_states
        n_actions = self.n_actions
        if isinstance(policy, str):
            check.choice(name, policy, ("uniform",))
            return np.full((n, n_actions), 1 / n_actions)
        given = inputs.dense(inputs.by_action(name, policy, self.states))
        if given.shape == (n,):
            actions = check.wholes(name, given, 0, n_actions - 1)
            return np.asarray(actions[:, None] == np.arange(n_actions), float)
        if given.shape != (n, n_actions):
            raise ValueError(
                f"{name} has shape {given.shape}; pass ({n}, {n_actions}) probabilities, ({n},) "
                "actions or 'uniform'"
            )
        given[self.terminal] = 1 / n_actions
        return np.asarray(distributions.normalized(name, given))

    def with_policy(self, policy: Policy, behavior: Policy | None = None) -> MRP:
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
        outcomes = self.outcomes
        row = outcomes.row
        ratio = np.divide(target, acting, out=np.ones_like(target), where=acting > 0)
        chosen = acting.ravel()[row]
        by_state = Outcomes.of(
            self.n_states,
            row=row // self.n_actions,
            probability=outcomes.probability * chosen,
            next_state=outcomes.next_state,
            reward=outcomes.reward,
            terminated=outcomes.terminated,
            ratio=ratio.ravel()[row],
            behavior=chosen,
        )
        return MRP.from_outcomes(
            by_state,
            self.gamma,
            start_law=self.start_law,
            terminal=self.terminal,
            states=self.states,
            n_actions=self.n_actions,
        )

    def optimal_policy(self) -> Array:
        """An optimal action for each state. Among ties, one that leads toward reward or an end."""
        return planning.optimal_policy(self.outcomes, self.n_actions, self.gamma)
