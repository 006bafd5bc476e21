"""What a simulation returns."""

import html
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._engine.arguments import read_checkpoints, read_horizon
from tdlab._engine.distribute import Executor
from tdlab._engine.driver import Options, drive
from tdlab._engine.experiment import Experiment
from tdlab._engine.job import Job
from tdlab._engine.snapshot import Snapshot
from tdlab._engine.tasks import Task
from tdlab._evaluation import control
from tdlab._evaluation.problem import Problem
from tdlab._learners.base import Learner
from tdlab._results import files, selection, statistics
from tdlab._results.dataset import coordinates, dataset, label_array
from tdlab._support import checks as check
from tdlab._support.types import Array, FilePath

Over: TypeAlias = Literal["last", "auc"]


def html_view(title: str, table: pd.DataFrame) -> str:
    """For a notebook."""
    rows = table.to_html(max_rows=10, float_format="{:.4g}".format, na_rep="")
    return f"<div><p><code>{html.escape(title)}</code></p>{rows}</div>"


class Result:
    """Errors at each checkpoint and the final weights, for each setting and run.

    `result[metric]` is a DataArray shaped (sweeps..., run, step), or (sweeps..., run, episode).
    """

    def __init__(self, experiment: Experiment, snapshot: Snapshot) -> None:
        self.experiment = experiment
        self.snapshot = snapshot

    def __repr__(self) -> str:
        experiment = self.experiment
        return (
            f"Result({experiment.learner}, {experiment.unit}s={self.steps:,}, "
            f"runs={experiment.runs}, metrics={experiment.metrics})"
        )

    def _repr_html_(self) -> str:
        return html_view(repr(self), self.summary())

    def __reduce__(self) -> tuple[object, ...]:
        return Result, (self.experiment, self.snapshot)

    @property
    def learner(self) -> Learner:
        """The learner that was run."""
        return self.experiment.learner

    @property
    def problem(self) -> Problem:
        """The problem that it was run on, if there was just one."""
        if len(self.problems) > 1:
            raise ValueError(
                f"this result has {len(self.problems):,} problems; take one from .problems, or "
                "from a sweep with .sel"
            )
        return self.problems[0]

    @property
    def problems(self) -> list[Problem]:
        """Every problem: by the swept label, and within that by run."""
        return [task.problem for _, _, task in self.experiment.each_task()]

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the recorded metrics."""
        return self.experiment.metrics

    @property
    def steps(self) -> int:
        """The steps, or episodes, that each run has done so far."""
        return self.snapshot.done

    @cached_property
    def data(self) -> xr.Dataset:
        """The metrics and the final estimates, as one Dataset."""
        return dataset(self.experiment, self.snapshot)

    def __getitem__(self, metric: str) -> xr.DataArray:
        if metric not in self.data:
            raise KeyError(
                f"{metric!r} is not among the recorded {self.metrics}; add it to metrics="
            )
        return self.data[metric]

    @property
    def weights(self) -> xr.DataArray:
        """The final estimate, (sweeps..., run, feature); infinite where it overflowed."""
        return self._labelled("weights", check.frozen(self.snapshot.weights.view()), feature=None)

    @property
    def diverged_at(self) -> xr.DataArray:
        """The first checkpoint at which a run's divergence showed; NaN if it did not diverge."""
        return self.data["diverged_at"]

    def _labelled(self, name: str, values: Array, **more: Array | None) -> xr.DataArray:
        """From (settings, runs, more...)."""
        coords = coordinates(self.experiment)
        dims = (*coords, *more)
        coords |= {dim: labels for dim, labels in more.items() if labels is not None}
        shaped = values.reshape(self.experiment.shape + values.shape[1:])
        return xr.DataArray(shaped, coords, dims, name=name)

    def _task_places(self) -> Iterator[tuple[tuple[slice, slice], Task]]:
        """Each task, and where it lies in an array of (settings, runs, ...)."""
        n = len(self.experiment.specs)
        for problem, runs, task in self.experiment.each_task():
            yield (slice(problem * n, (problem + 1) * n), runs), task

    @property
    def values(self) -> xr.DataArray:
        """The estimated values, (sweeps..., run, state). A terminal state's is 0.

        In control, each is its state's greatest action value.
        """
        if self.experiment.acts:
            return self.q_values.max("action").rename("values")
        experiment = self.experiment
        snapshot = self.snapshot
        n_states = experiment.first_task.sampling.n_states
        size = 24 * snapshot.rates.size * n_states
        check.memory("the values of every run", size, "select some settings with .sel")
        lost = ~np.isnan(snapshot.overflowed_at)
        values = np.empty((*lost.shape, n_states))
        for own, task in self._task_places():
            found = task.basis.values(np.where(lost[own][..., None], 0, snapshot.weights[own]))
            if experiment.specs[0].target.shift == "mean":
                level = snapshot.rates[own] / (1 - task.sampling.gamma)
                found = found + (level - found @ task.sampling.mass)[..., None]
            found[..., task.sampling.terminal] = 0
            values[own] = found
        values[lost] = np.inf
        return self._labelled("values", values, state=self._states)

    @property
    def _states(self) -> Array:
        sampling = self.experiment.first_task.sampling
        return label_array(sampling.states) if sampling.states else np.arange(sampling.n_states)

    @property
    def q_values(self) -> xr.DataArray:
        """The estimated action values, (sweeps..., run, state, action); -inf if unavailable."""
        experiment = self.experiment
        mdp = experiment.first_task.acting.mdp
        lost = ~np.isnan(self.snapshot.overflowed_at)
        size = 24 * lost.size * mdp.available.size
        check.memory("the action values of every run", size, "select some settings with .sel")
        weights = np.where(lost[..., None], 0, self.snapshot.weights)
        values = np.empty((*lost.shape, *mdp.available.shape))
        for own, task in self._task_places():
            values[own] = control.q_values(task.acting, task.basis, weights[own])
        values[lost[..., None, None] & np.isfinite(values)] = np.inf
        actions = label_array(mdp.actions or range(mdp.n_actions))
        return self._labelled("q_values", values, state=self._states, action=actions)

    @property
    def policy(self) -> xr.DataArray:
        """The greedy action, (sweeps..., run, state); of tied ones, the first."""
        values = self.q_values
        chosen = values["action"].to_numpy()[values.to_numpy().argmax(axis=-1)]
        return values.isel(action=0, drop=True).copy(data=chosen).rename("policy")

    def history(self, name: str = "weights") -> xr.DataArray:
        """What `record` named, at each checkpoint: (sweeps..., run, step, feature)."""
        if name not in self.experiment.record:
            raise KeyError(
                f"{name!r} is not among the recorded {self.experiment.record}; add it to record="
            )
        values = self.snapshot.histories[name]
        dims: dict[str, Array | None] = {self.experiment.unit: self._times}
        if name == "reward_rate" and values.shape[-1] == 1:
            return self._labelled(name, values[..., 0], **dims)
        dims["feature" if values.shape[-1] == self.experiment.n_features else "entry"] = None
        return self._labelled(name, values, **dims)

    @property
    def _times(self) -> Array:
        return self.experiment.checkpoints[: self.snapshot.scores.shape[-1]]

    def _index(self, metric: str | None) -> int:
        if not self.metrics:
            raise ValueError("the result has metrics=(), so no errors; simulate with a metric")
        if metric is None:
            return 0
        return self.metrics.index(check.choice("metric", metric, self.metrics))

    def final(self, metric: str | None = None) -> xr.DataArray:
        """A recorded metric after the last step, (sweeps..., run), even if no checkpoint is."""
        index = self._index(metric)
        return self._labelled(self.metrics[index], self.snapshot.final[..., index])

    def auc(self, metric: str | None = None) -> xr.DataArray:
        """A metric's mean over steps (or episodes) 1 to T, taken as linear between checkpoints.

        It is shaped (sweeps..., run). The start and the end count as checkpoints. For `return`,
        `reward` and `episode_length` it is the exact mean over all episodes or steps.
        """
        index = self._index(metric)
        snapshot = self.snapshot
        if snapshot.totals is not None and (name := self.metrics[index]) in control.EARNINGS:
            return self._labelled(name, control.earned(name, snapshot.totals[:, :, -1]))
        if self.steps == 0:
            return self.final(metric)
        inner = (self._times > 0) & (self._times < self.steps)
        scores = snapshot.scores[:, :, index]
        known = [
            snapshot.first[..., index, None],
            scores[..., inner],
            snapshot.final[..., index, None],
        ]
        curve = np.concatenate(known, axis=-1)
        if len(self._times) and (self._times[0] == 0 or np.isnan(curve[..., 0]).any()):
            curve[..., 0] = scores[..., 0]
        weights = statistics.area_weights(np.concatenate([[0], self._times[inner], [self.steps]]))
        with np.errstate(over="ignore"):
            area = (curve[..., weights > 0] * weights[weights > 0]).sum(axis=-1)
        return self._labelled(self.metrics[index], area)

    def over(self, over: Over, metric: str | None = None) -> xr.DataArray:
        # One figure for each setting and run.
        last = check.choice("over", over, get_args(Over)) == "last"
        return self.final(metric) if last else self.auc(metric)

    def summary(self, over: Over = "last") -> pd.DataFrame:
        """One row per setting and metric: the mean over runs of the final error or of its `auc`,
        a 95% interval, and the number of runs that diverged.
        """
        check.choice("over", over, get_args(Over))
        levels: dict[str, Any] = coordinates(self.experiment)
        del levels["run"]
        columns = {"diverged": self.diverged_at.notnull().sum("run").to_numpy().ravel()}
        if self.metrics:
            levels["metric"] = list(self.metrics)
            each = [
                statistics.of_metric(x, self.over(over, x).to_numpy(), -1) for x in self.metrics
            ]
            figures: Array = np.moveaxis(np.array(each), 0, -1).reshape(3, -1)
            columns["diverged"] = np.repeat(columns["diverged"], len(self.metrics))
            columns = dict(zip(("mean", "low", "high"), figures, strict=True)) | columns
        if not levels:
            return pd.DataFrame(columns)
        index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        return pd.DataFrame(columns, index if len(levels) > 1 else index.get_level_values(0))

    def best(self, metric: str | None = None, over: Over = "last") -> dict[str, Any]:
        """The setting with the least mean error, or the greatest return or reward, among those
        where no run diverged, if any.
        """
        figures = self.over(over, metric)
        means = statistics.student(figures.to_numpy(), axis=-1)[0].ravel()
        means = -means if figures.name in control.GAINS else means
        unstable = self.diverged_at.notnull().any("run").to_numpy().ravel()
        places = np.unravel_index(np.lexsort([means, unstable])[0], self.experiment.shape or 1)
        axes = self.experiment.axes
        return {name: axes[name][place] for name, place in zip(axes, places, strict=False)}

    def sel(self, /, **fields: object) -> "Result":
        """The Result at some settings. One value drops its dimension, and a list keeps it."""
        return Result(*selection.select(self.experiment, self.snapshot, fields))

    def save(self, path: FilePath) -> None:
        """Write one netCDF file with the problem, the settings and the learners' full state.

        The write is atomic: if it fails, a file that was there stays whole.
        """
        files.save(path, files.Saved(self.experiment, self.snapshot))

    def resume(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        checkpoints: ArrayLike | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Executor | None = None,
    ) -> "Result":
        """Carry on to a new total of steps or episodes, exactly as one longer call would have.

        With neither, finish what an interrupted call had planned. `checkpoints` applies to
        what is still to come. This Result stays as it is.
        """
        experiment = self.experiment
        if experiment.first_task.sampling.length is not None:
            raise ValueError("a fitted log has no further steps; fit a longer log instead")
        horizon = experiment.horizon
        if steps is not None or episodes is not None:
            unit, horizon = read_horizon(steps, episodes)
            if unit != experiment.unit:
                raise ValueError(f"this run counts {experiment.unit}s; pass {experiment.unit}s=")
        if horizon != experiment.horizon or checkpoints is not None:
            recording = bool(experiment.metrics or experiment.record)
            times = read_checkpoints(checkpoints, horizon, experiment.unit, recording=recording)
            experiment = experiment.extended(self.steps, horizon, times)
        options = Options.read(threads=threads, progress=progress, executor=executor)
        job = Job(experiment, self.snapshot, options.threads)
        return Result(experiment, drive(job, self.snapshot, options))
