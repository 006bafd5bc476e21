import errno
import json
import random
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from test_conformance import LEARNERS, TASKS, vary

import tdlab as td
from helpers import DATA, assert_same
from tdlab._engine.job import Job
from tdlab._results import netcdf

MRP = td.problems.cycle(6)


@pytest.mark.parametrize("task", ["tabular", "dense11-uneven", "tiles"])
@pytest.mark.parametrize("row", LEARNERS, ids=lambda row: row.name)
def test_a_loaded_result_is_whole_and_resumes_to_the_bit(row, task, tmp_path):
    if TASKS[task].traits & set(row.refuses):
        task = "dense-binary-episodic"
    learner = vary(
        vary(row.learner, lam=0.5, average=True), **{row.swept: td.sweep(np.linspace(0.01, 0.1, 9))}
    )
    options = {"runs": 2, "metrics": ["msve"]}
    part = TASKS[task].simulate(learner, 77, **options)
    part.save(tmp_path / "a.nc")
    loaded = td.load(tmp_path / "a.nc")
    xr.testing.assert_identical(loaded.data, part.data)
    assert loaded.learner == learner
    assert_same(loaded.resume(600), TASKS[task].simulate(learner, 600, **options))


def test_labels_large_seeds_logs_and_plain_xarray(tmp_path):
    P = pd.DataFrame([[0.5, 0.5], [1, 0]], ["NA", "é"], ["NA", "é"])
    learner = td.TD(td.schedules.Polynomial(td.sweep([0.5, 1])), radius=td.sweep([None, 2]))
    simulated = td.simulate(td.MRP(P, [1, 0], 0.9), learner, 50, seed=2**64 - 1, start="é")
    fitted = td.fit(td.Transitions([(0, 1), "b"], [1, 2], ["b", "b"], gamma=0.5), td.TD(0.5))
    for result in (fitted, simulated):
        result.save(tmp_path / "a.nc")
        xr.testing.assert_identical(td.load(tmp_path / "a.nc").values, result.values)
    with xr.open_dataset(tmp_path / "a.nc") as plain:
        xr.testing.assert_equal(plain["msve"], simulated["msve"])
        assert json.loads(plain.attrs["settings"])["tasks"][0][0]["gamma"] == 0.9


@pytest.mark.parametrize("name", ["format_1_table.nc", "format_1_replay.nc"])
def test_files_of_format_1_open_and_resume(name):
    old = td.load(DATA / name)
    horizon = {old["msve"].dims[-1] + "s": 90}
    again = td.simulate(old.problem, old.learner, runs=2, seed=3, **horizon)
    assert old.steps == 40
    assert_allclose(old["msve"], again["msve"][..., : old["msve"].shape[-1]], rtol=1e-11)
    assert_allclose(old.resume(**horizon).weights, again.weights, rtol=1e-11)


EVERY_RULE = {"time", "episodes", "state", "generator", "weights", "setting"}
TRACED = {"trace", "last_discount", "weights_sum"}
SAVED_STATE = {
    "td": TRACED,
    "replacing": TRACED,
    "true-online": TRACED | {"old_value"},
    "5-step": {"weights_sum", "recent", "n_pending"},
    "gtd2": TRACED | {"helper"},
    "tdrc": TRACED | {"helper"},
    "emphatic": TRACED | {"inherited_follow_on"},
    "lstd": {"a_columns", "b", "trace", "last_discount"},
    "differential": {"weights_sum", "reward_rate"},
    "mean-adjusted": {"weights_sum", "reward_total", "reward_lost", "reward_count"},
    "replay": {"weights_sum", "ring", "batch_generator"},
    "numba": {"memory"},
}


def saved_state(result, path):
    result.save(path)
    data = xr.load_dataset(path)
    return {x.removeprefix("state0."): data[x].values for x in data.variables if "state0." in x}


@pytest.mark.parametrize("task", ["tabular", "dense-binary-episodic", "tiles"])
@pytest.mark.parametrize(
    "row", [x for x in LEARNERS if x.name in SAVED_STATE], ids=lambda x: x.name
)
def test_each_rule_saves_the_same_named_arrays_on_every_layout(row, task, tmp_path):
    """To change one, raise the rule's `Spec.version` and migrate the files that have the old."""
    task = TASKS["tiles" if TASKS[task].traits & set(row.refuses) else task]
    result = task.simulate(vary(row.learner, lam=0.5, average=True))
    assert set(saved_state(result, tmp_path / "a.nc")) == EVERY_RULE | SAVED_STATE[row.name]


