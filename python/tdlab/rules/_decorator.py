"""Turns a function for one step into a learner class."""

import dataclasses
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, overload

from tdlab._evaluation.basis import Basis
from tdlab._support import checks as check
from tdlab.rules._custom import CustomRule
from tdlab.rules._source import Source

Step = Callable[..., None]
Rule = Callable[..., CustomRule]

_GENERATOR_SIZE = 630  # 32-bit words in the state of one of Numba's two generators
_compiling = threading.Lock()
_compiled: dict[tuple[object, ...], tuple[object, object]] = {}
_helper_digests: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()


def _refresh(helpers: list[Any]) -> None:
    """Numba froze each helper's globals when it first compiled it, and they may have changed."""
    for helper in helpers:
        digest = Source(helper.py_func).digest
        if helper.signatures and _helper_digests.get(helper) != digest:
            helper.recompile()
        _helper_digests[helper] = digest


@dataclasses.dataclass(frozen=True, eq=False)
class NumbaPlugin:
    step: Step
    lengths: dict[str, int]  # of each array; 0 for the weights' own length
    n_parameters: int

    def identity(self) -> str:
        return f"{Source(self.step).digest} {list(self.lengths.values())}"

    def reads_probabilities(self) -> bool:
        return bool(Source(self.step).names & {"target_probability", "behavior_probability"})

    def arrays(self, n_features: int) -> dict[str, slice]:
        places = {}
        first = 0
        for name, length in self.lengths.items():
            end = first + (length or n_features)
            places[name] = slice(first, end)
            first = end
        return places

    def memory_size(self, n_features: int) -> int:
        own = sum(length or n_features for length in self.lengths.values())
        return own + 2 * _GENERATOR_SIZE * Source(self.step).is_random

    def capsule(self, basis: Basis) -> object:
        from tdlab.rules._numba import compile_rule  # Numba is optional
        from tdlab.rules._rebinding import refuse_rebinding

        source = Source(self.step)
        names = tuple(inspect.signature(self.step).parameters)
        width = basis.n_features if basis.storage == "dense" else 0
        key = source.digest, *self.lengths.items(), self.n_parameters, basis.storage, width
        key += names
        with _compiling:
            if key not in _compiled:
                refuse_rebinding(self.step, [names[0], *self.lengths], source.functions)
                _refresh(source.helpers)
                _compiled[key] = compile_rule(
                    self.step,
                    lengths=tuple(self.lengths.values()),
                    n_parameters=self.n_parameters,
                    storage=basis.storage,
                    width=width,
                    generator_size=_GENERATOR_SIZE * source.is_random,
                    reads_probabilities=self.reads_probabilities(),
                )
            return _compiled[key][0]


@overload
def numba_rule(step: Step, /) -> Rule: ...
@overload
def numba_rule(
    *, sizes: Mapping[str, int] | None = None, consecutive: bool = False, on_policy: bool = False
) -> Callable[[Step], Rule]: ...
def numba_rule(
    step: Step | None = None,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    consecutive: bool = False,
    on_policy: bool = False,
) -> Rule | Callable[[Step], Rule]:
    """Turn a function for one step into a learner class of the same name.

    The function is `step(w, t, *arrays, alpha, *parameters)`. It changes the weights `w` in place.
    `t` has `x`, `next_x`, `reward`, `discount`, `ratio`, `target_probability`,
    `behavior_probability`, `last`, `state` and `next_state`. Each argument between `t` and `alpha`
    is an array that starts at zero and is kept between steps; it is as long as `w` unless `sizes`
    says otherwise. `alpha` and the rest are the class's fields.
    """
    needs = {"consecutive": consecutive, "on_policy": on_policy}
    make = functools.partial(_learner_class, sizes=sizes or {}, needs=needs)
    return make if step is None else make(step)


def _learner_class(step: Step, sizes: Mapping[str, int], needs: Mapping[str, bool]) -> Rule:
    arguments = list(inspect.signature(step).parameters.values())
    names = [argument.name for argument in arguments]
    if "alpha" not in names[2:] or any(a.kind is not a.POSITIONAL_OR_KEYWORD for a in arguments):
        raise TypeError(
            f"{step.__name__} takes {names}; write it as (w, t, arrays..., alpha, parameters...)"
        )
    lengths = dict.fromkeys(names[2 : names.index("alpha")], 0)
    for name, size in sizes.items():
        lengths[check.choice("array", name, lengths)] = check.whole(name, size, 1)
    fields = arguments[names.index("alpha") :]
    learner = dataclasses.make_dataclass(
        step.__name__,
        [(f.name, float) if f.default is f.empty else (f.name, float, f.default) for f in fields],
        bases=(CustomRule,),
        frozen=True,
        namespace={**needs, "_plugin": NumbaPlugin(step, lengths, len(fields) - 1)},
    )
    # The class takes the function's place, where pickle will look for it.
    learner.__module__ = step.__module__
    learner.__qualname__ = step.__qualname__
    learner.__doc__ = step.__doc__
    return learner
