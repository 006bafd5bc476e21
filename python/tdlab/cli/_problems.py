"""Reads an experiment file's [problem] and [features]."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from tdlab import features, problems
from tdlab._data.array_files import read_array
from tdlab._engine.tasks import PerRun, Problems, per_run
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.sweeps import sweep
from tdlab.cli._keys import call, known

_POLICIES = ("policy", "behavior")


def _array(value: object, folder: Path) -> Any:
    """Text names a file; a list of texts, one for each action. The rest are arrays already."""
    if isinstance(value, list) and value and all(isinstance(x, str) for x in value):
        return [_array(name, folder) for name in value]
    return read_array(folder / value) if isinstance(value, str) and value != "uniform" else value


def _vector(value: object) -> Any:
    return (
        value.ravel()
        if isinstance(value, np.ndarray) and value.ndim == 2 and 1 in value.shape
        else value
    )


def _gymnasium(gymnasium: str, gamma: float, options: dict[str, object] | None = None) -> MDP:
    return MDP.from_gymnasium(gymnasium, gamma, **(options or {}))


def _model(table: dict[str, Any], folder: Path) -> Any:
    if "name" in table:
        maker = getattr(problems, check.choice("the problem", table["name"], problems.__all__))
        return call("[problem]", maker, table, ("name", *_POLICIES))
    if "gymnasium" in table:
        return call("[problem]", _gymnasium, table, _POLICIES)
    if "P" not in table:
        known(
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
    return call("[problem]", MDP if has_actions else MRP, table | arrays, _POLICIES)


def read_problem(table: dict[str, Any], basis: dict[str, Any] | None, folder: Path) -> Problem:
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
        matrix = call("[features]", lambda file: _array(file, folder), basis, ("name",))
    else:
        maker = getattr(features, check.choice("the basis", basis["name"], features.__all__))
        n = problem.mrp.n_states
        table = basis | {
            key: _array(basis[key], folder) for key in ("points", "features") if key in basis
        }
        matrix = call("[features]", maker, table, ("name",), n_states=n, points=n)
    return Problem(problem.mrp, matrix)


def _for_each_run(tables: list[dict[str, Any]], runs: object, folder: Path) -> Problem | PerRun:
    """`per_run` names a table's key that grows by one from run to run."""

    def of_run(table: dict[str, Any], run: int) -> dict[str, Any]:
        own = dict(table)
        if (key := own.pop("per_run", None)) is not None:
            check.instance("per_run", key, str, "the name of a key, such as 'seed'")
            own[key] = check.whole(key, own.get(key, 0)) + run
        return own

    def problem(run: int) -> Problem:
        model, *basis = (of_run(table, run) for table in tables)
        return read_problem(model, basis[0] if basis else None, folder)

    if not any("per_run" in table for table in tables):
        return problem(0)
    return per_run([problem(run) for run in range(check.whole("runs", runs, 1, 10**6))])


def read_problems(table: object, basis: object, *, runs: object, folder: Path) -> Problems:
    model = dict(check.instance("[problem]", table, dict, "a [problem] table"))
    rest = (
        [] if basis is None else [check.instance("[features]", basis, dict, "a [features] table")]
    )
    if (swept := model.pop("sweep", None)) is None:
        return _for_each_run([model, *rest], runs, folder)
    key, values = next(iter(swept.items()), ("", None)) if isinstance(swept, dict) else ("", None)
    if not isinstance(values, list) or len(swept) > 1 or any(np.ndim(x) for x in values):
        raise ValueError(
            f"[problem] has sweep={check.show(swept)}; give one key and its values, as in "
            "sweep = { gamma = [0.9, 0.99] }"
        )
    return sweep({x: _for_each_run([model | {key: x}, *rest], runs, folder) for x in values}, key)
