"""Reads the arguments that say how long to run and what to record."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation import control
from tdlab._evaluation.metrics import checked
from tdlab._support import checks as check
from tdlab._support.types import Array

Names: TypeAlias = str | Iterable[str]

_GRID = np.unique(np.round(10 ** (np.arange(183) / 10)).astype(np.int64))  # ten per decade
_FIRST_IDLE_CHECKPOINT = 1000  # with nothing to record, they only look for overflow


def read_names(names: object, checker: Callable[[object], str]) -> tuple[str, ...]:
    several = np.iterable(names) and not isinstance(names, str)
    listed = list(names) if several and isinstance(names, Iterable) else [names]
    return tuple(dict.fromkeys(map(checker, listed)))


def read_metrics(metrics: Names | None, default: str = "msve") -> tuple[str, ...]:
    def known(metric: object) -> str:
        if isinstance(metric, str) and metric in control.OWN_NAMES:
            return metric
        return checked(metric)

    return (default,) if metrics is None else read_names(metrics, known)


def read_horizon(steps: object, episodes: object) -> tuple[Literal["step", "episode"], int]:
    if (steps is None) == (episodes is None):
        raise ValueError(
            f"steps={check.show(steps)} and episodes={check.show(episodes)}; pass exactly one"
        )
    if episodes is None:
        return "step", check.whole("steps", steps)
    return "episode", check.whole("episodes", episodes)


def read_checkpoints(
    checkpoints: ArrayLike | None, horizon: int, unit: str, *, recording: bool
) -> Array:
    """By default 0, ten per decade, and the horizon."""
    if checkpoints is None:
        first = 1 if recording else _FIRST_IDLE_CHECKPOINT
        grid = _GRID[(first <= _GRID) & (horizon > _GRID)]
        return np.concatenate([[0], grid, [horizon]]) if horizon else np.zeros(1, np.int64)
    if isinstance(checkpoints, range):
        check.memory(f"checkpoints={checkpoints}", 64 * len(checkpoints), "record fewer")
        checkpoints = np.arange(checkpoints.start, checkpoints.stop, checkpoints.step)
    listed = check.times("checkpoints", checkpoints, unit, horizon)
    if listed.ndim != 1 or listed.size == 0:
        raise ValueError(
            f"checkpoints={check.show(checkpoints)} is not a list of times; pass one such as "
            f"[0, {horizon}], or None for the default grid"
        )
    return listed if (listed[1:] > listed[:-1]).all() else np.unique(listed)
