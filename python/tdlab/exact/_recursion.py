"""TD(0) as a jump linear system (Hu and Syed, 2019).

With x the weights' offset from the fixed point and y = (x, 1), an outcome maps y to
(I + alpha u v') y. The moments Z[s] = E[y y' ; state s] then follow a linear recursion. For the
averaged iterate, Z has further columns E[y S' ; s], where S sums x - `center` over past steps.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tdlab._evaluation.problem import Problem
from tdlab._numerics import graphs
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array, Matrix
from tdlab.errors import TooLargeError

_MOST_STATES = 2000
_MOST_MOMENTS = 600_000
_LEAST_NOISE = 1e-8  # beside the values; a TD error below it is rounding


def _grouped(block: Array, n_blocks: int) -> tuple[Array, Array]:
    """Each block's members in a padded table, with -1 for none, and each member's place there."""
    counts = np.bincount(block, minlength=n_blocks)
    order = np.argsort(block, kind="stable")
    places = np.empty(len(block), np.int64)
    within = np.arange(len(block)) - (counts.cumsum() - counts)[block[order]]
    places[order] = block[order] * counts.max() + within
    table = np.full((n_blocks, counts.max()), -1)
    table.flat[places] = np.arange(len(block))
    return table, places


def require_size(problem: Problem) -> None:
    n = problem.mrp.n_states
    K = problem.n_features
    if n > _MOST_STATES or n * (K + 1) ** 2 > _MOST_MOMENTS:
        raise TooLargeError(
            f"{n:,} states with {K:,} weights is past the size limit of exact errors: "
            f"{_MOST_STATES:,} states, and states * (weights + 1)^2 at most {_MOST_MOMENTS:,}; "
            "simulate instead"
        )


class Recursion:
    """Independent sampling is the case of one block; otherwise each recurrent state is a block."""

    def __init__(self, problem: Problem, first_law: Matrix, independent: bool) -> None:
        mrp = problem.mrp
        outcomes = mrp.outcomes
        states = np.flatnonzero(mrp.stationary)
        n = len(states)
        first = first_law.toarray()[0]
        if first[mrp.stationary == 0].any():
            raise ValueError(
                "start includes a transient state, which exact errors do not cover; "
                "simulate instead"
            )
        # Only the weights' part in this span ever moves.
        self.span = (
            np.eye(mrp.n_states)[:, states] if problem.features is None else problem.span.row_space
        )
        self.limit = problem.fixed_point()
        self.rank = self.span.shape[1]
        rows = problem.basis.values(self.span.T).T
        values = problem.basis.values(self.limit)
        sizes = np.abs(rows[states]).max(axis=0)

        kept = np.flatnonzero(mrp.stationary[outcomes.row])
        state = outcomes.row[kept]
        following = outcomes.next_state[kept]
        ended = outcomes.terminated[kept]
        discount = mrp.gamma * ~ended
        chance = outcomes.probability[kept]
        check.memory("the exact recursion", 80 * len(kept) * self.rank, "use fewer outcomes")
        delta = outcomes.reward[kept] + discount * values[following] - values[state]
        # x is measured in units of the noise, so that tolerances suit any rewards and features.
        noise = max(np.abs(delta).max(), _LEAST_NOISE * np.abs(values).max()) or 1.0
        self.units = noise / sizes
        u = np.column_stack([outcomes.ratio[kept, None] * rows[state] * sizes, np.zeros(len(kept))])
        v = np.column_stack(
            [(discount[:, None] * rows[following] - rows[state]) / sizes, delta / noise]
        )
        self.drift = (u.T * (mrp.stationary[state] * chance)) @ v  # the mean of u v'
        self.drift[:, -1] = 0

        if independent:
            chance = chance * mrp.stationary[state]
            source = np.zeros(len(kept), np.int64)
            target = source
            self.mass = np.ones(1)
            self.first = np.ones(1)
        else:  # a last, extra block collects the ended episodes
            source = np.searchsorted(states, state)
            target = np.where(ended, n, np.searchsorted(states, following))
            self.mass = mrp.stationary[states]
            self.first = first[states]
        n = len(self.mass)
        moves = sp.coo_array((chance, (source, target)), shape=(n, n + 1)).toarray()
        P = moves[:, :n] + np.outer(moves[:, n], self.first)
        self.period, self.phase = graphs.phases(sp.csr_array(P))
        links = graphs.without_diagonal(P)
        self.generator = (links - np.diag(links.sum(axis=1))).T
        self._mix = (
            sp.csr_array(self.generator) if np.count_nonzero(links) < n * n / 20 else self.generator
        )

        by_source, places = _grouped(source, n)
        by_target = _grouped(target, target.max() + 1)[0]
        check.memory("the exact recursion", 80 * by_target.size * self.rank, "use fewer outcomes")
        self._v = v[by_source]
        self._u = u[by_source]
        self._places = places[by_target]
        self._pushes = (
            ((chance[:, None] * u)[by_target] * (by_target >= 0)[..., None]).swapaxes(1, 2).copy()
        )
        self.work = (by_source.size + by_target.size + n * n) * (self.rank + 1) ** 2

    @cached_property
    def rates(self) -> Array:
        """The eigenvalues of the mean update, per unit step size."""
        return np.linalg.eigvals(self.drift[: self.rank, : self.rank])

    @cached_property
    def mixing_rate(self) -> float:
        return float(min(np.sort(np.abs(np.linalg.eigvals(self.generator).real))[1:], default=1))

    def slowest(self, alpha: float) -> float:
        """The least share by which the mean weights, or the chain, settle in a step."""
        return min(alpha * float(np.abs(self.rates.real).min()), self.mixing_rate)

    def start(self, offset: Array, average: bool) -> Array:
        y = np.append(self.span.T @ offset / self.units, 1)
        square = np.outer(y, np.pad(y, (0, average * self.rank)))
        return np.asarray(self.first[:, None, None] * square)

    def symmetrized(self, Z: Array) -> Array:
        """Rounding adds an antisymmetric part, which `change` would never damp."""
        square = Z[..., : self.rank + 1]
        square[:] = (square + square.swapaxes(1, 2)) / 2
        return Z

    def change(self, Z: Array, alpha: float, center: Array) -> Array:
        """The next step's moments minus these."""
        n = len(Z)
        Y = self.rank + 1
        added: Array | float = 0.0
        if Z.shape[2] > Y:
            terms = Z[..., : Y - 1] - Z[..., Y - 1 : Y] * center
            added = np.concatenate([np.zeros((n, Y, Y)), terms], axis=2)
            Z = Z + added
        errors = self._v @ Z
        errors[..., :Y] += (
            alpha / 2 * np.einsum("swi,swi->sw", errors[..., :Y], self._v)[..., None] * self._u
        )
        pushed = alpha * (self._pushes @ errors.reshape(-1, Z.shape[2])[self._places])
        pushed[..., :Y] += pushed[..., :Y].swapaxes(1, 2).copy()
        if len(pushed) > n:
            pushed = pushed[:n] + self.first[:, None, None] * pushed[n]
        return np.asarray(dense(self._mix @ Z.reshape(n, -1)).reshape(Z.shape) + pushed + added)
