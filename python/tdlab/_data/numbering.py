"""Numbers the states of a log or of an edge list."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdlab._support import checks as check
from tdlab._support.labels import in_order
from tdlab._support.types import Array, Labels

_ALWAYS_NUMBERS = 1024  # whole numbers below it are rows of a table, however few are used
_LEAST_USED = 1 / 4  # and so are larger ones if this share is; else they are identifiers
_NO_STATE = {"-1", "-", "na", "n/a", "#n/a", "nan", "none", "null", "<na>"}


class Numbered(NamedTuple):
    state: Array
    next_state: Array
    states: Labels
    n_states: int


def column(name: str, values: Any) -> Any:
    if isinstance(values, list | tuple) and not all(isinstance(x, int | float) for x in values):
        return np.fromiter(values, object, len(values))  # tuples and mixed types stay whole
    array = values if str(getattr(values, "dtype", "")) == "category" else np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}; pass one label or number per transition")
    return array.astype(array.dtype.newbyteorder("=")) if array.dtype.str[0] == ">" else array


def _listed(states: Any) -> tuple[Hashable, ...]:
    if np.iterable(states):
        labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
        if all(isinstance(label, Hashable) for label in labels):
            return labels
    raise TypeError(f"states={check.show(states)}; pass a list with one label for each state")


def factorized(values: Any) -> tuple[Array, Any]:
    """Each entry's place among the distinct ones, or -1 where it is missing."""
    import pandas as pd

    if str(values.dtype) != "category":
        return pd.factorize(values)
    given = pd.Categorical(values)  # its narrow codes spare a pass through a hash table
    used = np.zeros(len(given.categories) + 1, bool)
    used[given.codes] = True
    if used[:-1].all():
        return given.codes, given.categories
    places = np.append(used[:-1].cumsum() - 1, -1).astype(given.codes.dtype)
    return places[given.codes], given.categories[used[:-1]]


def coded(name: str, values: Any) -> tuple[Array, list[Any]]:
    """`factorized`, with the distinct entries as plain labels."""
    try:
        codes, found = factorized(values)
    except TypeError:
        raise ValueError(
            f"{name} holds lists or arrays; make each a number, text or a tuple"
        ) from None
    seen = [x.item() if isinstance(x, np.generic) else x for x in found.tolist()]
    return codes, [int(x) if isinstance(x, float) and x.is_integer() else x for x in seen]


def _as_numbers(state: Any, next_state: Any, terminated: Array, copy: bool) -> Numbered | None:
    """The quick way, for columns that are rows of a table already."""
    if not len(state) or state.dtype.kind not in "iuf" or next_state.dtype.kind not in "iuf":
        return None
    if not next_state.min() >= 0:
        next_state = np.where(terminated & ~(np.abs(next_state + 1) > 0), state, next_state)
    both = state, next_state
    limit = max(_ALWAYS_NUMBERS, 2 * len(state) / _LEAST_USED)
    if not all(x.min() >= 0 and x.max() < limit for x in both):
        return None
    first, second = (x.astype(np.int64, order="C", copy=copy) for x in both)
    if any(
        x.dtype.kind == "f" and (x != y).any() for x, y in ((state, first), (next_state, second))
    ):
        return None
    n_states = int(max(first.max(), second.max())) + 1
    if n_states > _ALWAYS_NUMBERS:
        used = np.zeros(n_states, bool)
        used[first] = used[second] = True
        if used.mean() < _LEAST_USED:
            return None
    return Numbered(first, second, states=None, n_states=n_states)


def _stands_for_none(label: object, real: set[Any]) -> bool:
    return str(label).lower() in _NO_STATE and label not in real


def _own_labels(seen: Collection[Any]) -> tuple[Hashable, ...]:
    """Whole numbers are rows of a table, with the gaps filled, unless they are far between."""
    if all(type(x) is int and x >= 0 for x in seen):
        n = max(seen, default=-1) + 1
        if n <= max(_ALWAYS_NUMBERS, len(seen) / _LEAST_USED):
            return tuple(range(n))
    return tuple(in_order(seen))


def number(
    state: object,
    next_state: object,
    terminated: Array,
    states: Sequence[Hashable] | None,
    *,
    copy: bool = True,
) -> Numbered:
    """After a termination the next state is never read, so it may be missing, NA or -1."""
    columns = column("state", state), column("next_state", next_state)
    if len(columns[0]) != len(columns[1]):
        raise ValueError(
            f"next_state has {len(columns[1])} entries and state {len(columns[0])}; make them equal"
        )
    if states is None and (quick := _as_numbers(*columns, terminated, copy=copy)):
        return quick
    first, left = coded("state", columns[0])
    second, entered = coded("next_state", columns[1])
    given = None if states is None else _listed(states)
    real = {*left, *(given or ())}
    for code, label in enumerate(entered):
        if _stands_for_none(label, real) and terminated[second == code].all():
            second = np.where(second == code, -1, second)
            entered[code] = left[0] if left else label
    for name, missing in ("state", first < 0), ("next_state", (second < 0) & ~terminated):
        if missing.any():
            raise ValueError(f"{name}[{missing.argmax()}] is missing (NaN); give it a label")
    seen = dict.fromkeys([*left, *entered])
    labels = _own_labels(seen) if given is None else given
    place = {label: index for index, label in enumerate(labels)}
    if len(place) < len(labels) or (unknown := [x for x in seen if x not in place]):
        problem = "repeats a label" if len(place) < len(labels) else f"lacks {unknown[0]!r}"
        raise ValueError(f"states={check.show(states)} {problem}; list each state of the log once")
    first = np.array([place[x] for x in left], np.int64)[first]
    missing = second < 0
    second = np.array([*(place[x] for x in entered), 0])[second]
    second[missing] = first[missing]
    named = None if labels == tuple(range(len(labels))) else labels
    return Numbered(first, second, states=named, n_states=len(labels))
