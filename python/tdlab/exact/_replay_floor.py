"""The error floor of tabular replay, to first order in the step size."""

import numpy as np
import scipy.linalg

from tdlab._evaluation.aim import Aim
from tdlab._evaluation.problem import Problem
from tdlab._support.inputs import dense
from tdlab._support.types import Array
from tdlab.errors import AccuracyError

LARGEST_EXCESS = 0.3  # up to it, the floor was within 25% of simulation


def _relaxation_time(problem: Problem) -> float:
    """The largest 1 / |1 - eigenvalue| of the chain, its eigenvalue 1 aside."""
    mrp = problem.mrp
    gaps = np.abs(1 - np.linalg.eigvals(dense(mrp.chain.P) - mrp.stationary))
    return float(1 / max(gaps.min(), np.finfo(float).tiny))


def require_range(
    problem: Problem, *, alpha: float, buffer_size: int, batch_size: int, independent: bool
) -> None:
    """The floor leaves out the noise in each step's own matrix. That comes from the batch, and from
    the chain lingering while the weights move, unless the buffer outlasts it.
    """
    tau = 1.0 if independent else _relaxation_time(problem)
    pull = float(np.linalg.norm(problem.update_for(Aim()).matrix, 2))
    of_batch = 0.7 * alpha / batch_size
    of_chain = alpha * (0.7 + 10 * pull * tau)
    of_buffer = (0.7 / problem.mrp.stationary.min() + 6 * tau) / buffer_size
    if of_batch + min(of_chain, of_buffer) > LARGEST_EXCESS:
        raise AccuracyError(
            f"the replay floor is first-order, and alpha={alpha:g} with "
            f"buffer_size={buffer_size:,} "
            f"and batch_size={batch_size:,} is outside its range on a chain that relaxes in "
            f"{tau:.3g} steps; simulate this setting. The floor holds at a smaller alpha, or a "
            "larger buffer and batch"
        )


def covariance(problem: Problem, alpha: float, buffer_size: int, batch_size: int) -> Array:
    """Cov(V_k - V) as k grows. At V, the TD errors are martingale differences."""
    mrp = problem.mrp
    outcomes = mrp.outcomes
    n = mrp.n_states
    V = mrp.values
    N = float(buffer_size)
    delta = outcomes.reward + mrp.gamma * V[outcomes.next_state] - V[outcomes.row]
    noise = np.diag(mrp.stationary * outcomes.totals(outcomes.probability * delta**2))
    one = np.eye(n)
    A = one - alpha * problem.update_for(Aim()).matrix
    X = scipy.linalg.solve_discrete_lyapunov(A, alpha**2 * noise)
    # The corner of this matrix's N-th power is M = sum_j (N - j) A^j.
    summer = np.block([[A, A, 0 * one], [0 * one, one, one], [0 * one, 0 * one, one]])
    M = np.linalg.matrix_power(summer, buffer_size)[:n, 2 * n :]
    return np.asarray((N * X + M @ X + X @ M.T) / N**2 + (1 - 1 / N) * X / batch_size)
