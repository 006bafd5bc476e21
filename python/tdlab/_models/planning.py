"""Finds an optimal policy: sweeps of value iteration, and between them exact evaluations.

Sweeps carry a distant reward across the model, and keep each value accurate relative to its own
size. Evaluations make up for a gamma near 1, where sweeps alone would take too long.
"""

import dataclasses

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from tdlab import _core
from tdlab._models.dynamics import Dynamics
from tdlab._models.outcomes import Outcomes
from tdlab._support.types import Array

_FIRST_SWEEPS = 64  # about as costly as one evaluation
_MOST_SHIFTED_GAMMA = 0.999  # a shift adds a reward of size 1 / (1 - gamma), and so its rounding
_SAMPLED_REWARDS = 1000  # enough for their median to be the reward that most outcomes pay


def _without_usual_reward(outcomes: Outcomes, gamma: float) -> Outcomes:
    """With -1 a step, distant values differ only beyond their last digit. Less the constant
    -1 / (1 - gamma), which changes no choice, they are tiny numbers that differ plainly.
    """
    usual = np.median(outcomes.reward[:: 1 + len(outcomes.reward) // _SAMPLED_REWARDS])
    if gamma > _MOST_SHIFTED_GAMMA or np.mean(outcomes.reward == usual) < 0.5:
        return outcomes
    paid = np.where(outcomes.terminated, usual / (1 - gamma), usual)
    return dataclasses.replace(outcomes, reward=outcomes.reward - paid)


def _goals(outcomes: Outcomes, state: Array, gamma: float) -> Array:
    """The outcomes to head for at first. Undiscounted values are finite only if episodes end."""
    if gamma < 1 and (outcomes.reward > 0).any():
        return np.asarray(outcomes.reward > 0)
    active = (outcomes.next_state != state) | (outcomes.reward != 0)
    return np.asarray(outcomes.terminated | (np.bincount(state, active) == 0)[state])


def _toward_goals(outcomes: Outcomes, n_actions: int, gamma: float) -> tuple[Array, Array]:
    """A policy that takes the likeliest short way to a goal, and each state's distance from one."""
    n = outcomes.n_rows // n_actions
    state = outcomes.row // n_actions
    goals = _goals(outcomes, state, gamma)
    if np.bincount(state, goals).all():
        left = 1.0 * ~goals
    else:
        following = np.where(goals, n, outcomes.next_state)
        length = 1 - np.log(outcomes.probability)
        # Built by columns, the graph keeps parallel edges apart, and runs backwards.
        offsets = np.append(outcomes.offsets[::n_actions], len(state))
        backwards = sp.csc_array((length, following, offsets), shape=(n + 1, n + 1)).tocsr()
        left = length + csgraph.dijkstra(backwards, indices=n)[following]
    by_action = np.minimum.reduceat(left, outcomes.offsets[:-1]).reshape(n, n_actions)
    return by_action.argmin(axis=1), by_action.min(axis=1)


def _values(outcomes: Outcomes, n_actions: int, gamma: float, policy: Array) -> Array:
    state, action = np.divmod(outcomes.row, n_actions)
    taken = Outcomes.of(
        len(policy),
        row=state,
        probability=outcomes.probability * (policy[state] == action),
        next_state=outcomes.next_state,
        reward=outcomes.reward,
        terminated=outcomes.terminated,
    )
    rewards = taken.totals(taken.probability * taken.reward)
    return Dynamics(taken, taken.probability).total(gamma, rewards)


def optimal_policy(outcomes: Outcomes, n_actions: int, gamma: float) -> Array:
    outcomes = _without_usual_reward(outcomes, gamma)
    policy, distance = _toward_goals(outcomes, n_actions, gamma)
    planner = _core.Planner(
        offsets=outcomes.offsets,
        next_state=outcomes.next_state.view(np.uint32),
        reach=gamma * outcomes.probability * ~outcomes.terminated,
        reward=outcomes.totals(outcomes.probability * outcomes.reward),
        order=np.argsort(distance, kind="stable"),
    )
    values = np.zeros(len(policy))
    if gamma == 1:
        values = _values(outcomes, n_actions, gamma, policy=policy)
    evaluated: set[bytes] = set()
    sweeps = _FIRST_SWEEPS
    while not planner.improve(values=values, policy=policy, sweeps=sweeps):
        if policy.tobytes() in evaluated:
            break
        evaluated.add(policy.tobytes())
        values = _values(outcomes, n_actions, gamma, policy=policy)
        sweeps += sweeps // 2
    return policy
