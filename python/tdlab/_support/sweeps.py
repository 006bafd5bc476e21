"""Sweeps: a numeric field that takes many values, each a setting of the learner."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from tdlab._support import checks as check

Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class Sweep:
    """What `sweep` returns."""

    values: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"sweep({check.show(list(self.values))})"


def sweep(values: Iterable[Any]) -> Sweep:
    """Give a learner's field several values. The result gains a dimension named after the field."""
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"sweep got {check.show(values)}; pass a list of numbers")
    listed = tuple(itertools.islice(values, 10**7 + 1))
    if not 0 < len(listed) <= 10**7:
        raise ValueError(f"sweep got {check.show(values)}; pass 1 to 10,000,000 values")
    return Sweep(listed)


def validate(owner: Any, name: str, rule: Callable[[str, Any], Any]) -> None:
    """Replace a frozen dataclass's field by its checked value, or sweep of values."""
    value = getattr(owner, name)
    if isinstance(value, list | tuple | range) or np.ndim(value) > 0:
        raise TypeError(
            f"{name}={check.show(value)} holds several values; wrap it in td.sweep(...)"
        )
    if isinstance(value, Sweep):
        value = Sweep(tuple(rule(name, x) for x in value.values))
    else:
        value = rule(name, value)
    object.__setattr__(owner, name, value)


def leaves(settings: Any) -> Iterator[tuple[str, Any]]:
    """Each field's name and value, with a schedule's own fields in its place."""
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if dataclasses.is_dataclass(value) and not isinstance(value, Sweep):
            yield from leaves(value)
        else:
            yield field.name, value


def axes(settings: Any) -> dict[str, list[Any]]:
    """The swept fields in order, with their values. No radius is an infinite one."""
    return {
        name: [np.inf if x is None else x for x in value.values]
        for name, value in leaves(settings)
        if isinstance(value, Sweep)
    }


def singles(settings: Settings) -> list[Settings]:
    """Every point of the grid, the last swept field changing fastest."""
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(settings):  # type: ignore[arg-type]
        value = getattr(settings, field.name)
        if isinstance(value, Sweep):
            fields[field.name] = value.values
        else:
            fields[field.name] = singles(value) if dataclasses.is_dataclass(value) else [value]
    points = []
    for values in itertools.product(*fields.values()):
        point = object.__new__(type(settings))  # the values were checked when the sweep was
        vars(point).update(zip(fields, values, strict=True))
        points.append(point)
    return points
