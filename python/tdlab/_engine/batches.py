"""Splits a sweep's settings into batches that share a kernel, and lays out their state."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tdlab import _core
from tdlab._engine.experiment import Experiment
from tdlab._evaluation.basis import Basis
from tdlab._learners.prediction import Learner
from tdlab._support.checks import Array
from tdlab._support.packing import aligned_zeros


class Variant(NamedTuple):
    """The arguments that select a kernel."""

    rule: str
    schedule: tuple[float, float, bool]
    sizes: tuple[int, int]
    lanes: bool
    traced: bool
    extras: bool
    average: bool

    def kernel(self, source: _core.Source, basis: Basis, plugin: object) -> _core.Kernel:
        return _core.Kernel(self.rule, source, basis.compiled, *self[1:], plugin)


@dataclass(frozen=True, eq=False)
class Batch:
    """Unit `pack * runs + run` holds one run of the settings in row `pack`, one per lane."""

    variant: Variant
    settings: Array  # (packs, lanes); a short last pack repeats its last setting


def _outgrows_lanes(basis: Basis) -> bool:
    """Long dense vectors fill the lanes as they are, and eight sets of them overflow the cache."""
    return basis.storage == "dense" and basis.n_features > 64


def _fewest_for_lanes(basis: Basis) -> int:
    """How many settings make eight lanes quicker than running them one by one."""
    if basis.storage == "dense":
        return 2 if basis.n_features <= 4 else 4 if basis.n_features <= 32 else _core.LANES
    return 2 if basis.n_features <= 8192 else 4


def variant_of(setting: Learner, experiment: Experiment, n_outcomes: int) -> Variant:
    rule = setting._rule(n_outcomes, experiment.basis.n_features)
    schedule = experiment.step_size(setting)[1]
    traced, average, projected = setting._switches()
    return Variant(rule.name, schedule, rule.sizes, False, traced, average or projected, average)


def require_match(batches: list[Batch], experiment: Experiment, n_outcomes: int) -> None:
    """Saved batches must hold each setting, on the kernel that the setting asks for."""
    held = {
        (int(index), batch.variant._replace(lanes=False))
        for batch in batches
        for index in batch.settings.flat
    }
    shaped = all(b.settings.shape[1:] == (_core.LANES if b.variant.lanes else 1,) for b in batches)
    variants = (variant_of(setting, experiment, n_outcomes) for setting in experiment.settings)
    if not shaped or held != set(enumerate(variants)):
        raise ValueError("the saved learner state does not fit its learner; run it afresh")


def plan(experiment: Experiment, n_outcomes: int) -> list[Batch]:
    """Depends on the whole call alone, so that no way of splitting the work changes a bit."""
    groups: dict[Variant, list[int]] = defaultdict(list)
    for index, setting in enumerate(experiment.settings):
        groups[variant_of(setting, experiment, n_outcomes)].append(index)

    batches = []
    for variant, members in groups.items():
        # Similar decays make the lazy trace's epochs long.
        indices = np.array(sorted(members, key=lambda i: experiment.settings[i]._number("lam")))
        left_over = len(indices) % _core.LANES
        if not experiment.learner._lanes or _outgrows_lanes(experiment.basis):
            left_over = len(indices)
        elif left_over >= _fewest_for_lanes(experiment.basis):
            indices, left_over = np.pad(indices, (0, _core.LANES - left_over), "edge"), 0
        packed, alone = np.split(indices, [len(indices) - left_over])
        if packed.size:
            batches.append(Batch(variant._replace(lanes=True), packed.reshape(-1, _core.LANES)))
        if alone.size:
            batches.append(Batch(variant, alone[:, None]))
    return batches


def named(records: Array, kernel: _core.Kernel) -> dict[str, Array]:
    """Views of the records' fields, each shaped (units, count)."""
    return {
        name: records[:, offset : offset + count * np.dtype(kind).itemsize].view(kind)
        for name, kind, offset, count, *_ in kernel.fields
    }


def new_records(experiment: Experiment, batch: Batch, kernel: _core.Kernel) -> Array:
    (packs, lanes), runs = batch.settings.shape, experiment.runs
    records = aligned_zeros((packs * runs, kernel.record_size), np.uint8)
    fields = named(records, kernel)
    fields["run"][:, 0] = np.tile(np.arange(runs), packs)
    parameters: dict[str, list[Any]] = defaultdict(list)
    for index in batch.settings.flat:
        setting = experiment.settings[index]
        alpha = experiment.step_size(setting)[0]
        for name, value in (setting._parameters() | {"alpha": alpha}).items():
            parameters[name].append(value)
    for name in parameters.keys() & fields.keys():
        fields[name][:] = np.repeat(np.reshape(parameters[name], (packs, -1)), runs, axis=0)
    if "weights" in fields and experiment.initial.any():
        initial = np.repeat(experiment.initial, lanes)
        fields["weights"][:, : len(initial)] = initial
    return records
