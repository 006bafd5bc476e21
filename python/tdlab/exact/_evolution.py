"""Follows the moments to any horizon: by single steps at first, then by rational Krylov leaps."""

from collections.abc import Callable

import numpy as np

from tdlab._support.checks import Array
from tdlab.errors import AccuracyError, TooLargeError
from tdlab.exact._recursion import Recursion
from tdlab.exact._resolvent import Resolvent

Readout = Callable[[Array], Array]  # a few linear functions of the moments
NEAR = 256


def _unsettled(what: str) -> AccuracyError:
    return AccuracyError(
        f"{what} did not converge to 1e-6: the chain mixes too slowly for this step size, or TD is "
        "at the edge of stability, or some weights learn far more slowly than others; "
        "use nearer checkpoints, or simulate"
    )


def steady(recursion: Recursion, alpha: float, center: Array, near: Array) -> Array:
    """A fixed point of the recursion, with the total probability of `near`."""
    resolvent = Resolvent(recursion, alpha, center, 0.0)
    correction, error = resolvent.solve(recursion.change(near, alpha, center), 1e-12, 6)
    if not error < 1e-7:
        raise _unsettled("the limit")
    return np.asarray(near + correction)


def is_stable(recursion: Recursion, alpha: float) -> bool | None:
    """Whether errors decay in mean square: then their moments, summed over time, are positive.

    None if some change too slowly to tell.
    """
    r, moves = recursion.rank, alpha * recursion.rates
    if (2 * moves.real + np.abs(moves) ** 2).max() > 1e-12 * np.abs(moves).max():  # |1 + move| > 1
        return False
    if recursion.slowest(alpha) < 1e-11:
        return None
    source = recursion.mass[:, None, None] * np.diag(np.append(np.ones(r), 0))
    total, error = Resolvent(recursion, alpha, np.zeros(r), 0.0).solve(source, 1e-10, 6)
    if error < 1e-7:
        return bool(np.linalg.eigvalsh(total[:, :r, :r]).min() > 0)
    for _ in range(2000):  # far past the edge the solver fails, but the moments soon overflow
        source = source + recursion.change(source, alpha, np.zeros(r))
        if np.abs(source).max() > 1e100:
            return False
    raise _unsettled("the test of stability")


def most_steps(recursion: Recursion) -> int:
    """As many single steps as take a minute or two."""
    return int(1e12 / (recursion.work + 1e6))


def step(
    recursion: Recursion,
    alphas: Callable[[int], float],
    center: Array,
    Z: Array,
    read: Readout,
    times: Array,
) -> tuple[Array, Array]:
    """At each time, the readout beside its sum over the steps before; and the last moments."""
    if times[-1] > max(4 * NEAR, most_steps(recursion)):
        raise TooLargeError(
            f"following a decaying step size for {times[-1]:,} steps is past the size limit of "
            f"{most_steps(recursion):,} for this problem; use a constant one, "
            "or simulate"
        )
    total = np.zeros_like(read(Z))
    found, t = np.empty((len(times), 2 * len(total))), 0
    for index, time in enumerate(times):
        while t < time:
            total += read(Z)
            Z, t = Z + recursion.change(Z, alphas(t), center), t + 1
        found[index] = np.append(read(Z), total)
    return found, Z


def _project(change: Array, readout: Array, first: Array, times: Array) -> tuple[Array, Array]:
    """`step` for a small explicit system. Squaring the change, not I + change, keeps slow rates."""
    m, size = len(first), len(first) + len(readout)
    power, states = np.zeros((size, size)), np.zeros((size, len(times)))
    power[:m, :m], power[m:, :m], states[:m] = change, readout, first[:, None]
    for bit in range(int(times[-1]).bit_length()):
        chosen = times >> bit & 1 == 1
        states[:, chosen] += power @ states[:, chosen]
        power = 2 * power + power @ power
    return np.vstack([readout @ states[:m], states[m:]]).T, states[:m, -1]


