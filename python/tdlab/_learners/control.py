"""The rules that learn to act. docs/control.md has their updates."""

from dataclasses import dataclass
from typing import Any

from tdlab._learners.base import Average, Count, Learner, Number, StepSize
from tdlab._learners.replay import ReplayScheme, replayed
from tdlab._learners.spec import Spec


class Controller(Learner):
    """`epsilon` is its chance of a random action, unless `simulate` fixes a behaviour."""

    epsilon: Any

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        unset = self.epsilon is None
        return spec._replace(
            parameters={**spec.parameters, "follows_behavior": float(unset)},
            step_sizes={**spec.step_sizes, "epsilon": 1.0 if unset else self.epsilon},
            needs=spec.needs._replace(actions=True, behavior=unset),
        )


@dataclass(frozen=True)
class QLearning(Controller):
    """Q-learning (Watkins, 1989). With `average`, it still acts on its last iterate."""

    alpha: StepSize
    epsilon: StepSize | None = None
    average: Average = False
    _kernel = "q_learning"


@dataclass(frozen=True)
class Sarsa(Controller):
    """Sarsa(lambda), with an accumulating trace. It chooses its next action before it updates."""

    alpha: StepSize
    epsilon: StepSize | None = None
    lam: Number = 0.0
    _kernel = "sarsa"

    def _spec(self, n_features: int) -> Spec:
        spec = super()._spec(n_features)
        return spec._replace(needs=spec.needs._replace(consecutive=True))


@dataclass(frozen=True)
class ExpectedSarsa(Controller):
    """Expected Sarsa, for the epsilon-greedy policy; with no `epsilon`, for the behaviour."""

    alpha: StepSize
    epsilon: StepSize | None = None
    _kernel = "expected_sarsa"


@dataclass(frozen=True)
class DoubleQLearning(Controller):
    """Double Q-learning (van Hasselt, 2010). Its estimate is the mean of its two tables."""

    alpha: StepSize
    epsilon: StepSize | None = None
    _kernel = "double_q_learning"


@dataclass(frozen=True)
class ReplayQLearning(Controller):
    """Q-learning with experience replay. It draws from the first step on, among what it has stored.

    `scheme` is as for `ReplayTD`.
    """

    alpha: StepSize
    buffer_size: Count
    batch_size: Count
    epsilon: StepSize | None = None
    scheme: ReplayScheme = "uniform"
    _kernel = "replay_q_learning"

    def _spec(self, n_features: int) -> Spec:
        return replayed(super()._spec(n_features), self)
