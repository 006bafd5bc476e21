"""The mean update b - A w for a model, a basis and a learner's aim, and its fixed point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.span import Span
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support import inputs
from tdlab._support.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class MeanUpdate:
    mrp: MRP
    basis: Basis
    aim: Aim
    find_span: Callable[[], Span]  # costly, seldom needed, and shared by all aims

    @property
    def span(self) -> Span:
        return self.find_span()

    @property
    def residual_operator(self) -> Matrix:
        """I - P_gamma."""
        moves = self.mrp.target.moves(self.mrp.gamma)
        diagonal = self.mrp.target.leak(self.mrp.gamma) + moves.sum(axis=1)
        return sp.csr_array(sp.diags_array(diagonal) - moves)

    def _drop(self, values: Matrix | None) -> Matrix:
        """(I - P_gamma) values. A constant meets only the leak, which keeps gamma near 1 exact."""
        if values is None:
            return self.residual_operator
        if sp.issparse(values):
            return self.residual_operator @ values
        level = values[self.mrp.stationary.argmax()]
        leak = self.mrp.target.leak(self.mrp.gamma)
        return self.residual_operator @ (values - level) + np.multiply.outer(leak, level)

    def _caused_by(self, errors: Matrix, features: Matrix | None) -> Matrix:
        """features' D (I - lam P_gamma)^-1 errors: the update that expected TD errors cause."""
        aim = self.aim
        mrp = self.mrp
        if aim.lam > 0:
            size = 40 * np.prod(errors.shape)
            check.memory("TD(lambda)'s mean update", size, "choose msve, which needs none")
            errors = mrp.target.total(aim.lam * mrp.gamma, inputs.dense(errors))
        ahead = errors
        for _ in range(aim.n - 1):
            ahead = mrp.gamma * (mrp.target.P @ ahead)
            errors = errors + ahead
        mass = mrp.stationary
        if aim.emphatic:
            mass = aim.lam * mass + (1 - aim.lam) * mrp.target.total(mrp.gamma, mass, past=True)
        errors = sp.diags_array(mass) @ errors
        return errors if features is None else features.T @ errors

    def matrix_in(self, features: Matrix | None) -> Array:
        """A, for other features with the same states."""
        check.dense_size("the matrix of the mean update", self.basis.n_features, "weights")
        return inputs.dense(self._caused_by(self._drop(features), features))

    @property
    def matrix(self) -> Array:
        """A."""
        return self.matrix_in(self.basis.features)

    def at(self, weights: Array) -> Array:
        """b - A w, for each w along the last axis."""
        values = self.basis.values(weights.reshape(-1, self.basis.n_features)).T
        errors = self.mrp.expected_rewards[:, None] - self._drop(values)
        return np.asarray(self._caused_by(errors, self.basis.features).T.reshape(weights.shape))

    @cached_property
    def fixed_point(self) -> Array:
        """The least in norm, if there are many."""
        mrp = self.mrp
        if self.basis.features is None:
            return mrp.values
        if mrp.gamma == 1 and not mrp.is_episodic:
            mrp.target.total(1.0, mrp.expected_rewards)  # raises if the values are unbounded
        A = self.matrix_in(self.span.basis)
        b = self._caused_by(mrp.expected_rewards, self.span.basis)
        with np.errstate(all="ignore"):
            scales = np.abs(A.diagonal()) ** -0.5
            scales[~np.isfinite(scales)] = 1
            try:
                coordinates = scales * np.linalg.solve(A * scales * scales[:, None], b * scales)
            except np.linalg.LinAlgError:
                coordinates = np.full(len(b), np.nan)
            weights = self.span.weights(coordinates)
        if not np.isfinite(weights).all():
            raise ValueError(
                f"TD has no single fixed point here (gamma={mrp.gamma}, lam={self.aim.lam}): its "
                "matrix A is singular. Metrics such as msve and mspbe need none"
            )
        return np.asarray(check.frozen(weights))
