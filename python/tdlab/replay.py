"""The replay paper's analysis: V_{k+1} - V = A (V_k - V) + alpha w_k, and its lemmas."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import xarray as xr
from numpy.typing import ArrayLike

from tdlab._data.transitions import sample
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.prediction import ReplayTD
from tdlab._models.mrp import MRP
from tdlab._simulation import simulate
from tdlab._support import checks as check
from tdlab._support.grids import Grid
from tdlab._support.types import Array, Start
from tdlab._theory.replay_constants import Constants, mixing_time

__all__ = ["Lemmas", "lemmas", "lyapunov_matrix", "noise", "system_matrix"]


def system_matrix(problem: Problem | MRP, alpha: float) -> Array:
    """Eq. 6: A = I - alpha D (I - gamma P). With features, the same for the weights."""
    matrix = as_problem(problem).update_for(Aim()).matrix
    return np.eye(len(matrix)) - check.real("alpha", alpha, 0, above=True) * matrix


def lyapunov_matrix(problem: Problem | MRP, alpha: float) -> Array:
    """Eq. 8: the M with A'MA - M = -I."""
    A = system_matrix(problem, alpha)
    radius = np.abs(np.linalg.eigvals(A)).max()
    require(radius < 1, "a stable system matrix", f"its spectral radius is {radius:.6g}")
    return np.asarray(scipy.linalg.solve_discrete_lyapunov(A.T, np.eye(len(A))))


class Lemmas(NamedTuple):
    """What Lemmas 3.1 to 3.4 guarantee."""

    iterate: float  # 3.1: |V_k|_inf, on every path
    contraction: float  # 3.2: |A|_inf, the paper's rho
    lyapunov: float  # 3.2: |M|_2
    first_moment: float  # 3.3: E |w_k|
    second_moment: float  # 3.4: E |w_k|^2


def _single(learner: ReplayTD) -> None:
    check.instance("learner", learner, ReplayTD, remedy="a td.ReplayTD")
    require(learner.scheme == "uniform", "uniform replay", f"scheme={learner.scheme!r}")
    if Grid(learner).axes:
        raise ValueError(f"the learner {learner} holds a sweep; pass one setting at a time")


def lemmas(problem: Problem | MRP, learner: ReplayTD, distance: float = 0.0) -> Lemmas:
    """`distance` is d_k: 0 from a stationary start, and at most `chain.distance(k)` from any."""
    _single(learner)
    c = Constants(problem, learner, initial=None, t1=mixing_time(problem))
    d = check.real("distance", distance, low=0, high=1)
    n = c.n
    return Lemmas(
        iterate=c.R / c.g,
        contraction=math.exp(c.log_rho),
        lyapunov=2 * n / (c.alpha * c.g * c.m),
        first_moment=4 * math.sqrt(n) * c.R / c.g * (c.x + 3 * n**2 * c.y + 16 * n * d),
        second_moment=4 * n * (c.R + 1) ** 2 / c.g**2 * (c.u + c.v + 8 * n * d),
    )


def noise(
    problem: Problem | MRP,
    learner: ReplayTD,
    checkpoints: ArrayLike,
    *,
    runs: int = 1,
    seed: int = 0,
    initial: ArrayLike | None = None,
    start: Start | None = None,
    threads: int | None = None,
) -> xr.Dataset:
    """The norm of the noise w_k at these steps of `simulate`'s own runs, shaped (run, step).

    Eq. 11 splits "total" into "batch" (batch minus buffer) and "buffer" (buffer minus stationary).
    """
    _single(learner)
    task = as_problem(problem)
    alpha = learner.alpha
    size = check.whole("buffer_size", learner.buffer_size)
    plain = (
        isinstance(alpha, float) and alpha > 0 and learner.radius is None and task.features is None
    )
    require(plain, "a table, a constant alpha and no projection", f"got {learner} on {task}")
    times = np.unique(check.times("checkpoints", checkpoints, "step"))
    last = ReplayTD(alpha, size, learner.batch_size)
    result = simulate(
        task,
        last,
        0,
        runs=runs,
        seed=seed,
        initial=initial,
        start=start,
        metrics=(),
        threads=threads,
    )
    before, batch = np.empty((2, len(times), runs, task.n_features))
    for i, k in enumerate(times):
        result = result.resume(k, threads=threads)
        before[i] = result.weights
        result = result.resume(k + 1, threads=threads)
        batch[i] = (result.weights - before[i]) / alpha

    buffer = np.empty_like(batch)
    for run in range(runs):
        log = sample(task, size + times.max(initial=0) + 1, seed=seed, run=run, start=start)
        for i, k in enumerate(times):
            held = slice(k + 1, k + 1 + size)
            V = before[i, run]
            errors = (
                log.reward[held] + log.discount[held] * V[log.next_state[held]] - V[log.state[held]]
            )
            buffer[i, run] = np.bincount(log.state[held], log.ratio[held] * errors, len(V)) / size
    mean = result.problem.mean_update(before)
    parts = {"batch": batch - buffer, "buffer": buffer - mean, "total": batch - mean}
    norms = {name: (("run", "step"), np.linalg.norm(x, axis=2).T) for name, x in parts.items()}
    return xr.Dataset(norms, {"run": np.arange(runs), "step": times})
