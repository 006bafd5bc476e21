"""Each rule and scheme against a plain loop, and against itself however the work is split."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td
from control_reference import Loop, Replay
from helpers import assert_same, assert_within_standard_errors
from tdlab.schedules import Polynomial, VisitCount

STEPS = 300
SCHEMES = [
    ("uniform", 5),
    ("combined", 4),
    ("reverse", 1),
    ("prioritized", 6),
    (td.Prioritized(1, 1), 3),
]
LEARNERS = [
    td.QLearning(0.2),
    td.QLearning(Polynomial(1, 3, 0.6), average=True),
    td.Sarsa(0.2),
    td.Sarsa(0.1, lam=0.8),
    td.ExpectedSarsa(0.2),
    td.ExpectedSarsa(0.2, Polynomial(3, 1, 0.5)),
    td.DoubleQLearning(0.2),
    *(td.ReplayQLearning(0.2, 13, size, scheme=scheme) for scheme, size in SCHEMES),
]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


def model(n, n_actions, *, episodic, barred, seed=0):
    """Every outcome has its own reward, which tells what was drawn."""
    rng = np.random.default_rng(seed)
    P = rng.random((n, n_actions, n)) * (rng.random((n, n_actions, n)) < 0.3)
    P[np.arange(n), :, (np.arange(n) + 1) % n] += 0.4
    available = rng.random((n, n_actions)) < (0.6 if barred else 1)
    available[np.arange(n), rng.integers(n_actions, size=n)] = True
    ends = {"terminal": [n - 1], "start": [0.3, 0.7] + [0] * (n - 2)} if episodic else {"start": 0}
    P /= P.sum(axis=2, keepdims=True)
    return td.MDP(
        P, rng.normal(size=P.shape), 0.9, order="state-first", available=available, **ends
    )


TASKS = {
    "table": (model(9, 4, episodic=False, barred=False), None),
    "episodic": (model(7, 3, episodic=True, barred=True), None),
    "tiles": (model(12, 9, episodic=True, barred=True), td.features.tile_coding(12, 2, 4) / 2),
    "dense": (model(9, 2, episodic=False, barred=False), td.features.gaussian(9, 5)),
}
each_task = pytest.mark.parametrize("name", TASKS)


def dense(features, n):
    return np.eye(n) if features is None else features @ np.eye(features.shape[1])


def uneven_behavior(mdp):
    shares = mdp.available * (1 + np.arange(mdp.n_actions))
    return shares / shares.sum(axis=1, keepdims=True)


def first_table(x, mdp):
    return np.random.default_rng(1).normal(size=(x.shape[1], mdp.n_actions))


def check_fixed(learner, mdp, features, steps=STEPS, **options):
    x = dense(features, mdp.n_states)
    behavior = uneven_behavior(mdp)
    options |= {"behavior": behavior, "seed": 4}
    initial = first_table(x, mdp)
    result = td.simulate(
        td.Problem(mdp, features), learner, steps, runs=2, initial=initial, **options
    )
    for run in range(2):
        log = td.sample(mdp, steps + 1, run=run, **options)
        loop = Loop(log, x, mdp.available, behavior, 4, run)
        expected = loop.learn(learner, initial.copy(), steps)
        assert_allclose(result.weights[run], expected.ravel(), rtol=1e-10, atol=1e-10)
        assert_allclose(result.auc("reward")[run], log.reward[:steps].mean())


@each_learner
@each_task
def test_a_fixed_behaviour_matches_the_loop(learner, name, isa):
    check_fixed(learner, *TASKS[name])
    if not isinstance(learner, td.Sarsa):  # its last next action is not in the log
        check_fixed(learner, *TASKS[name], max_episode_steps=4)
        check_fixed(learner, *TASKS[name], sampling="iid")


@pytest.mark.parametrize(
    "learner",
    [
        td.QLearning(VisitCount(power=0.7)),
        td.Sarsa(VisitCount()),
        td.ExpectedSarsa(0.1, VisitCount(2, 1, 0.5)),
        td.ReplayQLearning(0.1, 40, 250, scheme="combined"),  # counted
    ],
    ids=repr,
)
def test_visit_counts_and_large_batches(learner):
    check_fixed(learner, model(4, 2, episodic=True, barred=True), None)


@given(
    st.sampled_from(LEARNERS),
    st.integers(3, 9),
    st.sampled_from([1, 2, 5, 20, 70]),
    st.integers(0, 99),
)
def test_random_models_match_the_loop(learner, n, n_actions, seed):
    check_fixed(
        learner, model(n, n_actions, episodic=seed % 2, barred=seed % 3, seed=seed), None, 60
    )


def test_the_behaviours_trajectory_is_that_of_its_process():
    mdp = TASKS["episodic"][0]
    own = td.sample(mdp, 500, behavior="uniform")
    usual = td.sample(mdp.with_policy("uniform"), 500)
    assert_array_equal(
        [own.state, own.action, own.reward], [usual.state, usual.action, usual.reward]
    )


@pytest.mark.parametrize(("scheme", "batch_size"), SCHEMES)
@pytest.mark.parametrize("name", ["episodic", "dense"])
def test_replay_td_has_the_same_schemes(scheme, batch_size, name, isa):
    mdp, features = TASKS[name]
    mrp = mdp.with_policy("uniform", uneven_behavior(mdp))
    x = dense(features, mdp.n_states)
    learner = td.ReplayTD(0.1, 13, batch_size, scheme=scheme)
    log = td.sample(mrp, STEPS + 13)
    replay = Replay(learner, SimpleNamespace(seed=0, run=0), STEPS, filling=False)
    w = 0 * x[0]

    def error(w, t):
        return log.reward[t] + (log.discount[t] * x[log.next_state[t]] - x[log.state[t]]) @ w

    def add(w, t, amount):
        w += amount * log.ratio[t] * x[log.state[t]]

    for step in range(STEPS):
        replay.step(w, step, step + 13, 0.1, error, add)
    result = td.simulate(td.Problem(mrp, features), learner, 100).resume(STEPS)
    assert_allclose(result.weights[0], w, rtol=1e-10, atol=1e-10)


def own_transitions(mdp, rewards):
    """From the reward of each step."""
    outcomes = mdp.outcomes
    real = np.where(mdp.available.ravel()[outcomes.row], outcomes.reward, np.inf)
    picked = np.abs(real - np.asarray(rewards)[:, None]).argmin(axis=1)
    state, action = np.divmod(outcomes.row[picked], mdp.n_actions)
    last = outcomes.terminated[picked]
    return SimpleNamespace(
        state=state,
        action=action,
        reward=outcomes.reward[picked],
        next_state=outcomes.next_state[picked],
        discount=mdp.gamma * ~last,
        last=last,
    )


def greedy(learner, epsilon=0.3):
    return dataclasses.replace(learner, epsilon=learner.epsilon or epsilon)


@each_learner
@each_task
def test_a_greedy_runs_own_transitions_match_the_loop(learner, name, isa):
    mdp, features = TASKS[name]
    x = dense(features, mdp.n_states)
    learner = greedy(learner)
    initial = first_table(x, mdp)
    options = {"initial": initial, "record": "weights", "checkpoints": range(STEPS + 2)}
    result = td.simulate(td.Problem(mdp, features), learner, STEPS + 1, **options)
    log = own_transitions(mdp, result["reward"][0, 1:])
    assert_array_equal(log.next_state[:-1][~log.last[:-1]], log.state[1:][~log.last[:-1]])
    expected = Loop(log, x, mdp.available).learn(learner, initial.copy(), STEPS)
    assert_allclose(result.history()[0, STEPS], expected.ravel(), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("kind", [td.QLearning, td.Sarsa, td.ExpectedSarsa, td.DoubleQLearning])
def test_only_sarsa_chooses_before_it_updates(kind):
    """One state, where each action looks worse for having been tried."""
    mdp = td.MDP(np.ones((1, 3, 1)), [[-1, -1.1, -1.2]], 0.99, order="state-first")
    options = {"record": "weights", "checkpoints": range(201), "initial": [0.1, 0.2, 0.3]}
    result = td.simulate(mdp, kind(0.5, 0.0), 200, **options)
    log = own_transitions(mdp, result["reward"][0, 1:])
    best = result.history()[0].values.argmax(axis=1)
    before = best[:199]
    after = best[1:200]
    assert (before != after).any()
    assert_array_equal(log.action[1:], before if kind is td.Sarsa else after)


@pytest.mark.parametrize("n_actions", [4, 7, 70])
@pytest.mark.parametrize("kind", [td.QLearning, td.Sarsa, td.DoubleQLearning])
def test_exploration_and_ties_are_uniform(kind, n_actions, isa):
    """One state, whose rewards name the actions. The second is barred; the first and last tie."""
    names = np.arange(n_actions, dtype=float)
    mdp = td.MDP(
        np.ones((1, n_actions, 1)), [np.where(names == 1, -np.inf, names)], 0.5, order="state-first"
    )
    initial = np.isin(names, (0, 1, n_actions - 1)) * 1.0
    taken = td.simulate(mdp, kind(0, 0.2), 20_000, initial=initial, checkpoints=range(20_001))
    expected = (0.2 / (n_actions - 1) + 0.4 * initial) * (names != 1)
    assert_within_standard_errors(taken["reward"].values[0, 1:, None] == names, expected, 4.5)


@pytest.mark.parametrize("n_actions", [1, 2, 3, 4])
@pytest.mark.parametrize("learner", [x for x in LEARNERS if x.alpha == 0.2], ids=repr)
@pytest.mark.parametrize("episodic", [False, True])
def test_the_quick_loops_for_few_actions_take_the_same_path(learner, n_actions, episodic, isa):
    """A time average asks for the general loop. All values start tied."""
    mdp = model(20, n_actions, episodic=episodic, barred=False)
    learner = greedy(learner)
    quick = td.simulate(mdp, learner, 700, runs=9, threads=1)
    general = td.simulate(mdp, learner, 700, runs=9, metrics="max_error_time_average")
    assert_array_equal(quick.weights, general.weights)
    assert_array_equal(td.simulate(mdp, learner, 700).weights[0], quick.weights[0])


def test_a_time_limit_bootstraps_and_ends_the_trace():
    """Two states in a row, for ever; each episode is cut after the first step."""
    mdp = td.MDP([np.array([[0, 1], [0, 1.0]])], 1, 0.5, start=0)
    for behavior in None, "uniform":
        options = {"initial": [0, 6], "max_episode_steps": 1, "behavior": behavior}
        result = td.simulate(mdp, td.Sarsa(0.5, 0.1, lam=1), episodes=2, **options)
        assert result.weights.values.tolist() == [[3, 6]]


@each_learner
@each_task
@pytest.mark.parametrize("behavior", [None, "uniform"])
def test_results_do_not_depend_on_how_the_work_is_split(learner, name, behavior, tmp_path):
    mdp, features = TASKS[name]
    alphas = np.linspace(0.02, 0.2, 11)
    problem = td.Problem(mdp, features)
    one = greedy(learner)
    swept = dataclasses.replace(one, alpha=td.sweep(alphas))
    metrics = ["return", "reward", "max_error"]
    options = {"behavior": behavior, "runs": 3, "max_episode_steps": 9, "metrics": metrics}
    for unit, stops in ("steps", [5, 700, 1300]), ("episodes", [1, 90, 170]):
        whole = td.simulate(
            problem, swept, **{unit: stops[2]}, checkpoints=stops, threads=1, **options
        )
        first = td.simulate(problem, swept, **{unit: stops[0]}, checkpoints=stops[:1], **options)
        first.resume(**{unit: stops[1]}, checkpoints=stops[:2]).save(tmp_path / "a.nc")
        with ThreadPoolExecutor(3) as pool:
            rest = td.load(tmp_path / "a.nc").resume(
                **{unit: stops[2]}, checkpoints=stops, executor=pool
            )
        assert_same(pickle.loads(pickle.dumps(rest)), whole)
        unpaused = td.simulate(
            problem, swept, **{unit: stops[2]}, checkpoints=stops, **options | {"metrics": "return"}
        )
        assert_same(unpaused, whole)
    alone = dataclasses.replace(one, alpha=alphas[9])
    alone = td.simulate(problem, alone, episodes=stops[2], checkpoints=stops, **options)
    assert_allclose(alone.weights, whole.weights[9], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("alpha", [0.3, td.sweep([0.3] * 8)])
def test_synchronous_sampling_applies_every_update_from_the_old_weights(alpha, isa):
    cliff = td.problems.cliff_walking(0.9)
    q = np.zeros((48, 4))
    for _ in range(20):
        q += 0.3 * (cliff.rewards + 0.9 * cliff.P @ q.max(axis=1) - q)
    result = td.simulate(cliff, td.QLearning(alpha), 7, sampling="synchronous").resume(20)
    assert_allclose(result.q_values.values.reshape(-1, 48, 4)[-1], q, atol=1e-12)


def test_synchronous_draws_are_independent_and_follow_the_model():
    mrp = TASKS["episodic"][0].with_policy("uniform")
    result = td.simulate(
        mrp, td.TD(1.0), 1, runs=20_000, sampling="synchronous", initial=mrp.values
    )
    errors = result.weights.values - mrp.values
    assert_within_standard_errors(errors, 0)
    assert_within_standard_errors(errors[:, :-1] * errors[:, 1:], 0)
    outcomes = mrp.outcomes
    targets = outcomes.reward + 0.9 * mrp.values[outcomes.next_state] - mrp.values[outcomes.row]
    assert_within_standard_errors(errors**2, outcomes.totals(outcomes.probability * targets**2))
