"""The base of users' rules."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from tdlab._evaluation.basis import Basis
from tdlab._learners.base import Learner, StepSize
from tdlab._learners.spec import Needs, Plugin, Sizes, Spec
from tdlab._support import checks as check

_RESULT_NAMES = {"run", "step", "episode", "feature", "state", "metric", "weights", "diverged_at"}
_CLASS_NAMES = {"kernel", "vectors", "scalars", "consecutive", "on_policy"}
_TAKEN = _RESULT_NAMES | _CLASS_NAMES | {"average", "radius", "scale", "offset", "power", "trace"}


@dataclasses.dataclass(frozen=True)
class _Compiled:
    """The plug-in of a rule that comes as a capsule."""

    rule: type["CustomRule"]

    def identity(self) -> str:
        return ""

    def reads_probabilities(self) -> bool:
        return False

    def arrays(self, n_features: int) -> dict[str, slice]:
        size = self.memory_size(n_features)
        return {"memory": slice(size)} if size else {}

    def memory_size(self, n_features: int) -> int:
        vectors = check.whole("vectors", self.rule.vectors, low=0, high=2**30)
        return vectors * n_features + check.whole("scalars", self.rule.scalars, low=0, high=2**30)

    def capsule(self, basis: Basis) -> object:
        if type(self.rule.kernel).__name__ != "PyCapsule":
            raise ValueError(
                f"{self.rule.__name__}.kernel is {check.show(self.rule.kernel)}, not a compiled "
                "rule; set it to a capsule. To resume a saved result, first define its rule just "
                "as it was"
            )
        return self.rule.kernel


def get_include() -> str:
    """The folder with tdlab_rule.h and tdlab_rule.pxd, for the compilers' search paths."""
    return str(Path(__file__).parents[1] / "include")


@dataclasses.dataclass(frozen=True)
class CustomRule(Learner):
    """The base of a user's rule. Subclass it as a frozen dataclass; each field can be swept.

    The compiled function gets the fields after `alpha` as its parameters, in order. A field named
    `lam` also tells the metrics which fixed point to use. These class attributes describe it:

    kernel
        A capsule holding a `tdlab_rule`.
    vectors, scalars
        Its memory holds this many vectors as long as the weights, then this many numbers.
    consecutive, on_policy
        Whether to refuse independent sampling, and off-policy problems.
    """

    alpha: StepSize
    kernel: ClassVar[object] = None
    vectors: ClassVar[int] = 0
    scalars: ClassVar[int] = 0
    consecutive: ClassVar[bool] = False
    on_policy: ClassVar[bool] = False
    _kernel = "plugin"
    _known = ("alpha", "lam")
    _plugin: ClassVar[Plugin | None] = None

    def __post_init__(self) -> None:
        if taken := _TAKEN.intersection(vars(self)):
            raise ValueError(f"the field name {taken.pop()!r} is one of tdlab's own; rename it")
        super().__post_init__()

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        plugin = plugin_of(type(self))
        values = [getattr(self, field.name) for field in dataclasses.fields(self)[1:]]
        size = check.whole("the rule's memory", plugin.memory_size(n_features), low=0, high=2**40)
        consecutive = spec.needs.consecutive or self.consecutive
        return spec._replace(
            parameters={"parameters": values},
            needs=Needs(consecutive=consecutive, on_policy=self.on_policy, alone=True),
            sizes=Sizes(n_parameters=len(values), memory_size=size),
            records=tuple(plugin.arrays(n_features)),
            plugin=plugin,
        )


def plugin_of(rule: type[CustomRule]) -> Plugin:
    return rule._plugin or _Compiled(rule)
