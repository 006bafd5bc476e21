"""An experiment and its snapshot as one group of a file, and back. See docs/long-runs.md.

The results have plain names. All else has a dot in its name, which no field of a learner can.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from tdlab._engine.arguments import read_metrics
from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Snapshot, State
from tdlab._engine.tasks import Task
from tdlab._evaluation.control import N_TOTALS
from tdlab._results import learner_codec, task_codec
from tdlab._results.dataset import dataset
from tdlab._results.netcdf import Group, Variable
from tdlab._support import checks as check
from tdlab._support.types import Array

VERSION = 2
Settings = dict[str, Any]
Arrays = Mapping[str, Array]

_BY_METRIC = ("final", "first", "scales")


def to_json(value: object) -> str:
    return json.dumps(value, default=lambda x: x.item() if isinstance(x, np.generic) else str(x))


def call_of(experiment: Experiment) -> Settings:
    """All but the tasks, the initial weights, and the times that an extension may change."""
    names = ("runs", "seed", "unit", "metrics", "record", "problem_axis")
    learner = learner_codec.describe(experiment.learner, experiment.rule_identity)
    return {"learner": learner} | {name: getattr(experiment, name) for name in names}


def _encode_tasks(experiment: Experiment) -> tuple[list[list[Settings]], dict[str, Array]]:
    """Their arrays are joined, since HDF5 is slow with thousands of small ones."""
    parts: dict[str, list[Array]] = defaultdict(list)

    def facts_of(task: Task) -> Settings:
        facts, arrays = task_codec.encode(task)
        for name, array in arrays.items():
            parts[name].append(array)
        return facts | {"rows": {name: len(array) for name, array in arrays.items()}}

    facts = [list(map(facts_of, row)) for row in experiment.tasks]
    return facts, {f"task.{name}": np.concatenate(arrays) for name, arrays in parts.items()}


def _decode_tasks(facts: list[list[Settings]], arrays: Arrays) -> tuple[tuple[Task, ...], ...]:
    used: dict[str, int] = defaultdict(int)

    def task_of(own: Settings) -> Task:
        parts = {}
        for name, n_rows in own["rows"].items():
            parts[name] = arrays[f"task.{name}"][used[name] : used[name] + n_rows]
            used[name] += n_rows
        return task_codec.decode(own, parts)

    return tuple(tuple(map(task_of, row)) for row in facts)


def _variable(name: str, values: Array, *known: str) -> Variable:
    """Its leading dimensions are `known`; the rest are its own."""
    own = (f"{name}.axis{i}" for i in range(len(known), values.ndim))
    return Variable((*known, *own), values.astype(np.int8) if values.dtype == bool else values)


def encode(experiment: Experiment, snapshot: Snapshot) -> Group:
    variables = {}
    for key, variable in dataset(experiment, snapshot).variables.items():
        values = variable.to_numpy()
        text = values.dtype.kind in "OU"  # labels, which `settings` holds as they are
        labels = np.array(list(map(str, values.tolist())), object) if text else values
        variables[str(key)] = Variable(tuple(map(str, variable.dims)), labels)

    def add(name: str, values: Array, *known: str) -> None:
        variables[name] = _variable(name, values, *known)

    def add_by_setting(name: str, values: Array, *known: str) -> None:
        add(name, values.reshape(experiment.shape + values.shape[1:]), *experiment.axes, *known)

    tasks, arrays = _encode_tasks(experiment)
    arrays |= {"call.initial": experiment.initial, "call.checkpoints": experiment.checkpoints}
    for name, values in arrays.items():
        add(name, values)
    for name in (*_BY_METRIC, "overflowed_at"):
        add_by_setting(f"errors.{name}", getattr(snapshot, name), "run")
    if snapshot.totals is not None:
        add_by_setting("errors.totals", snapshot.totals, "run")
    for name, values in snapshot.histories.items():
        add_by_setting(f"history.{name}", values, "run", experiment.unit)
    for number, state in enumerate(snapshot.states):
        setting = f"state{number}.setting"
        add(setting, state.settings, setting)
        for name, values in state.learned.items():
            add(f"state{number}.{name}", values, setting, "run")
        for name, values in state.observed.items():
            add(f"state{number}.{name}", values, "run")
    settings = call_of(experiment) | {"horizon": experiment.horizon, "done": snapshot.done}
    settings |= {"tasks": tasks, "state_versions": [state.version for state in snapshot.states]}
    return Group({"tdlab_format_version": VERSION, "settings": to_json(settings)}, variables)


def _experiment(settings: Settings, arrays: Arrays) -> Experiment:
    tasks = _decode_tasks(settings["tasks"], arrays)
    horizon = check.whole("horizon", settings["horizon"])
    by_step = check.choice("unit", settings["unit"], ("step", "episode")) == "step"
    axis = settings["problem_axis"]
    return Experiment(
        tasks=tasks,
        problem_axis={name: list(learner_codec.as_label(axis[name])) for name in axis},
        learner=learner_codec.build(settings["learner"]),
        rule_identity=settings["learner"].get("custom", ""),
        runs=check.whole("runs", settings["runs"], 1),
        seed=check.seed(settings["seed"]),
        initial=tasks[0][0].basis.weights("initial", arrays["call.initial"]),
        metrics=read_metrics(settings["metrics"]),
        record=tuple(settings["record"]),
        unit="step" if by_step else "episode",
        horizon=horizon,
        checkpoints=np.unique(
            check.wholes("checkpoints", arrays["call.checkpoints"], low=0, high=horizon)
        ),
    )


def _state(number: int, version: int, arrays: Arrays) -> State:
    prefix = f"state{number}."
    own = {x.removeprefix(prefix): array for x, array in arrays.items() if x.startswith(prefix)}
    return State(
        settings=check.wholes("settings", own.pop("setting")),
        version=version,
        learned={name: array for name, array in own.items() if array.ndim == 3},
        observed={name: array for name, array in own.items() if array.ndim == 2},
    )


def decode(settings: Settings, arrays: Arrays) -> tuple[Experiment, Snapshot]:
    experiment = _experiment(settings, arrays)
    done = check.whole("done", settings["done"], low=0, high=experiment.horizon)
    rows = experiment.n_settings, experiment.runs
    n_times = int(np.sum(experiment.checkpoints <= done))
    n_metrics = len(experiment.metrics)
    scores = np.empty((*rows, n_metrics, n_times))
    for index, metric in enumerate(experiment.metrics):
        scores[:, :, index] = arrays[metric].reshape(*rows, n_times)
    histories = {name: arrays[f"history.{name}"] for name in experiment.record}
    has_rates = experiment.specs[0].target.shift != "none"
    return experiment, Snapshot(
        done=done,
        scores=scores,
        **{name: arrays[f"errors.{name}"].reshape(*rows, n_metrics) for name in _BY_METRIC},
        weights=arrays["weights"].reshape(*rows, experiment.n_features),
        rates=arrays["reward_rate"].reshape(rows) if has_rates else np.zeros(rows),
        overflowed_at=arrays["errors.overflowed_at"].reshape(rows),
        totals=arrays["errors.totals"].reshape(*rows, 3, N_TOTALS) if experiment.acts else None,
        histories={name: x.reshape(*rows, n_times, x.shape[-1]) for name, x in histories.items()},
        states=[_state(i, version, arrays) for i, version in enumerate(settings["state_versions"])],
    )
