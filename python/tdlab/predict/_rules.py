"""Each rule as a linear system, per unit step size.

x is the offset of all that the rule learns from its fixed point, and a point is (x, 1). The mean
update is -matrix x. Each block of x has its own step size.
"""

from functools import cached_property

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._traces import Accumulating, Increments, Motion
from tdlab.predict._walk import Term, dots, scaled


def norm(matrix: Array) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1]))


class Rule:
    """w += alpha rho delta y. `targets` has the features that each state is bootstrapped by."""

    n_blocks = 1

    def __init__(self, trace: Accumulating, targets: Array, values: tuple[Array, Array]) -> None:
        walk = self.walk = trace.walk
        self.trace = trace
        self.features = trace.features
        self.targets = targets
        self.rank: int = self.features.shape[1]
        self.size: int = self.n_blocks * self.rank
        self._final_errors = walk.ratio * walk.reward + self._differences(*values)

    def _differences(self, values: Array, targets: Array) -> Array:
        walk = self.walk
        return np.asarray(walk.carry * targets[walk.entered] - walk.ratio * values[walk.left])

    def errors(self, point: Array) -> Array:
        """rho delta, for each outcome."""
        w = point[: self.rank]
        return np.asarray(
            point[-1] * self._final_errors + self._differences(self.features @ w, self.targets @ w)
        )

    @property
    def origin(self) -> Array:
        return np.append(np.zeros(self.size), 1)

    @cached_property
    def td_matrix(self) -> Array:
        """A."""
        return np.asarray(self.trace.mean.T @ self.trace.drops)

    @property
    def matrix(self) -> Array:
        return self.td_matrix

    @cached_property
    def rates(self) -> Array:
        """For each block, how fast noise can turn into a mean update."""
        return np.array([norm(self.td_matrix)])

    @property
    def follows_trace(self) -> bool:
        """Whether the weights at first move by rho delta y."""
        return True

    @cached_property
    def energy(self) -> Array:
        """The quadratic form of a point that is the mean square of what multiplies the features."""
        walk = self.walk
        terms = [Term(walk.carry, self.targets, entered=True), Term(-walk.ratio, self.features)]
        form = np.zeros((self.size + 1,) * 2)
        form[: self.rank, : self.rank] = walk.moment(terms, terms, walk.mass)
        form[-1, -1] = walk.mass @ walk.expect(self._final_errors**2)
        return form

    def _increments(self, point: Array) -> Increments:
        return self.trace.increments(self.errors(point))

    def _further_terms(self, point: Array) -> list[Term]:
        """What an update has beside rho delta y."""
        return []

    @cached_property
    def ripple(self) -> Array:
        """The covariance of what a start in each state adds to the sum of all updates."""
        walk = self.walk
        potential = walk.potential(self._increments(self.origin).births[:, : self.rank])
        potential = potential - walk.mass @ potential
        return np.asarray(potential.T @ scaled(walk.mass, potential))

    @cached_property
    def solved_ripple(self) -> Array:
        """What both ends of a long run add to T^2 times the covariance of its average."""
        return 2 * self.solved(self.ripple)

    def solved(self, covariance: Array) -> Array:
        """A^-1 covariance A^-T."""
        return np.linalg.solve(self.td_matrix, np.linalg.solve(self.td_matrix, covariance).T)

    def noise(self, point: Array) -> Array:
        """Gamma: the long-run covariance of the updates at this point."""
        walk = self.walk
        births, traced, square = self._increments(point)
        further = self._further_terms(point)
        totals = births + sum(map(walk.mean_of, further))
        potential = walk.potential(totals)
        untraced = [
            Term(1.0, births - walk.mass @ totals - potential),
            Term(walk.going * 1.0, potential, entered=True),
            *further,
        ]
        cross = walk.moment(traced, untraced, walk.mass)
        restarts = walk.mass @ walk.expect(~walk.going) * walk.restart
        own = walk.moment(untraced, untraced, walk.mass) + potential.T @ scaled(restarts, potential)
        return np.asarray(square + cross + cross.T + own)

    def trace_noise(self, point: Array) -> Array:
        """Gamma's block for rho delta y."""
        return self.noise(point)[-self.rank :, -self.rank :]

    def _motion(self, point: Array, along_trace: Array) -> Motion:
        errors = self.errors(point)
        terms = [Term(errors, along_trace), *self._further_terms(point)]
        arrivals = np.sum([self.walk.arrivals_of(term) for term in terms], axis=0)
        return Motion(errors, arrivals.sum(axis=0), self.walk.accrued(arrivals))

    def pulls(self, point: Array) -> Array:
        """For each block: what the mean update loses, per unit of that block's step size, since a
        step's matrix is correlated with the noise before it. At the fixed point this is the bias.
        """
        waiting = self.matrix @ self.trace.unapplied(point[-1] * self._final_errors)
        return np.array([self.trace.pull(self._motion(point, self.trace.typical)) + waiting])


