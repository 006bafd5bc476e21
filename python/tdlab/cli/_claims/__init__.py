"""One experiment for each of the papers' claims. Every figure in the findings is measured."""

from tdlab.cli._claims import replay, splitting
from tdlab.cli._claims.measure import Effort

CLAIMS = (
    replay.error,
    replay.noise,
    splitting.identity,
    splitting.discount_dependence,
    splitting.mean_adjustment,
    splitting.horizon_dependence,
)

__all__ = ["CLAIMS", "Effort"]
