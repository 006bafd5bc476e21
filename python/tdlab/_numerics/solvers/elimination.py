"""Subtraction-free elimination (Grassmann, Taksar and Heyman, 1985), in blocks."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from tdlab._numerics.graphs import without_diagonal
from tdlab._support.types import Array, Matrix

_LARGEST_BY_ROWS = 48  # states, up to which a loop over the rows beats halving again


class Solver(Protocol):
    def solve(self, columns: Array) -> Array:
        """M^-1 columns."""

    def solve_left(self, rows: Matrix) -> Matrix:
        """rows M^-1, for non-negative rows."""


class Inverse:
    """A block whose inverse is at hand."""

    def __init__(self, inverse: Matrix) -> None:
        self.inverse = inverse

    def solve(self, columns: Array) -> Array:
        return np.asarray(self.inverse @ columns)

    def solve_left(self, rows: Matrix) -> Matrix:
        return rows @ self.inverse


Factor = Callable[[Matrix, Array], Solver]


class Censored:
    """Eliminates the `gone` states, which leaves a chain that is watched only on the others."""

    def __init__(
        self, moves: Matrix, leak: Array, gone: Array | slice, kept: Array | slice, inner: Factor
    ) -> None:
        self.gone = gone
        self.kept = kept
        from_gone = moves[gone]
        from_kept = moves[kept]
        self.exits = from_gone[:, kept]
        self.inner = inner(from_gone[:, gone], leak[gone] + self.exits.sum(axis=1))
        self.visits = self.inner.solve_left(from_kept[:, gone])
        self.moves = without_diagonal(from_kept[:, kept] + self.visits @ self.exits)
        self.leak = leak[kept] + self.visits @ leak[gone]

    def then(self, outer: Factor) -> Solver:
        """Complete the solver with one for the remaining chain."""
        self.outer = outer(self.moves, self.leak)
        del self.moves
        return self

    def solve(self, columns: Array) -> Array:
        x = np.empty(columns.shape)
        x[self.kept] = self.outer.solve(columns[self.kept] + self.visits @ columns[self.gone])
        x[self.gone] = self.inner.solve(columns[self.gone] + self.exits @ x[self.kept])
        return x

    def solve_left(self, rows: Array) -> Array:
        first = self.inner.solve_left(rows[..., self.gone])
        x = self.expand(self.outer.solve_left(rows[..., self.kept] + first @ self.exits))
        x[..., self.gone] += first
        return x

    def expand(self, masses: Array) -> Array:
        """Masses on all states, from those on the kept ones."""
        x = np.empty((*masses.shape[:-1], sum(self.visits.shape)))
        x[..., self.kept] = masses
        x[..., self.gone] = masses @ self.visits
        return x


def eliminate_dense(moves: Array, leak: Array) -> Solver:
    """Halving makes nearly all the work matrix products."""
    n = len(leak)
    if n > _LARGEST_BY_ROWS:
        halves = slice(n // 2), slice(n // 2, n)
        return Censored(moves, leak, *halves, eliminate_dense).then(eliminate_dense)
    # Gauss-Jordan on [moves, leak, I]. A row's diagonal is the sum of what is left of it.
    table = np.hstack([moves, leak[:, None], np.eye(n)])
    for k, row in enumerate(table):
        row /= row[k + 1 : n + 1].sum()
        column = table[:, k, None].copy()
        column[k] = 0
        table[:, k + 1 :] += column * row[k + 1 :]
    return Inverse(table[:, n + 1 :].copy())


def eliminate_unlinked(moves: Matrix, leak: Array) -> Solver:
    """For states with no moves among them."""
    return Inverse(sp.diags_array(1 / leak, format="csr"))
