import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tdlab as td
from helpers import assert_within_standard_errors, random_chain
from tdlab.exact import _evolution, error_floor, learning_curve, moments

GARNET = td.problems.garnet(6, 2, 3, 0.8).with_policy("uniform")
PROBLEMS = {
    "tabular": GARNET,
    "linear": td.Problem(GARNET, td.features.gaussian(6, 3)),
    "dependent features": td.Problem(GARNET, td.features.tile_coding(6, 2, 2)),
    "periodic episodes": td.problems.random_walk(7),
    "off-policy episodes": td.problems.collision(),
}


@pytest.mark.parametrize("average", [False, True])
def test_every_path_enumerated(average):
    P = random_chain(3)
    rewards = np.arange(9.0).reshape(3, 3)
    phi = td.features.gaussian(3, 2)
    problem = td.Problem(td.MRP(P, rewards, 0.7), phi)
    first = np.array([1.0, -2])
    chances = []
    ends = []
    for path in itertools.product(range(3), repeat=5):
        steps = list(itertools.pairwise((1, *path)))
        iterates = [first]
        for s, t in steps:
            w = iterates[-1]
            iterates.append(w + 0.4 * (rewards[s, t] + (0.7 * phi[t] - phi[s]) @ w) * phi[s])
        chances.append(np.prod([P[step] for step in steps]))
        ends.append(np.mean(iterates[:-1], axis=0) if average else iterates[-1])
    found = moments(problem, td.TD(0.4, average=average), [5], "dirichlet", first, start=1).isel(
        step=0
    )
    mean = np.array(chances) @ ends
    assert_allclose(found["mean"], mean)
    assert_allclose(found["error"], problem.error("dirichlet", ends) @ chances)
    assert_allclose(found["variance"], found["error"] - problem.error("dirichlet", mean))


@pytest.mark.parametrize("sampling", ["markov", "iid"])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_simulator_agrees_within_four_standard_errors(name, average, sampling):
    learner = td.TD(0.05, average=average)
    steps = [0, 10, 300, 5000]
    options = {"initial": 0.5, "sampling": sampling}
    result = td.simulate(PROBLEMS[name], learner, 5000, runs=2000, checkpoints=steps, **options)
    assert_within_standard_errors(
        result["msve"], learning_curve(PROBLEMS[name], learner, steps, **options)
    )


def test_decaying_steps_and_the_time_average_agree_too():
    learner = td.TD(td.schedules.Polynomial(2, 5, 0.7))
    steps = [0, 50, 1500]
    result = td.simulate(
        GARNET,
        learner,
        1500,
        runs=1000,
        checkpoints=steps,
        start=2,
        metrics=["sse", "sse_time_average"],
    )
    for metric in result.metrics:
        assert_within_standard_errors(
            result[metric], learning_curve(GARNET, learner, steps, metric, start=2)
        )


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", [*PROBLEMS, "unstable"])
def test_leaps_match_single_steps(name, average, monkeypatch):
    arguments = (
        PROBLEMS.get(name, td.problems.baird()),
        td.TD(0.01, average=average),
        [257, 1001, 4000],
    )
    leaps = learning_curve(*arguments, initial=1)
    monkeypatch.setattr(_evolution, "NEAR", 4000)
    assert_allclose(leaps, learning_curve(*arguments, initial=1), rtol=1e-6)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_floor_is_the_curves_limit(name, average):
    learner = td.TD(0.1, average=average)
    far = learning_curve(PROBLEMS[name], learner, [10**15, 10**15 + 1])
    assert_allclose(far.mean(), error_floor(PROBLEMS[name], learner), rtol=1e-6)


def test_the_floor_of_one_state_in_closed_form():
    coin = td.MDP(np.ones((1, 2, 1)), [[1, -1]], 0.5).with_policy("uniform")
    alphas = np.array([0.1, 3.9])
    assert_allclose(
        error_floor(coin, td.TD(td.sweep(alphas))), alphas**2 / (1 - (1 - alphas / 2) ** 2)
    )
    assert error_floor(coin, td.TD(4.1)) == np.inf


def test_a_stable_mean_can_diverge_in_mean_square():
    assert np.abs(np.linalg.eigvals(td.replay.system_matrix(GARNET, 2.5))).max() < 1
    assert (
        error_floor(GARNET, td.TD(2.5))
        == learning_curve(GARNET, td.TD(2.5), [10**9]).item()
        == np.inf
    )


