"""Reads an experiment file's [problem] and [features]."""

import functools
import inspect
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from tdlab import features, problems
from tdlab._data import array_files, headers, model_files, records, tables
from tdlab._data.array_files import read_array
from tdlab._data.transitions import Transitions
from tdlab._engine.tasks import PerRun, Problems, per_run
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.sweeps import sweep
from tdlab.cli._keys import call, known

_POLICIES = ("policy", "behavior")


def _array(key: str, value: object, folder: Path, n_states: int | None) -> Any:
    """Text names a file; a list of texts, one for each action. The rest are arrays already."""
    if isinstance(value, list) and value and all(isinstance(x, str) and "." in x for x in value):
        return [_array(key, name, folder, n_states=None) for name in value]
    return read_array(folder / value, key, n_states) if isinstance(value, str) else value


def _vector(value: Any) -> Any:
    if np.ndim(value) != 2 or isinstance(value, list) or sp.issparse(value) or 1 not in value.shape:
        return value
    if isinstance(value, np.ndarray):
        return value.ravel()
    return value.iloc[:, 0] if value.shape[1] == 1 else value.iloc[0]


def _gymnasium(
    gymnasium: str, gamma: float, start: Any = None, options: dict[str, Any] | None = None
) -> MDP:
    return MDP.from_gymnasium(gymnasium, gamma, start=start, **(options or {}))


def is_log(path: Path, columns: Any = None) -> bool:
    if array_files.is_binary(path):
        return False
    named = headers.checked(columns)
    with tables.opened(path) as text:
        table = records.table_of(tables.Text(b"".join(text.head)), named)
        return table is not None and "probability" not in headers.places(list(table), named, ())


def read_log(table: dict[str, Any], folder: Path) -> Transitions:
    known("[problem] with a log", table, ("log", "gamma", "columns", "start", "terminal"))
    path = folder / check.instance("log", table["log"], str, remedy="the name of a file")
    return Transitions.read_csv(path, table.get("gamma"), columns=table.get("columns"))


def _from_arrays(
    folder: Path,
    P: Any,
    gamma: float,
    rewards: Any = None,
    start: Any = None,
    terminal: Any = None,
    reward_on: Any = None,
    order: Any = None,
    available: Any = None,
    columns: Any = None,
) -> MRP | MDP:
    if isinstance(P, str):
        source = model_files.read_source(folder / P, headers.checked(columns))
    else:
        source = _array("P", P, folder, n_states=None)
    n = model_files.count_states(source)
    is_file = isinstance(start, str) and (folder / start.partition(":")[0]).is_file()
    given = {"terminal": terminal, "reward_on": reward_on, "order": order}
    given["rewards"] = _vector(_array("rewards", rewards, folder, n_states=n))
    given["start"] = _vector(_array("start", start, folder, n_states=n)) if is_file else start
    if available is not None:
        given["available"] = _array("available", available, folder, n_states=n)
    return model_files.model_of(source, gamma, **given)


def _model(table: dict[str, Any], folder: Path) -> Any:
    if isinstance(table.get("P"), str) and is_log(folder / table["P"], table.get("columns")):
        table = {"log" if key == "P" else key: value for key, value in table.items()}
    if "log" in table:
        mrp = read_log(table, folder).to_mrp(table.get("terminal"))
        return mrp.with_start(table["start"]) if "start" in table else mrp
    if "name" in table:
        maker = getattr(problems, check.choice("the problem", table["name"], problems.__all__))
        return call("[problem]", maker, table, others=("name", *_POLICIES))
    if "gymnasium" in table:
        return call("[problem]", _gymnasium, table, others=_POLICIES)
    if "P" not in table:
        usual = [*inspect.signature(MDP).parameters, *inspect.signature(problems.garnet).parameters]
        known("[problem]", table, ("name", "gymnasium", "log", *usual))  # a misspelt key goes first
        raise ValueError("[problem] needs one of the keys name, gymnasium, P or log; add one")
    return call("[problem]", functools.partial(_from_arrays, folder), table, others=_POLICIES)


