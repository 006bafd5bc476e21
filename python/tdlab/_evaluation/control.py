"""What control is measured by: earnings, and the distance from the exact optimum."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

from tdlab._evaluation.basis import Basis
from tdlab._evaluation.forms import Form
from tdlab._models.acting import Acting
from tdlab._numerics import graphs, solvers
from tdlab._support.types import Array, Matrix

# Each is one of the core's totals over another: steps, rewards, episodes, returns, lengths.
EARNINGS = {"reward": (1, 0), "return": (3, 2), "episode_length": (4, 2)}
N_TOTALS = 5
GAINS = ("reward", "return")  # higher is better
OWN_NAMES = (*EARNINGS, "regret")
NAMES = (*OWN_NAMES, "max_error", "max_error_time_average")

_LARGEST_JOINED = 200  # states up to which many policies share one sparse solve
_ROWS_AT_ONCE = 50_000


def earned(metric: str, totals: Array) -> Array:
    """From totals, or their differences, on the last axis. NaN if there is nothing to average."""
    amount, count = EARNINGS[metric]
    with np.errstate(invalid="ignore"):
        return np.asarray(totals[..., amount] / totals[..., count])


def max_error(acting: Acting, basis: Basis, *, time_average: bool) -> Form:
    counted = acting.reachable.ravel()
    optimal = np.where(counted, acting.mdp.optimal_q_values.ravel(), 0)
    return Form(
        basis.features, 1.0 * counted, optimal, largest=True, root=True, time_average=time_average
    )


def q_values(acting: Acting, basis: Basis, weights: Array) -> Array:
    """(..., S, A): -inf for an unavailable action, and 0 in a terminal state."""
    available = acting.mdp.available
    values = basis.values(weights).reshape(*weights.shape[:-1], *available.shape)
    values = np.where(available, values, -np.inf)
    values[..., acting.terminal, :] = 0
    return values


class Regret:
    """V* less the exact value of the greedy policy, under the start law."""

    def __init__(self, acting: Acting, basis: Basis) -> None:
        mdp = acting.mdp
        outcomes = mdp.outcomes
        self.acting = acting
        self.basis = basis
        self.moves = outcomes.matrix(outcomes.probability * ~outcomes.terminated, mdp.n_states)
        self.ending = outcomes.totals(outcomes.probability * outcomes.terminated)
        self.rewards = mdp.rewards.ravel()
        self.start = acting.start_law.toarray()[0]
        self.best = self.start @ mdp.optimal_values

    def __call__(self, weights: Array) -> Array:
        """For each row of weights; infinite for those that overflowed."""
        n = self.acting.n_states
        rows = weights.reshape(-1, weights.shape[-1])
        finite = np.flatnonzero(np.isfinite(rows).all(axis=1))
        size = max(_ROWS_AT_ONCE // n, 1)
        numbers: dict[bytes, int] = {}  # of the distinct policies
        which = []
        for first in range(0, len(finite), size):
            estimates = q_values(self.acting, self.basis, rows[finite[first : first + size]])
            for policy in estimates.argmax(axis=-1):
                which.append(numbers.setdefault(policy.tobytes(), len(numbers)))
        policies = np.frombuffer(b"".join(numbers), np.intp).reshape(-1, n)
        size = size if n <= _LARGEST_JOINED else 1
        values = [self._values(policies[i : i + size]) for i in range(0, len(policies), size)]
        regrets = np.full(len(rows), np.inf)
        regrets[finite] = np.maximum(self.best - np.concatenate([[], *values]), 0)[which]
        return regrets.reshape(weights.shape[:-1])

    def _values(self, policies: Array) -> Array:
        """The policies' processes lie side by side in one, cut down to what their starts reach."""
        count, n = policies.shape
        gamma = self.acting.gamma
        pairs = (np.arange(n) * self.acting.mdp.n_actions + policies).ravel()
        picked = self.moves[pairs]
        shifts = np.repeat(np.arange(count) * n, np.diff(picked.indptr[::n]))
        P = sp.csr_array((picked.data, picked.indices + shifts, picked.indptr), (count * n,) * 2)
        starts = np.tile(self.start, count)
        live = np.isfinite(graphs.hops(P, np.flatnonzero(starts)))
        endless: Any = np.zeros(count, bool)
        if gamma == 1:
            stuck = live & np.isinf(graphs.hops(P.T, np.flatnonzero(self.ending[pairs])))
            endless = stuck.reshape(count, n).any(axis=1)
        kept = np.flatnonzero(live & ~endless.repeat(n))
        values = np.zeros(count * n)
        if kept.size:
            moves = graphs.without_diagonal(gamma * graphs.restricted(P, kept))
            leak = 1 - gamma + gamma * self.ending[pairs[kept]]
            values[kept] = _solve(
                moves, leak, self.rewards[pairs[kept]], joined=count > 1 or n <= _LARGEST_JOINED
            )
        return np.where(endless, -np.inf, (starts * values).reshape(count, n).sum(axis=1))


def _solve(moves: Matrix, leak: Array, rewards: Array, *, joined: bool) -> Array:
    if not joined:
        return solvers.factor(moves, leak).solve(rewards)
    matrix = sp.csr_array(sp.diags_array(leak + moves.sum(axis=1)) - moves)
    # With no reordering or blocking, a policy's digits do not depend on those beside it.
    factors = linalg.splu(
        matrix.T, "NATURAL", 0, relax=1, panel_size=1, options={"SymmetricMode": True}
    )
    return np.asarray(factors.solve(rewards, "T"))
