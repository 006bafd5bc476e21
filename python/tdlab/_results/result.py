"""What a simulation returns."""

import functools
import os
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdlab._engine.driver import drive
from tdlab._engine.experiment import Experiment, read_checkpoints, read_horizon
from tdlab._engine.snapshot import Progress
from tdlab._evaluation.problem import Problem
from tdlab._learners.prediction import Learner
from tdlab._models.mrp import MRP
from tdlab._results.dataset import dataset
from tdlab._results.statistics import interval
from tdlab._support import checks as check
from tdlab._support.checks import Array

Path = str | os.PathLike[str]


def _label_array(labels: Any) -> Array:
    if len(set(map(type, labels))) == 1 and isinstance(labels[0], int | float | str):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


class Result:
    """Errors at each checkpoint and the final weights, for each setting and run.

    `result[metric]` is a DataArray shaped (sweeps..., run, step), or (sweeps..., run, episode).
    """

    def __init__(self, experiment: Experiment, progress: Progress) -> None:
        self._experiment, self._progress = experiment, progress

    def __repr__(self) -> str:
        experiment = self._experiment
        return (
            f"Result({experiment.learner}, {experiment.unit}s={self.steps:,}, "
            f"runs={experiment.runs}, metrics={experiment.metrics})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self._experiment, self._progress)

    @property
    def learner(self) -> Learner:
        """The learner that was run."""
        return self._experiment.learner

    @property
    def problem(self) -> Problem:
        """The problem that it was run on."""
        return self._experiment.problem

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the recorded metrics."""
        return self._experiment.metrics

    @property
    def steps(self) -> int:
        """The steps, or episodes, that each run has done so far."""
        return self._progress.done

    @cached_property
    def data(self) -> xr.Dataset:
        """Everything recorded, as one Dataset."""
        return dataset(self._experiment, self._progress)

    def __getitem__(self, metric: str) -> xr.DataArray:
        if metric not in self.data:
            raise KeyError(
                f"{metric!r} is not among the recorded {self.metrics}; add it to metrics="
            )
        return self.data[metric]

    @property
    def weights(self) -> xr.DataArray:
        """The final estimate, (sweeps..., run, feature); infinite where the run diverged."""
        return self.data["weights"]

    @property
    def diverged_at(self) -> xr.DataArray:
        """The first checkpoint at which the weights' norm had passed 1e150; NaN if it never did."""
        return self.data["diverged_at"]

    @property
    def values(self) -> xr.DataArray:
        """The estimated values, (sweeps..., run, state)."""
        experiment, weights = self._experiment, self.weights
        origin, basis = experiment.origin, experiment.basis
        size = 24 * weights.size // basis.n_features * basis.n_states
        check.memory(
            "the values of every run", size, "multiply the weights you need by the features"
        )
        lost = self.diverged_at.notnull().to_numpy()[..., None]
        values = basis.values(np.where(lost, 0, weights))
        if experiment.settings[0]._aim().shift == "mean":
            if isinstance(origin, MRP):
                mass = origin.stationary
            else:
                mass = np.bincount(origin.state, minlength=basis.n_states) / len(origin)
            level = self.data["reward_rate"].to_numpy() / (1 - experiment.gamma)
            values = values + (level - values @ mass)[..., None]
        labelled = weights.isel(feature=0)
        states = np.arange(basis.n_states) if origin.states is None else _label_array(origin.states)
        coords, dims = {**labelled.coords, "state": states}, (*labelled.dims, "state")
        return xr.DataArray(np.where(lost, np.inf, values), coords, dims, name="values")

    def final(self, metric: str) -> xr.DataArray:
        """A recorded metric after the last step, (sweeps..., run), even if no checkpoint is."""
        values = self._progress.final[
            ..., self.metrics.index(check.choice("metric", metric, self.metrics))
        ]
        return self.diverged_at.copy(data=values.reshape(self.diverged_at.shape)).rename(metric)

    def summary(self) -> pd.DataFrame:
        """One row per setting and metric: the final error's mean over runs, its 95%
        interval (Student's t), and the number of runs that diverged.
        """
        experiment, progress = self._experiment, self._progress
        levels = dict(experiment.axes)
        columns = {"diverged": (~np.isnan(progress.diverged_at)).sum(axis=1)}
        if experiment.metrics:
            levels["metric"] = list(experiment.metrics)
            found = map(np.ravel, interval(progress.final, axis=1))
            columns["diverged"] = np.repeat(columns["diverged"], len(experiment.metrics))
            columns = dict(zip(("mean", "low", "high"), found, strict=True)) | columns
        if not levels:
            return pd.DataFrame(columns)
        index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        return pd.DataFrame(columns, index if len(levels) > 1 else index.get_level_values(0))

    def save(self, path: Path) -> None:
        """Write one netCDF file with the problem, the settings and the learners' full state.

        The write is atomic: if it fails, a file that was there stays whole.
        """
        from tdlab._results.files import save

        save(path, self._experiment, self._progress)

    def resume(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        checkpoints: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> "Result":
        """Carry on to a new total of steps or episodes, exactly as one longer call would have.

        With neither, finish what an interrupted call had planned. `checkpoints` applies to
        what is still to come. This Result stays as it is.
        """
        experiment = self._experiment
        if not isinstance(experiment.origin, MRP):
            raise ValueError("a fitted log has no further steps; fit a longer log instead")
        unit, horizon = experiment.unit, experiment.horizon
        if steps is not None or episodes is not None:
            unit, horizon = read_horizon(steps, episodes)
        if unit != experiment.unit:
            raise ValueError(f"this run counts {experiment.unit}s; pass {experiment.unit}s=")
        if horizon != experiment.horizon or checkpoints is not None:
            times = read_checkpoints(checkpoints, horizon, self.metrics)
            experiment = experiment.extended(self.steps, horizon, times)
        return carry_on(experiment, None, self._progress, threads, progress, executor)


def carry_on(
    experiment: Experiment,
    problem: Problem | None,
    before: Progress | None,
    threads: int | None,
    show: bool | None,
    executor: Any = None,
    save_to: Path | None = None,
    save_every: float = 60.0,
) -> Result:
    saver = None
    if save_to is not None:
        from tdlab._results.files import require_writable, save

        require_writable(save_to)
        saver = functools.partial(save, save_to, experiment)
    every = check.real("save_every", save_every, 0)
    options = {"threads": threads, "show": show, "executor": executor}
    return Result(
        experiment, drive(experiment, problem, before, save=saver, save_every=every, **options)
    )


def load(path: Path) -> Result:
    """Open a file that `Result.save` or `simulate(save_to=...)` wrote. No code in it is run."""
    from tdlab._results.files import load

    return Result(*load(path))
