"""What the plots read of a result."""

from typing import Literal, TypeAlias

import numpy as np

from tdlab._results.comparison import Comparison
from tdlab._results.result import Over, Result
from tdlab._support import checks as check
from tdlab._support.types import Array

PlotOver: TypeAlias = Literal["last", "auc", "mean"]

_UNSTABLE = 10  # how far above both its start and the values' scale an error is off the plot


def results_of(result: Result | Comparison) -> list[Result]:
    if isinstance(result, Comparison):
        return list(result.values())
    return [
        check.instance("result", result, Result, remedy="what td.simulate or td.compare returns")
    ]


def read_metric(result: Result | Comparison, metric: str | None) -> str:
    return str(results_of(result)[0].final(metric).name)


def read_over(over: PlotOver) -> Over:
    return "last" if check.choice("over", over, ("last", "auc", "mean")) == "last" else "auc"


def ceilings(result: Result, metric: str) -> Array:
    """For each setting, in the sweep's shape: the highest mean error that is not unstable."""
    snapshot = result.snapshot
    usual = np.maximum(snapshot.first, snapshot.scales)[..., result.metrics.index(metric)]
    known = np.nan_to_num(_UNSTABLE * usual.mean(axis=1), nan=np.inf, posinf=np.inf)
    return np.asarray(known.reshape(result.experiment.shape))


def unstable(result: Result, metric: str, means: Array) -> Array:
    """For each setting, given its mean error."""
    diverged = result.diverged_at.notnull().any("run").to_numpy()
    return np.asarray(diverged | (np.abs(means) > ceilings(result, metric)))
