"""Turns listed edges into outcomes, and deals with actions that some states do not offer."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tdlab._models.outcomes import Outcomes, in_rows
from tdlab._support import distributions
from tdlab._support.types import Array, Labels


class Shape(NamedTuple):
    n_states: int
    n_actions: int = 1
    states: Labels = None
    actions: Labels = None

    def name_state(self, state: int) -> str:
        return f"state {self.states[state] if self.states else int(state)!r}"

    def name_action(self, action: int) -> str:
        return f"action {self.actions[action] if self.actions else int(action)!r}"

    def name_row(self, row: int) -> str:
        state, action = divmod(row, self.n_actions)
        name = f"the row of {self.name_state(state)}"
        return f"{name}, {self.name_action(action)}" if self.n_actions > 1 else name


class Edges(NamedTuple):
    row: Array  # state * n_actions + action
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array


def offered(usable: Array, shape: Shape, terminal: Array) -> Array:
    """The (S, A) mask of available actions, from each row's flag."""
    available = usable.reshape(shape.n_states, shape.n_actions).copy()
    available[terminal] = True
    if (stuck := np.flatnonzero(~available.any(axis=1))).size:
        what = "no available action" if shape.n_actions > 1 else "no way out"
        raise ValueError(
            f"{shape.name_state(stuck[0])} has {what}: its rows are all zero, missing or barred. "
            "Say where it leads, or if episodes end there, list it in `terminal`"
        )
    return available


def unused_rows(available: Array, terminal: Array) -> Array:
    unused = ~available
    unused[terminal] = True
    return np.flatnonzero(unused)


def first_available(available: Array) -> Array:
    """For each state and action, itself or else the first that is available."""
    return np.where(available, np.arange(available.shape[1]), available.argmax(axis=1)[:, None])


def completed(outcomes: Outcomes, available: Array, terminal: Array) -> Outcomes:
    """An unavailable action's row becomes a copy of an available one's, which adds no choice."""
    n_states, n_actions = available.shape
    outcomes = outcomes.ending_at(terminal, n_actions)
    if available.all():
        return outcomes
    return outcomes.of_rows(
        (first_available(available) + n_actions * np.arange(n_states)[:, None]).ravel()
    )


def outcomes_of(name: str, edges: Edges, shape: Shape, terminal: Array) -> tuple[Outcomes, Array]:
    """Checks the probabilities. Also gives the mask of available actions."""
    n_rows = shape.n_states * shape.n_actions
    order = in_rows(edges.row, edges.probability)
    row, probability, next_state, reward, terminated = (column[order] for column in edges)
    counts = np.bincount(row, minlength=n_rows)
    usable = counts > 0
    usable[row[reward == -np.inf]] = False
    available = offered(usable, shape, terminal)
    parts = probability, next_state, np.append(0, counts.cumsum())
    rows = sp.csr_array(parts, shape=(n_rows, shape.n_states))
    ignored = unused_rows(available, terminal)
    distributions.normalized(name, rows, ignored=ignored, describe=shape.name_row)
    outcomes = dataclasses.replace(Outcomes.of_matrix(rows), reward=reward, terminated=terminated)
    return completed(outcomes, available, terminal), available
