"""Finite Markov chains."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._models.outcomes import Outcomes, source
from tdlab._numerics import graphs, mixing, solvers
from tdlab._support import checks as check
from tdlab._support import distributions, inputs, labels
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, Labels, Matrix, MatrixLike, Start

_SMALL_GAP = 1e-4  # below it, a gap found as 1 - eigenvalue has lost too many digits
_RESOLVED = 1e-8  # eigenvalues this far below the largest are rounding
_BALANCED = 1e-9  # opposite flows that differ by this share count as equal
_UNDERFLOWED = 1e-290  # and so do flows this small
_LEAST_EPS = 1e-13  # smaller distances are rounding


class MarkovChain(Immutable):
    """A finite Markov chain.

    Parameters
    ----------
    P : array, scipy.sparse matrix or DataFrame, (S, S)
        Row s is the law of the state after s. Rows within their printed rounding of 1 are
        renormalised. A DataFrame's labels become `states`.
    """

    P: Matrix
    n_states: int
    states: Labels

    def __init__(self, P: MatrixLike) -> None:
        states = labels.of_states(P)
        matrix = distributions.normalized("P", inputs.square("P", P, states))
        self._set(P=check.frozen(matrix), n_states=matrix.shape[0], states=states)

    def __repr__(self) -> str:
        return f"MarkovChain(n_states={self.n_states})"

    @classmethod
    def labelled(cls, P: Matrix, states: Labels) -> "MarkovChain":
        chain = cls(P)
        chain._set(states=states)
        return chain

    def _like(self, P: Matrix) -> "MarkovChain":
        return MarkovChain.labelled(P if sp.issparse(self.P) else P.toarray(), self.states)

    @cached_property
    def _sparse(self) -> Matrix:
        return sp.csr_array(self.P)

    @cached_property
    def closed_classes(self) -> tuple[Array, ...]:
        """The sets of states that communicate and are never left."""
        return tuple(map(check.frozen, graphs.closed_classes(self.P)))

    @property
    def is_irreducible(self) -> bool:
        """Whether every state leads to every other."""
        return len(self.closed_classes[0]) == self.n_states

    @cached_property
    def period(self) -> int:
        """The least common multiple of the closed classes' periods."""
        lazy = self.P.diagonal() > 0
        strict = (states for states in self.closed_classes if not lazy[states].any())
        return math.lcm(*(graphs.phases(graphs.restricted(self._sparse, s))[0] for s in strict))

    @cached_property
    def stationary(self) -> Array:
        """The stationary law, mu. It needs a single closed class, and is 0 outside it."""
        if len(self.closed_classes) > 1:
            first, second = (check.show(states.tolist()) for states in self.closed_classes[:2])
            raise ValueError(
                f"the chain is reducible, with {len(self.closed_classes)} closed classes such as "
                f"{first} and {second}, so it has no single stationary law. Give a `start` in one "
                "of them. If they pay nothing and end episodes, list them in the MRP's `terminal`"
            )
        states = self.closed_classes[0]
        law = np.zeros(self.n_states)
        law[states] = solvers.stationary_law(graphs.restricted(self.P, states))
        return np.asarray(check.frozen(law))

    @cached_property
    def _flows(self) -> Matrix:
        return sp.csr_array(self._sparse * self.stationary[:, None])

    @cached_property
    def is_reversible(self) -> bool:
        """Whether mu(s) P(s, s') = mu(s') P(s', s), to nine digits."""
        excess = abs(self._flows - self._flows.T) - _BALANCED * (self._flows + self._flows.T)
        return bool(excess.max() <= _UNDERFLOWED)

    @cached_property
    def reversal(self) -> "MarkovChain":
        """The chain run backwards: P*(s, s') = mu(s') P(s', s) / mu(s)."""
        if not self.stationary.all():
            if self.is_irreducible and self.is_reversible:
                return self
            cause = "has a mass below 1e-308" if self.is_irreducible else "is transient"
            raise ValueError(
                f"state {self.stationary.argmin()} {cause}, so the chain cannot be reversed; "
                "leave such states out"
            )
        return self._like(sp.csr_array(self._flows.T / self.stationary[:, None]))

    @cached_property
    def reversibilization(self) -> "MarkovChain":
        """The additive reversibilization, (P + P*) / 2."""
        return self._like((self._sparse + self.reversal._sparse) / 2)

    @cached_property
    def pairs(self) -> "MarkovChain":
        """The chain of consecutive pairs; its `states` are the possible (s, s')."""
        P = self._sparse
        entries = np.arange(P.nnz)
        size = np.diff(P.indptr)[P.indices].sum(dtype=float)
        check.memory("the pair chain", 50 * size, "use mixing_time() + 1 for its mixing time")
        by_origin = sp.csr_array((P.data, entries, P.indptr), shape=(self.n_states, P.nnz))
        pairs = zip(inputs.rows_of(P).tolist(), P.indices.tolist(), strict=True)
        return MarkovChain.labelled(by_origin[P.indices], tuple(pairs))

    @cached_property
    def laplacian(self) -> Matrix:
        """The Dirichlet Laplacian L, with z'Lz the squared Dirichlet seminorm; sparse if P is."""
        links = graphs.without_diagonal(sp.csr_array(self._flows + self._flows.T) / 2)
        matrix = sp.csr_array(sp.diags_array(links.sum(axis=1)) - links)
        return check.frozen(matrix if sp.issparse(self.P) else matrix.toarray())

    def _vector(self, values: ArrayLike) -> Array:
        vector = inputs.dense(inputs.matrix("values", values, self.states))
        if vector.shape != (self.n_states,):
            raise ValueError(f"values has shape {vector.shape}; pass {self.n_states} numbers")
        return vector

    def d_norm(self, values: ArrayLike) -> float:
        """|z|_D, the root of sum mu(s) z(s)^2."""
        return math.sqrt(self.stationary @ self._vector(values) ** 2)

    def dirichlet_norm(self, values: ArrayLike, k: int = 1) -> float:
        """|z|_Dir,k, the root of 1/2 sum mu(s) P^k(s, s') (z(s') - z(s))^2."""
        z = self._vector(values)
        k = check.whole("k", k, 1)
        power = self._sparse if k == 1 else sp.csr_array(self._powers("a k-step seminorm").at(k))
        rows = inputs.rows_of(power)
        return math.sqrt(self.stationary[rows] * power.data @ (z[power.indices] - z[rows]) ** 2 / 2)

    def _balanced(self) -> Array:
        """A matrix with P's eigenvalues, but 0 for the 1. Spread masses make P ill conditioned."""
        P = inputs.dense(self.P)
        mu = self.stationary
        root = np.sqrt(mu)
        if self.is_irreducible and self.is_reversible:
            return np.asarray(np.sqrt(P) * np.sqrt(P.T) - np.outer(root, root))
        return np.asarray(root[:, None] * (P - mu) / root if mu.all() else P - mu)

    def _deviation(self) -> Array:
        """The group inverse of I - P. Its large eigenvalues give the small gaps accurately."""
        n = self.n_states
        mu = self.stationary
        others = np.delete(np.arange(n), mu.argmax())
        moves = graphs.without_diagonal(inputs.dense(self.P))[others]
        green = np.zeros((n, n))
        solver = solvers.factor(moves[:, others], moves[:, mu.argmax()])
        green[np.ix_(others, others)] = solver.solve(np.eye(n - 1))
        green -= mu @ green
        return np.asarray(green - np.outer(green.sum(axis=1), mu))

    @cached_property
    def spectral_gap(self) -> float:
        """1 minus P's second largest eigenvalue modulus."""
        if len(self.closed_classes) > 1 or self.period > 1:
            return 0.0
        check.dense_size("spectral_gap", self.n_states)
        values = np.linalg.eigvals(self._balanced())
        near_one = np.abs(1 - values) < _SMALL_GAP
        gap = 1 - np.abs(values[~near_one]).max(initial=0)
        if near_one.any():
            inverses = np.linalg.eigvals(self._deviation())
            sizes = np.abs(inverses)
            slow = 1 / inverses[sizes > max(0.5 / _SMALL_GAP, _RESOLVED * sizes.max())]
            gap = min(gap, ((2 * slow.real - np.abs(slow) ** 2) / (1 + np.abs(1 - slow))).min())
        return max(float(gap), 0.0)

    @cached_property
    def relaxation_time(self) -> float:
        """r(P) = 1 / (1 - lambda_2), from the additive reversibilization's signed eigenvalues."""
        check.dense_size("relaxation_time", self.n_states)
        if self.n_states == 1:
            return 1.0
        symmetric = self.reversibilization
        root = np.sqrt(self.stationary)
        # Moving the eigenvalue 1 to -1 leaves lambda_2 on top, even if it is negative.
        second = scipy.linalg.eigvalsh(symmetric._balanced() - np.outer(root, root))[-1]
        if second < 1 - _SMALL_GAP:
            return float(1 / (1 - second))
        return float(np.linalg.eigvals(symmetric._deviation()).real.max())

    def _powers(self, what: str) -> mixing.Powers:
        check.dense_size(what, self.n_states)
        return mixing.Powers(inputs.dense(self.P))

    def distance(self, t: ArrayLike) -> Any:
        """d(t), the largest total variation distance from mu after t steps. `t` may be an array."""
        times = check.wholes("t", t)
        powers = self._powers("distance")
        found = [mixing.distance(powers.at(int(time)), self.stationary) for time in times.flat]
        return np.reshape(found, times.shape) if times.ndim else found[0]

    @cached_property
    def _mixing_times(self) -> dict[float, int]:
        return {}

    def mixing_time(self, eps: ArrayLike = 0.25) -> Any:
        """The least t with d(t) <= eps, exactly. `eps` may be an array."""
        levels = check.floats("eps", eps)
        check.dense_size("mixing_time", self.n_states)
        stationary = self.stationary
        if self.period > 1:
            raise ValueError(
                f"the chain is periodic, with period {self.period}, so it never mixes; "
                "the lazy chain (I + P) / 2 does"
            )
        wanted = [check.real("eps", x, _LEAST_EPS) for x in levels.flat]
        known = self._mixing_times
        if new := list(set(wanted) - known.keys()):
            powers = self._powers("mixing_time")
            known.update(zip(new, powers.first_within(stationary, np.array(new)), strict=True))
        found = [known[x] for x in wanted]
        return np.reshape(found, levels.shape) if levels.ndim else found[0]

    @cached_property
    def _table(self) -> _core.Table:
        return Outcomes.of_matrix(self._sparse).table(0.0)

    def sample(self, steps: int, runs: int = 1, seed: int = 0, start: Start | None = None) -> Array:
        """Draw states, shaped (runs, steps).

        Each run's first state comes from `start`: a state or a distribution, by default mu.
        """
        steps = check.whole("steps", steps)
        runs = check.whole("runs", runs, 1)
        check.memory(f"{runs:,} runs of {steps:,} steps", 8 * runs * (steps + 1), "ask for fewer")
        given = self.stationary if start is None else start
        law = distributions.start_law(given, self.n_states, self.states)
        walk = source(self._table, _core.Drawing.walk, law)
        return walk.states(seed=check.seed(seed), first_run=0, runs=runs, steps=steps)
