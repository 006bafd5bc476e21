"""Reads the model of one of Gymnasium's tabular environments."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab._models.outcomes import Outcomes
from tdlab._numerics.graphs import hops
from tdlab._support import checks as check
from tdlab._support import distributions
from tdlab._support.optional import extra
from tdlab._support.types import Array

# Wrappers that leave states, actions and rewards alone.
_HARMLESS = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}


def _unwrapped(env: Any, options: dict[str, Any]) -> Any:
    gymnasium = extra("gymnasium", "gymnasium")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env, **options)
        except gymnasium.error.Error as error:
            raise ValueError(f"env={env!r} cannot be made: {error}") from None
    elif options:
        raise TypeError(f"the options {list(options)} need env to be an id; set them on env itself")
    check.instance("env", env, gymnasium.Env, "a Gymnasium environment or its id")
    while isinstance(env, gymnasium.Wrapper):
        kind = type(env)
        if kind.__name__ not in _HARMLESS and kind.step is not gymnasium.Wrapper.step:
            raise ValueError(
                f"env has the wrapper {kind.__name__}, which may change rewards, actions or "
                "observations behind its P; pass env.unwrapped for the task without it"
            )
        env = env.env
    if not hasattr(env, "P"):
        raise ValueError(
            f"env {env} has no transition table P; use a tabular one such as FrozenLake-v1, or "
            "log its transitions and call td.fit"
        )
    if getattr(env, "fickle_passenger", False):
        raise ValueError("env has fickle_passenger=True, which its P leaves out; set it to False")
    return env


def read(env: Any, options: dict[str, Any]) -> tuple[Outcomes, int, Any, Array]:
    """The outcomes, the number of actions, the start law and the terminal states."""
    env = _unwrapped(env, options)
    n = len(env.P)
    n_actions = len(env.P[0])
    listed = [
        (s * n_actions + a, *outcome)
        for s in range(n)
        for a in range(n_actions)
        for outcome in env.P[s][a]
    ]
    row, probability, following, reward, terminated = check.floats("env.P", listed).T
    row = row.astype(np.int64)
    following = check.wholes("a next state in env.P", following, 0, n - 1)
    offsets = np.append(0, np.bincount(row, minlength=n * n_actions).cumsum())
    rows = sp.csr_array((probability.copy(), following.copy(), offsets), shape=(n * n_actions, n))
    probability = distributions.normalized("env.P", rows).data
    outcomes = Outcomes.of(
        n * n_actions, row, probability, following, reward=reward, terminated=terminated
    )

    # Termination belongs to the outcome. A state is terminal only if no live state enters it
    # without ending: Taxi's goal states lead to each other, but only after the episode is over.
    start = getattr(env, "initial_state_distrib", None)
    going = ~outcomes.terminated
    ended = np.unique(outcomes.next_state[outcomes.terminated])
    if start is None:
        return outcomes, n_actions, None, np.setdiff1d(ended, outcomes.next_state[going])
    edges = outcomes.row[going] // n_actions, outcomes.next_state[going]
    graph = sp.csr_array((np.ones(going.sum()), edges), shape=(n, n))
    live = np.isfinite(hops(graph, np.flatnonzero(start)))
    return outcomes, n_actions, start, ended[~live[ended]]