class _Subspace:
    """The recursion, projected on an orthonormal basis that can grow."""

    def __init__(self, resolvent: Resolvent, Z: Array, read: Readout) -> None:
        self.resolvent, self.read, self.shape, self.scale = (
            resolvent,
            read,
            Z.shape,
            resolvent.scale(Z),
        )
        self.room = min(Z.size, 150 * resolvent.recursion.period, int(1e8 / Z.size))
        self.basis, self.images = np.empty((2, self.room, Z.size))
        self.change, self.readout = (
            np.empty((self.room, self.room)),
            np.empty((len(read(Z)), self.room)),
        )
        self.size, self.start = 0, (Z / self.scale).ravel()

    def moments(self, vector: Array) -> Array:
        return np.asarray(vector.reshape(self.shape) * self.scale)

    def extend(self, Z: Array) -> Array:
        """Add what is new in Z, and return that part."""
        resolvent, recursion, known = self.resolvent, self.resolvent.recursion, self.size
        # In a periodic chain each slow mode has rotating twins; splitting by phase holds them all.
        for phase in range(recursion.period):
            vector, m = (
                (Z / self.scale * (recursion.phase == phase)[:, None, None]).ravel(),
                self.size,
            )
            length = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (self.basis[:m] @ vector) @ self.basis[:m]
                recursion.symmetrized(vector.reshape(self.shape))
            if m == self.room or not np.linalg.norm(vector) > 1e-13 * length:
                continue
            self.basis[m] = vector / np.linalg.norm(vector)
            added = self.moments(self.basis[m])
            image = self.images[m] = (
                recursion.change(added, resolvent.alpha, resolvent.center) / self.scale
            ).ravel()
            self.change[: m + 1, m] = self.basis[: m + 1] @ image
            self.change[m, :m] = self.images[:m] @ self.basis[m]
            self.readout[:, m], self.size = self.read(added), m + 1
        return self.moments(self.basis[known : self.size].sum(axis=0))

    def follow(self, times: Array) -> tuple[Array, Array]:
        m = self.size
        found, end = _project(
            self.change[:m, :m], self.readout[:, :m], self.basis[:m] @ self.start, times
        )
        return found, end @ self.basis[:m]


def _leap(
    resolvent: Resolvent, gap: Array, read: Readout, times: Array, limit: Array, diverges: bool
) -> tuple[Array, Array]:
    """`step`, within a subspace that grows until its answers stop changing."""
    space, floor = _Subspace(resolvent, gap, read), np.abs(read(limit))
    probes = np.unique([times[0], times[-1] // 8, times[-1] // 3, times[-1]])
    noise = 1e-12 * np.abs(limit / space.scale).max()
    fresh, previous = space.extend(gap), space.follow(probes)
    while space.size < space.room or space.room == gap.size:
        for _ in range(3):
            fresh = space.extend(resolvent.solve(fresh, 1e-11)[0])
        found, end = space.follow(probes)
        # The metric and the sum of each of the first two readouts are what the caller uses.
        used = [0, len(floor), len(floor) + 1]
        allowed = (
            np.abs(found) + 1e-4 * np.abs(found).max(axis=0) + np.append(floor, floor * probes[-1])
        )
        close = (np.abs(found - previous[0]) <= 1e-7 * allowed)[:, used].all()
        size = max(np.abs(space.start).max(), np.abs(end).max())
        close &= np.abs(end - previous[1]).max() <= 1e-8 * size + noise
        overflows = space.size > 12 and not (
            np.isfinite(end).all() or np.isfinite(previous[1]).all()
        )
        if (
            close
            or (overflows and diverges)
            or not (fresh.any() or space.size == space.room < gap.size)
        ):
            found, end = space.follow(times)
            return found, space.moments(end)
        previous = found, end
    raise _unsettled("the learning curve")


def evolve(
    recursion: Recursion,
    alpha: float,
    center: Array,
    Z: Array,
    limit: Array,
    read: Readout,
    times: Array,
    diverges: bool,
) -> Array:
    """`step` at any horizon, by following the distance from `limit`, a fixed point or 0."""
    period, floor = recursion.period, read(limit)
    now, width, r = NEAR - NEAR % -period, len(floor), recursion.rank
    near, Z = step(recursion, lambda _: alpha, center, Z, read, np.append(times[times <= now], now))
    found, total, gap = [near[:-1]], near[-1, width:], Z - limit
    slowest, settled = recursion.slowest(alpha), False
    while (ahead := times[times > now] - now).size:
        if not np.abs(gap).max() < 1e140:
            found.append(np.full((len(ahead), 2 * width), np.inf))
            break
        # Total probability and the mean of S never decay, and change no readout: drop them.
        if limit.any():
            gap -= limit * gap[:, r, r].sum()
            gap[..., r + 1 :] -= limit[..., r : r + 1] * gap[:, r, r + 1 :].sum(axis=0)
        if (
            settled or np.abs(gap).max() <= 1e-12 * np.abs(limit).max()
        ):  # what is left of the gap only goes round the period
            cycle = step(recursion, lambda _: alpha, center, gap, read, np.arange(period + 1))[0]
            part = cycle[ahead % period]
            part[:, width:] += np.outer(ahead // period, cycle[-1, width:])
            span, after = ahead[-1], gap
        else:
            span = min(7 * now, ahead[-1])
            ahead = np.append(ahead[ahead <= span], span)
            part, after = _leap(
                Resolvent(recursion, alpha, center, 1 / now), gap, read, ahead, limit, diverges
            )
        part += np.hstack([np.tile(floor, (len(ahead), 1)), total + np.outer(ahead, floor)])
        found.append(part[: np.sum((times > now) & (times <= now + span))])
        moved = np.abs(after - gap).max()
        settled = (
            slowest * now > 10 and moved <= 1e-6 * np.abs(gap).max() + 1e-11 * np.abs(limit).max()
        )
        now, total, gap = now + span, part[-1, width:], after
    return np.concatenate(found)
