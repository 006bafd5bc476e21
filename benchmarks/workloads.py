"""The experiments that speed is measured on, and a fair way to time them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

import tdlab as td

GAMMA = 0.9
Call = Callable[[], np.ndarray]  # gives weights shaped (settings, runs, features)


@dataclass(frozen=True)
class Workload:
    """TD on a random chain; with features and no buffer, projected and averaged. With actions it is
    Q-learning, and an epsilon of 1 stands for a fixed, uniform behaviour.
    """

    name: str
    n_states: int
    runs: int
    steps: int
    n_features: int = 0
    n_alphas: int = 1
    lam: float = 0.0
    buffer_size: int = 0
    batch_size: int = 1
    branching: int = 8
    radius: float = 50.0
    n_actions: int = 0
    epsilon: float = 0.1

    @property
    def n_rows(self) -> int:
        return self.n_states * max(self.n_actions, 1)

    @property
    def is_common(self) -> bool:
        """Whether every peer has it, and not only Numba."""
        return not (self.n_actions or (self.n_features and self.buffer_size))

    @property
    def alphas(self) -> np.ndarray:
        return np.geomspace(0.05, 0.005, self.n_alphas)

    @property
    def updates(self) -> int:
        return self.n_alphas * self.runs * self.steps * self.batch_size

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Successors, probabilities and rewards, each (rows, branching)."""
        rng = np.random.default_rng(0)
        n = self.n_states
        width = self.branching
        shape = self.n_rows, width
        strides = rng.integers(1, max(1, (n - 1) // width) + 1, shape).cumsum(axis=1)
        strides[:, 0] = 1  # a cycle through all states
        successors = (np.arange(n).repeat(self.n_rows // n)[:, None] + strides) % n
        return successors, rng.dirichlet(np.ones(width), self.n_rows), rng.random(shape)

    @cached_property
    def features(self) -> np.ndarray:
        if not self.n_features:
            return np.zeros((0, 0))
        features = np.random.default_rng(1).normal(size=(self.n_states, self.n_features))
        features[:, 0] = 2
        return td.features.normalize(features)

    @cached_property
    def alias(self) -> tuple[np.ndarray, np.ndarray]:
        """For the peers: each column's chance of being kept, and its stand-in."""
        keep = self.tables[1] * self.branching
        other = np.zeros(keep.shape, np.uint32)
        rows = np.arange(self.n_rows)
        left = keep.copy()
        for _ in range(self.branching):
            small = np.nanargmin(left, axis=1)
            large = np.nanargmax(left, axis=1)
            keep[rows, small] = left[rows, small]
            other[rows, small] = large
            left[rows, large] -= 1 - keep[rows, small]
            left[rows, small] = np.nan
        return keep, other

    def new_problem(self) -> td.Problem:
        successors, *values = self.tables
        places = np.repeat(np.arange(self.n_rows), self.branching), successors.ravel()
        shape = self.n_rows, self.n_states
        P, rewards = (sp.csr_array((x.ravel(), places), shape=shape) for x in values)
        if n := self.n_actions:
            return td.Problem(td.MDP(*([x[a::n] for a in range(n)] for x in (P, rewards)), GAMMA))
        return td.Problem(td.MRP(P, rewards, GAMMA), self.features if self.n_features else None)

    @property
    def learner(self) -> td.Learner:
        alpha = td.sweep(self.alphas) if self.n_alphas > 1 else self.alphas[0]
        sizes = self.buffer_size, self.batch_size
        if self.n_actions and self.buffer_size:
            return td.ReplayQLearning(alpha, *sizes, self.epsilon)
        if self.n_actions:
            return td.QLearning(alpha, self.epsilon)
        if self.buffer_size:
            return td.ReplayTD(alpha, *sizes)
        extras = {"radius": self.radius, "average": True} if self.n_features else {}
        return td.TD(alpha, self.lam, **extras)

    def tdlab(self, learner: td.Learner | None = None, **options: object) -> "FirstCall":
        usual = {"runs": self.runs, "start": 0, "metrics": (), "threads": 1}
        usual |= {"behavior": "uniform"} if self.epsilon == 1 else {}
        return FirstCall(self, learner or self.learner, usual | options)


class FirstCall:
    """What a user gets: a call on a fresh problem, which has no sampling tables yet."""

    def __init__(self, work: Workload, learner: td.Learner, options: Mapping[str, object]) -> None:
        self.work = work
        self.learner = learner
        self.options = options
        self.renew()

    def renew(self) -> None:
        self.problem = self.work.new_problem()

    def __call__(self) -> np.ndarray:
        result = td.simulate(self.problem, self.learner, self.work.steps, **self.options)
        return result.weights.values.reshape(-1, self.work.runs, result.weights.shape[-1])


def race(calls: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each call's best seconds. They take turns, so that all see the same noise."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            if isinstance(call, FirstCall):
                call.renew()
            began = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - began)
    return best


def require_agreement(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    """A peer that computes something else proves nothing: the weights' sizes must match."""
    a, b = (np.sqrt((weights**2).mean(axis=2)) for weights in (ours, theirs))
    error = np.sqrt((a.var(axis=1) + b.var(axis=1)) / a.shape[1])
    slack = 6 * error + (0.1 if a.shape[1] < 8 else 0.01) * b.mean(axis=1)
    if not (np.abs(a.mean(axis=1) - b.mean(axis=1)) <= slack).all():
        raise SystemExit(
            f"{name}: sizes {a.mean(axis=1)} from tdlab, {b.mean(axis=1)} from the peer"
        )


_REPLAY = {"buffer_size": 4096, "batch_size": 32}
_CONTROL = {"n_actions": 4, "branching": 4}
HEADLINE = (
    Workload("tabular", 100, 256, 100_000),
    Workload("one run", 100, 1, 10_000_000),
    Workload("million states", 10**6, 32, 300_000),
    Workload("tabular sweep", 100, 32, 100_000, n_alphas=16),
    Workload("tabular lambda", 1000, 32, 100_000, lam=0.9),
    Workload("replay", 100, 64, 20_000, **_REPLAY),
    Workload("replay sweep", 100, 16, 10_000, n_alphas=16, **_REPLAY),
    Workload("replay, batch of 512", 10, 32, 4000, buffer_size=4096, batch_size=512, branching=4),
    Workload("replay, 16 features", 1000, 16, 20_000, n_features=16, **_REPLAY),
    Workload("linear", 1000, 64, 100_000, n_features=32),
    Workload("256 features", 1000, 16, 50_000, n_features=256),
    Workload("linear lambda", 1000, 64, 100_000, n_features=32, lam=0.9),
    Workload("linear sweep", 1000, 8, 50_000, n_features=16, n_alphas=64, lam=0.8),
    Workload("Q-learning", 100, 64, 200_000, **_CONTROL),
    Workload("Q-learning sweep", 100, 16, 100_000, n_alphas=16, epsilon=1, **_CONTROL),
    Workload("Q-learning replay", 100, 32, 30_000, **_CONTROL, **_REPLAY),
)
SHAPES = (
    *(Workload(f"{n} runs", 100, n, 20_000_000 // n) for n in (2, 3, 5, 10_000)),
    Workload("10000 runs of 100 steps", 100, 10_000, 100),
    Workload("2 states", 2, 64, 300_000, branching=2),
    Workload("10000 states", 10_000, 64, 200_000),
    Workload("100000 states, one run", 100_000, 1, 2_000_000),
    Workload("1 successor", 100, 64, 300_000, branching=1),
    Workload("1000 successors", 1001, 32, 100_000, branching=1000),
    *(Workload(f"{n} settings", 100, 8, 3_000_000 // n, n_alphas=n) for n in (3, 1000)),
    *(Workload(f"lam {lam}, 30 states", 30, 32, 200_000, lam=lam) for lam in (0.001, 1.0)),
    Workload("batch of 4", 100, 32, 100_000, buffer_size=100, batch_size=4),
    Workload("buffer of 10^7", 100, 1, 1_000_000, buffer_size=10**7, batch_size=32),
    *(Workload(f"{k} features", 1000, 16, 4_000_000 // (k + 10), k) for k in (2, 7, 100, 1000)),
    *(Workload(f"{k} features, one run", 1000, 1, 10**8 // (k + 30), k) for k in (2, 32, 1000)),
    Workload("binding projection", 1000, 32, 100_000, n_features=32, radius=1.0),
    Workload("Q-learning, one run", 100, 1, 5_000_000, **_CONTROL),
    *(Workload(f"Q-learning, {n} actions", 100, 32, 200_000, n_actions=n) for n in (2, 20)),
)
