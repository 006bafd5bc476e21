"""One table of learners, and the tests that every one of them passes."""

import dataclasses
import pickle
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import plugins
import reference
import tdlab as td
from tdlab import _core
from tdlab.schedules import InverseSqrtHorizon, Polynomial, VisitCount


class Row(NamedTuple):
    """A learner, whose alpha, lam, radius and average the tests vary where it has them."""

    name: str
    learner: td.Learner
    refuses: tuple[str, ...] = ()  # at lam = 0: off-policy, episodic, non-binary, iid, visits
    swept: str = "alpha"
    loop: Callable | None = None  # for a class that reference.LOOPS lacks


LEARNERS = [
    Row("td", td.TD(0.05)),
    Row("replacing", td.TD(0.05, trace="replacing"), ("off-policy", "non-binary")),
    Row("true-online", td.TrueOnlineTD(0.05, 0.0), ("off-policy",)),
    Row("1-step", td.NStepTD(0.05, 1)),
    Row("5-step", td.NStepTD(0.05, 5), ("iid", "visits")),
    Row("gtd2", td.GTD2(0.05, 0.03), swept="beta"),
    Row("tdc", td.TDC(0.05, 0.03)),
    Row("tdrc", td.TDC(0.05, 0.05, regularization=1.0), swept="regularization"),
    Row("emphatic", td.EmphaticTD(0.01), ("iid",)),
    Row("lstd", td.LSTD(), swept="lam"),
    Row("lstd-ridge", td.LSTD(ridge=0.5), swept="ridge"),
    Row("differential", td.DifferentialTD(0.05, 0.5), ("episodic",), swept="eta"),
    Row("mean-adjusted", td.MeanAdjustedTD(0.05, None), ("off-policy", "episodic")),
    Row("replay", td.ReplayTD(0.05, 7, 3), ("visits",)),
    Row("replay-single", td.ReplayTD(0.05, 16, 1), ("visits",)),
    Row("numba", plugins.MyTD(0.05), loop=reference.td_lambda),
    Row("cython", plugins.ClippedTD(0.05, 0.5), swept="clip", loop=plugins.clipped_loop),
]
STEPS = 250
SEED = 5


class Task:
    """A problem, with its features as the reference wants them and what a learner may refuse."""

    def __init__(self, mrp, features=None):
        self.mrp = mrp
        self.features = features
        self.problem = td.Problem(mrp, features)
        self.dense = np.eye(mrp.n_states) if features is None else sp.csr_array(features).toarray()
        self.initial = 0.01 * np.cos(np.arange(self.dense.shape[1]))
        traits = {
            "off-policy": mrp.is_off_policy,
            "episodic": mrp.is_episodic,
            "non-binary": not np.isin(self.dense, (0, 1)).all(),
        }
        self.traits = {name for name, holds in traits.items() if holds}

    def simulate(self, learner, steps=STEPS, **options):
        defaults = {"seed": SEED, "initial": self.initial, "metrics": ()}
        return td.simulate(self.problem, learner, steps, **defaults | options)

    def expected(self, learner, run=0, steps=STEPS, sampling="markov", loop=None):
        size = getattr(learner, "buffer_size", 0)
        log = td.sample(self.mrp, steps + size, seed=SEED, run=run, sampling=sampling)
        slots = _core.replay_slots(SEED, run, size, learner.batch_size, steps) if size else None
        return reference.run(learner, log, self.dense, self.initial, slots, loop)


def uneven(n, *, episodic=False, off_policy=False, seed=0):
    """States with 2 to n successors. Episodes begin at a random state."""
    rng = np.random.default_rng(seed)
    P = rng.random((n, 2, n)) * (rng.random((n, 2, n)) < rng.random((n, 1, 1)) ** 3)
    P[np.arange(n), :, (np.arange(n) + 1) % n] += 0.5
    P[:, 0, -1] += 0.2
    ends = {"terminal": [n - 1], "start": [*rng.dirichlet(np.ones(n - 1)), 0]} if episodic else {}
    rewards = rng.normal(1, 1, P.shape)
    mdp = td.MDP(P / P.sum(2, keepdims=True), rewards, 0.9, order="state-first", **ends)
    return mdp.with_policy(np.tile([0.6, 0.4], (n, 1)), "uniform" if off_policy else None)