@pytest.mark.parametrize(
    ("learner", "own"),
    [
        (td.QLearning(0.1, 0.1), set()),
        (td.ExpectedSarsa(0.1, 0.1), set()),
        (td.Sarsa(0.1, 0.1, 0.5), {"trace", "last_discount"}),
        (td.DoubleQLearning(0.1, 0.1), {"helper"}),
        (td.ReplayQLearning(0.1, 9, 2, 0.1), {"ring", "batch_generator"}),
        (td.ReplayQLearning(0.1, 9, 1, 0.1, "reverse"), {"ring"}),
        (
            td.ReplayQLearning(0.1, 9, 2, 0.1, "prioritized"),
            {"ring", "batch_draws", "priorities", "largest_priority"},
        ),
    ],
)
def test_each_agent_saves_its_named_arrays(learner, own, tmp_path):
    acting = {"planned_action", "episode_start", "reward_total", "return_total"}
    result = td.simulate(td.problems.cliff_walking(), learner, 100)
    assert set(saved_state(result, tmp_path / "a.nc")) == EVERY_RULE | acting | own


def test_the_saved_arrays_mean_what_they_are_called(tmp_path):
    state = saved_state(td.simulate(MRP, td.TD(0.1, 0.8, average=True), 3000), tmp_path / "a.nc")
    steps = state["time"].item()
    assert 1500 <= steps <= 3000
    log = td.sample(MRP, steps)
    w, z, total = np.zeros((3, 6))
    for s, r, t in zip(log.state, log.reward, log.next_state, strict=True):
        total += w
        z = 0.9 * 0.8 * z + np.eye(6)[s]
        w += 0.1 * (r + 0.9 * w[t] - w[s]) * z
    found = [state[name][0, 0] for name in ("weights", "trace", "weights_sum")]
    assert_allclose(found, [w, z, total], rtol=1e-10, atol=1e-15)
    assert state["state"].item() == log.next_state[-1]

    ring = saved_state(td.simulate(MRP, td.ReplayTD(0.1, 9, 2), 54), tmp_path / "a.nc")["ring"][0]
    next_state = xr.load_dataset(tmp_path / "a.nc")["task.model_next_state"].values
    assert next_state[ring].tolist() == td.sample(MRP, 63).next_state[-9:].tolist()


def test_the_same_call_carries_on_and_no_other_does(tmp_path):
    path = tmp_path / "a.nc"
    learner = td.TD(0.1, 0.5)
    td.simulate(MRP, learner, 300, save_to=path)
    saved = path.read_bytes()
    others = [
        {"seed": 1}, {"runs": 2}, {"initial": 1}, {"start": 0}, {"metrics": ["sse"]},
        {"checkpoints": [5, 300]}, {"steps": 200}, {"learner": td.TD(0.1, 0.6)},
        {"problem": td.problems.cycle(6, bias=0.81)}, {"problem": td.Problem(MRP, np.eye(6))},
    ]  # fmt: skip
    for change in others:
        with pytest.raises(ValueError, match=r"another experiment|already done"):
            td.simulate(**{"problem": MRP, "learner": learner, "steps": 300} | change, save_to=path)
    assert path.read_bytes() == saved
    for steps in (300, 5000):
        assert_same(
            td.simulate(MRP, learner, steps, save_to=path), td.simulate(MRP, learner, steps)
        )
    assert td.load(path).steps == 5000


def test_a_step_size_that_depends_on_the_horizon_cannot_be_extended():
    with pytest.raises(ValueError, match="depends on the horizon"):
        td.simulate(MRP, td.TD(td.schedules.InverseSqrtHorizon()), 100).resume(200)


