"""Reads rewards that are given by state, by action or by transition."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from tdlab._models.edges import Edges, Shape
from tdlab._models.outcomes import Outcomes
from tdlab._support import checks as check
from tdlab._support import inputs, labels
from tdlab._support.types import Array, Matrix

RewardOn: TypeAlias = Literal["exit", "entry"]


def is_on_entry(reward_on: object) -> bool:
    if reward_on is None:
        return False
    return check.choice("reward_on", reward_on, get_args(RewardOn)) == "entry"


def refuse_entry(reward_on: object) -> None:
    """For rewards that already belong to transitions or to actions."""
    if is_on_entry(reward_on):
        raise ValueError(
            "reward_on='entry' needs one reward for each state, but these rewards depend on the "
            "action or the transition; leave reward_on out"
        )


def read(rewards: Any, shape: Shape, *, has_actions: bool) -> Matrix:
    """A vector with one for each row of the model, or a matrix of those rows by next states."""
    n = shape.n_states
    n_actions = shape.n_actions
    if labels.is_frame(rewards) and rewards.shape == (1, n) and not has_actions:
        rewards = rewards.iloc[0]
    if has_actions:
        given = inputs.by_action(
            "rewards", rewards, shape.states, actions=shape.actions, barring=True
        )
    else:
        given = inputs.matrix("rewards", rewards, shape.states, by_state=True)
    if given.shape in ((), (n,), (n, 1), (n, n_actions), (1, n)):
        table = inputs.dense(given)
        if table.ndim == 0:
            return np.full(n * n_actions, table)
        return table.reshape(n, -1).repeat(n * n_actions // table.size, axis=1).ravel()
    if given.shape == (n * n_actions, n) and not has_actions:
        return given
    wanted = (
        f"({n}, {n_actions}), or P's shape"
        if has_actions
        else f"({n}, {n}), one for each transition"
    )
    raise ValueError(
        f"rewards has shape {given.shape}; pass ({n},), a reward for each state, or {wanted}"
    )


def of_outcomes(
    rewards: Matrix, outcomes: Outcomes | Edges, shape: Shape, terminal: Array, reward_on: object
) -> Array:
    """Each outcome's reward, from what `read` gives."""
    if rewards.ndim == 2:
        refuse_entry(reward_on)
        return np.asarray(rewards[outcomes.row, outcomes.next_state])
    table = rewards.reshape(shape.n_states, shape.n_actions)
    if reward_on is None and len(terminal):
        paid = np.where(np.isfinite(table), table, 0)[terminal].any(axis=1)
        if paid.any() and np.ptp(table[np.isfinite(table)]) > 0:
            state = shape.name_state(terminal[paid.argmax()])
            raise ValueError(
                f"rewards gives the terminal {state} a reward, so it matters when a state's "
                "reward is paid. Pass reward_on='entry' to pay it on arriving, or "
                "reward_on='exit' to pay it on leaving, which a terminal state never does"
            )
    if not is_on_entry(reward_on):
        return np.asarray(rewards[outcomes.row])
    if (table != table[:, :1]).any():
        refuse_entry(reward_on)
    return np.asarray(table[outcomes.next_state, 0])
