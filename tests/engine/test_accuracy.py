"""Long runs against a loop in extended precision, where drift in a carried value would show."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
import tdlab as td
from tdlab import _core

MRP = td.problems.garnet(60, 2, 4, gamma=0.9).with_policy("uniform")
FEATURES = {k: td.features.normalize(1 + td.features.gaussian(60, k)) for k in (20, 45)}
STEPS = 100_001


@cache
def extended(learner, k):
    features = FEATURES[k].astype(np.longdouble)
    return reference.run(learner, td.sample(MRP, STEPS), features, 0.0).astype(float)


@pytest.mark.parametrize(
    ("learner", "k"),
    [
        (td.TD(0.05), 20),
        (td.TD(0.05, radius=1.0, average=True), 45),
        (td.TD(0.05, 0.8, radius=50.0, average=True), 20),
    ],
)
def test_long_dense_runs_do_not_drift(learner, k, isa):
    result = td.simulate(td.Problem(MRP, FEATURES[k]), learner, STEPS, runs=4, metrics=())
    assert_allclose(result.weights[0], extended(learner, k), rtol=0, atol=1e-12)


@pytest.mark.parametrize("k", FEATURES)
@pytest.mark.parametrize("alpha", [0.05, td.sweep(np.linspace(0.01, 0.1, 8))])
@pytest.mark.parametrize("lam", [0.0, 0.7])
def test_carried_values_do_not_depend_on_checkpoints_or_saves(k, alpha, lam, isa, tmp_path):
    problem = td.Problem(MRP, FEATURES[k])
    learner = td.TD(alpha, lam, radius=3.0, average=td.Tail(777))
    whole = td.simulate(problem, learner, 5001, runs=5)
    dense = td.simulate(problem, learner, 5001, runs=5, checkpoints=range(5002))
    assert_array_equal(dense.weights, whole.weights)
    assert_array_equal(dense["msve"].sel(step=whole["msve"].step), whole["msve"])
    td.simulate(problem, learner, 2345, runs=5).save(tmp_path / "part.nc")
    assert_array_equal(td.load(tmp_path / "part.nc").resume(5001).weights, whole.weights)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("kind", [td.TD, td.TrueOnlineTD, td.EmphaticTD])
@pytest.mark.parametrize("episodic", [False, True])
def test_a_tight_projection_with_traces_on_a_large_table(kind, average, episodic):
    """Entries lie untouched through many folds, and the lanes fold at different times."""
    mrp = td.problems.garnet(3000, 1, 3, gamma=0.9).with_policy("uniform")
    if episodic:
        mrp = td.MRP(mrp.chain.P, np.ones(3000), 0.9, start=0, terminal=range(2600, 3000))
    radii = [1e-4, 0.02, 0.3, 50.0]
    swept = td.simulate(mrp, kind(0.1, 0.9, td.sweep(radii), average), 1500, metrics=())
    for radius in radii:
        learner = kind(0.1, 0.9, radius, average)
        expected = reference.run(learner, td.sample(mrp, 1500), np.eye(3000), 0.0)
        alone = td.simulate(mrp, learner, 1500, metrics=())
        for weights in (alone.weights, swept.weights.sel(radius=radius)):
            assert_allclose(weights[0], expected, rtol=1e-10, atol=1e-11 * radius)


@pytest.mark.parametrize(("buffer_size", "batch_size"), [(64, 100), (50, 251), (70_000, 6)])
@pytest.mark.parametrize("k", [None, 20])
def test_counted_batches_and_far_rings_learn_from_the_same_draws(buffer_size, batch_size, k):
    mrp = td.problems.garnet(6, 1, 3, gamma=0.9).with_policy("uniform")
    features = np.eye(6) if k is None else FEATURES[k][:6]
    learner = td.ReplayTD(0.1, buffer_size, batch_size)
    slots = _core.replay_slots(0, 0, buffer_size, batch_size, 60)
    expected = reference.run(learner, td.sample(mrp, 60 + buffer_size), features, 0.0, slots)
    result = td.simulate(td.Problem(mrp, k and features), learner, 60, metrics=())
    assert_allclose(result.weights[0], expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("k", [3, 13, 20, 32, 45])
def test_replay_on_any_number_of_features_whatever_the_checkpoints(k, isa):
    """Few features have loops of their own, which a tape does not use."""
    problem = td.Problem(MRP, FEATURES[45][:, :k])
    learner = td.ReplayTD(0.1, 50, 7, average=True, radius=0.5)
    slots = _core.replay_slots(0, 0, 50, 7, 300)
    expected = reference.run(learner, td.sample(MRP, 350), problem.features, 0.0, slots)
    sparse, dense = (td.simulate(problem, learner, 300, checkpoints=x) for x in ([300], range(301)))
    assert_allclose(sparse.weights[0], expected, rtol=1e-10, atol=1e-12)
    assert_array_equal(dense.weights, sparse.weights)


def test_a_lone_run_on_a_far_table_takes_the_trajectory_of_a_crowd(isa):
    """Few runs follow a shorter copy of the table."""
    chain = td.problems.garnet(70_000, 1, 3).with_policy("uniform").chain
    crowd = chain.sample(20_000, runs=9, start=0)
    assert_array_equal(chain.sample(20_000, runs=2, start=0), crowd[:2])


@pytest.mark.parametrize("batch_size", [33, 170], ids=["listed", "counted"])
def test_combined_replay_keeps_the_newest_when_a_slot_is_redrawn(batch_size, isa):
    """This ring rejects about one word in 2,000."""
    size = 3_000_001
    steps = 1000
    mrp = td.problems.garnet(10, 1, 3, gamma=0.9).with_policy("uniform")
    log = td.sample(mrp, size + steps)
    values = np.zeros(10)
    for step, slots in enumerate(_core.replay_slots(0, 0, size, batch_size, steps)):
        times = slots + size * (slots <= step)
        times[0] = size + step
        errors = log.reward[times] + 0.9 * values[log.next_state[times]] - values[log.state[times]]
        np.add.at(values, log.state[times], 0.05 * errors / batch_size)
    result = td.simulate(mrp, td.ReplayTD(0.05, size, batch_size, scheme="combined"), steps)
    np.testing.assert_allclose(result.weights[0], values, rtol=1e-10)
