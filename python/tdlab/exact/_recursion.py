"""A rule as a jump linear system (Hu and Syed, 2019).

An outcome maps y = (x, 1) to (I + alpha sum u v') y, where alpha has a step size for each entry.
The moments Z[s] = E[y y' ; state s] then follow a linear recursion. For the averaged iterate, Z has
further columns E[y S' ; s], where S sums x - `center` over past steps.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tdlab._models.mrp import MRP
from tdlab._numerics import graphs
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array
from tdlab.exact._rules import Rule

_FROZEN = 1e-14  # beside the fastest rate: a slower one is rounding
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


def visited(mrp: MRP, first: Array) -> Array:
    """The states that a run may stand in."""
    sources = np.flatnonzero(first + mrp.stationary)
    return np.flatnonzero(np.isfinite(graphs.hops(mrp.behavior.P, sources)))


class Recursion:
    """Independent sampling is the case of one block; otherwise each visited state is a block."""

    def __init__(self, mrp: MRP, rule: Rule, first: Array, *, independent: bool) -> None:
        states = visited(mrp, first)
        outcomes = mrp.outcomes.of_rows(states)
        chance = outcomes.probability
        flow = mrp.stationary[states][outcomes.row] * chance
        self.rank = len(rule.start)
        self.blocks = np.append(rule.blocks, 0)
        self._damping = np.append(rule.damping, 0)

        # x is measured in units of the noise, so that tolerances suit any rewards and features.
        noise = max(np.abs(rule.reads[..., -1]).max(), _LEAST_NOISE * rule.size) or 1.0
        sizes = np.abs(rule.pushes).max(axis=(0, 1))
        sizes[sizes == 0] = 1
        self.units = noise / sizes
        self._start = np.append(rule.start / self.units, 1)
        u = np.pad(rule.pushes * sizes, [(0, 0), (0, 0), (0, 1)])
        v = rule.reads / np.append(sizes, noise)
        mean = np.tensordot(flow[:, None, None] * u, v, ((0, 1), (0, 1))) - np.diag(self._damping)
        self._drift = mean[:-1, :-1]

        if independent:
            chance = flow
            source = target = np.zeros(len(chance), np.int64)
            self.mass = self.first = np.ones(1)
        else:  # a last, extra block collects the ended episodes
            source = outcomes.row
            target = np.where(
                outcomes.terminated, len(states), states.searchsorted(outcomes.next_state)
            )
            self.mass = mrp.stationary[states]
            self.first = first[states]
        n = len(self.mass)
        moves = sp.coo_array((chance, (source, target)), shape=(n, n + 1)).toarray()
        self.ending = moves[:, n]
        P = moves[:, :n] + np.outer(self.ending, self.first)
        lasting = graphs.closed_classes(P)[0]
        self.phase = np.zeros(n, np.int64)
        self.period, self.phase[lasting] = graphs.phases(
            graphs.restricted(sp.csr_array(P), lasting)
        )
        links = graphs.without_diagonal(P)
        self.generator = (links - np.diag(links.sum(axis=1))).T
        is_sparse = np.count_nonzero(links) < n * n / 20
        self._mix = sp.csr_array(self.generator) if is_sparse else self.generator

        by_source, places = _grouped(source, n)
        by_target = _grouped(target, target.max() + 1)[0]
        check.memory("the exact recursion", 80 * by_target.size * u[0].size, "use fewer outcomes")
        self._v = v[by_source]
        self._u = u[by_source]
        self._places = places[by_target]
        pushes = (chance[:, None, None] * u)[by_target] * (by_target >= 0)[..., None, None]
        self._pushes = pushes.reshape(len(pushes), -1, self.rank + 1).swapaxes(1, 2).copy()
        self.work = ((by_source.size + by_target.size) * u.shape[1] + n * n) * (self.rank + 1) ** 2

    def drift(self, alpha: Array) -> Array:
        """The mean change of x in a step, as a matrix."""
        return np.asarray(alpha[:-1, None] * self._drift)

    @cached_property
    def mixing_rate(self) -> float:
        return float(min(np.sort(np.abs(np.linalg.eigvals(self.generator).real))[1:], default=1))

    def slowest(self, alpha: Array) -> float:
        """The least share by which the mean weights, or the chain, settle in a step."""
        return min(float(np.abs(np.linalg.eigvals(self.drift(alpha)).real).min()), self.mixing_rate)

    def settling_time(self, alpha: Array) -> float:
        """The longest time constant, the weights that only transient states move aside."""
        rates = np.abs(np.linalg.eigvals(self.drift(alpha)).real)
        frozen = (rates < _FROZEN * rates.max()) & (not self.mass.all())
        return float(1 / rates[~frozen].min(initial=self.mixing_rate))

    @property
    def start(self) -> Array:
        return np.asarray(self.first[:, None, None] * np.outer(self._start, self._start))

    def with_sums(self, Z: Array) -> Array:
        return np.pad(Z, [(0, 0), (0, 0), (0, self.rank)])

    def symmetrized(self, Z: Array) -> Array:
        """Rounding adds an antisymmetric part, which `change` would never damp."""
        square = Z[..., : self.rank + 1]
        square[:] = (square + square.swapaxes(1, 2)) / 2
        return Z

    def _pushed(self, Z: Array, alpha: Array) -> Array:
        """What the outcomes' terms add to each block."""
        n, Y, columns = Z.shape
        errors = (self._v.reshape(n, -1, Y) @ Z).reshape(*self._v.shape[:-1], columns)
        overlaps = np.einsum("swri,swqi->swrq", errors[..., :Y], self._v)
        errors[..., :Y] *= 1 - alpha * self._damping
        errors[..., :Y] += np.einsum("swrq,swqi->swri", overlaps, self._u) * (alpha / 2)
        arriving = errors.reshape(-1, *errors.shape[2:])[self._places]
        pushed = alpha[:, None] * (self._pushes @ arriving.reshape(len(arriving), -1, columns))
        pushed[..., :Y] += pushed[..., :Y].swapaxes(1, 2).copy()
        return np.asarray(pushed)

    def change_and_endings(self, Z: Array, alpha: Array, center: Array) -> tuple[Array, Array]:
        """The next step's moments minus these; and those of the episodes that end in the step."""
        n, Y, columns = Z.shape
        added: Array | float = 0.0
        if columns > Y:
            terms = Z[..., : Y - 1] - Z[..., Y - 1 : Y] * center
            added = np.concatenate([np.zeros((n, Y, Y)), terms], axis=2)
            Z = Z + added
        pushed = self._pushed(Z, alpha)
        if self._damping.any():
            lost = (alpha * self._damping)[:, None]
            also = np.pad(lost[:, 0], (0, columns - Y))
            damped = Z * (lost * also - lost - also)
            added = added + damped
            Z = Z + damped
        change = dense(self._mix @ Z.reshape(n, -1)).reshape(Z.shape) + pushed[:n] + added
        if len(pushed) == n:
            return change, np.zeros(Z.shape[1:])
        ended = (self.ending @ Z.reshape(n, -1)).reshape(Y, columns) + pushed[n]
        return change + self.first[:, None, None] * pushed[n], ended

    def change(self, Z: Array, alpha: Array, center: Array) -> Array:
        return self.change_and_endings(Z, alpha, center)[0]
