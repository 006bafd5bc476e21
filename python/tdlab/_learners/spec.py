"""All that the rest of tdlab needs to know about one setting of a learner."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.basis import Basis
from tdlab.schedules import Schedule


class Sizes(NamedTuple):
    """The whole numbers that shape a rule's state."""

    buffer_size: int = 0
    batch_size: int = 0
    scheme: str = "uniform"
    n_steps: int = 0
    n_parameters: int = 0
    memory_size: int = 0


class Needs(NamedTuple):
    """What it cannot do without."""

    consecutive: bool = False
    on_policy: bool = False
    continuing: bool = False
    binary: bool = False
    actions: bool = False  # it learns to act
    behavior: bool = False  # and has no epsilon to act by
    whitening: bool = False  # it squares the features' condition number
    alone: bool = False  # its settings cannot share vector lanes


class Plugin(Protocol):
    """A user's compiled rule."""

    def identity(self) -> str:
        """A digest of what is compiled; empty if that cannot be seen."""

    def reads_probabilities(self) -> bool: ...

    def arrays(self, n_features: int) -> dict[str, slice]:
        """Where its named arrays lie in its memory."""

    def memory_size(self, n_features: int) -> int: ...

    def capsule(self, basis: Basis) -> object: ...


class Spec(NamedTuple):
    kernel: str  # a file of cpp/rules
    parameters: Mapping[str, float | Sequence[float]]  # the kernel finds them by name
    step_sizes: Mapping[str, float | Schedule]  # alpha, and perhaps beta or epsilon
    target: Aim
    needs: Needs
    traced: bool
    summed: bool  # it projects or averages
    counts_visits: bool  # a step updates one state, whose visits can then set its size
    projected: bool = False
    sizes: Sizes = Sizes()
    warmup: int = 0  # transitions before the first step
    records: tuple[str, ...] = ()  # what has a history, beside the weights
    plugin: Plugin | None = None
    version: int = 1  # of what its saved state means