class Gradient(Rule):
    """TDC or GTD2, with x = (w, h)."""

    n_blocks = 2

    def __init__(
        self,
        trace: Accumulating,
        targets: Array,
        values: tuple[Array, Array],
        *,
        is_gtd2: bool,
        regularization: float,
    ) -> None:
        super().__init__(trace, targets, values)
        self.is_gtd2 = is_gtd2
        self.regularization = regularization

    def _stacked(self, rows: Array) -> Array:
        """Where rho delta y goes."""
        return np.concatenate([rows * (not self.is_gtd2), rows], axis=-1)

    @cached_property
    def _correction(self) -> Array:
        """For each state, (1 - lam) E[rho gamma x']."""
        return np.asarray((1 - self.trace.lam) * (self.features - self.trace.drops))

    @cached_property
    def _gram(self) -> Array:
        return np.asarray(self.features.T @ scaled(self.walk.mass, self.features))

    @cached_property
    def matrix(self) -> Array:
        A = self.td_matrix
        B = self._correction.T @ self.trace.mean
        first = [0 * A, B - self._gram] if self.is_gtd2 else [A, B]
        return np.block([first, [A, self._gram + self.regularization * np.eye(self.rank)]])

    @cached_property
    def rates(self) -> Array:
        """The regularization is left out, since it has no noise."""
        sizes = [norm(self.td_matrix), norm(self._gram)]
        return np.array([sizes[0], max(sizes) / 2])

    @property
    def follows_trace(self) -> bool:
        return not self.is_gtd2

    @cached_property
    def energy(self) -> Array:
        form = super().energy
        form[self.rank : -1, self.rank : -1] = self._gram
        return form

    def _increments(self, point: Array) -> Increments:
        births, mean, square = super()._increments(point)
        return Increments(
            births=self._stacked(births),
            mean=[term._replace(rows=self._stacked(term.rows)) for term in mean],
            square=self._stacked(self._stacked(square).T),
        )

    def _further_terms(self, point: Array) -> list[Term]:
        """The correction takes the trace at its mean for the state, which is exact at lam = 0."""
        walk = self.walk
        h = point[self.rank : -1]
        if not h.any():
            return []
        features = self.features
        overlaps = (1 - self.trace.lam) * walk.carry * (self.trace.typical @ h)[walk.left]
        return [
            Term(-overlaps, np.hstack([features, 0 * features]), entered=True),
            Term((features @ h)[walk.left], np.hstack([features * self.is_gtd2, -features])),
        ]

    def pulls(self, point: Array) -> Array:
        errors, mean, accrued = self._motion(point, self._stacked(self.trace.typical))
        of_w, of_h = (
            Motion(errors, mean[block], accrued[:, block])
            for block in (slice(self.rank), slice(self.rank, None))
        )
        expected = dots(self.features, of_h.accrued) @ self.features
        corrected = self.trace.overlaps(of_h) @ self._correction
        return np.array(
            [
                self._stacked(self.trace.pull(of_w, traced=not self.is_gtd2)),
                np.concatenate([corrected - self.is_gtd2 * expected, expected]),
            ]
        )
