"""Reads an experiment file. docs/command-line.md has the keys."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from tdlab._data.transitions import Transitions
from tdlab._engine import tasks
from tdlab._engine.arguments import read_horizon
from tdlab._engine.tasks import Problems
from tdlab._learners.base import Learner
from tdlab._learners.control import Controller
from tdlab._support import checks as check
from tdlab.cli._keys import SETTINGS, known
from tdlab.cli._learners import read_learners
from tdlab.cli._problems import read_features, read_log, read_policy, read_problems


class Log(NamedTuple):
    """With no horizon, learners go once through the log itself."""

    transitions: Transitions
    features: Any


class Config(NamedTuple):
    problem: Problems | Log
    learners: dict[str, Learner]
    settings: dict[str, Any]


def _spaced(table: object, settings: dict[str, Any]) -> range | list[int]:
    """0, a checkpoint every so often, and the last."""
    every = check.whole("every", known("checkpoints", table, ["every"]).get("every"), 1)
    horizon = read_horizon(settings.get("steps"), settings.get("episodes"))[1]
    times = range(0, horizon + 1, every)
    check.memory(f"a checkpoint every {every:,}", 64 * len(times), "record fewer")
    return [*times, horizon] if horizon % every else times


def _config(document: dict[str, Any], folder: Path, *, import_rules: bool) -> Config:
    tables = known("the file", document, ("problem", "features", "sweeps", "learner", *SETTINGS))
    settings = {key: tables[key] for key in SETTINGS if key in tables}
    if isinstance(settings.get("checkpoints"), dict):
        settings["checkpoints"] = _spaced(settings["checkpoints"], settings)
    learners = read_learners(
        tables.get("learner", []), tables.get("sweeps", {}), folder if import_rules else None
    )
    model = tables.get("problem", {})
    basis = tables.get("features")
    has_horizon = "steps" in settings or "episodes" in settings
    if isinstance(model, dict) and "log" in model and not has_horizon:
        known("a file with a log and no steps", settings, ("initial", "seed", "threads"))
        log = read_log(model, folder)
        features = basis and read_features(basis, log.n_states, folder)
        return Config(Log(log, features), learners, settings)
    acts = any(isinstance(learner, Controller) for learner in learners.values())
    problem = read_problems(model, basis, runs=settings.get("runs", 1), folder=folder, acts=acts)
    if acts and "behavior" in settings:
        rows = tasks.read_problems(problem, None)[0]
        mdp = rows[0][0].mdp
        settings["behavior"] = read_policy("behavior", settings["behavior"], mdp, folder=folder)
    return Config(problem, learners, settings)


def read_config(path: Path, *, import_rules: bool = True) -> Config:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        return _config(document, path.parent, import_rules=import_rules)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
