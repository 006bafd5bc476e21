"""The moments of a rule's trace y, taken before its ratio, where an update is rho delta y.

A sum of updates is a martingale but for its two ends. One step adds to that martingale a part that
is linear in the trace, and a part that comes from the states alone. A trace gives the first, and
the `births` that the walk turns into the second.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array
from tdlab.errors import AccuracyError, TooLargeError
from tdlab.predict._sums import Sums
from tdlab.predict._walk import Term, Walk, dots, scaled

_MOST_WORK = 1e11  # multiply-adds, for the overlaps of n-step returns


class Increments(NamedTuple):
    births: Array  # the updates that a visit to each state will cause, through all later errors
    mean: list[Term]  # the trace's part, given the outcome
    square: Array  # and its second moment


class Motion(NamedTuple):
    """How the weights move, near some point."""

    errors: Array  # rho delta, for each outcome
    mean: Array  # the mean update
    accrued: Array  # E[the weights' fluctuation; state]


class Recurrence(NamedTuple):
    """A rule's step at fixed weights, as two matrices for each outcome.

    It keeps some numbers u, of which the first is 1, and some vectors y, of which the last is the
    step's update. With x for the features: u <- numbers u, and y <- vectors (y, u x).
    """

    numbers: Array
    vectors: Array


def _finite_sums(walk: Walk, factor: Array, what: str) -> Sums:
    """Of the factor's square, which must die out."""
    sums = Sums(walk.links(factor**2))
    totals = sums.ahead(np.ones(walk.n))
    if not (np.isfinite(totals) & (totals > 0)).all():
        raise AccuracyError(
            f"{what} has infinite variance here, as its importance ratios compound; single runs "
            "will look erratic, and no expected error exists. Lower lam or gamma, or bring the "
            "behaviour nearer to the policy"
        )
    return sums


class Accumulating:
    """y <- lam gamma rho y + x. `drops` has each state's E[rho (x - gamma x')]."""

    cost = 1.0  # beside TD(lambda)'s
    width = 1  # how many vectors it holds

    def __init__(self, walk: Walk, features: Array, drops: Array, lam: float) -> None:
        self.walk = walk
        self.features = features
        self.drops = drops
        self.lam = lam
        self.decay = lam * walk.carry

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.walk.links(self.decay))

    @cached_property
    def _square_sums(self) -> Sums:
        return _finite_sums(self.walk, self.decay, "the trace")

    @cached_property
    def memory(self) -> float:
        """How many steps the trace, or its variance, lasts."""
        ones = np.ones(self.walk.n)
        return float(max(self._sums.ahead(ones).max(), self._square_sums.ahead(ones).max()) - 1)

    @cached_property
    def mean(self) -> Array:
        """E[y; state]."""
        return self._sums.behind(scaled(self.walk.mass, self.features))

    @cached_property
    def typical(self) -> Array:
        """E[y | state]."""
        return scaled(1 / self.walk.mass, self.mean)

    @cached_property
    def _renewals(self) -> Array:
        """Adding m x to the trace adds x v' + v x' to E[y y'; state], for these v."""
        return self.mean - scaled(self.walk.mass / 2, self.features)

    @cached_property
    def _later_drops(self) -> Array:
        return self._sums.ahead(self.drops)

    @cached_property
    def squared_norms(self) -> Array:
        """E[|y|^2; state]."""
        return self._square_sums.behind(2 * dots(self._renewals, self.features))

    def _surprises(self, errors: Array) -> tuple[Array, Array]:
        """Each state's expected sum of later errors, and what each outcome adds to that."""
        walk = self.walk
        later = self._sums.ahead(walk.expect(errors))
        return later, errors + self.decay * later[walk.entered] - later[walk.left]

    def increments(self, errors: Array) -> Increments:
        later, surprises = self._surprises(errors)
        variances = self._square_sums.ahead(self.walk.expect(surprises**2))
        half = self._renewals.T @ scaled(variances, self.features)
        return Increments(
            births=scaled(later, self.features),
            mean=[Term(surprises, self.typical)],
            square=half + half.T,
        )

    def recurrence(self, errors: Array) -> Recurrence:
        factors = np.column_stack([self.decay, errors])
        return Recurrence(np.ones((len(errors), 1, 1)), factors[..., None] * [1, 0, 1])

    def _squares_on(self, vectors: Array) -> Array:
        """The sum over the states of E[y y'; state] times the state's vector."""
        ahead = self._square_sums.ahead(vectors)
        return np.asarray(
            dots(self._renewals, ahead) @ self.features
            + dots(self.features, ahead) @ self._renewals
        )

    def _emphasised(self, motion: Motion) -> Array:
        return motion.accrued

    def pull(self, motion: Motion, *, traced: bool = True) -> Array:
        """E[(A_t - A) fluctuation]. `traced`: the weights move along this trace themselves."""
        total = dots(self._later_drops, self._emphasised(motion)) @ self.features
        if not self.lam:
            return np.asarray(total)
        walk = self.walk
        total -= walk.links(self.decay) @ (self._later_drops @ motion.mean) @ self.mean
        if traced:
            total += self._squares_on(walk.links(self.decay * motion.errors) @ self._later_drops)
        return np.asarray(total)

    def unapplied(self, errors: Array) -> Array:
        """The mean of the updates that are still waiting, at the fixed point."""
        return np.zeros(self.features.shape[1])

    def overlaps(self, motion: Motion) -> Array:
        """E[y . fluctuation; state]."""
        walk = self.walk
        carried = self.squared_norms @ walk.links(self.decay * motion.errors)
        carried -= self.mean @ motion.mean @ walk.links(self.decay)
        return self._sums.behind(carried + dots(self.features, motion.accrued))


