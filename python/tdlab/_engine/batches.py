"""Groups a sweep's settings into batches that share a kernel."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tdlab import _core
from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import State
from tdlab._evaluation.basis import Basis
from tdlab._learners.spec import Sizes
from tdlab._support.types import Array
from tdlab.schedules import Decay

_WIDEST_IN_LANES = 64  # dense features; eight sets of longer vectors overflow the cache
MISFIT = "the saved learner state does not fit its learner; run it afresh"


class Variant(NamedTuple):
    """The arguments that select a kernel."""

    rule: str
    decays: tuple[Decay, ...]
    sizes: Sizes
    warmup: int
    traced: bool
    summed: bool
    lanes: bool = False


class Batch(NamedTuple):
    problem: int  # of the swept ones
    variant: Variant
    settings: Array  # with lanes, each eight in turn form a pack

    @property
    def n_packs(self) -> int:
        return math.ceil(len(self.settings) / (_core.LANES if self.variant.lanes else 1))


def _fewest_for_lanes(basis: Basis) -> int:
    """How many settings make eight lanes quicker than running them one by one, as measured."""
    if basis.storage == "dense":
        return 2 if basis.n_features <= 4 else 4 if basis.n_features <= 32 else _core.LANES
    return 2 if basis.n_features <= 8192 else 4


def _by_variant(
    experiment: Experiment, settings: Sequence[int]
) -> dict[tuple[int, Variant], list[int]]:
    groups: dict[tuple[int, Variant], list[int]] = defaultdict(list)
    for setting in settings:
        problem, index = divmod(setting, len(experiment.specs))
        spec = experiment.specs[index]
        variant = Variant(
            rule=spec.kernel,
            decays=tuple(decay for _, decay in experiment.step_sizes[index].values()),
            sizes=spec.sizes,
            warmup=spec.warmup,
            traced=spec.traced,
            summed=spec.summed,
        )
        groups[problem, variant].append(setting)
    return groups


def _fresh(experiment: Experiment) -> Iterator[Batch]:
    specs = experiment.specs
    for (problem, variant), members in _by_variant(
        experiment, range(experiment.n_settings)
    ).items():
        # Similar decays make the lazy trace's epochs long.
        settings = np.array(sorted(members, key=lambda i: specs[i % len(specs)].target.lam))
        n_packed = _n_packed(experiment, problem, len(settings))
        if n_packed:
            yield Batch(problem, variant._replace(lanes=True), settings[:n_packed])
        if n_packed < len(settings):
            yield Batch(problem, variant, settings[n_packed:])


def _n_packed(experiment: Experiment, problem: int, n_settings: int) -> int:
    basis = experiment.tasks[problem][0].basis
    too_wide = basis.storage == "dense" and basis.n_features > _WIDEST_IN_LANES
    if too_wide or experiment.specs[0].needs.alone:
        return 0
    left_over = n_settings % _core.LANES
    return n_settings if left_over >= _fewest_for_lanes(basis) else n_settings - left_over


def _resumed(experiment: Experiment, state: State) -> Batch:
    (key, *others) = _by_variant(experiment, state.settings.tolist())
    if others:
        raise ValueError(MISFIT)
    if state.version != experiment.specs[0].version:
        raise ValueError(
            f"the saved state of {experiment.learner} has version {state.version}, which this "
            "tdlab cannot carry on from; use the tdlab that saved it, or run it afresh"
        )
    problem, variant = key
    lanes = _n_packed(experiment, problem, len(state.settings)) > 0
    return Batch(problem, variant._replace(lanes=lanes), state.settings)


def plan(experiment: Experiment, states: Sequence[State] | None) -> list[Batch]:
    """It depends on the whole call alone, so that no way of splitting the work changes a bit.

    Settings that ran together stay together.
    """
    if states is None:
        return list(_fresh(experiment))
    held = sorted(setting for state in states for setting in state.settings.tolist())
    if held != list(range(experiment.n_settings)):
        raise ValueError(MISFIT)
    return [_resumed(experiment, state) for state in states]
