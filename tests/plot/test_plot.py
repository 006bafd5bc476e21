import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import tdlab as td

MRP = td.problems.cycle(4)


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def line(ax, label):
    return next(x for x in ax.lines if x.get_label().startswith(label))


def test_overlays_take_their_settings_from_the_result(ax):
    learner = td.TD(td.schedules.InverseSqrtHorizon(), average=True)
    result = td.simulate(MRP, learner, 400, runs=5, initial=2, start=1, checkpoints=[1, 50])
    assert td.plot.learning_curves(result, exact=True, label="_$a^$", ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), result["msve"].mean("run"))
    exact = td.exact.learning_curve(MRP, td.TD(0.05, average=True), [1, 50], initial=2, start=1)
    assert_allclose(line(ax, "exact").get_ydata(), exact)
    assert ax.get_legend().get_texts()[0].get_text() == "_$a^$"


def test_a_bound_is_drawn_only_over_what_it_bounds(ax):
    learner = td.ReplayTD(0.1, 50, td.sweep([1, 8]))
    result = td.simulate(MRP, learner, 100, runs=3, initial=1, metrics=["msve", "sse"])
    td.plot.learning_curves(result, bound=td.bounds.replay_direct, ax=ax)
    assert_allclose(
        line(ax, "The direct").get_ydata()[-1],
        td.bounds.replay_direct(MRP, learner, 100, 1).total[0],
    )
    with pytest.raises(ValueError, match="bounds 'sse'"):
        td.plot.learning_curves(result, "msve", bound=td.bounds.replay_final, ax=ax)


def test_measured_exact_and_bounds_share_one_plot(ax):
    learner = td.ReplayTD(0.01, 50, 4)
    bounds = [td.bounds.replay_final, td.bounds.replay_direct]
    td.plot.learning_curves(
        td.simulate(MRP, learner, 99, metrics="sse"), exact=True, bound=bounds, ax=ax
    )
    steps, drawn = line(ax, "predicted").get_data()
    assert_allclose(drawn, td.predict.learning_curve(MRP, learner, steps, "sse"))
    assert ax.get_ylim()[1] < td.bounds.replay_final(MRP, learner, 99).trivial
    projected = td.simulate(MRP, td.TD(0.1, radius=20, average=True), 100, metrics="dirichlet")
    td.plot.learning_curves(projected, exact=True, bound=td.bounds.dirichlet, ax=ax)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == [
        "Theorem 3.6(1), corrected (vacuous)",
        "The direct bound",
        "predicted",
        "Eq. 17 (vacuous)",
        "exact, without projection",
    ]


def test_a_ready_bound_is_matched_by_setting_and_step(ax):
    result = td.simulate(MRP, td.ReplayTD(0.1, td.sweep([1, 100]), 4), 1000, metrics="sse")
    bound = td.bounds.replay_final(MRP, td.ReplayTD(0.1, td.sweep([100, 1]), 4), 10)
    td.plot.learning_curves(result, bound=bound, ax=ax)
    assert_allclose(line(ax, "Theorem").get_xydata(), [[10, bound.total.sel(buffer_size=1)]])


def test_a_corollary_is_drawn_at_its_horizon(ax):
    result = td.simulate(MRP, td.TD(0.1, radius=20, average=True), 100, metrics="splitting")
    td.plot.learning_curves(result, bound=td.bounds.projected_td, ax=ax)
    assert list(line(ax, "Corollary 2").get_xdata()) == [100]


@pytest.fixture(scope="module")
def grid():
    return td.simulate(MRP, td.TD(td.sweep([0.1, 0.01, 30]), td.sweep([0, 0.5])), 3000, runs=4)


def test_sensitivity(grid, ax):
    td.plot.sensitivity(grid, "alpha", ax=ax)
    means = grid["msve"].mean("run")[..., -1]
    *stable, unstable = line(ax, "lam=0.5").get_ydata()
    assert_allclose(stable, [means[1, 1], means[0, 1]])
    assert means[:2].max() < ax.get_ylim()[1] < min(10 * means[:2].max(), unstable)
    assert [list(x.get_xdata()) for x in ax.lines if x.get_marker() == "^"] == [[30], [30]]


def test_heat_map(grid, ax):
    image = td.plot.heat_map(grid, ax=ax).images[0].get_array()
    assert_allclose(image[:2], grid["msve"].mean("run")[:2, :, -1])
    assert image.mask[2].all()


def test_diverged_curves_can_be_drawn(grid, ax):
    td.plot.learning_curves(grid, ax=ax)
    assert sum("diverged" in x.get_label() for x in ax.lines) == 2


def test_the_splittings_field(ax):
    problem = td.Problem(MRP, td.features.fourier(4, 1))
    arrows = td.plot.splitting_field(problem, 0.5, ax=ax).collections[-1]
    assert_allclose(
        np.column_stack([arrows.U, arrows.V]), problem.mean_update(arrows.XY, 0.5), atol=1e-12
    )
    with pytest.raises(ValueError, match="exactly 2"):
        td.plot.splitting_field(MRP, ax=ax)


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def study():
    alpha = td.sweep(2.0 ** np.arange(-12, 1))
    learners = {
        "TD": td.TD(alpha, td.sweep([0, 0.3, 0.6, 0.9, 1])),
        "GTD": td.TDC(alpha, alpha * td.sweep([1, 4], name="eta")),
        "LSTD": td.LSTD(),
    }
    return td.compare(td.problems.collision(), learners, 500, runs=3, metrics="rmsve")


