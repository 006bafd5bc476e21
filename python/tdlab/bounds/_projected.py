"""Bounds on projected linear TD: the splitting paper's, and Bhandari, Russo and Singal's (2018)."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.assumptions import (
    SLACK,
    at_most,
    require,
    require_ergodic,
    require_stationary,
)
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners.base import Learner, Tail
from tdlab._learners.prediction import TD, MeanAdjustedTD
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array, SamplingName, Start
from tdlab.bounds._bound import Bound, evaluate
from tdlab.schedules import InverseSqrtHorizon, Polynomial


def _covariance_spectrum(problem: Problem) -> Array:
    """The eigenvalues of Phi' D Phi, in increasing order."""
    mu = problem.mrp.stationary
    features = problem.features
    if features is None:
        return np.sort(mu)
    norm = math.sqrt((features * features).sum(axis=1).max())
    require(
        at_most(norm, 1),
        "feature rows of norm at most 1",
        f"one has norm {norm:.6g}; use td.features.normalize",
    )
    rank = len(problem.span.columns)
    require(
        rank == problem.n_features,
        "features of full column rank",
        f"their rank is {rank} of {problem.n_features}",
    )
    lengths = np.linalg.svd(np.sqrt(mu)[:, None] * dense(features), compute_uv=False)
    return np.asarray(lengths[::-1] ** 2)


class _Conditions:
    """A call's problem, start and initial weights. A sweep's settings share what follows."""

    def __init__(
        self,
        problem: Problem | MRP,
        initial: ArrayLike | None,
        start: Start | None,
        sampling: SamplingName,
    ) -> None:
        self.problem = as_problem(problem)
        require_ergodic(self.problem.mrp, sampling)
        require_stationary(self.problem.mrp, start)
        self.first = self.problem.basis.weights("initial", initial)
        self.curvature = functools.cache(self._curvature)

    def _curvature(self, lam: float) -> float:
        return float(np.linalg.eigvalsh(self.problem.splitting(lam).symmetric)[-1])

    @functools.cached_property
    def spectrum(self) -> Array:
        return _covariance_spectrum(self.problem)


class _Setting:
    """The symbols of the analysis, for one setting whose assumptions hold.

    g is 1 - gamma, G bounds an update's norm, E0 is the squared starting distance from the fixed
    point, and tau is the mixing time.
    """

    def __init__(self, conditions: _Conditions, learner: Any, about: type[Learner] = TD) -> None:
        self.problem = problem = conditions.problem
        self.mrp = mrp = problem.mrp
        accumulating = getattr(learner, "trace", "accumulating") == "accumulating"
        require(
            isinstance(learner, about) and accumulating,
            "TD with accumulating traces" if about is TD else about.__name__,
            f"the learner is {learner}",
        )
        require(
            not isinstance(learner.average, Tail), "no tail average", f"it has {learner.average}"
        )
        require(learner.radius is not None, "a projection on a ball", "radius=None")
        self.spectrum = conditions.spectrum
        self.curvature = conditions.curvature
        self.lam = getattr(learner, "lam", 0.0)
        self.radius = learner.radius
        self.alpha = learner.alpha
        self.limit = problem.fixed_point(self.lam)
        first = conditions.first
        for what, point in ("fixed point", self.limit), ("initial weights", first):
            norm = float(np.linalg.norm(point))
            require(
                at_most(norm, self.radius),
                f"the {what} inside the ball",
                f"the norm is {norm:.6g} and radius={self.radius:g}",
            )
        self.g = 1 - mrp.gamma
        self.G = mrp.max_reward + 2 * self.radius
        self.E0 = np.sum((self.limit - first) ** 2)
        self.diameter = self.radius + np.linalg.norm(self.limit)  # the farthest the iterate can be

    def tau(self, eps: ArrayLike) -> Any:
        return self.mrp.chain.mixing_time(eps)

    def require_no_trace(self) -> None:
        require(self.lam == 0, "TD(0)", f"lam={self.lam}")

    def corollary(self, T: Array) -> dict[str, Any]:
        """Corollary 2, or 4 with a trace."""
        root = np.sqrt(T)
        decay = self.mrp.gamma * self.lam
        matches: object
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
            curvature = self.curvature(self.lam)
        else:
            curvature = self.spectrum[-1] * (2 if metric == "dirichlet" else 1)
        return float(curvature * self.diameter**2)


