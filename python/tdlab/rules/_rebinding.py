"""Finds `w = w + x` in a Numba rule or its helpers: a new array, which tdlab would never see."""

import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any

from numba.core import compiler, ir, ir_utils

from tdlab.errors import RuleError


class _Body:
    """A function as Numba reads it, and the names in it that hold the rule's own arrays."""

    def __init__(self, function: Callable[..., object], arrays: Collection[str]) -> None:
        self.ir = compiler.run_frontend(function)
        self.arrays = arrays
        self.statements = [x for block in self.ir.blocks.values() for x in block.body]
        self.assignments = [x for x in self.statements if isinstance(x, ir.Assign)]

    def _defined(self, value: Any) -> Any:
        return ir_utils.guard(self.ir.get_definition, value) if isinstance(value, ir.Var) else value

    def _named(self, value: Any) -> Any:
        """The global, or the member of a module, that it stands for."""
        found = self._defined(value)
        if getattr(found, "op", None) == "getattr":
            return getattr(self._named(found.value), found.attr, None)
        return found.value if isinstance(found, ir.Global | ir.FreeVar) else None

    def _is_array(self, variable: Any) -> bool:
        """One of the arrays, or a slice of one."""
        if variable.unversioned_name in self.arrays:
            return True
        found = self._defined(variable)
        if getattr(found, "op", None) != "getitem":
            return False
        maker = getattr(self._defined(found.index), "func", None)
        return self._named(maker) is slice and self._is_array(found.value)

    def rebound(self) -> Iterator[str]:
        for assignment in self.assignments:
            name = assignment.target.unversioned_name
            in_place = getattr(self._defined(assignment.value), "op", None) == "inplace_binop"
            if name in self.arrays and not (in_place or isinstance(assignment.value, ir.Arg)):
                yield name

    def _parts(self, variable: Any) -> Any:
        found = self._defined(variable)
        return found.items if getattr(found, "op", None) == "build_tuple" else [variable]

    def returned(self) -> set[str]:
        casts = [self._defined(x.value) for x in self.statements if isinstance(x, ir.Return)]
        parts = [self._parts(x.value) for x in casts]
        return {variable.unversioned_name for part in parts for variable in part}

    def calls(self) -> Iterator[tuple[Callable[..., object], frozenset[str], bool]]:
        """Each helper, its parameters that are given an array, and whether its result is used."""
        for assignment in self.assignments:
            call = assignment.value
            if getattr(call, "op", None) != "call":
                continue
            helper = self._named(call.func)
            helper = getattr(helper, "py_func", helper)
            if not inspect.isfunction(helper):
                continue
            given = [*zip(inspect.signature(helper).parameters, call.args, strict=False), *call.kws]
            others = (x for x in self.statements if x is not assignment)
            used = any(assignment.target in x.list_vars() for x in others)
            if arrays := frozenset(name for name, value in given if self._is_array(value)):
                yield helper, arrays, used


def refuse_rebinding(step: Callable[..., None], arrays: Collection[str], own: set[Any]) -> None:
    """`own` has the user's functions. A helper may rebind an array that it hands back."""
    pending: set[tuple[Callable[..., object], frozenset[str], bool]] = {
        (step, frozenset(arrays), False)
    }
    seen = set(pending)
    while pending:
        function, names, used = pending.pop()
        body = _Body(function, names)
        for name in body.rebound():
            if not (used and name in body.returned()):
                raise RuleError(
                    f"{function.__name__} assigns to {name}, which makes a new value that tdlab "
                    f"never sees; change an array in place, with {name}[:] = ... or {name} += ..., "
                    "and give a temporary one another name"
                )
        calls = {call for call in body.calls() if call[0] in own}
        pending |= calls - seen
        seen |= calls
