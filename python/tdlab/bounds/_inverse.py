"""The inverse question: how much of something a target error takes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal

from tdlab._evaluation.problem import Problem
from tdlab._learners.base import Learner, as_learner
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.grids import Grid
from tdlab.errors import AccuracyError, AssumptionError
from tdlab.schedules import InverseSqrtHorizon

_MOST = 10**24  # where the search gives up
_LOOK_BACK = 16  # how many times shorter a horizon is tried after the bisection
_MOST_STRIDES = 30


def _bisect(enough: Callable[[int], bool]) -> int | None:
    low = 0
    high = 1
    while not enough(high):
        if high == _MOST:
            return None
        low = high
        high = min(4 * high, _MOST)
    while high - low > 1:
        middle = (low + high) // 2
        if enough(middle):
            high = middle
        else:
            low = middle
    return high


def least(
    quantity: Literal["steps", "buffer_size", "batch_size"],
    target: float,
    by: Callable[..., Any],
    problem: Problem | MRP,
    learner: Learner,
    **options: object,
) -> int:
    """The least "steps", "buffer_size" or "batch_size" whose error is at most `target`.

    `by` is a function of `td.bounds`, or `td.exact.error_floor`; `options` go to it, with `steps`
    among them if a bound is asked about a buffer or a batch. An amount that is too small for `by`
    to give a figure does not count as enough.
    """
    check.choice("quantity", quantity, ("steps", "buffer_size", "batch_size"))
    target = check.real("target", target, 0, above=True)
    if Grid(as_learner(learner)).axes or (quantity != "steps" and not hasattr(learner, quantity)):
        raise ValueError(f"the learner is {learner}; pass a single setting that has {quantity}")

    def error(amount: int) -> float:
        if quantity == "steps":
            found = by(problem, learner, steps=amount, **options)
        else:
            found = by(problem, dataclasses.replace(learner, **{str(quantity): amount}), **options)
        return float(getattr(found, "total", found))

    def enough(amount: int) -> bool:
        try:
            return error(amount) <= target
        except (AssumptionError, AccuracyError) as refusal:
            # Theorem 3.5 needs a long buffer, and the floor a long buffer and a large batch.
            is_assumption = isinstance(refusal, AssumptionError)
            more_may_help = quantity == "buffer_size" if is_assumption else quantity != "steps"
            if more_may_help and amount < _MOST:
                return False
            raise

    answer = _bisect(enough)
    if answer is None:
        raise ValueError(
            f"no {quantity} reaches target={target:g}: the error is still {error(_MOST):.4g} at "
            f"{_MOST:.0e}; raise the target, or change the other settings"
        )
    if quantity == "steps" and isinstance(getattr(learner, "alpha", None), InverseSqrtHorizon):
        # These bounds jump up with the mixing time, so an earlier horizon may do. They fall no
        # faster than 1/sqrt(T), so these strides cannot pass it.
        steps = max(1, answer // _LOOK_BACK)
        for _ in range(_MOST_STRIDES):
            if (excess := error(steps) / target) <= 1:
                return min(steps, answer)
            steps = min(answer, max(steps + 1, math.floor(steps * excess**2)))
    return answer
