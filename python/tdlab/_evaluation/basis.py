"""A feature matrix, where None stands for the identity that is never built."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from tdlab import _core
from tdlab._support import checks as check
from tdlab._support import inputs, packing
from tdlab._support.checks import Array, Matrix
from tdlab._support.immutable import Immutable


class Basis(Immutable):
    features: Matrix | None
    n_states: int
    n_features: int

    def __init__(self, features: Any, n_states: int, labels: inputs.Labels) -> None:
        if features is not None:
            features = inputs.matrix("features", features, labels)
            if features.ndim != 2 or features.shape[0] != n_states or features.shape[1] == 0:
                raise ValueError(
                    f"features has shape {features.shape}; pass ({n_states}, K), a row for each "
                    "state, or None for a table"
                )
            check.whole("the number of features", features.shape[1], 1, 2**30)
            check.frozen(features)
        n_features = n_states if features is None else features.shape[1]
        self._set(features=features, n_states=n_states, n_features=n_features)

    @cached_property
    def compiled(self) -> _core.Matrix:
        return packing.core_matrix(self.features, self.n_states)

    @cached_property
    def storage(self) -> str:
        return packing.storage(self.features)

    @cached_property
    def is_binary(self) -> bool:
        if self.features is None:
            return True
        entries = self.features.data if sp.issparse(self.features) else self.features
        return bool(((entries == 0) | (entries == 1)).all())

    def weights(self, name: str, values: Any, *, stacked: bool = False) -> Array:
        """Users' weights: K numbers or one for all; with `stacked`, any array of such rows."""
        array = check.floats(name, 0.0 if values is None else values)
        if array.ndim == 0:
            return np.broadcast_to(array, self.n_features)
        if array.shape[-1] != self.n_features or (array.ndim > 1 and not stacked):
            raise ValueError(
                f"{name} has shape {array.shape}; pass {self.n_features} weights, or one number"
            )
        return array

    def values(self, weights: Array) -> Array:
        """Phi w, over the last axis."""
        return weights if self.features is None else times(self.features, weights)

    def after(self, operator: Matrix | None) -> Matrix | None:
        """operator Phi, where either may be the identity."""
        if operator is None or self.features is None:
            return self.features if operator is None else operator
        if not sp.issparse(self.features):
            size = 24 * operator.shape[0] * self.n_features
            check.memory("this metric", size, "choose msve, or use fewer features")
        return operator @ self.features

    def span(self, states: Array) -> tuple[Array, Array]:
        """On these states: a largest set of independent features, and an orthonormal basis of the
        weights that matter. Columns are scaled first, so that a small feature is not a missing one.
        """
        assert self.features is not None
        check.dense_size("the fixed point", self.n_features, "features")
        rows, noise = self.features[states], np.finfo(float).eps * max(len(states), 100) ** 0.5
        scales = inputs.dense(abs(rows).max(axis=0)).ravel()
        scales[scales == 0] = 1
        if sp.issparse(rows):
            rows = rows @ sp.diags_array(1 / scales)
            factor = (rows.T @ rows).toarray()
        else:
            factor = rows / scales
        R, order = scipy.linalg.qr(factor, mode="r", pivoting=True)
        pivots = np.abs(R.diagonal())
        rank = int((pivots > 30 * noise * pivots[0]).sum())
        if rank == self.n_features:
            return np.arange(rank), np.eye(rank)
        row_space = R[:rank, np.argsort(order)] * scales
        return np.sort(order[:rank]), np.linalg.qr(row_space.T)[0]


def times(matrix: Matrix, vectors: Array) -> Array:
    """matrix @ v for each v along the last axis."""
    product = matrix @ vectors.reshape(-1, vectors.shape[-1]).T
    return np.asarray(product.T.reshape(*vectors.shape[:-1], matrix.shape[0]))
