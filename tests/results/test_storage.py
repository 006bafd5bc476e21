import errno
import hashlib
import itertools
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
from tdlab._engine import batches, job
from tdlab._results import files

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
        assert json.loads(plain.attrs["settings"])["gamma"] == 0.9


@pytest.mark.parametrize("name", ["format_1_table.nc", "format_1_replay.nc"])
def test_files_of_format_1_open_and_resume(name):
    old = td.load(DATA / name)
    horizon = {old["msve"].dims[-1] + "s": 90}
    again = td.simulate(old.problem, old.learner, runs=2, seed=3, **horizon)
    assert old.steps == 40
    assert_allclose(old["msve"], again["msve"][..., : old["msve"].shape[-1]], rtol=1e-11)
    assert_allclose(old.resume(**horizon).weights, again.weights, rtol=1e-11)


def test_record_layouts_are_those_of_format_1(isa):
    """If this fails, old files cannot resume: raise the format version and write a migration."""
    layouts = []
    for row, task, lanes, traced, extras in itertools.product(
        LEARNERS[:15], ["tabular", "dense13", "tiles"], *[[False, True]] * 3
    ):
        basis, mrp = TASKS[task].problem._basis, TASKS[task].mrp
        name, sizes = vary(row.learner, lam=0.5)._rule(10**6, basis.n_features)
        variant = batches.Variant(
            name, (1, 0, False), sizes, lanes and name != "lstd", traced, extras, False
        )
        layouts.append(variant.kernel(mrp._source(mrp._law(0), "markov"), basis, None).fields)
    assert hashlib.sha256(json.dumps(layouts).encode()).hexdigest()[:16] == "6e9ed61416e4c30a"


def test_the_same_call_carries_on_and_no_other_does(tmp_path):
    path, learner = tmp_path / "a.nc", td.TD(0.1, 0.5)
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
    path, rng, seen = tmp_path / "a.nc", random.Random(0), [0]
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
    advance, stops = job.Job.advance, []

    def interrupted(job, before, stop, run):
        if len(stops) == 2:
            raise KeyboardInterrupt
        stops.append(stop)
        return advance(job, before, stop, run)

    with monkeypatch.context() as patch:
        patch.setattr(job.Job, "advance", interrupted)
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
    if forge:
        data.attrs["checksum"] = files._checksum(data)
    data.to_netcdf(path)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "not a tdlab result file": lambda path: path.write_text("my notes"),
    "netCDF file but not": lambda path: xr.Dataset({"x": 1}).to_netcdf(path),
    "newer": lambda path: rewrite(path, lambda data: data.attrs.update(tdlab_format_version=2)),
    "checksum": lambda path: rewrite(path, lambda data: data["learner_state_0"].values.fill(255)),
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
        ("learner_state_0", 255),
        ("learner_state_0", 2),
        ("learner_state_0", 0),
        ("model_next_state", 99),
        ("model_offsets", 7),
        ("model_probability", np.nan),
    ],
)
def test_contents_are_checked_even_under_a_right_checksum(variable, value, saved):
    rewrite(saved, lambda data: data[variable].values.fill(value), forge=True)
    with pytest.raises(ValueError, match=r"damaged|not a sound"):
        td.load(saved).resume(99)


def test_saved_sizes_must_be_the_learners(saved):
    def shrink(data):
        data.attrs["settings"] = data.attrs["settings"].replace(
            '"sizes": [9, 2]', '"sizes": [0, 0]'
        )

    rewrite(saved, shrink, forge=True)
    with pytest.raises(ValueError, match="does not fit"):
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
