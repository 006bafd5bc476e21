"""Bounds on projected linear TD: the splitting paper's, and Bhandari, Russo and Singal's (2018)."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.prediction import TD, Learner, MeanAdjustedTD
from tdlab._support import checks as check
from tdlab._support.checks import Array
from tdlab._support.inputs import dense
from tdlab._theory.assumptions import SLACK, at_most, require, require_ergodic, require_stationary
from tdlab.bounds._bound import Bound, evaluate
from tdlab.schedules import InverseSqrtHorizon, Polynomial


def _covariance_spectrum(problem: Problem) -> Array:
    """The eigenvalues of Phi' D Phi, in increasing order."""
    mu, features = problem.mrp.stationary, problem.features
    if features is None:
        return np.sort(mu)
    norm = math.sqrt((features * features).sum(axis=1).max())
    require(
        at_most(norm, 1),
        "feature rows of norm at most 1",
        f"one has norm {norm:.6g}; use td.features.normalize",
    )
    rank = len(problem._span[0])
    require(
        rank == problem.n_features,
        "features of full column rank",
        f"their rank is {rank} of {problem.n_features}",
    )
    return np.asarray(
        np.linalg.svd(np.sqrt(mu)[:, None] * dense(features), compute_uv=False)[::-1] ** 2
    )


class _Setting:
    """The symbols of the analysis, for one setting whose assumptions hold."""

    def __init__(self, problem: Any, learner: Any, initial: Any, start: Any, sampling: str) -> None:
        self.problem = problem = as_problem(problem)
        self.mrp = mrp = problem.mrp
        require_ergodic(mrp, sampling)
        require_stationary(mrp, start)
        accumulating = getattr(learner, "trace", "accumulating") == "accumulating"
        require(
            isinstance(learner, TD | MeanAdjustedTD) and accumulating,
            "TD with accumulating traces",
            f"the learner is {learner}",
        )
        require(learner.radius is not None, "a projection on a ball", "radius=None")
        self.spectrum = _covariance_spectrum(problem)
        self.lam, self.radius, self.alpha = learner._number("lam"), learner.radius, learner.alpha
        self.limit, first = (
            problem.fixed_point(self.lam),
            problem._basis.weights("initial", initial),
        )
        for what, point in ("fixed point", self.limit), ("initial weights", first):
            norm = np.linalg.norm(point)
            require(
                at_most(norm, self.radius),
                f"the {what} inside the ball",
                f"the norm is {norm:.6g} and radius={self.radius:g}",
            )
        self.g, self.G = 1 - mrp.gamma, mrp.max_reward + 2 * self.radius
        self.E0 = np.sum((self.limit - first) ** 2)
        self.diameter = self.radius + np.linalg.norm(self.limit)  # the farthest the iterate can be

    def tau(self, eps: Any) -> Any:
        return self.mrp.chain.mixing_time(eps)

    def require_no_trace(self) -> None:
        require(self.lam == 0, "TD(0)", f"lam={self.lam}")

    def corollary(self, T: Array) -> dict[str, Any]:
        """Corollary 2, or 4 with a trace."""
        root, decay = np.sqrt(T), self.mrp.gamma * self.lam
        matches: Any
        if isinstance(self.alpha, InverseSqrtHorizon):
            matches = abs(check.real("scale", self.alpha.scale) - 1) <= SLACK
        else:
            matches = isinstance(self.alpha, float) and np.all(
                abs(self.alpha - 1 / root) <= SLACK * np.minimum(1, 1e3 / root)
            )
        require(
            matches,
            "alpha = 1/sqrt(steps)",
            f"alpha={self.alpha}; pass td.schedules.InverseSqrtHorizon()",
        )
        if self.lam == 0:
            noise = self.G**2 * (9 + 12 * np.maximum(self.tau(1 / root), 1))
        else:
            fading = np.ceil(np.log(root) / -math.log(decay) - SLACK) if decay else T > 1
            noise = (self.G / (1 - decay)) ** 2 * (14 + 28 * np.maximum(self.tau(1 / root), fading))
        return {"init": self.E0 / (2 * root), "noise": noise / (2 * root)}

    def worst(self, metric: str) -> float:
        """The metric's greatest possible value on the ball, or a little more."""
        if metric == "splitting":
            curvature = np.linalg.eigvalsh(self.problem.splitting(self.lam).symmetric)[-1]
        else:
            curvature = self.spectrum[-1] * (2 if metric == "dirichlet" else 1)
        return float(curvature * self.diameter**2)


def _corollary(
    name: str, metric: str, problem: Any, learner: Learner, steps: Any, *arguments: Any
) -> Bound:
    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(problem, learner, *arguments)
        gamma, lam = s.mrp.gamma, s.lam
        # The metric's coefficient in f_lam, whose other terms are not negative.
        share = {"fixed_point_error": s.g / (1 - gamma * lam), "dirichlet": (1 - lam) * gamma}.get(
            metric, 1
        )
        require(share > 0, "gamma above 0 and lam below 1", f"gamma={gamma} and lam={lam}")
        return {term: x / share for term, x in s.corollary(T).items()} | {
            "trivial": s.worst(metric)
        }

    return evaluate(name, metric, "average", learner, steps, figures, fixed_horizon=True)


