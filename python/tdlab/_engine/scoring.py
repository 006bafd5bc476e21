"""The forms that an experiment's metrics are, and the sizes that its errors are judged by."""

import numpy as np

from tdlab._engine.experiment import Experiment
from tdlab._engine.tasks import Task
from tdlab._evaluation import control, metrics
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.forms import Form
from tdlab._models.sampling import require_lasting


def _form(task: Task, metric: str, aim: Aim) -> Form:
    if task.basis.by_state is None:
        return task.problem.form_for(metric, aim)
    return control.max_error(task.acting, task.basis, time_average=metrics.is_time_average(metric))


class Scoring:
    def __init__(self, experiment: Experiment) -> None:
        names = experiment.scored
        places = [experiment.metrics.index(name) for name in names]
        aims = {aim: i for i, aim in enumerate(dict.fromkeys(x.target for x in experiment.specs))}
        aim_of = np.array([aims[spec.target] for spec in experiment.specs])
        shape = len(experiment.tasks), len(aim_of), experiment.runs, len(experiment.metrics)
        first, scales = np.full((2, *shape), np.nan)
        self.forms: list[list[Form]] = []  # each task's distinct ones
        self.form_of = []  # for each task: (the learner's settings, metrics)
        points = np.stack([experiment.initial, 0 * experiment.initial]) if names else np.zeros(0)
        for problem, runs, task in experiment.each_task():
            if not experiment.acts and any(map(metrics.needs_mass, names)):
                require_lasting(task.problem.mrp)
            forms: dict[Form, int] = {}
            by_aim = [
                [forms.setdefault(_form(task, name, aim), len(forms)) for name in names]
                for aim in aims
            ]
            form_of = np.array(by_aim, np.uint32)[aim_of]
            self.forms.append(list(forms))
            self.form_of.append(form_of)
            if names:
                at_start, at_zero = np.abs([form(points) for form in forms]).T
                # Values of 0 still meet noise as large as the rewards.
                noise = [np.power(task.problem.model.max_reward, 1 if x.root else 2) for x in forms]
                first[problem, :, runs][..., places] = at_start[form_of][:, None]
                scales[problem, :, runs][..., places] = np.maximum(at_zero, noise)[form_of][:, None]
        self.first = first.reshape(experiment.n_settings, *shape[2:])
        self.scales = scales.reshape(self.first.shape)
