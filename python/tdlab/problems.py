"""The field's standard problems."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import ndtri

from tdlab import features
from tdlab._evaluation.problem import Problem
from tdlab._models import edges
from tdlab._models.edges import Shape
from tdlab._models.grids import gridworld
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes
from tdlab._numerics import graphs
from tdlab._support import checks as check
from tdlab._support.types import Array

__all__ = [
    "baird", "boyan", "cliff_walking", "collision", "cycle", "garnet", "gridworld",
    "large_random_walk", "maximization_bias", "random_walk", "two_clusters", "windy_gridworld",
]  # fmt: skip


def _size(n_states: int, least: int, outcomes_each: int) -> int:
    n = check.whole("n_states", n_states, low=least, high=2**28)
    check.memory(f"n_states={n:,}", 150 * n * outcomes_each, "use fewer states or successors")
    return n


def _outcomes(
    next_state: Array, probability: ArrayLike, reward: ArrayLike, terminated: ArrayLike = False
) -> Outcomes:
    """From tables with a row for each state, or each state and action."""
    rows = np.arange(len(next_state))[:, None]
    columns = np.broadcast_arrays(rows, probability, next_state, reward, terminated)
    row, probability, next_state, reward, terminated = (column.ravel() for column in columns)
    return Outcomes.of(
        len(rows),
        row=row,
        probability=probability,
        next_state=next_state,
        reward=reward,
        terminated=terminated,
    )


def _distinct(rng: np.random.Generator, rows: int, n: int, count: int) -> Array:
    """Uniform subsets of range(n), one per row."""
    if 4 * count > n:
        return rng.permuted(np.broadcast_to(np.arange(n), (rows, n)), axis=1)[:, :count]
    picks = rng.integers(n, size=(rows, count))
    while True:
        picks.sort(axis=1)
        repeated = picks[:, 1:] == picks[:, :-1]
        if not repeated.any():
            return picks
        picks[:, 1:][repeated] = rng.integers(n, size=repeated.sum())


def garnet(
    n_states: int, n_actions: int, branching: int, gamma: float = 0.95, seed: int = 0
) -> MDP:
    """A random MDP (Archibald et al., 1995), ergodic under any policy that tries every action.

    Each state and action has `branching` distinct successors, probabilities from uniform cuts of
    [0, 1], and a reward drawn from U[0, 1]. If the first draw is not ergodic, one successor of
    each state is redirected along a random cycle through all states.
    """
    n_actions = check.whole("n_actions", n_actions, 1)
    branching = check.whole("branching", branching, 1)
    n = _size(n_states, 1, 4 * n_actions * branching // 3)
    check.whole("branching", branching, low=1 if n_actions > 1 or n == 1 else 2, high=n)
    rng = np.random.default_rng(check.seed(seed))
    rows = n * n_actions

    def ergodic() -> bool:
        offsets = np.arange(n + 1) * n_actions * branching
        graph = sp.csr_array(
            (np.ones(successors.size), successors.ravel(), offsets), copy=True, shape=(n, n)
        )
        graph.sum_duplicates()
        return len(graphs.closed_classes(graph)[0]) == n and graphs.phases(graph)[0] == 1

    while True:
        successors = _distinct(rng, rows, n, count=branching).copy()
        if ergodic():
            break
        order = rng.permutation(n)
        chosen = order * n_actions + rng.integers(n_actions, size=n)
        wanted = np.roll(order, -1)
        lacking = (successors[chosen] != wanted[:, None]).all(axis=1)
        successors[chosen[lacking], rng.integers(branching, size=lacking.sum())] = wanted[lacking]
        if ergodic():
            break
    cuts = np.sort(rng.random((rows, branching - 1)), axis=1)
    probability = np.diff(cuts, axis=1, prepend=0, append=1)
    outcomes = _outcomes(successors, probability, rng.random((rows, 1)))
    return MDP.from_outcomes(outcomes, gamma, Shape(n, n_actions))


def random_walk(
    n_states: int = 5, left_reward: float = 0.0, jump: int = 1, gamma: float = 1.0
) -> MRP:
    """Sutton and Barto's walk: from the middle, move 1 to `jump` states either way, uniformly.

    Leaving on the right pays 1, and on the left `left_reward`. The exits are outcomes, not states,
    so state i of the book is number i - 1.
    """
    jump = check.whole("jump", jump, 1)
    n = _size(n_states, 1, 2 * jump)
    moves = np.arange(1, jump + 1)
    landing = np.arange(n)[:, None] + np.append(-moves, moves)
    reward = (landing >= n) + check.real("left_reward", left_reward) * (landing < 0)
    ended = (landing < 0) | (landing >= n)
    outcomes = _outcomes(landing.clip(0, n - 1), 0.5 / jump, reward=reward, terminated=ended)
    return MRP.from_outcomes(outcomes, gamma, start=(n - 1) // 2)


def large_random_walk(n_groups: int = 10) -> Problem:
    """The 1000-state walk of Sutton and Barto's Example 9.1, with state aggregation."""
    walk = random_walk(1000, left_reward=-1, jump=100)
    return Problem(walk, features.aggregation(1000, n_groups))


