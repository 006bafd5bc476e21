"""One setting of a learner: its rule, with its step sizes."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import scipy.linalg

from tdlab._support.types import Array
from tdlab.predict._probes import Probes
from tdlab.predict._rules import Rule, norm
from tdlab.predict._walk import Term, dots, scaled
from tdlab.schedules import Decay

_ROUNDING = 1e-12  # of the fastest rate
# Pade's [0/2] approximant of a moving average over unit time. It has the same variance and gain.
_MOVING_AVERAGE = np.array([[0.0, 1.0], [-12.0, -6.0]])


class System:
    def __init__(
        self,
        rule: Rule,
        step_sizes: Sequence[tuple[float, Decay]],
        find_probes: Callable[[], Probes],  # costly, and shared by all step sizes
        *,
        buffer_size: int = 1,
        batch_size: int = 1,
    ) -> None:
        self.rule = rule
        self.buffer_size = buffer_size
        self.batch_size = batch_size
        self.step_sizes = step_sizes
        self.is_constant = not any(decay.power for _, decay in step_sizes)
        self.find_probes = find_probes

    @property
    def is_online(self) -> bool:
        return self.buffer_size == 1

    @property
    def size(self) -> int:
        """Of a fluctuation."""
        return self.rule.size * (1 if self.is_online else 3)

    def _steps_at(self, times: Array) -> Array:
        return np.array([scale * (x.offset + times) ** -x.power for scale, x in self.step_sizes])

    def alphas(self, times: Array) -> Array:
        """The first block's step size at these times."""
        return np.asarray(self._steps_at(times)[0])

    def mean_steps(self, begin: int, length: int) -> Array:
        """Each block's mean step size over these steps, by Gauss's two-point rule."""
        times = begin + (length - 1) / 2 + np.sqrt((length**2 - 1) / 12) * np.array([-1, 1])
        return np.asarray(self._steps_at(times).mean(axis=1))

    def plain_change(self, steps: Array) -> Array:
        """What the expected update does to a point."""
        return np.pad(-scaled(steps.repeat(self.rule.rank), self.rule.matrix), (0, 1))

    @property
    def pulls(self) -> Array:
        return self.find_probes().pulls

    @property
    def noises(self) -> Array:
        return self.find_probes().noises

    def change(self, steps: Array) -> Array:
        """What a step does to the mean point."""
        change = self.plain_change(steps)
        change[:-1] -= scaled(steps.repeat(self.rule.rank), np.tensordot(steps, self.pulls, 1))
        return change

    def noisy_step(self, steps: Array, noises: Array) -> tuple[Array, Array]:
        """What a step does to a fluctuation, and the covariance that each noise adds to it."""
        gains = steps.repeat(self.rule.rank)
        return self.change(steps)[:-1, :-1], noises * np.outer(gains, gains)

    @property
    def first_spread(self) -> Array:
        return np.zeros((self.size,) * 2)

    def batch_noise(self, point: Array) -> Array:
        """The covariance that a batch adds, in drawing from the buffer."""
        return np.zeros((self.rule.rank,) * 2)

    def long_run_noise(self) -> Array:
        """That of rho delta y."""
        origin = self.rule.origin
        return np.asarray(self.rule.trace_noise(origin) + self.batch_noise(origin))

    def diverges(self) -> bool:
        """Whether the mean does, at however small a multiple of its step sizes."""
        rates = np.linalg.eigvals(self.plain_change(self.mean_steps(0, 1))).real
        return bool(rates.max() > _ROUNDING * np.abs(rates).max())

    def fastest_rate(self) -> float:
        """How far, at most, the weights move toward their limit for each step that noise lasts."""
        return float(self.mean_steps(0, 1) @ self.rule.rates)