def _corollary(
    name: str, metric: str, conditions: _Conditions, *, learner: Learner, steps: ArrayLike
) -> Bound:
    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(conditions, learner)
        gamma = s.mrp.gamma
        # The metric's coefficient in f_lam, whose other terms are not negative.
        shares = {"fixed_point_error": s.g / (1 - gamma * s.lam), "dirichlet": (1 - s.lam) * gamma}
        share = shares.get(metric, 1)
        require(share > 0, "gamma above 0 and lam below 1", f"gamma={gamma} and lam={s.lam}")
        terms = {term: x / share for term, x in s.corollary(T).items()}
        return terms | {"trivial": s.worst(metric)}

    return evaluate(
        name,
        figures,
        metric=metric,
        iterate="average",
        learner=learner,
        steps=steps,
        fixed_horizon=True,
    )


def projected_td(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Corollary 2, or Corollary 4 when lam > 0: f_lam at the averaged iterate."""
    lam = getattr(learner, "lam", 0)
    numbers = sorted({"4" if x else "2" for x in getattr(lam, "values", [lam])})
    name = f"Corollary {' and '.join(numbers)}"
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)
    return _corollary(name, "splitting", conditions, learner=learner, steps=steps)


def d_norm(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Eq. 16, which is also Bhandari's 3(a): the squared D-norm distance to the fixed point."""
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)
    return _corollary("Eq. 16", "fixed_point_error", conditions, learner=learner, steps=steps)


def dirichlet(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Eq. 17: the squared Dirichlet distance to the fixed point, with no factor 1/(1 - gamma)."""
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)
    return _corollary("Eq. 17", "dirichlet", conditions, learner=learner, steps=steps)


def mean_reward_variance(problem: Problem | MRP, steps: int) -> float:
    """Lemma 3, exactly: the variance of the mean of `steps` rewards from a stationary start."""
    T = check.whole("steps", steps, low=1, high=math.inf)
    return float(_mean_reward_variances(as_problem(problem).mrp, [T])[0])


def _mean_reward_variances(mrp: MRP, horizons: Sequence[int]) -> Array:
    require_ergodic(mrp)
    check.dense_size("the mean reward's variance", mrp.n_states)
    n = mrp.n_states
    mu = mrp.stationary
    outcomes = mrp.outcomes
    mean = mu @ mrp.expected_rewards
    flow = mu[outcomes.row] * outcomes.probability
    surprise = outcomes.reward - mean
    # The last column of this matrix's T-th power is sum_j (T - j) P^(j-1) (R - mean).
    summer = np.eye(n + 2)
    summer[:n, :n] = dense(mrp.chain.P) - mu
    summer[:n, n] = mrp.expected_rewards - mean
    summer[n, n + 1] = 1
    columns = np.zeros((n + 2, len(horizons)))
    columns[-1] = 1
    for bit in range(max(horizons, default=0).bit_length()):  # the horizons share the squarings
        summer = summer @ summer if bit else summer
        has_bit = [bool(T >> bit & 1) for T in horizons]
        columns[:, has_bit] = summer @ columns[:, has_bit]
    T = np.array(horizons, float)
    arriving = np.bincount(outcomes.next_state, flow * surprise, n)
    return np.asarray((flow @ surprise**2 + 2 * arriving @ columns[:n] / T) / T)


def mean_adjusted(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Corollary 3 with explicit constants: the msve of mean-adjusted TD.

    The term "mean" is the unavoidable Var/(1 - gamma)^2. The others expand the square of the
    features' error plus TD's, both apart from their means.
    """
    # The variance does not depend on the learner, so a sweep's settings share it.
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)
    variances = functools.cache(functools.partial(_mean_reward_variances, conditions.problem.mrp))

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(conditions, learner, about=MeanAdjustedTD)
        mrp = s.mrp
        mu = mrp.stationary

        def spread(z: Array) -> float:
            return float(mrp.chain.d_norm(z - mu @ z))

        td = np.sqrt(sum(s.corollary(T).values()) / (s.g + mrp.gamma / mrp.chain.relaxation_time))
        misfit = spread(s.problem.basis.values(s.limit) - mrp.values)
        variance = variances(tuple(map(int, T.flat))).reshape(T.shape)
        reach = s.radius * math.sqrt(s.spectrum[-1]) + spread(mrp.values)
        terms = {
            "mean": variance / s.g**2,
            "approximation": misfit**2,
            "td": td**2,
            "cross": 2 * misfit * td,
        }
        return terms | {"trivial": (2 * mrp.max_reward / s.g) ** 2 + reach**2}

    return evaluate(
        "Corollary 3",
        figures,
        metric="msve",
        iterate="average",
        learner=learner,
        steps=steps,
        fixed_horizon=True,
    )


