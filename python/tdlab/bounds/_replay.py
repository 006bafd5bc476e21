"""The replay paper's theorems, and a direct bound. docs/theory.md gives the corrections."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.assumptions import (
    require,
    require_stationary,
    start_distance,
)
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Learner
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.types import Array, SamplingName, Start
from tdlab._theory.replay_constants import Constants, mixing_time
from tdlab.bounds._bound import Bound, evaluate


def _is_printed(form: str, part: int) -> bool:
    check.whole("part", part, low=1, high=2)
    return check.choice("form", form, ("corrected", "printed")) == "printed"


def _roots(terms: dict[str, Any], trivial: float, *, total: ArrayLike | None) -> dict[str, Any]:
    roots = {name: np.sqrt(term) for name, term in terms.items()}
    roots["trivial"] = math.sqrt(trivial)
    if total is not None:
        roots["total"] = np.sqrt(total)
    return roots


def replay_average(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    form: Literal["corrected", "printed"] = "corrected",
    part: Literal[1, 2] = 1,
) -> Bound:
    """Theorem 3.5, from any start.

    Part 1 bounds the mean of |V_k - V|^2 over k < `steps`. Part 2 bounds the norm of the averaged
    iterate's error; its terms are the roots of part 1's. form="printed" is the paper's, and false.
    """
    printed = _is_printed(form, part)
    t1 = mixing_time(problem, sampling)
    start_distance(as_problem(problem).mrp, start)

    def figures(setting: Learner, T: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial=initial, t1=t1)
        n = c.n
        c1 = c.c1
        c2 = c.c2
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

    name = f"Theorem 3.5({part}), {form}"
    metric, iterate = ("sse_time_average", "last") if part == 1 else ("rsse", "average")
    return evaluate(name, figures, metric=metric, iterate=iterate, learner=learner, steps=steps)


def replay_final(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    form: Literal["corrected", "printed"] = "corrected",
    part: Literal[1, 2] = 1,
) -> Bound:
    """Theorem 3.6, from a stationary start.

    Part 1 bounds |V_k - V|^2 at k = `steps`, and part 2 its root. form="printed" is the paper's,
    and false; its part 2 has the terms init, first_moment and second_moment.
    """
    printed = _is_printed(form, part)
    t1 = mixing_time(problem, sampling)
    require_stationary(as_problem(problem).mrp, start)

    def figures(setting: Learner, k: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial=initial, t1=t1)
        n = c.n
        c1 = c.c1
        c2 = c.c2
        init = n * c.e0**2 * np.exp(2 * (k + printed) * c.log_rho)
        if printed and part == 2:
            first = 64 * c1 * (c.x + 2 * n**1.5 * c.y)
            second = 4 * n * c2 * (c.u + c.v)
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

    name = f"Theorem 3.6({part}), {form}"
    metric = "sse" if part == 1 else "rsse"
    return evaluate(
        name, figures, metric=metric, iterate="last", learner=learner, steps=steps, least_steps=0
    )


def replay_direct(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """A bound on |V_k - V|^2 that is not in the paper. Its floor falls as 1/L + 1/N."""
    t1 = mixing_time(problem, sampling)
    require_stationary(as_problem(problem).mrp, start)

    def figures(setting: Learner, k: Array) -> dict[str, Any]:
        c = Constants(problem, setting, initial=initial, t1=t1)
        W = c.R / c.g * math.sqrt(4 / c.L + 3 * (1 + math.sqrt(c.n)) ** 2 * c.tau / c.N)
        init = np.exp(k * c.log_rho) * c.e0
        noise = -np.expm1(k * c.log_rho) * W / (c.g * c.m)
        return {"init": init**2, "noise": noise**2, "cross": 2 * init * noise, "trivial": c.trivial}

    return evaluate(
        "The direct bound",
        figures,
        metric="sse",
        iterate="last",
        learner=learner,
        steps=steps,
        least_steps=0,
    )
