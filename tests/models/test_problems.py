"""The standard problems against their published or closed-form values."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tdlab as td
from helpers import assert_within_standard_errors, data


def test_random_walks():
    five = td.problems.random_walk(5)
    nineteen = td.problems.random_walk(19, left_reward=-1)
    assert_allclose(five.values, np.arange(1, 6) / 6)
    assert_allclose(five.stationary, np.array([1, 2, 3, 2, 1]) / 9)
    assert_allclose(five.chain.stationary, five.stationary)
    assert_allclose(nineteen.values, (np.arange(1, 20) - 10) / 10, atol=1e-15)
    assert nineteen.chain.period == 2
    inverted, dependent = (
        td.Problem(five, f()) for f in (td.features.inverted, td.features.dependent)
    )
    assert_allclose(inverted.fixed_point(), np.array([11, 7, 3, -1, -5]) / 12)
    assert dependent.error("rmsve", dependent.fixed_point()) == pytest.approx(0.213773, abs=1e-6)


def test_the_thousand_state_walk():
    problem = td.problems.large_random_walk()
    assert problem.mrp.stationary[499] == pytest.approx(0.01369235, abs=1e-8)
    assert problem.mrp.values[0] == pytest.approx(-0.921960, abs=1e-6)
    errors = [problem.error("rmsve", problem.fixed_point(lam)) for lam in (1, 0)]
    assert errors == pytest.approx([0.054377, 0.116735], abs=1e-6)


def test_boyan():
    assert_allclose(td.problems.boyan().fixed_point(), [-24, -16, -8, 0], atol=1e-12)


def test_baird():
    problem = td.problems.baird()
    w = [1, 1, 1, 1, 1, 1, 10, 1]
    assert [problem.error(m, w) for m in ("rmsve", "rmspbe")] == pytest.approx(
        [5.318432, 8.221408], abs=1e-6
    )
    assert np.linalg.eigvals(problem.splitting().matrix).real.min() == pytest.approx(
        -0.239250, abs=1e-6
    )


def test_collision():
    problem = td.problems.collision()
    assert_allclose(problem.mrp.values, 0.9 ** np.arange(7, -1, -1))
    assert_allclose(problem.mrp.stationary, np.array([2, 4, 6, 8, 8, 4, 2, 1]) / 35)
    assert (problem.features.sum(axis=1) == 3).all()


@given(st.sampled_from([(30, 2, 2), (200, 1, 2), (6, 2, 1), (4, 3, 4)]), st.integers(0, 10**6))
def test_garnets_are_ergodic_with_distinct_successors(shape, seed):
    mdp = td.problems.garnet(*shape, seed=seed)
    chain = mdp.with_policy("uniform").chain
    assert (chain.is_irreducible, chain.period) == (True, 1)
    assert (np.count_nonzero(mdp.with_policy(np.zeros(shape[0])).chain.P, axis=1) == shape[2]).all()


def test_the_knobs_of_the_cycle_and_the_clusters():
    assert [td.problems.cycle(bias=b).chain.is_reversible for b in (0.5, 0.8)] == [True, False]
    assert td.problems.two_clusters(7, coupling=0.01).chain.spectral_gap == pytest.approx(0.02)


def test_bases():
    f = td.features
    x = np.linspace(0, 1, 9)[:, None]
    assert_allclose(f.polynomial(9, 3), x ** np.arange(4))
    assert_allclose(f.fourier(9, 3), np.cos(np.pi * x * np.arange(4)))
    assert_allclose(f.radial(9, 3), np.exp(-2 * (x - [0, 0.5, 1]) ** 2))
    assert_allclose(f.aggregation(6, 3).toarray(), np.repeat(np.eye(3), 2, axis=0))
    grid = np.argwhere(np.ones((12, 12)))
    tiles = f.tile_coding(grid, 4, 3)
    overlap = (tiles @ tiles.T).toarray()[0]
    assert (overlap[0], overlap[-1]) == (4, 0)
    assert 0 < overlap[1] <= 4
    assert (f.normalize(tiles) ** 2).sum(axis=1).max() == pytest.approx(1)
    assert np.linalg.norm(f.gaussian(9, 4), axis=1).max() == pytest.approx(1)


def test_outcomes_of_different_actions_keep_their_own_rewards():
    mdp = td.MDP(np.ones((1, 2, 1)), [[1, -3]], 0.5)
    assert set(td.sample(mdp.with_policy("uniform"), 50).reward) == {1, -3}
    assert mdp.with_policy([0]).max_reward == 1


@pytest.mark.parametrize("case", data("gymnasium")["envs"], ids=lambda case: case["env_id"])
def test_gymnasium_models(case):
    mdp = td.MDP.from_gymnasium(case["env_id"], 0.95)
    live = case["live_states"]
    ramp = np.tile(np.arange(1.0, mdp.n_actions + 1), (mdp.n_states, 1))
    for policy, key in ("uniform", "V"), (ramp / ramp[0].sum(), "V_ramp_policy"):
        assert_allclose(mdp.with_policy(policy).values[live], np.array(case[key])[live], rtol=1e-10)
    uniform = mdp.with_policy("uniform")
    for law in uniform.stationary, uniform.chain.stationary:
        assert_allclose(law, case["stationary_restart"], atol=1e-12)
    best = mdp.with_policy(mdp.optimal_policy())
    assert (best.values >= uniform.values - 1e-12).all()
    errors = td.simulate(best, td.TD(0.05), episodes=3000, metrics=["msve", "mspbe"])["msve"][0]
    assert errors[-1] < errors[0] / 5


def test_optimal_policies_without_discounting_end_on_ties():
    lake = td.MDP.from_gymnasium("FrozenLake-v1", 1.0)
    assert lake.with_policy(lake.optimal_policy()).values[0] == pytest.approx(14 / 17)
    cliff = td.MDP.from_gymnasium("CliffWalking-v1", 1.0)
    assert cliff.with_policy(cliff.optimal_policy()).values[36] == pytest.approx(-13)


def test_frozen_lake_agrees_with_real_rollouts():
    env = gymnasium.make("FrozenLake-v1").unwrapped
    mdp = td.MDP.from_gymnasium(env, 0.95)
    policy = mdp.optimal_policy()
    returns = []
    env.reset(seed=0)
    for _ in range(2000):
        (state, _) = env.reset()
        total = 0.0
        weight = 1.0
        over = False
        while not over:
            state, reward, over, _, _ = env.step(int(policy[state]))
            total = total + weight * reward
            weight = weight * 0.95
        returns.append(total)
    learned = td.simulate(mdp.with_policy(policy), td.LSTD(), 3_000_000).values[0, 0]
    assert_within_standard_errors(returns, learned)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), "TransformReward"),
        (
            lambda: wrappers.FlattenObservation(gymnasium.make("FrozenLake-v1")),
            "FlattenObservation",
        ),
        (lambda: "Blackjack-v1", "no transition table"),
        (lambda: "FrozenPond-v1", "FrozenPond"),
    ],
)
def test_environments_that_p_does_not_describe_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        td.MDP.from_gymnasium(make(), 0.9)
