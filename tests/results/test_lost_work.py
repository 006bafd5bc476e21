"""Signals, rival jobs and other machines."""

import concurrent.futures
import contextlib
import dataclasses
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tdlab as td
from helpers import assert_same
from tdlab._engine import driver
from tdlab._engine.job import Job
from tdlab._results import netcdf
from tdlab.rules import add, numba_rule

MRP = td.problems.cycle(6)
LEARNER = td.TD(0.1, 0.5)
ENDLESS = """
import concurrent.futures, signal, sys, tdlab as td, tdlab._engine.driver
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def report(*arguments, note=td._engine.driver._Pace.note, **options):
    print(flush=True)
    note(*arguments, **options)
td._engine.driver._Pace.note = report
pool = concurrent.futures.ProcessPoolExecutor(1) if sys.argv[1:] else None
td.simulate(td.problems.cycle(6), td.TD(0.1, 0.5), 10**15, save_to="a.nc", executor=pool)
"""


@pytest.fixture
def start(tmp_path):
    """Gives a job that has done three strides, and has not yet saved."""
    jobs = []

    def start(*arguments):
        command = [sys.executable, "-c", ENDLESS, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        jobs.append(job := subprocess.Popen(command, cwd=tmp_path, process_group=0, **pipes))
        for _ in range(3):
            assert job.stdout.readline()
        return job

    yield start
    for job in jobs:
        with job, contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.parametrize("pool", [(), ("pool",)])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_saves_and_then_ends_the_job(number, pool, start, tmp_path):
    os.killpg((job := start(*pool)).pid, number)  # the workers too, as a scheduler does
    assert job.wait(60) != 0
    part = td.load(tmp_path / "a.nc")
    assert part.steps > 1
    assert_same(part, td.simulate(MRP, LEARNER, part.steps))
    assert os.listdir(tmp_path) == ["a.nc"]


def test_a_second_job_is_refused_but_a_killed_one_blocks_nothing(start, tmp_path):
    job = start("pool")
    with pytest.raises(ValueError, match="in use by another job"):
        td.simulate(MRP, td.TD(0.2), 10**15, save_to=tmp_path / "a.nc")
    job.kill()  # its worker lives on
    job.wait()
    assert td.simulate(MRP, td.TD(0.2), 10, save_to=tmp_path / "a.nc").steps == 10


def test_a_second_call_in_the_same_process_is_refused(tmp_path, monkeypatch):
    def rival(*arguments):
        monkeypatch.undo()
        with pytest.raises(ValueError, match="in use by another job"):
            td.simulate(MRP, LEARNER, 5, save_to=tmp_path / "link.nc")
        return Job.advance(*arguments)

    (tmp_path / "link.nc").symlink_to("a.nc")
    monkeypatch.setattr(Job, "advance", rival)
    assert td.simulate(MRP, LEARNER, 5, save_to=tmp_path / "a.nc").steps == 5


def test_ctrl_c_waits_for_the_first_save(tmp_path, monkeypatch):
    def interrupted(*arguments, write=netcdf.write):
        signal.raise_signal(signal.SIGINT)
        write(*arguments)

    monkeypatch.setattr(netcdf, "write", interrupted)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        td.simulate(MRP, LEARNER, 10**6, save_to=tmp_path / "a.nc", save_every=0)
    signal.signal(signal.SIGINT, usual)
    assert td.load(tmp_path / "a.nc").steps > 0


@pytest.mark.parametrize(("latency", "save_every"), [(0.001, 60), (0.05, 60), (5, 1), (0.01, 0)])
def test_strides_hide_latency_and_risk_little(latency, save_every):
    """On a made-up clock, where a step takes a microsecond."""
    pace = driver._Pace(save_every)
    elapsed = 0
    for _ in range(40):
        took = latency + 1e-6 * pace.stride
        assert took <= max(1, elapsed / 10, 4 * latency) * 1.1
        elapsed += took
        pace.note(took, state_moved=True)
    assert latency / took < 0.3


def test_inputs_that_differ_in_their_last_bit_are_the_same_experiment(tmp_path):
    def run(steps, wobble, **options):
        problem = td.Problem(td.MRP(MRP.chain.P, MRP.values * wobble, 0.9), np.eye(6) * wobble)
        learner = td.TD(td.sweep([0.1 * wobble, 0.2]), radius=30 * wobble)
        return td.simulate(problem, learner, steps, initial=MRP.values * wobble, **options)

    run(100, 1, save_to=tmp_path / "a.nc")
    assert_same(run(200, 1 + 2**-51, save_to=tmp_path / "a.nc"), run(200, 1))
    with pytest.raises(ValueError, match="another experiment"):
        run(200, 1 + 1e-8, save_to=tmp_path / "a.nc")


@numba_rule
def Named(w, t, alpha, start=1.0, features=1.0, msve=1.0, initial=1.0):
    add(w, alpha * start * features * msve * initial, t.x)


@pytest.mark.parametrize("field", ["start", "features", "msve", "initial"])
def test_a_rules_field_may_share_its_name_with_a_part_of_the_file(field, tmp_path):
    learner = dataclasses.replace(Named(0.1), **{field: td.sweep([1, 2])})
    arguments = td.Problem(MRP, np.eye(6)), learner
    td.simulate(*arguments, 10, start=0, save_to=tmp_path / "a.nc")
    assert_same(td.load(tmp_path / "a.nc").resume(20), td.simulate(*arguments, 20, start=0))


def test_numpy_numbers_in_labels_stay_numbers(tmp_path):
    cells = pd.Index(list(map(tuple, np.array([[0, 1], [2, 3]]))), tupleize_cols=False)
    mrp = td.MRP(pd.DataFrame(np.full((2, 2), 0.5), cells, cells), [1, 0], 0.5)
    td.simulate(mrp, LEARNER, 5).save(tmp_path / "a.nc")
    assert td.load(tmp_path / "a.nc").problem.mrp.states == ((0, 1), (2, 3))


def test_thread_pools_leave_the_unraisable_hook_alone():
    usual = sys.unraisablehook
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            td.simulate(MRP, Named(0.1), 200_000, runs=8, executor=pool)
    assert sys.unraisablehook is usual


@pytest.mark.parametrize("batch_size", [9, 10_000])
@pytest.mark.parametrize("average", [False, True])
def test_replay_resumes_alike_after_any_number_of_episodes(batch_size, average):
    """Early on, some runs have stored their state and others must fill the ring again."""
    arguments = td.problems.boyan(), td.ReplayTD(0.05, 30, batch_size, average=average)
    options = {"runs": 12, "checkpoints": [0], "threads": 1}
    whole = td.simulate(*arguments, episodes=150, **options)
    for first in range(1, 80):
        resumed = td.simulate(*arguments, episodes=first, **options).resume(episodes=150, threads=1)
        assert resumed.weights.equals(whole.weights), first
