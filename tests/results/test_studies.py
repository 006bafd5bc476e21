"""Tied sweeps, many problems, comparisons, histories and summaries."""

import concurrent.futures
import dataclasses

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from test_conformance import LEARNERS, TASKS, vary

import tdlab as td
from helpers import assert_same
from tdlab._evaluation.metrics import AT_WEIGHTS
from tdlab._results.statistics import interval
from tdlab.schedules import Polynomial, VisitCount

MRP = td.problems.cycle(6)
ALPHA = td.sweep([0.01, 0.02, 0.04])
COLLISIONS = [td.problems.collision(seed) for seed in range(4)]


def test_one_sweep_is_one_dimension_and_products_keep_their_own_values():
    tied = td.simulate(MRP, td.TDC(ALPHA, ALPHA, regularization=1), 200)
    assert tied.weights.dims == ("alpha", "run", "feature")
    assert tied.sel(alpha=0.02).learner == td.TDC(0.02, 0.02, regularization=1)
    eta = td.sweep([1, 4], name="eta")
    derived = td.simulate(MRP, td.TDC(ALPHA, np.float64(2) * ALPHA / eta, 0.5 / eta), 200)
    assert derived.experiment.axes == {"alpha": [0.01, 0.02, 0.04], "eta": [1, 4]}
    single = td.simulate(MRP, td.TDC(0.04, 0.02, 0.125), 200)
    assert_allclose(derived.weights.sel(alpha=0.04, eta=4), single.weights, rtol=1e-11)
    with pytest.raises(ValueError, match="'eta', which is taken"):
        td.simulate(MRP, td.TDC(eta, td.sweep([1], name="eta")), 5)


@pytest.mark.parametrize("beta", [Polynomial(0.5, 3, 0.6), VisitCount(0.5, 3, 0.6)])
def test_a_schedule_for_beta(beta, isa):
    log = td.sample(MRP, 700)
    (w, h, visits) = np.zeros((3, 6))
    for t, (s, r, after) in enumerate(zip(log.state, log.reward, log.next_state, strict=True)):
        delta = r + 0.9 * w[after] - w[s]
        expected = h[s]
        alpha = 1 / (9 + t)
        w[s] += alpha * delta
        w[after] -= alpha * 0.9 * expected
        h[s] += 0.5 / (3 + (visits[s] if type(beta) is VisitCount else t)) ** 0.6 * (delta - h[s])
        visits[s] += 1
    learner = td.TDC(Polynomial(1, 9), beta * td.sweep([0.5, 1, 2]))
    result = td.simulate(MRP, learner, 700, record="helper").sel(beta_scale=1)
    assert_allclose([result.weights[0], result.history("helper")[0, -1]], [w, h], rtol=1e-10)


def test_a_step_size_of_zero_learns_nothing():
    result = td.simulate(MRP, td.TD(td.sweep([0, 0.1]), 0.5), 99, initial=2)
    assert (result.weights == 2).all("feature").values.ravel().tolist() == [True, False]


@pytest.mark.parametrize("learner", [td.TD(ALPHA, 0.5), td.LSTD(), td.ReplayTD(ALPHA, 9, 400)])
def test_run_i_uses_problem_i(learner):
    garnets = [td.problems.garnet(8, 2, 2 + i, seed=i).with_policy("uniform") for i in range(3)]
    bases = td.features.polynomial(8, 5), td.features.gaussian(8, 6), np.eye(8, 6)
    problems = [COLLISIONS[0], *map(td.Problem, garnets, bases)]
    result = td.simulate(td.per_run(problems), learner, 150).resume(300)
    for run, problem in enumerate(problems):
        alone = td.simulate(problem, learner, 300, runs=4)
        assert_allclose(result.values.sel(run=run), alone.values.sel(run=run), rtol=1e-10)
        assert_allclose(result.final().sel(run=run), alone.final().sel(run=run), rtol=1e-10)


def test_problems_as_a_dimension():
    problems = {gamma: td.problems.cycle(6, gamma=gamma) for gamma in (0.5, 0.9)}
    result = td.simulate(td.sweep(problems, name="gamma"), td.TD(ALPHA), 300, runs=2)
    assert result["msve"].dims == ("gamma", "alpha", "run", "step")
    for gamma, problem in problems.items():
        assert_same(
            result.sel(gamma=gamma).resume(400), td.simulate(problem, td.TD(ALPHA), 400, runs=2)
        )
    with pytest.raises(ValueError, match="equal numbers"):
        td.simulate(td.sweep({1: MRP, 2: td.problems.cycle(7)}), td.TD(0.1), 5)
    with pytest.raises(ValueError, match="runs=9"):
        td.simulate(td.per_run(COLLISIONS), td.TD(0.1), 5, runs=9)


def every_step(row, name):
    task = TASKS["tiles" if TASKS[name].traits & set(row.refuses) else name]
    changes = {"lam": 0.5, "radius": 0.5, row.swept: td.sweep(np.linspace(0.01, 0.1, 9))}
    return task, vary(row.learner, **changes)


