"""The assumptions that both papers make."""

import numpy as np

from tdlab._models.mrp import MRP
from tdlab._models.sampling import is_independent
from tdlab._support.types import Start
from tdlab.errors import AssumptionError

SLACK = 1e-12  # what rounding may add to a quantity that meets an assumption exactly


def require(holds: object, assumption: str, found: str) -> None:
    if not holds:
        raise AssumptionError(f"this result assumes {assumption}, but {found}")


def at_most(a: float, b: float) -> bool:
    return a <= b + SLACK * max(1, abs(b))


def require_plain_chain(mrp: MRP) -> None:
    require(not mrp.is_off_policy, "on-policy sampling", "the behavior policy differs (off-policy)")
    require(
        not mrp.is_episodic, "a continuing task with one constant discount", "this one is episodic"
    )
    require(mrp.gamma < 1, "gamma below 1", f"gamma={mrp.gamma}")


def require_ergodic(mrp: MRP, sampling: str = "markov") -> None:
    require_plain_chain(mrp)
    require(mrp.chain.is_irreducible, "an irreducible chain", "this one is reducible")
    period = mrp.chain.period
    require(period == 1, "an aperiodic chain", f"this one is periodic, with period {period}")
    independent = is_independent(sampling)
    require(not independent, "Markov sampling along one trajectory", f"sampling={sampling!r}")


def start_distance(mrp: MRP, start: Start | None) -> float:
    law = mrp.start_law if start is None else mrp.law_of(start)
    return 0.0 if law is None else float(np.abs(law.toarray()[0] - mrp.stationary).max())


def require_stationary(mrp: MRP, start: Start | None) -> None:
    distance = start_distance(mrp, start)
    found = f"the start law is up to {distance:.3g} away from it; pass start=mrp.stationary"
    require(distance <= SLACK, "a start from the stationary law", found)
