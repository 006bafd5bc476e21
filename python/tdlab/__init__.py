"""Temporal-difference learning on finite Markov processes: measured, exact and bounded errors."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import bounds, exact, features, plot, problems, replay, rules, schedules, splitting
    from .chain import MarkovChain
    from .errors import AccuracyError, AssumptionError, RuleError, TooLargeError
    from .learners import (
        GTD2,
        LSTD,
        TD,
        TDC,
        DifferentialTD,
        EmphaticTD,
        Learner,
        MeanAdjustedTD,
        NStepTD,
        ReplayTD,
        TrueOnlineTD,
    )
    from .mdp import MDP
    from .mrp import MRP
    from .problem import Problem
    from .replay_buffer import ReplayBuffer
    from .result import Result, load
    from .rules import get_include
    from .simulation import fit, simulate
    from .sweeps import sweep
    from .transitions import Transitions, sample

# Names load on first use, so the command line starts without NumPy.
_HOMES = {
    "chain": "MarkovChain",
    "errors": "AccuracyError AssumptionError RuleError TooLargeError",
    "learners": "DifferentialTD EmphaticTD GTD2 LSTD Learner MeanAdjustedTD NStepTD ReplayTD "
    "TD TDC TrueOnlineTD",
    "mdp": "MDP",
    "mrp": "MRP",
    "problem": "Problem",
    "replay_buffer": "ReplayBuffer",
    "result": "Result load",
    "rules": "get_include",
    "simulation": "fit simulate",
    "sweeps": "sweep",
    "transitions": "Transitions sample",
}

__all__ = [
    "GTD2", "LSTD", "MDP", "MRP", "TD", "TDC", "AccuracyError", "AssumptionError",
    "DifferentialTD", "EmphaticTD", "Learner", "MarkovChain", "MeanAdjustedTD", "NStepTD",
    "Problem", "ReplayBuffer", "ReplayTD", "Result", "RuleError", "TooLargeError", "Transitions",
    "TrueOnlineTD", "bounds", "exact", "features", "fit", "get_include", "load", "plot", "problems",
    "replay", "rules", "sample", "schedules", "simulate", "splitting", "sweep",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tdlab")
    if name not in __all__:
        raise AttributeError(f"module 'tdlab' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names.split()), None)
    module = importlib.import_module(f".{home or name}", __name__)
    value = globals()[name] = getattr(module, name) if home else module
    return value


def __dir__() -> list[str]:
    return __all__
