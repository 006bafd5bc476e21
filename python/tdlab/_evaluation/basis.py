"""A feature matrix, where None stands for the identity that is never built."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._support import checks as check
from tdlab._support import inputs, labels, packing
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, Labels, Matrix, MatrixLike


class Basis(Immutable):
    features: Matrix | None
    n_states: int
    n_features: int
    names: Labels  # of the weights: a table's states, or a DataFrame's columns
    by_state: "Basis | None" = None  # what `for_actions` made this from

    def __init__(self, given: MatrixLike | None, n_states: int, states: Labels) -> None:
        features = None
        if given is not None:
            features = inputs.matrix("features", given, states)
            if features.ndim != 2 or features.shape[0] != n_states or features.shape[1] == 0:
                raise ValueError(
                    f"features has shape {features.shape}; pass ({n_states}, K), a row for each "
                    "state, or None for a table"
                )
            check.whole("the number of features", features.shape[1], low=1, high=2**30)
            check.frozen(features)
        n_features = n_states if features is None else features.shape[1]
        self._set(features=features, n_states=n_states, n_features=n_features)
        self._set(names=states if given is None else labels.of_columns(given))

    def for_actions(self, n_actions: int) -> "Basis":
        """Row s * A + a, and weight k * A + a, belong to state s or feature k and action a."""
        features = None
        if self.features is not None:
            rows = sp.csr_array(self.features)
            check.memory("the features of every action", 40 * rows.nnz * n_actions, "use fewer")
            features = sp.kron(rows, sp.eye_array(n_actions), format="csr")
        basis = Basis(features, self.n_states * n_actions, None)
        basis._set(by_state=self)
        return basis

    @cached_property
    def compiled(self) -> _core.Matrix:
        return packing.core_matrix(self.features, self.n_states, sparse=self.storage == "sparse")

    @cached_property
    def storage(self) -> str:
        if self.by_state and self.features is not None:
            return "sparse"
        return packing.storage(self.features)

    @cached_property
    def is_binary(self) -> bool:
        if self.features is None:
            return True
        entries = self.features.data if sp.issparse(self.features) else self.features
        return bool(((entries == 0) | (entries == 1)).all())

    def weights(self, name: str, values: ArrayLike | None, *, stacked: bool = False) -> Array:
        """Users' weights: K numbers or one for all; with `stacked`, any array of such rows."""
        if self.by_state and getattr(values, "ndim", 0) == 2:  # a row for each state or feature
            table = inputs.matrix(name, values, self.by_state.names, barring=True)
            if table.shape[0] == self.by_state.n_features:
                values = np.nan_to_num(inputs.dense(table), neginf=0).ravel()
        if np.shape(getattr(values, "values", ()))[-1:] == (self.n_features,):
            values = labels.aligned(name, values, self.names, axis=-1)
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

    def mean(self, mass: Array) -> Array:
        """The features' mean over the states."""
        return mass if self.features is None else np.asarray(self.features.T @ mass)


def times(matrix: Matrix, vectors: Array) -> Array:
    """matrix @ v for each v along the last axis."""
    product = matrix @ vectors.reshape(-1, vectors.shape[-1]).T
    return np.asarray(product.T.reshape(*vectors.shape[:-1], matrix.shape[0]))
