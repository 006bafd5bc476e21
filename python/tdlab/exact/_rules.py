"""The rules whose whole state moves linearly, given each outcome."""

from typing import Any, NamedTuple

import numpy as np

from tdlab._evaluation.assumptions import require
from tdlab._evaluation.problem import Problem
from tdlab._evaluation.span import principal_axes
from tdlab._learners.prediction import GTD2, TD, TDC, DifferentialTD
from tdlab._models.outcomes import Outcomes
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array
from tdlab.errors import TooLargeError

_MOST_STATES = 2000
_MOST_MOMENTS = 600_000


class Rule(NamedTuple):
    """The weights are base + span x. With y = (x, 1), an outcome adds to x the step sizes times
    sum_term push (read . y) - damping x.
    """

    base: Array
    span: Array
    start: Array  # x
    pushes: Array  # (outcome, term, x)
    reads: Array  # (outcome, term, y)
    damping: Array
    blocks: Array  # whose step size each entry of x has: 0 for alpha, 1 for beta
    size: float  # of the values


def require_covered(problem: Problem, learner: Any) -> None:
    covered = isinstance(learner, TD | GTD2 | TDC | DifferentialTD)
    require(covered, "TD, GTD2, TDC or DifferentialTD", f"the learner is {learner}; try td.predict")
    require(learner.radius is None, "no projection", f"radius={learner.radius}; simulate instead")
    lam = getattr(learner, "lam", 0)
    found = f"with lam={lam} no finite recursion closes; td.predict has a curve and the mean_path"
    require(lam == 0, "lam = 0", found)
    mrp = problem.mrp
    continuing = not (isinstance(learner, DifferentialTD) and mrp.is_episodic)
    require(continuing, "a continuing task for DifferentialTD", "this one is episodic")
    n_learned = problem.n_features * (1 + isinstance(learner, GTD2 | TDC))
    if mrp.n_states > _MOST_STATES or mrp.n_states * (n_learned + 1) ** 2 > _MOST_MOMENTS:
        raise TooLargeError(
            f"{mrp.n_states:,} states with {n_learned:,} weights is past the size limit of exact "
            f"errors: {_MOST_STATES:,} states, and states * (weights + 1)^2 at most "
            f"{_MOST_MOMENTS:,}; use td.predict, or simulate"
        )


def _row_space(problem: Problem, states: Array) -> Array:
    """Only the weights' part in this span ever moves."""
    if problem.features is None:
        return np.eye(problem.n_features)[:, states]
    return principal_axes(problem.features[states])


def _differential(
    problem: Problem, eta: float, states: Array, outcomes: Outcomes, initial: Array
) -> Rule:
    """x moves the weights and the reward rate together, so their limit depends on the start."""
    features = dense(problem.basis.values(np.eye(problem.n_features))).T
    left = states[outcomes.row]
    pushed = np.column_stack([features, np.full(len(features), eta)])
    span = principal_axes(pushed[states])
    pushes = outcomes.ratio[:, None] * pushed[left] @ span
    slopes = np.column_stack([features[outcomes.next_state] - features[left], -np.ones(len(left))])
    errors = outcomes.reward + slopes[:, :-1] @ initial
    weighted = pushes.T * (problem.mrp.stationary[left] * outcomes.probability)
    start = np.linalg.lstsq(weighted @ slopes @ span, weighted @ errors)[0]
    reads = np.column_stack([slopes @ span, errors - slopes @ span @ start])
    base = initial - span[:-1] @ start
    return Rule(
        base=base,
        span=span[:-1],
        start=start,
        pushes=pushes[:, None],
        reads=reads[:, None],
        damping=0 * start,
        blocks=np.zeros(len(start), int),
        size=np.abs(features @ base).max() + problem.mrp.max_reward,
    )


def rule_of(problem: Problem, learner: Any, states: Array, initial: Array) -> Rule:
    """For the outcomes of these states, in their order."""
    mrp = problem.mrp
    outcomes = mrp.outcomes.of_rows(states)
    check.memory(
        "the exact recursion", 400 * len(outcomes.row) * problem.n_features, "use fewer outcomes"
    )
    if isinstance(learner, DifferentialTD):
        return _differential(problem, check.real("eta", learner.eta), states, outcomes, initial)
    span = _row_space(problem, states)
    limit = problem.fixed_point()
    start = (initial - limit) @ span
    values = problem.basis.values(limit)
    rows = problem.basis.values(span.T).T
    left = states[outcomes.row]
    discount = mrp.gamma * ~outcomes.terminated
    ratio = outcomes.ratio[:, None]
    x = rows[left]
    later = discount[:, None] * rows[outcomes.next_state]
    errors = outcomes.reward + discount * values[outcomes.next_state] - values[left]
    plain = Rule(
        base=limit + (initial - limit - span @ start),
        span=span,
        start=start,
        pushes=(ratio * x)[:, None],
        reads=np.column_stack([later - x, errors])[:, None],
        damping=0 * start,
        blocks=np.zeros(len(start), int),
        size=np.abs(values).max(),
    )
    if isinstance(learner, TD):
        return plain
    is_gtd2 = isinstance(learner, GTD2)
    pushes = [[ratio * x * (not is_gtd2), ratio * x], [is_gtd2 * x - ratio * later, -x]]
    reads = [[later - x, 0 * x, errors], [0 * x, x, 0 * errors]]
    blocks = np.repeat([0, 1], len(start))
    return plain._replace(
        span=np.hstack([span, 0 * span]),
        start=np.append(start, 0 * start),
        pushes=np.stack(list(map(np.column_stack, pushes)), axis=1),
        reads=np.stack(list(map(np.column_stack, reads)), axis=1),
        damping=blocks * getattr(learner, "regularization", 0.0),
        blocks=blocks,
    )
