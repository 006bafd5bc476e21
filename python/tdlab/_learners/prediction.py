"""The learning rules, as frozen dataclasses. Any numeric field takes `td.sweep(values)`.

Fields that several share:

alpha
    The step size: a number or a `td.schedules` object.
lam
    The trace decay, lambda, in [0, 1].
radius
    If given, the weights are projected on the Euclidean ball of this radius after each step.
average
    If true, the estimate after t steps is the mean of iterates 0 to t - 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.basis import Basis
from tdlab._support import checks as check
from tdlab._support.sweeps import Sweep, validate
from tdlab.schedules import Schedule

Number: TypeAlias = float | Sweep
Count: TypeAlias = int | Sweep
StepSize: TypeAlias = float | Sweep | Schedule


def _radius(name: str, value: Any) -> float | None:
    return None if value in (None, math.inf) else check.real(name, value, 0, above=True)


def _step_size(name: str, value: Any) -> float:
    return check.real(name, value, 0, above=True)


_at_least_zero = partial(check.real, low=0)
_count = partial(check.whole, low=1, high=math.inf)
_FIELD_RULES: dict[str, Callable[[str, Any], Any]] = {
    "alpha": _step_size,
    "lam": partial(check.real, low=0, high=1),
    "radius": _radius,
    **dict.fromkeys(["beta", "eta", "regularization", "ridge"], _at_least_zero),
    **dict.fromkeys(["buffer_size", "batch_size", "n"], _count),
}


class Rule(NamedTuple):
    """A file of cpp/rules, and the whole numbers that shape its state."""

    name: str
    sizes: tuple[int, int] = (0, 0)


class Limits(NamedTuple):
    """What one setting of a learner cannot do without."""

    consecutive: bool = False
    on_policy: bool = False
    continuing: bool = False
    binary: bool = False
    one_state_per_step: bool = False  # true where a count of visits gives the update's step size


@dataclass(frozen=True)
class Learner:
    """The base of the learners. The core's kernel finds its parameters by their field names."""

    _name: ClassVar[str]
    _lanes: ClassVar[bool] = True
    _ranged: ClassVar[tuple[str, ...]] = tuple(_FIELD_RULES)  # the fields with a known meaning

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if name == "average":
                object.__setattr__(self, name, check.flag(name, value))
            elif name != "trace" and not (name == "alpha" and isinstance(value, Schedule)):
                validate(self, name, _FIELD_RULES[name] if name in self._ranged else check.real)

    # The methods below are called on single settings, where no field is a sweep.

    def _number(self, name: str) -> Any:
        return vars(self).get(name, 0)

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        return Rule(self._name)

    def _parameters(self) -> dict[str, Any]:
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        return numbers | {"radius": self._number("radius") or math.inf}

    def _switches(self) -> tuple[bool, bool, bool]:
        """Whether it keeps a trace, averages and projects."""
        return (
            self._number("lam") > 0,
            getattr(self, "average", False),
            bool(self._number("radius")),
        )

    def _plugin(self, basis: Basis) -> object:
        return None

    def _aim(self) -> Aim:
        return Aim(self._number("lam"))

    def _limits(self) -> Limits:
        traced = self._number("lam") > 0
        return Limits(consecutive=traced, one_state_per_step=not traced)


@dataclass(frozen=True)
class TD(Learner):
    """TD(lambda). `trace` is "accumulating", or "replacing" for binary features on-policy."""

    alpha: StepSize
    lam: Number = 0.0
    radius: Number | None = None
    average: bool = False
    trace: str = "accumulating"

    def __post_init__(self) -> None:
        super().__post_init__()
        check.choice("trace", self.trace, ("accumulating", "replacing"))

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        return Rule("replacing_td" if self.trace == "replacing" and self.lam else "td")

    def _limits(self) -> Limits:
        replacing = self.trace == "replacing"
        return super()._limits()._replace(on_policy=replacing, binary=replacing)


