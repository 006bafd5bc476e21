"""Control's metrics, problems, refusals and buffer."""

import math
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tdlab as td
from helpers import assert_same, assert_within_standard_errors
from tdlab.cli import main

CLIFF = td.problems.cliff_walking()
GARNET = td.problems.garnet(12, 3, 3, gamma=0.8)


# The mean return over the first 100 episodes at alpha 0.5 and epsilon 0.1, from 1,500 runs of a
# plain loop, and its standard error.
@pytest.mark.parametrize(
    ("problem", "kind", "mean", "error"),
    [
        ("cliff_walking", td.Sarsa, -71.178, 0.171),
        ("cliff_walking", td.QLearning, -80.747, 0.182),
        ("cliff_walking", td.ExpectedSarsa, -56.042, 0.082),
        ("cliff_walking", td.DoubleQLearning, -104.912, 0.552),
        ("windy_gridworld", td.Sarsa, -65.179, 0.047),
        ("windy_gridworld", td.QLearning, -59.566, 0.011),
        ("windy_gridworld", td.ExpectedSarsa, -60.209, 0.014),
        ("windy_gridworld", td.DoubleQLearning, -89.011, 0.22),
    ],
)
def test_reference_returns(problem, kind, mean, error):
    result = td.simulate(getattr(td.problems, problem)(), kind(0.5, 0.1), episodes=100, runs=3000)
    returns = result.auc("return").values
    assert abs(returns.mean() - mean) < 4 * math.hypot(error, stats.sem(returns))


def test_the_textbook_problems():
    for name, best in ("cliff_walking", -13), ("windy_gridworld", -15), ("maximization_bias", 0):
        mdp = getattr(td.problems, name)()
        assert mdp.start @ mdp.optimal_values == pytest.approx(best)
    assert_allclose(mdp.optimal_q_values[0, :3], [-0.1, 0, -np.inf])
    assert np.var(mdp.outcomes.reward[mdp.outcomes.row == 10]) == pytest.approx(1)
    real = td.MDP.from_gymnasium("CliffWalking-v1", 1.0)
    assert_array_equal(CLIFF.P[:37], real.P[:37])
    assert_array_equal(CLIFF.rewards[:37], real.rewards[:37])


def test_a_map_can_be_frozen_lake():
    lake = td.problems.gridworld(
        "SFFF FHFH FFFH HFFG", {"G": 1}, step_reward=0, slip=2 / 3, gamma=0.9, terminal="GH"
    )
    real = td.MDP.from_gymnasium("FrozenLake-v1", 0.9)
    assert_allclose(lake.P[:, ::-1], real.P)
    assert_allclose(lake.optimal_q_values[:, ::-1], real.optimal_q_values)
    walled = td.problems.gridworld(["S#G", "..."])
    assert_allclose(walled.optimal_values, [-4, 0, 0, -3, -2, -1])


def test_a_cell_that_is_walled_in_does_not_count():
    assert td.problems.gridworld(["S.G#."]).optimal_values.tolist() == [-2, -1, 0, 0, 0]


@pytest.mark.parametrize("features", [None, td.features.aggregation(12, 3)])
def test_epsilon_can_count_visits_under_any_learner(features):
    """It explores on a state's first visit, and hardly ever after."""
    once = td.schedules.VisitCount(power=10)
    for learner in td.Sarsa(0, once, 0.8), td.ReplayQLearning(0, 9, 2, once):
        problem = td.Problem(GARNET, features)
        initial = np.tile([1, 0, 0], problem.n_features)
        result = td.simulate(
            problem, learner, 2000, runs=200, initial=initial, checkpoints=[500, 2000]
        )
        greedy = GARNET.with_policy([0] * 12)
        assert_within_standard_errors(result.final(), greedy.stationary @ greedy.rewards)


def test_optimal_values_match_value_iteration():
    q = np.zeros((12, 3))
    for _ in range(300):
        q = GARNET.rewards + 0.8 * GARNET.P @ q.max(axis=1)
    assert_allclose(GARNET.optimal_q_values, q)


def test_earnings_are_means_since_the_last_checkpoint():
    options = {"behavior": "uniform", "max_episode_steps": 30}
    times = [0, 7, 100, 555]
    metrics = ["return", "reward", "episode_length"]
    result = td.simulate(
        CLIFF, td.QLearning(0.1), 600, checkpoints=times, metrics=metrics, **options
    )
    log = td.sample(CLIFF, 600, **options)
    ends = np.flatnonzero(log.last) + 1
    returns = np.diff(log.reward.cumsum()[ends - 1], prepend=0)
    windows = [(ends > 7) & (ends <= 100), (ends > 100) & (ends <= 555), ends > 555]
    means = [returns[window].mean() for window in windows]
    assert_allclose(result["return"][0], [np.nan, np.nan, *means[:2]])
    assert_allclose(
        [result.final("return")[0], result.auc("return")[0]], [means[2], returns.mean()]
    )
    assert_allclose(result["reward"][0, 1:], [x.mean() for x in np.split(log.reward, times)[1:-1]])
    assert_allclose(result.auc("episode_length"), ends[-1] / len(ends))