def projected_td(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Corollary 2, or Corollary 4 when lam > 0: f_lam at the averaged iterate."""
    lam = getattr(learner, "lam", 0)
    numbers = sorted({"4" if x else "2" for x in getattr(lam, "values", [lam])})
    return _corollary(
        f"Corollary {' and '.join(numbers)}",
        "splitting",
        problem,
        learner,
        steps,
        initial,
        start,
        sampling,
    )


def d_norm(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Eq. 16, which is also Bhandari's 3(a): the squared D-norm distance to the fixed point."""
    return _corollary(
        "Eq. 16", "fixed_point_error", problem, learner, steps, initial, start, sampling
    )


def dirichlet(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Eq. 17: the squared Dirichlet distance to the fixed point, with no factor 1/(1 - gamma)."""
    return _corollary("Eq. 17", "dirichlet", problem, learner, steps, initial, start, sampling)


def mean_reward_variance(problem: Any, steps: int) -> float:
    """Lemma 3, exactly: the variance of the mean of `steps` rewards from a stationary start."""
    mrp, T = as_problem(problem).mrp, check.whole("steps", steps, 1, math.inf)
    require_ergodic(mrp)
    check.dense_size("the mean reward's variance", mrp.n_states)
    n, mu, outcomes = mrp.n_states, mrp.stationary, mrp._outcomes
    mean = mu @ mrp.expected_rewards
    flow, surprise = mu[outcomes.row] * outcomes.probability, outcomes.reward - mean
    # The last column of this matrix's T-th power is sum_j (T - j) P^(j-1) (R - mean).
    summer = np.eye(n + 2)
    summer[:n, :n], summer[:n, n], summer[n, n + 1] = (
        dense(mrp.chain.P) - mu,
        mrp.expected_rewards - mean,
        1,
    )
    ahead = np.linalg.matrix_power(summer, T)[outcomes.next_state, -1]
    return float(flow @ (surprise * (surprise + 2 * ahead / T)) / T)


def mean_adjusted(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Corollary 3 with explicit constants: the msve of mean-adjusted TD.

    The term "mean" is the unavoidable Var/(1 - gamma)^2. The others expand the square of the
    features' error plus TD's, both apart from their means.
    """
    # The variance does not depend on the learner, so a sweep's settings share it.
    variance_at = functools.cache(functools.partial(mean_reward_variance, problem))

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(problem, learner, initial, start, sampling)
        s.require_no_trace()
        mrp, mu = s.mrp, s.mrp.stationary

        def spread(z: Array) -> float:
            return float(mrp.chain.d_norm(z - mu @ z))

        td = np.sqrt(sum(s.corollary(T).values()) / (s.g + mrp.gamma / mrp.chain.relaxation_time))
        misfit = spread(s.problem._basis.values(s.limit) - mrp.values)
        variance = np.reshape([variance_at(int(t)) for t in T.flat], T.shape)
        reach = s.radius * math.sqrt(s.spectrum[-1]) + spread(mrp.values)
        terms = {
            "mean": variance / s.g**2,
            "approximation": misfit**2,
            "td": td**2,
            "cross": 2 * misfit * td,
        }
        return terms | {"trivial": (2 * mrp.max_reward / s.g) ** 2 + reach**2}

    return evaluate("Corollary 3", "msve", "average", learner, steps, figures, fixed_horizon=True)


def bhandari_constant(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Bhandari, Russo and Singal's Theorem 3(b): the last weights' error, at a constant alpha."""

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(problem, learner, initial, start, sampling)
        s.require_no_trace()
        rate, alpha = 2 * s.g * s.spectrum[0], s.alpha
        require(
            isinstance(alpha, float) and alpha < 1 / rate,
            f"a constant alpha below 1/(2 omega (1 - gamma)) = {1 / rate:g}",
            f"alpha={alpha}",
        )
        noise = alpha * s.G**2 * (9 + 12 * s.tau(alpha)) / rate
        return {"init": np.exp(-alpha * rate * T) * s.E0, "noise": noise, "trivial": s.diameter**2}

    return evaluate("Bhandari 3(b)", "weight_error", "last", learner, steps, figures, least_steps=0)


def bhandari_schedule(problem: Any) -> Polynomial:
    """The step sizes 1/(omega (1 - gamma) (t + 1)) that `bhandari_decaying` needs."""
    problem = as_problem(problem)
    require_ergodic(problem.mrp)
    return Polynomial(1 / (_covariance_spectrum(problem)[0] * (1 - problem.mrp.gamma)))


def bhandari_decaying(
    problem: Any,
    learner: Learner,
    steps: Any,
    initial: Any = None,
    *,
    start: Any = None,
    sampling: str = "markov",
) -> Bound:
    """Their Theorem 3(c): the averaged iterate's D-norm error under `bhandari_schedule`."""

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(problem, learner, initial, start, sampling)
        s.require_no_trace()
        scale = 1 / (s.spectrum[0] * s.g)
        matches = type(s.alpha) is Polynomial and np.allclose(
            dataclasses.astuple(s.alpha), (scale, 1, 1), SLACK, 0
        )
        require(
            matches,
            f"alpha = {scale:.6g}/(t + 1)",
            f"alpha={s.alpha}; pass td.bounds.bhandari_schedule(problem)",
        )
        noise = s.G**2 * (9 + 24 * s.tau(scale / (T + 1))) * (1 + np.log(T)) * scale / (T * s.g)
        return {"noise": noise, "trivial": s.worst("fixed_point_error")}

    return evaluate("Bhandari 3(c)", "fixed_point_error", "average", learner, steps, figures)