@dataclass(frozen=True)
class ReplayTD(Learner):
    """TD(0) with experience replay: Algorithm 1 of the replay paper.

    The first `buffer_size` (N) transitions fill a ring. Each step then pushes one more, draws
    `batch_size` (L) with replacement, and applies their mean update.
    """

    alpha: StepSize
    buffer_size: Count
    batch_size: Count
    average: bool = False
    radius: Number | None = None

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        size = check.whole("buffer_size", self.buffer_size, 1, 2**31)
        batch = check.whole("batch_size", self.batch_size, 1, 2**40)
        # A binomial draw costs about as much as 32 single ones.
        counted = batch > max(256, min(32 * size, 32 * n_outcomes, 2**24))
        return Rule("counted_replay_td" if counted else "replay_td", (size, batch))

    def _limits(self) -> Limits:
        return Limits()


@dataclass(frozen=True)
class MeanAdjustedTD(Learner):
    """Algorithm 1 of the splitting paper: averaged, projected TD(0), with its values shifted so
    that their mean is the mean reward over 1 - gamma. The metrics score the shifted values.
    """

    alpha: StepSize
    radius: Number | None
    average: ClassVar[bool] = True
    _name = "mean_adjusted_td"

    def _aim(self) -> Aim:
        return Aim(shift="mean")

    def _limits(self) -> Limits:
        return super()._limits()._replace(on_policy=True, continuing=True)


@dataclass(frozen=True)
class TrueOnlineTD(Learner):
    """True online TD(lambda) (van Seijen and Sutton, 2014). On-policy only."""

    alpha: StepSize
    lam: Number
    radius: Number | None = None
    average: bool = False

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        return Rule("true_online_td" if self.lam else "td")

    def _limits(self) -> Limits:
        return super()._limits()._replace(on_policy=True)


@dataclass(frozen=True)
class NStepTD(Learner):
    """n-step TD, with per-decision ratios and control variates off-policy."""

    alpha: StepSize
    n: Count
    radius: Number | None = None
    average: bool = False

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        return Rule("n_step_td", (check.whole("n", self.n, 1, 2**14), 0))

    def _aim(self) -> Aim:
        return Aim(n=self._number("n"))

    def _limits(self) -> Limits:
        return Limits(consecutive=self.n != 1, one_state_per_step=self.n == 1)


@dataclass(frozen=True)
class GTD2(Learner):
    """GTD2(lambda) (Sutton et al., 2009). `beta` is the second weights' constant step size."""

    alpha: StepSize
    beta: Number
    lam: Number = 0.0
    radius: Number | None = None
    average: bool = False

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        return Rule("gradient_td", (1, 0))


@dataclass(frozen=True)
class TDC(Learner):
    """TDC, or GTD(lambda). `regularization=1` with `beta=alpha` is TDRC."""

    alpha: StepSize
    beta: Number
    lam: Number = 0.0
    regularization: Number = 0.0
    radius: Number | None = None
    average: bool = False
    _name = "gradient_td"


@dataclass(frozen=True)
class EmphaticTD(Learner):
    """Emphatic TD(lambda) (Sutton, Mahmood and White, 2016). Metrics use its own fixed point."""

    alpha: StepSize
    lam: Number = 0.0
    radius: Number | None = None
    average: bool = False
    _name = "emphatic_td"

    def _aim(self) -> Aim:
        return super()._aim()._replace(emphatic=True)

    def _limits(self) -> Limits:
        return super()._limits()._replace(consecutive=True)


@dataclass(frozen=True)
class LSTD(Learner):
    """LSTD(lambda): solves (A + ridge I) w = b on the sums so far, by least norm if singular."""

    lam: Number = 0.0
    ridge: Number = 0.0
    _lanes = False

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        check.dense_size("LSTD", n_features, "features")
        return Rule("lstd")


@dataclass(frozen=True)
class DifferentialTD(Learner):
    """Differential TD (Wan, Naik and Sutton, 2021). It ignores gamma, and learns the reward rate
    at `eta` times the step size. Metrics compare with the differential values, up to a constant.
    """

    alpha: StepSize
    eta: Number
    radius: Number | None = None
    average: bool = False
    _name = "differential_td"

    def _aim(self) -> Aim:
        return Aim(shift="free")

    def _limits(self) -> Limits:
        return super()._limits()._replace(continuing=True)


BY_NAME = {kind.__name__: kind for kind in Learner.__subclasses__()}
