"""The definition of each metric, as a form."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.forms import Form
from tdlab._evaluation.mean_update import MeanUpdate
from tdlab._models.mrp import MRP
from tdlab._numerics.graphs import without_diagonal
from tdlab._support import checks as check
from tdlab._support.inputs import dense, rows_of
from tdlab._support.types import Array, Matrix


def _on_values(update: MeanUpdate, operator: Matrix | None, weights: Array, targets: Array) -> Form:
    """sum weights (operator v - targets)^2, for the values v that the learner reports."""
    mrp = update.mrp
    form = Form(update.basis.after(operator), weights, targets)
    if update.aim.shift == "none":
        return form
    ones = np.ones(mrp.n_states)
    mass = mrp.stationary if update.aim.shift == "mean" else weights / weights.sum()
    shifts = ones if operator is None else operator @ ones
    form = replace(form, shifts=shifts, center=update.basis.mean(mass))
    if update.aim.shift == "mean":
        return replace(form, rate_gain=1 / (1 - mrp.gamma))
    return replace(form, targets=targets - mass @ targets)


def _value_error(weigh: Callable[[MRP], Array]) -> Callable[[MeanUpdate], Form]:
    def form(update: MeanUpdate) -> Form:
        mrp = update.mrp
        truth = mrp.differential_values if update.aim.shift == "free" else mrp.values
        return _on_values(update, None, weights=weigh(mrp), targets=truth)

    return form


def _all_but_terminal(mrp: MRP) -> Array:
    weights = np.ones(mrp.n_states)
    weights[mrp.terminal] = 0
    return weights


def _evenly_with_mass(mrp: MRP) -> Array:
    return np.asarray((mrp.stationary > 0) / np.count_nonzero(mrp.stationary))


def _max_error(update: MeanUpdate) -> Form:
    return replace(_value_error(_evenly_with_mass)(update), largest=True)


def _around_fixed_point(update: MeanUpdate, operator: Matrix | None, weights: Array) -> Form:
    limit = update.basis.values(update.fixed_point)
    targets = limit if operator is None else operator @ limit
    return _on_values(update, operator, weights=weights, targets=targets)


def _edges(flows: Matrix) -> tuple[Matrix, Array]:
    """The difference along each link, and half the flow through it."""
    links = sp.csr_array(sp.triu(flows + flows.T, k=1))
    pick = sp.eye_array(flows.shape[0], format="csr")
    return pick[links.indices] - pick[rows_of(links)], links.data / 2


def _fixed_point_error(update: MeanUpdate) -> Form:
    return _around_fixed_point(update, None, update.mrp.stationary)


def _dirichlet(update: MeanUpdate) -> Form:
    flows = sp.csr_array(update.mrp.chain.P) * update.mrp.stationary[:, None]
    return _around_fixed_point(update, *_edges(flows))


def _splitting_by_axes(update: MeanUpdate) -> Form:
    features = update.basis.features
    basis = None if features is None else update.span.basis
    A = update.matrix_in(basis)
    curvatures, axes = np.linalg.eigh((A + A.T) / 2)
    rows = axes.T
    if basis is not None:  # from weights to coordinates in that basis
        tests = (sp.diags_array(update.mrp.stationary) @ basis).T
        rows = rows @ np.linalg.solve(dense(tests @ basis), dense(tests @ features))
    return Form(rows, curvatures, rows @ update.fixed_point)


def _splitting(update: MeanUpdate) -> Form:
    if update.aim._replace(shift="none") != Aim():
        return _splitting_by_axes(update)
    # Theorem 1's form, which stays sparse. Flows in and out cancel only on-policy, without ends.
    mrp = update.mrp
    flows = without_diagonal(sp.csr_array(mrp.target.moves(mrp.gamma) * mrp.stationary[:, None]))
    own = mrp.stationary * mrp.target.leak(mrp.gamma)
    if mrp.is_episodic or mrp.is_off_policy:
        own = own + (flows.sum(axis=1) - flows.sum(axis=0)) / 2
    differences, weights = _edges(flows)
    operator = sp.vstack([differences, sp.eye_array(mrp.n_states)], format="csr")
    return _around_fixed_point(update, operator, np.append(weights, own))


def _weight_error(update: MeanUpdate) -> Form:
    theta = update.fixed_point
    if update.basis.features is None:
        return Form(None, (update.mrp.stationary > 0) * 1.0, theta)
    axes = update.span.row_space.T
    if len(axes) == len(theta):
        return Form(None, np.ones(len(theta)), theta)
    return Form(axes, np.ones(len(axes)), axes @ theta)


def _mspbe(update: MeanUpdate) -> Form:
    mu = update.mrp.stationary
    rewards = update.mrp.expected_rewards
    if update.basis.features is None:
        return _on_values(update, update.residual_operator, weights=mu, targets=rewards)
    basis = update.span.basis
    check.memory("mspbe", 40 * len(mu) * basis.shape[1], "choose msve")
    root = np.sqrt(mu)[:, None]
    tests = root * np.linalg.qr(root * dense(basis))[0]
    operator = (update.residual_operator.T @ tests).T
    return _on_values(update, operator, weights=np.ones(basis.shape[1]), targets=tests.T @ rewards)


_FORMS: dict[str, Callable[[MeanUpdate], Form]] = {
    "msve": _value_error(lambda mrp: mrp.stationary),
    "sse": _value_error(_all_but_terminal),
    "rms": _value_error(_evenly_with_mass),
    "max_error": _max_error,
    "mspbe": _mspbe,
    "weight_error": _weight_error,
    "fixed_point_error": _fixed_point_error,
    "dirichlet": _dirichlet,
    "splitting": _splitting,
}
_SQUARE_OF = {"rmsve": "msve", "rmspbe": "mspbe", "rsse": "sse"}
_OF_VALUES = ("msve", "sse", "rms", "max_error")
_AVERAGED = "_time_average"
ROOTS = ("rms", "max_error", *_SQUARE_OF)
AT_WEIGHTS = tuple(sorted([*_FORMS, *_SQUARE_OF]))
NAMES = (*AT_WEIGHTS, *(name + _AVERAGED for name in AT_WEIGHTS))


def checked(metric: object) -> str:
    if isinstance(metric, str) and metric in NAMES:
        return metric
    try:
        return check.choice("metric", metric, AT_WEIGHTS)
    except ValueError as error:
        raise ValueError(f"{error}; each also with the ending {_AVERAGED}") from None


def base_of(metric: str) -> str:
    """The metric that a time average is the mean of; any other metric itself."""
    return metric.removesuffix(_AVERAGED)


def is_time_average(metric: str) -> bool:
    return metric.endswith(_AVERAGED)


def _form_name(metric: str) -> str:
    return _SQUARE_OF.get(base_of(metric), base_of(metric))


def has_fixed_point(metric: str) -> bool:
    """Whether it measures against the learner's own limit."""
    return _form_name(metric) not in _OF_VALUES


def needs_mass(metric: str) -> bool:
    return _form_name(metric) != "sse"


def relevant(metric: str, aim: Aim, *, tabular: bool) -> Aim:
    """The part of the aim that the metric depends on, so that a sweep's settings share a form."""
    name = _form_name(checked(metric))
    if aim.shift == "free" and name not in _OF_VALUES:
        raise ValueError(
            f"metric {metric!r} concerns a discounted fixed point, which DifferentialTD lacks; "
            "use msve, rmsve, sse, rsse, rms or max_error"
        )
    moves = name in ("weight_error", "fixed_point_error", "dirichlet") and not tabular
    return aim if moves or name == "splitting" else Aim(shift=aim.shift)


def build(metric: str, update: MeanUpdate) -> Form:
    form = _FORMS[_form_name(metric)](update).compressed()
    return replace(form, root=base_of(metric) in ROOTS, time_average=is_time_average(metric))