class Dutch(Accumulating):
    """True online TD's. It differs only in the square of the step size."""

    def pull(self, motion: Motion, *, traced: bool = True) -> Array:
        later = self._surprises(motion.errors)[0]
        inherited = dots(self.mean - scaled(self.walk.mass, self.features), self.features)
        repaid = self._squares_on(self.walk.links(self.decay * motion.errors) @ self.features)
        return np.asarray(super().pull(motion) + (later * inherited) @ self.features - repaid)


class Emphatic(Accumulating):
    """y <- lam gamma rho y + (lam + (1 - lam) F) x, with the follow-on F <- gamma rho F + 1."""

    @cached_property
    def _follow_on(self) -> Sums:
        return Sums(self.walk.links(self.walk.carry))

    @cached_property
    def _follow_on_squares(self) -> Sums:
        return _finite_sums(self.walk, self.walk.carry, "the follow-on trace")

    @cached_property
    def memory(self) -> float:
        ones = np.ones(self.walk.n)
        return float(max(x.ahead(ones).max() for x in (self._follow_on, self._follow_on_squares)))

    @cached_property
    def _first(self) -> Array:
        """E[F; state]."""
        return self._follow_on.behind(self.walk.mass)

    @cached_property
    def _second(self) -> Array:
        """E[F^2; state]."""
        return self._follow_on_squares.behind(2 * self._first - self.walk.mass)

    def _blend(self, plain: Array, followed: Array) -> Array:
        return self.lam * plain + (1 - self.lam) * followed

    @cached_property
    def mean(self) -> Array:
        return self._sums.behind(scaled(self._blend(self.walk.mass, self._first), self.features))

    @cached_property
    def _joint(self) -> Array:
        """E[F y; state]."""
        walk = self.walk
        fresh = scaled(self._blend(self._first, self._second), self.features)
        sums = Sums(walk.links(self.decay * walk.carry))
        return sums.behind(fresh + walk.links(self.decay).T @ self.mean)

    @cached_property
    def _renewals(self) -> Array:
        mass = self.walk.mass
        squares = self._blend(
            self._blend(mass, self._first), self._blend(self._first, self._second)
        )
        return self._blend(self.mean, self._joint) - scaled(squares / 2, self.features)

    def increments(self, errors: Array) -> Increments:
        walk = self.walk
        own, mean, square = super().increments(errors)
        followed = (1 - self.lam) * self._follow_on.ahead(own)
        later = followed - (1 - self.lam) * own  # what a unit of F causes through later states
        per_unit = [Term(walk.carry, followed, entered=True), Term(-1.0, later)]
        cross = walk.moment([Term(mean[0].factor, self._joint)], per_unit, np.ones(walk.n))
        usual = (self._first / walk.mass)[walk.left]
        return Increments(
            births=own + later,
            mean=mean + [term._replace(factor=term.factor * usual) for term in per_unit],
            square=square + cross + cross.T + walk.moment(per_unit, per_unit, self._second),
        )

    def recurrence(self, errors: Array) -> Recurrence:
        """Its second number is F - 1."""
        factors = np.column_stack([self.decay, errors])
        numbers = np.diag([1.0, 0]) + self.walk.carry[:, None, None] * [[0, 0], [1, 1]]
        return Recurrence(numbers, factors[..., None] * [1, 0, 1, 1 - self.lam])

    def _emphasised(self, motion: Motion) -> Array:
        walk = self.walk
        carried = walk.links(walk.carry * motion.errors).T @ self._joint
        carried -= np.outer(self._first - walk.mass, motion.mean)
        return self._blend(motion.accrued, self._follow_on.behind(motion.accrued + carried))


