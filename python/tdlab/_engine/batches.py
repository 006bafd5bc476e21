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
    projected: bool = False  # some setting is
    lanes: bool = False
    one_trace: bool = False  # each pack's settings have the same lam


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

    def projects(members: list[int]) -> bool:
        return any(experiment.specs[i % len(experiment.specs)].projected for i in members)

    return {
        (problem, variant._replace(projected=projects(members))): members
        for (problem, variant), members in groups.items()
    }


def _lams(experiment: Experiment, settings: Array) -> Array:
    specs = experiment.specs
    return np.array([specs[i % len(specs)].target.lam for i in settings.tolist()])


def _in_lanes(experiment: Experiment, problem: int, variant: Variant, settings: Array) -> Batch:
    lams = _lams(experiment, settings)
    leaders = np.repeat(lams[:: _core.LANES], _core.LANES)[: len(lams)]
    variant = variant._replace(lanes=True, one_trace=bool((lams == leaders).all()))
    return Batch(problem, variant, settings)


def _by_trace(experiment: Experiment, problem: int, settings: Array) -> list[Array]:
    """Sorted by lam, which makes the lazy trace's epochs long. With dense features, the whole packs
    that can share one trace come apart from the rest.
    """
    lams = _lams(experiment, settings)
    settings = settings[np.argsort(lams, kind="stable")]
    counts = np.unique(lams, return_counts=True)[1]
    if len(counts) == 1 or experiment.tasks[problem][0].basis.storage != "dense":
        return [settings]
    shares = np.concatenate([np.arange(count) < count - count % _core.LANES for count in counts])
    return [part for part in (settings[shares], settings[~shares]) if len(part)]


def _fresh(experiment: Experiment) -> Iterator[Batch]:
    groups = _by_variant(experiment, range(experiment.n_settings))
    for (problem, variant), members in groups.items():
        for settings in _by_trace(experiment, problem, np.array(members)):
            n_packed = _n_packed(experiment, problem, settings)
            if n_packed:
                yield _in_lanes(experiment, problem, variant, settings[:n_packed])
            if n_packed < len(settings):
                yield Batch(problem, variant, settings[n_packed:])


def _n_packed(experiment: Experiment, problem: int, settings: Array) -> int:
    task = experiment.tasks[problem][0]
    basis = task.basis
    spec = experiment.specs[settings[0] % len(experiment.specs)]
    n_settings = len(settings)
    too_wide = basis.storage == "dense" and basis.n_features > _WIDEST_IN_LANES
    if too_wide or spec.needs.alone or task.sampling.is_greedy:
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
    if _n_packed(experiment, problem, state.settings):
        return _in_lanes(experiment, problem, variant, state.settings)
    return Batch(problem, variant, state.settings)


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
