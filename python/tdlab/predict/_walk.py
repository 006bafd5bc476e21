"""Expectations along the behaviour's chain, in its stationary law."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation.assumptions import require
from tdlab._models.mrp import MRP
from tdlab._numerics import graphs
from tdlab._support.types import Array, Matrix
from tdlab.predict._sums import Sums

Factor: TypeAlias = Array | float  # for each outcome

_ALWAYS_DENSE = 120  # states up to which a sparse matrix costs more to make than to spell out
_SPARSEST_DENSE = 20  # entries for each non-zero, up to which a dense product is quicker
_KRYLOV_VECTORS = 8


class Term(NamedTuple):
    """A vector for each outcome: a factor times the row of the state that it leaves, or enters."""

    factor: Factor
    rows: Array
    entered: bool = False


def scaled(factors: Array, rows: Array) -> Array:
    return np.asarray(factors[:, None] * rows)


def dots(first: Array, second: Array) -> Array:
    """Row by row."""
    return np.asarray(np.einsum("sk,sk->s", first, second))


class Walk:
    """Its states are those with mass. Where an outcome is not `going`, the next state is drawn from
    `restart`: at an episode's end, at every independent draw, or else on entering one fixed state.
    """

    def __init__(self, mrp: MRP, *, independent: bool) -> None:
        self.mrp = mrp
        self.independent = independent
        self.states = np.flatnonzero(mrp.stationary)
        self.mass = mrp.stationary[self.states]
        self.n = len(self.states)
        numbers = np.zeros(mrp.n_states, np.int64)
        numbers[self.states] = np.arange(self.n)
        outcomes = self._outcomes = mrp.outcomes.of_rows(self.states)
        self.left = outcomes.row.astype(np.int64)
        self.entered = numbers[outcomes.next_state]
        self.ratio = outcomes.ratio
        self.reward = outcomes.reward
        self.survives = ~outcomes.terminated
        self.carry = self.ratio * mrp.gamma * self.survives  # rho gamma
        self.going: Array
        if independent:
            self.going = np.zeros(len(self.left), bool)
            self.restart = self.mass
        elif outcomes.is_episodic and mrp.start is not None:
            self.going = ~outcomes.terminated
            self.restart = mrp.start[self.states]
        else:
            self.going = self.entered != self.mass.argmax()
            self.restart = 1.0 * (np.arange(self.n) == self.mass.argmax())
        ending = np.flatnonzero(self.expect(~self.going))
        require(
            np.isfinite(graphs.hops(self._sparse_links(self.going).T, ending)).all(),
            "one closed class of states",
            "runs may end up in several; give a `start` in one",
        )

    @property
    def n_outcomes(self) -> int:
        return len(self.left)

    @property
    def chances(self) -> Array:
        """Of the outcomes."""
        return np.asarray(self.mass[self.left] * self._outcomes.probability)

    def expect(self, factor: Factor) -> Array:
        """Given each state."""
        weighted = self._outcomes.probability * factor
        return np.add.reduceat(weighted, self._outcomes.offsets[:-1], axis=-1)

    def _sparse_links(self, factor: Factor) -> Matrix:
        parts = self._outcomes.probability * factor, self.entered, self._outcomes.offsets
        links = sp.csr_array(parts, shape=(self.n, self.n), copy=True)
        links.eliminate_zeros()
        return links

    def links(self, factor: Factor) -> Matrix:
        """E[factor; next state | state]."""
        n = self.n
        if n > _ALWAYS_DENSE and n * n > _SPARSEST_DENSE * self.n_outcomes:
            return self._sparse_links(factor)
        weights = self._outcomes.probability * factor
        return np.bincount(self.left * n + self.entered, weights, n * n).reshape(n, n)

    def mean_of(self, term: Term) -> Array:
        """Given each state."""
        if term.entered:
            return np.asarray(self.links(term.factor) @ term.rows)
        return scaled(self.expect(term.factor), term.rows)

    def arrivals(self, factor: Factor, rows: Array) -> Array:
        """Moves each state's row, times the factor, to the state where the walk goes on."""
        restarting = self.expect(factor * ~self.going) @ rows
        return np.asarray(
            self.links(factor * self.going).T @ rows + np.outer(self.restart, restarting)
        )

    def arrivals_of(self, term: Term) -> Array:
        """E[term; the state where the walk goes on]."""
        if not term.entered:
            return self.arrivals(term.factor, scaled(self.mass, term.rows))
        inflow = self.mass @ self.links(term.factor * self.going)
        restarting = self.mass @ self.links(term.factor * ~self.going) @ term.rows
        return np.asarray(scaled(inflow, term.rows) + np.outer(self.restart, restarting))

    @cached_property
    def _landings(self) -> Matrix:
        """Each outcome's probability, in the row of the state entered. The last is a restart."""
        places = np.where(self.going, self.entered, self.n), np.arange(self.n_outcomes)
        return sp.csr_array((self._outcomes.probability, places), (self.n + 1, self.n_outcomes))

    def _restarted(self, landed: Array) -> Array:
        by_state = landed.reshape(self.n + 1, -1)
        return np.asarray(by_state[:-1] + np.outer(self.restart, by_state[-1]))

    def landed(self, values: Array) -> Array:
        """Moves each outcome's value, times its probability, to where the walk goes on."""
        moved = self._restarted(self._landings @ values.reshape(self.n_outcomes, -1))
        return moved.reshape(self.n, *values.shape[1:])

    def carrier(self, matrices: Array) -> Callable[[Array], Array]:
        """rows -> `landed` of each outcome's matrix times its state's rows, which lie in turn."""
        _, height, width = matrices.shape
        parts = matrices, self.left, np.arange(self.n_outcomes + 1)
        applied = sp.bsr_array(parts, (self.n_outcomes * height, self.n * width)).tocsr()
        links = sp.kron(self._landings, sp.eye_array(height), "csr") @ applied
        if np.prod(links.shape) <= _SPARSEST_DENSE * links.nnz:
            links = links.toarray()
        return lambda rows: self._restarted(links @ rows)

    def moment(self, firsts: Sequence[Term], seconds: Sequence[Term], mass: Array) -> Array:
        """E[a b'] for two sums of terms, with the states weighted by `mass`."""
        total = np.zeros((firsts[0].rows.shape[1], seconds[0].rows.shape[1]))
        for first, second in itertools.product(firsts, seconds):
            factor = first.factor * second.factor
            if not np.any(factor):
                continue
            if first.entered and second.entered:
                total += first.rows.T @ scaled(mass @ self.links(factor), second.rows)
            elif first.entered:
                total += self.mean_of(first._replace(factor=factor)).T @ scaled(mass, second.rows)
            else:
                total += scaled(mass, first.rows).T @ self.mean_of(second._replace(factor=factor))
        return total

    @cached_property
    def _until_restart(self) -> Sums:
        return Sums(self.links(self.going))

    def potential(self, rows: Array) -> Array:
        """Solves Poisson's equation, G = rows - their mean + E[next G], with 0 for a restart."""
        return self._until_restart.ahead(rows - self.mass @ rows)

    def accrued(self, arrivals: Array) -> Array:
        """E[the sum of all that has arrived so far, less its mean; state]."""
        total = self._until_restart.behind(arrivals - np.outer(self.mass, arrivals.sum(axis=0)))
        return np.asarray(total - np.outer(self.mass, total.sum(axis=0)))

    @cached_property
    def relaxation_time(self) -> float:
        """The largest 1 / |1 - eigenvalue| of the chain, its eigenvalue 1 aside, by Arnoldi."""
        root = np.sqrt(self.mass)[:, None]
        basis = root
        images = []
        fresh = np.random.default_rng(0).normal(size=root.shape)
        for _ in range(min(_KRYLOV_VECTORS, self.n - 1)):
            basis = np.linalg.qr(np.hstack([basis, fresh]))[0]
            fresh = root * self.potential(basis[:, -1:] / root)
            images.append(fresh[:, 0])
        reduced = np.reshape(images, (-1, self.n)) @ basis[:, 1:]
        if not np.isfinite(reduced).all():
            return np.inf
        return float(np.abs(np.linalg.eigvals(reduced)).max(initial=1))

    def transient_time(self, first: Array) -> float:
        """The mean number of steps before a run reaches the states with mass."""
        outside = np.flatnonzero(self.mrp.stationary == 0)
        if self.independent or not first[outside].any():
            return 0.0
        P = sp.csr_array(self.mrp.chain.P)
        outside = outside[np.isfinite(graphs.hops(P, np.flatnonzero(first)))[outside]]
        return float(Sums(graphs.restricted(P, outside)).behind(first[outside]).sum())