def bhandari_constant(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Bhandari, Russo and Singal's Theorem 3(b): the last weights' error, at a constant alpha."""
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(conditions, learner)
        s.require_no_trace()
        rate = 2 * s.g * s.spectrum[0]
        alpha = s.alpha
        require(
            isinstance(alpha, float) and 0 < alpha < 1 / rate,
            f"a constant alpha above 0 and below 1/(2 omega (1 - gamma)) = {1 / rate:g}",
            f"alpha={alpha}",
        )
        noise = alpha * s.G**2 * (9 + 12 * s.tau(alpha)) / rate
        return {"init": np.exp(-alpha * rate * T) * s.E0, "noise": noise, "trivial": s.diameter**2}

    return evaluate(
        "Bhandari 3(b)",
        figures,
        metric="weight_error",
        iterate="last",
        learner=learner,
        steps=steps,
        least_steps=0,
    )


def bhandari_schedule(problem: Problem | MRP) -> Polynomial:
    """The step sizes 1/(omega (1 - gamma) (t + 1)) that `bhandari_decaying` needs."""
    problem = as_problem(problem)
    require_ergodic(problem.mrp)
    return Polynomial(1 / (_covariance_spectrum(problem)[0] * (1 - problem.mrp.gamma)))


def bhandari_decaying(
    problem: Problem | MRP,
    learner: Learner,
    steps: ArrayLike,
    initial: ArrayLike | None = None,
    *,
    start: Start | None = None,
    sampling: SamplingName = "markov",
) -> Bound:
    """Their Theorem 3(c): the averaged iterate's D-norm error under `bhandari_schedule`."""
    conditions = _Conditions(problem, initial, start=start, sampling=sampling)

    def figures(learner: Learner, T: Array) -> dict[str, Any]:
        s = _Setting(conditions, learner)
        s.require_no_trace()
        scale = 1 / (s.spectrum[0] * s.g)
        matches = type(s.alpha) is Polynomial and np.allclose(
            dataclasses.astuple(s.alpha), (scale, 1, 1), rtol=SLACK, atol=0
        )
        require(
            matches,
            f"alpha = {scale:.6g}/(t + 1)",
            f"alpha={s.alpha}; pass td.bounds.bhandari_schedule(problem)",
        )
        noise = s.G**2 * (9 + 24 * s.tau(scale / (T + 1))) * (1 + np.log(T)) * scale / (T * s.g)
        return {"noise": noise, "trivial": s.worst("fixed_point_error")}

    return evaluate(
        "Bhandari 3(c)",
        figures,
        metric="fixed_point_error",
        iterate="average",
        learner=learner,
        steps=steps,
    )