class Window(Accumulating):
    """n-step TD's, which holds the last n states. Its updates follow the order of those states."""

    def __init__(self, walk: Walk, features: Array, drops: Array, n: int) -> None:
        super().__init__(walk, features, drops, lam=1.0)
        self.n = n
        self.cost = 1 + n / 4
        self.width = 2 * (n - 1)
        check.memory(f"n={n}", 32 * n * (features.size + walk.n_outcomes), "lower n")
        if n * n * (walk.n_outcomes * features.shape[1] + 1e5) > _MOST_WORK:
            raise TooLargeError(f"n={n} is past the size limit of predictions here; lower it")
        self._links = walk.links(walk.carry)
        self._square_links = walk.links(walk.carry**2)

    @cached_property
    def memory(self) -> float:
        ones = np.ones(self.walk.n)
        lasting = self._partial_sums(ones, self._square_links)[0].max() - 1
        return float(max(self.n - 1, lasting))

    def _partial_sums(self, rows: Array, links: Array) -> Array:
        """Entry j sums the n - j steps that are left to a state of age j."""
        sums = np.zeros((self.n + 1, *rows.shape))
        for age in reversed(range(self.n)):
            sums[age] = rows + links @ sums[age + 1]
        return sums

    @cached_property
    def _by_age(self) -> Array:
        parts = [scaled(self.walk.mass, self.features)]
        for _ in range(self.n - 1):
            parts.append(self._links.T @ parts[-1])
        return np.array(parts)

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self._by_age.sum(axis=0))

    def _surprises(self, errors: Array) -> tuple[Array, Array]:
        """For each age."""
        walk = self.walk
        later = self._partial_sums(walk.expect(errors), self._links)
        return later, errors + walk.carry * later[1:, walk.entered] - later[:-1, walk.left]

    def increments(self, errors: Array) -> Increments:
        walk = self.walk
        later, surprises = self._surprises(errors)
        covariances = np.zeros((walk.n, self.n))  # of the returns of ages j and j + gap, by gap
        for age in reversed(range(self.n)):
            covariances = self._square_links @ covariances
            covariances[:, : self.n - age] += walk.expect(surprises[age] * surprises[age:]).T
        covariances[:, 0] /= 2
        half = np.einsum("sg,gsk->ks", covariances, self._by_age) @ self.features
        return Increments(
            births=scaled(later[0], self.features),
            mean=[
                Term(x, scaled(1 / walk.mass, part))
                for x, part in zip(surprises, self._by_age, strict=True)
            ],
            square=half + half.T,
        )

    def recurrence(self, errors: Array) -> Recurrence:
        """It holds each waiting state's discounted features, and then their updates so far."""
        walk = self.walk
        sources = np.eye(self.width + 2)
        features = np.vstack([sources[-1], sources[: self.n - 1]])
        earlier = np.vstack([0 * sources[-1], sources[self.n - 1 : self.width]])
        updates = earlier + errors[:, None, None] * features
        waiting = walk.survives[:, None, None] * updates[:, :-1]
        applied = updates.sum(axis=1, keepdims=True) - waiting.sum(axis=1, keepdims=True)
        vectors = np.hstack([walk.carry[:, None, None] * features[:-1], waiting, applied])
        return Recurrence(np.ones((len(errors), 1, 1)), vectors)

    def pull(self, motion: Motion, *, traced: bool = True) -> Array:
        walk = self.walk
        later, surprises = self._surprises(motion.errors)
        drops = self._partial_sums(self.drops, self._links)
        # The fluctuation also has what older states' returns will add, which overlap this one's.
        pending = np.einsum("gs,gsk->sk", later[1:-1], self._by_age[1:])
        amounts = dots(
            drops[0], motion.accrued + pending - np.outer(walk.mass, pending.sum(axis=0))
        )
        covariances = np.zeros((walk.n, self.n - 1, drops.shape[2]))
        for age in reversed(range(self.n - 1)):
            covariances = (self._square_links @ covariances.reshape(walk.n, -1)).reshape(
                covariances.shape
            )
            for gap, surprise in enumerate(surprises[age + 1 :]):
                covariances[:, gap] += scaled(walk.expect(surprise * walk.ratio), self.features)
                covariances[:, gap] += walk.links(surprise * walk.carry) @ (
                    drops[age + 1] - self.features
                )
        amounts += np.einsum("sgk,gsk->s", covariances, self._by_age[1:])
        return np.asarray(amounts @ self.features)

    def unapplied(self, errors: Array) -> Array:
        """An update waits n - 1 steps, or less if its episode ends, which its return depends on."""
        walk = self.walk
        later = self._surprises(errors)[0]
        waits, products = np.zeros((2, walk.n))
        for age in reversed(range(self.n - 1)):
            steps = walk.survives * (1 + waits[walk.entered])
            products = walk.expect(errors * steps) + self._links @ (later[age + 1] + products)
            waits = walk.expect(steps)
        return np.asarray(walk.mass * products @ self.features)
