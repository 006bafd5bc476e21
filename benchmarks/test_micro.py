"""Microbenchmarks of the sampler, the ring and each rule: pytest benchmarks"""

import numpy as np
import pytest

import tdlab as td
from workloads import Workload

ALPHAS = td.sweep(np.geomspace(0.001, 0.02, 8))
LEARNERS = {
    "td": td.TD,
    "td-lambda": lambda alpha: td.TD(alpha, 0.9),
    "projected-averaged": lambda alpha: td.TD(alpha, radius=50, average=True),
    "replay": lambda alpha: td.ReplayTD(alpha, 1000, 8),
    "mean-adjusted": lambda alpha: td.MeanAdjustedTD(alpha, 50),
    "true-online": lambda alpha: td.TrueOnlineTD(alpha, 0.9),
    "n-step": lambda alpha: td.NStepTD(alpha, 4),
    "gtd2": lambda alpha: td.GTD2(alpha, 0.01),
    "tdc": lambda alpha: td.TDC(alpha, 0.01),
    "emphatic": lambda alpha: td.EmphaticTD(alpha, 0.9),
    "lstd": lambda alpha: td.LSTD(ridge=alpha),
    "differential": lambda alpha: td.DifferentialTD(alpha, 0.1),
}


@pytest.mark.parametrize("runs", [1, 32])
@pytest.mark.parametrize("n_states", [100, 100_000])
def test_sampler(benchmark, n_states, runs):
    chain = Workload("", n_states, 1, 1).new_problem().mrp.chain
    assert benchmark(chain.sample, 320_000 // runs, runs, start=0).size == 320_000


def test_ring(benchmark):
    buffer = td.ReplayBuffer(10_000)

    def add_and_sample():
        buffer.add(0, 1.0, 1, 0.9)
        return buffer.sample(32)

    assert len(benchmark(add_and_sample)) == 32


@pytest.mark.parametrize("alpha", [0.01, ALPHAS], ids=["single", "sweep"])
@pytest.mark.parametrize("n_features", [0, 16], ids=["tabular", "linear"])
@pytest.mark.parametrize("rule", LEARNERS)
def test_rule(benchmark, rule, n_features, alpha):
    call = Workload("", 100, 8, 20_000, n_features).tdlab(LEARNERS[rule](alpha))
    assert np.isfinite(benchmark(call)).all()
