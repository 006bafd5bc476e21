"""Tabular Q-learning under a fixed behaviour. Near Q* it is TD(0) on the pairs of states and
actions, bootstrapped by the optimal action.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from tdlab._evaluation import control
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require
from tdlab._evaluation.forms import Form
from tdlab._evaluation.problem import Problem
from tdlab._learners.control import QLearning
from tdlab._models.acting import Acting
from tdlab._models.mdp import Policy
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes
from tdlab._support import checks as check
from tdlab._support.types import Array, SamplingName, Start
from tdlab.errors import AccuracyError
from tdlab.predict._task import Task

_TIED = 1e-9  # of the values' size
_LARGEST_BIAS = 0.2  # from maximising over noise, beside the noise itself


def _on_pairs(acting: Acting) -> MRP:
    """Each outcome goes on to each action that the behaviour may take next."""
    mdp = acting.mdp
    outcomes = mdp.outcomes
    n_actions = mdp.n_actions
    policy = np.asarray(acting.policy)
    following = np.where(
        outcomes.terminated[:, None], np.eye(1, n_actions), policy[outcomes.next_state]
    )
    start = acting.own_start
    return MRP.from_outcomes(
        Outcomes.of(
            policy.size,
            row=outcomes.row.repeat(n_actions),
            probability=(outcomes.probability[:, None] * following).ravel(),
            next_state=(outcomes.next_state[:, None] * n_actions + np.arange(n_actions)).ravel(),
            reward=outcomes.reward.repeat(n_actions),
            terminated=outcomes.terminated.repeat(n_actions),
        ),
        mdp.gamma,
        start=((acting.mass if start is None else start.toarray()[0])[:, None] * policy).ravel(),
    )


class PairTask(Task):
    def __init__(
        self, problem: Problem, behavior: Policy | None, start: Start | None, sampling: SamplingName
    ) -> None:
        require(problem.features is None, "a table for Q-learning", "the problem has features")
        mdp = problem.mdp
        behavior = "uniform" if behavior is None else behavior
        self.acting = Acting.of(
            mdp, behavior=behavior, start=start, sampling="markov", max_episode_steps=np.inf
        )
        self.pair_basis = problem.pair_basis
        super().__init__(_on_pairs(self.acting), None, None, sampling)
        seen = self.walk.mrp.stationary > 0
        require(
            (seen == self.acting.reachable.ravel()).all(),
            "a behaviour that keeps trying every action",
            "this one does not",
        )
        q = mdp.optimal_q_values
        self.optimum = np.where(seen, q.ravel(), 0)
        state = self.walk.states // mdp.n_actions
        self.greedy = self.walk.states.searchsorted(state * mdp.n_actions + q.argmax(axis=1)[state])
        self.gaps = (q.max(axis=1, keepdims=True) - q).ravel()[seen]
        self.others = self.greedy != np.arange(self.walk.n)
        tied = state[self.others & (self.gaps <= _TIED * np.abs(self.optimum).max())]
        require(
            not tied.size,
            "one optimal action in each state",
            f"{check.show(np.unique(tied).tolist())} have more",
        )
        self.targets = self.features[self.greedy]

    def aim(self, setting: Any) -> Aim:
        require(isinstance(setting, QLearning), "td.QLearning, on an MDP", f"got {setting}")
        return Aim()

    def fixed_point(self, setting: Any) -> Array:
        return self.optimum

    def form(self, metric: str, setting: Any) -> Form:
        if check.choice("metric", metric, ("max_error", "msve", "sse")) == "max_error":
            return control.max_error(self.acting, self.pair_basis, time_average=False)
        mass = self.walk.mrp.stationary
        return Form(None, mass if metric == "msve" else 1.0 * (mass > 0), self.optimum)

    def require_apart(self, setting: Any, covariance: Array) -> None:
        """The maximum over noisy values lies above the optimal action's."""
        variances = covariance.diagonal()
        pairs = np.arange(self.walk.n)
        apart = variances + variances[self.greedy] - 2 * covariance[pairs, self.greedy]
        deviations = np.sqrt(np.maximum(apart, np.finfo(float).tiny))
        z = self.gaps / deviations
        excess = self.others * deviations * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
        by_state = np.bincount(self.greedy, excess, self.walk.n)[self.greedy]
        pushed = self.walk.mass * (self.walk.links(self.walk.carry) @ by_state)
        bias = np.linalg.solve(self.rule(setting).matrix, pushed)
        if bias.max() > _LARGEST_BIAS * np.sqrt(variances.mean()):
            raise AccuracyError(
                f"{setting} is outside the range of predictions: its noise is not small beside the "
                "gaps between the actions' values. Simulate it, or lower alpha"
            )
