"""The control rules as plain NumPy loops, written from their formulas.

Each takes `q`, shaped (features, actions), and changes it in place.
"""

from collections import Counter

import numpy as np

import tdlab as td
from tdlab import _core

MASK = 2**64 - 1
PURPOSES = {"replay": 4, "coins": 9}


def splitmix(key, position):
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
    return z ^ z >> 31


def word(seed, run, purpose, position):
    """The core's random words, so that a loop can toss the same coins."""
    return splitmix(splitmix(splitmix(splitmix(seed, 0), run), PURPOSES[purpose]), position)


def scheduled(value, t, visits):
    if not isinstance(value, td.schedules.Polynomial):
        return value
    count = visits if isinstance(value, td.schedules.VisitCount) else t
    return value.scale / (value.offset + count) ** value.power


class Loop:
    """Replays `steps` transitions of a log that has one more, for Sarsa's last next action."""

    def __init__(self, log, features, available, behavior=None, seed=0, run=0):
        self.log = log
        self.x = features
        self.available = available
        self.behavior = behavior
        self.seed = seed
        self.run = run

    def values(self, q, state):
        return np.where(self.available[state], self.x[state] @ q, -np.inf)

    def q_error(self, q, t):
        log = self.log
        target = log.reward[t] + log.discount[t] * self.values(q, log.next_state[t]).max()
        return target - self.x[log.state[t]] @ q[:, log.action[t]]

    def add(self, q, t, amount):
        q[:, self.log.action[t]] += amount * self.x[self.log.state[t]]

    def learn(self, learner, q, steps):
        log = self.log
        visits = Counter()
        other = q.copy()
        z = np.zeros_like(q)
        total = np.zeros_like(q)
        replay = getattr(learner, "buffer_size", 0) and Replay(learner, self, steps, filling=True)
        for t in range(steps):
            s = log.state[t]
            a = log.action[t]
            following = log.next_state[t]
            alpha = scheduled(learner.alpha, t, visits[s, a])
            visits[s, a] += 1
            total += q
            own = q
            if replay:
                replay.step(q, t, t, alpha, self.q_error, self.add)
                continue
            ahead = self.values(q, following)
            if isinstance(learner, td.QLearning):
                target = ahead.max()
            elif isinstance(learner, td.Sarsa):
                target = ahead[log.action[t + 1]] if log.discount[t] else 0
            elif isinstance(learner, td.ExpectedSarsa) and learner.epsilon is None:
                target = self.behavior[following] @ (self.x[following] @ q)
            elif isinstance(learner, td.ExpectedSarsa):
                seen = sum(count for (state, _), count in visits.items() if state == following)
                epsilon = min(scheduled(learner.epsilon, t, seen), 1)
                target = (1 - epsilon) * ahead.max() + epsilon * ahead[np.isfinite(ahead)].mean()
            else:
                coin = word(self.seed, self.run, "coins", t)
                own, judge = (q, other) if coin >> 63 else (other, q)
                ahead = self.values(own, following)
                ties = np.flatnonzero(ahead == ahead.max())
                target = self.x[following] @ judge[:, ties[len(ties) * (coin % 2**32) >> 32]]
            delta = log.reward[t] + log.discount[t] * target - self.x[s] @ own[:, a]
            z[:, a] += self.x[s]
            own += alpha * delta * z
            z *= 0 if log.last[t] else log.discount[t] * getattr(learner, "lam", 0)
        if isinstance(learner, td.DoubleQLearning):
            return (q + other) / 2
        return total / steps if getattr(learner, "average", False) else q


class Replay:
    """Any scheme, in front of any one-step rule. Slots hold times in the log."""

    def __init__(self, learner, keys, steps, *, filling):
        self.learner = learner
        self.keys = keys
        size = learner.buffer_size
        self.slots = _core.replay_slots(
            keys.seed, keys.run, size, learner.batch_size, steps, filling
        )
        self.ring = {} if filling else {t: t for t in range(size)}
        self.priorities = dict.fromkeys(self.ring, 1.0)
        self.largest = 1.0
        self.draws = 0

    def by_priority(self):
        masses = np.array([self.priorities[slot] for slot in range(len(self.ring))])
        first = self.draws
        self.draws = self.draws + self.learner.batch_size
        key = word(self.keys.seed, self.keys.run, "replay", 0)
        uniforms = [((splitmix(key, i) >> 12) + 0.5) / 2**52 for i in range(first, self.draws)]
        slots = np.searchsorted(masses.cumsum(), np.array(uniforms) * masses.sum(), "right")
        return slots, masses[slots] / masses.sum()

    def step(self, weights, step, newest, alpha, error, add):
        size = self.learner.buffer_size
        scheme = self.learner.scheme
        self.ring[newest % size], self.priorities[newest % size] = newest, self.largest
        if scheme == "reverse":
            for t in range(newest, newest - size, -1) if (step + 1) % size == 0 else ():
                add(weights, t, alpha * error(weights, t))
            return
        slots = self.slots[step].copy()
        shares = np.ones(self.learner.batch_size)
        if scheme == "combined":
            slots[0] = newest % size
        if prioritized := scheme not in ("uniform", "combined"):
            a = getattr(scheme, "priority", 0.6)
            b = getattr(scheme, "correction", 0.4)
            slots, chances = self.by_priority()
            shares = (len(self.ring) * chances) ** -b
            shares /= shares.max()
        errors = [error(weights, self.ring[slot]) for slot in slots]
        for slot, share, delta in zip(slots, shares, errors, strict=True):
            add(weights, self.ring[slot], alpha * share * delta / len(slots))
            if prioritized:
                self.priorities[slot] = (abs(delta) + 1e-6) ** a
                self.largest = max(self.largest, self.priorities[slot])
