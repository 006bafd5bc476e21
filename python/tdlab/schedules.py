"""Step sizes that change with time or depend on the horizon. Their fields can be swept."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

from tdlab._support import checks as check
from tdlab._support.sweeps import Sweep, validate

__all__ = ["InverseSqrtHorizon", "Polynomial", "Schedule", "VisitCount"]

_LEAST_OFFSET = 1e-100  # with the next, keeps the core's powers in range
_LARGEST_POWER = 10


class Decay(NamedTuple):
    """The core's factor on a step size: (offset + count)^-power."""

    offset: float = 1.0
    power: float = 0.0
    by_visit: bool = False


@dataclass(frozen=True)
class Schedule:
    """The base of the schedules. Multiplying or dividing one changes its scale."""

    scale: float | Sweep = 1.0
    __array_ufunc__ = None  # so that NumPy's numbers leave the product to __rmul__

    def __post_init__(self) -> None:
        validate(self, "scale", partial(check.real, low=0))

    def __mul__(self, factor: float | Sweep) -> Self:
        return replace(self, scale=self.scale * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float | Sweep) -> Self:
        return replace(self, scale=self.scale / divisor)


@dataclass(frozen=True)
class InverseSqrtHorizon(Schedule):
    """The constant scale / sqrt(T) for a run of T steps, as the splitting paper's bounds need."""


@dataclass(frozen=True)
class Polynomial(Schedule):
    """scale / (offset + t)^power at step t = 0, 1, ..."""

    offset: float | Sweep = 1.0
    power: float | Sweep = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        validate(self, "offset", partial(check.real, low=_LEAST_OFFSET))
        validate(self, "power", partial(check.real, low=0, high=_LARGEST_POWER))


@dataclass(frozen=True)
class VisitCount(Polynomial):
    """scale / (offset + n)^power, after n earlier updates of the state. For tables only."""


BY_NAME = {kind.__name__: kind for kind in (InverseSqrtHorizon, Polynomial, VisitCount)}


def resolve(step_size: Any, horizon: int) -> tuple[float, Decay]:
    """One setting's step size, as a factor and its decay."""
    if not isinstance(step_size, Schedule):
        return step_size, Decay()
    scale = cast(float, step_size.scale)
    if not isinstance(step_size, Polynomial):
        return scale / math.sqrt(max(horizon, 1)), Decay()
    offset, power = cast(tuple[float, float], (step_size.offset, step_size.power))
    return scale, Decay(offset, power, isinstance(step_size, VisitCount)) if power else Decay()
