"""Sweeps: a field that takes many values, along one dimension of a grid or several."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array

_MOST_VALUES = 10**7


@dataclass(frozen=True, eq=False)
class Dimension:
    """Its identity is what ties fields together."""

    labels: tuple[Any, ...]
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Sweep:
    """What `sweep` returns."""

    values: tuple[Any, ...]  # at each point of its dimensions, the last changing fastest
    dimensions: tuple[Dimension, ...]
    plain: bool  # the values are the one dimension's labels
    __array_ufunc__ = None  # so that NumPy's numbers leave the product to __rmul__

    def __repr__(self) -> str:
        names = ", ".join(each.name for each in self.dimensions if each.name)
        return f"sweep({check.show(list(self.values))}{f', name={names!r}' * bool(names)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sweep) and (self.values, self.shape) == (other.values, other.shape)

    def __hash__(self) -> int:
        return hash(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(dimension.labels) for dimension in self.dimensions)

    def places(self, along: Mapping[Dimension, Array | int]) -> Array:
        """Where in `values` these positions along its dimensions lie."""
        return np.asarray(np.ravel_multi_index([along[x] for x in self.dimensions], self.shape))

    def over(self, dimensions: Iterable[Dimension]) -> list[Any]:
        """Its value at each point of a grid that includes its own dimensions."""
        grid = tuple(dimensions)
        positions = np.indices([len(dimension.labels) for dimension in grid]).reshape(len(grid), -1)
        places = self.places(dict(zip(grid, positions, strict=True)))
        return [self.values[place] for place in places.tolist()]

    def _combined(self, other: "float | Sweep", how: Callable[[float, float], float]) -> "Sweep":
        others = other.dimensions if isinstance(other, Sweep) else ()
        dimensions = tuple(dict.fromkeys(self.dimensions + others))
        size = math.prod(len(dimension.labels) for dimension in dimensions)
        check.whole("the number of swept values", size, low=1, high=_MOST_VALUES)
        theirs = other.over(dimensions) if isinstance(other, Sweep) else [other] * size
        pairs = zip(self.over(dimensions), theirs, strict=True)
        try:
            values = [how(check.real("a factor", a), check.real("a factor", b)) for a, b in pairs]
        except ZeroDivisionError:
            raise ValueError(f"{self} and {other} divide by 0; leave that value out") from None
        return Sweep(tuple(values), dimensions, plain=False)

    def __mul__(self, other: "float | Sweep") -> "Sweep":
        if dataclasses.is_dataclass(other) and not isinstance(other, Sweep):
            return NotImplemented  # a schedule knows how
        return self._combined(other, operator.mul)

    __rmul__ = __mul__

    def __truediv__(self, other: "float | Sweep") -> "Sweep":
        return self._combined(other, operator.truediv)

    def __rtruediv__(self, other: float) -> "Sweep":
        return self._combined(other, lambda own, number: number / own)


def sweep(values: Iterable[object] | Mapping[Hashable, object], name: str | None = None) -> Sweep:
    """Give a learner's field several values, or make a dimension of `{label: problem}`.

    One sweep object is one dimension of the result, however many fields hold it. The dimension has
    this `name`, or else the first such field's. A sweep multiplies and divides with numbers and
    with other sweeps, and the dimensions keep their own values.
    """
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"sweep got {check.show(values)}; pass a list of numbers")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"name={check.show(name)} cannot be a keyword; use letters, digits and _")
    labels = tuple(itertools.islice(values, _MOST_VALUES + 1))
    if not 0 < len(labels) <= _MOST_VALUES:
        raise ValueError(f"sweep got {check.show(values)}; pass 1 to {_MOST_VALUES:,} values")
    labels = tuple(x.item() if isinstance(x, np.generic) else x for x in labels)
    if isinstance(values, Mapping):
        return Sweep(tuple(values.values()), (Dimension(labels, name),), plain=False)
    return Sweep(labels, (Dimension(labels, name),), plain=True)


def validate(owner: object, name: str, rule: Callable[[str, object], object]) -> None:
    """Replace a frozen dataclass's field by its checked value, or sweep of values."""
    value = getattr(owner, name)
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
        raise TypeError(
            f"{name}={check.show(value)} holds several values; wrap it in td.sweep(...)"
        )
    if isinstance(value, Sweep):
        value = dataclasses.replace(value, values=tuple(rule(name, x) for x in value.values))
    else:
        value = rule(name, value)
    object.__setattr__(owner, name, value)
