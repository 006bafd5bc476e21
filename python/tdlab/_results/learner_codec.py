"""A learner as JSON, and back. A file never imports code."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from tdlab import schedules
from tdlab._learners.base import Learner, Tail
from tdlab._learners.kinds import BY_NAME
from tdlab._learners.replay import Prioritized
from tdlab._support import checks as check
from tdlab._support.sweeps import Dimension, Sweep
from tdlab.rules import CustomRule
from tdlab.rules._custom import plugin_of

Json = Any
_KINDS: dict[str, Any] = {**schedules.BY_NAME, **BY_NAME, "Tail": Tail, "Prioritized": Prioritized}


def as_label(value: Json) -> Json:
    """JSON has no tuples."""
    return tuple(map(as_label, value)) if isinstance(value, list) else value


def describe(learner: Learner, identity: str) -> Json:
    numbers: dict[Dimension, int] = {}

    def described(value: Any) -> Json:
        if isinstance(value, Sweep):
            along = [numbers.setdefault(x, len(numbers)) for x in value.dimensions]
            return {"sweep": list(value.values), "along": along, "plain": value.plain}
        if not dataclasses.is_dataclass(value):
            return value
        fields = {x.name: described(getattr(value, x.name)) for x in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}

    description = described(learner)
    description["dimensions"] = [{"name": x.name, "labels": list(x.labels)} for x in numbers]
    return description | ({"custom": identity} if isinstance(learner, CustomRule) else {})


def defined_rules(description: Json, base: Any = CustomRule) -> Iterator[Any]:
    """Those with this name and these fields, the newest first."""
    for kind in reversed(base.__subclasses__()):
        yield from defined_rules(description, kind)
        fields = [field.name for field in dataclasses.fields(kind)]
        same = kind.__name__ == description["class"] and fields == list(description["fields"])
        if same and not isinstance(plugin_of(kind), _Absent):
            yield kind


@dataclasses.dataclass(frozen=True)
class _Absent:
    """The plug-in of a saved rule that is not defined here, or has been edited since."""

    name: str
    saved_identity: str

    def identity(self) -> str:
        return self.saved_identity

    def reads_probabilities(self) -> bool:
        return False

    def arrays(self, n_features: int) -> dict[str, slice]:
        return {}

    def memory_size(self, n_features: int) -> int:
        return 0

    def capsule(self, basis: object) -> object:
        raise ValueError(
            f"the rule {self.name} was not defined, just as it was saved, when this result was "
            "loaded; define or import it, and load the result again"
        )


def _rule(description: Json) -> Any:
    for kind in defined_rules(description):
        if plugin_of(kind).identity() == description["custom"]:
            return kind
    name = description["class"]
    return dataclasses.make_dataclass(
        name,
        list(description["fields"]),
        bases=(CustomRule,),
        frozen=True,
        namespace={"_plugin": _Absent(name, description["custom"])},
    )


def build(description: Json) -> Learner:
    dimensions = [Dimension(as_label(x["labels"]), x["name"]) for x in description["dimensions"]]

    def built(value: Json) -> object:
        if not isinstance(value, dict):
            return value
        if "sweep" in value:
            along = tuple(dimensions[number] for number in value["along"])
            return Sweep(tuple(value["sweep"]), along, value["plain"])
        kind = _rule(value) if "custom" in value else _KINDS[value["class"]]
        return kind(**{name: built(field) for name, field in value["fields"].items()})

    return check.instance("learner", built(description), Learner, remedy="a learner")
