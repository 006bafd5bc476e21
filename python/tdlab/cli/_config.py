"""Reads an experiment file. docs/command-line.md has the keys."""

import inspect
import re
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tdlab import features, problems, schedules
from tdlab._data.array_files import read_array
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._learners import prediction
from tdlab._learners.prediction import Learner
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.sweeps import sweep

_SETTINGS = (
    *("steps", "episodes", "runs", "seed", "initial", "start", "sampling", "metrics"),
    *("checkpoints", "threads", "save_every"),
)
_POLICIES = ("policy", "behavior")


class Config(NamedTuple):
    problem: Problem
    learners: dict[str, Learner]
    settings: dict[str, Any]


def _known(where: str, table: Any, keys: Collection[str]) -> dict[str, Any]:
    for key in check.instance(where, table, dict, "a table of keys and values"):
        hint = "; move it above the first [table]" if key in _SETTINGS and key not in keys else ""
        try:
            check.choice(f"in {where}, the key", key, keys)
        except ValueError as error:
            raise ValueError(f"{error}{hint}") from None
    return dict(table)


def _call(
    where: str,
    function: Callable[..., Any],
    table: Any,
    others: Collection[str] = (),
    **defaults: Any,
) -> Any:
    """The function's own arguments are the table's keys."""
    parameters = inspect.signature(function).parameters
    given = defaults | _known(where, table, [*parameters, *others])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise ValueError(f"{where} lacks the key {name!r}; add it")
    return function(**{name: value for name, value in given.items() if name in parameters})


def _array(value: Any, folder: Path) -> Any:
    """Text names a file; a list of texts, one for each action. The rest are arrays already."""
    if isinstance(value, list) and value and all(isinstance(x, str) for x in value):
        return [_array(name, folder) for name in value]
    return read_array(folder / value) if isinstance(value, str) and value != "uniform" else value


def _vector(value: Any) -> Any:
    return (
        value.ravel()
        if isinstance(value, np.ndarray) and value.ndim == 2 and 1 in value.shape
        else value
    )


def _gymnasium(gymnasium: str, gamma: float, options: Any = None) -> MDP:
    return MDP.from_gymnasium(gymnasium, gamma, **(options or {}))


def _model(table: dict[str, Any], folder: Path) -> Any:
    if "name" in table:
        maker = getattr(problems, check.choice("the problem", table["name"], problems.__all__))
        return _call("[problem]", maker, table, ("name", *_POLICIES))
    if "gymnasium" in table:
        return _call("[problem]", _gymnasium, table, _POLICIES)
    if "P" not in table:
        _known(
            "[problem]",
            table,
            (
                "name",
                "gymnasium",
                "P",
                *inspect.signature(MDP).parameters,
                *inspect.signature(problems.garnet).parameters,
            ),
        )
        raise ValueError("[problem] needs one of the keys name, gymnasium or P; add one")
    arrays = {key: _array(table[key], folder) for key in ("P", "rewards", "start") if key in table}
    arrays |= {key: _vector(arrays[key]) for key in ("rewards", "start") if key in arrays}
    P = arrays["P"]
    has_actions = np.ndim(P[0]) == 2 if isinstance(P, list) and P else np.ndim(P) == 3
    return _call("[problem]", MDP if has_actions else MRP, table | arrays, _POLICIES)


def read_problem(table: Any, basis: Any, folder: Path) -> Problem:
    model = _model(check.instance("[problem]", table, dict, "a [problem] table"), folder)
    policies = {
        key: _vector(_array(table[key], folder))
        for key in _POLICIES
        if key in table and table[key] != "optimal"
    }
    if isinstance(model, MDP):
        policies |= {
            key: model.optimal_policy() for key in _POLICIES if table.get(key) == "optimal"
        }
        model = model.with_policy(**({"policy": "uniform"} | policies))
    elif stray := [key for key in _POLICIES if key in table]:
        raise ValueError(
            f"[problem] has a {stray[0]}, but this problem has no actions to choose; remove it"
        )
    problem = as_problem(model)
    if basis is None:
        return problem
    if "name" not in check.instance("[features]", basis, dict, "a [features] table"):
        matrix = _call("[features]", lambda file: _array(file, folder), basis, ("name",))
    else:
        maker = getattr(features, check.choice("the basis", basis["name"], features.__all__))
        n = problem.mrp.n_states
        table = basis | {
            key: _array(basis[key], folder) for key in ("points", "features") if key in basis
        }
        matrix = _call("[features]", maker, table, ("name",), n_states=n, points=n)
    return Problem(problem.mrp, matrix)


def _instance(
    where: str, table: Any, key: str, kinds: dict[str, Any], others: Collection[str] = ()
) -> Any:
    """A learner or a schedule. A list is a sweep, and an inner table a schedule."""
    if key not in check.instance(where, table, dict, "a table of keys and values"):
        fields = {name for kind in kinds.values() for name in inspect.signature(kind).parameters}
        _known(where, table, [key, *others, *sorted(fields)])
        raise ValueError(f"{where} lacks the key {key!r}; choose from: {', '.join(kinds)}")

    def field(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _instance(name, value, "schedule", schedules.BY_NAME)
        return sweep(value) if isinstance(value, list) else value

    kind = kinds[check.choice(f"the {key}", table[key], kinds)]
    return _call(where, kind, {name: field(name, x) for name, x in table.items()}, (key, *others))


def _learners(tables: Any) -> dict[str, Learner]:
    found: dict[str, Learner] = {}
    for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
        learner = _instance("[[learner]]", table, "rule", prediction.BY_NAME, ("name",))
        taken = {name.casefold() for name in found}  # some file systems ignore case
        rule = table["rule"]
        name = table.get("name", f"{rule}-{number}" if rule.casefold() in taken else rule)
        if (
            not isinstance(name, str)
            or not re.fullmatch(r"\w[\w .,=()+-]{0,99}", name)
            or name.casefold() in taken
        ):
            raise ValueError(
                f"the learner's name {name!r} cannot name its result file; use a distinct one that "
                "starts with a letter or digit and has only those, spaces and .,=()+-"
            )
        found[name] = learner
    return found


def read_config(path: Path) -> Config:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        document = _known("the file", document, ("problem", "features", "learner", *_SETTINGS))
        problem = read_problem(
            document.pop("problem", {}), document.pop("features", None), path.parent
        )
        return Config(problem, _learners(document.pop("learner", [])), document)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