@pytest.mark.parametrize("mdp", [CLIFF, GARNET, td.problems.garnet(600, 2, 2, gamma=0.7)], ids=repr)
def test_errors_and_regret_are_exact(mdp):
    start = 36 if mdp is CLIFF else 0
    metrics = ["max_error", "regret"]
    result = td.simulate(mdp, td.QLearning(0.5, 0.3), 4000, runs=4, start=start, metrics=metrics)
    counted = slice(37) if mdp is CLIFF else slice(None)  # nobody stands on the cliff
    gaps = np.abs(result.q_values.values - mdp.optimal_q_values)[:, counted]
    assert_allclose(result.final("max_error"), gaps.max(axis=(1, 2)))
    for policy, regret in zip(result.policy.values, result.final("regret").values, strict=True):
        if np.isfinite(regret):
            chosen = np.eye(mdp.n_actions)[policy]
            P = np.einsum("sa,sat->st", chosen, mdp.P)
            rewards = (chosen * mdp.rewards).sum(axis=1)
            values = 0 * rewards
            for _ in range(200):
                values = rewards + mdp.gamma * P @ values
            assert regret == pytest.approx(mdp.optimal_values[start] - values[start], abs=1e-9)
    assert np.isfinite(result.final("regret")).any()
    assert np.isinf(result["regret"][:, 0]).all() == (mdp is CLIFF)  # "up" never ends


def test_a_time_average_of_the_error_scores_every_step():
    options = {"episodes": 5, "runs": 3, "metrics": "max_error_time_average"}
    by_episode = td.simulate(
        CLIFF,
        td.Sarsa(0.5, 0.1),
        **options | {"metrics": ["max_error_time_average", "episode_length"]},
    )
    steps = round(5 * by_episode.auc("episode_length").item(0))
    every = td.simulate(
        CLIFF, td.Sarsa(0.5, 0.1), steps, metrics="max_error", checkpoints=range(steps)
    )
    assert_allclose(by_episode.final()[0], every["max_error"].mean())


@pytest.mark.parametrize(("name", "steps"), [("FrozenLake-v1", 2 * 10**6), ("Taxi-v4", 10**6)])
def test_the_greedy_policy_earns_in_gymnasium_what_tdlab_says(name, steps):
    mdp = td.MDP.from_gymnasium(name, 0.99)
    alpha = td.schedules.VisitCount(power=0.6) if "Lake" in name else 1.0
    result = td.simulate(mdp, td.QLearning(alpha, 0.5), steps, metrics="regret")
    policy = result.policy.values[0]
    env = gymnasium.make(name)
    env.reset(seed=0)
    plain, discounted = np.zeros((2, 1500))
    for episode in range(1500):
        (state, _) = env.reset()
        time = 0
        over = False
        while not over and time < 2000:  # the exact values know no time limit
            state, reward, over, *_ = env.unwrapped.step(int(policy[state]))
            plain[episode] += reward * (time < mdp.max_episode_steps)
            discounted[episode] += reward * 0.99**time
            time += 1
    assert result.final().item() < 0.05
    assert_within_standard_errors(
        discounted, mdp.start @ mdp.optimal_values - result.final().item()
    )
    played = td.simulate(mdp, td.QLearning(0), episodes=10**6, behavior=policy)
    assert_within_standard_errors(plain, played.auc().item())


def test_higher_returns_are_best():
    learners = {
        "slow": td.Sarsa(td.sweep([0.01, 0.02]), 0.1),
        "Q": td.QLearning(0.5, td.sweep([0.5, 0.05])),
    }
    study = td.compare(CLIFF, learners, episodes=100, runs=20)
    assert [result.best(over="auc") for result in study.values()] == [
        {"alpha": 0.02},
        {"epsilon": 0.05},
    ]
    assert study.difference("Q", "slow", over="auc").low > 0


def test_a_diverged_learner_still_acts_and_is_flagged():
    result = td.simulate(GARNET, td.QLearning(td.sweep([0.1, 50]), 0.1), 5000, runs=2)
    assert result.summary()["diverged"].tolist() == [0, 2]
    assert np.isfinite(result["reward"][..., 1:]).all()
    assert np.isinf(result.q_values[1]).all()


