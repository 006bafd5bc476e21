"""Checks a log's columns and numbers its states."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tdlab._models.outcomes import constant
from tdlab._support import checks as check
from tdlab._support.labels import is_series
from tdlab._support.types import Array

REQUIRED = ("state", "reward", "next_state")
FLAGS = ("terminated", "truncated", "last")
NAMES = (*REQUIRED, "discount", "ratio", "behavior_probability", *FLAGS)
# Passing over one of these would silently lose the episodes or the ratios.
_MISTAKEN = {"done": "terminated", "terminal": "terminated", "rho": "ratio"}
_LARGEST_NUMBER = 2**24  # larger integers are identifiers, not rows of a table


def column_name(header: object) -> str:
    """Letter case, spaces and hyphens do not count."""
    squeezed = re.sub(r"[\s_-]", "", str(header)).lower()
    return next((name for name in NAMES if name.replace("_", "") == squeezed), squeezed)


def places(headers: Sequence[object]) -> dict[str, int]:
    """Where each known column stands."""
    names = list(map(column_name, headers))
    for name in NAMES:
        if names.count(name) > 1 or (name in REQUIRED and name not in names):
            raise ValueError(
                f"the log has {names.count(name)} columns named {name!r} among {list(headers)}; "
                "it needs one each of state, reward and next_state"
            )
    for name, meant in _MISTAKEN.items():
        if name in names and meant not in names and "discount" not in names:
            raise ValueError(
                f"the log has a column {name!r} but none named {meant!r}; rename it if that is "
                "what it holds (a time limit goes in 'truncated'), or else drop it"
            )
    return {name: names.index(name) for name in NAMES if name in names}


def of_frame(frame: Any) -> dict[str, Any]:
    return {name: frame.iloc[:, place] for name, place in places(list(frame.columns)).items()}


def numbers(name: str, values: object, n: int, low: float = -np.inf, high: float = np.inf) -> Array:
    array = check.floats(name, values)
    if array.shape not in ((), (n,)):
        raise ValueError(f"{name} has shape {array.shape}; pass {n} entries, one per transition")
    outside = (array < low) | (array > high)
    if outside.any():
        check.real(f"{name}[{outside.argmax()}]", array.flat[outside.argmax()], low, high)
    return array if array.ndim else constant(array, n)


def _flags(name: str, values: object, n: int) -> Array:
    if isinstance(values, np.ndarray) and values.dtype == bool and values.shape == (n,):
        return values
    return np.asarray(check.wholes(name, numbers(name, values, n), 0, 1) == 1)


def _labels(name: str, values: object) -> Array:
    if isinstance(values, list | tuple) and not all(isinstance(x, int | float) for x in values):
        return np.fromiter(values, object, len(values))  # tuples and mixed types stay whole
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}; pass one label or number per transition")
    return array


def _listed(states: Any) -> tuple[Hashable, ...]:
    if np.iterable(states):
        labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
        if all(isinstance(label, Hashable) for label in labels):
            return labels
    raise TypeError(f"states={check.show(states)}; pass a list with one label for each state")


def _number_states(
    state: Array, next_state: Array, terminated: Array, states: Sequence[Hashable] | None
) -> dict[str, Any]:
    n = len(state)
    both = [state, next_state]
    numbered = states is None and all(x.dtype.kind in "iu" and x.size for x in both)
    if numbered and all(x.min() >= 0 and x.max() < _LARGEST_NUMBER for x in both):
        return {"state": state.astype(np.int64), "next_state": next_state.astype(np.int64)}
    import pandas as pd

    alike = state.dtype.kind == next_state.dtype.kind
    codes, found = pd.factorize(np.concatenate(both, dtype=None if alike else object))
    # Nothing is read from the state after a termination, so it may be left out.
    codes[n:] = np.where((codes[n:] < 0) & terminated, codes[:n], codes[n:])
    if (codes < 0).any():
        column, row = divmod(int(codes.argmin()), n)
        raise ValueError(
            f"{REQUIRED[2 * column]}[{row}] is missing (NaN); give every state a label"
        )
    seen = [x.item() if isinstance(x, np.generic) else x for x in found.tolist()]
    seen = [int(x) if isinstance(x, float) and x.is_integer() else x for x in seen]
    if states is None:
        if all(type(x) is int and 0 <= x < _LARGEST_NUMBER for x in seen):
            states = range(max(seen, default=-1) + 1)
        else:
            states = sorted(
                seen, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x))
            )
    labels = states if isinstance(states, range) else _listed(states)
    place = {label: index for index, label in enumerate(labels)}
    if len(place) < len(labels) or (unknown := [x for x in seen if x not in place]):
        problem = "repeats a label" if len(place) < len(labels) else f"lacks {unknown[0]!r}"
        raise ValueError(f"states={check.show(states)} {problem}; list each state of the log once")
    codes = np.array([place[x] for x in seen], np.int64)[codes]
    named = None if tuple(labels) == tuple(range(len(labels))) else tuple(labels)
    return {"state": codes[:n], "next_state": codes[n:], "states": named, "_n_states": len(labels)}


def _on_one_index(columns: dict[str, Any]) -> dict[str, Any]:
    """Series whose rows are those of `state` in another order are put in its order."""
    if not is_series(columns["state"]) or not (index := columns["state"].index).is_unique:
        return columns

    def shuffled(column: object) -> bool:
        if not is_series(column) or len(column) != len(index) or column.index.equals(index):
            return False
        return bool(index.isin(column.index).all())

    return {name: x.loc[index] if shuffled(x) else x for name, x in columns.items()}


def read(
    columns: dict[str, Any], gamma: float | None, states: Sequence[Hashable] | None
) -> dict[str, Any]:
    """A Transitions' attributes."""
    if missing := [name for name in REQUIRED if name not in columns]:
        raise TypeError(f"{missing[0]} is missing; pass state, reward and next_state")
    columns = _on_one_index(columns)
    state, next_state = (_labels(name, columns[name]) for name in ("state", "next_state"))
    n = len(state)
    if len(next_state) != n:
        raise ValueError(f"next_state has {len(next_state)} entries and state {n}; make them equal")
    if (gamma is None) == ("discount" not in columns):
        raise ValueError(
            f"gamma={gamma} and the log has {'no' if gamma is None else 'a'} discount column; "
            "give exactly one of the two"
        )
    terminated, truncated, last = (
        _flags(name, columns[name], n) if name in columns else np.zeros(n, bool) for name in FLAGS
    )
    discount = numbers(
        "discount",
        columns["discount"] if gamma is None else check.real("gamma", gamma, 0, 1),
        n,
        0,
        1,
    )
    if gamma is None and discount.any():
        terminated = terminated | (discount == 0)
    found = {
        "reward": np.ascontiguousarray(numbers("reward", columns["reward"], n)),
        "discount": np.where(terminated, 0.0, discount) if terminated.any() else discount,
        "ratio": numbers("ratio", columns.get("ratio", 1.0), n, 0),
        "behavior_probability": constant(np.nan, n),
        "last": terminated | truncated | last,
        "states": None,
        **_number_states(state, next_state, terminated, states),
    }
    if (name := "behavior_probability") in columns:
        found[name] = numbers(name, columns[name], n, 0, 1)
    return {key: check.frozen(x) if isinstance(x, np.ndarray) else x for key, x in found.items()}
