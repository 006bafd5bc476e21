"""The rules that evaluate a policy. docs/learners.md has their updates."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias, get_args

from tdlab._evaluation.aim import Aim
from tdlab._learners.base import Average, Count, Learner, Number, StepSize
from tdlab._learners.replay import ReplayScheme, replayed
from tdlab._learners.spec import Needs, Sizes, Spec
from tdlab._support import checks as check

Trace: TypeAlias = Literal["accumulating", "replacing"]


@dataclass(frozen=True)
class TD(Learner):
    """TD(lambda). `trace` is "accumulating", or "replacing" for binary features on-policy."""

    alpha: StepSize
    lam: Number = 0.0
    radius: Number | None = None
    average: Average = False
    trace: Trace = "accumulating"
    _kernel = "td"

    def __post_init__(self) -> None:
        super().__post_init__()
        check.choice("trace", self.trace, get_args(Trace))

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        if self.trace == "accumulating":
            return spec
        needs = spec.needs._replace(on_policy=True, binary=True)
        return spec._replace(kernel="replacing_td" if spec.traced else "td", needs=needs)


@dataclass(frozen=True)
class ReplayTD(Learner):
    """TD(0) with experience replay: Algorithm 1 of the replay paper.

    The first `buffer_size` (N) transitions fill a ring. Each step then pushes one more, draws
    `batch_size` (L) with replacement, and applies their mean update. That is the `scheme`
    "uniform"; the others are "combined", "reverse", and "prioritized" or a `Prioritized`.
    """

    alpha: StepSize
    buffer_size: Count
    batch_size: Count
    average: Average = False
    radius: Number | None = None
    scheme: ReplayScheme = "uniform"
    _kernel = "replay_td"

    def _spec(self, n_features: int) -> Spec:
        spec = replayed(super()._spec(n_features), self)
        return spec._replace(warmup=spec.sizes.buffer_size)


@dataclass(frozen=True)
class MeanAdjustedTD(Learner):
    """Algorithm 1 of the splitting paper: averaged, projected TD(0), with its values shifted so
    that their mean is the mean reward over 1 - gamma. The metrics score the shifted values.
    """

    alpha: StepSize
    radius: Number | None
    average: ClassVar[bool] = True
    _kernel = "mean_adjusted_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        needs = Needs(on_policy=True, continuing=True)
        return spec._replace(target=Aim(shift="mean"), needs=needs, records=("reward_rate",))


@dataclass(frozen=True)
class TrueOnlineTD(Learner):
    """True online TD(lambda) (van Seijen and Sutton, 2014). On-policy only."""

    alpha: StepSize
    lam: Number
    radius: Number | None = None
    average: Average = False

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        needs = spec.needs._replace(on_policy=True)
        return spec._replace(kernel="true_online_td" if spec.traced else "td", needs=needs)


@dataclass(frozen=True)
class NStepTD(Learner):
    """n-step TD, with per-decision ratios and control variates off-policy."""

    alpha: StepSize
    n: Count
    radius: Number | None = None
    average: Average = False
    _kernel = "n_step_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        n = check.whole("n", self.n, low=1, high=2**14)
        return spec._replace(
            sizes=Sizes(n_steps=n),
            target=Aim(n=n),
            needs=Needs(consecutive=n > 1),
            counts_visits=n == 1,
        )


@dataclass(frozen=True)
class GTD2(Learner):
    """GTD2(lambda) (Sutton et al., 2009). `beta` is the second weights' step size."""

    alpha: StepSize
    beta: StepSize
    lam: Number = 0.0
    radius: Number | None = None
    average: Average = False
    _kernel = "gradient_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        parameters = {**spec.parameters, "gtd2": 1.0, "regularization": 0.0}
        return spec._replace(parameters=parameters, records=("helper",))


@dataclass(frozen=True)
class TDC(Learner):
    """TDC, or GTD(lambda). `regularization=1` with the same `alpha` and `beta` is TDRC."""

    alpha: StepSize
    beta: StepSize
    lam: Number = 0.0
    regularization: Number = 0.0
    radius: Number | None = None
    average: Average = False
    _kernel = "gradient_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        return spec._replace(parameters={**spec.parameters, "gtd2": 0.0}, records=("helper",))


@dataclass(frozen=True)
class EmphaticTD(Learner):
    """Emphatic TD(lambda) (Sutton, Mahmood and White, 2016). Metrics use its own fixed point."""

    alpha: StepSize
    lam: Number = 0.0
    radius: Number | None = None
    average: Average = False
    _kernel = "emphatic_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        target = spec.target._replace(emphatic=True)
        return spec._replace(target=target, needs=Needs(consecutive=True))


@dataclass(frozen=True)
class LSTD(Learner):
    """LSTD(lambda): solves A w + ridge (w - initial) = b on the sums so far. Where that leaves
    the weights open, it takes the nearest to the initial ones.
    """

    lam: Number = 0.0
    ridge: Number = 0.0
    _kernel = "lstd"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        check.dense_size("LSTD", n_features, "features")
        return spec._replace(needs=spec.needs._replace(whitening=True, alone=True))


@dataclass(frozen=True)
class DifferentialTD(Learner):
    """Differential TD (Wan, Naik and Sutton, 2021). It ignores gamma, and learns the reward rate
    at `eta` times the step size. Metrics compare with the differential values, up to a constant.
    """

    alpha: StepSize
    eta: Number
    radius: Number | None = None
    average: Average = False
    _kernel = "differential_td"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        needs = Needs(continuing=True)
        return spec._replace(target=Aim(shift="free"), needs=needs, records=("reward_rate",))
