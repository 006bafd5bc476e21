import concurrent.futures
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reference
import tdlab as td
from helpers import assert_same, random_chain

MRP = td.MRP(random_chain(6), np.arange(6.0), 0.8)


def test_the_result_is_labelled():
    learner = td.ReplayTD(0.5, td.sweep([1, 10]), td.sweep([1, 2, 4]))
    result = td.simulate(MRP, learner, 123, runs=4)
    assert dict(result["msve"].sizes) == {"buffer_size": 2, "batch_size": 3, "run": 4, "step": 20}
    assert result["msve"].step.values.tolist()[-4:] == [63, 79, 100, 123]
    assert result.values.dims == ("buffer_size", "batch_size", "run", "state")
    final = result["msve"].sel(buffer_size=10, batch_size=2)[:, -1].values
    row = result.summary().loc[10, 2, "msve"]
    x = stats.t.ppf(0.975, 3) * stats.sem(final) / final.mean()
    assert_allclose([row["low"], row["high"]], final.mean() * np.array([1 / (1 + x), 1 + x + x**2]))
    assert_allclose(
        final,
        (result.values.sel(buffer_size=10, batch_size=2) - MRP.values) ** 2
        @ result.values.state.copy(data=MRP.stationary),
    )


@pytest.mark.parametrize("features", [None, td.features.gaussian(6, 3)])
def test_divergence_is_recorded_and_spares_neighbours(features):
    problem = td.Problem(MRP, features)
    alphas = [0.1, 50.0, 0.2, 1e6]
    result = td.simulate(problem, td.TD(td.sweep(alphas), 0.5), 5000, runs=3)
    assert result.summary()["diverged"].tolist() == [0, 3, 0, 3]
    assert np.isinf(result.summary()["mean"]).tolist() == [False, True, False, True]
    assert np.isposinf(result.weights[1]).all()
    assert np.isposinf(result.values[1]).all()
    assert (np.isinf(result["msve"]) == (result["msve"].step >= result.diverged_at)).all()
    assert_allclose(
        result.weights[2], td.simulate(problem, td.TD(0.2, 0.5), 5000, runs=3).weights, rtol=1e-11
    )
    unscored = td.simulate(problem, td.TD(50.0), 5000, metrics=())
    assert 0 < unscored.diverged_at.item() <= 5000
    assert np.isposinf(unscored.resume(6000).weights).all()


def run_python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_a_horizon_past_32_bits_needs_no_more_memory_and_averages_accurately():
    code = """
import resource, tdlab as td
swap = td.MRP([[0, 1], [1, 0]], [1, 0], 0.5)
for steps in 10**6, 2**32 + 1000:
    result = td.simulate(swap, td.TD(0.5, average=True), steps, start=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(peak, *(swap.values - result.weights.values[0]) * steps)
"""
    short, long = np.loadtxt(run_python(code).stdout.splitlines())
    assert long[0] < 1.02 * short[0]
    # The iterates' total shortfall is a constant, here seen through a factor of four billion.
    assert_allclose(long[1:], short[1:], rtol=0.02)


@pytest.mark.parametrize(
    "learner", ["td.TD(0.1)", "td.ReplayTD(0.1, 10**5, 10**4)", "td.LSTD(0.5)"]
)
def test_ctrl_c_stops_a_run_that_would_take_years(learner):
    code = f"""
import signal, tdlab as td
signal.signal(signal.SIGINT, signal.default_int_handler)
mrp = td.problems.garnet(300, 2, 5).with_policy("uniform")
learner, simulate = {learner}, td.simulate
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
signal.setitimer(signal.ITIMER_REAL, 0.5)
try:
    simulate(mrp, learner, 10**17, runs=9)
except KeyboardInterrupt:
    print(simulate(mrp, td.TD(0.1), 10).steps)
"""
    assert run_python(code, timeout=60).stdout == "10\n"


def test_concurrent_calls_from_python_threads():
    def call(seed):
        return td.simulate(shared, td.TD(td.sweep([0.1, 0.2]), 0.5), 20_000, runs=5, seed=seed)

    shared = td.Problem(td.MRP(random_chain(9), np.arange(9.0), 0.9), td.features.fourier(9, 3))
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        for seed, result in enumerate(pool.map(call, range(12))):
            assert_same(result, call(seed))


def test_progress_shows_only_when_asked_or_watched(capsys):
    td.simulate(MRP, td.TD(0.1), 1000)
    assert capsys.readouterr().err == ""
    td.simulate(MRP, td.TD(0.1), 1000, progress=True)
    assert "100%" in capsys.readouterr().err


def test_the_summary_is_final_whatever_the_checkpoints():
    early = td.simulate(MRP, td.TD(0.1), 1000, runs=3, checkpoints=[0, 10])
    assert early["msve"].step.values.tolist() == [0, 10]
    assert early.summary().equals(td.simulate(MRP, td.TD(0.1), 1000, runs=3).summary())


