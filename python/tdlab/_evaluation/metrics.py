"""The definition of each metric, as a form."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.forms import Form as Form
from tdlab._models.mrp import MRP
from tdlab._numerics.graphs import without_diagonal
from tdlab._support import checks as check
from tdlab._support.checks import Array, Matrix
from tdlab._support.inputs import dense, rows_of

if TYPE_CHECKING:
    from tdlab._evaluation.problem import Problem


def _on_values(
    problem: "Problem", aim: Aim, operator: Matrix | None, weights: Array, targets: Array
) -> Form:
    """sum weights (operator v - targets)^2, for the values v that the learner reports."""
    form = Form(problem._basis.after(operator), weights, targets)
    if aim.shift == "none":
        return form
    ones = np.ones(problem.mrp.n_states)
    mass = problem.mrp.stationary if aim.shift == "mean" else weights / weights.sum()
    center = mass if problem.features is None else problem.features.T @ mass
    form = replace(form, shifts=ones if operator is None else operator @ ones, center=center)
    if aim.shift == "mean":
        return replace(form, rate_gain=1 / (1 - problem.mrp.gamma))
    return replace(form, targets=targets - mass @ targets)


def _value_error(weights: Callable[[MRP], Array]) -> Callable[["Problem", Aim], Form]:
    def form(problem: "Problem", aim: Aim) -> Form:
        mrp = problem.mrp
        truth = mrp.differential_values if aim.shift == "free" else mrp.values
        return _on_values(problem, aim, None, weights(mrp), truth)

    return form


def _around_fixed_point(
    problem: "Problem", aim: Aim, operator: Matrix | None, weights: Array
) -> Form:
    limit = problem._basis.values(problem._fixed_point(aim))
    return _on_values(
        problem, aim, operator, weights, limit if operator is None else operator @ limit
    )


def _edges(flows: Matrix) -> tuple[Matrix, Array]:
    """The difference along each link, and half the flow through it."""
    links = sp.csr_array(sp.triu(flows + flows.T, k=1))
    pick = sp.eye_array(flows.shape[0], format="csr")
    return pick[links.indices] - pick[rows_of(links)], links.data / 2


def _fixed_point_error(problem: "Problem", aim: Aim) -> Form:
    return _around_fixed_point(problem, aim, None, problem.mrp.stationary)


def _dirichlet(problem: "Problem", aim: Aim) -> Form:
    flows = problem.mrp.chain._sparse * problem.mrp.stationary[:, None]
    return _around_fixed_point(problem, aim, *_edges(flows))


def _splitting(problem: "Problem", aim: Aim) -> Form:
    mrp, mu = problem.mrp, problem.mrp.stationary
    if aim._replace(shift="none") != Aim():
        A = problem._matrix(aim)
        curvatures, axes = np.linalg.eigh((A + A.T) / 2)
        return Form(axes.T, curvatures, axes.T @ problem._fixed_point(aim))
    # Theorem 1's form, which stays sparse. Flows in and out cancel only on-policy, without ends.
    moves, leak = mrp._system(mrp.gamma)
    flows = without_diagonal(sp.csr_array(moves * mu[:, None]))
    own = mu * leak
    if mrp.is_episodic or mrp.is_off_policy:
        own = own + (flows.sum(axis=1) - flows.sum(axis=0)) / 2
    differences, weights = _edges(flows)
    operator = sp.vstack([differences, sp.eye_array(len(mu))], format="csr")
    return _around_fixed_point(problem, aim, operator, np.append(weights, own))


def _weight_error(problem: "Problem", aim: Aim) -> Form:
    theta = problem._fixed_point(aim)
    if problem.features is None:
        return Form(None, (problem.mrp.stationary > 0) * 1.0, theta)
    row_space = problem._span[1]
    if row_space.shape[1] == len(theta):
        return Form(None, np.ones(len(theta)), theta)
    return Form(row_space.T, np.ones(row_space.shape[1]), row_space.T @ theta)


def _mspbe(problem: "Problem", aim: Aim) -> Form:
    mu, rewards = problem.mrp.stationary, problem.mrp.expected_rewards
    if problem.features is None:
        return _on_values(problem, aim, problem._residual_operator, mu, rewards)
    columns = problem._span[0]
    check.memory("mspbe", 40 * len(mu) * len(columns), "choose msve, or use fewer features")
    root = np.sqrt(mu)[:, None]
    tests = root * np.linalg.qr(root * dense(problem.features[:, columns]))[0]
    operator = (problem._residual_operator.T @ tests).T
    return _on_values(problem, aim, operator, np.ones(len(columns)), tests.T @ rewards)


_SQUARES: dict[str, Callable[["Problem", Aim], Form]] = {
    "msve": _value_error(lambda mrp: mrp.stationary),
    "sse": _value_error(lambda mrp: np.ones(mrp.n_states)),
    "rms": _value_error(lambda mrp: (mrp.stationary > 0) / np.count_nonzero(mrp.stationary)),
    "mspbe": _mspbe,
    "weight_error": _weight_error,
    "fixed_point_error": _fixed_point_error,
    "dirichlet": _dirichlet,
    "splitting": _splitting,
}
_ALIASES = {"rmsve": "msve", "rmspbe": "mspbe", "rsse": "sse", "sse_time_average": "sse"}
ROOTS = ("rms", "rmsve", "rmspbe", "rsse")
NAMES = tuple(sorted([*_SQUARES, *_ALIASES]))


def relevant(problem: "Problem", metric: str, aim: Aim) -> Aim:
    """The part of the aim that the metric depends on, so that a sweep's settings share a form."""
    square = _ALIASES.get(check.choice("metric", metric, NAMES), metric)
    if aim.shift == "free" and square not in ("msve", "sse", "rms"):
        raise ValueError(
            f"metric {metric!r} concerns a discounted fixed point, which DifferentialTD lacks; "
            "use msve, rmsve, sse, rsse or rms"
        )
    moves = (
        square in ("weight_error", "fixed_point_error", "dirichlet")
        and problem.features is not None
    )
    return aim if moves or square == "splitting" else Aim(shift=aim.shift)


def build(problem: "Problem", metric: str, aim: Aim) -> Form:
    form = _SQUARES[_ALIASES.get(metric, metric)](problem, aim).compressed()
    return replace(form, root=metric in ROOTS, time_average=metric == "sse_time_average")
