"""Checks a log's columns."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tdlab._data import numbering
from tdlab._models.outcomes import constant
from tdlab._support import checks as check
from tdlab._support.labels import is_series
from tdlab._support.types import Array

REQUIRED = ("state", "reward", "next_state")
_FLAGS = ("terminated", "truncated", "last")


def numbers(name: str, values: object, n: int, low: float = -np.inf, high: float = np.inf) -> Array:
    return _checked(name, check.floats(name, values), n, low=low, high=high)


def _checked(name: str, array: Array, n: int, low: float = -np.inf, high: float = np.inf) -> Array:
    if array.shape not in ((), (n,)):
        raise ValueError(f"{name} has shape {array.shape}; pass {n} entries, one per transition")
    outside = (array < low) | (array > high)
    if outside.any():
        check.real(f"{name}[{outside.argmax()}]", array.flat[outside.argmax()], low=low, high=high)
    return array if array.ndim else constant(array, n)


def _flags(name: str, values: object, n: int) -> Array:
    if getattr(values, "dtype", None) == np.dtype(bool) and np.shape(values) == (n,):  # type: ignore[call-overload]
        return np.asarray(values)
    return np.asarray(check.wholes(name, numbers(name, values, n), low=0, high=1) == 1)


def _on_one_index(columns: dict[str, Any]) -> dict[str, Any]:
    """Series whose rows are those of `state` in another order are put in its order."""
    if not is_series(columns["state"]) or not (index := columns["state"].index).is_unique:
        return columns

    def shuffled(column: object) -> bool:
        if not is_series(column) or len(column) != len(index) or column.index.equals(index):
            return False
        return bool(index.isin(column.index).all())

    return {name: x.loc[index] if shuffled(x) else x for name, x in columns.items()}


def _discount(column: object, gamma: float | None, n: int) -> Array:
    if column is None:
        if gamma is None:
            raise ValueError("gamma=None and the log has no discount column; give one of the two")
        return constant(check.real("gamma", gamma, low=0, high=1), n)
    discount = numbers("discount", column, n, low=0, high=1)
    if gamma is not None and not np.isin(discount, (0, check.real("gamma", gamma))).all():
        raise ValueError(
            f"gamma={gamma}, but the log has a discount column with other values; give only one"
        )
    return discount


def read(
    columns: dict[str, Any],
    gamma: float | None,
    states: Sequence[Hashable] | None,
    *,
    copy: bool = True,
) -> dict[str, Any]:
    """A Transitions' attributes. Without `copy` they may be the columns themselves."""
    if missing := [name for name in REQUIRED if name not in columns]:
        raise TypeError(f"{missing[0]} is missing; pass state, reward and next_state")
    if "probability" in columns:
        raise ValueError(
            "there is a column for probability, so this looks like a model's edges, not a log: "
            "use td.read_model. If they are the actions' chances, name it in "
            "columns={'behavior_probability': ...}; to pass it over, columns={'probability': None}"
        )
    columns = _on_one_index(columns)
    n = len(state := numbering.column("state", columns["state"]))
    terminated, truncated, last = (
        _flags(name, columns[name], n) if name in columns else np.zeros(n, bool) for name in _FLAGS
    )
    discount = _discount(columns.get("discount"), gamma, n)
    if "discount" in columns and discount.any():
        terminated = terminated | (discount == 0)
    behavior = constant(np.nan, n)
    if (name := "behavior_probability") in columns:
        behavior = numbers(name, columns[name], n, low=0, high=1)
    ratio = columns.get("ratio", 1.0)
    if (name := "target_probability") in columns and "ratio" not in columns:
        if not (behavior > 0).all():
            raise ValueError(f"{name} needs a behavior_probability above 0 in each row; add it")
        ratio = numbers(name, columns[name], n, low=0, high=1) / behavior
    numbered = numbering.number(state, columns["next_state"], terminated, states=states, copy=copy)
    reward = _checked("reward", check.floats("reward", columns["reward"], copy=copy), n)
    found = {
        "state": numbered.state,
        "next_state": numbered.next_state,
        "states": numbered.states,
        "_n_states": numbered.n_states,
        "reward": np.ascontiguousarray(reward),
        "discount": np.where(terminated, 0.0, discount) if terminated.any() else discount,
        "ratio": numbers("ratio", ratio, n, low=0),
        "behavior_probability": behavior,
        "last": terminated | truncated | last,
    }
    return {key: check.frozen(x) if isinstance(x, np.ndarray) else x for key, x in found.items()}