@pytest.mark.parametrize(
    ("problem", "learner", "options", "cause"),
    [
        (CLIFF, td.QLearning(0.1), {}, "no epsilon"),
        (CLIFF, td.TD(0.1), {}, "with_policy"),
        (td.problems.cycle(), td.Sarsa(0.1, 0.1), {}, "needs an MDP"),
        (td.problems.cycle(), td.TD(0.1), {"metrics": "return"}, "belongs to control"),
        (td.problems.cycle(), td.TD(0.1), {"max_episode_steps": 5}, "only for control"),
        (td.problems.cycle(), td.TD(0.1, 0.5), {"sampling": "synchronous"}, "not defined"),
        (CLIFF, td.Sarsa(0.1, 0.1), {"sampling": "synchronous"}, "not defined"),
        (CLIFF, td.Sarsa(0.1), {"sampling": "iid", "behavior": "uniform"}, "consecutive"),
        (CLIFF, td.QLearning(0.1, 0.1), {"metrics": "msve"}, "belongs to prediction"),
        (GARNET, td.QLearning(0.1, 0.1), {"metrics": "return"}, "needs episodes"),
        (CLIFF, td.ReplayQLearning(0.1, 9, 2, 0.1, "reverse"), {}, "batch_size=1"),
        (CLIFF, td.QLearning(0.1), {"behavior": [0] * 48}, "might never finish"),
        (td.problems.gridworld(["S#G"]), td.QLearning(0.1, 0.1), {}, "under any policy"),
    ],
)
def test_what_is_not_defined_is_refused(problem, learner, options, cause):
    horizon = {"episodes" if cause.startswith(("might", "under")) else "steps": 5}
    with pytest.raises(ValueError, match=cause):
        td.simulate(problem, learner, **horizon, **options)


def test_an_endless_episode_can_be_interrupted():
    """It prefers the wall, and never learns better."""
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
    with pytest.raises(KeyboardInterrupt):
        td.simulate(CLIFF, td.QLearning(0, 0), episodes=1, initial=[1, 0, 0, 0] * 48)
    signal.signal(signal.SIGVTALRM, handler)


def test_many_problems_on_other_processes_with_a_file(tmp_path):
    tasks = td.per_run(
        [
            td.Problem(td.problems.garnet(8, 2, 2, seed=i), td.features.gaussian(8, 3))
            for i in range(3)
        ]
    )
    learner = td.ReplayQLearning(0.1, 20, 2, 0.2, td.sweep(["uniform", "prioritized"]))
    options = {"metrics": ["reward", "regret"], "record": "weights"}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        spread = td.simulate(
            tasks, learner, 500, executor=pool, save_to=tmp_path / "a.nc", **options
        )
    whole = td.simulate(tasks, learner, 500, **options)
    assert_same(spread, whole)
    assert td.load(tmp_path / "a.nc").final("reward").identical(whole.final("reward"))
    assert_same(
        whole.sel(scheme="prioritized").resume(600), whole.resume(600).sel(scheme="prioritized")
    )


def test_an_experiment_file(tmp_path):
    (tmp_path / "e.toml").write_text(
        'episodes = 20\nruns = 3\nmax_episode_steps = 50\nbehavior = "uniform"\n'
        '[problem]\nname = "gridworld"\nrows = ["S.", ".G"]\n'
        '[[learner]]\nrule = "ReplayQLearning"\n'
        "alpha = 0.5\nbuffer_size = 9\nbatch_size = 2\nscheme = { priority = [0.5, 1] }\n"
    )
    assert (
        main(["run", str(tmp_path / "e.toml")]) == main(["inspect", str(tmp_path / "e.toml")]) == 0
    )
    learner = td.ReplayQLearning(0.5, 9, 2, scheme=td.Prioritized(td.sweep([0.5, 1])))
    options = {"episodes": 20, "runs": 3, "max_episode_steps": 50, "behavior": "uniform"}
    expected = td.simulate(td.problems.gridworld(["S.", ".G"]), learner, **options)
    assert_same(td.load(tmp_path / "e-results/ReplayQLearning.nc"), expected)


def test_prioritised_draws_pass_a_chi_square_test():
    buffer = td.ReplayBuffer(50, scheme="prioritized")
    buffer.add(np.arange(36), 0.0, 0, 0.9, action=np.arange(36) % 4)
    errors = np.random.default_rng(0).normal(size=36) * 3
    buffer.update_priorities(np.arange(36), errors)
    buffer.add(36, 0.0, 0, 0.9, action=0)
    masses = (np.abs(np.append(errors, np.abs(errors).max())) + 1e-6) ** 0.6
    batch = pickle.loads(pickle.dumps(buffer)).sample(200_000)
    assert stats.chisquare(np.bincount(batch.state), 200_000 * masses / masses.sum()).pvalue > 1e-4
    assert_array_equal([batch.index, batch.action], [batch.state, batch.state % 4])
    assert_allclose(batch.weight, (masses[batch.index] / masses.min()) ** -0.4)


def test_a_combined_buffer_always_gives_the_newest():
    buffer = td.ReplayBuffer(5, scheme="combined")
    for state in range(12):
        buffer.add(state, 0.0, 0, 0.9)
        assert buffer.sample(3).state[0] == state
    assert buffer.sample(3).action is None
