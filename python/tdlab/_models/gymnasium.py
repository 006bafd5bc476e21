"""Reads the model of a Gymnasium environment that has a table P."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from tdlab._models import edges, rollouts
from tdlab._models.outcomes import Outcomes
from tdlab._numerics.graphs import hops
from tdlab._support import checks as check
from tdlab._support import distributions
from tdlab._support.optional import extra
from tdlab._support.types import Array

# Far past any real table; they keep a stray number from overflowing the rows' arithmetic.
_LARGEST_STATE = 2**28
_MOST_ACTIONS = 2**20


class Environment(NamedTuple):
    outcomes: Outcomes
    available: Array
    start: Any
    terminal: Array
    time_limit: int | None
    layout: tuple[str, ...] | None


def _made(env: Any, options: dict[str, Any]) -> Any:
    gymnasium = extra("gymnasium", "gymnasium")
    if isinstance(env, str):
        try:
            return gymnasium.make(env, **options)
        except gymnasium.error.Error as error:
            raise ValueError(f"env={env!r} cannot be made: {error}") from None
    return check.instance(
        "env", env, gymnasium.Env, remedy="a Gymnasium environment, its id or its P"
    )


def _attribute(env: Any, *names: str) -> Any:
    """The outermost that a wrapper or the environment has."""
    while env is not None:
        if found := [x for name in names if (x := getattr(env, name, None)) is not None]:
            return found[0]
        env = getattr(env, "env", None)
    return None


def _entries(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _edges(P: Any, n_actions: int | None) -> tuple[edges.Edges, edges.Shape]:
    try:
        listed = [
            (state, action, probability, following, reward, terminated)
            for state, actions in _entries(P)
            for action, outcomes in _entries(actions)
            for probability, following, reward, terminated in outcomes
        ]
    except (TypeError, ValueError):
        listed = []
    if not listed:
        raise ValueError(
            f"P is {check.show(P)}; make P[state][action] a list of (probability, next state, "
            "reward, terminated)"
        )
    state, action, probability, following, reward, terminated = check.floats("P", listed).T
    state = check.wholes("a state in P", state, high=_LARGEST_STATE)
    following = check.wholes("a next state in P", following, high=_LARGEST_STATE)
    action = check.wholes("an action in P", action, high=(n_actions or _MOST_ACTIONS) - 1)
    n_states = max(len(P), state.max() + 1, following.max() + 1)
    shape = edges.Shape(int(n_states), n_actions or int(action.max()) + 1)
    check.memory("P", 100 * shape.n_states * shape.n_actions, "number its states from 0")
    row = state * shape.n_actions + action
    found = edges.Edges(row, probability, following, reward=reward, terminated=terminated != 0)
    return found, shape


def _terminal(listed: edges.Edges, shape: edges.Shape, start: Any) -> Array:
    """Termination belongs to the outcome. A state is terminal only if no run can stand in it:
    Taxi's goal states lead to each other, but only after the episode is over.
    """
    n = shape.n_states
    possible = listed.probability > 0
    state = listed.row // shape.n_actions
    going = possible & ~listed.terminated
    if start is None:  # it could be any state that does something
        live = np.bincount(state, going | (possible & (listed.reward != 0)), n) > 0
        live[listed.next_state[going]] = True
    else:
        links = state[going], listed.next_state[going]
        graph = sp.csr_array((np.ones(going.sum()), links), shape=(n, n))
        live = np.isfinite(hops(graph, distributions.start_law(start, n, None).indices))
    ends = np.bincount(listed.next_state, possible & listed.terminated, n) > 0
    return np.flatnonzero((ends | (np.bincount(state, possible, n) == 0)) & ~live)


def _layout(env: Any, n_states: int) -> tuple[str, ...] | None:
    """The map of FrozenLake or CliffWalking. Other grids may number their actions in any way."""
    toy_text = extra("gymnasium.envs.toy_text", "gymnasium")
    inner = env.unwrapped
    if isinstance(inner, toy_text.FrozenLakeEnv):
        cells = inner.desc.astype(str)
    elif isinstance(inner, toy_text.CliffWalkingEnv):
        cells = np.full(inner.shape, ".")
        cells.flat[inner.start_state_index] = "S"
        cells[-1, -1] = "G"
    else:
        return None
    return tuple(map("".join, cells)) if cells.size == n_states else None


def read(env: Any, options: dict[str, Any], start: Any) -> Environment:
    if options and not isinstance(env, str):
        raise TypeError(f"the options {list(options)} need env to be an id; set them on env itself")
    if isinstance(env, Mapping | list | tuple):
        listed, shape = _edges(env, None)
        time_limit = None
        layout = None
    else:
        env = _made(env, options)
        if (P := _attribute(env, "P")) is None:
            raise ValueError(
                f"env {env} has no transition table P; use a tabular one such as FrozenLake-v1, or "
                "log its transitions and call td.fit"
            )
        n_actions = getattr(getattr(env, "action_space", None), "n", None)
        listed, shape = _edges(P, None if n_actions is None else int(n_actions))
        law = _attribute(env, "initial_state_distrib", "isd")
        trial = rollouts.Trial(env, listed, shape)
        start = trial.start_law(law) if start is None else start
        trial.check_steps()
        time_limit = _attribute(env, "_max_episode_steps")
        layout = _layout(env, shape.n_states)
    terminal = _terminal(listed, shape, start)
    outcomes, available = edges.outcomes_of("P", listed, shape, terminal=terminal)
    return Environment(
        outcomes, available, start=start, terminal=terminal, time_limit=time_limit, layout=layout
    )
