"""Compiles a one-step Python function into the block function of tdlab_rule.h."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tdlab import _core, rules
from tdlab._support.optional import extra
from tdlab.errors import RuleError

numba = extra("numba", "numba")
types, extending = numba.types, extra("numba.extending", "numba")
carray, to_fixed_tuple = numba.carray, extra("numba.np.unsafe.ndarray", "numba").to_fixed_tuple

# tdlab_block: every member is eight bytes.
_MEMBERS = (
    "size state next_state reward discount ratio last alpha n_features stride values offsets "
    "columns weights memory memory_size parameters step key"
)
_BLOCK = numba.from_dtype(np.dtype([(name, np.int64) for name in _MEMBERS.split()]))
_inline = numba.njit(inline="always")


class Transition(NamedTuple):
    x: Any
    next_x: Any
    reward: float
    discount: float
    ratio: float
    last: bool
    state: int
    next_state: int


def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


_pointer = extending.intrinsic(_as_pointer)


def _dot(vector: Any, x: Any) -> Any:
    def tabular(vector: Any, x: Any) -> Any:
        return vector[x]

    def dense(vector: Any, x: Any) -> Any:
        total = 0.0
        for i in range(min(len(vector), len(x))):
            total += vector[i] * x[i]
        return total

    def sparse(vector: Any, x: Any) -> Any:
        total = 0.0
        for i in range(len(x[0])):
            total += vector[x[0][i]] * x[1][i]
        return total

    return (
        tabular if isinstance(x, types.Integer) else dense if isinstance(x, types.Array) else sparse
    )


def _add(vector: Any, amount: Any, x: Any) -> Any:
    def tabular(vector: Any, amount: Any, x: Any) -> None:
        vector[x] += amount

    def dense(vector: Any, amount: Any, x: Any) -> None:
        for i in range(min(len(vector), len(x))):
            vector[i] += amount * x[i]

    def sparse(vector: Any, amount: Any, x: Any) -> None:
        for i in range(len(x[0])):
            vector[x[0][i]] += amount * x[1][i]

    return (
        tabular if isinstance(x, types.Integer) else dense if isinstance(x, types.Array) else sparse
    )


_OPTIONS = {
    "boundscheck": True,
    "forceinline": True,
    "fastmath": {"reassoc", "contract"},
    "_nrt": False,
}
extending.overload(rules.dot, jit_options=_OPTIONS)(_dot)
extending.overload(rules.add, jit_options=_OPTIONS)(_add)


def _unit_row(features: Any, state: Any) -> Any:
    return state


def _dense_row(features: Any, state: Any) -> Any:
    values, stride, n_features, _, _ = features
    return carray(_pointer(values + 8 * stride * np.int64(state)), n_features, np.float64)


def _sparse_row(features: Any, state: Any) -> Any:
    values, _, _, offsets, columns = features
    span = carray(_pointer(offsets + 8 * np.int64(state)), 2, np.int64)
    first, size = span[0], span[1] - span[0]
    indices = carray(_pointer(columns + 4 * first), size, np.uint32)
    return indices, carray(_pointer(values + 8 * first), size, np.float64)


def _array_cutter(lengths: tuple[int, ...]) -> Any:
    """A function that cuts memory into a tuple of arrays. A length of 0 means the weights'."""
    if not lengths:
        return numba.njit(lambda address, n_features: ())
    length, rest = lengths[0], _array_cutter(lengths[1:])

    def cut(address: int, n_features: int) -> Any:
        n = length or n_features
        first = (carray(_pointer(address), n, np.float64),)
        return first + rest(address + 8 * n, n_features)

    return numba.njit(cut)


@functools.cache
def compile_rule(
    step: Callable[..., None], lengths: tuple[int, ...], n_parameters: int, storage: str, width: int
) -> tuple[object, object]:
    """The rule's capsule, and the compiled function that must outlive it.

    A `width` fixes the number of features, so that loops over them can be unrolled.
    """
    compiled = numba.njit(step, boundscheck=True, forceinline=True, error_model="numpy")
    row = _inline({"identity": _unit_row, "dense": _dense_row, "sparse": _sparse_row}[storage])
    cut = _array_cutter(lengths)

    def learn(pointer: Any) -> int:
        block = carray(pointer, 1)[0]
        n, n_features = block.size, width or block.n_features
        features = block.values, block.stride, n_features, block.offsets, block.columns
        state = carray(_pointer(block.state), n, np.uint32)
        next_state = carray(_pointer(block.next_state), n, np.uint32)
        reward = carray(_pointer(block.reward), n, np.float64)
        discount = carray(_pointer(block.discount), n, np.float64)
        ratio = carray(_pointer(block.ratio), n, np.float64)
        last = carray(_pointer(block.last), n, np.bool_)
        alpha = carray(_pointer(block.alpha), n, np.float64)
        w = carray(_pointer(block.weights), n_features, np.float64)
        arrays = cut(block.memory, n_features)
        given = carray(_pointer(block.parameters), n_parameters, np.float64)
        parameters = to_fixed_tuple(given, n_parameters)
        for i in range(n):
            x, next_x = row(features, state[i]), row(features, next_state[i])
            t = Transition(
                x, next_x, reward[i], discount[i], ratio[i], last[i], state[i], next_state[i]
            )
            compiled(*((w, t) + arrays + (alpha[i],) + parameters))  # noqa: RUF005 (Numba needs +)
        return 1

    try:
        function = numba.cfunc(types.intc(types.CPointer(_BLOCK)))(learn)
    except numba.NumbaError as error:
        raise RuleError(
            f"Numba cannot compile {step.__name__} for {storage} features: {error}"
        ) from None
    return _core.rule_from_address(function.address), function
