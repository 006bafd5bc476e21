"""Each metric and fixed point, against dense formulas built from the raw arrays."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import matrix_power, pinv, solve
from numpy.testing import assert_allclose

import tdlab as td
from tdlab._evaluation.metrics import AT_WEIGHTS

RNG = np.random.default_rng(0)
N = 20
GAMMA = 0.9
P = RNG.dirichlet(np.ones(N), (N, 2))
REWARDS = RNG.normal(size=(N, 2, N))
TARGET, OTHER = RNG.dirichlet([5, 5], (2, N))
START = np.append(RNG.dirichlet(np.ones(N - 1)), 0)
EYE = np.eye(N)
FULL = td.features.gaussian(N, 3)
FEATURES = {
    "table": None,
    "dense": FULL,
    "dependent": np.column_stack([FULL, FULL[:, 0] - FULL[:, 1], np.zeros(N)]),
    "sparse": td.features.aggregation(N, 10),
    "dependent sparse": td.features.tile_coding(N, 2, 3),
}


class Dense:
    def __init__(self, task, features):
        behavior = OTHER if "off-policy" in task else TARGET
        episodic = "episodic" in task
        ends = {"start": START, "terminal": [N - 1]} if episodic else {}
        self.problem = td.Problem(
            td.MDP(P, REWARDS, GAMMA, **ends).with_policy(TARGET, behavior), features
        )
        live = np.arange(N) < N - episodic
        self.chain = np.einsum("sa,sat->st", behavior, P)
        self.chain = self.chain * live + np.outer(self.chain[:, -1] * episodic, START)
        self.mu = matrix_power(self.chain, 200)[0]
        self.moves = GAMMA * np.einsum("sa,sat->st", TARGET, P) * np.outer(live, live)
        self.r = np.einsum("sa,sat,sat->s", TARGET, P, REWARDS) * live
        self.phi = EYE if features is None else sp.csr_array(features).toarray()

    def system(self, lam, emphatic=False, n=1):
        mass = (
            lam * self.mu + (1 - lam) * solve((EYE - self.moves).T, self.mu)
            if emphatic
            else self.mu
        )
        ahead = np.linalg.inv(EYE - lam * self.moves) @ sum(
            matrix_power(self.moves, k) for k in range(n)
        )
        tests = self.phi.T * mass @ ahead
        return tests @ (EYE - self.moves) @ self.phi, tests @ self.r

    def metrics(self, w, *aim, shift=0.0):
        (A, b) = self.system(*aim)
        mu = self.mu
        phi = self.phi
        theta = pinv(A, 1e-10) @ b
        v = phi @ w + shift
        error = v - solve(EYE - self.moves, self.r)
        z = v - phi @ theta
        residual = phi.T * mu @ (self.r + self.moves @ v - v)
        mspbe = residual @ pinv(phi.T * mu @ phi, 1e-10) @ residual
        return {
            "msve": mu @ error**2,
            "rmsve": np.sqrt(mu @ error**2),
            "sse": error[mu > 0] @ error[mu > 0],  # only the terminal state has no mass
            "rsse": np.linalg.norm(error[mu > 0]),
            "max_error": np.abs(error[mu > 0]).max(),
            "rms": np.sqrt(np.mean(error[mu > 0] ** 2)),
            "weight_error": np.sum((pinv(A, 1e-10) @ A @ (w - theta)) ** 2),
            "fixed_point_error": mu @ z**2,
            "dirichlet": np.sum(mu[:, None] * self.chain * (z - z[:, None]) ** 2) / 2,
            "splitting": z * mu @ (EYE - self.moves) @ z
            if shift
            else (w - theta) @ A @ (w - theta),
            "mspbe": mspbe,
            "rmspbe": np.sqrt(mspbe),
        }


@pytest.mark.parametrize("basis", FEATURES)
@pytest.mark.parametrize("task", ["plain", "episodic", "off-policy", "episodic off-policy"])
def test_recorded_metrics_use_each_settings_own_fixed_point(task, basis):
    dense = Dense(task, FEATURES[basis])
    lams = [0, 0.3, 0.5, 0.6, 1]
    cases = (
        (td.TD(0.01, td.sweep(lams)), [(lam,) for lam in lams]),
        (td.EmphaticTD(0.002, td.sweep([0, 0.5])), [(0, True), (0.5, True)]),
        (td.NStepTD(0.01, td.sweep([1, 3])), [(0,), (0, False, 3)]),
    )
    for learner, aims in cases:
        result = td.simulate(dense.problem, learner, 300, metrics=AT_WEIGHTS, initial=0.3)
        for index, aim in enumerate(aims):
            w = result.weights.values[index, 0]
            for name, expected in dense.metrics(w, *aim).items():
                assert_allclose(result[name][index, 0, -1], expected, rtol=1e-8, err_msg=name)
                if len(aim) == 1:
                    assert_allclose(dense.problem.error(name, w, *aim), expected, rtol=1e-8)
    A, b = dense.system(0.5)
    assert_allclose(dense.problem.fixed_point(0.5), pinv(A, 1e-10) @ b, atol=1e-10)
    assert_allclose(dense.problem.mean_update(w, 0.5), b - A @ w, atol=1e-12)


@pytest.mark.parametrize("basis", FEATURES)
def test_mean_adjusted_values_are_what_is_scored(basis):
    dense = Dense("plain", FEATURES[basis])
    result = td.simulate(dense.problem, td.MeanAdjustedTD(0.05, 5), 400, metrics=AT_WEIGHTS)
    w = result.weights.values[0]
    shift = td.sample(dense.problem, 400).reward.mean() / (1 - GAMMA) - dense.mu @ dense.phi @ w
    assert_allclose(result.values[0], dense.phi @ w + shift)
    for name, expected in dense.metrics(w, 0, shift=shift).items():
        assert_allclose(result[name][0, -1], expected, rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("task", ["plain", "off-policy"])
def test_differential_td_is_scored_up_to_a_constant(task):
    dense = Dense(task, FULL)
    chain = dense.moves / GAMMA
    law = matrix_power(chain, 200)[0]
    truth = solve(EYE - chain + law, dense.r - law @ dense.r)
    result = td.simulate(dense.problem, td.DifferentialTD(0.01, 0.5), 500, metrics=["msve", "sse"])
    error = result.values.values[0] - truth
    assert_allclose(result["msve"][0, -1], dense.mu @ (error - dense.mu @ error) ** 2)
    assert_allclose(result["sse"][0, -1], N * error.var())


@pytest.mark.parametrize("learner", [td.TD(td.sweep([0.1, 0.2])), td.ReplayTD(0.3, 20, 3)])
def test_the_time_average_covers_every_earlier_step(learner):
    problem = Dense("plain", None).problem
    every = td.simulate(problem, learner, 700, metrics="sse", checkpoints=range(701))["sse"]
    result = td.simulate(problem, learner, 333, metrics="sse_time_average").resume(700)
    assert_allclose(result["sse_time_average"][..., -1], every[..., :-1].mean("step"))


def test_tiny_features_are_not_missing_ones():
    mrp = Dense("plain", None).problem.mrp
    scales = np.array([1e-9, 1, 1e-9])
    plain = td.Problem(mrp, FULL)
    scaled = td.Problem(mrp, FULL * scales)
    assert_allclose(scaled.fixed_point() * scales, plain.fixed_point())
    assert_allclose(scaled.error("mspbe", 1 / scales), plain.error("mspbe", np.ones(3)))


def test_a_fixed_point_with_gamma_next_to_one():
    mrp = td.MDP(P, np.abs(REWARDS), 1 - 1e-15).with_policy(TARGET)
    theta = td.Problem(mrp, np.column_stack([np.ones(N), FULL])).fixed_point()
    assert_allclose(theta[0], mrp.stationary @ mrp.expected_rewards / (1 - mrp.gamma), rtol=1e-12)