@pytest.mark.parametrize(("size", "batch"), [(10, 1), (300, 16), (3000, 4)])
def test_the_replay_floor_is_a_marked_approximation(size, batch):
    learner = td.ReplayTD(0.05, size, batch)
    floor = error_floor(GARNET, learner)
    result = td.simulate(GARNET, learner, 10_000, runs=3000, initial=GARNET.values)
    assert_within_standard_errors(result["msve"][:, -1], floor)
    assert "approximation" in repr(floor)
    assert error_floor(GARNET, td.ReplayTD(0.5, 1, 1)) == error_floor(GARNET, td.TD(0.5))


@pytest.mark.parametrize(
    ("problem", "learner", "metric", "cause"),
    [
        (GARNET, td.TD(0.1, 0.5), "msve", "mean_path"),
        (GARNET, td.TD(0.1, radius=5), "msve", "projection"),
        (GARNET, td.EmphaticTD(0.1), "msve", "EmphaticTD"),
        (GARNET, td.TD(0.1), "rmsve", "root"),
        (td.problems.cycle(200), td.TD(0.1), "msve", "size limit"),
    ],
)
def test_what_is_out_of_reach_is_refused(problem, learner, metric, cause):
    with pytest.raises(ValueError, match=cause):
        learning_curve(problem, learner, [10], metric)


SLOW = {
    "one tiny feature": (td.Problem(GARNET, td.features.gaussian(6, 2) * [1, 1e-9]), 0.1),
    "one small feature": (td.Problem(GARNET, td.features.gaussian(6, 2) * [1, 1e-3]), 0.1),
    "tiny features, huge steps": (td.Problem(GARNET, td.features.gaussian(6, 2) * 1e-9), 1e17),
    "a rare state": (td.MRP([[1, 1e-20], [0.5, 0.5]], [1, 0], 0.9), 0.001),
    "weak coupling": (td.problems.two_clusters(4, 1e-13), 0.01),
    "gamma next to 1": (td.problems.cycle(4, gamma=1 - 1e-12), 0.01),
}


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", SLOW)
def test_rates_of_very_different_sizes(name, average, monkeypatch):
    (problem, alpha) = SLOW[name]
    steps = [1000, 5000]
    leaps = learning_curve(problem, td.TD(alpha, average=average), steps)
    monkeypatch.setattr(_evolution, "NEAR", 5000)
    assert_allclose(leaps, learning_curve(problem, td.TD(alpha, average=average), steps), rtol=1e-6)


def test_a_floor_too_slow_to_find_is_not_called_divergence():
    with pytest.raises(td.AccuracyError, match="learning_curve"):
        error_floor(SLOW["a rare state"][0], td.TD(0.1))


@pytest.mark.parametrize("coupling", [1e-2, 1e-3, 1e-4])
def test_the_replay_floor_is_near_the_truth_or_refuses(coupling):
    mrp = td.problems.two_clusters(coupling=coupling)
    given = 0
    for alpha, size in itertools.product([0.002, 0.1, 1], [10, 1000, 200_000]):
        try:
            floor = error_floor(mrp, learner := td.ReplayTD(alpha, size, 16))
        except td.AccuracyError:
            continue
        given += 1
        errors = td.simulate(mrp, learner, 300_000, runs=60, initial=mrp.values).final()
        # A quarter, and four standard errors.
        assert abs(errors.mean() - floor) < 0.25 * floor + 4 * errors.std() / 60**0.5
    assert 0 < given < 9
    with pytest.raises(td.AccuracyError, match="outside its range"):
        error_floor(mrp, td.ReplayTD(0.1, 100, 64))


RULES = [
    td.GTD2(0.1, 0.2),
    td.TDC(0.1, 0.05, average=True),
    td.TDC(0.1, 0.1, regularization=1, average=td.Tail(100)),
    td.TDC(td.schedules.Polynomial(1, 20, 0.9), td.schedules.Polynomial(1, 20, 0.6)),
    td.TD(0.1, average=td.Tail(1500)),
    td.DifferentialTD(0.1, 0.5),
    td.DifferentialTD(0.1, 2.0, average=True),
]


@pytest.mark.parametrize("learner", RULES, ids=repr)
@pytest.mark.parametrize("name", ["tabular", "linear", "off-policy episodes"])
def test_the_other_rules_agree_within_four_standard_errors(name, learner):
    problem = PROBLEMS[name]
    steps = [0, 10, 300, 3000]
    if isinstance(learner, td.DifferentialTD) and "episodes" in name:
        problem = td.problems.garnet(5, 2, 3).with_policy(np.tile([0.7, 0.3], (5, 1)), "uniform")
    result = td.simulate(problem, learner, 3000, runs=2000, checkpoints=steps, initial=0.5)
    assert_within_standard_errors(
        result["msve"], learning_curve(problem, learner, steps, initial=0.5)
    )


