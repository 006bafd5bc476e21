"""tdlab inspect"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdlab import problems
from tdlab._data.log_sampling import LogSampling
from tdlab._engine.tasks import read_problems
from tdlab._evaluation.problem import Problem
from tdlab._results.loading import load
from tdlab._results.result import Result
from tdlab.cli._config import read_config
from tdlab.cli._problems import read_problem


def _describe(problem: Problem) -> None:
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


def command(target: str) -> None:
    path = Path(target)
    if path.suffix.lower() == ".toml":
        config = read_config(path, import_rules=False)
        rows = read_problems(config.problem, None)[0]
        if (count := sum(map(len, rows))) > 1:
            print(f"The first of {count:,} problems:")
        _describe(rows[0][0])
    elif path.exists():
        found = load(path)
        for name, result in ({"": found} if isinstance(found, Result) else found).items():
            print(f"\n== {name}\n" * bool(name), end="")
            _describe_result(result)
    elif target in problems.__all__:
        _describe(read_problem({"name": target}, None, Path()))
    else:
        raise FileNotFoundError(
            f"{target} is neither a file nor a built-in problem ({', '.join(problems.__all__)})"
        )