def sparse_values(n_states, n_features, seed=0):
    """Rows of unequal length, of which the second is empty."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(-1, 1, (n_states, n_features)) * (rng.random((n_states, n_features)) < 0.2)
    values[1] = 0
    return sp.csr_array(values)


GARNET = td.problems.garnet(60, 2, 4, gamma=0.9).with_policy("uniform")
WALK = td.problems.random_walk(7, left_reward=-1)
TASKS = {
    "tabular": Task(GARNET),
    "tabular-walk": Task(WALK),
    "tabular-off-episodic": Task(uneven(13, episodic=True, off_policy=True)),
    "dense3-walk": Task(WALK, td.features.gaussian(7, 3)),
    "dense11-uneven": Task(uneven(21), td.features.gaussian(21, 11)),
    "dense29-off": Task(uneven(45, off_policy=True), td.features.gaussian(45, 29)),
    # On a plain model, each of these sizes has a kernel that holds the weights in registers.
    **{f"dense{k}": Task(GARNET, td.features.gaussian(60, k)) for k in (2, 7, 13, 21, 29)},
    "dense37": Task(GARNET, td.features.gaussian(60, 37)),
    "dense-binary-episodic": Task(uneven(13, episodic=True), td.features.binary(13, 5, 2)),
    "tiles": Task(GARNET, td.features.tile_coding(60, 3, 12)),
    "tiles-episodic": Task(uneven(30, episodic=True), td.features.tile_coding(30, 2, 9)),
    "sparse-off": Task(uneven(45, off_policy=True), sparse_values(45, 19)),
}
LAYOUTS = ["tabular", "tabular-off-episodic", "dense11-uneven", "tiles-episodic", "sparse-off"]


def pairs(tasks, refused=False):
    cases = [
        pytest.param(row, TASKS[name], id=f"{row.name}-{name}")
        for row in LEARNERS
        for name in tasks
        if bool(TASKS[name].traits & set(row.refuses)) == refused
    ]
    return pytest.mark.parametrize(("row", "task"), cases)


def has(learner, field):
    return field in {each.name for each in dataclasses.fields(learner)}


def vary(learner, **changes):
    return dataclasses.replace(learner, **{k: v for k, v in changes.items() if has(learner, k)})


def decaying(learner):
    return Polynomial(4 * learner.alpha, 10, 0.6) if has(learner, "alpha") else None


def demanding(row):
    """The learner with everything on that gives it state to carry."""
    return vary(row.learner, alpha=decaying(row.learner), lam=0.8, radius=0.2, average=True)


def assert_close(actual, expected, learner, tolerance=1e-10):
    assert np.isfinite(expected).all(), learner
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=repr(learner))


def with_binding_radius(learner, task, **options):
    free = task.expected(learner, **options)
    learner = vary(learner, radius=0.7 * float(np.linalg.norm(free)))
    expected = task.expected(learner, **options)
    assert np.abs(expected - free).max() > 1e-4, "the projection must bind"
    return learner, expected


@cache
def reference_cases(row, task):
    """(learner, sampling, each run's weights), with traces, averaging and projection on and off."""
    iid = "markov" if "iid" in row.refuses else "iid"
    variants = [  # changes, whether to project, sampling, runs
        ({}, False, "markov", 11),
        ({"average": True, "alpha": decaying(row.learner)}, False, iid, 3),
        ({}, True, iid, 1),
        ({"average": True, "alpha": InverseSqrtHorizon(0.3)}, True, "markov", 3),
    ]
    if has(row.learner, "lam"):
        variants += [
            ({"lam": 0.5}, False, "markov", 3),
            ({"lam": 1e-6, "average": True}, False, "markov", 1),
            ({"lam": 1e-200}, False, "markov", 1),
            ({"lam": 0.95, "alpha": decaying(row.learner)}, True, "markov", 1),
            ({"lam": 1.0 if task.mrp.is_episodic else 0.5, "average": True}, True, "markov", 3),
        ]
    if task.features is None and "visits" not in row.refuses:
        variants.append(({"alpha": VisitCount(0.2, 2, 0.7)}, False, "markov", 3))
    cases = []
    for changes, project, sampling, runs in variants:
        learner = vary(row.learner, **changes)
        options = {"sampling": sampling, "loop": row.loop}
        weights = []
        if project and has(learner, "radius"):
            learner, *weights = with_binding_radius(learner, task, **options)
        weights += [task.expected(learner, run, **options) for run in range(len(weights), runs)]
        cases.append((learner, sampling, weights))
    return cases


@pairs(TASKS)
def test_weights_match_the_reference(row, task, isa):
    for learner, sampling, expected in reference_cases(row, task):
        result = task.simulate(learner, runs=len(expected), sampling=sampling)
        assert_close(result.weights, expected, learner)


@pytest.mark.parametrize("name", ["tabular", "dense11-uneven", "tiles"])
def test_mean_adjusted_values_match_the_reference(name, isa):
    task = TASKS[name]
    learner = td.MeanAdjustedTD(0.05, 0.5)
    log = td.sample(task.mrp, STEPS, seed=SEED)
    mrp = task.mrp
    weights = task.expected(learner)
    expected = reference.adjusted_values(weights, log, task.dense, mrp.stationary, mrp.gamma)
    assert_close(task.simulate(learner).values[0], expected, learner)


long_reference = cache(with_binding_radius)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("tabular", td.TD(0.05, 0.9, average=True)),
        ("tiles-episodic", td.TD(0.02, 0.95, average=True)),
        ("sparse-off", td.TDC(0.02, 0.05, 0.7, regularization=1.0)),
    ],
)
def test_long_runs_match_the_reference(name, learner, isa):
    """Long enough for the core to fold its lazy scales and sums many times."""
    learner, expected = long_reference(learner, TASKS[name], steps=70_001)
    assert_close(TASKS[name].simulate(learner, 70_001).weights[0], expected, learner)


