"""What the learners share. They are frozen dataclasses; any numeric field takes a sweep."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import ClassVar, TypeAlias

from tdlab._evaluation.aim import Aim
from tdlab._learners.replay import Prioritized, checked_scheme
from tdlab._learners.spec import Needs, Spec
from tdlab._support import checks as check
from tdlab._support.sweeps import Sweep, validate
from tdlab.schedules import Schedule

Number: TypeAlias = float | Sweep
Count: TypeAlias = int | Sweep
StepSize: TypeAlias = float | Sweep | Schedule


@dataclass(frozen=True)
class Tail:
    """For `average`: after t steps the estimate is the mean of iterates `start` to t - 1, and until
    then the last iterate. `start` counts steps, also in a run of episodes, and may be swept.
    """

    start: Count

    def __post_init__(self) -> None:
        validate(self, "start", partial(check.whole, high=2**53))


Average: TypeAlias = bool | Tail


def _radius(name: str, value: object) -> float | None:
    unbounded = value is None or (isinstance(value, float) and value == math.inf)
    return None if unbounded else check.real(name, value, 0, above=True)


def _epsilon(name: str, value: object) -> float | None:
    return None if value is None else check.real(name, value, low=0, high=1)


_STEP_SIZES = ("alpha", "beta")
_NESTED: dict[str, type] = {
    "scheme": Prioritized,
    **dict.fromkeys([*_STEP_SIZES, "epsilon"], Schedule),
}
_RANGES: dict[str, Callable[[str, object], object]] = {
    "lam": partial(check.real, low=0, high=1),
    "radius": _radius,
    "epsilon": _epsilon,
    "scheme": checked_scheme,
    **dict.fromkeys([*_STEP_SIZES, "eta", "regularization", "ridge"], partial(check.real, low=0)),
    **dict.fromkeys(["buffer_size", "batch_size", "n"], partial(check.whole, low=1, high=math.inf)),
}


@dataclass(frozen=True)
class Learner:
    """The base of the learners. Fields that several share:

    alpha, beta
        Step sizes: a number or a `td.schedules` object.
    lam
        The trace decay, lambda, in [0, 1].
    radius
        If given, the weights are projected on the Euclidean ball of this radius after each step.
    average
        If true, the estimate after t steps is the mean of iterates 0 to t - 1. See also `Tail`.
    """

    _kernel: ClassVar[str] = ""
    _known: ClassVar[tuple[str, ...]] = tuple(_RANGES)  # the fields that have the usual meaning

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if name == "average":
                if not isinstance(value, Tail):
                    object.__setattr__(self, name, check.flag(name, value))
            elif name not in self._known:
                if name != "trace":
                    validate(self, name, check.real)
            elif not isinstance(value, _NESTED.get(name, ())):
                validate(self, name, _RANGES[name])

    def _spec(self, n_features: int) -> Spec:
        """What follows from the usual fields. A rule amends the rest."""
        known = {name: value for name, value in vars(self).items() if name in self._known}
        lam = known.get("lam", 0.0)
        radius = known.get("radius") or math.inf
        first = average_from(self)
        return Spec(
            kernel=self._kernel,
            parameters=vars(self) | {"radius": radius, "average_from": first},
            step_sizes={name: known[name] for name in _STEP_SIZES if name in known},
            target=Aim(lam),
            needs=Needs(consecutive=lam > 0),
            traced=lam > 0,
            summed=min(radius, first) < math.inf,
            counts_visits=lam == 0,
            projected=radius < math.inf,
        )


def average_from(setting: Learner) -> float:
    """The first iterate of a single setting's average; infinite if it has none."""
    average = getattr(setting, "average", False)
    if isinstance(average, Tail):
        return check.real("start", average.start)
    return 0.0 if average else math.inf


def spec_of(setting: Learner, n_features: int) -> Spec:
    """For a single setting, where no field is a sweep."""
    return setting._spec(n_features)


def synchronous(spec: Spec) -> Spec:
    """The same one-step rule, behind a batch of every row. Any other spec stays as it is."""
    if spec.kernel not in ("td", "q_learning") or spec.traced:
        return spec
    return spec._replace(
        kernel=f"replay_{spec.kernel}",
        sizes=spec.sizes._replace(scheme="synchronous"),
        needs=spec.needs._replace(behavior=False),
        counts_visits=False,
    )


def as_learner(learner: object) -> Learner:
    return check.instance("learner", learner, Learner, remedy="one such as td.TD(alpha=0.1)")
