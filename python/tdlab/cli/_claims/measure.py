"""Measures an error with its interval, whole or as bias plus variance."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tdlab import problems
from tdlab._evaluation.problem import Problem
from tdlab._learners.base import Learner
from tdlab._models.mrp import MRP
from tdlab._results import statistics
from tdlab._results.result import Result
from tdlab._simulation import simulate
from tdlab._support.types import Array

Report = tuple[pd.DataFrame, list[str]]


class Effort(NamedTuple):
    runs: int
    threads: int | None

    @property
    def fewer(self) -> "Effort":
        """For long runs."""
        return self._replace(runs=max(self.runs // 2, 4))

    def run(
        self, problem: Problem | MRP, learner: Learner, steps: int, initial: Array | None = None
    ) -> Result:
        return simulate(
            problem,
            learner,
            steps,
            runs=self.runs,
            initial=initial,
            metrics=(),
            checkpoints=[steps],
            threads=self.threads,
        )


def garnet(gamma: float = 0.9) -> MRP:
    return problems.garnet(10, n_actions=2, branching=4, gamma=gamma, seed=0).with_policy("uniform")


def columns(name: str, samples: Array) -> dict[str, float]:
    """Their mean, and its 95% interval."""
    mean, low, high = map(float, statistics.interval(samples, axis=0))
    return {name: mean, f"{name}, low": low, f"{name}, high": high}


def split(
    name: str, problem: Problem, metric: str, weights: Array, lam: float = 0.0
) -> dict[str, float]:
    """For a metric that is 0 at the fixed point. A bias that the runs cannot tell from 0 is NaN."""
    runs = len(weights)
    errors = problem.error(metric, weights, lam)
    centered = problem.fixed_point(lam) + weights - weights.mean(axis=0)
    variances = problem.error(metric, centered, lam) * runs / (runs - 1)
    # Each run's offset along the others' mean offset: an unbiased sample of the squared bias.
    others = (weights.sum(axis=0) - weights) / (runs - 1)
    apart = problem.error(metric, problem.fixed_point(lam) + weights - others, lam)
    products = (errors + problem.error(metric, others, lam) - apart) / 2
    mean, low, _ = map(float, statistics.student(products, axis=0))
    half = 2 * (mean - low)  # the mean moves with both of a product's factors
    bias = np.array([0, -half, half]) + (mean if mean > half else np.nan)
    biases = dict(zip(columns(f"{name} bias", errors), bias.tolist(), strict=True))
    return columns(name, errors) | biases | columns(f"{name} variance", variances)
