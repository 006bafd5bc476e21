"""tdlab inspect"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdlab import problems
from tdlab._evaluation.problem import Problem
from tdlab._models.mrp import MRP
from tdlab._results.result import load
from tdlab.cli._config import read_config, read_problem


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


def command(target: str) -> None:
    path = Path(target)
    if path.suffix.lower() == ".toml":
        _describe(read_config(path).problem)
    elif path.exists():
        result = load(path)
        experiment = result._experiment
        origin = result.problem if isinstance(experiment.origin, MRP) else experiment.origin
        print(f"{origin}\n{result.learner}")
        print(
            f"{result.steps:,} of {experiment.horizon:,} {experiment.unit}s, "
            f"{experiment.runs:,} runs, seed {experiment.seed}\n"
        )
        print(result.summary().to_string(float_format="{:.5g}".format))
    elif target in problems.__all__:
        _describe(read_problem({"name": target}, None, Path()))
    else:
        raise FileNotFoundError(
            f"{target} is neither a file nor a built-in problem ({', '.join(problems.__all__)})"
        )
