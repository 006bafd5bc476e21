"""Matches users' labelled inputs to states, actions and features."""

import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array, Labels

if TYPE_CHECKING:
    import pandas as pd


def _is_instance(value: object, module: str, kind: str) -> bool:
    """Imports nothing: until its module is loaded, no value can be of that kind."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def is_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    return _is_instance(value, "pandas", "DataFrame")


def is_series(value: object) -> "TypeGuard[pd.Series]":
    return _is_instance(value, "pandas", "Series")


def key(label: object) -> str:
    """1, 1.0 and "1" name the same state, as they would in a CSV header."""
    return str(label).removesuffix(".0")


def of_columns(matrix: object) -> Labels:
    return tuple(matrix.columns.tolist()) if is_frame(matrix) else None


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Numbers by size, and then the rest as text."""
    return sorted(labels, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x)))


def is_unlabelled(axis: object) -> bool:
    """Whether it is the axis that pandas makes up."""
    if not _is_instance(axis, "pandas", "Index"):
        return True
    index: Any = axis
    made_up = type(index).__name__ == "RangeIndex" and index.name is None
    return made_up and (index.start, index.step) == (0, 1)


def _keys(labels: Iterable[object]) -> list[str]:
    return list(map(key, labels))


def _spelled_as(rows: list[Any], columns: list[Any]) -> list[Any]:
    """A column that differs from just one row, in letter case or spaces alone, is that row's."""
    taken = set(_keys(columns))
    twins = defaultdict(list)
    for label in rows:
        if key(label) not in taken:
            twins[key(label).strip().casefold()].append(label)
    exact = set(_keys(rows))
    found = [[] if key(x) in exact else twins[key(x).strip().casefold()] for x in columns]
    return [own[0] if len(own) == 1 else x for x, own in zip(columns, found, strict=True)]


def _state_axes(matrix: "pd.DataFrame") -> tuple[list[Any], list[Any]]:
    """The state of each row and of each column. Axes that share no label go by position."""
    rows = set(_keys(matrix.index))
    header = _spelled_as(matrix.index.tolist(), matrix.columns.tolist())
    columns = set(_keys(header))
    rows_count = not is_unlabelled(matrix.index) or rows <= columns
    columns_count = not is_unlabelled(matrix.columns) or columns <= rows
    if rows & columns and rows_count and columns_count:
        return matrix.index.tolist(), header
    if matrix.shape[0] != matrix.shape[1]:
        return [], []
    is_numbered = _keys(matrix.index) == _keys(range(len(matrix)))
    names = (matrix.columns if is_numbered else matrix.index).tolist()
    return names, names


def of_states(*matrices: object) -> Labels:
    """The states of DataFrames: the rows' labels, and then any that only a column has."""
    axes = [axis for P in matrices if is_frame(P) for axis in _state_axes(P)]
    found: dict[str, Any] = {}
    for label in itertools.chain(*axes):
        found.setdefault(key(label), label)
    labels = list(found.values())
    if axes and len(found) > len(axes[0]) and all(re.fullmatch(r"0|-?[1-9]\d*", x) for x in found):
        labels = sorted(map(int, found))
    return None if _keys(labels) == _keys(range(len(labels))) else tuple(labels)


def squared(name: str, matrix: "pd.DataFrame", labels: Labels) -> Array:
    """With a row and a column for each state, in their order. Those that it lacks are zero."""
    rows, columns = map(_keys, _state_axes(matrix))
    if not rows:
        return matrix.to_numpy()
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        raise ValueError(f"{name} repeats a label in {check.show(rows + columns)}; give each once")
    own = of_states(matrix) or range(len({*rows, *columns}))
    states = _keys(own)
    if labels and set(states) <= set(_keys(labels)):
        states = _keys(labels)
    else:
        states = np.array(states)[order(name, own, labels)].tolist()
    table = matrix.set_axis(rows).set_axis(columns, axis=1)
    return table.reindex(index=states, columns=states, fill_value=0).to_numpy()


def order(name: str, axis: Sequence[Hashable], labels: Labels) -> list[int] | slice:
    """Where each label stands on an axis. An axis that shares no label goes by position."""
    wanted = list(map(key, labels or range(len(axis))))
    places = {key(label): place for place, label in enumerate(axis)}
    distinct = len(places) == len(axis)
    if distinct and len(axis) == len(wanted) and places.keys() == set(wanted):
        return [places[label] for label in wanted]
    if distinct and (labels is None or list(axis) == list(range(len(axis)))):
        return slice(None)
    raise ValueError(
        f"{name} is labelled {check.show(list(axis))} but should be {check.show(wanted)}; "
        "give each of those labels exactly once"
    )


def aligned(name: str, values: Any, labels: Labels, axis: int = 0) -> Any:
    """A pandas or xarray object with one axis in the labels' order. Others stay as they are."""
    if _is_instance(values, "xarray", "DataArray") and values.ndim:
        dimension = values.dims[axis]
        if dimension in values.indexes and dimension != "run":
            return values.isel({dimension: order(name, values.indexes[dimension], labels)})
    elif _is_instance(values, "pandas", "Series") or _is_instance(values, "pandas", "DataFrame"):
        places = order(name, values.axes[axis].tolist(), labels)
        return values.take(
            np.arange(values.shape[axis])[places], axis=1 if axis % values.ndim else 0
        )
    return values


def _is_mask(listed: Sequence[object], n_states: int) -> bool:
    """Zeros and ones are a mask too if there is one for each state: a list would not repeat."""
    kinds = (bool, np.bool_) if n_states == 1 else (int, float, np.number, np.bool_)
    return len(listed) == n_states and all(isinstance(x, kinds) and x in (0, 1) for x in listed)


def state_index(name: str, state: object, n_states: int, labels: Labels) -> int:
    """A state given by label or by number."""
    if labels and isinstance(state, Hashable) and state in labels:
        return labels.index(state)
    if labels and (isinstance(state, str) or any(isinstance(label, int) for label in labels)):
        raise ValueError(f"{name}={state!r} is no state; choose from {check.show(labels)}")
    return check.whole(name, state, low=0, high=n_states - 1)


def state_indices(name: str, states: Any, n_states: int, labels: Labels) -> Array:
    """States given by label, by number or as a mask."""
    if states is None:
        return np.zeros(0, np.int64)
    several = isinstance(states, list | tuple | set | frozenset | range)
    if isinstance(states, tuple) and states in (labels or ()):
        several = False
    listed = list(np.atleast_1d(states)) if getattr(states, "ndim", 0) else [states]
    listed = list(states) if several else listed
    if _is_mask(listed, n_states):
        return np.flatnonzero(list(aligned(name, states, labels)) if np.ndim(states) else listed)
    places = {label: place for place, label in enumerate(labels or ())}
    found = [
        places[state]
        if isinstance(state, Hashable) and state in places
        else state_index(name, state, n_states, labels=labels)
        for state in listed
    ]
    return np.unique(np.array(found, np.int64))
