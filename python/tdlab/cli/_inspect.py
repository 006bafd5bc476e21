"""tdlab inspect"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import h5py

from tdlab import problems
from tdlab._data.log_sampling import LogSampling
from tdlab._data.model_files import read_source
from tdlab._data.transitions import Transitions
from tdlab._engine.tasks import read_problems
from tdlab._evaluation.problem import Problem
from tdlab._models.mdp import MDP
from tdlab._results.loading import load
from tdlab._results.result import Result
from tdlab.cli._config import Log, read_config
from tdlab.cli._problems import is_log, read_problem

_ANY_GAMMA = 0.5  # for the facts that do not depend on it
_NEED_GAMMA = ("gamma", "values", "msve of TD(0)'s limit")


def _describe(problem: Problem, without: Collection[str] = ()) -> None:
    if isinstance(mdp := problem.model, MDP):
        print("Under the uniform policy:")
        problem = Problem.from_basis(mdp.with_policy("uniform"), problem.basis)
    mrp = problem.mrp
    facts: dict[str, Callable[[], Any]] = {
        "states": lambda: mrp.n_states,
        "actions": lambda: mrp.n_actions,
        "features": lambda: "tabular" if problem.features is None else problem.n_features,
        "gamma": lambda: str(mrp.gamma),
        "episodic": lambda: mrp.is_episodic,
        "off-policy": lambda: mrp.is_off_policy,
        "largest reward": lambda: mrp.max_reward,
        "values": lambda: f"{mrp.values.min():.6g} to {mrp.values.max():.6g}",
        "stationary law": lambda: f"{mrp.stationary.min():.6g} to {mrp.stationary.max():.6g}",
        "irreducible": lambda: mrp.chain.is_irreducible,
        "period": lambda: mrp.chain.period,
        "reversible": lambda: mrp.chain.is_reversible,
        "mixing time": lambda: mrp.chain.mixing_time(),
        "spectral gap": lambda: mrp.chain.spectral_gap,
        "msve of TD(0)'s limit": lambda: float(problem.error("msve", problem.fixed_point())),
    }
    for name, fact in facts.items():
        if name in without:
            continue
        try:
            value = fact()
        except ValueError as error:
            value = f"not available: {error}"
        print(f"{name:<23}{value:{'.6g' if isinstance(value, float) else ''}}", flush=True)


def _describe_result(result: Result) -> None:
    experiment = result.experiment
    task = experiment.first_task
    print(task.sampling.log if isinstance(task.sampling, LogSampling) else task.problem)
    print(result.learner)
    print(
        f"{result.steps:,} of {experiment.horizon:,} {experiment.unit}s, "
        f"{experiment.runs:,} runs, seed {experiment.seed}\n"
    )
    print(result.summary().to_string(float_format="{:.5g}".format))


def _describe_table(path: Path, gamma: float | None) -> None:
    """A log, an edge list or a matrix, as far as it says enough."""
    table: dict[str, Any] = {"P": path.name, "gamma": _ANY_GAMMA if gamma is None else gamma}
    without = _NEED_GAMMA if gamma is None else ()
    if is_log(path):
        log = Transitions.read_csv(path, table["gamma"])
        print(log)
        _describe_log(log, without)
    elif isinstance(source := read_source(path, {}), dict) and "reward" in source:
        _describe(read_problem(table, None, path.parent), without)
    else:
        unpaid = read_problem(table | {"rewards": 0}, None, path.parent)
        return _describe(unpaid, without=(*_NEED_GAMMA, "largest reward"))
    if gamma is None:
        print("Pass --gamma for the values.")


def _describe_log(log: Transitions, without: Collection[str] = ()) -> None:
    try:
        mrp = log.to_mrp()
    except ValueError as error:
        return print(f"It has no empirical model: {error}")
    _describe(Problem(mrp), without)


def command(target: str, gamma: float | None) -> None:
    path = Path(target)
    if path.suffix.lower() == ".toml":
        config = read_config(path, import_rules=False)
        if isinstance(config.problem, Log):
            print(config.problem.transitions)
            return _describe_log(config.problem.transitions)
        rows = read_problems(config.problem, None)[0]
        if (count := sum(map(len, rows))) > 1:
            print(f"The first of {count:,} problems:")
        _describe(rows[0][0])
    elif path.is_file() and path.suffix.lower() != ".nc" and not h5py.is_hdf5(path):
        _describe_table(path, gamma)
    elif path.exists():
        found = load(path)
        for name, result in ({"": found} if isinstance(found, Result) else found).items():
            if name:
                print(f"\n== {name}")
            _describe_result(result)
    elif target in problems.__all__:
        _describe(read_problem({"name": target}, None, Path()))
    else:
        raise FileNotFoundError(
            f"{target} is neither a file nor a built-in problem ({', '.join(problems.__all__)})"
        )
