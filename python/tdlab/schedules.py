"""Step sizes that change with time or depend on the horizon. Their fields can be swept."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tdlab._support import checks as check
from tdlab._support.sweeps import Sweep, validate

__all__ = ["InverseSqrtHorizon", "Polynomial", "Schedule", "VisitCount"]


@dataclass(frozen=True)
class Schedule:
    """The base of the schedules."""

    scale: float | Sweep = 1.0

    def __post_init__(self) -> None:
        validate(self, "scale", partial(check.real, low=0, above=True))


@dataclass(frozen=True)
class InverseSqrtHorizon(Schedule):
    """The constant scale / sqrt(T) for a run of T steps, as the splitting paper's bounds need."""


@dataclass(frozen=True)
class Polynomial(Schedule):
    """scale / (offset + t)^power at step t = 0, 1, ..."""

    offset: float | Sweep = 1.0
    power: float | Sweep = 1.0
    _by_visit: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        validate(self, "offset", partial(check.real, low=1e-100))
        validate(self, "power", partial(check.real, low=0, high=10))


@dataclass(frozen=True)
class VisitCount(Polynomial):
    """scale / (offset + n)^power, after n earlier updates of the state. For tables only."""

    _by_visit: ClassVar[bool] = True


BY_NAME = {kind.__name__: kind for kind in (InverseSqrtHorizon, Polynomial, VisitCount)}


def resolve(alpha: object, horizon: int) -> tuple[float, tuple[float, float, bool]]:
    """One setting's step size as a factor and the core's (offset, power, by visit)."""
    constant = 1.0, 0.0, False
    if not isinstance(alpha, Schedule):
        return check.real("alpha", alpha), constant
    scale = check.real("scale", alpha.scale)
    if not isinstance(alpha, Polynomial):
        return scale / math.sqrt(max(horizon, 1)), constant
    offset, power = check.real("offset", alpha.offset), check.real("power", alpha.power)
    return scale, (offset, power, alpha._by_visit) if power else constant