def test_checkpoints_count_episodes():
    walk = td.problems.random_walk(5)
    result = td.simulate(
        walk, td.TD(0.1), episodes=200, runs=2, checkpoints=[0, 3, 200], metrics="sse"
    )
    ends = np.flatnonzero(td.sample(walk, 5000, run=1).last) + 1
    by_step = td.simulate(
        walk, td.TD(0.1), ends[199], runs=2, checkpoints=[0, ends[2], ends[199]], metrics="sse"
    )
    assert_array_equal(result["sse"][1], by_step["sse"][1])


@pytest.mark.parametrize(
    "learner", [td.TD(0.1), td.TD(0.1, 0.7, average=True), td.ReplayTD(0.1, 50, 4)]
)
def test_tables_too_large_for_the_cache_learn_the_same(learner):
    mrp = td.problems.garnet(40_000, 2, 3).with_policy("uniform")
    few, many = (td.simulate(mrp, learner, 300, runs=runs, start=0, metrics=()) for runs in (2, 40))
    assert_array_equal(few.weights, many.weights[:2])
    log = td.sample(mrp, 300 + getattr(learner, "buffer_size", 0), start=0)
    seen, index = np.unique([log.state, log.next_state], return_inverse=True)
    small = td.Transitions(index[0], log.reward, index[1], gamma=mrp.gamma)
    slots = td._core.replay_slots(0, 0, 50, 4, 300)
    assert_allclose(
        many.weights[0, seen],
        reference.run(learner, small, np.eye(len(seen)), np.zeros(len(seen)), slots),
        atol=1e-12,
    )


SINK = td.MRP([[0.5, 0.5], [0, 1]], [1, 0], 0.9)
ENDLESS = td.MRP([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 0]], [1, 1, 1], 0.9, start=0, terminal=[2])
MISTAKES = {
    "steps=-1": lambda: td.simulate(MRP, td.TD(0.1), -1),
    "steps=1.5": lambda: td.simulate(MRP, td.TD(0.1), 1.5),
    "exactly one": lambda: td.simulate(MRP, td.TD(0.1)),
    "runs=0": lambda: td.simulate(MRP, td.TD(0.1), 5, runs=0),
    "seed=-1": lambda: td.simulate(MRP, td.TD(0.1), 5, seed=-1),
    "threads=0": lambda: td.simulate(MRP, td.TD(0.1), 5, threads=0),
    "initial has shape": lambda: td.simulate(MRP, td.TD(0.1), 5, initial=[1, 2]),
    "initial is NaN": lambda: td.simulate(MRP, td.TD(0.1), 5, initial=np.nan),
    "start=6": lambda: td.simulate(MRP, td.TD(0.1), 5, start=6),
    "did you mean 'msve'": lambda: td.simulate(MRP, td.TD(0.1), 5, metrics=["mse"]),
    "checkpoints=9": lambda: td.simulate(MRP, td.TD(0.1), 5, checkpoints=[9]),
    "memory": lambda: td.simulate(MRP, td.TD(0.1), 5, runs=10**12),
    "smaller buffer": lambda: td.simulate(MRP, td.ReplayTD(0.1, 2**30, 1), 5, runs=10**5),
    "buffer_size=": lambda: td.simulate(MRP, td.ReplayTD(0.1, 1e22, 1), 5),
    "with_policy": lambda: td.simulate(td.problems.garnet(3, 2, 2), td.TD(0.1), 5),
    "episodes=5 needs": lambda: td.simulate(MRP, td.TD(0.1), episodes=5),
    "never finish": lambda: td.simulate(ENDLESS, td.TD(0.1), episodes=5, metrics=()),
    "`terminal` and give a `start`": lambda: td.simulate(SINK, td.TD(0.1), 5, start=0),
    "start=None": lambda: td.simulate(td.MRP(SINK.chain.P, [1, 0], 1, terminal=[1]), td.TD(0.1), 5),
    "alpha=-1": lambda: td.TD(-1),
    "alpha=nan": lambda: td.TD(np.nan),
    "lam=1.5": lambda: td.TD(0.1, td.sweep([0.5, 1.5])),
    "td.sweep": lambda: td.TD([0.1, 0.2]),
    "batch_size=2.5": lambda: td.ReplayTD(0.1, 4, 2.5),
    "features has shape": lambda: td.Problem(MRP, np.ones((5, 2))),
    "rewards has shape": lambda: td.MRP(np.eye(2), [1, 2, 3], 0.5),
    r"P\[0, 1\] is NaN": lambda: td.MarkovChain([[1, np.nan], [0, 1]]),
    "coverage": lambda: td.problems.garnet(3, 2, 2).with_policy("uniform", behavior=[0, 0, 0]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        MISTAKES[message]()


def test_an_unknown_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("TDLAB_ISA", "mmx")
    with pytest.raises(ValueError, match=r"TDLAB_ISA=mmx.*baseline"):
        td.simulate(MRP, td.TD(0.1), 5)


def test_no_metrics_means_nothing_is_solved():
    unbounded = td.MRP(np.eye(2), [1, 1], 1.0)
    assert td.simulate(unbounded, td.TD(0.5), 4, start=1, metrics=()).weights.values.tolist() == [
        [0, 2]
    ]
