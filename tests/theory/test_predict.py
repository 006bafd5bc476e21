"""Predictions against published values, exact curves, plain loops and simulation."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import prediction_range
import tdlab as td
from helpers import assert_within_standard_errors, data, random_chain
from tdlab import predict
from tdlab.predict import _flow, _probes, _sums, _walk
from tdlab.schedules import Polynomial, VisitCount

CASES = data("prediction")["problems"]


def problem_of(case):
    ends = {name: case[name] for name in ("start", "terminal")}
    mdp = td.MDP(
        np.array(case["P"]), np.array(case["rewards"]), case["gamma"], order="state-first", **ends
    )
    return td.Problem(mdp.with_policy(case["policy"], case["behavior"]), np.array(case["features"]))


PROBLEMS = {name: problem_of(case) for name, case in CASES.items()}
GARNET = td.problems.garnet(6, 2, 3, 0.8).with_policy("uniform")
TIMES = [0, 1, 10, 100, 1000, 10**4, 10**5, 10**7, 10**12]
RULES = [
    td.TD(0.03, 0.7),
    td.TrueOnlineTD(0.03, 0.7),
    td.NStepTD(0.02, 4),
    td.EmphaticTD(0.002, 0.5),
    td.TDC(0.03, 0.03, 0.6),
    td.TDC(0.03, 0.03, regularization=1),
    td.ReplayTD(0.05, 30, 2),
]
each_problem = pytest.mark.parametrize("name", CASES)


@each_problem
def test_reference_values(name):
    problem = PROBLEMS[name]
    case = CASES[name]
    for lam, expected in case["by_lam"].items():
        learner = td.TD(0.1, float(lam))
        assert_allclose(predict.noise(problem, learner), expected["noise"], rtol=1e-8)
        assert_allclose(predict.covariance(problem, learner), expected["covariance"], rtol=1e-8)
    limit = predict.moments(problem, td.TD(1e-6), [10**12])["mean"][0]
    assert_allclose(
        (limit - problem.fixed_point()) / 1e-6, case["bias_per_unit_alpha_at_lam_0"], rtol=1e-4
    )


@each_problem
@pytest.mark.parametrize("learner", RULES, ids=repr)
def test_each_rules_covariance_and_bias_within_four_standard_errors(name, learner):
    problem = PROBLEMS[name]
    steps = 400_000
    if isinstance(learner, td.TrueOnlineTD) and problem.mrp.is_off_policy:
        problem = td.Problem(td.problems.random_walk(5), td.features.gaussian(5, 3))
    learner = dataclasses.replace(learner, average=True)
    start = predict.mean_path(problem, learner, [10**15])[0].values
    weights = td.simulate(problem, learner, steps, runs=200, initial=start).weights.values
    expected = predict.moments(problem, learner, [steps], initial=start)["mean"][0].values
    assert_within_standard_errors(weights, expected)
    whitened = np.linalg.solve(
        np.linalg.cholesky(predict.covariance(problem, learner)), (weights - expected).T
    )
    assert_within_standard_errors(steps * whitened.T**2, 1)


@each_problem
def test_the_traces_meet_at_their_ends(name):
    problem = PROBLEMS[name]
    whole = predict.noise(problem, td.TD(0.1, 1.0))
    assert_allclose(predict.noise(problem, td.NStepTD(0.1, 300)), whole, rtol=1e-8)
    assert_allclose(predict.noise(problem, td.EmphaticTD(0.1, 1 - 1e-11)), whole, rtol=1e-7)


@each_problem
def test_independent_noise_is_the_updates_mean_square(name):
    problem = PROBLEMS[name]
    outcomes = problem.mrp.outcomes
    x = problem.features
    w = problem.fixed_point()
    later = problem.mrp.gamma * ~outcomes.terminated * (x[outcomes.next_state] @ w)
    updates = x[outcomes.row].T * outcomes.ratio * (outcomes.reward + later - x[outcomes.row] @ w)
    expected = updates * problem.mrp.stationary[outcomes.row] * outcomes.probability @ updates.T
    assert_allclose(predict.noise(problem, td.TD(0.1), "iid"), expected)


@each_problem
@pytest.mark.parametrize("sampling", ["markov", "iid"])
@pytest.mark.parametrize("average", [False, True, td.Tail(700)])
@pytest.mark.parametrize(
    "learner", [td.TD(0.02), td.GTD2(0.01, 0.02), td.TDC(0.02, 0.02, 0, 1)], ids=repr
)
def test_curves_lie_on_the_exact_ones(name, learner, average, sampling):
    arguments = (
        PROBLEMS[name],
        dataclasses.replace(learner, average=average),
        TIMES,
        "fixed_point_error",
    )
    exact = td.exact.learning_curve(*arguments, sampling=sampling)
    ratios = predict.learning_curve(*arguments, sampling=sampling) / exact
    assert_allclose(ratios[:-1], 1, atol=0.03)
    assert_allclose(ratios[-1], 1, atol=0.2)  # an average's bias is only its leading term


@given(
    st.integers(2, 6),
    st.integers(0, 999),
    st.sampled_from(["msve", "dirichlet", "sse_time_average"]),
)
@settings(max_examples=15)
def test_a_noiseless_problem_is_followed_far_down(n, seed, metric):
    mrp = td.MRP(0.8 * random_chain(n, seed) + 0.2 / n, 1, 0.5)
    learner = td.TD(0.02)
    times = 2 ** np.arange(13)
    exact = td.exact.learning_curve(mrp, learner, times, metric)
    counts = exact > 1e-10
    assert_allclose(
        predict.learning_curve(mrp, learner, times, metric)[counts], exact[counts], rtol=0.2
    )


def first_steps(learner):
    """Measured and predicted errors, from the fixed point and one state."""
    problem = PROBLEMS["episodic-off-policy"]
    times = [1, 2, 3, 5, 20, 100]
    problem = td.Problem(problem.mrp.with_start(2), problem.features)
    last = dataclasses.replace(learner, alpha=1e-4, average=False)
    options = {"initial": predict.mean_path(problem, last, [10**15])[0].values}
    result = td.simulate(
        problem, learner, 100, runs=20_000, checkpoints=times, metrics="weight_error", **options
    )
    predicted = predict.learning_curve(problem, learner, times, "weight_error", **options)
    return result["weight_error"], predicted


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        td.TD(1e-4),
        td.TD(1e-4, 0.8),
        td.EmphaticTD(1e-4, 0.5),
        td.NStepTD(1e-4, 4),
    ],
    ids=repr,
)
def test_the_first_steps_within_four_standard_errors(learner, average):
    measured, predicted = first_steps(dataclasses.replace(learner, average=average))
    moved = measured.max("run") > 1e-20
    assert moved.sum() >= 3
    assert_within_standard_errors(measured[:, moved], predicted[moved])
    assert (predicted[~moved] < 1e-20).all()


@pytest.mark.parametrize("sizes", [(3, 1), (8, 8), (50, 2)])
def test_the_first_steps_of_replay_are_within_a_fifth(sizes):
    measured, predicted = first_steps(td.ReplayTD(1e-4, *sizes))
    assert_allclose(measured.mean("run"), predicted, rtol=0.2)


@pytest.mark.parametrize("average", [False, True])
def test_a_delayed_update_takes_the_later_step_size(average):
    """The last checkpoint is past the steps that are followed exactly."""
    measured, predicted = first_steps(td.NStepTD(Polynomial(1e-3, 2, 0.5), 3, average=average))
    assert_within_standard_errors(measured[:, 1:-1], predicted[1:-1])
    assert_allclose(measured[:, -1].mean(), predicted[-1], rtol=0.1)


def test_the_first_steps_of_gtd2_are_refused():
    with pytest.raises(td.AccuracyError, match="depends on the start"):
        first_steps(td.GTD2(1e-4, 1e-4))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_case_is_near_the_measured_curve_or_refused(seed):
    case = prediction_range.random_case(seed)
    try:
        ratios, errors = prediction_range.ratios(case, runs=200)
    except td.AccuracyError:
        assert not case.must_be_given
        return
    assert (np.abs(np.log(ratios)) < np.log(1.2) + 4 * errors).all()


@pytest.mark.parametrize("alpha", [0.7, Polynomial(2, 3, 0.6)])
@pytest.mark.parametrize("average", [False, td.Tail(40)])
def test_the_mean_path_matches_a_loop(alpha, average):
    problem = td.Problem(GARNET, td.features.tile_coding(6, 2, 2))
    path = [np.arange(problem.n_features, dtype=float)]
    for t in range(3000):
        step = alpha if isinstance(alpha, float) else 2 / (3 + t) ** 0.6
        path.append(path[-1] + step * problem.mean_update(path[-1], 0.5))
    times = [3000, 0, 7, 500]
    expected = [np.mean(path[40:t], axis=0) if average and t > 40 else path[t] for t in times]
    found = predict.mean_path(problem, td.TD(alpha, 0.5, average=average), times, path[0])
    assert_allclose(found, expected, atol=1e-10 if isinstance(alpha, float) else 1e-4)


def test_the_replay_floor_matches_the_closed_form():
    learner = td.ReplayTD(0.02, td.sweep([2, 100, 10_000]), td.sweep([1, 16]))
    assert_allclose(
        predict.error_floor(GARNET, learner), td.exact.error_floor(GARNET, learner), rtol=0.06
    )


def test_large_problems_take_other_roads_to_the_same_curve(monkeypatch):
    problem = td.Problem(
        td.problems.garnet(150, 2, 2, 0.8).with_policy("uniform"), td.features.gaussian(150, 6)
    )
    arguments = problem, td.TD(0.01, 0.5), TIMES, "fixed_point_error"
    usual = predict.learning_curve(*arguments)
    monkeypatch.setattr(_probes, "_BUDGET", 0)
    monkeypatch.setattr(_sums, "_LARGEST_DENSE", 0)
    assert sp.issparse(_walk.Walk(problem.mrp, independent=False).links(1.0))
    for widest in 0, 3000:
        monkeypatch.setattr(_sums, "WIDEST_FOR_LU", widest)
        assert_allclose(predict.learning_curve(*arguments), usual, rtol=0.01)


def test_a_large_filter_is_multiplied_in_parts_to_the_same_curve(monkeypatch):
    arguments = GARNET, td.ReplayTD(0.05, 100, 4, average=True), TIMES
    usual = predict.learning_curve(*arguments)
    monkeypatch.setattr(_flow, "_LARGE", 0)
    assert_allclose(predict.learning_curve(*arguments), usual, rtol=1e-8)


def test_q_learning_within_four_standard_errors():
    mdp = td.problems.garnet(4, 2, 3, 0.6, seed=1)
    options = {
        "runs": 400,
        "behavior": "uniform",
        "initial": mdp.optimal_q_values,
        "metrics": "max_error",
    }
    last = td.simulate(mdp, td.QLearning(0.003), 50_000, **options)
    assert_within_standard_errors(
        last.final(), predict.error_floor(mdp, td.QLearning(0.003), "max_error")
    )
    averaged = td.simulate(mdp, td.QLearning(0.003, average=True), 10**6, **options)
    squares = (averaged.weights.values - mdp.optimal_q_values.ravel()) ** 2
    assert_within_standard_errors(
        10**6 * squares, predict.covariance(mdp, td.QLearning(0.1)).diagonal()
    )


def test_a_sweep_has_nan_where_it_is_out_of_range():
    learner = td.TD(td.sweep([0.001, 0.01, 0.9]), td.sweep([0, 0.9]))
    found = predict.learning_curve(GARNET, learner, [10**4])
    assert found.dims == ("alpha", "lam", "step")
    assert found.isnull().any(["lam", "step"]).values.tolist() == [False, False, True]
    assert found[1, 1] == predict.learning_curve(GARNET, td.TD(0.01, 0.9), [10**4])
    assert predict.noise(GARNET, learner).shape == (3, 2, 6, 6)


def test_lstd_is_given_only_once_its_matrix_has_settled():
    with pytest.raises(td.AccuracyError, match="from 10 to 10"):
        predict.learning_curve(GARNET, td.LSTD(), [0, 10, 10**4])
    found = predict.learning_curve(GARNET, td.LSTD(), [0, 10, 10**4], partial=True)
    assert found.isnull().values.tolist() == [False, True, False]
    assert_within_standard_errors(td.simulate(GARNET, td.LSTD(), 10**4, runs=500).final(), found[2])


@pytest.mark.parametrize(
    ("problem", "learner", "cause"),
    [
        (td.problems.two_clusters(coupling=1e-4), td.TD(0.1), "outside the range"),
        (td.problems.baird(), td.TD(1e-5, 0.9), "infinite variance"),
        (td.problems.baird(), td.EmphaticTD(1e-5), "infinite variance"),
        (td.problems.baird(), td.TD(0.01), "outside the range"),
        (td.Problem(td.problems.cycle(5, 1, 0), td.features.gaussian(5, 2)), td.TD(0.01), "cycles"),
        (GARNET, td.TD(0.01, radius=1), "radius"),
        (GARNET, td.TD(VisitCount()), "path"),
        (GARNET, td.TD(0.01, 0.5, trace="replacing"), "replacing"),
        (GARNET, td.ReplayTD(0.01, 9, 2, scheme="combined"), "uniform"),
        (GARNET, td.DifferentialTD(0.01, 1), "linear rule"),
        (
            td.MRP([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], [0, 1, 2], 0.9, start=0),
            td.TD(0.01),
            "closed class",
        ),
        (td.problems.cycle(3000), td.TD(0.01), "size limit"),
    ],
)
def test_what_is_out_of_reach_is_refused(problem, learner, cause):
    with pytest.raises(ValueError, match=cause):
        predict.learning_curve(problem, learner, [10**8], "fixed_point_error", initial=1)


@pytest.mark.parametrize("bias", [1.0, 0.99, 0.9])
@pytest.mark.parametrize("average", [False, True, td.Tail(1000)])
def test_a_cycles_noise_is_right_or_left_out(bias, average):
    problem = td.Problem(td.problems.cycle(4, bias, 0), [[1, 0], [0.5, 0.5], [0, 1], [-0.3, 0.2]])
    times = [3, 101, 1003, 1101, 10**5, 10**7]
    arguments = problem, td.TD(0.002, average=average), times, "mspbe", problem.fixed_point()
    ratios = predict.learning_curve(*arguments, partial=True) / td.exact.learning_curve(*arguments)
    assert not (np.abs(np.log(ratios)) > np.log(1.3)).any()
    assert bias == 1 or np.isfinite(ratios[-1])


def test_floors_that_do_not_exist():
    assert predict.error_floor(td.problems.baird(), td.TD(0.001)) == np.inf
    with pytest.raises(td.AssumptionError, match="above 0"):
        predict.error_floor(GARNET, td.GTD2(0.01, 0.0))


def test_q_learning_needs_clear_gaps():
    with pytest.raises(td.AssumptionError, match="one optimal action"):
        predict.covariance(td.problems.cliff_walking(), td.QLearning(0.1))
    close = td.MDP(np.full((2, 2, 2), 0.5), [[0, 1e-3], [5, 5.001]], 0.9, order="state-first")
    with pytest.raises(td.AccuracyError, match="gaps"):
        predict.error_floor(close, td.QLearning(0.01), "max_error")


def with_a_rare_reward(chance):
    P = np.full((3, 3), 1 / 3)
    P[0] = 0.5 - chance, 0.5, chance
    return td.MRP(P, np.eye(3, k=2), gamma=0.5)


@pytest.mark.parametrize("chance", [1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("learner", [td.TD(0.015), td.TD(0.015, 0.5, average=True)])
def test_a_root_under_rare_rewards_is_within_a_fifth_or_left_out(chance, learner):
    mrp = with_a_rare_reward(chance)
    times = [100, 1000, 10_000, 30_000]
    predicted = predict.learning_curve(mrp, learner, times, "rmsve", partial=True).values
    result = td.simulate(mrp, learner, times[-1], runs=4000, metrics="rmsve", checkpoints=times)
    is_given = np.isfinite(predicted)
    assert is_given.all() == (chance == 1e-2)
    assert_allclose(result["rmsve"].mean("run")[is_given], predicted[is_given], rtol=0.2)


def test_rare_rewards_leave_only_the_floor_of_a_square():
    mrp = with_a_rare_reward(1e-5)
    floor = td.exact.error_floor(mrp, td.TD(0.015))
    assert predict.error_floor(mrp, td.TD(0.015)) == pytest.approx(floor, rel=0.05)
    for metric in ("rmsve", "max_error"):
        with pytest.raises(td.AccuracyError, match="rare lumps"):
            predict.error_floor(mrp, td.TD(0.015), metric)
