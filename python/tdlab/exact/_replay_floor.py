"""The error floor of tabular replay, to first order in the step size."""

import numpy as np
import scipy.linalg

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.problem import Problem
from tdlab._support.checks import Array


def covariance(problem: Problem, alpha: float, buffer_size: int, batch_size: int) -> Array:
    """Cov(V_k - V) as k grows. At V, the TD errors are martingale differences."""
    mrp, outcomes, n = problem.mrp, problem.mrp._outcomes, problem.mrp.n_states
    V, N = mrp.values, float(buffer_size)
    delta = outcomes.reward + mrp.gamma * V[outcomes.next_state] - V[outcomes.row]
    noise = np.diag(mrp.stationary * outcomes.totals(outcomes.probability * delta**2))
    A, one = np.eye(n) - alpha * problem._matrix(Aim()), np.eye(n)
    X = scipy.linalg.solve_discrete_lyapunov(A, alpha**2 * noise)
    # The corner of this matrix's N-th power is M = sum_j (N - j) A^j.
    summer = np.block([[A, A, 0 * one], [0 * one, one, one], [0 * one, 0 * one, one]])
    M = np.linalg.matrix_power(summer, buffer_size)[:n, 2 * n :]
    return np.asarray((N * X + M @ X + X @ M.T) / N**2 + (1 - 1 / N) * X / batch_size)
