"""Several learners' results on the same trajectories."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tdlab._engine.distribute import Executor
from tdlab._results import files, statistics
from tdlab._results.result import Over, Result, html_view
from tdlab._results.statistics import Interval
from tdlab._support import checks as check
from tdlab._support.types import FilePath

_FIGURES = ("mean", "low", "high", "diverged")


def _column(field: str) -> str:
    return f"{field}_setting" if field in _FIGURES else field


def at_best(result: Result, metric: str | None, over: Over) -> Result:
    return result.sel(**result.best(metric, over))


def each_problem(result: Result) -> list[dict[str, object]]:
    """What selects each swept problem; with no such sweep, one selection of everything."""
    axis = result.experiment.problem_axis
    return [{name: label} for name, labels in axis.items() for label in labels] or [{}]


class Comparison(Mapping[str, Result]):
    """What `compare` returns: a mapping from each learner's name to its Result."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        if name not in self._results:
            raise KeyError(f"{name!r} is not among the learners {list(self)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        first = self._first
        return (
            f"Comparison({list(self)}, {first.experiment.unit}s={first.steps:,}, "
            f"runs={first.experiment.runs}, metrics={first.metrics})"
        )

    def _repr_html_(self) -> str:
        return html_view(repr(self), self.summary() if self._first.metrics else pd.DataFrame())

    @property
    def _first(self) -> Result:
        return next(iter(self.values()))

    def summary(self, metric: str | None = None, over: Over = "last") -> pd.DataFrame:
        """One row per learner, and per swept problem: its best setting, and there the mean error,
        a 95% interval and the number of runs that diverged.
        """
        axis = self._first.experiment.problem_axis
        problems = each_problem(self._first)
        fields = dict.fromkeys(x for result in self.values() for x in result.experiment.grid.axes)
        rows = []
        for name, result in self.items():
            for problem in problems:
                own = result.sel(**problem) if problem else result
                best = own.best(metric, over)
                figures = own.sel(**best).summary(over).loc[[metric or own.metrics[0]]]
                measured = {str(column): values.iloc[0] for column, values in figures.items()}
                setting = {_column(x): value for x, value in (problem | best).items()}
                rows.append({"learner": name} | setting | measured)
        index = ["learner", *map(_column, axis)]
        columns = [*index, *map(_column, fields), *_FIGURES]
        return pd.DataFrame(rows, columns=columns).set_index(index)

    def difference(
        self, first: str, second: str, metric: str | None = None, over: Over = "last"
    ) -> Interval:
        """The first learner's error less the second's, each at its best setting, paired over runs:
        the mean, and the ends of its 95% interval (Student's t).
        """
        if swept := next(iter(self._first.experiment.problem_axis), None):
            raise ValueError(f"the problem is swept; choose one first, with .sel({swept}=...)")
        results = [self[check.choice("learner", name, self)] for name in (first, second)]
        a, b = (at_best(x, metric, over).over(over, metric).to_numpy() for x in results)
        with np.errstate(invalid="ignore"):  # both may have overflowed
            return Interval(*map(float, statistics.student(a - b, axis=0)))

    def sel(self, /, **fields: object) -> "Comparison":
        """The Comparison at some settings. A learner that does not sweep a field ignores it."""
        swept = dict.fromkeys(name for result in self.values() for name in result.experiment.axes)
        for field in fields:
            check.choice("the swept field", field, swept)

        def narrowed(result: Result) -> Result:
            return result.sel(**{x: fields[x] for x in fields if x in result.experiment.axes})

        return Comparison({name: narrowed(result) for name, result in self.items()})

    def save(self, path: FilePath) -> None:
        """Write every Result to one netCDF file, atomically."""
        files.save(path, {name: files.Saved(x.experiment, x.snapshot) for name, x in self.items()})

    def resume(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        checkpoints: ArrayLike | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Executor | None = None,
    ) -> "Comparison":
        """`Result.resume` for every learner."""
        results = {
            name: result.resume(
                steps,
                episodes=episodes,
                checkpoints=checkpoints,
                threads=threads,
                progress=progress,
                executor=executor,
            )
            for name, result in self.items()
        }
        return Comparison(results)
