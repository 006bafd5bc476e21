"""Everything that decides a call's results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tdlab._engine.tasks import Task
from tdlab._evaluation import control
from tdlab._learners.base import Learner, spec_of, synchronous
from tdlab._learners.spec import Spec
from tdlab._support.grids import Grid
from tdlab._support.types import Array
from tdlab.schedules import Decay, InverseSqrtHorizon, resolve

VARIABLES = ("weights", "diverged_at", "reward_rate")  # of a result, beside its metrics


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    tasks: tuple[tuple[Task, ...], ...]  # for each swept problem: one for all runs, or one each
    problem_axis: dict[str, list[Any]]  # empty unless the problem is swept
    learner: Learner
    rule_identity: str  # of a plug-in's code, when the experiment began
    runs: int
    seed: int
    initial: Array
    metrics: tuple[str, ...]
    record: tuple[str, ...]
    unit: Literal["step", "episode"]
    horizon: int
    checkpoints: Array

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def first_task(self) -> Task:
        """All tasks have its states and its number of weights."""
        return self.tasks[0][0]

    @property
    def n_features(self) -> int:
        return self.first_task.basis.n_features

    def each_task(self) -> Iterator[tuple[int, slice, Task]]:
        """Each with the number of its swept problem, and its runs."""
        for problem, row in enumerate(self.tasks):
            for run, task in enumerate(row):
                yield problem, slice(run, run + 1) if len(row) > 1 else slice(0, self.runs), task

    @cached_property
    def grid(self) -> Grid:
        """The learner's."""
        return Grid(self.learner, (*self.metrics, *VARIABLES, *self.problem_axis))

    @property
    def axes(self) -> dict[str, list[Any]]:
        return self.problem_axis | self.grid.axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def n_settings(self) -> int:
        """Setting p * len(specs) + i is the learner's setting i on swept problem p."""
        return math.prod(self.shape)

    @cached_property
    def specs(self) -> list[Spec]:
        specs = [spec_of(setting, self.n_features) for setting in self.grid.points(self.learner)]
        if self.first_task.sampling.name == "synchronous":
            return list(map(synchronous, specs))
        return specs

    @property
    def acts(self) -> bool:
        return self.first_task.basis.by_state is not None

    @property
    def scored(self) -> tuple[str, ...]:
        """The metrics that the core scores by a form."""
        return tuple(name for name in self.metrics if name not in control.OWN_NAMES)

    @property
    def depends_on_horizon(self) -> bool:
        return any(isinstance(x, InverseSqrtHorizon) for x in self.specs[0].step_sizes.values())

    @cached_property
    def step_sizes(self) -> list[dict[str, tuple[float, Decay]]]:
        """On a log, a setting's horizon is what is left after its warm-up."""
        length = self.first_task.sampling.length

        def resolved(spec: Spec) -> dict[str, tuple[float, Decay]]:
            horizon = self.horizon if length is None else length - spec.warmup
            return {name: resolve(size, horizon) for name, size in spec.step_sizes.items()}

        return list(map(resolved, self.specs))

    def extended(self, done: int, horizon: int, checkpoints: Array) -> "Experiment":
        """The same experiment with a new horizon. What was recorded so far stays."""
        if horizon < done:
            raise ValueError(
                f"{self.unit}s={horizon:,} is less than the {done:,} already done; "
                "pass the new total"
            )
        if self.depends_on_horizon and horizon != self.horizon:
            raise ValueError(
                f"the step size InverseSqrtHorizon depends on the horizon, {self.horizon:,}, so "
                f"the run cannot be extended to {horizon:,}; simulate afresh"
            )
        past = self.checkpoints[self.checkpoints <= done]
        times = np.append(past, checkpoints[checkpoints > done])
        return replace(self, horizon=horizon, checkpoints=times)
