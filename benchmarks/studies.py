"""Time what studies add, on the Collision task: scoring each step, and a problem for each run."""

import runpy
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numba
import numpy as np

import tdlab as td
from workloads import race

RUNS = 50
STEPS = 20_000
PROBLEMS = [td.problems.collision(seed) for seed in range(RUNS)]


@numba.njit(fastmath=True)
def numba_curves(states, rewards, next_states, discounts, ratios, features, values, mass, alpha):
    """Off-policy TD(0) with rmsve at every step. It is handed its transitions, which favours it."""
    curves = np.empty((RUNS, len(states)))
    n_states, n_features = features.shape
    for run in range(RUNS):
        w = np.zeros(n_features)
        for t in range(len(states)):
            total = 0.0
            for s in range(n_states):
                error = -values[s]
                for j in range(n_features):
                    error += features[s, j] * w[j]
                total += mass[s] * error * error
            curves[run, t] = np.sqrt(total)
            delta = rewards[t]
            for j in range(n_features):
                delta += w[j] * (
                    discounts[t] * features[next_states[t], j] - features[states[t], j]
                )
            for j in range(n_features):
                w[j] += alpha * ratios[t] * delta * features[states[t], j]
    return curves


def every_step() -> None:
    problem = PROBLEMS[0]
    log = td.sample(problem, STEPS)
    columns = map(np.array, (log.state, log.reward, log.next_state, log.discount, log.ratio))
    arrays = *columns, np.array(problem.features), problem.mrp.values, problem.mrp.stationary

    def curves() -> np.ndarray:
        options = {"metrics": "rmsve", "checkpoints": range(STEPS), "threads": 1}
        return td.simulate(problem, td.TD(0.01), STEPS, runs=RUNS, **options)["rmsve"].values

    np.testing.assert_allclose(curves()[0], numba_curves(*arrays, 0.01)[0], rtol=1e-9)
    seconds = race({"tdlab": curves, "Numba": lambda: numba_curves(*arrays, 0.01)}, 7)
    for name, spent in seconds.items():
        print(f"a checkpoint at every step, {name}: {spent / RUNS / STEPS * 1e9:.3g} ns per step")


def problem_per_run(name: str, learner: td.Learner) -> None:
    options = {"runs": RUNS, "metrics": "rmsve_time_average", "threads": 1}
    calls = {
        "shared": lambda: td.simulate(PROBLEMS[0], learner, STEPS, **options),
        "per run": lambda: td.simulate(td.per_run(PROBLEMS), learner, STEPS, **options),
    }
    seconds = race(calls, 7)
    print(f"a problem per run, {name}: {seconds['per run'] / seconds['shared']:.2f}x a shared one")


def collision_study() -> None:
    example = Path(__file__).resolve().parents[1] / "examples" / "collision_study.py"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        began = time.perf_counter()
        runpy.run_path(str(example))
        print(f"the Collision study with its figures: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    every_step()
    problem_per_run("one setting", td.TD(0.01))
    problem_per_run("19 step sizes", td.TD(td.sweep(2.0 ** np.arange(-22, -3))))
    collision_study()
