"""Noise that comes in rare, large updates. A root's mean is then far below a normal law's."""

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._rules import Rule
from tdlab.predict._score import Score
from tdlab.predict._walk import dots

REASON = "the noise comes in rare lumps, which a root or a maximum discounts"
_OUTSIZE = 4  # times the mean square: an update that adds this much to it is a lump
_MOST_SHARE = 0.4  # of the mean square, that lumps may hold


class Lumps:
    """How the noise at the fixed point is shared among the outcomes, as a metric sees it."""

    def __init__(self, rule: Rule, score: Score) -> None:
        walk = rule.walk
        trace = rule.trace.typical
        sizes = rule.errors(rule.origin) ** 2 * dots(trace @ score.curvature, trace)[walk.left]
        order = np.argsort(-sizes)
        totals = np.append(0, (walk.chances * sizes)[order].cumsum())
        self.rate = score.variance(rule.trace_noise(rule.origin))  # for each update
        self._sizes = sizes[order] / totals[-1]  # in units of their mean, the largest first
        self._shares = totals / totals[-1]  # that the largest few hold
        self._cluster = max(self.rate / totals[-1], 1)  # how many like updates come in a row

    def matter(self, variance: Array, squares: Array, n_updates: Array) -> Array:
        """At each time, given the mean square, and that so many updates make up its variance."""
        usual = variance / np.maximum(n_updates / self._cluster, 1)
        n_lumps = np.searchsorted(-self._sizes, -_OUTSIZE * squares / usual)
        return np.asarray((usual > 0) & (self._shares[n_lumps] * variance > _MOST_SHARE * squares))
