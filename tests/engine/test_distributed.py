import concurrent.futures
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client, LocalCluster

import tdlab as td
from helpers import assert_same
from tdlab.rules import add, numba_rule

PROBLEM = td.Problem(
    td.problems.garnet(400, 2, 20).with_policy("uniform"), td.features.gaussian(400, 5)
)
LEARNER = td.TD(td.sweep([0.01, 0.02, 0.05, 0.1, 500]), td.sweep([0, 0.3, 0.9]), average=True)


def run(steps=3000, **options):
    return td.simulate(PROBLEM, LEARNER, steps, runs=7, metrics=["msve", "weight_error"], **options)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")  # forking here is the point
def test_a_process_pool_forked_after_threads_were_used(tmp_path):
    expected = run(threads=2)
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert_same(run(executor=pool, threads=2), expected)
        assert_same(
            run(700, executor=pool, save_to=tmp_path / "a.nc").resume(3000, executor=pool), expected
        )


def test_a_thread_pool_and_episodes():
    arguments = (td.problems.random_walk(), td.NStepTD(0.1, td.sweep([1, 4])))
    options = {"episodes": 300, "runs": 5}
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert_same(
            td.simulate(*arguments, **options, executor=pool), td.simulate(*arguments, **options)
        )


class Counting(concurrent.futures.Executor):
    """Runs each task from its pickle, and notes the sizes."""

    def __init__(self):
        self.sizes = []

    def submit(self, function, *arguments):
        message = pickle.dumps(arguments)
        future = concurrent.futures.Future()
        self.sizes.append(len(message))
        future.set_result(function(*pickle.loads(message)))
        return future


def test_the_problem_is_not_sent_with_each_task():
    executor = Counting()
    assert_same(run(executor=executor), run())
    assert len(executor.sizes) > 1
    assert sum(executor.sizes) < len(pickle.dumps(PROBLEM))


def test_workers_that_share_no_files(monkeypatch):
    monkeypatch.setattr("tdlab._engine.distribute._open", lambda parcel: None)
    assert_same(run(executor=Counting()), run())


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def test_a_dask_cluster(client):
    assert_same(run(executor=client), run())

    @numba_rule
    def Local(w, t, alpha):
        add(w, alpha * t.reward, t.x)

    arguments = PROBLEM, Local(0.1), 100
    assert_same(td.simulate(*arguments, runs=3, executor=client), td.simulate(*arguments, runs=3))


def test_a_dask_worker_killed_midway(client):
    pids = client.run(os.getpid)
    killed = []

    def kill_a_busy_worker():
        for _ in range(2000):
            busy = [
                worker
                for worker, keys in client.processing().items()
                if any("work" in k for k in keys)
            ]
            if busy:
                os.kill(pids[busy[0]], signal.SIGKILL)
                return killed.append(busy[0])
            time.sleep(0.005)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    result = run(5_000_000, executor=client)
    killer.join()
    assert killed
    assert_same(result, run(5_000_000))


def test_a_dask_cluster_that_saves_a_study(client, tmp_path):
    tasks = td.per_run([td.problems.collision(seed) for seed in range(5)])
    learners = {"TD": LEARNER, "TDC": td.TDC(0.01, 0.02, average=td.Tail(99))}
    options = {"metrics": "rmsve_time_average", "record": ["weights", "helper"]}
    for steps in (300, 9000):
        saving = {"executor": client, "save_to": tmp_path / "a.nc", "save_every": 0}
        td.compare(tasks, learners, steps, **options, **saving)
    found = td.load(tmp_path / "a.nc")
    expected = td.compare(tasks, learners, 9000, **options)
    for name in learners:
        assert_same(found[name], expected[name])
    assert found["TDC"].history("helper")[:, -1].equals(expected["TDC"].history("helper")[:, -1])


def test_a_small_dask_cluster_gets_tasks_enough_for_workers_that_join(client, monkeypatch):
    submit = client.submit
    tasks = []
    monkeypatch.setattr(client, "nthreads", lambda: {"the first worker": 1})
    monkeypatch.setattr(client, "submit", lambda *x, **y: tasks.append(x) or submit(*x, **y))
    td.simulate(PROBLEM, td.TD(0.1), 10, runs=64, executor=client)
    assert len(tasks) > 24


def test_loky_takes_a_rule_from_the_main_script():
    code = """
import loky, tdlab as td
@td.rules.numba_rule
def Counter(w, t, alpha):
    w[0] += alpha
with loky.ProcessPoolExecutor(1) as pool:
    print(td.simulate(td.problems.cycle(), Counter(0.5), 8, executor=pool).weights[0, 0].item())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "4.0\n"