def boyan(n_states: int = 13) -> Problem:
    """Boyan's chain (2002), with a hat feature at every fourth state. State 0 is the end."""
    n = _size(n_states, 5, check.whole("n_states", n_states) // 8)
    if n % 4 != 1:
        raise ValueError(f"n_states={n} does not fit hats four apart; pass 5, 9, 13, ...")
    states = np.arange(n)[:, None]
    outcomes = _outcomes((states - [1, 2]).clip(0), 0.5, np.where(states == 1, -2.0, -3.0))
    mrp = MRP.from_outcomes(outcomes.ending_at(np.array([0])), 1.0, start=n - 1, terminal=[0])
    return Problem(mrp, np.maximum(0, 1 - np.abs(states - np.arange(n - 1, -1, -4)) / 4))


def baird(gamma: float = 0.99) -> Problem:
    """Baird's star (1995), where off-policy TD diverges. Start from (1, 1, 1, 1, 1, 1, 10, 1)."""
    P = np.zeros((7, 2, 7))
    P[:, 0, :6] = 1 / 6
    P[:, 1, 6] = 1
    behavior = np.tile([6 / 7, 1 / 7], (7, 1))
    mrp = MDP(P, np.zeros(7), gamma).with_policy(np.ones(7), behavior)
    return Problem(mrp, np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]]))


def collision(seed: int = 0) -> Problem:
    """The off-policy Collision task (Ghiassian and Sutton, 2021); `seed` picks its features."""
    state = np.repeat(np.arange(8), 2)[:, None]
    turns = np.tile([False, True], 8)[:, None]
    crashes = (state == 7) & ~turns
    outcomes = _outcomes(
        np.minimum(state + 1, 7), 1.0, reward=crashes * 1.0, terminated=turns | crashes
    )
    mdp = MDP.from_outcomes(outcomes, 0.9, Shape(8, 2), start=[0.25] * 4 + [0] * 4)
    mrp = mdp.with_policy(np.zeros(8), [[1, 0]] * 4 + [[0.5, 0.5]] * 4)
    return Problem(mrp, features.binary(8, n_features=6, n_active=3, seed=seed))


def cliff_walking(gamma: float = 1.0) -> MDP:
    """Sutton and Barto's Example 6.6. A step costs 1; a fall costs 100, and starts over."""
    rows = ["." * 12] * 3 + ["S" + "C" * 10 + "G"]
    return gridworld(rows, {"C": -100}, restart="C", gamma=gamma)


def windy_gridworld(gamma: float = 1.0) -> MDP:
    """Sutton and Barto's Example 6.5. A step costs 1, and the middle columns push upward."""
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    return gridworld(rows, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0], gamma=gamma)


def maximization_bias() -> MDP:
    """Sutton and Barto's Example 6.7. In state 0, action 0 (left) leads on, and action 1 ends.

    State 1 has ten actions, which end with one of 16 normal quantiles, of mean -0.1 and variance 1.
    """
    quantiles = ndtri((np.arange(16) + 0.5) / 16)
    listed = edges.Edges(
        row=np.append([0, 1], np.arange(10, 20).repeat(16)),
        probability=np.append([1, 1], np.full(160, 1 / 16)),
        next_state=np.append(1, np.full(161, 2)),
        reward=np.append([0, 0], np.tile(quantiles / quantiles.std() - 0.1, 10)),
        terminated=np.arange(162) > 0,
    )
    shape = Shape(3, 10)
    outcomes, available = edges.outcomes_of("P", listed, shape, terminal=np.array([2]))
    return MDP.from_outcomes(outcomes, 1.0, shape, available=available, start=0, terminal=[2])


def cycle(n_states: int = 10, bias: float = 0.8, laziness: float = 0.5, gamma: float = 0.9) -> MRP:
    """A ring that stays put with probability `laziness`, else goes forward with chance `bias`.

    It is reversible only at a bias of 0.5. The reward is (1 + cos(2 pi s / S)) / 2.
    """
    n = _size(n_states, 2, 3)
    bias = check.real("bias", bias, low=0, high=1)
    moving = 1 - check.real("laziness", laziness, low=0, high=1)
    states = np.arange(n)[:, None]
    probability = [moving * (1 - bias), laziness, moving * bias]
    reward = (1 + np.cos(2 * np.pi * states / n)) / 2
    return MRP.from_outcomes(_outcomes((states + np.arange(-1, 2)) % n, probability, reward), gamma)


def two_clusters(n_states: int = 10, coupling: float = 0.01, gamma: float = 0.9) -> MRP:
    """Two well-mixed halves, left with probability `coupling`. The first pays 1, the second 0."""
    n = _size(n_states, 2, check.whole("n_states", n_states))
    coupling = check.real("coupling", coupling, low=0, high=1)
    first = np.arange(n) < n // 2
    sizes = np.where(first, n // 2, n - n // 2)
    return MRP(np.where(first[:, None] == first, 1 - coupling, coupling) / sizes, first, gamma)