def read_policy(key: str, value: Any, model: MDP, folder: Path) -> Any:
    if value == "optimal":
        return model.optimal_policy()
    if value == "uniform":
        return value
    return _vector(_array(key, value, folder, n_states=model.n_states))


def read_features(basis: object, n_states: int, folder: Path) -> Any:
    table = check.instance("[features]", basis, dict, remedy="a [features] table")
    if "name" not in table:
        return call(
            "[features]",
            lambda file: _array("features", file, folder, n_states=n_states),
            table,
            others=("name",),
        )
    maker = getattr(features, check.choice("the basis", table["name"], features.__all__))
    files = [key for key in ("points", "features") if key in table]
    table = table | {key: _array(key, table[key], folder, n_states=n_states) for key in files}
    return call("[features]", maker, table, others=("name",), n_states=n_states, points=n_states)


def read_problem(
    table: dict[str, Any], basis: dict[str, Any] | None, folder: Path, *, acts: bool = False
) -> Problem:
    """`acts` says that the learners choose the actions."""
    model = _model(check.instance("[problem]", table, dict, remedy="a [problem] table"), folder)
    given = [key for key in _POLICIES if key in table]
    if acts and given:
        raise ValueError(
            f"[problem] has a {given[0]}, which is for prediction; remove it. To fix how control "
            "acts, put `behavior` above the first [table]"
        )
    if isinstance(model, MDP) and not acts:
        policies = {key: read_policy(key, table[key], model, folder=folder) for key in given}
        model = model.with_policy(**({"policy": "uniform"} | policies))
    elif given:
        raise ValueError(
            f"[problem] has a {given[0]}, but this problem has no actions to choose; remove it"
        )
    problem = as_problem(model)
    if basis is None:
        return problem
    return Problem(problem.model, read_features(basis, problem.model.n_states, folder))


def _for_each_run(
    tables: list[dict[str, Any]], runs: object, folder: Path, *, acts: bool
) -> Problem | PerRun:
    """`per_run` names a table's key that grows by one from run to run."""

    def of_run(table: dict[str, Any], run: int) -> dict[str, Any]:
        own = dict(table)
        if (key := own.pop("per_run", None)) is not None:
            check.instance("per_run", key, str, remedy="the name of a key, such as 'seed'")
            own[key] = check.whole(key, own.get(key, 0)) + run
        return own

    def problem(run: int) -> Problem:
        model, *basis = (of_run(table, run) for table in tables)
        return read_problem(model, basis[0] if basis else None, folder, acts=acts)

    if not any("per_run" in table for table in tables):
        return problem(0)
    return per_run([problem(run) for run in range(check.whole("runs", runs, low=1, high=10**6))])


def _swept_key(swept: object) -> tuple[str, list[Any]]:
    if isinstance(swept, dict) and len(swept) == 1:
        ((key, values),) = swept.items()
        if isinstance(values, list) and not any(np.ndim(x) for x in values):
            return key, values
    raise ValueError(
        f"[problem] has sweep={check.show(swept)}; give one key and its values, as in "
        "sweep = { gamma = [0.9, 0.99] }"
    )


def read_problems(
    table: object, basis: object, *, runs: object, folder: Path, acts: bool
) -> Problems:
    model = dict(check.instance("[problem]", table, dict, remedy="a [problem] table"))
    rest = (
        []
        if basis is None
        else [check.instance("[features]", basis, dict, remedy="a [features] table")]
    )
    if (swept := model.pop("sweep", None)) is None:
        return _for_each_run([model, *rest], runs, folder, acts=acts)
    key, values = _swept_key(swept)
    return sweep(
        {x: _for_each_run([model | {key: x}, *rest], runs, folder, acts=acts) for x in values}, key
    )