@pytest.mark.parametrize("row", LEARNERS, ids=lambda row: row.name)
@given(data=st.data())
def test_random_problems_match_the_reference(row, data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    def allowed(trait):
        return trait not in row.refuses and draw(False, True)

    n, k, seed = (data.draw(st.integers(*span)) for span in [(3, 20), (2, 20), (0, 999)])
    mrp = uneven(n, episodic=allowed("episodic"), off_policy=allowed("off-policy"), seed=seed)
    real = [td.features.gaussian(n, k, seed), sparse_values(n, k, seed)]
    bases = real if allowed("non-binary") else [None, td.features.tile_coding(n, 2, k)]
    task = Task(mrp, bases[draw(0, 1)])
    learner = vary(
        row.learner,
        lam=draw(0.0, 0.01, 0.6, 1.0),
        radius=draw(None, 0.005, 0.3, 1e6),  # the initial weights lie outside the smallest ball
        average=draw(False, True),
        n=draw(1, 2, 9),
        buffer_size=draw(1, 5, 300),
        batch_size=draw(1, 9, 33),
    )
    steps = draw(1, 2, 63, 130)
    expected = task.expected(learner, steps=steps, loop=row.loop)
    assert_close(task.simulate(learner, steps).weights[0], expected, learner)


@cache
def single_weights(learner, task):
    return task.simulate(learner, runs=2).weights.values


def assert_sweep_equals_its_settings(learner, task, **axes):
    swept = vary(learner, **{field: td.sweep(values) for field, values in axes.items()})
    weights = task.simulate(swept, runs=2).weights.transpose(*axes, "run", "feature").values
    for index in np.ndindex(weights.shape[:-2]):
        single = vary(learner, **{f: axes[f][i] for f, i in zip(axes, index, strict=True)})
        assert_close(weights[index], single_weights(single, task), single, 1e-11)


@pairs(LAYOUTS)
def test_a_sweep_equals_its_single_settings(row, task, isa):
    values = [0.002 * (i + 1) if row.swept == "alpha" else 0.02 * (i + 1) for i in range(13)]
    for count in (3, 8, 13):
        assert_sweep_equals_its_settings(row.learner, task, **{row.swept: values[:count]})
    grid = {"lam": [0.0, 0.4, 0.9], "n": [1, 4], "buffer_size": [1, 9], "radius": [0.1, 0.4, 1e3]}
    if axes := {field: values for field, values in grid.items() if has(row.learner, field)}:
        learner = vary(row.learner, alpha=decaying(row.learner), average=True)
        assert_sweep_equals_its_settings(learner, task, **axes)


@pairs(LAYOUTS)
@pytest.mark.parametrize("kind", ["plain", "demanding", "sweep"])
def test_weights_do_not_depend_on_how_the_work_is_split(row, task, kind, isa):
    learner = row.learner if kind == "plain" else demanding(row)
    if kind == "sweep":
        learner = vary(learner, **{row.swept: td.sweep([0.01, 0.02, 0.03, 0.04, 0.05])})
    whole = task.simulate(learner, 1500, runs=11, threads=1, checkpoints=[1500]).weights
    assert np.isfinite(whole).all()
    for runs, threads, checkpoints in [(11, 3, None), (3, 2, [1, 2, 65, 1499, 1500]), (1, 1, None)]:
        part = task.simulate(learner, 1500, runs=runs, threads=threads, checkpoints=checkpoints)
        assert_array_equal(part.weights, whole.isel(run=slice(runs)))
    pieces = task.simulate(learner, 3, runs=11).resume(steps=514).resume(steps=1500)
    assert_array_equal(pieces.weights, whole)
    if task.mrp.is_episodic:
        whole = task.simulate(learner, None, episodes=40, runs=3)
        pieces = task.simulate(learner, None, episodes=1, runs=3).resume(episodes=12)
        assert_array_equal(pieces.resume(episodes=40).weights, whole.weights)


@pairs(["tiles"])
def test_learners_and_results_pickle(row, task):
    learner = vary(demanding(row), **{row.swept: td.sweep([0.01, 0.02])})
    assert pickle.loads(pickle.dumps(learner)) == learner
    result = task.simulate(learner, 100, runs=2, metrics=("msve",))
    copy = pickle.loads(pickle.dumps(result))
    assert copy.data.identical(result.data)
    assert_array_equal(copy.resume(steps=STEPS).weights, task.simulate(learner, runs=2).weights)


@pairs(LAYOUTS)
def test_fit_on_the_sampled_log_equals_simulate(row, task):
    log = td.sample(task.mrp, STEPS + getattr(row.learner, "buffer_size", 0), seed=SEED)
    for learner in (row.learner, demanding(row)):
        fitted = td.fit(log, learner, features=task.features, initial=task.initial, seed=SEED)
        assert_close(fitted.weights, task.simulate(learner).weights, learner, 1e-12)


@pairs(TASKS, refused=True)
def test_unsupported_problems_are_refused(row, task):
    with pytest.raises(ValueError, match=type(row.learner).__name__):
        task.simulate(row.learner)


@pairs(["tabular"])
def test_unsupported_settings_are_refused(row, task):
    name = type(row.learner).__name__
    by_visit = vary(row.learner, alpha=VisitCount())
    cases = []
    if has(row.learner, "lam") or "iid" in row.refuses:
        cases.append((task, vary(row.learner, lam=td.sweep([0.0, 0.5])), "iid"))
    if "iid" in row.refuses:
        cases.append((task, row.learner, "iid"))
    if has(row.learner, "alpha"):
        cases.append((TASKS["tiles"], by_visit, "markov"))
        if has(row.learner, "lam") or "visits" in row.refuses:
            cases.append((task, vary(by_visit, lam=0.5), "markov"))
    assert cases
    for where, learner, sampling in cases:
        with pytest.raises(ValueError, match=f"{name}.*(iid|VisitCount step size)"):
            where.simulate(learner, sampling=sampling)
