from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from tdlab._support.checks import Array

LANES: int

def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...

class RuleFailure(RuntimeError): ...

class Drawing(Enum):
    walk = 0
    walk_with_restarts = 1
    independent = 2
    log = 3

class Table:
    def __init__(
        self,
        offsets: Array,
        probability: Array,
        next_state: Array,
        reward: Array,
        discount: Array,
        ratio: Array,
        last: Array,
        /,
    ) -> None: ...
    @staticmethod
    def from_log(
        n_states: int,
        state: Array,
        next_state: Array,
        reward: Array,
        discount: Array,
        ratio: Array,
        last: Array,
        /,
    ) -> Table: ...

class Source:
    n_outcomes: int
    def __init__(
        self, table: Table, drawing: Drawing, n_states: int, starts: Array, chances: Array, /
    ) -> None: ...
    def outcomes(self, seed: int, first_run: int, runs: int, steps: int, /) -> Array: ...
    def states(self, seed: int, first_run: int, runs: int, steps: int, /) -> Array: ...

class Matrix:
    def __init__(
        self,
        n_rows: int,
        n_columns: int,
        values: Array | None,
        offsets: Array | None,
        columns: Array | None,
        /,
    ) -> None: ...

class Form:
    def __init__(
        self,
        rows: Matrix,
        weights: Array,
        targets: Array,
        shifts: Array | None,
        center: Array | None,
        rate_gain: float,
        root: bool,
        time_average: bool,
        /,
    ) -> None: ...

class Kernel:
    record_size: int
    scratch_size: int
    warmup: int
    in_place: bool
    fields: list[tuple[str, str, int, int, int, bool]]
    def __init__(
        self,
        rule: str,
        source: Source,
        features: Matrix,
        schedule: tuple[float, float, bool],
        sizes: tuple[int, int],
        lanes: bool,
        traced: bool,
        extras: bool,
        average: bool,
        plugin: object,
        /,
    ) -> None: ...

def run(
    work: Sequence[tuple[Kernel, Array, Array, Array, Array | None, Array]],
    forms: Sequence[Form],
    n_metrics: int,
    seed: int,
    horizon: int,
    by_episode: bool,
    checkpoints: Array,
    threads: int,
    progress: Callable[[int], object],
    /,
) -> None: ...
def rule_from_address(learn: int, /) -> object: ...
def replay_slots(
    seed: int, run: int, buffer_size: int, batch_size: int, steps: int, /
) -> Array: ...

class Ring:
    def __init__(self, capacity: int, seed: int, /) -> None: ...
    def add_scalars(
        self, state: Any, reward: Any, next_state: Any, discount: Any, ratio: Any, /
    ) -> bool: ...
    def add_arrays(
        self, state: Array, reward: Array, next_state: Array, discount: Array, ratio: Array, /
    ) -> None: ...
    def sample(self, n: int, /) -> tuple[Array, Array, Array, Array, Array]: ...
    def __len__(self) -> int: ...
