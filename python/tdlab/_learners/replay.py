"""What the learners with replay share."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

from tdlab._learners.spec import Sizes, Spec
from tdlab._support import checks as check
from tdlab._support.sweeps import Sweep, validate

SchemeName: TypeAlias = Literal["uniform", "combined", "reverse", "prioritized"]


@dataclass(frozen=True)
class Prioritized:
    """The scheme "prioritized" with other exponents (Schaul et al., 2016). Both can be swept.

    A transition is drawn in proportion to (|error| + 1e-6)^`priority`. Its update is weighed by its
    chance to the power -`correction`, over the largest such weight in the batch.
    """

    priority: float | Sweep = 0.6
    correction: float | Sweep = 0.4

    def __post_init__(self) -> None:
        validate(self, "priority", partial(check.real, low=0, high=1))
        validate(self, "correction", partial(check.real, low=0, high=1))


ReplayScheme: TypeAlias = SchemeName | Prioritized | Sweep


def checked_scheme(name: str, scheme: object) -> object:
    return check.choice(name, scheme, get_args(SchemeName))


def replayed(spec: Spec, setting: Any) -> Spec:
    exponents = setting.scheme if isinstance(setting.scheme, Prioritized) else Prioritized()
    scheme = "prioritized" if exponents is setting.scheme else setting.scheme
    if scheme == "reverse" and setting.batch_size != 1:
        raise ValueError(
            f"batch_size={setting.batch_size}, but scheme='reverse' replays one transition at a "
            "time; pass batch_size=1"
        )
    prioritized = scheme == "prioritized"
    return spec._replace(
        sizes=Sizes(
            buffer_size=check.whole("buffer_size", setting.buffer_size, low=1, high=2**31),
            batch_size=check.whole(
                "batch_size", setting.batch_size, low=1, high=2**24 if prioritized else 2**40
            ),
            scheme=scheme,
        ),
        parameters={**spec.parameters, **vars(exponents)},
        needs=spec.needs._replace(alone=prioritized),
        counts_visits=False,
    )