class Replayed(System):
    """The buffer's mean is a moving average of the noise: a filter, whose two states follow x."""

    def batch_noise(self, point: Array) -> Array:
        rule = self.rule
        walk = rule.walk
        errors = rule.errors(point)
        mean = (walk.mass * walk.expect(errors)) @ rule.features
        square = rule.features.T @ scaled(walk.mass * walk.expect(errors**2), rule.features)
        return np.asarray(
            (square - np.outer(mean, mean)) * (1 - 1 / self.buffer_size) / self.batch_size
        )

    @cached_property
    def _echo(self) -> Array:
        """How much of a transition's effect is still in the weights when the buffer replays it."""
        moves = self.mean_steps(0, 1)[0] * (self.buffer_size - 1) * self.rule.matrix
        return np.linalg.inv(2 * np.eye(len(moves)) + moves)

    def fastest_rate(self) -> float:
        return float(norm(2 * self._echo @ self.rule.matrix) * self.mean_steps(0, 1)[0])

    def _shuffled_pull(self, point: Array) -> Array:
        """A buffer replays transitions in either order, and each one many times."""
        rule = self.rule
        walk = rule.walk
        errors = rule.errors(point)
        features = rule.features
        echoes = features @ self._echo.T
        potential = walk.potential(scaled(walk.expect(errors), echoes))
        mean = (walk.mass * walk.expect(errors)) @ echoes
        earlier = walk.accrued(walk.arrivals_of(Term(errors, echoes)))
        drops = scaled(walk.expect(errors * walk.ratio), features)
        drops -= walk.links(errors * walk.carry) @ features
        later = dots(features, walk.links(walk.ratio * walk.going) @ potential)
        later -= walk.expect(walk.carry * walk.going * dots(features, potential)[walk.entered])
        same = (walk.mass * dots(drops, echoes)) @ features - rule.matrix @ mean
        nearby = (dots(rule.trace.drops, earlier) + walk.mass * later) @ features
        nearby -= rule.matrix @ (walk.mass @ potential)
        return np.asarray((1 - 1 / self.buffer_size) * same + self._shuffling * nearby)

    @property
    def _shuffling(self) -> float:
        """How often the buffer outlasts the chain's memory."""
        longer = self.buffer_size - 1
        return longer / (longer + self.rule.walk.relaxation_time)

    @cached_property
    def pulls(self) -> Array:
        probes = self.find_probes()
        shuffled = np.transpose([self._shuffled_pull(x) for x in probes.points]) @ probes.readout
        return np.asarray((1 - self._shuffling) * probes.pulls + shuffled)

    @cached_property
    def _filter(self) -> tuple[Array, Array]:
        """Its change in a step, and the covariance that unit noise adds."""
        rates = _MOVING_AVERAGE / self.buffer_size
        change = (
            rates @ scipy.linalg.expm(np.block([[rates, np.eye(2)], [np.zeros((2, 4))]]))[:2, 2:]
        )
        return change, np.outer(change[:, 0], change[:, 0])

    @cached_property
    def noises(self) -> Array:
        """Only the noise at the fixed point is filtered. The rest follows the current weights."""
        probes = self.find_probes()
        rank = self.rule.rank
        echoed = self._echo @ probes.noises
        echoed[-1] = 0
        own = probes.tabulate(self.batch_noise) + echoed + echoed.swapaxes(1, 2)
        noises = np.pad(own, [(0, 0), (0, 2 * rank), (0, 2 * rank)])
        noises[-1, rank:, rank:] = np.kron(self._filter[1], probes.noises[-1])
        return noises

    def noisy_step(self, steps: Array, noises: Array) -> tuple[Array, Array]:
        rank = self.rule.rank
        one = np.eye(rank)
        change = scipy.linalg.block_diag(
            self.change(steps)[:-1, :-1], np.kron(self._filter[0], one)
        )
        change[:rank, rank : 2 * rank] = steps[0] * one
        gains = np.repeat([steps[0], 1, 1], rank)
        return change, noises * np.outer(gains, gains)

    @property
    def first_spread(self) -> Array:
        """The buffer starts full."""
        change, added = self._filter
        one = np.eye(2)
        operator = np.kron(change, one) + np.kron(one, change) + np.kron(change, change)
        steady = np.linalg.solve(-operator, added.ravel()).reshape(2, 2)
        return np.kron(np.pad(steady, (1, 0)), self.find_probes().noise_at_rest)
