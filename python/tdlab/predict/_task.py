"""A problem, in the coordinates that its rules move in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab import schedules
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.assumptions import require
from tdlab._evaluation.forms import Form
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._evaluation.span import principal_axes
from tdlab._learners.base import spec_of
from tdlab._learners.prediction import (
    GTD2,
    LSTD,
    TD,
    TDC,
    EmphaticTD,
    NStepTD,
    ReplayTD,
    TrueOnlineTD,
)
from tdlab._models.mrp import MRP
from tdlab._models.sampling import ModelSampling, is_independent, require_lasting
from tdlab._support import checks as check
from tdlab._support.inputs import dense
from tdlab._support.types import Array, SamplingName, Start
from tdlab.predict._probes import Probes
from tdlab.predict._rules import Gradient, Rule
from tdlab.predict._system import Replayed, System
from tdlab.predict._traces import Accumulating, Dutch, Emphatic, Window
from tdlab.predict._walk import Walk

_LINEAR = TD | TrueOnlineTD | NStepTD | EmphaticTD | GTD2 | TDC | LSTD | ReplayTD
_MOST_WEIGHTS = 2000
_MOST_KEPT = 1e6  # entries of features in all kept rules, so that a sweep of lam cannot fill memory
_TABLES_HELD = 40  # of a number for each state and weight


class Task:
    """The weights are the fixed point, plus what `initial` has outside `span`, plus span x."""

    def __init__(
        self,
        problem: Problem | MRP,
        initial: ArrayLike | None,
        start: Start | None,
        sampling: SamplingName,
    ) -> None:
        problem = as_problem(problem)
        independent = is_independent(sampling)
        check.dense_size("a prediction", problem.n_features, "weights", _MOST_WEIGHTS)
        size = 8 * _TABLES_HELD * problem.mrp.n_states * problem.n_features
        check.memory("a prediction", size, "use fewer features")
        drawn = ModelSampling.of(problem.mrp, start, sampling, weighted=True)
        require_lasting(drawn.mrp)
        self.problem = problem.on(drawn.mrp)
        self.initial = problem.basis.weights("initial", initial)
        self.first_law = drawn.first_law.toarray()[0]
        self.walk = Walk(drawn.mrp, independent=independent)
        if problem.features is None:
            self.span = np.eye(problem.n_features)[:, self.walk.states]
            self.features = np.eye(self.walk.n)
        else:
            self.span = principal_axes(problem.features[self.walk.states])
            self.features = dense(problem.features[self.walk.states] @ self.span)
        require(self.span.size, "some feature that is not 0", "all are, on the states with mass")
        self.targets = self.features
        self._rules: dict[tuple[object, ...], Rule] = {}
        self._probes: dict[Rule, Probes] = {}

    def aim(self, setting: Any) -> Aim:
        require(isinstance(setting, _LINEAR), "a linear rule", f"got {setting}; simulate it")
        spec = spec_of(setting, self.problem.n_features)
        require(spec.kernel != "replacing_td", "accumulating traces", "these are replacing")
        require(spec.sizes.scheme == "uniform", "uniform replay", f"scheme={spec.sizes.scheme!r}")
        consecutive = not (spec.needs.consecutive and self.walk.independent)
        require(consecutive, f"consecutive transitions for {setting}", "sampling='iid'")
        on_policy = not (spec.needs.on_policy and self.walk.mrp.is_off_policy)
        require(on_policy, f"on-policy transitions for {setting}", "these are off-policy")
        return spec.target

    def fixed_point(self, setting: Any) -> Array:
        return self.problem.update_for(self.aim(setting)).fixed_point

    def form(self, metric: str, setting: Any) -> Form:
        return self.problem.form_for(metric, self.aim(setting))

    def start(self, setting: Any) -> tuple[Array, Array]:
        """The first point, and the weights at x = 0."""
        offset = (self.initial - self.fixed_point(setting)) @ self.span
        n_others = self.rule(setting).size - len(offset)
        away = self.initial - self.span @ (self.initial @ self.span)
        center = self.span @ (self.fixed_point(setting) @ self.span) + away
        return np.concatenate([offset, np.zeros(n_others), [1]]), center

    def _trace(self, setting: Any) -> Accumulating:
        aim = self.aim(setting)
        walk = self.walk
        shared = walk, self.features, self.features - walk.links(walk.carry) @ self.targets
        if aim.n > 1:
            return Window(*shared, aim.n)
        if aim.emphatic and aim.lam < 1:
            return Emphatic(*shared, aim.lam)
        return (Dutch if isinstance(setting, TrueOnlineTD) else Accumulating)(*shared, aim.lam)

    def rule(self, setting: Any) -> Rule:
        regularization = getattr(setting, "regularization", 0.0)
        key = type(setting), self.aim(setting), regularization
        if key not in self._rules:
            if len(self._rules) * self.features.size > _MOST_KEPT:
                self._rules.clear()
                self._probes.clear()
            weights = self.fixed_point(setting) @ self.span
            values = self.features @ weights, self.targets @ weights
            shared = self._trace(setting), self.targets, values
            self._rules[key] = (
                Gradient(*shared, is_gtd2=isinstance(setting, GTD2), regularization=regularization)
                if isinstance(setting, GTD2 | TDC)
                else Rule(*shared)
            )
        return self._rules[key]

    def system(self, setting: Any, horizon: int) -> System:
        rule = self.rule(setting)
        spec = spec_of(setting, self.problem.n_features)
        given = spec.step_sizes
        step_sizes = [schedules.resolve(given[x], horizon) for x in ("alpha", "beta") if x in given]
        by_visit = any(decay.by_visit for _, decay in step_sizes)
        require(not by_visit, "step sizes that do not depend on the path", f"got {setting}")

        def probes() -> Probes:
            if rule not in self._probes:
                size = rule.size * (3 if isinstance(setting, ReplayTD) else 1)
                self._probes[rule] = Probes(rule, self.start(setting)[0][:-1], size)
            return self._probes[rule]

        if not isinstance(setting, ReplayTD) or setting.buffer_size == 1:
            return System(rule, step_sizes, probes)
        sizes = spec.sizes
        return Replayed(
            rule, step_sizes, probes, buffer_size=sizes.buffer_size, batch_size=sizes.batch_size
        )
