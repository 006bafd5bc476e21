"""Reads a Numba rule as Numba does: its code, and all that the code names, as they are now."""

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_LIBRARIES = ("builtins", "cmath", "math", "numba", "numpy", "operator", "random", "scipy", "tdlab")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _codes(constant)


def _named(function: FunctionType) -> Iterator[object]:
    """The globals and closure variables that it loads, with modules followed to their members."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scopes = {
        "LOAD_GLOBAL": function.__globals__,
        "LOAD_DEREF": {name: cell.cell_contents for name, cell in cells},
    }
    for code in _codes(function.__code__):
        value: object = None
        for instruction in _instructions(code):
            if instruction.opname in _ATTRIBUTE_LOADS and inspect.ismodule(value):
                value = getattr(value, instruction.argval, None)
                continue
            if value is not None:
                yield value
            scope = scopes.get(instruction.opname)
            value = scope.get(instruction.argval) if scope else None


def _overloads(function: object) -> list[object]:
    """What numba.extending.overload compiles in a function's place."""
    templates = sys.modules.get("numba.core.typing.templates")
    entries = templates.builtin_registry.globals if templates else []
    kinds = [kind for key, kind in entries if key is function]
    return [getattr(x, "_overload_func", None) for kind in kinds for x in kind.templates]


class Source:
    def __init__(self, step: Callable[..., None]) -> None:
        self.names: set[str] = set()  # of every attribute and global that its functions use
        self.helpers: list[Any] = []  # Numba's dispatchers, each after those that it calls
        self.functions: set[Any] = set()  # the user's own
        self.is_random = False
        self._seen: list[object] = []
        self.digest = hashlib.sha256(repr(self._code(step)).encode()).hexdigest()

    def _code(self, function: Any) -> object:
        self._seen.append(function)
        self.functions.add(function)
        listing = [
            (x.opname, None if inspect.iscode(x.argval) else self._read(x.argval))
            for code in _codes(function.__code__)
            for x in _instructions(code)
        ]
        self.names.update(*(code.co_names for code in _codes(function.__code__)))
        return listing, [self._read(value) for value in _named(function)]

    def _read(self, value: Any) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [self._read(x) for x in value]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, enum.EnumMeta):
            return repr(value.__members__)
        if value is None or isinstance(value, int | float | complex | str | bytes | enum.Enum):
            return repr(value)
        if any(value is seen for seen in self._seen):
            return [seen is value for seen in self._seen].index(True)
        return self._callable(value)

    def _callable(self, value: Any) -> object:
        if hasattr(value, "class_type"):  # a jitclass
            self._seen.append(value)
            return [self._read(method) for method in value.class_type.jit_methods.values()]
        inner = getattr(value, "py_func", None) or getattr(value, "__wrapped__", value)
        owner = getattr(inner, "__self__", None)  # random's functions are a generator's methods
        home = getattr(inner, "__module__", None) or type(owner).__module__
        self.is_random |= "random" in home and home.lstrip("_").startswith(_LIBRARIES)
        if not inspect.isfunction(inner) or home.partition(".")[0] in _LIBRARIES:
            return getattr(inner, "__name__", type(inner).__name__)
        self._seen.append(value)
        found = (
            self._code(inner),
            self._read(inner.__defaults__),
            self._read(tuple(_overloads(inner))),
        )
        if hasattr(value, "recompile"):
            self.helpers.append(value)
        return found, bool(getattr(value, "targetoptions", {}).get("fastmath"))