@pytest.mark.parametrize("draw", [td.plot.learning_curves, td.plot.sensitivity])
@pytest.mark.parametrize("name", ["TD", "GTD", None])
def test_unstable_settings_set_no_scale_and_the_legend_covers_nothing(study, name, draw):
    assert study["TD"].final().where(np.isfinite).max() > 1e20
    ax = draw(study[name] if name else study)
    ax.figure.draw_without_rendering()
    assert 0.001 < ax.get_ylim()[0] < ax.get_ylim()[1] < 20
    for legend in filter(None, [*ax.figure.legends, ax.get_legend()]):
        assert not any(legend.get_window_extent().overlaps(x.bbox) for x in ax.figure.axes)


def test_many_values_get_a_colour_bar_and_a_second_field_panels(study):
    *panels, bar = td.plot.learning_curves(study["TD"]).figure.axes
    assert [panel.get_title()[2:] for panel in panels] == ["0", "0.3", "0.6", "0.9", "1"]
    assert bar.get_ylabel().startswith("step size")


def test_two_small_fields_take_colour_and_line_style(grid, ax):
    curves = td.plot.learning_curves(grid, ax=ax, lw=3).lines[:6]
    assert len({(x.get_color(), x.get_linestyle()) for x in curves}) == 6
    assert len({x.get_color() for x in curves}) == 3
    assert {x.get_linewidth() for x in curves} == {3}


def test_a_comparison_shows_each_learner_at_its_best_other_settings(study, ax):
    td.plot.sensitivity(study, "alpha", over="mean", ax=ax)
    areas = study["GTD"].auc().mean("run")
    expected = areas.sel(eta=areas.min("alpha").idxmin())
    shown = expected < ax.get_ylim()[1]
    assert_allclose(line(ax, "GTD").get_ydata()[shown], expected[shown])
    assert_allclose(line(ax, "LSTD").get_ydata(), study["LSTD"].auc().mean())
    maps = [x.images[0] for x in td.plot.heat_map(study, cmap="magma").figure.axes if x.images]
    assert [x.norm.vmax < 20 for x in maps] == [True, True]


def test_when_all_are_unstable_they_set_the_scale(ax):
    result = td.simulate(td.problems.baird(), td.TD(0.01), 9000, runs=2, initial=1)
    assert td.plot.learning_curves(result, ax=ax).get_ylim()[1] > result.final().mean() > 1e9


def test_theory_takes_each_settings_colour_and_skips_those_with_none():
    result = td.simulate(MRP, td.TD(td.sweep([0.9, 0.01]), td.sweep([0, 0.5])), 100, runs=2)
    plain, traced = td.plot.learning_curves(result, exact=True).figure.axes
    assert [x.get_color() for x in plain.lines] == ["C0", "C1", "C0", "C1"]
    assert [x.get_color() for x in traced.lines] == ["C0", "C1", "C1"]
    assert line(plain, "exact").get_linestyle() != line(traced, "predicted").get_linestyle()
    with pytest.raises(td.AccuracyError, match="outside the range"):
        td.plot.learning_curves(result.sel(alpha=0.9, lam=0.5), exact=True)


@pytest.mark.parametrize(
    ("problem", "learner", "options", "name"),
    [
        (td.problems.random_walk(), td.TD(0.1), {"episodes": 20}, "exact"),
        (td.problems.cycle(100), td.TD(0.001), {"steps": 999}, "predicted"),
        (MRP, td.TD(0.01), {"steps": 999, "metrics": "rmsve"}, "predicted"),
        (MRP, td.LSTD(), {"steps": 9999}, "predicted"),
    ],
)
def test_the_best_theory_there_is_lies_on_the_data(problem, learner, options, name, ax):
    result = td.simulate(problem, learner, runs=400, **options)
    td.plot.learning_curves(result, exact=True, ax=ax)
    assert line(ax, name).get_ydata()[-1] == pytest.approx(result.final().mean().item(), rel=0.25)


def test_a_ready_bound_for_another_learner_is_refused(ax):
    bound = td.bounds.d_norm(MRP, td.TD(0.1, radius=20), 100)
    result = td.simulate(MRP, td.MeanAdjustedTD(0.1, 20), 100, metrics="fixed_point_error")
    with pytest.raises(td.AssumptionError, match="worked out for"):
        td.plot.learning_curves(result, bound=bound, ax=ax)


def test_only_the_lowest_panels_name_the_x_axis():
    learner = td.TD(td.sweep(np.linspace(0.01, 0.07, 7)), td.sweep(np.linspace(0, 0.5, 6)))
    figure = td.plot.learning_curves(td.simulate(MRP, learner, 50, runs=2)).figure
    assert [ax.get_xlabel() for ax in figure.axes] == [""] * 3 + ["steps"] * 3
