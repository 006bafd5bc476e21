"""Temporal-difference learning on finite Markov processes: measured, exact and bounded errors."""

import importlib

import lazy_loader

# The names in __init__.pyi load on first use, so the command line starts without NumPy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tdlab")
    return _load(name)
