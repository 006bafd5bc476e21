"""The work that goes to the core, here or on a worker, and what comes back."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tdlab import _core
from tdlab._engine.batches import Variant
from tdlab._support.packing import zero_rows
from tdlab._support.types import Array


def writable_copy(name: str, array: Array) -> Array:
    """The core may work in the weights where they lie, and so needs them padded."""
    copy = zero_rows(array.shape) if name == "weights" else np.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


class Piece(NamedTuple):
    """Some runs of some settings of a batch. Arrays are (settings, runs, ...) unless they say."""

    task: int
    variant: Variant
    first_run: int
    parameters: dict[str, Array]  # (settings, 1, entries)
    form_of: Array  # (settings, metrics)
    learned: dict[str, Array]
    observed: dict[str, Array]  # (packs, runs, entries)
    overflowed_at: Array

    @property
    def n_runs(self) -> int:
        return int(self.overflowed_at.shape[1])

    @property
    def n_packs(self) -> int:
        return len(self.observed["time"])

    def copy(self) -> "Piece":
        return self._replace(
            learned={name: writable_copy(name, x) for name, x in self.learned.items()},
            observed={name: writable_copy(name, x) for name, x in self.observed.items()},
            overflowed_at=self.overflowed_at.copy(),
        )

    def part(self, packs: slice, runs: slice) -> "Piece":
        width = _core.LANES if self.variant.lanes else 1
        settings = slice(packs.start * width, packs.stop * width)
        return self._replace(
            first_run=self.first_run + runs.start,
            parameters={name: x[settings] for name, x in self.parameters.items()},
            form_of=self.form_of[settings],
            learned={name: x[settings, runs] for name, x in self.learned.items()},
            observed={name: x[packs, runs] for name, x in self.observed.items()},
            overflowed_at=self.overflowed_at[settings, runs],
        )

    def split(self, size: int) -> list[list["Piece"]]:
        """Parts of about this many packs times runs, in rows by their packs."""

        def slices(n: int, longest: int) -> list[slice]:
            count = -(-n // longest)
            edges = [n * i // count for i in range(count + 1)]
            return list(itertools.starmap(slice, itertools.pairwise(edges)))

        runs = slices(self.n_runs, max(1, size // self.n_packs))
        return [[self.part(packs, x) for x in runs] for packs in slices(self.n_packs, size)]


class Report(NamedTuple):
    """What became of a piece."""

    learned: dict[str, Array]
    observed: dict[str, Array]
    overflowed_at: Array
    scores: Array  # (settings, runs, metrics, checkpoints)
    final: Array
    rates: Array
    weights: Array
    histories: dict[str, Array]
    totals: Array  # (settings, runs, marks, kinds): what agents had earned


def join(reports: Sequence[Report], axis: int) -> Report:
    """Along the settings (0) or the runs (1)."""

    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {name: joined([part[name] for part in parts]) for name in parts[0]}
        return np.concatenate(parts, axis)

    return reports[0] if len(reports) == 1 else Report(*map(joined, zip(*reports, strict=True)))


class Stretch(NamedTuple):
    """How far to go, and where to record on the way."""

    stop: int
    checkpoints: Array
