"""Users' own learning rules, at compiled speed: from Numba, or from Cython or C."""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tdlab._evaluation.basis import Basis
from tdlab._learners.prediction import Learner, Limits, Rule, StepSize
from tdlab._support import checks as check

__all__ = ["CustomRule", "add", "dot", "get_include", "numba_rule"]

_RESULT_NAMES = {"run", "step", "episode", "feature", "state", "metric", "weights", "diverged_at"}
_TAKEN = _RESULT_NAMES | {"average", "radius", "scale", "offset", "power", "trace", "buffer_size"}


def get_include() -> str:
    """The folder with tdlab_rule.h and tdlab_rule.pxd, for the compilers' search paths."""
    return str(Path(__file__).parents[1] / "include")


@dataclasses.dataclass(frozen=True)
class CustomRule(Learner):
    """The base of a user's rule. Subclass it as a frozen dataclass; each field can be swept.

    The compiled function gets the fields after `alpha` as its parameters, in order. A field named
    `lam` also tells the metrics which fixed point to use. These class attributes describe it:

    kernel
        A capsule holding a `tdlab_rule`.
    vectors, scalars
        Its memory holds this many vectors as long as the weights, then this many numbers.
    consecutive, on_policy
        Whether to refuse independent sampling, and off-policy problems.
    """

    alpha: StepSize
    kernel: ClassVar[Any] = None
    vectors: ClassVar[int] = 0
    scalars: ClassVar[int] = 0
    consecutive: ClassVar[bool] = False
    on_policy: ClassVar[bool] = False
    _lanes: ClassVar[bool] = False
    _ranged: ClassVar[tuple[str, ...]] = ("alpha", "lam")
    _fingerprint: ClassVar[str] = ""  # of the code, where it can be had; saved with results

    def __post_init__(self) -> None:
        if taken := _TAKEN.intersection(vars(self)):
            raise ValueError(f"the field name {taken.pop()!r} is one of tdlab's own; rename it")
        super().__post_init__()

    def _own_values(self) -> list[float]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)[1:]]

    def _rule(self, n_outcomes: int, n_features: int) -> Rule:
        vectors, scalars = (
            check.whole(x, getattr(self, x), 0, 2**30) for x in ("vectors", "scalars")
        )
        size = check.whole("the rule's memory", vectors * n_features + scalars, 0, 2**40)
        return Rule("plugin", (len(self._own_values()), size))

    def _parameters(self) -> dict[str, Any]:
        return {"parameters": self._own_values()}

    def _limits(self) -> Limits:
        limits = super()._limits()
        return limits._replace(
            consecutive=limits.consecutive or self.consecutive, on_policy=self.on_policy
        )

    def _plugin(self, basis: Basis) -> object:
        if type(self.kernel).__name__ != "PyCapsule":
            raise ValueError(
                f"{type(self).__name__}.kernel is {check.show(self.kernel)}, not a compiled rule; "
                "set it to a capsule, or define the rule before loading a result that used it"
            )
        return self.kernel


def dot(vector: Any, x: Any) -> float:
    """vector . x, inside a Numba rule, whether x is tabular, dense or sparse."""
    raise TypeError("dot works only inside a function decorated with numba_rule")


def add(vector: Any, amount: float, x: Any) -> None:
    """vector += amount * x, inside a Numba rule, whether x is tabular, dense or sparse."""
    raise TypeError("add works only inside a function decorated with numba_rule")


def _contents(thing: Any, seen: set[int]) -> Any:
    """What Numba freezes into a function: its code, and the numbers and functions that it names."""
    thing = getattr(thing, "py_func", thing)
    if inspect.iscode(thing):
        return thing.co_code, thing.co_names, [_contents(x, seen) for x in thing.co_consts]
    if inspect.isfunction(thing) and id(thing) not in seen and thing not in (add, dot):
        seen.add(id(thing))
        named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        named += [cell.cell_contents for cell in thing.__closure__ or ()]
        return [_contents(x, seen) for x in (thing.__code__, *named)]
    if isinstance(thing, np.ndarray | np.generic):
        return thing.tobytes()
    return thing if isinstance(thing, int | float | str | tuple) else None


def numba_rule(
    step: Callable[..., None] | None = None,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    consecutive: bool = False,
    on_policy: bool = False,
) -> Any:
    """Turn a function for one step into a learner class of the same name.

    The function is `step(w, t, *arrays, alpha, *parameters)`. It changes the weights `w` in place.
    `t` has `x`, `next_x`, `reward`, `discount`, `ratio`, `last`, `state` and `next_state`. Each
    argument between `t` and `alpha` is an array that starts at zero and is kept between steps; it
    is as long as `w` unless `sizes` says otherwise. `alpha` and the rest are the class's fields.
    """
    if step is None:
        return lambda f: numba_rule(f, sizes=sizes, consecutive=consecutive, on_policy=on_policy)
    arguments = list(inspect.signature(step).parameters.values())
    names = [argument.name for argument in arguments]
    if "alpha" not in names[2:] or any(a.kind is not a.POSITIONAL_OR_KEYWORD for a in arguments):
        raise TypeError(
            f"{step.__name__} takes {names}; write it as (w, t, arrays..., alpha, parameters...)"
        )
    arrays, fields = names[2 : names.index("alpha")], arguments[names.index("alpha") :]
    given = {
        check.choice("array", k, arrays): check.whole(k, n, 1) for k, n in (sizes or {}).items()
    }
    lengths = tuple(given.get(name, 0) for name in arrays)

    def plugin(self: CustomRule, basis: Basis) -> object:
        from tdlab.rules._numba import compile_rule

        width = basis.n_features if basis.storage == "dense" else 0
        return compile_rule(step, lengths, len(fields) - 1, basis.storage, width)[0]

    learner = dataclasses.make_dataclass(
        step.__name__,
        [(f.name, float) if f.default is f.empty else (f.name, float, f.default) for f in fields],
        bases=(CustomRule,),
        frozen=True,
        namespace={
            "vectors": lengths.count(0),
            "scalars": sum(lengths),
            "consecutive": consecutive,
            "on_policy": on_policy,
            "_plugin": plugin,
            "_fingerprint": hashlib.sha256(repr(_contents(step, set())).encode()).hexdigest(),
        },
    )
    # The class takes the function's place, where pickle will look for it.
    learner.__module__, learner.__qualname__ = step.__module__, step.__qualname__
    learner.__doc__ = step.__doc__
    return learner
