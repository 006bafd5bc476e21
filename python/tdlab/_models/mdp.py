"""Markov decision processes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._models import edges, gymnasium, planning
from tdlab._models import rewards as state_rewards
from tdlab._models.edges import Shape
from tdlab._models.model import Model
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes
from tdlab._models.rewards import RewardOn
from tdlab._numerics.graphs import hops
from tdlab._support import checks as check
from tdlab._support import distributions, inputs, labels
from tdlab._support.types import Array, Labels, Matrix, MatrixLike, Start, States

if TYPE_CHECKING:
    from gymnasium import Env

Order: TypeAlias = Literal["state-first", "action-first"]
Policy: TypeAlias = ArrayLike | Literal["uniform"]

_MOST_DENSE = 10**7  # entries up to which `P` is an ordinary array
_LEAST_COVERAGE = 1e-300  # of the target's probability; any less, and the ratio could overflow


def _is_matrix_list(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    return listed and len(values) > 0 and all(getattr(x, "ndim", 0) == 2 for x in values)


def is_stacked(shape: tuple[int, ...]) -> bool:
    """Whether a matrix could have a row for each state and each of several actions."""
    return len(shape) == 2 and shape[0] > shape[1] > 0 and shape[0] % shape[1] == 0


def _state_first(rows: Matrix) -> Matrix:
    """Moves row a * S + s to s * A + a."""
    n_rows, n_states = rows.shape
    return rows[np.arange(n_rows).reshape(-1, n_states).T.ravel()]


def _stacked(name: str, values: Any, *, order: str | None, states: Labels) -> tuple[Matrix, str]:
    """A three-way array as a matrix with row s * A + a, and the order it was read in."""
    barring = name == "rewards"
    if _is_matrix_list(values) and order != "state-first":
        parts = [
            inputs.square(f"{name}[{a}]", x, states, barring=barring) for a, x in enumerate(values)
        ]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise ValueError(f"{name} holds matrices of shapes {shapes}; give them all one shape")
        return _state_first(sp.vstack(list(map(sp.csr_array, parts)), format="csr")), "action-first"
    array = inputs.matrix(name, values, barring=barring)
    if not is_stacked(array.shape):
        return _flattened(name, array, order)
    if order is None:
        raise ValueError(
            f"{name} has shape {array.shape}, a row for each state and action; pass "
            "order='state-first' if that is row s * A + a, or 'action-first' for a * S + s"
        )
    return (array if order == "state-first" else _state_first(array)), order


def _flattened(name: str, array: Array, order: str | None) -> tuple[Matrix, str]:
    """`_stacked`, for what should be (S, A, S) or (A, S, S)."""
    shape = array.shape
    fits = []
    if array.ndim == 3 and array.size:
        n_states = {"state-first": shape[0], "action-first": shape[1]}
        fits = [reading for reading, n in n_states.items() if n == shape[2]]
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


def _rewards(rewards: Any, shape: Shape, order: str) -> Matrix:
    n_rows = shape.n_states * shape.n_actions
    if not _is_matrix_list(rewards):
        found = inputs.matrix("rewards", rewards, barring=True).shape
        if len(found) < 3 and (found != (n_rows, shape.n_states) or shape.n_actions == 1):
            return state_rewards.read(rewards, shape, has_actions=True)
    given = _stacked("rewards", rewards, order=order, states=shape.states)[0]
    if given.shape != (n_rows, shape.n_states):
        raise ValueError(f"rewards has shape {given.shape} when stacked; give it the shape of P")
    return given


def _usable(P: Matrix, rewards: Matrix) -> Array:
    """The rows that lead somewhere, and not at a reward of -inf."""
    leads = (P != 0).sum(axis=1) > 0
    if rewards.ndim == 1:
        return np.asarray(leads & np.isfinite(rewards))
    barred = sp.csr_array(rewards == -np.inf)
    return np.asarray(leads & (barred.multiply(P != 0).sum(axis=1) == 0) if barred.nnz else leads)


def _mask(available: ArrayLike | None, shape: Shape) -> Array:
    wanted = shape.n_states, shape.n_actions
    if available is None:
        return np.ones(wanted, bool)
    mask = inputs.dense(inputs.by_action("available", available, shape.states))
    if mask.shape != wanted or not np.isin(mask, (0, 1)).all():
        raise ValueError(f"available={check.show(available)}; pass {wanted} flags, true or false")
    return np.asarray(mask == 1)


class MDP(Model):
    """A Markov decision process.

    Parameters
    ----------
    P : (S, A, S) or (A, S, S) array, or a list of one (S, S) matrix per action
        Transition probabilities. The matrices may be sparse, or stacked into one of S * A rows.
    rewards : (S,), (S, A), shaped like P, or a number
    gamma, start, terminal, reward_on
        As for `MRP`.
    order : "state-first" or "action-first", optional
        Required when the shape cannot tell: if S == A, or the rows are stacked.
    available : (S, A) mask, optional
        The actions that each state offers. An all-zero row of P or a reward of -inf bars one too.
    """

    available: Array
    actions: Labels
    max_episode_steps: int | None
    layout: tuple[str, ...] | None  # a grid world's map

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
        available: ArrayLike | None = None,
    ) -> None:
        if order is not None:
            check.choice("order", order, get_args(Order))
        states = labels.of_states(*P) if _is_matrix_list(P) else None  # type: ignore[misc]
        matrix, read_as = _stacked("P", P, order=order, states=states)
        n = matrix.shape[1]
        shape = Shape(n, matrix.shape[0] // n, states)
        ends = labels.state_indices("terminal", terminal, n, labels=states)
        given = _rewards(rewards, shape, read_as)
        usable = _usable(matrix, given) & _mask(available, shape).ravel()
        offered = edges.offered(usable, shape, ends)
        ignored = edges.unused_rows(offered, ends)
        matrix = distributions.normalized("P", matrix, ignored=ignored, describe=shape.name_row)
        outcomes = Outcomes.of_matrix(matrix)
        reward = state_rewards.of_outcomes(
            given, outcomes, shape, terminal=ends, reward_on=reward_on
        )
        outcomes = edges.completed(dataclasses.replace(outcomes, reward=reward), offered, ends)
        self._define(
            outcomes,
            gamma=gamma,
            start=start,
            terminal=ends,
            states=states,
            n_actions=shape.n_actions,
        )
        self._set(
            available=check.frozen(offered), actions=None, max_episode_steps=None, layout=None
        )

    def _count_states(self, outcomes: Outcomes, n_actions: int) -> int:
        return outcomes.n_rows // n_actions

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        gamma: float,
        shape: Shape,
        *,
        available: Array | None = None,
        start: Start | None = None,
        start_law: Matrix | None = None,
        terminal: ArrayLike = (),
        max_episode_steps: int | None = None,
        layout: tuple[str, ...] | None = None,
    ) -> "MDP":
        mdp = cls.__new__(cls)
        mdp._define(
            outcomes,
            gamma=gamma,
            start=start,
            start_law=start_law,
            terminal=terminal,
            states=shape.states,
            n_actions=shape.n_actions,
        )
        mdp._set(available=check.frozen(_mask(available, shape)), actions=shape.actions)
        mdp._set(max_episode_steps=max_episode_steps, layout=layout)
        return mdp

    @classmethod
    def from_gymnasium(
        cls,
        env: "Env[Any, Any] | str | Mapping[int, object] | Sequence[object]",
        gamma: float,
        *,
        start: Start | None = None,
        **options: object,
    ) -> "MDP":
        """The model of a Gymnasium environment, of an id with `make`'s options, or of a table P.

        The table and the start law are checked against a short seeded rollout of a copy of the
        environment. `start` replaces its own law. Values are those of the task with no time limit.
        """
        found = gymnasium.read(env, options, start)
        return cls.from_outcomes(
            found.outcomes,
            gamma,
            Shape(*found.available.shape),
            available=found.available,
            start=found.start,
            terminal=found.terminal,
            max_episode_steps=found.time_limit,
            layout=found.layout,
        )

    @property
    def shape(self) -> Shape:
        return Shape(self.n_states, self.n_actions, states=self.states, actions=self.actions)

    @cached_property
    def P(self) -> Array | list[Matrix]:
        """(S, A, S); past 10^7 entries, a sparse matrix per action. Unavailable rows are zero."""
        rows = self.transition_matrix(
            self.outcomes.probability * self.available.ravel()[self.outcomes.row]
        )
        if math.prod(rows.shape) > _MOST_DENSE:
            return [
                check.frozen(rows[action :: self.n_actions]) for action in range(self.n_actions)
            ]
        return np.asarray(check.frozen(rows.toarray().reshape(*self.available.shape, -1)))

    @cached_property
    def rewards(self) -> Array:
        """(S, A): the mean reward of each action; 0 where it is unavailable."""
        totals = self.outcomes.totals(self.outcomes.probability * self.outcomes.reward)
        return np.asarray(check.frozen(totals.reshape(self.available.shape) * self.available))

    def _numbered(self, name: str, policy: Any) -> Any:
        """A list of actions' labels as their numbers."""
        if self.actions is None or np.ndim(policy) != 1:
            return policy
        chosen = np.asarray(labels.aligned(name, policy, self.states), object).tolist()
        if unknown := [action for action in chosen if action not in self.actions]:
            raise ValueError(f"{name} has {unknown[0]!r}; choose from the actions {self.actions}")
        return list(map(self.actions.index, chosen))

    def probabilities(self, name: str, policy: Policy) -> Array:
        shape = self.shape
        n = shape.n_states
        n_actions = shape.n_actions
        if isinstance(policy, str):
            check.choice(name, policy, ("uniform",))
            return np.asarray(self.available / self.available.sum(axis=1, keepdims=True))
        numbered = self._numbered(name, policy)
        given = inputs.dense(inputs.by_action(name, numbered, self.states, actions=self.actions))
        if given.shape == (n,):
            chosen = check.wholes(name, given, high=n_actions - 1)
            given = 1.0 * (chosen[:, None] == np.arange(n_actions))
        elif given.shape == (n, n_actions):
            given[self.terminal] = 1 / n_actions
            given = distributions.normalized(name, given)
        else:
            raise ValueError(
                f"{name} has shape {given.shape}; pass ({n}, {n_actions}) probabilities, ({n},) "
                "actions or 'uniform'"
            )
        if (barred := np.argwhere((given > 0) & ~self.available)).size:
            state, action = barred[0]
            raise ValueError(
                f"{name} takes {shape.name_action(action)} in {shape.name_state(state)}, where it "
                "is unavailable; give it no probability there (see `available`)"
            )
        return np.asarray(given)

    def with_policy(self, policy: Policy, behavior: Policy | None = None) -> MRP:
        """The process that evaluates `policy`, on transitions drawn under `behavior` if given.

        Each is (S, A) probabilities, (S,) actions or "uniform".
        """
        target = self.probabilities("policy", policy)
        acting = target if behavior is None else self.probabilities("behavior", behavior)
        target[self.terminal] = acting[self.terminal]
        if (uncovered := np.argwhere((target > 0) & (acting < _LEAST_COVERAGE * target))).size:
            state, action = uncovered[0]
            raise ValueError(
                f"behavior never takes {self.shape.name_action(action)} in "
                f"{self.shape.name_state(state)}, but policy does; off-policy evaluation needs "
                "coverage, so give it some probability"
            )
        return self.under(target, acting, self.start_law)

    def under(self, target: Array, acting: Array, start_law: Matrix | None) -> MRP:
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
            action=row % self.n_actions,
        )
        return MRP.from_outcomes(
            by_state,
            self.gamma,
            start_law=start_law,
            terminal=self.terminal,
            states=self.states,
            n_actions=self.n_actions,
        )

    @cached_property
    def best_actions(self) -> Array:
        best = planning.optimal_policy(self.outcomes, self.n_actions, self.gamma)
        return np.asarray(edges.first_available(self.available)[np.arange(self.n_states), best])

    @cached_property
    def optimal_values(self) -> Array:
        """V*, for each state."""
        best = np.eye(self.n_actions)[self.best_actions]
        return self.under(best, best, None).values

    @cached_property
    def optimal_q_values(self) -> Array:
        """Q*, (S, A); -inf where an action is unavailable."""
        outcomes = self.outcomes
        later = self.gamma * ~outcomes.terminated * self.optimal_values[outcomes.next_state]
        totals = outcomes.totals(outcomes.probability * (outcomes.reward + later))
        return np.asarray(
            check.frozen(np.where(self.available, totals.reshape(self.available.shape), -np.inf))
        )

    def reachable_from(self, start_law: Matrix | None) -> Array:
        # The states in which some policy can stand.
        found = np.ones(self.n_states, bool)
        if start_law is not None:
            going = ~self.outcomes.terminated
            links = self.outcomes.row[going] // self.n_actions, self.outcomes.next_state[going]
            graph = sp.csr_array((np.ones(going.sum()), links), shape=(self.n_states,) * 2)
            found = np.isfinite(hops(graph, start_law.indices))
        found[self.terminal] = False
        return found

    @cached_property
    def table(self) -> _core.Table:
        return self.outcomes.table(self.gamma)

    def optimal_policy(self) -> Array:
        """An optimal action for each state. Among ties, one that leads toward reward or an end."""
        if self.actions is None:
            return self.best_actions.copy()
        return np.asarray(np.array(self.actions)[self.best_actions])
