"""Reads rewards that are given by state."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from tdlab._models.outcomes import Outcomes
from tdlab._support import checks as check
from tdlab._support.types import Array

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


def by_state(rewards: Array, outcomes: Outcomes, terminal: Array, reward_on: object) -> Array:
    """Each outcome's reward, from a (states, actions) table."""
    terminal_pays = len(terminal) > 0 and rewards[terminal].any()
    if reward_on is None and terminal_pays and (rewards != rewards[0, 0]).any():
        state = terminal[rewards[terminal].any(axis=1).argmax()]
        raise ValueError(
            f"rewards gives the terminal state {state} a reward, so it matters when a state's "
            "reward is paid. Pass reward_on='entry' to pay it on arriving, or reward_on='exit' to "
            "pay it on leaving, which a terminal state never does"
        )
    if is_on_entry(reward_on):
        if (rewards != rewards[:, :1]).any():
            refuse_entry(reward_on)
        return np.asarray(rewards[outcomes.next_state, 0])
    return np.asarray(rewards.ravel()[outcomes.row])
