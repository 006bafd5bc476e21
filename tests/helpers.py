"""What several test files share."""

import json
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "fixtures"
EXAMPLES = Path(__file__).parents[1] / "examples"


def data(name):
    return json.loads((DATA / f"{name}.json").read_text())


def random_chain(n, seed=0):
    """Dense, ergodic and not reversible."""
    return np.random.default_rng(seed).dirichlet(np.full(n, 0.5), n)


def assert_within_standard_errors(samples, expected, allowed=4):
    """`samples` has its runs first. Where they do not vary, they must match to rounding."""
    samples = np.asarray(samples)
    expected = np.asarray(expected)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    gap = np.abs(samples.mean(axis=0) - expected)
    assert (gap <= allowed * error + 1e-10 * np.abs(expected)).all(), gap / error


def assert_same(first, second):
    """Bit-identical weights, and metrics at the checkpoints that both have."""
    np.testing.assert_array_equal(first.weights, second.weights)
    for metric in first.metrics:
        unit = first[metric].dims[-1]
        shared = {unit: np.intersect1d(first[metric][unit], second[metric][unit])}
        assert len(shared[unit]) > 0
        np.testing.assert_array_equal(first[metric].sel(shared), second[metric].sel(shared))
