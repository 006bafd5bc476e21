"""What a bound returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._learners.base import Learner
from tdlab._support import checks as check
from tdlab._support.types import Array
from tdlab._theory.tabulate import tabulate

Figure: TypeAlias = float | xr.DataArray


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """A bound on the expected `metric` of the "last" or the "average" `iterate`.

    The figures are floats, or DataArrays over the learner's sweeps and `step`. `trivial` is what
    holds with no theorem. With `fixed_horizon`, each number of steps means a run of its own,
    at the step size 1/sqrt(steps).
    """

    name: str
    metric: str
    iterate: str
    steps: Array
    total: Figure
    terms: dict[str, Figure]
    trivial: Figure
    fixed_horizon: bool = False
    learner: Learner | None = None  # the one that it is about

    @property
    def vacuous(self) -> bool | xr.DataArray:
        """Whether the bound says no more than the trivial one."""
        return self.total >= self.trivial

    def __repr__(self) -> str:
        figures = self.terms | {"total": self.total, "trivial": self.trivial}
        head = f"{self.name}: E {self.metric} of the {self.iterate} iterate"
        if isinstance(self.total, xr.DataArray):
            table = xr.Dataset(figures | {"vacuous": self.vacuous}).to_dataframe()
            return f"{head}\n{table.to_string(float_format='{:.4g}'.format, max_rows=40)}"
        lines = [f"  {name:<14}{value:.6g}" for name, value in figures.items()]
        verdict = ["  vacuous: no better than the trivial bound"] * bool(self.vacuous)
        return "\n".join([head, *lines, *verdict])


def evaluate(
    name: str,
    figures: Callable[[Any, Array], Mapping[str, Any]],
    *,
    metric: str,
    iterate: str,
    learner: Learner,
    steps: ArrayLike,
    least_steps: int = 1,
    fixed_horizon: bool = False,
) -> Bound:
    """`figures(setting, steps)` gives the terms, "trivial", and "total" if not their sum."""
    check.require_unit("steps", steps, "step")
    times = check.floats("steps", steps)
    if times.ndim > 1:
        raise ValueError(f"steps has shape {times.shape}; pass a number or a list")
    for time in times[(times < least_steps) | (times % 1 != 0)]:
        check.whole("steps", time, low=least_steps, high=np.inf)

    def complete(setting: Learner) -> dict[str, Any]:
        found = dict(figures(setting, times))
        found.setdefault("total", sum(x for term, x in found.items() if term != "trivial"))
        return {term: np.broadcast_to(x, times.shape) for term, x in found.items()}

    labels = times.astype(np.int64) if times.max(initial=0) < 2**63 else times
    terms = tabulate(learner, complete, labels)
    return Bound(
        name=name,
        metric=metric,
        iterate=iterate,
        steps=labels[()],
        total=terms.pop("total"),
        trivial=terms.pop("trivial"),
        terms=terms,
        fixed_horizon=fixed_horizon,
        learner=learner,
    )
