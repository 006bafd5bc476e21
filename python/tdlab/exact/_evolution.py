"""Follows the moments to any horizon: by single steps at first, then by rational Krylov leaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdlab._support.types import Array
from tdlab.errors import AccuracyError, TooLargeError
from tdlab.exact._recursion import Recursion
from tdlab.exact._resolvent import Resolvent
from tdlab.exact._subspace import Readout, Subspace

NEAR = 256  # steps that are taken one by one before the first leap
SLOWEST = 1e-11  # a rate per step below which rounding hides whether errors fall

_SOLVE = 1e-11  # the relative residual asked of each linear solve
_RESTARTS = 6
_TRUSTED = 1e-7  # a solve's, or a readout's, relative error; a tenth of the promised 1e-6
_ROUNDING = 1e-12  # of the moments, relative to their limit
_SMALL_READOUT = 1e-4  # beside its largest value; it then needs only absolute accuracy
_OVERFLOW = 1e140  # moments past it are as good as infinite: their products still fit
FURTHEST_UNAIMED = 1e12  # steps, with no limit to measure the gap from
_LONGEST_LEAP = 7  # times the steps so far, which set the shift that the leap is built for
_WORK_LIMIT = 1e12  # multiply-adds in single steps: a minute or two
_STEP_OVERHEAD = 1e6  # Python's, in the same units


def _unsettled(what: str) -> AccuracyError:
    return AccuracyError(
        f"{what} did not converge to 1e-6: the chain mixes too slowly for this step size, or the "
        "rule is at the edge of stability, or some weights learn far more slowly than others; "
        "use nearer checkpoints, or simulate"
    )


def steady(recursion: Recursion, alpha: Array, center: Array, near: Array) -> Array:
    """A fixed point of the recursion, with the total probability of `near`."""
    resolvent = Resolvent(recursion, alpha, center, 0.0)
    correction, error = resolvent.solve(
        recursion.change(near, alpha, center), _SOLVE / 10, _RESTARTS
    )
    if not error < _TRUSTED:
        raise _unsettled("the limit")
    return np.asarray(near + correction)


def is_stable(recursion: Recursion, alpha: Array) -> bool | None:
    """Whether errors decay in mean square: then their moments, summed over time, are positive.

    None if some change too slowly to tell.
    """
    r = recursion.rank
    origin = np.zeros(r)
    moves = np.linalg.eigvals(recursion.drift(alpha))
    growth = 2 * moves.real + np.abs(moves) ** 2  # |1 + move|^2 - 1
    if growth.max() > _ROUNDING * np.abs(moves).max():
        return False
    if recursion.slowest(alpha) < SLOWEST:
        return None
    source = recursion.mass[:, None, None] * np.diag(np.append(np.ones(r), 0))
    total, error = Resolvent(recursion, alpha, origin, 0.0).solve(source, 10 * _SOLVE, _RESTARTS)
    if error < _TRUSTED:
        return bool(np.linalg.eigvalsh(total[recursion.mass > 0, :r, :r]).min() > 0)
    for _ in range(8 * NEAR):  # far past the edge the solver fails, but the moments soon overflow
        source = source + recursion.change(source, alpha, origin)
        if np.abs(source).max() > _OVERFLOW**0.7:
            return False
    raise _unsettled("the test of stability")


def most_steps(recursion: Recursion) -> int:
    return int(_WORK_LIMIT / (recursion.work + _STEP_OVERHEAD))


@dataclass(frozen=True, eq=False)
class Path:
    """A recursion whose running sum is taken around `center`, and what is read of it."""

    recursion: Recursion
    center: Array
    read: Readout

    def step(self, alphas: Callable[[int], Array], Z: Array, times: Array) -> tuple[Array, Array]:
        """At each time, the readout beside its sum over the steps before; and the last moments."""
        most = most_steps(self.recursion)
        if times[-1] > max(4 * NEAR, most):
            raise TooLargeError(
                f"following a decaying step size for {times[-1]:,} steps is past the size limit "
                f"of {most:,} for this problem; use nearer checkpoints, or td.predict"
            )
        total = np.zeros_like(self.read(Z))
        found = np.empty((len(times), 2 * len(total)))
        t = 0
        for index, time in enumerate(times):
            while t < time:
                total += self.read(Z)
                Z = Z + self.recursion.change(Z, alphas(t), self.center)
                t += 1
            found[index] = np.append(self.read(Z), total)
        return found, Z


class Leaps:
    """`Path.step` at any horizon, by following the gap from `limit`, a fixed point or 0."""

    def __init__(self, path: Path, alpha: Array, limit: Array, *, diverges: bool) -> None:
        self.path = path
        self.recursion = path.recursion
        self.alpha = alpha
        self.limit = limit
        self.diverges = diverges
        self.floor = path.read(limit)
        self.width = len(self.floor)
        self.rounding = _ROUNDING * np.abs(limit).max()

    def _step(self, Z: Array, times: Array) -> tuple[Array, Array]:
        return self.path.step(lambda _: self.alpha, Z, times)

    def _readouts_agree(self, found: Array, previous: Array, span: int) -> bool:
        floor = np.abs(self.floor)
        sizes = np.abs(found) + _SMALL_READOUT * np.abs(found).max(axis=0)
        allowed = _TRUSTED * (sizes + np.append(floor, floor * span))
        used = [0, self.width, self.width + 1]  # the metric, and the first two readouts' sums
        return bool((np.abs(found - previous) <= allowed)[:, used].all())

    def _leap(self, gap: Array, times: Array, now: int) -> tuple[Array, Array]:
        """Within a subspace that grows until its answers stop changing."""
        resolvent = Resolvent(self.recursion, self.alpha, self.path.center, 1 / now)
        space = Subspace(resolvent, gap, self.path.read)
        probes = np.unique([times[0], times[-1] // 8, times[-1] // 3, times[-1]])
        noise = _ROUNDING * np.abs(self.limit / space.scale).max()
        fresh = space.extend(gap)
        found, end = space.follow(probes)
        while space.size < space.room or space.room == gap.size:
            for _ in range(3):
                fresh = space.extend(resolvent.solve(fresh, _SOLVE)[0])
            previous = found
            previous_end = end
            found, end = space.follow(probes)
            size = max(np.abs(space.start).max(), np.abs(end).max())
            ends_agree = np.abs(end - previous_end).max() <= _TRUSTED / 10 * size + noise
            settled = ends_agree and self._readouts_agree(found, previous, probes[-1])
            finite = np.isfinite(end).all() or np.isfinite(previous_end).all()
            overflows = self.diverges and space.size > 12 and not finite  # not a small basis' fluke
            exhausted = not fresh.any() and not space.size == space.room < gap.size
            if settled or overflows or exhausted:
                found, end = space.follow(times)
                return found, space.moments(end)
        raise _unsettled("the learning curve")

    def _cycle(self, gap: Array, times: Array) -> tuple[Array, Array]:
        """For a gap that no longer decays, and only goes round the chain's period."""
        period = self.recursion.period
        cycle = self._step(gap, np.arange(period + 1))[0]
        found = cycle[times % period]
        found[:, self.width :] += np.outer(times // period, cycle[-1, self.width :])
        return found, self._step(gap, times[-1:] % period)[1]

    def _drop_conserved(self, gap: Array) -> None:
        """Total probability and the mean of S never decay, and change no readout."""
        r = self.recursion.rank
        if self.limit.any():
            gap -= self.limit * gap[:, r, r].sum()
            gap[..., r + 1 :] -= self.limit[..., r : r + 1] * gap[:, r, r + 1 :].sum(axis=0)

    def _has_settled(self, gap: Array, after: Array, now: int) -> bool:
        long_enough = self.recursion.slowest(self.alpha) * now > 10  # time constants
        allowed = 10 * (_TRUSTED * np.abs(gap).max() + self.rounding)
        return bool(long_enough and np.abs(after - gap).max() <= allowed)

    def follow(self, Z: Array, times: Array) -> tuple[Array, Array]:
        """The times may repeat."""
        if times[-1] > FURTHEST_UNAIMED and not (self.limit.any() or self.diverges):
            raise AccuracyError(
                f"some error here hardly falls, or never does, so rounding would add up over "
                f"{times[-1]:,} steps; stop at {FURTHEST_UNAIMED:g}"
            )
        now = NEAR - NEAR % -self.recursion.period
        near, Z = self._step(Z, np.append(times[times <= now], now))
        found = [near[:-1]]
        total = near[-1, self.width :]
        gap = Z - self.limit
        settled = False
        while (ahead := times[times > now] - now).size:
            if not np.abs(gap).max() < _OVERFLOW:
                found.append(np.full((len(ahead), 2 * self.width), np.inf))
                break
            self._drop_conserved(gap)
            if settled or np.abs(gap).max() <= self.rounding:
                part, after = self._cycle(gap, ahead)
            else:
                span = min(_LONGEST_LEAP * now, ahead[-1])
                ahead = np.append(ahead[ahead <= span], span)
                part, after = self._leap(gap, ahead, now)
            part[:, : self.width] += self.floor
            part[:, self.width :] += total + np.outer(ahead, self.floor)
            found.append(part[: np.sum((times > now) & (times <= now + ahead[-1]))])
            settled = self._has_settled(gap, after, now)
            now += ahead[-1]
            total = part[-1, self.width :]
            gap = after
        return np.concatenate(found), self.limit + gap
