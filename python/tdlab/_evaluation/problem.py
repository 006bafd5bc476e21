"""A process together with features: the fixed points and the mean update of TD."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation import metrics
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.basis import Basis
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.checks import Array, Matrix
from tdlab._support.immutable import Immutable

if TYPE_CHECKING:
    from tdlab.splitting import Splitting


class Problem(Immutable):
    """Policy evaluation on an MRP.

    Parameters
    ----------
    mrp : MRP
    features : array, scipy.sparse matrix or DataFrame, (S, K), optional
        Phi. None is the tabular problem.
    """

    mrp: MRP
    _basis: Basis

    def __init__(self, mrp: MRP, features: Any = None) -> None:
        check.instance("mrp", mrp, MRP, "an MRP; an MDP gives one through .with_policy(...)")
        self._set(mrp=mrp, _basis=Basis(features, mrp.n_states, mrp.states))

    @classmethod
    def _of(cls, mrp: MRP, basis: Basis) -> "Problem":
        problem = cls.__new__(cls)
        problem._set(mrp=mrp, _basis=basis)
        return problem

    def __repr__(self) -> str:
        kind = "tabular" if self.features is None else f"n_features={self.n_features}"
        return f"Problem({self.mrp}, {kind})"

    @property
    def features(self) -> Matrix | None:
        """Phi, or None for a table."""
        return self._basis.features

    @property
    def n_features(self) -> int:
        """K; for a table, the number of states."""
        return self._basis.n_features

    def _started(self, start: Any, *, weighted: bool) -> tuple["Problem", Matrix | None]:
        mrp, law = self.mrp._started(start, weighted=weighted)
        return self if mrp is self.mrp else Problem._of(mrp, self._basis), law

    @cached_property
    def _residual_operator(self) -> Matrix:
        """I - P_gamma."""
        moves, leak = self.mrp._system(self.mrp.gamma)
        return sp.csr_array(sp.diags_array(leak + moves.sum(axis=1)) - moves)

    def _drop(self, values: Matrix) -> Matrix:
        """(I - P_gamma) values. A constant meets only the leak, which keeps gamma near 1 exact."""
        if sp.issparse(values):
            return self._residual_operator @ values
        leak = self.mrp._system(self.mrp.gamma)[1]
        return self._residual_operator @ (values - values[0]) + np.multiply.outer(leak, values[0])

    def _weighted(self, errors: Matrix, aim: Aim) -> Matrix:
        """Phi' D (I - lam P_gamma)^-1 errors: the mean update that expected TD errors cause."""
        mrp, mass = self.mrp, self.mrp.stationary
        if aim.lam > 0:
            check.memory("TD(lambda)'s mean update", 40 * np.prod(errors.shape), "use lam=0")
            errors = mrp._solve(aim.lam * mrp.gamma, inputs.dense(errors))
        if aim.n > 1:
            P, ahead = mrp.gamma * mrp._split(mrp._target_probability)[0], errors
            for _ in range(aim.n - 1):
                errors = errors + (ahead := P @ ahead)
        if aim.emphatic:
            mass = aim.lam * mass + (1 - aim.lam) * mrp._solve(mrp.gamma, mass, left=True)
        errors = sp.diags_array(mass) @ errors
        return errors if self.features is None else self.features.T @ errors

    def _matrix(self, aim: Aim) -> Array:
        """A, in the mean update b - A w."""
        check.dense_size("the matrix of the mean update", self.n_features, "weights")
        drop = self._residual_operator if self.features is None else self._drop(self.features)
        return inputs.dense(self._weighted(drop, aim))

    @cached_property
    def _span(self) -> tuple[Array, Array]:
        return self._basis.span(np.flatnonzero(self.mrp.stationary))

    def _fixed_point(self, aim: Aim) -> Array:
        if self.features is None:
            return self.mrp.values
        columns, row_space = self._span
        A = self._matrix(aim)[np.ix_(columns, columns)]
        b = self._weighted(self.mrp.expected_rewards, aim)[columns]
        weights = np.zeros(self.n_features)
        with np.errstate(all="ignore"):
            scales = np.abs(A.diagonal()) ** -0.5
            scales[~np.isfinite(scales)] = 1
            try:
                weights[columns] = scales * np.linalg.solve(
                    A * scales * scales[:, None], b * scales
                )
            except np.linalg.LinAlgError:
                weights[:] = np.nan
        if self.mrp.gamma == 1 and not self.mrp.is_episodic:
            self.mrp._solve(1.0, self.mrp.expected_rewards)  # raises if the values are unbounded
        if not np.isfinite(weights).all():
            raise ValueError(
                f"TD has no single fixed point here (gamma={self.mrp.gamma}, lam={aim.lam}): its "
                "matrix A is singular; lower gamma, raise lam or change the features"
            )
        return weights if len(columns) == len(weights) else row_space @ (row_space.T @ weights)

    def fixed_point(self, lam: float = 0.0, *, emphatic: bool = False) -> Array:
        """theta*_lam, where the mean update vanishes; the least in norm if there are many."""
        aim = Aim(check.real("lam", lam, 0, 1), emphatic=check.flag("emphatic", emphatic))
        return self._fixed_point(aim)

    def mean_update(self, weights: Any, lam: float = 0.0) -> Array:
        """b_lam - A_lam w: the expected TD(lam) update per unit step size, under mu."""
        w, aim = (
            self._basis.weights("weights", weights, stacked=True),
            Aim(check.real("lam", lam, 0, 1)),
        )
        values = self._basis.values(w.reshape(-1, self.n_features)).T
        errors = self.mrp.expected_rewards[:, None] - self._drop(values)
        return np.asarray(self._weighted(errors, aim).T.reshape(w.shape))

    def error(self, metric: str, weights: Any, lam: float = 0.0) -> Any:
        """A metric at these weights, or at each row of an array of them."""
        if metric == "sse_time_average":
            raise ValueError("metric 'sse_time_average' belongs to a whole run; use 'sse' here")
        form = self._form(metric, Aim(check.real("lam", lam, 0, 1)))
        return form(self._basis.weights("weights", weights, stacked=True))

    @cached_property
    def _forms(self) -> dict[tuple[str, Aim], metrics.Form]:
        return {}

    def _form(self, metric: str, aim: Aim) -> metrics.Form:
        key = metric, metrics.relevant(self, metric, aim)
        if (form := self._forms.get(key)) is None:
            if len(self._forms) > 256:
                self._forms.clear()
            form = self._forms[key] = metrics.build(self, *key)
        return form

    def splitting(self, lam: float = 0.0) -> "Splitting":
        """The mean update of TD(lam), seen as a splitting of a quadratic's gradient."""
        from tdlab.splitting import Splitting

        return Splitting(self, lam)


def as_problem(problem: Any) -> Problem:
    if isinstance(problem, MRP):
        return Problem(problem)
    remedy = "a Problem or an MRP; an MDP gives one through .with_policy(...)"
    return check.instance("problem", problem, Problem, remedy)
