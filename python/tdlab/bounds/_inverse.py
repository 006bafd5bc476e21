"""The inverse question: how much of something a target error takes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from tdlab._learners.prediction import Learner
from tdlab._support import checks as check
from tdlab._support import sweeps
from tdlab.errors import AssumptionError
from tdlab.schedules import InverseSqrtHorizon

_MOST = 10**24


def _bisect(enough: Callable[[int], bool]) -> int | None:
    low, high = 0, 1
    while not enough(high):
        if high == _MOST:
            return None
        low, high = high, min(4 * high, _MOST)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def least(
    quantity: str,
    target: float,
    by: Callable[..., Any],
    problem: Any,
    learner: Learner,
    **options: Any,
) -> int:
    """The least "steps", "buffer_size" or "batch_size" whose error is at most `target`.

    `by` is a function of `td.bounds`, or `td.exact.error_floor`; `options` go to it, with `steps`
    among them if a bound is asked about a buffer or a batch.
    """
    check.choice("quantity", quantity, ("steps", "buffer_size", "batch_size"))
    target = check.real("target", target, 0, above=True)
    check.instance("learner", learner, Learner, "one such as td.TD(alpha=0.1)")
    if sweeps.axes(learner) or (quantity != "steps" and not hasattr(learner, quantity)):
        raise ValueError(f"the learner is {learner}; pass a single setting that has {quantity}")

    def error(amount: int) -> float:
        if quantity == "steps":
            found = by(problem, learner, steps=amount, **options)
        else:
            found = by(problem, dataclasses.replace(learner, **{quantity: amount}), **options)
        return float(getattr(found, "total", found))

    def enough(amount: int) -> bool:
        try:
            return error(amount) <= target
        except AssumptionError:
            if quantity == "buffer_size" and amount < _MOST:  # Theorem 3.5 needs a long one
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
        steps = max(1, answer // 16)
        for _ in range(30):
            if (excess := error(steps) / target) <= 1:
                return min(steps, answer)
            steps = min(answer, max(steps + 1, math.floor(steps * excess**2)))
    return answer
