"""The noise of the first steps, before the chain forgets its start and the trace fills."""

from typing import NamedTuple

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._rules import Rule
from tdlab.predict._score import Score
from tdlab.predict._system import System
from tdlab.predict._walk import dots, scaled

_MOST_WORK = 3e9  # multiply-adds
_STEP_OVERHEAD = 1e5
_FOLLOWED = 10  # times tau


def _squared_sums(rule: Rule, point: Array, first: Array, curvature: Array, steps: int) -> Array:
    """E[S' curvature S] after 1, 2, ... steps, where S sums the updates' noise at this point.

    It follows the moments of S and of an accumulating trace y, each jointly with the state.
    """
    walk = rule.walk
    features = rule.features
    errors = rule.errors(point)
    decay = rule.trace.decay
    bent = features @ curvature
    fresh_square = dots(features, bent)
    carried, carried_twice, carried_error, moved, moved_error = (
        walk.links(x).T for x in (decay, decay**2, decay * errors, walk.going, walk.going * errors)
    )
    ending, ending_error, mean_error, square_error = (
        walk.expect(x) for x in (~walk.going, ~walk.going * errors, errors, errors**2)
    )
    law = first
    trace = scaled(law, features)
    total = np.zeros(trace.shape)
    trace_square = law * fresh_square
    product = np.zeros(walk.n)  # of the trace and the sum
    gains = np.empty(steps)
    means = np.empty((steps, rule.rank))
    for step in range(steps):
        gains[step] = 2 * product @ mean_error + trace_square @ square_error
        restarting = np.outer(walk.restart, ending @ total + ending_error @ trace)
        total = moved @ total + moved_error @ trace + restarting
        means[step] = total.sum(axis=0)
        law = moved @ law + walk.restart * (ending @ law)
        product = carried @ product + carried_error @ trace_square + dots(total, bent)
        trace = carried @ trace
        trace_square = carried_twice @ trace_square + 2 * dots(trace, bent) + law * fresh_square
        trace += scaled(law, features)
    usual = np.outer(np.arange(1, steps + 1), -rule.td_matrix @ point[: rule.rank])
    return np.asarray(gains.cumsum() + dots((usual - 2 * means) @ curvature, usual))


class Onset(NamedTuple):
    system: System
    start: Array  # the first point
    first_law: Array
    tau: float

    def gains(self, score: Score, times: Array, *, averaged: bool) -> tuple[Array, Array]:
        """At each time: the variance over what Gamma makes it, and the relative doubt in that."""
        rule = self.system.rule
        walk = rule.walk
        ones = np.ones(len(times))
        times = np.maximum(times, self.system.buffer_size)
        rough = 2 * self.tau / times
        first = self.first_law[walk.states]
        rate = score.variance(rule.noise(self.start)[-rule.rank :, -rule.rank :])
        if not (rule.is_accumulating and first.any() and rate > 0):
            return ones, rough
        affordable = _MOST_WORK / (_STEP_OVERHEAD + 10 * walk.n_outcomes * rule.rank)
        steps = int(max(min(times[-1], _FOLLOWED * self.tau, affordable), 1))
        counts = np.arange(1.0, steps + 1)
        gains = _squared_sums(rule, self.start, first / first.sum(), score.curvature, steps)
        gains /= rate * counts
        if averaged:  # as if the sum's increments were stationary
            gains = (counts**2 * gains).cumsum() / (counts**2).cumsum()
        known = np.minimum(times, steps)
        gains = 1 + (gains[known - 1] - 1) * known / times
        unseen = (times > steps) & (affordable < _FOLLOWED * self.tau)
        doubt = rough * np.maximum(unseen, score.form.root / 4)  # a root needs normal weights
        if not self.system.is_online:
            return ones, doubt + np.abs(np.log(gains))
        return gains, doubt + averaged * np.abs(np.log(gains)) / 3
