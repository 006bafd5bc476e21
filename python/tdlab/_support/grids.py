"""The grid of settings that a learner's sweeps span."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from tdlab._support import checks as check
from tdlab._support.sweeps import Dimension, Sweep

Settings = TypeVar("Settings")
_TAKEN = ("run", "step", "episode", "feature", "state", "action", "metric", "learner")


def _is_nested(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, Sweep)


def _fields(settings: Any) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}


def _swept(settings: object, prefix: str = "") -> Iterator[tuple[str, Sweep]]:
    """Each swept field, with a schedule's or a tail's own fields in its place."""
    for name, value in _fields(settings).items():
        if _is_nested(value):
            yield from _swept(value, "" if name in ("alpha", "average") else f"{name}_")
        elif isinstance(value, Sweep):
            yield prefix + name, value


class Grid:
    """`reserved` has the names of the variables that will lie on the grid."""

    def __init__(self, settings: object, reserved: Collection[str] = ()) -> None:
        swept = list(_swept(settings))
        self.dimensions: dict[str, Dimension] = {}
        self.axes: dict[str, list[Any]] = {}
        for dimension in dict.fromkeys(x for _, sweep in swept for x in sweep.dimensions):
            holders = [(field, sweep) for field, sweep in swept if dimension in sweep.dimensions]
            field, sweep = min(holders, key=lambda x: (not x[1].plain, len(x[1].dimensions)))
            name = dimension.name or (field if len(sweep.dimensions) == 1 else f"{field}_factor")
            if name in reserved and not dimension.name:
                name += "_setting"
            if name in self.axes or name in reserved or name in _TAKEN:
                raise ValueError(
                    f"a sweep in {field} would be named {name!r}, which is taken; give it another "
                    "name with td.sweep(..., name=...)"
                )
            labels = sweep.values if sweep.plain else dimension.labels
            self.dimensions[name] = dimension
            self.axes[name] = [math.inf if x is None else x for x in labels]  # for no radius

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def points(self, settings: Settings) -> list[Settings]:
        """The single settings, the last dimension changing fastest."""
        size = math.prod(self.shape)
        check.memory(f"a sweep of {size:,} settings", 2000 * size, "sweep fewer values")
        fixed = _fields(settings)
        columns: dict[str, list[Any]] = {}
        for name, value in fixed.items():
            if isinstance(value, Sweep):
                columns[name] = value.over(self.dimensions.values())
            elif _is_nested(value):
                columns[name] = self.points(value)
        points = [object.__new__(type(settings)) for _ in range(size)]  # checked when swept
        for index, point in enumerate(points):
            vars(point).update(fixed, **{name: column[index] for name, column in columns.items()})
        return points

    def select(self, settings: Settings, picks: Mapping[str, int | list[int]]) -> Settings:
        """The same at some positions. A single one drops its dimension."""
        places: dict[Dimension, int | list[int]] = {}
        kept: dict[Dimension, Dimension] = {}
        for name, dimension in self.dimensions.items():
            pick = places[dimension] = picks.get(name, list(range(len(dimension.labels))))
            if isinstance(pick, list):
                kept[dimension] = Dimension(tuple(self.axes[name][i] for i in pick), name)

        def narrowed(value: Any) -> Any:
            if _is_nested(value):
                fields = {name: narrowed(x) for name, x in _fields(value).items()}
                return dataclasses.replace(value, **fields)
            if not isinstance(value, Sweep):
                return value
            mesh = np.ix_(*(np.atleast_1d(places[x]) for x in value.dimensions))
            chosen = value.places(dict(zip(value.dimensions, mesh, strict=True)))
            values = tuple(value.values[place] for place in chosen.flat)
            dimensions = tuple(kept[x] for x in value.dimensions if x in kept)
            return Sweep(values, dimensions, value.plain) if dimensions else values[0]

        selected: Settings = narrowed(settings)
        return selected
