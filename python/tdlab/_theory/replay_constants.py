"""The symbols of the replay paper's analysis, which its lemmas and its theorems share."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.assumptions import (
    at_most,
    require,
    require_ergodic,
)
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Tail
from tdlab._learners.prediction import ReplayTD
from tdlab._models.mrp import MRP
from tdlab._support.types import SamplingName


class Constants:
    """The symbols of the analysis, for one setting whose assumptions hold.

    They are those of docs/theory.md, which defines x, y, u, v, c1 and c2: n states, g = 1 - gamma,
    the largest reward R, the least stationary mass m, the buffer N, the batch L, tau = t1 + 1 for
    the mixing time t1, and the starting error e0.
    """

    def __init__(
        self, problem: Problem | MRP, learner: Any, initial: ArrayLike | None, t1: int
    ) -> None:
        problem = as_problem(problem)
        require(isinstance(learner, ReplayTD), "ReplayTD", f"the learner is {learner}")
        require(learner.scheme == "uniform", "uniform replay", f"scheme={learner.scheme!r}")
        require(learner.radius is None, "no projection", f"radius={learner.radius}")
        require(
            not isinstance(learner.average, Tail), "no tail average", f"it has {learner.average}"
        )
        mrp = problem.mrp
        alpha = learner.alpha
        constant = isinstance(alpha, float) and 0 < alpha < 1
        require(constant, "a constant alpha below 1 and above 0", f"alpha={alpha}")
        self.alpha = alpha
        self.n = n = mrp.n_states
        self.g = g = 1 - mrp.gamma
        self.R = R = mrp.max_reward
        self.m = m = float(mrp.stationary.min())
        first = problem.basis.weights("initial", initial)
        largest = np.abs(first).max()
        require(
            at_most(largest, R / g),
            f"initial values within R/(1 - gamma) = {R / g:g}",
            f"one is {largest:g}",
        )

        self.N = float(learner.buffer_size)
        self.L = float(learner.batch_size)
        self.tau = t1 + 1
        self.e0 = float(np.linalg.norm(first - mrp.values))
        self.log_rho = math.log1p(-alpha * g * m)
        self.trivial = 4 * n * R**2 / g**2
        self.x = math.sqrt(8 * math.log(2 * n) / self.L)
        self.y = mrp.n_actions * math.sqrt(self.tau / self.N)
        self.u = 120 * math.log(2 * n) ** 2 / self.L
        self.v = 4 * n**4 * mrp.n_actions**2 * self.tau / self.N
        self.c1 = n**2 * R**2 / (g**3 * m)
        self.c2 = alpha * (R + 1) ** 2 / (g**3 * m)


def mixing_time(problem: Problem | MRP, sampling: SamplingName = "markov") -> int:
    """t1, once the problem is known to be one that the paper covers."""
    problem = as_problem(problem)
    require(problem.features is None, "a tabular problem", "this one has features")
    require(problem.mrp.n_states >= 2, "at least two states", "there is one")
    require_ergodic(problem.mrp, sampling)
    return int(problem.mrp.chain.mixing_time())
