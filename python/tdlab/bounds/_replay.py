"""The replay paper's theorems, and a direct bound. docs/theory.md gives the corrections."""

import math
from typing import Any

import numpy as np

from tdlab._evaluation.problem import as_problem
from tdlab._learners.prediction import Learner, ReplayTD
from tdlab._support import checks as check
from tdlab._support.checks import Array
from tdlab._theory.assumptions import (
    at_most,
    require,
    require_ergodic,
    require_stationary,
    start_distance,
)
from tdlab.bounds._bound import Bound, evaluate


class Constants:
    """The symbols of the analysis, for one setting whose assumptions hold."""

    def __init__(self, problem: Any, learner: Any, initial: Any, t1: int) -> None:
        problem = as_problem(problem)
        require(isinstance(learner, ReplayTD), "ReplayTD", f"the learner is {learner}")
        require(learner.radius is None, "no projection", f"radius={learner.radius}")
        mrp, alpha = problem.mrp, learner.alpha
        require(
            isinstance(alpha, float) and alpha < 1, "a constant alpha below 1", f"alpha={alpha}"
        )
        n, a, g, R, m = (
            mrp.n_states,
            mrp.n_actions,
            1 - mrp.gamma,
            mrp.max_reward,
            mrp.stationary.min(),
        )
        first = problem._basis.weights("initial", initial)
        largest = np.abs(first).max()
        require(
            at_most(largest, R / g),
            f"initial values within R/(1 - gamma) = {R / g:g}",
            f"one is {largest:g}",
        )

        self.n, self.g, self.R, self.m, self.alpha, self.t1 = n, g, R, float(m), alpha, t1
        self.N, self.L, self.tau = float(learner.buffer_size), float(learner.batch_size), t1 + 1
        self.e0 = float(np.linalg.norm(first - mrp.values))
        self.log_rho = math.log1p(-alpha * g * m)
        self.trivial = 4 * n * R**2 / g**2
        self.x = math.sqrt(8 * math.log(2 * n) / self.L)
        self.y = a * math.sqrt(self.tau / self.N)
        self.u = 120 * math.log(2 * n) ** 2 / self.L
        self.v = 4 * n**4 * a**2 * self.tau / self.N
        self.c1 = n**2 * R**2 / (g**3 * m)
        self.c2 = alpha * (R + 1) ** 2 / (g**3 * m)


def mixing_time(problem: Any, sampling: str = "markov") -> int:
    """t1, once the problem is known to be one that the paper covers."""
    problem = as_problem(problem)
    require(problem.features is None, "a tabular problem", "this one has features")
    require(problem.mrp.n_states >= 2, "at least two states", "there is one")
    require_ergodic(problem.mrp, sampling)
    return int(problem.mrp.chain.mixing_time())


def _options(form: str, part: int) -> bool:
    check.whole("part", part, 1, 2)
    return check.choice("form", form, ("corrected", "printed")) == "printed"


def _roots(terms: dict[str, Any], trivial: float, *, total: Any) -> dict[str, Any]:
    roots = {name: np.sqrt(term) for name, term in terms.items()}
    return (
        roots
        | {"trivial": math.sqrt(trivial)}
        | ({} if total is None else {"total": np.sqrt(total)})
    )


def replay_average(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
    form: str = "corrected",
    part: int = 1,
) -> Bound:
    """Theorem 3.5, from any start.

    Part 1 bounds the mean of |V_k - V|^2 over k < `steps`. Part 2 bounds the norm of the averaged
    iterate's error; its terms are the roots of part 1's. form="printed" is the paper's, and false.
    """
    printed, t1 = _options(form, part), mixing_time(problem, sampling)
    start_distance(as_problem(problem).mrp, start)

    def figures(setting: Learner, T: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial, t1)
        n, c1, c2 = c.n, c.c1, c.c2
        require(
            c.tau < c.N,
            f"buffer_size above the pair chain's mixing time, {c.tau}",
            f"it is {c.N:g}",
        )
        init = 2 * n * c.e0**2 / (c.alpha * c.g * T)
        terms = {"init": init if printed else init / c.m, "E1": 32 * c1 * c.x}
        if printed:
            terms["E2"] = 32 * c1 * (2 * n**1.5 * c.y + 64 * t1 / T)
            terms["E3"] = 4 * n**2 * c2 * c.u
            terms["E4"] = 4 * n**2 * c2 * (c.v + 32 * t1 / T)
        else:
            terms["E2"] = 32 * c1 * (3 * n**2 * c.y + 32 * n * t1 / T)
            terms["E3"] = 8 * n**2 * c2 * c.u
            terms["E4"] = 8 * n**2 * c2 * (c.v + 16 * n * t1 / T)
        if part == 1:
            return terms | {"trivial": c.trivial}
        return _roots(terms, c.trivial, total=None if printed else sum(terms.values()))

    subject = ("sse_time_average", "last") if part == 1 else ("rsse", "average")
    return evaluate(f"Theorem 3.5({part}), {form}", *subject, learner, steps, figures)


def replay_final(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
    form: str = "corrected",
    part: int = 1,
) -> Bound:
    """Theorem 3.6, from a stationary start.

    Part 1 bounds |V_k - V|^2 at k = `steps`, and part 2 its root. form="printed" is the paper's,
    and false; its part 2 has the terms init, first_moment and second_moment.
    """
    printed, t1 = _options(form, part), mixing_time(problem, sampling)
    require_stationary(as_problem(problem).mrp, start)

    def figures(setting: Learner, k: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial, t1)
        n, c1, c2 = c.n, c.c1, c.c2
        init = n * c.e0**2 * np.exp(2 * (k + printed) * c.log_rho)
        if printed and part == 2:
            first, second = 64 * c1 * (c.x + 2 * n**1.5 * c.y), 4 * n * c2 * (c.u + c.v)
            terms = {"init": init, "first_moment": first, "second_moment": second}
            return _roots(terms, c.trivial, total=None)
        if printed:
            errors = 64 * c1 * c.x, 64 * c1 * n**1.5 * c.y, 4 * n * c2 * c.u, 4 * n * c2 * c.v
        else:
            errors = 16 * c1 * c.x, 48 * c1 * n**2 * c.y, 4 * n**2 * c2 * c.u, 4 * n**2 * c2 * c.v
        terms = {"init": init} | {f"E{i}": term for i, term in enumerate(errors, 1)}
        if part == 1:
            return terms | {"trivial": c.trivial}
        return _roots(terms, c.trivial, total=sum(terms.values()))

    name, metric = f"Theorem 3.6({part}), {form}", "sse" if part == 1 else "rsse"
    return evaluate(name, metric, "last", learner, steps, figures, least_steps=0)


def replay_direct(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """A bound on |V_k - V|^2 that is not in the paper. Its floor falls as 1/L + 1/N."""
    t1 = mixing_time(problem, sampling)
    require_stationary(as_problem(problem).mrp, start)

    def figures(setting: Learner, k: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial, t1)
        W = c.R / c.g * math.sqrt(4 / c.L + 3 * (1 + math.sqrt(c.n)) ** 2 * c.tau / c.N)
        init, noise = np.exp(k * c.log_rho) * c.e0, -np.expm1(k * c.log_rho) * W / (c.g * c.m)
        return {"init": init**2, "noise": noise**2, "cross": 2 * init * noise, "trivial": c.trivial}

    return evaluate("The direct bound", "sse", "last", learner, steps, figures, least_steps=0)
