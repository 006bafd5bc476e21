"""Everything that decides a call's results, checked once."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdlab._data.transitions import Transitions
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.metrics import NAMES
from tdlab._evaluation.problem import Problem
from tdlab._learners.prediction import Learner
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support import sweeps
from tdlab._support.checks import Array, Matrix
from tdlab.schedules import InverseSqrtHorizon, VisitCount, resolve


@dataclass(frozen=True, eq=False)
class Experiment:
    origin: MRP | Transitions
    basis: Basis
    learner: Learner
    runs: int
    seed: int
    initial: Array
    start: Matrix | None  # only where it is not the model's own
    sampling: str
    metrics: tuple[str, ...]
    unit: str  # "step" or "episode"
    horizon: int
    checkpoints: Array

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        return sweeps.axes(self.learner)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @cached_property
    def settings(self) -> list[Learner]:
        n = math.prod(self.shape)
        check.memory(f"a sweep of {n:,} settings", 1000 * n, "sweep fewer values")
        return sweeps.singles(self.learner)

    @property
    def depends_on_horizon(self) -> bool:
        return isinstance(getattr(self.learner, "alpha", None), InverseSqrtHorizon)

    @property
    def problem(self) -> Problem:
        if not isinstance(self.origin, MRP):
            raise ValueError("a fitted log has no model; its empirical one is transitions.to_mrp()")
        return Problem._of(self.origin, self.basis)

    def step_size(self, setting: Learner) -> tuple[float, tuple[float, float, bool]]:
        """On a log, a setting's horizon is what is left after its buffer has filled."""
        horizon = self.horizon
        if isinstance(self.origin, Transitions):
            horizon = len(self.origin) - setting._number("buffer_size")
        return resolve(getattr(setting, "alpha", 0.0), horizon)

    def extended(self, done: int, horizon: int, checkpoints: Array) -> "Experiment":
        """The same experiment with a new horizon. What was recorded so far stays."""
        if horizon < done:
            raise ValueError(
                f"{self.unit}s={horizon:,} is less than the {done:,} already done; "
                "pass the new total"
            )
        if self.depends_on_horizon and horizon != self.horizon:
            raise ValueError(
                f"the step size {vars(self.learner)['alpha']} depends on the horizon, "
                f"{self.horizon:,}, so the run cannot be extended to {horizon:,}; simulate afresh"
            )
        times = np.append(
            self.checkpoints[self.checkpoints <= done], checkpoints[checkpoints > done]
        )
        return replace(self, horizon=horizon, checkpoints=times)

    def validate(self) -> None:
        """Refuse, by name, each combination that is not defined."""
        origin, name = self.origin, type(self.learner).__name__
        by_visit = isinstance(getattr(self.learner, "alpha", None), VisitCount)
        for limits in {setting._limits() for setting in self.settings}:
            refusal = None
            if limits.consecutive and self.sampling == "iid":
                refusal = "needs consecutive transitions, not sampling='iid'; use 'markov'"
            elif limits.on_policy and origin.is_off_policy:
                refusal = "is on-policy only, but these transitions are off-policy; use TD or TDC"
            elif limits.continuing and origin.is_episodic:
                refusal = "needs a continuing task, but this one is episodic; use TD"
            elif limits.binary and not self.basis.is_binary:
                refusal = "needs binary features for its replacing trace; use 'accumulating'"
            elif by_visit and not (limits.one_state_per_step and self.basis.features is None):
                refusal = (
                    "cannot use a VisitCount step size, which needs a tabular problem and one "
                    "state per update; use Polynomial"
                )
            if refusal:
                raise ValueError(f"{self.learner} {refusal}")
        if self.settings[0]._aim().shift == "mean" and not self.gamma < 1:
            raise ValueError(f"{name} divides by 1 - gamma, and needs one constant gamma below 1")
        if self.unit == "episode":
            self._validate_episodes()

    @property
    def gamma(self) -> float:
        """NaN for a log whose discount varies."""
        if isinstance(self.origin, MRP):
            return self.origin.gamma
        discount = self.origin.discount
        return float(discount[0]) if (discount == discount[0]).all() else math.nan

    def _validate_episodes(self) -> None:
        mrp, remedy = self.problem.mrp, "pass steps= instead"
        if not mrp.is_episodic:
            raise ValueError(
                f"episodes={self.horizon} needs a model with `terminal` states and a `start`; "
                f"{remedy}"
            )
        if self.sampling == "iid":
            raise ValueError(
                f"episodes={self.horizon} has no meaning with sampling='iid'; {remedy}"
            )
        if self.depends_on_horizon:
            raise ValueError(
                f"InverseSqrtHorizon needs the number of steps, not episodes; {remedy}"
            )
        if (traps := mrp._endless_states).size:
            raise ValueError(
                f"episodes={self.horizon} might never finish: no episode ends from the states "
                f"{check.show(traps.tolist())}; list them in `terminal`, change the policy, "
                f"or {remedy}"
            )


def read_metrics(metrics: Any) -> tuple[str, ...]:
    if metrics is None:
        return ("msve",)
    names = metrics if np.iterable(metrics) and not isinstance(metrics, str) else [metrics]
    return tuple(dict.fromkeys(check.choice("metric", name, NAMES) for name in names))


def read_horizon(steps: Any, episodes: Any) -> tuple[str, int]:
    if (steps is None) == (episodes is None):
        raise ValueError(f"steps={steps} and episodes={episodes}; pass exactly one of the two")
    unit, horizon = ("step", steps) if episodes is None else ("episode", episodes)
    return unit, check.whole(unit + "s", horizon)


def read_checkpoints(checkpoints: Any, horizon: int, metrics: tuple[str, ...]) -> Array:
    """By default 0, ten per decade, and the horizon. With no metrics, the grid starts at 1000."""
    if checkpoints is None:
        grid = np.round(10 ** (np.arange(0 if metrics else 30, 183) / 10)).astype(np.int64)
        return np.unique(np.concatenate([[0], grid[grid < horizon], [horizon]]))
    if isinstance(checkpoints, range):
        check.memory(f"checkpoints={checkpoints}", 64 * len(checkpoints), "record fewer")
        checkpoints = np.arange(checkpoints.start, checkpoints.stop, checkpoints.step)
    listed = check.wholes("checkpoints", checkpoints, 0, horizon)
    if listed.ndim != 1 or listed.size == 0:
        raise ValueError(
            f"checkpoints={check.show(checkpoints)} is not a list of times; pass one such as "
            f"[0, {horizon}], or None for the default grid"
        )
    return listed if (listed[1:] > listed[:-1]).all() else np.unique(listed)
