"""Reads a model from a matrix or from a list of edges."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tdlab._data import array_files, headers, numbering, records, tables
from tdlab._data import columns as log_columns
from tdlab._data.headers import Columns
from tdlab._models import edges
from tdlab._models import rewards as given_rewards
from tdlab._models.mdp import MDP, Order, is_stacked
from tdlab._models.mrp import MRP
from tdlab._models.rewards import RewardOn
from tdlab._support import checks as check
from tdlab._support import labels
from tdlab._support.types import Array, FilePath, Labels, MatrixLike, Start, States

_REQUIRED = ("state", "next_state", "probability")


def read_source(source: object, columns: Columns) -> Any:
    """An edge list's columns by role, or a matrix."""
    if isinstance(source, pd.DataFrame):
        if headers.names_states(list(source.columns), columns):
            return records.read(source, columns, _REQUIRED, from_file=False)
        unlabelled = labels.is_unlabelled(source.index)
        return array_files.with_row_labels(source, square=True) if unlabelled else source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"source is {check.show(source)}; pass a path or a DataFrame, or use td.MRP or td.MDP"
        )
    if not array_files.is_binary(Path(source)):
        with tables.opened(source) as text:
            if (table := records.table_of(text, columns)) is not None:
                return records.read(table, columns, _REQUIRED, from_file=True)
    return array_files.read_array(Path(source))


def _in_use(numbered: numbering.Numbered) -> numbering.Numbered:
    """A number that no edge mentions is no state."""
    used = np.zeros(numbered.n_states, bool)
    used[numbered.state] = used[numbered.next_state] = True
    if used.all():
        return numbered
    place = used.cumsum() - 1
    names = tuple(np.flatnonzero(used).tolist())
    return numbering.Numbered(
        place[numbered.state], place[numbered.next_state], states=names, n_states=len(names)
    )


def _actions(column: Any, n_edges: int) -> tuple[Array, Labels, int]:
    if column is None:
        return np.zeros(n_edges, np.int64), None, 1
    codes, seen = numbering.coded("action", column)
    if (codes < 0).any():
        raise ValueError(f"action[{codes.argmin()}] is missing (NaN); give it a label")
    names = labels.in_order(seen)
    numbers = np.array([names.index(name) for name in seen])[codes]
    return numbers, None if names == list(range(len(names))) else tuple(names), len(names)


def _from_edges(
    found: dict[str, Any],
    gamma: float,
    *,
    rewards: Any,
    start: Start | None,
    terminal: States | None,
    reward_on: RewardOn | None,
) -> MRP | MDP:
    if ("reward" in found) == (rewards is not None):
        have = "a reward column, and rewards= is given" if "reward" in found else "no reward column"
        raise ValueError(f"the edges have {have}; give the rewards in exactly one of the two ways")
    if role := min({"discount", "ratio"} & found.keys(), default=None):
        raise ValueError(f"a model's edges have no {role}; pass columns={{{role!r}: None}}")
    n_edges = len(found["state"])
    if not n_edges:
        raise ValueError("there are no edges; list some")
    terminated = np.array(found.get("terminated", np.zeros(n_edges, bool)))
    numbered = _in_use(
        numbering.number(found["state"], found["next_state"], terminated, states=None)
    )
    action, actions, n_actions = _actions(found.get("action"), n_edges)
    n = numbered.n_states
    states = numbered.states
    ends = labels.state_indices("terminal", terminal, n, labels=states)
    if terminated.any():
        live = np.append(numbered.state, numbered.next_state[~terminated])
        ends = np.union1d(ends, np.flatnonzero(np.bincount(live, minlength=n) == 0))
    listed = edges.Edges(
        row=numbered.state * n_actions + action if n_actions > 1 else numbered.state,
        probability=log_columns.numbers("probability", found["probability"], n_edges),
        next_state=numbered.next_state,
        reward=check.floats("reward", found.get("reward", np.zeros(n_edges)), barring=True),
        terminated=terminated,
    )
    shape = edges.Shape(n, n_actions, states=states, actions=actions)
    if rewards is None:
        given_rewards.refuse_entry(reward_on)
    else:
        table = given_rewards.read(rewards, shape, has_actions="action" in found)
        reward = given_rewards.of_outcomes(table, listed, shape, terminal=ends, reward_on=reward_on)
        listed = listed._replace(reward=reward)
    outcomes, available = edges.outcomes_of("probability", listed, shape, terminal=ends)
    if "action" in found:
        return MDP.from_outcomes(
            outcomes, gamma, shape, available=available, start=start, terminal=ends
        )
    return MRP.from_outcomes(outcomes, gamma, start=start, terminal=ends, states=states)


def _shape(source: Any) -> tuple[int, ...]:
    if isinstance(source, list) and source:
        return len(source), *_shape(source[0])
    return getattr(source, "shape", ())


def count_states(source: Any) -> int:
    if isinstance(source, dict):
        return len({*pd.unique(source["state"]), *pd.unique(source["next_state"])})
    matrices = source if isinstance(source, list) else [source]
    return len(labels.of_states(*matrices) or ()) or [0, *_shape(source)][-1]


def model_of(source: Any, gamma: float, *, order: Order | None = None, **given: Any) -> MRP | MDP:
    """From what `read_source` gives, or from arrays."""
    shape = _shape(source)
    labelled = isinstance(source, pd.DataFrame) and not labels.is_unlabelled(source.index)
    has_actions = len(shape) == 3 or (is_stacked(shape) and not labelled)
    if not has_actions and (order or "available" in given):
        raise ValueError("order and available need a matrix with actions; leave them out")
    if isinstance(source, dict):
        return _from_edges(source, gamma, **given)
    if (rewards := given.pop("rewards")) is None:
        raise ValueError("rewards=None, but a matrix holds only probabilities; pass rewards")
    if has_actions:
        return MDP(source, rewards, gamma, order=order, **given)
    return MRP(source, rewards, gamma, **given)


def read_model(
    source: FilePath | pd.DataFrame,
    gamma: float,
    *,
    rewards: MatrixLike | None = None,
    start: Start | None = None,
    terminal: States | None = None,
    columns: Columns | None = None,
    reward_on: RewardOn | None = None,
    order: Order | None = None,
) -> MRP | MDP:
    """An MRP, or an MDP if there are actions, from a file or a DataFrame.

    `source` is a matrix, with or without labels, or a list of edges: state, next_state,
    probability, and optionally action, reward and terminated. `columns` names any column whose
    header is not a usual one, as in `{"probability": "share"}`; None says that there is none.
    The other arguments are those of `MRP` and `MDP`.
    """
    found = read_source(source, headers.checked(columns))
    return model_of(
        found,
        gamma,
        rewards=rewards,
        start=start,
        terminal=terminal,
        reward_on=reward_on,
        order=order,
    )
