"""Temporal-difference learning on finite Markov processes: measured, exact and bounded errors."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tdlab import bounds, exact, features, plot, problems, replay, rules, schedules, splitting
    from tdlab._data.replay_buffer import ReplayBuffer
    from tdlab._data.transitions import Transitions, sample
    from tdlab._evaluation.problem import Problem
    from tdlab._learners.prediction import (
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
    from tdlab._models.chain import MarkovChain
    from tdlab._models.mdp import MDP
    from tdlab._models.mrp import MRP
    from tdlab._results.result import Result, load
    from tdlab._simulation import fit, simulate
    from tdlab._support.sweeps import sweep
    from tdlab.errors import AccuracyError, AssumptionError, RuleError, TooLargeError
    from tdlab.rules import get_include

# Names load on first use, so the command line starts without NumPy.
_HOMES = {
    "_models.chain": "MarkovChain",
    "errors": "AccuracyError AssumptionError RuleError TooLargeError",
    "_learners.prediction": "DifferentialTD EmphaticTD GTD2 LSTD Learner MeanAdjustedTD "
    "NStepTD ReplayTD TD TDC TrueOnlineTD",
    "_models.mdp": "MDP",
    "_models.mrp": "MRP",
    "_evaluation.problem": "Problem",
    "_data.replay_buffer": "ReplayBuffer",
    "_results.result": "Result load",
    "rules": "get_include",
    "_simulation": "fit simulate",
    "_support.sweeps": "sweep",
    "_data.transitions": "Transitions sample",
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