def test_a_process_killed_at_random_moments_ends_with_the_same_bits(tmp_path):
    call = (
        "td.simulate(td.problems.cycle(6), td.TD(td.schedules.InverseSqrtHorizon(), "
        "td.sweep([0, 0.5, 0.9]), average=True), 6_000_000, runs=8, threads=1{})"
    )
    path = tmp_path / "a.nc"
    rng = random.Random(0)
    seen = [0]
    command = [
        sys.executable,
        "-c",
        "import tdlab as td;" + call.format(", save_to='a.nc', save_every=0.02"),
    ]
    for _ in range(4):
        with subprocess.Popen(command, cwd=tmp_path) as process:
            while process.poll() is None and not (path.exists() and td.load(path).steps > seen[-1]):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
        seen.append(td.load(path).steps)
    assert 0 < seen[1] < 6_000_000
    subprocess.run(command, cwd=tmp_path, check=True)
    xr.testing.assert_identical(td.load(path).data, eval(call.format("")).data)


def test_ctrl_c_saves_what_was_done(tmp_path, monkeypatch):
    advance = Job.advance
    stops = []

    def interrupted(job, before, stop, run):
        if len(stops) == 2:
            raise KeyboardInterrupt
        stops.append(stop)
        return advance(job, before, stop, run)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            td.simulate(MRP, td.TD(0.1), 10**6, save_to=tmp_path / "a.nc")
    part = td.load(tmp_path / "a.nc")
    assert_same(part, td.simulate(MRP, td.TD(0.1), stops[-1]))
    assert_same(part.resume(), td.simulate(MRP, td.TD(0.1), 10**6))


@pytest.fixture
def saved(tmp_path):
    td.simulate(MRP, td.ReplayTD(0.1, 9, 2), 50).save(tmp_path / "a.nc")
    return tmp_path / "a.nc"


def rewrite(path, change, *, forge=False):
    data = xr.load_dataset(path)
    change(data)
    data.to_netcdf(path)
    if forge:
        data.attrs["checksum"] = netcdf.read(path)[0].checksum()
        data.to_netcdf(path)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "not a tdlab result file": lambda path: path.write_text("my notes"),
    "netCDF file but not": lambda path: xr.Dataset({"x": 1}).to_netcdf(path),
    "newer": lambda path: rewrite(path, lambda data: data.attrs.update(tdlab_format_version=3)),
    "checksum": lambda path: rewrite(path, lambda data: data["state0.weights"].values.fill(255)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_unsound_files_are_refused_and_left_alone(cause, saved):
    DAMAGE[cause](saved)
    before = saved.read_bytes()
    with pytest.raises(ValueError, match=cause):
        td.load(saved)
    with pytest.raises(ValueError, match=cause):
        td.simulate(MRP, td.ReplayTD(0.1, 9, 2), 50, save_to=saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("state0.ring", 255),
        ("state0.state", 6),
        ("state0.time", 2**63),
        ("state0.time", 5000),
        ("task.model_next_state", 99),
        ("task.model_offsets", 7),
        ("task.model_probability", np.nan),
    ],
)
def test_contents_are_checked_even_under_a_right_checksum(variable, value, saved):
    rewrite(saved, lambda data: data[variable].values.fill(value), forge=True)
    with pytest.raises(ValueError, match=r"damaged|not a sound|does not fit"):
        td.load(saved).resume(99)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"buffer_size": 9', '"buffer_size": 4', "does not fit"),
        ('ions": [1]', 'ions": [7]', "version 7"),
    ],
)
def test_a_state_that_cannot_be_carried_on_still_opens(old, new, cause, saved):
    def edit(data):
        data.attrs["settings"] = data.attrs["settings"].replace(old, new)

    rewrite(saved, edit, forge=True)
    assert td.load(saved).summary().equals(td.simulate(MRP, td.ReplayTD(0.1, 9, 2), 50).summary())
    with pytest.raises(ValueError, match=cause):
        td.load(saved).resume(99)


def test_a_write_that_fails_midway_leaves_the_old_file_whole(saved):
    code = """
import resource, tdlab as td
longer = td.load("a.nc").resume(999)
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
try:
    longer.save("a.nc")
except OSError as error:
    print(error)
"""
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", code], cwd=saved.parent, text=True
    )
    assert f"[Errno {errno.EFBIG}] cannot save to a.nc" in output
    assert td.load(saved).steps == 50
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_folder_is_reported_before_the_work(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder"):
        td.simulate(MRP, td.TD(0.1), 10**15, save_to=tmp_path / "no" / "a.nc")
