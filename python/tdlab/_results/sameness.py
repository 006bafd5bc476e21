"""Whether a saved result is the beginning of the experiment that is now asked for."""

import dataclasses
import json
import math
import os

import numpy as np

from tdlab._engine.arguments import read_checkpoints
from tdlab._engine.driver import Options, drive
from tdlab._engine.experiment import Experiment
from tdlab._engine.job import Job
from tdlab._results import format_2, task_codec
from tdlab._results.files import Saved
from tdlab._support.types import Array, FilePath

_ROUNDING = 1e-11  # what another machine's linear algebra may change in a computed input
_LONGEST_REPLAY = 100_000  # steps or episodes
_REPLAY_ROUNDING = 1e-6  # what another instruction set may change in as many


def _same_json(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same_json(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same_json, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=_ROUNDING)
    return a == b


def _same_array(name: str, a: Array | None, b: Array | None) -> bool:
    if a is None or b is None or a.shape[1:] != b.shape[1:]:
        return False
    if len(a) != len(b) and not (name.startswith("model_") and 1 in (len(a), len(b))):
        return False  # a model's column of one entry stands for any length
    if a.dtype.kind != "f" or not a.size:
        return bool((a == b).all())
    # A tiny probability matters; a tiny entry beside large ones does not.
    scale = np.abs(a) if name == "model_probability" else np.abs(a).max(axis=0)
    return bool((np.abs(a - b) <= _ROUNDING * scale).all())


def _call(experiment: Experiment) -> format_2.Settings:
    """What names the dimensions counts, and not how that was spelled."""
    call = format_2.call_of(experiment)
    call["learner"]["dimensions"] = experiment.grid.axes
    return call


def _differing(ours: dict[str, object], theirs: dict[str, object]) -> str | None:
    a, b = (json.loads(format_2.to_json(x)) for x in (ours, theirs))
    return next((name for name in a if not _same_json(a[name], b.get(name))), None)


def _difference(wanted: Experiment, saved: Experiment) -> str | None:
    if name := _differing(_call(wanted), _call(saved)):
        return name
    if list(map(len, wanted.tasks)) != list(map(len, saved.tasks)):
        return "the number of problems"
    for (*_, ours), (*_, theirs) in zip(wanted.each_task(), saved.each_task(), strict=True):
        our_facts, a = task_codec.encode(ours)
        their_facts, b = task_codec.encode(theirs)
        our_facts.pop("layout", None)  # only plots read it
        if name := _differing(our_facts, their_facts):
            return name
        for name in sorted((a.keys() | b.keys()) - {"whitening", "model_behavior"}):  # derived
            if not _same_array(name, a.get(name), b.get(name)):
                return name
    return None if _same_array("initial", wanted.initial, saved.initial) else "initial"


def _same_checkpoints(wanted: Experiment, saved: Saved) -> bool:
    done = saved.snapshot.done
    ours, theirs = (x.checkpoints[x.checkpoints <= done] for x in (wanted, saved.experiment))
    recording = bool(wanted.metrics or wanted.record)
    usual = read_checkpoints(None, wanted.horizon, wanted.unit, recording=recording)
    # The default grid gains the horizon of each earlier call.
    spare = np.setdiff1d(theirs, np.append(ours, saved.experiment.horizon))
    is_usual = np.array_equal(wanted.checkpoints, usual)
    return bool(np.isin(ours, theirs).all() and (is_usual or not spare.size))


def _replays(saved: Saved) -> bool:
    """The code of a rule in C cannot be read, but its first run must begin as the saved one did."""
    experiment, snapshot = saved
    if experiment.specs[0].plugin is None or experiment.rule_identity:
        return True
    first_run = dataclasses.replace(
        experiment, runs=1, tasks=tuple(x[:1] for x in experiment.tasks)
    )
    options = Options.read(threads=None, progress=False)
    stop = min(snapshot.done, _LONGEST_REPLAY)
    again = drive(Job(first_run, None, options.threads), None, options, horizon=stop)
    pairs = [(again.scores, snapshot.scores[:, :1, :, : again.scores.shape[-1]])]
    if stop == snapshot.done:
        pairs.append((again.weights, snapshot.weights[:, :1]))
    return all(np.allclose(a, b, rtol=_REPLAY_ROUNDING, atol=_ROUNDING) for a, b in pairs)


def another_experiment(path: FilePath, name: str) -> ValueError:
    return ValueError(
        f"save_to={os.fspath(path)!r} holds another experiment, which differs in {name}. It was "
        "left as it is; choose another path, or delete that file"
    )


def continued(path: FilePath, saved: Saved, wanted: Experiment) -> Saved:
    """The saved experiment, whose inputs hold to the last bit, with the wanted times."""
    if name := _difference(wanted, saved.experiment):
        raise another_experiment(path, name)
    if not _same_checkpoints(wanted, saved):
        raise another_experiment(path, "checkpoints")
    if not _replays(saved):
        raise another_experiment(path, "what the rule computes")
    extended = saved.experiment.extended(saved.snapshot.done, wanted.horizon, wanted.checkpoints)
    return saved._replace(experiment=extended)
