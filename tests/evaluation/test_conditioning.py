"""Ill-conditioned features, against the same span in a well-conditioned basis."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import tdlab as td

MRP = td.problems.garnet(100, 2, 4, 0.9).with_policy("uniform")
X = np.linspace(0, 1, 100)
BLOCKS = [td.features.polynomial(10, 7)] * 10
BASES = {  # each with a well-conditioned one, and the accuracy that its condition number leaves
    "polynomial": (
        td.features.polynomial(100, 12),
        np.polynomial.legendre.legvander(2 * X - 1, 12),
        1e-6,
    ),
    "radial": (x := td.features.radial(100, 16, 0.2), np.linalg.qr(x)[0], 1e-4),
    "sparse pieces": (
        sp.block_diag(BLOCKS).toarray(),
        sp.block_diag([np.linalg.qr(b)[0] for b in BLOCKS]),
        1e-8,
    ),
    "dependent": (
        td.features.polynomial(100, 10)[:, [*range(11), 3]],
        np.polynomial.legendre.legvander(2 * X - 1, 10),
        1e-6,
    ),
}


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("name", BASES)
def test_fixed_points_and_lstd_keep_every_direction(name, kind):
    features, sound, tolerance = BASES[name]
    problem = td.Problem(MRP, kind(features))
    reference = td.Problem(MRP, sound)
    metrics = ["msve", "mspbe", "splitting"]
    for lam in (0, 0.7):
        assert_allclose(
            features @ problem.fixed_point(lam), sound @ reference.fixed_point(lam), rtol=tolerance
        )
        found, expected = (
            td.simulate(x, td.LSTD(lam), 20_000, metrics=metrics) for x in (problem, reference)
        )
        assert_allclose(found.values, expected.values, rtol=tolerance)
        assert_allclose(found.summary()["mean"], expected.summary()["mean"], rtol=1000 * tolerance)


def test_features_at_the_edge_of_rounding():
    features = td.features.radial(100, 20, 0.2)
    axes = np.linalg.svd(features, full_matrices=False)[0]
    worst, best = (
        p.error("msve", p.fixed_point()) for p in (td.Problem(MRP, axes[:, :k]) for k in (18, 20))
    )
    problem = td.Problem(MRP, features)
    assert 0.99 * best <= problem.error("msve", problem.fixed_point()) <= 1.01 * worst
    assert 0.99 * best <= td.simulate(problem, td.LSTD(), 10**6).final().item() <= 1.05 * worst


def test_lstd_in_a_whitened_basis_keeps_its_definition(tmp_path):
    features = td.features.polynomial(100, 6)
    initial = np.arange(7.0)
    problem = td.Problem(MRP, features)
    for steps, ridge in (3, 0.0), (500, 0.5):
        log = td.sample(MRP, steps)
        x = features[log.state]
        A = x.T @ (x - 0.9 * features[log.next_state])
        b = x.T @ log.reward
        expected = initial + np.linalg.lstsq(A + ridge * np.eye(7), b - A @ initial, 1e-12)[0]
        td.simulate(problem, td.LSTD(ridge=ridge), 2, initial=initial).save(tmp_path / "a.nc")
        assert_allclose(td.load(tmp_path / "a.nc").resume(steps).weights[0], expected, rtol=1e-7)


def test_no_error_or_value_is_that_of_a_terminal_states_untouched_weight():
    mrp = td.MRP([[0, 1], [0, 1]], [1, 0], 1, start=0, terminal=[1])
    for learner in td.TD(0.5), td.LSTD():
        result = td.simulate(mrp, learner, 100, initial=10, metrics=["sse", "rsse"])
        assert_allclose(result["sse"][0, [0, -1]], [81, 0], atol=1e-20)
        assert_allclose(result.values[0], [1, 0])
    assert_allclose(td.fit(td.sample(mrp, 100), td.TD(0.5), initial=10).values[0], [1, 0])
