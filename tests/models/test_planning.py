"""Optimal policies and values on large sparse models, against plain value iteration."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tdlab as td


def grid(height, width, slip):
    """One matrix for each of up, right, down and left. A slip goes sideways."""
    row, column = np.divmod(np.arange(n := height * width), width)
    moves = []
    for down, right in (-1, 0), (0, 1), (1, 0), (0, -1):
        to = (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
        moves.append(sp.csr_array((np.ones(n), (np.arange(n), to)), shape=(n, n)))
    return [(1 - slip) * moves[a] + slip / 2 * (moves[a - 1] + moves[a - 3]) for a in range(4)]


def action_values(P, rewards, gamma, sweeps):
    values = np.zeros(len(rewards))
    for _ in range(sweeps):
        Q = np.array([rewards + gamma * (matrix @ values) for matrix in P])
        values = Q.max(axis=0)
    return Q.T


def assert_optimal(policy, Q):
    """In every state, relative to that state's own value."""
    assert_allclose(Q[np.arange(len(Q)), policy], Q.max(axis=1), rtol=1e-9, atol=0)


@pytest.mark.parametrize("slip", [0, 0.2])
@pytest.mark.parametrize(("height", "width"), [(120, 120), (1, 3000)])
def test_a_distant_reward_is_found_from_every_state(height, width, slip):
    P = grid(height, width, slip)
    rewards = np.zeros(height * width)
    rewards[-1] = 1
    Q = action_values(P, rewards, 0.9, 500 + 2 * (height + width))
    assert 0 < Q.max(axis=1).min() < 1e-9
    assert_optimal(td.MDP(P, rewards, 0.9).optimal_policy(), Q)


@pytest.mark.parametrize("goal_pays", [False, True])
def test_values_that_underflow_or_differ_beyond_their_last_digit(goal_pays):
    rewards = np.append(np.zeros(9999), 1) - (not goal_pays)
    assert (td.MDP(grid(1, 10_000, 0.2), rewards, 0.9).optimal_policy()[:-1] == 1).all()


@pytest.mark.parametrize("gamma", [0.95, 0.99, 0.999])
def test_a_slippery_grid_is_solved_at_any_gamma(gamma):
    P = grid(45, 45, 0.2)
    rewards = np.append(np.zeros(2024), 1)
    mdp = td.MDP(P, rewards, gamma)
    Q = action_values(P, rewards, gamma, int(30 / (1 - gamma)))
    assert_optimal(mdp.optimal_policy(), Q)
    assert_allclose(mdp.with_policy(mdp.optimal_policy()).values, Q.max(axis=1), rtol=1e-9)
    drifting = mdp.with_policy(np.ones(2025))
    assert_allclose(
        drifting.values, np.linalg.solve(np.eye(2025) - gamma * P[1], rewards), atol=1e-9
    )


def test_a_solve_falls_back_when_krylov_stalls():
    """One long cycle with rare jumps: too tangled for LU, and nearly a pure rotation."""
    n = 30_000
    rng = np.random.default_rng(0)
    jumps = sum(sp.eye_array(n, format="csr")[rng.permutation(n)] for _ in range(3)) / 3
    P = (1 - 1e-9) * sp.eye_array(n, format="csr")[np.roll(np.arange(n), 1)] + 1e-9 * jumps
    values = rng.random(n)
    assert_allclose(td.MRP(P, values - 0.99 * (P @ values), 0.99).values, values, atol=1e-6)


@given(st.integers(2, 9), st.integers(0, 999), st.sampled_from([0, 0.5, 0.95]), st.booleans())
def test_random_models_match_value_iteration(n, seed, gamma, mostly_alike):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n, 0.2), (3, n))
    rewards = np.where(mostly_alike * rng.random(n) > 0.3, -1, rng.normal(size=n))
    policy = td.MDP(
        P, rewards, gamma, terminal=[0], order="action-first", reward_on="exit"
    ).optimal_policy()
    P[:, 0] = rewards[0] = 0
    assert_optimal(policy, action_values(P, rewards, gamma, 1000))
