from collections.abc import Callable, Sequence
from enum import Enum

from tdlab._support.types import Array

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
        *,
        offsets: Array,
        probability: Array,
        next_state: Array,
        reward: Array,
        discount: Array,
        ratio: Array,
        last: Array,
    ) -> None: ...
    @staticmethod
    def from_log(
        *,
        n_states: int,
        state: Array,
        next_state: Array,
        reward: Array,
        discount: Array,
        ratio: Array,
        last: Array,
    ) -> Table: ...

class Source:
    def __init__(
        self,
        *,
        table: Table,
        drawing: Drawing,
        n_states: int,
        starts: Array,
        chances: Array,
        time_limit: int | None,
        row_of_outcome: Array | None,
    ) -> None: ...
    def outcomes(self, *, seed: int, first_run: int, runs: int, steps: int) -> Array: ...
    def states(self, *, seed: int, first_run: int, runs: int, steps: int) -> Array: ...
    def outcome_of_id(self, id: Array) -> Array: ...

class Matrix:
    def __init__(
        self,
        *,
        n_rows: int,
        n_columns: int,
        values: Array | None = None,
        offsets: Array | None = None,
        columns: Array | None = None,
    ) -> None: ...

class Form:
    def __init__(
        self,
        *,
        rows: Matrix,
        weights: Array,
        targets: Array,
        shifts: Array | None,
        center: Array | None,
        rate_gain: float,
        largest: bool,
        root: bool,
        time_average: bool,
    ) -> None: ...

class Schedule:
    def __init__(self, *, offset: float, power: float, by_visit: bool) -> None: ...

class Scheme(Enum):
    uniform = 0
    combined = 1
    reverse = 2
    prioritized = 3
    synchronous = 4

class Choices:
    def __init__(self, *, n_actions: int, greedy: bool, limits: Array, behavior: Array) -> None: ...

class Sizes:
    def __init__(
        self,
        *,
        buffer_size: int,
        batch_size: int,
        scheme: Scheme,
        n_steps: int,
        n_parameters: int,
        memory_size: int,
    ) -> None: ...

class Role(Enum):
    setting = 0
    learned = 1
    observed = 2
    outcomes = 3

class Field:
    name: str
    role: Role
    type: str
    count: int

class Machine:
    record_size: int
    scratch_size: int
    in_place: bool
    largest_group: int
    fields: list[Field]
    def __init__(
        self,
        *,
        rule: str,
        source: Source,
        features: Matrix,
        schedules: Sequence[Schedule],
        sizes: Sizes,
        warmup: int,
        lanes: bool,
        traced: bool,
        one_trace: bool,
        summed: bool,
        projected: bool,
        taped: bool,
        n_time_averages: int,
        whitened: Matrix | None,
        axes: Matrix | None,
        plugin: object,
        behavior: Array,
        choices: Choices | None,
        live_rows: Array,
    ) -> None: ...

class Batch:
    def __init__(
        self,
        *,
        machine: Machine,
        first_run: int,
        state: dict[str, Array],
        forms: list[Form],
        form_of: Array,
        overflowed_at: Array,
        scores: Array,
        final_scores: Array,
        rates: Array,
        estimates: Array | None,
        histories: dict[str, Array],
        totals: Array,
    ) -> None: ...

def run(
    *,
    batches: Sequence[Batch],
    seed: int,
    horizon: int,
    by_episode: bool,
    checkpoints: Array,
    marks: Sequence[int],
    threads: int,
    progress: Callable[[int], object],
) -> None: ...
def rule_from_address(*, learn: int, version: int) -> object: ...
def replay_slots(
    seed: int, run: int, buffer_size: int, batch_size: int, steps: int, filling: bool = False
) -> Array: ...

class Planner:
    def __init__(
        self, *, offsets: Array, next_state: Array, reach: Array, reward: Array, order: Array
    ) -> None: ...
    def improve(self, *, values: Array, policy: Array, sweeps: int) -> bool: ...

class Ring:
    def __init__(
        self, *, capacity: int, seed: int, scheme: Scheme, priority: float, correction: float
    ) -> None: ...
    def add_scalars(
        self,
        state: object,
        reward: object,
        next_state: object,
        discount: object,
        ratio: object,
        action: object,
    ) -> bool: ...
    def add_arrays(
        self,
        *,
        state: Array,
        reward: Array,
        next_state: Array,
        discount: Array,
        ratio: Array,
        action: Array,
    ) -> None: ...
    def sample_into(self, batch_size: int, columns: dict[str, object]) -> None: ...
    def update_priorities(self, index: object, errors: object) -> bool: ...
    def __len__(self) -> int: ...
