"""Refuses, by name, each combination that is not defined."""

import numpy as np

from tdlab._engine.experiment import Experiment
from tdlab._engine.tasks import Task
from tdlab._evaluation import control, metrics
from tdlab._learners.spec import Needs
from tdlab._support import checks as check
from tdlab.schedules import VisitCount


def _unmet(needs: Needs, task: Task) -> str | None:
    sampling = task.sampling
    if needs.actions and task.basis.by_state is None:
        return "learns to act, and so needs an MDP; this problem has no actions to choose"
    if task.basis.by_state and not needs.actions:
        return (
            "evaluates a policy, but this is an MDP; pass mdp.with_policy(...), or use td.QLearning"
        )
    if needs.behavior and sampling.is_greedy:
        return "has no epsilon to act by; give it one, or pass simulate a `behavior`"
    if needs.consecutive and sampling.independent:
        return "needs consecutive transitions, not sampling='iid'; use 'markov'"
    if needs.on_policy and sampling.is_off_policy:
        return "is on-policy only, but these transitions are off-policy; use TD or TDC"
    if needs.continuing and sampling.is_episodic:
        return "needs a continuing task, but this one is episodic; use TD"
    if needs.binary and not task.basis.is_binary:
        return "needs binary features for its replacing trace; use 'accumulating'"
    return None


def _require_episodes(experiment: Experiment, task: Task) -> None:
    sampling = task.sampling
    if not sampling.is_episodic:
        fault = "needs a model with `terminal` states and a `start`"
    elif sampling.name != "markov":
        fault = f"has no meaning with sampling={sampling.name!r}"
    elif experiment.depends_on_horizon:
        fault = "does not give InverseSqrtHorizon the number of steps"
    elif sampling.endless_states.size:
        traps = check.show(sampling.endless_states.tolist())
        whose = "any" if sampling.is_greedy else "this"
        fault = f"might never finish: under {whose} policy no episode ends from the states {traps}"
    else:
        return
    raise ValueError(f"episodes={experiment.horizon} {fault}; pass steps= instead")


def _unmet_by_metric(metric: str, experiment: Experiment, task: Task) -> str | None:
    sampling = task.sampling
    if not experiment.acts:
        if metric in control.OWN_NAMES:
            return "belongs to control; simulate an MDP with a learner such as td.QLearning"
        moved = sampling.name == "synchronous" and task.basis.features is not None
        if moved and metrics.has_fixed_point(metric):
            return "assumes the stationary weighting, which sampling='synchronous' lacks; use msve"
        return None
    if metric not in control.NAMES:
        return f"belongs to prediction; in control, choose from: {', '.join(control.NAMES)}"
    if metric in control.EARNINGS and sampling.name != "markov":
        if metric == "reward" and sampling.independent:
            return None
        return f"needs a trajectory, not sampling={sampling.name!r}; use max_error"
    if metric in ("return", "episode_length") and not sampling.is_episodic:
        return "needs episodes, but this task has no end; use 'reward', or pass max_episode_steps"
    return None


def validate(experiment: Experiment) -> None:
    specs = experiment.specs
    first = specs[0]
    every_needs = {spec.needs for spec in specs}
    by_visit = any(isinstance(first.step_sizes.get(x), VisitCount) for x in ("alpha", "beta"))
    countable = all(spec.counts_visits for spec in specs)
    is_synchronous = all(spec.sizes.scheme == "synchronous" for spec in specs)
    reads_probabilities = first.plugin is not None and first.plugin.reads_probabilities()
    if first.plugin and first.plugin.identity() != experiment.rule_identity:
        raise ValueError(
            f"the rule {experiment.learner}, or something that it uses, has changed since this "
            "run began; restore it, or simulate afresh"
        )
    for _, _, task in experiment.each_task():
        refusals = [_unmet(needs, task) for needs in every_needs]
        if task.sampling.name == "synchronous" and not is_synchronous:
            refusals.insert(0, "is not defined for sampling='synchronous'; TD(0) and QLearning are")
        if by_visit and not (countable and task.basis.features is None):
            refusals.append(
                "cannot use a VisitCount step size, which needs a tabular problem and one state "
                "per update; use Polynomial"
            )
        if first.target.shift == "mean" and not task.sampling.gamma < 1:
            refusals.append("divides by 1 - gamma, and needs one constant gamma below 1")
        if reads_probabilities and np.isnan(task.sampling.behavior).any():
            refusals.append(
                "reads the policies' probabilities, which these transitions lack; use t.ratio, or "
                "fit a log that has a behavior_probability column"
            )
        if refusal := next(filter(None, refusals), None):
            raise ValueError(f"{experiment.learner} {refusal}")
        if experiment.unit == "episode":
            _require_episodes(experiment, task)
        for metric in experiment.metrics:
            if refusal := _unmet_by_metric(metric, experiment, task):
                raise ValueError(f"the metric {metric!r} {refusal}")