@pytest.mark.parametrize("learner", [x for x in RULES if isinstance(x.alpha, float)], ids=repr)
def test_the_other_rules_leap_as_they_step(learner, monkeypatch):
    leaps = learning_curve(PROBLEMS["linear"], learner, [1200, 1501, 4000])
    monkeypatch.setattr(_evolution, "NEAR", 4000)
    assert_allclose(
        leaps, learning_curve(PROBLEMS["linear"], learner, [1200, 1501, 4000]), rtol=1e-6
    )


@pytest.mark.parametrize("features", [None, np.array([[1, 0, 1], [1, 1, 0], [0.5, -1, 0]])])
@pytest.mark.parametrize("average", [False, True])
def test_a_transient_start(features, average):
    P = [[0.9, 0.1, 0], [0, 0.5, 0.5], [0, 0.7, 0.3]]
    problem = td.Problem(td.MRP(P, [3, 0, 1], 0.8, start=0), features)
    learner = td.TD(0.1, average=average)
    steps = [3, 30, 5000]
    result = td.simulate(problem, learner, 5000, runs=4000, checkpoints=steps, metrics="sse")
    found = learning_curve(problem, learner, [*steps, 10**7, 10**8], "sse")
    assert_within_standard_errors(result["sse"], found[:3])
    assert_allclose(found[3:], error_floor(problem, learner, "sse"), rtol=1e-4)


@pytest.mark.parametrize(
    "learner", [td.TD(0.005), td.TDC(0.005, 0.01), td.DifferentialTD(0.005, 1)], ids=repr
)
@pytest.mark.parametrize("width", [0.2, 0.4])
def test_nearly_dependent_features_with_a_huge_fixed_point(learner, width):
    mrp = td.MRP(td.problems.cycle(20).P, np.random.default_rng(0).normal(size=20), 0.9)
    problem = td.Problem(mrp, td.features.radial(20, 10, width))
    steps = [0, 100, 10_000]
    result = td.simulate(problem, learner, 10_000, runs=400, checkpoints=steps)
    found = learning_curve(problem, learner, steps)
    assert_allclose(found[0], result["msve"][0, 0], rtol=1e-6)
    assert_within_standard_errors(result["msve"][:, 1:], found[1:])


def test_weights_that_never_move_are_not_followed_into_rounding():
    assert_allclose(*learning_curve(GARNET, td.TD(0.0), [0, 10**10]), rtol=1e-6)
    with pytest.raises(td.AccuracyError, match="rounding"):
        learning_curve(GARNET, td.TD(0.0), [10**17])


@pytest.mark.parametrize(("seed", "alpha"), [(392, 0.1), (481, 0.005)])
@pytest.mark.parametrize("average", [False, True])
def test_ill_conditioned_small_problems_reach_any_horizon(seed, alpha, average):
    features = np.random.default_rng(seed).normal(size=(3, 3))
    features[:, 2] = features[:, 1] + 0.01 * features[:, 2]
    problem = td.Problem(td.MRP(random_chain(3, seed), [1, 0, 2], 0.999), features)
    learner = td.TD(alpha / 10, average=average)
    steps = [10**6, 10**9, 10**12]
    predicted = td.predict.learning_curve(problem, learner, steps)
    assert_allclose(learning_curve(problem, learner, steps), predicted, rtol=0.05)


def test_one_state_by_episode_in_closed_form():
    """Each episode is one step, which pays a fair coin."""
    coin = td.MDP(
        np.tile([0, 1.0], (2, 2, 1)),
        [[1, -1], [0, 0]],
        1,
        order="state-first",
        start=0,
        terminal=[1],
    )
    episodes = np.array([0, 1, 7, 10**9])
    kept = 0.81**episodes
    found = learning_curve(coin.with_policy("uniform"), td.TD(0.1), initial=2, episodes=episodes)
    assert_allclose(found, 4 * kept + (1 - kept) / 19)


@pytest.mark.parametrize("learner", [td.TD(0.1), td.TDC(0.05, 0.1, regularization=1)], ids=repr)
@pytest.mark.parametrize("name", ["periodic episodes", "off-policy episodes"])
def test_a_results_episodes_are_read_as_episodes(name, learner):
    walk = PROBLEMS[name]
    curve = td.simulate(walk, learner, episodes=300, runs=3000, initial=0.5)["msve"]
    found = learning_curve(walk, learner, curve.episode, initial=0.5)
    assert found.dims == ("episode",)
    assert_within_standard_errors(curve, found)
    with pytest.raises(ValueError, match="counts episodes"):
        td.predict.learning_curve(walk, learner, curve.episode)
    with pytest.raises(ValueError, match="counts episodes"):
        td.simulate(walk, learner, 99, checkpoints=curve.episode)