@pytest.mark.parametrize("name", ["tabular-off-episodic", "dense7", "dense37", "tiles"])
@pytest.mark.parametrize("row", LEARNERS, ids=lambda row: row.name)
def test_time_averages_and_dense_checkpoints_match_pausing_at_every_step(row, name, isa):
    task, learner = every_step(row, name)
    metrics = ["rmsve", "max_error"]
    options = {"runs": 3, "checkpoints": range(151)}
    paused = task.simulate(learner, 150, metrics=metrics, record="weights", **options)
    taped = task.simulate(learner, 150, metrics=metrics, **options)
    xr.testing.assert_identical(taped.data, paused.data)
    averages = [f"{metric}_time_average" for metric in metrics]
    averaged = task.simulate(learner, 71, runs=3, metrics=averages).resume(150)
    assert_array_equal(averaged.weights, paused.weights)
    assert_array_equal(paused.history("weights")[..., -1, :], paused.weights)
    for metric, average in zip(metrics, averages, strict=True):
        means = paused[metric].cumsum("step").shift(step=1) / paused[metric].step
        steps = averaged[average].step[1:]
        assert_allclose(averaged[average].sel(step=steps), means.sel(step=steps), rtol=1e-12)


@pytest.mark.parametrize("metric", AT_WEIGHTS)
def test_every_metric_has_a_time_average_also_by_episode(metric):
    problem = COLLISIONS[0]
    learner = td.TD(0.05, td.sweep([0, 0.3, 0.6, 0.9]))
    steps = np.flatnonzero(td.sample(problem, 900).last)[29] + 1
    weights = td.simulate(
        problem, learner, steps, record="weights", checkpoints=range(steps)
    ).history()
    found = td.simulate(problem, learner, episodes=30, metrics=f"{metric}_time_average").final()
    expected = [problem.error(metric, w, w.lam.item()).mean() for w in weights]
    assert_allclose(found[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["tabular", "dense13", "tiles-episodic"])
@pytest.mark.parametrize(
    "row",
    [x for x in LEARNERS if "radius" in vars(x.learner) and "average" in vars(x.learner)],
    ids=lambda x: x.name,
)
def test_a_tail_is_the_mean_of_the_late_iterates(row, name, isa):
    task = every_step(row, name)[0]
    learner = vary(row.learner, lam=0.5, radius=0.5)
    iterates = task.simulate(learner, 900, record="weights", checkpoints=range(901)).history()[0]
    starts = [0, 1, 77, 512, 513, 600, 899, 900, 5000]
    tailed = dataclasses.replace(learner, average=td.Tail(td.sweep(starts)))
    found = task.simulate(tailed, 600).resume(900).weights[:, 0]
    expected = [
        iterates[start:900].mean("step") if start < 900 else iterates[-1] for start in starts
    ]
    assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    assert_array_equal(found, task.simulate(tailed, 900).weights[:, 0])


def test_the_reward_rates_history():
    result = td.simulate(
        MRP, td.MeanAdjustedTD(ALPHA, 9), 50, record="reward_rate", checkpoints=range(1, 51)
    )
    assert_allclose(
        result.history("reward_rate")[1, 0], td.sample(MRP, 50).reward.cumsum() / np.arange(1, 51)
    )
    with pytest.raises(ValueError, match="record 'helper' is unknown"):
        td.simulate(MRP, td.TD(0.1), 5, record="helper")


@pytest.mark.parametrize("checkpoints", [None, range(301), [1, 7, 300], [40, 100], [0]])
def test_the_area_is_the_mean_of_the_interpolated_curve(checkpoints):
    result = td.simulate(MRP, td.TD(ALPHA), 300, runs=2, checkpoints=checkpoints)
    times = np.union1d(result["msve"].step, [0, 300])
    curves = td.simulate(MRP, td.TD(ALPHA), 300, runs=2, checkpoints=times)["msve"].values
    expected = np.apply_along_axis(
        lambda y: np.interp(np.arange(1, 301), times, y).mean(), -1, curves
    )
    assert_allclose(result.auc("msve"), expected)
    assert_allclose(result.summary(over="auc")["mean"], expected.mean(axis=1))


def test_a_huge_finite_error_is_divergence_and_keeps_its_curve():
    result = td.simulate(
        td.problems.baird(), td.TD(td.sweep([1e-5, 0.01])), 20_000, runs=5, initial=1
    )
    table = result.summary()
    curve = result["msve"][1]
    assert table["diverged"].tolist() == [0, 5]
    assert 0 < table["low"].iloc[1] < table["mean"].iloc[1] < np.inf
    assert np.isfinite(curve).all()
    assert_array_equal(
        result.diverged_at[1], curve.step.where(curve > 1e6 * curve[0, 0]).min("step")
    )
    assert result.best() == {"alpha": 1e-5}
    # Starting at the answer, or with values of 0, makes no error a million times too large.
    coin = td.MDP(np.ones((1, 2, 1)), [[1, -1]], 0.5).with_policy("uniform")
    for mrp in MRP, coin:
        assert not td.simulate(mrp, td.TD(0.1), 99, initial=mrp.values).summary()["diverged"].any()


STANDARD = {
    "garnet": td.problems.garnet(10, 2, 4, 0.9).with_policy("uniform"),
    "cycle": td.problems.cycle(),
    "clusters": td.problems.two_clusters(),
    "walk": td.problems.random_walk(5),
    "boyan": td.problems.boyan(),
    "collision": COLLISIONS[0],
}


@pytest.mark.parametrize("name", STANDARD)
def test_intervals_of_twenty_runs_cover_the_exact_curve(name):
    learner = td.TD(td.sweep([0.01, 0.1]), average=False)
    steps = [30, 300, 3000]
    errors = td.simulate(STANDARD[name], learner, 3000, runs=20 * 1000, checkpoints=steps)["msve"]
    _, low, high = interval(errors.values.reshape(2, 1000, 20, 3), axis=2)
    exact = td.exact.learning_curve(STANDARD[name], learner, steps).values[:, None]
    coverage = ((low <= exact) & (exact <= high)).mean(axis=1)
    print(name, coverage.min(), coverage.mean())
    assert coverage.min() >= 0.9  # its standard error is under 0.01
    assert (low > 0).all()


LEARNERS_BY_NAME = {
    "TD": td.TD(ALPHA, td.sweep([0, 0.9])),
    "GTD": td.TDC(ALPHA, ALPHA * td.sweep([1, 4], name="eta"), average=td.Tail(50)),
    "a/b $x$": td.LSTD(),
}


def test_a_comparison_pairs_each_learners_best_setting():
    study = td.compare(td.per_run(COLLISIONS), LEARNERS_BY_NAME, 500, metrics=["rmsve", "sse"])
    areas = {}
    for name in ("TD", "GTD"):
        alone = td.simulate(td.per_run(COLLISIONS), LEARNERS_BY_NAME[name], 500, metrics="sse")
        every = alone.auc().values.reshape(-1, 4)
        areas[name] = every[every.mean(axis=1).argmin()]
        assert study.summary("sse", over="auc").loc[name, "mean"] == pytest.approx(
            areas[name].mean()
        )
    paired = stats.ttest_rel(areas["GTD"], areas["TD"]).confidence_interval()
    assert_allclose(study.difference("GTD", "TD", "sse", "auc"), [np.mean(paired), *paired])
    assert study.sel(lam=0, eta=[4])["GTD"].weights.shape == (3, 1, 4, 6)
    assert "&lt;" not in study._repr_html_()
    assert len(study["TD"]._repr_html_()) < 5000
    with pytest.raises(ValueError, match=r"lam=0\.5 was not run"):
        study.sel(lam=0.5)


@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_all_of_it_saves_resumes_and_runs_on_executors(unit, tmp_path):
    problems = td.sweep({"shared": COLLISIONS[0], ("each", 1): td.per_run(COLLISIONS)})
    options = {"metrics": ["max_error", "rmsve_time_average"], "record": ["weights", "helper"]}
    path = tmp_path / "a.nc"
    whole = td.compare(problems, LEARNERS_BY_NAME, **{unit: 10_000}, **options)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for horizon in (100, 1000):
            td.compare(
                problems,
                LEARNERS_BY_NAME,
                **{unit: horizon},
                **options,
                save_to=path,
                executor=pool,
            )
        resumed = td.load(path).resume(**{unit: 10_000}, executor=pool)
    resumed.save(path)
    for name, result in td.load(path).items():
        assert result.learner == LEARNERS_BY_NAME[name]
        xr.testing.assert_identical(result.data, whole[name].data)
        for recorded in result.experiment.record:
            xr.testing.assert_identical(result.history(recorded), whole[name].history(recorded))
    assert td.load(path).summary().equals(whole.summary())
    with pytest.raises(ValueError, match="another experiment"):
        td.compare(
            problems,
            {"TD": LEARNERS_BY_NAME["TD"]},
            **{unit: 10_000},
            metrics=options["metrics"],
            record="weights",
            save_to=path,
        )


def test_a_plot_over_problems_tunes_each_as_the_summary_does():
    problems = td.sweep({g: td.problems.cycle(5, gamma=g) for g in (0.99, 0.1)}, name="gamma")
    study = td.compare(problems, {"TD": td.TD(td.sweep([0.01, 0.1, 0.9]))}, 1000, runs=10)
    table = study.summary().sort_index()
    assert table["alpha"].nunique() == 2
    axes = td.plot.sensitivity(study, "gamma", ax=Figure().subplots())
    assert_allclose(axes.lines[0].get_ydata(), table["mean"])


def test_awkward_labels_and_names_keep_their_place_in_a_summary(tmp_path):
    alpha = td.schedules.Polynomial(1, 10) / td.sweep([1e9, 1], name="mean")
    study = td.compare(td.sweep({None: MRP, "a": MRP}), {"x": td.TD(alpha)}, 99, save_to=tmp_path)
    assert study.summary()["mean_setting"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="is a folder"):
        td.load(tmp_path)
