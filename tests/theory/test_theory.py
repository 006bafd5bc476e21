"""Both papers' results, against 60-digit reference values and against their own statements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tdlab as td
from helpers import assert_within_standard_errors, data, random_chain
from tdlab import bounds
from tdlab.schedules import InverseSqrtHorizon

THEORY = data("theory")
T, LAM, REPLAY = (THEORY["params"][key] for key in ("T", "lam", "replay"))
LEARNER = td.ReplayTD(REPLAY["alpha"], REPLAY["N"], REPLAY["L"])
everywhere = pytest.mark.parametrize("name", THEORY["problems"])
tabular = pytest.mark.parametrize("name", ["chain3", "mdp5"])


def load(name):
    given = THEORY["problems"][name]["inputs"]
    values = THEORY["problems"][name]["values"]
    mrp = td.MDP(given["P"], given["r"], given["gamma"]).with_policy(given["policy"])
    return td.Problem(mrp, given["Phi"]), given, values


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


def same_terms(bound, expected, total="total"):
    assert set(bound.terms) == set(expected) - {"total", "sqrt_of_part1_total"}
    for term, value in bound.terms.items():
        close(value, expected[term])
    close(bound.total, expected[total])


@everywhere
def test_chain_analysis(name):
    problem, _, values = load(name)
    chain = problem.mrp.chain
    mixing = values["mixing"]
    close(problem.mrp.values, values["V"])
    close(chain.stationary, values["stationary"])
    close(chain.relaxation_time, values["r_P"])
    close(chain.distance(range(len(mixing["d"]))), mixing["d"])
    close(chain.pairs.distance(range(len(mixing["d_pair"]))), mixing["d_pair"])
    times = chain.mixing_time(), chain.pairs.mixing_time(), chain.mixing_time(mixing["eps"])
    assert times == (mixing["t1_quarter"], mixing["t2_quarter"], mixing["tau_eps"])


@everywhere
def test_splitting_values(name):
    problem, given, values = load(name)
    plain = problem.splitting()
    traced = problem.splitting(LAM)
    at = values["at_theta"]
    theta = given["theta"]
    close([plain.matrix, traced.matrix], [values["A"], values["A_lambda"]])
    close([plain.center, traced.center], [values["theta_star"], values["theta_star_lambda"]])
    close([plain.quadratic(theta), traced.quadratic(theta)], [at["f"], at["f_lambda"]])
    close([problem.mean_update(theta), problem.mean_update(theta, LAM)], [at["g_bar"], at["x_bar"]])
    close(plain.gradient(theta), at["grad_f"])
    close(
        [problem.error(m, theta) for m in ("fixed_point_error", "dirichlet")],
        [at["D_norm_sq"], at["dirichlet_sq"]],
    )


@given(
    st.integers(3, 9), st.integers(0, 999), st.sampled_from([0, 0.3, 0.9, 1]), st.floats(0, 0.99)
)
def test_splitting_theorems_without_reversibility(n, seed, lam, gamma):
    rng = np.random.default_rng(seed)
    problem = td.Problem(
        td.MRP(random_chain(n, seed), rng.normal(size=n), gamma), rng.normal(size=(n, 2))
    )
    splitting = problem.splitting(lam)
    (a, b) = rng.normal(size=(2, 2))
    assert not problem.mrp.chain.is_reversible
    # The quadratic's matrix, read off the series of norms alone.
    f0, f1, both = (splitting.series(splitting.center + e) for e in ([1, 0], [0, 1], [1, 1]))
    S = np.array([[f0, (both - f0 - f1) / 2], [(both - f0 - f1) / 2, f1]])
    assert td.splitting.is_splitting(splitting.matrix, S, 1e-8)
    assert not td.splitting.is_splitting(1.01 * splitting.matrix, S)
    assert_allclose(
        (splitting.center - a) @ problem.mean_update(a, lam), splitting.series(a)
    )  # Corollary 1
    inner = (a - b) @ (splitting.direction(a) - splitting.direction(b))
    assert_allclose(
        inner, (a - b) @ (splitting.gradient(a) - splitting.gradient(b)) / 2
    )  # Proposition 1


def test_mean_path_and_gradient_descent():
    problem, given, values = load("mdp5_features")
    splitting = problem.splitting()
    first = np.array(given["theta"])
    path = splitting.mean_path(0.5, 600, first)
    descent = splitting.gradient_descent(0.5, 600, first)
    close(path[1], first + 0.5 * np.array(values["at_theta"]["g_bar"]))
    close(descent[1], first - 0.25 * np.array(values["at_theta"]["grad_f"]))
    close([path[-1], descent[-1]], [values["theta_star"]] * 2)


@everywhere
def test_corollaries(name):
    problem, given, values = load(name)
    paper = values["splitting_paper"]
    radius = given["radius"]
    first = given["theta0"]
    learner = td.TD(T**-0.5, radius=radius)
    same_terms(bounds.projected_td(problem, learner, T, first), paper["cor2"])
    same_terms(
        bounds.projected_td(problem, td.TD(InverseSqrtHorizon(), LAM, radius), T, first),
        paper["cor4"],
    )
    close(
        [f(problem, learner, T, first).total for f in (bounds.d_norm, bounds.dirichlet)],
        [paper["eq16"], paper["eq17"]],
    )
    third = bounds.mean_adjusted(problem, td.MeanAdjustedTD(T**-0.5, radius), T, first)
    expected = paper["cor3_explicit"]
    close([third.total, third.terms["mean"]], [expected["total"], expected["mean_term"]])
    close(
        np.sqrt([third.terms["approximation"], third.terms["td"]]),
        [expected["approx_perp"], expected["td_perp"]],
    )


@everywhere
def test_bhandari(name):
    problem, given, values = load(name)
    radius = given["radius"]
    first = given["theta0"]
    expected = values["bhandari"]
    constant = td.TD(THEORY["params"]["alpha_brs_b"], radius=radius)
    same_terms(bounds.bhandari_constant(problem, constant, T, first), expected["thm3b"])
    decaying = td.TD(bounds.bhandari_schedule(problem), radius=radius)
    close(bounds.bhandari_decaying(problem, decaying, T, first).total, expected["thm3c"])


@pytest.mark.parametrize("steps", [1, 2, 30])
def test_the_mean_rewards_variance(steps):
    mrp = load("mdp5")[0].mrp
    rates = td.simulate(mrp, td.MeanAdjustedTD(0.1, 9), steps, runs=20_000, metrics=()).data[
        "reward_rate"
    ]
    squares = (rates - mrp.stationary @ mrp.expected_rewards) ** 2
    assert_within_standard_errors(squares, bounds.mean_reward_variance(mrp, steps))


@tabular
@pytest.mark.parametrize("form", ["printed", "corrected"])
@pytest.mark.parametrize("part", [1, 2])
def test_replay_theorems(name, form, part):
    problem, given, values = load(name)
    total = "sqrt_of_part1_total" if (form, part) == ("corrected", 2) else "total"
    for function, number, steps in (
        (bounds.replay_average, 5, T),
        (bounds.replay_final, 6, REPLAY["k"]),
    ):
        bound = function(problem, LEARNER, steps, given["theta0"], form=form, part=part)
        same_terms(bound, values["replay_paper"][f"thm3_{number}_part{part}"][form], total)
        close(bound.trivial**part, values["replay_paper"]["trivial"])
        assert bound.vacuous
        assert "vacuous" in repr(bound)


@tabular
def test_replay_lemmas_and_the_direct_bound(name):
    problem, given, values = load(name)
    paper = values["replay_paper"]
    lemmas = td.replay.lemmas(problem, LEARNER)
    moments = {at: [paper[f"lemma3_{k}"][at] for k in (3, 4)] for at in ("stationary", "at_d_tv")}
    close(
        lemmas, [paper["lemma3_1"], paper["rho"], paper["lemma3_2_M_bound"], *moments["stationary"]]
    )
    close(td.replay.lemmas(problem, LEARNER, REPLAY["d_tv"])[3:], moments["at_d_tv"])
    close(np.linalg.norm(td.replay.system_matrix(problem, LEARNER.alpha), np.inf), paper["rho"])
    close(
        np.linalg.norm(td.replay.lyapunov_matrix(problem, LEARNER.alpha), 2),
        paper["lemma3_2_M_norm"],
    )
    close(
        bounds.replay_direct(problem, LEARNER, REPLAY["k"], given["theta0"]).total,
        paper["direct"]["final_mse"],
    )


def test_printed_theorem_3_6_is_false():
    mrp = td.MRP(np.full((2, 2), 0.5), [1, 1], 0.1)
    learner = td.ReplayTD(0.9, 1e10, 1e10)
    printed, corrected = (
        bounds.replay_final(mrp, learner, 0, form=f).total for f in ("printed", "corrected")
    )
    assert printed == pytest.approx(1.80, abs=0.01)
    assert printed < mrp.values @ mrp.values < corrected


def test_printed_theorem_3_5_is_false():
    mrp = td.MRP([[0.99, 0.01]] * 2, [1, 1], 0.1)
    learner = td.ReplayTD(1e-6, 1e22, 1e22)
    first = np.array([1, -1]) / 0.9
    steps = 10**9
    printed, corrected = (
        bounds.replay_average(mrp, learner, steps, first, form=f).total
        for f in ("printed", "corrected")
    )
    # The mean path alone, a lower bound: sum_k |A^k e|^2 = e'Me - (A^T e)'M(A^T e).
    M = td.replay.lyapunov_matrix(mrp, 1e-6)
    error = first - mrp.values
    left = np.linalg.matrix_power(td.replay.system_matrix(mrp, 1e-6), steps) @ error
    at_least = (error @ M @ error - left @ M @ left) / steps
    assert [printed, at_least] == pytest.approx([0.023, 0.247], abs=0.001)
    assert at_least < corrected


def test_the_noise_and_its_parts():
    mrp = load("chain3")[0].mrp
    single = td.replay.noise(mrp, td.ReplayTD(0.1, 1, 1), [0], runs=3)
    log = td.sample(mrp, 2, run=2)
    expected = np.eye(3)[log.state[1]] * log.reward[1] - mrp.stationary * mrp.expected_rewards
    assert_allclose(single["buffer"][2, 0], np.linalg.norm(expected))
    assert_allclose(single["batch"], 0, atol=1e-14)
    # Given the buffer the batch is unbiased, so the two parts are orthogonal in mean square.
    squares = td.replay.noise(mrp, td.ReplayTD(0.1, 20, 8), [5, 50], runs=400) ** 2
    assert_within_standard_errors(squares["total"] - squares["batch"] - squares["buffer"], 0)


def test_bounds_are_labelled_like_results():
    problem = load("chain3")[0]
    bound = bounds.replay_final(
        problem, td.ReplayTD(0.1, td.sweep([10, 1e22]), td.sweep([1, 32])), [0, 500]
    )
    assert bound.terms["E1"].dims == bound.vacuous.dims == ("buffer_size", "batch_size", "step")
    close(bound.total[0, 1, 1], bounds.replay_final(problem, td.ReplayTD(0.1, 10, 32), 500).total)
    assert "batch_size" in repr(bound)


GOOD = td.MRP(random_chain(3), [1, 0, 0], 0.5)
PROJECTED = td.TD(0.1, radius=9)
VIOLATIONS = {
    "aperiodic": lambda: bounds.replay_final(td.MRP([[0, 1], [1, 0]], [1, 0], 0.5), LEARNER, 9),
    "irreducible": lambda: bounds.replay_final(td.MRP([[0, 1], [0, 1]], [1, 0], 0.5), LEARNER, 9),
    "tabular": lambda: bounds.replay_final(td.Problem(GOOD, np.eye(3)), LEARNER, 9),
    "alpha below 1": lambda: bounds.replay_final(GOOD, td.ReplayTD(1, 9, 9), 9),
    "initial values": lambda: bounds.replay_final(GOOD, LEARNER, 9, initial=2.001),
    "stationary": lambda: bounds.replay_direct(GOOD, LEARNER, 9, start=0),
    "buffer_size above": lambda: bounds.replay_average(GOOD, td.ReplayTD(0.1, 1, 1), 9),
    "Markov sampling": lambda: bounds.replay_average(GOOD, LEARNER, 9, sampling="iid"),
    "on-policy": lambda: bounds.projected_td(td.problems.baird(), PROJECTED, 100),
    "episodic": lambda: bounds.projected_td(td.problems.random_walk(), PROJECTED, 100),
    "1/sqrt": lambda: bounds.projected_td(GOOD, PROJECTED, [100, 400]),
    "projection": lambda: bounds.projected_td(GOOD, td.TD(0.1), 100),
    "inside the ball": lambda: bounds.projected_td(GOOD, td.TD(0.1, radius=0.1), 100),
    "norm at most 1": lambda: bounds.projected_td(td.Problem(GOOD, 2 * np.eye(3)), PROJECTED, 100),
    "full column rank": lambda: bounds.projected_td(
        td.Problem(GOOD, np.full((3, 2), 0.5)), PROJECTED, 100
    ),
}


@pytest.mark.parametrize("assumption", VIOLATIONS)
def test_a_violated_assumption_is_named(assumption):
    with pytest.raises(td.AssumptionError, match=assumption):
        VIOLATIONS[assumption]()


def test_the_least_amount_for_a_target():
    learner = td.TD(InverseSqrtHorizon(), radius=2)
    horizons = np.arange(1, 3000)
    totals = bounds.projected_td(GOOD, learner, horizons).total.values
    for target in (15, 25, 40):
        assert (
            bounds.least("steps", target, bounds.projected_td, GOOD, learner)
            == horizons[totals <= target][0]
        )
    for by, options in (bounds.replay_direct, {"steps": 10**6}), (td.exact.error_floor, {}):
        batch = bounds.least("batch_size", 1e-4, by, GOOD, td.ReplayTD(0.5, 10**14, 1), **options)
        errors = by(GOOD, td.ReplayTD(0.5, 10**14, td.sweep([batch - 1, batch])), **options)
        assert (getattr(errors, "total", errors) <= 1e-4).values.tolist() == [False, True]
    with pytest.raises(ValueError, match="no steps reaches"):
        bounds.least("steps", 1e-3, bounds.replay_final, GOOD, LEARNER)


SHIFTED = td.Problem(td.MRP(np.full((4, 4), 0.25), np.ones(4), 0.9), [[1], [-1], [1], [-1]])
ON_TD = [
    bounds.projected_td,
    bounds.d_norm,
    bounds.dirichlet,
    bounds.bhandari_constant,
    bounds.bhandari_decaying,
]
ON_REPLAY = [bounds.replay_average, bounds.replay_final, bounds.replay_direct]


@pytest.mark.parametrize("bound", [*ON_TD, *ON_REPLAY, bounds.mean_adjusted])
def test_every_bound_refuses_the_learners_that_it_is_not_about(bound):
    others = [
        td.TDC(0.1, 0.1, radius=20),
        td.EmphaticTD(0.1, radius=20),
        td.TD(0.1, radius=20, average=td.Tail(5)),
        td.ReplayTD(0.1, 99, 9, average=td.Tail(5)),
    ]
    others += [td.MeanAdjustedTD(0.1, 20)] * (bound is not bounds.mean_adjusted)
    others += [td.TD(0.1, radius=20)] * (bound not in ON_TD)
    for learner in others:
        with pytest.raises(td.AssumptionError, match=r"the learner is|tail average"):
            bound(SHIFTED.mrp if bound in ON_REPLAY else SHIFTED, learner, 100)
