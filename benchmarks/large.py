"""Time and peak memory of the large exact problems, each in a process of its own."""

import resource
import subprocess
import sys
import time

import numpy as np
import scipy.sparse as sp

import tdlab as td


def solve_and_simulate(P: object, gamma: float) -> None:
    mrp = td.MRP(P, np.random.default_rng(0).random(P.shape[0]), gamma)
    td.simulate(mrp, td.TD(0.1), 10**7, runs=2).summary()


def random_chain(gamma: float) -> None:
    rng = np.random.default_rng(0)
    n = 10**6
    successors = rng.integers(n, size=(n, 8), dtype=np.int32)
    successors[:, 0] = np.roll(np.arange(n), 1)
    parts = rng.dirichlet(np.ones(8), n).ravel(), successors.ravel(), np.arange(n + 1) * 8
    solve_and_simulate(sp.csr_array(parts, shape=(n, n)), gamma)


def grid(gamma: float) -> None:
    ends = np.isin(np.arange(1000), (0, 999))
    line = sp.diags_array([np.ones(999), ends * 1.0, np.ones(999)], offsets=[-1, 0, 1])
    solve_and_simulate(sp.kronsum(line, line, format="csr") / 4, gamma)


def dense() -> None:
    solve_and_simulate(np.random.default_rng(0).dirichlet(np.ones(2000), 2000), 1 - 1e-12)


def exact(n_states: int, n_features: int = 0, average: bool = False) -> None:
    mrp = td.problems.garnet(n_states, 4, 5, 0.95).with_policy("uniform")
    problem = td.Problem(mrp, td.features.gaussian(n_states, n_features) if n_features else None)
    td.exact.learning_curve(problem, td.TD(0.01, average=average), 10 ** np.arange(13))


def predicted(n_states: int, n_features: int, learner: td.Learner) -> None:
    mrp = td.problems.garnet(n_states, 2, 4, 0.9).with_policy("uniform")
    problem = td.Problem(mrp, td.features.gaussian(n_states, n_features) if n_features else None)
    td.predict.learning_curve(problem, learner, np.geomspace(1, 1e12, 121).astype(int))


TRACED = td.TD(0.005, 0.8, average=True)
CASES = {
    "a million random states, gamma 0.95": lambda: random_chain(0.95),
    "the same, gamma 0.9999": lambda: random_chain(0.9999),
    "a 1000 x 1000 grid, gamma 0.95": lambda: grid(0.95),
    "the same grid, gamma 0.9999": lambda: grid(0.9999),
    "2,000 dense states, gamma 1 - 1e-12": dense,
    "exact curve to 10^12, 10 tabular states": lambda: exact(10),
    "exact curve, 50 tabular states": lambda: exact(50),
    "the same, averaged": lambda: exact(50, average=True),
    "exact curve, 200 states, 10 features": lambda: exact(200, 10),
    "predicted curve to 10^12, 100 tabular states": lambda: predicted(100, 0, TRACED),
    "predicted curve, 1,000 tabular states": lambda: predicted(1000, 0, TRACED),
    "the same for TDC": lambda: predicted(1000, 0, td.TDC(0.005, 0.005, 0.5)),
    "the same for replay": lambda: predicted(1000, 0, td.ReplayTD(0.005, 1000, 8)),
    "predicted curve, 100,000 states, 50 features": lambda: predicted(10**5, 50, TRACED),
}

if __name__ == "__main__" and sys.argv[1:]:
    _ = td.simulate, td.exact, td.predict  # imports are not timed
    began = time.perf_counter()
    CASES[sys.argv[1]]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts in kB
    print(f"| {sys.argv[1]} | {time.perf_counter() - began:.1f} | {peak:.1f} |")
elif __name__ == "__main__":
    print("| job | seconds | peak GB |\n|---|---|---|", flush=True)
    for name in CASES:
        subprocess.run([sys.executable, __file__, name], check=True)
