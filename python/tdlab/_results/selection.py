"""Narrows an experiment to some of its settings."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Snapshot
from tdlab._support import checks as check

_TYPED = 1e-9  # how far a typed number may lie from a computed one, as 0.3 from 0.1 * 3


def _place(name: str, wanted: object, labels: Sequence[object]) -> int:
    if wanted is None and None not in labels:
        wanted = math.inf  # no radius
    if getattr(wanted, "shape", None) == ():
        wanted = np.asarray(wanted).item()
    if wanted in labels:
        return labels.index(wanted)
    for place, label in enumerate(labels):
        numbers = isinstance(label, float) and isinstance(wanted, float)
        if numbers and math.isclose(label, wanted, rel_tol=_TYPED):  # type: ignore[arg-type]
            return place
    raise ValueError(f"{name}={check.show(wanted)} was not run; choose from {check.show(labels)}")


def _pick(name: str, wanted: object, labels: Sequence[object]) -> int | list[int]:
    several = isinstance(wanted, list | tuple | range) or getattr(wanted, "ndim", 0) > 0
    if not several or (isinstance(wanted, tuple) and wanted in labels):
        return _place(name, wanted, labels)
    places = [_place(name, x, labels) for x in wanted]  # type: ignore[attr-defined]
    if not places:
        raise ValueError(f"{name}={check.show(wanted)} selects nothing; list at least one value")
    return places


def select(
    experiment: Experiment, snapshot: Snapshot, wanted: Mapping[str, object]
) -> tuple[Experiment, Snapshot]:
    axes = experiment.axes
    if not wanted:
        return experiment, snapshot
    if not axes:
        raise ValueError(
            f"{experiment.learner} sweeps nothing, so there is no {next(iter(wanted))}; "
            "use the result as it is"
        )
    picks = {x: _pick(x, wanted[check.choice("the swept field", x, axes)], axes[x]) for x in wanted}
    places = [np.atleast_1d(picks.get(name, range(len(axes[name])))) for name in axes]
    chosen = np.arange(experiment.n_settings).reshape(experiment.shape)[np.ix_(*places)]
    narrowed = dataclasses.replace(
        experiment, learner=experiment.grid.select(experiment.learner, picks)
    )
    for name, labels in experiment.problem_axis.items():
        kept = {} if isinstance(picks.get(name), int) else {name: [labels[i] for i in places[0]]}
        tasks = tuple(experiment.tasks[i] for i in places[0])
        narrowed = dataclasses.replace(narrowed, tasks=tasks, problem_axis=kept)
    return narrowed, snapshot.of_settings(chosen.ravel())
