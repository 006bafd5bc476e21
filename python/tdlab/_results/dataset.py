"""Labels an experiment's measurements."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Snapshot
from tdlab._support.types import Array

DIVERGENCE = 1e6  # how far above both its start and the values' scale an error must end


def label_array(labels: Sequence[object]) -> Array:
    """Tuples and mixed labels stay whole."""
    if all(type(x) in (int, float) for x in labels) or all(type(x) is str for x in labels):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def coordinates(experiment: Experiment) -> dict[str, Array]:
    swept = {name: label_array(labels) for name, labels in experiment.axes.items()}
    return swept | {"run": np.arange(experiment.runs)}


def diverged_at(experiment: Experiment, snapshot: Snapshot) -> Array:
    """(settings, runs): the first checkpoint past that height, or with an overflow."""
    with np.errstate(over="ignore"):
        ceilings = DIVERGENCE * np.maximum(snapshot.first, snapshot.scales)
    when = snapshot.overflowed_at.copy()
    ended_high = (np.abs(snapshot.final) > ceilings).any(axis=-1) & np.isnan(when)
    high = (np.abs(snapshot.scores[ended_high]) > ceilings[ended_high][..., None]).any(axis=1)
    times = np.append(experiment.checkpoints[: high.shape[-1]], snapshot.done)
    when[ended_high] = times[np.column_stack([high, np.ones(ended_high.sum())]).argmax(axis=1)]
    return when


def dataset(experiment: Experiment, snapshot: Snapshot) -> xr.Dataset:
    def variable(values: Array, *dims: str) -> tuple[tuple[str, ...], Array]:
        shaped = values.reshape(experiment.shape + values.shape[1:])
        shaped.flags.writeable = False  # the weights may be the very state that resumes
        return (*experiment.axes, "run", *dims), shaped

    variables = {
        metric: variable(snapshot.scores[:, :, index], experiment.unit)
        for index, metric in enumerate(experiment.metrics)
    }
    variables["weights"] = variable(snapshot.weights, "feature")
    variables["diverged_at"] = variable(diverged_at(experiment, snapshot))
    if experiment.specs[0].target.shift != "none":
        variables["reward_rate"] = variable(snapshot.rates)
    times = experiment.checkpoints[: snapshot.scores.shape[-1]]
    return xr.Dataset(variables, coordinates(experiment) | {experiment.unit: times})
