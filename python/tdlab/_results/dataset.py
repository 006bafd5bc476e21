"""Labels an experiment's measurements."""

import numpy as np
import xarray as xr

from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Progress
from tdlab._support.checks import Array


def dataset(experiment: Experiment, progress: Progress) -> xr.Dataset:
    def variable(values: Array, *dims: str) -> tuple[tuple[str, ...], Array]:
        shaped = values.reshape(experiment.shape + values.shape[1:])
        shaped.flags.writeable = False  # the weights may be the very state that resumes
        return (*experiment.axes, "run", *dims), shaped

    variables = {
        metric: variable(progress.scores[:, :, index], experiment.unit)
        for index, metric in enumerate(experiment.metrics)
    }
    variables["weights"] = variable(progress.weights, "feature")
    variables["diverged_at"] = variable(progress.diverged_at)
    if experiment.settings[0]._aim().shift != "none":
        variables["reward_rate"] = variable(progress.rates)
    coords = {**experiment.axes, "run": np.arange(experiment.runs)}
    coords[experiment.unit] = experiment.checkpoints[: progress.scores.shape[-1]]
    return xr.Dataset(variables, coords)
