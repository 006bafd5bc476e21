"""Compiles a one-step Python function into the block function of tdlab_rule.h."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab import _core
from tdlab._support.optional import extra
from tdlab._support.types import Array
from tdlab.errors import RuleError
from tdlab.rules._primitives import Transition, add, dot

numba = extra("numba", "numba")
types = numba.types
carray = numba.carray
extending = extra("numba.extending", "numba")
to_fixed_tuple = extra("numba.np.unsafe.ndarray", "numba").to_fixed_tuple

Jitted = Callable[..., Any]

# tdlab_block: every member is eight bytes.
_MEMBERS = (
    "size state next_state reward discount ratio last alpha n_features stride values offsets "
    "columns weights memory memory_size parameters step key target_probability behavior_probability"
)
_BLOCK = numba.from_dtype(np.dtype([(name, np.int64) for name in _MEMBERS.split()]))
_inline = numba.njit(inline="always")


def _as_pointer(_: object, address: object) -> Any:
    def generate(context: Any, builder: Any, signature: object, arguments: tuple[object]) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


_pointer = extending.intrinsic(_as_pointer)


def _for_storage(x: object, *, tabular: Jitted, dense: Jitted, sparse: Jitted) -> Jitted:
    """The body that suits Numba's type of a row of features."""
    if isinstance(x, types.Integer):
        return tabular
    return dense if isinstance(x, types.Array) else sparse


def _dot(vector: Array, x: object) -> Any:
    def tabular(vector: Array, x: int) -> Any:
        return vector[x]

    def dense(vector: Array, x: Array) -> Any:
        total = 0.0
        for i in range(min(len(vector), len(x))):
            total += vector[i] * x[i]
        return total

    def sparse(vector: Array, x: tuple[Array, Array]) -> Any:
        total = 0.0
        for i in range(len(x[0])):
            total += vector[x[0][i]] * x[1][i]
        return total

    return _for_storage(x, tabular=tabular, dense=dense, sparse=sparse)


def _add(vector: Array, amount: float, x: object) -> Any:
    def tabular(vector: Array, amount: float, x: int) -> None:
        vector[x] += amount

    def dense(vector: Array, amount: float, x: Array) -> None:
        for i in range(min(len(vector), len(x))):
            vector[i] += amount * x[i]

    def sparse(vector: Array, amount: float, x: tuple[Array, Array]) -> None:
        for i in range(len(x[0])):
            vector[x[0][i]] += amount * x[1][i]

    return _for_storage(x, tabular=tabular, dense=dense, sparse=sparse)


_OPTIONS = {
    "boundscheck": True,
    "forceinline": True,
    "fastmath": {"reassoc", "contract"},
    "_nrt": False,
}
extending.overload(dot, jit_options=_OPTIONS, strict=False)(_dot)  # strict compares annotations
extending.overload(add, jit_options=_OPTIONS, strict=False)(_add)

Features = tuple[int, int, int, int, int]  # values, stride, n_features, offsets, columns


def _unit_row(features: Features, state: int) -> Any:
    return state


def _dense_row(features: Features, state: int) -> Any:
    values, stride, n_features, _, _ = features
    return carray(_pointer(values + 8 * stride * np.int64(state)), n_features, np.float64)


def _sparse_row(features: Features, state: int) -> Any:
    values, _, _, offsets, columns = features
    span = carray(_pointer(offsets + 8 * np.int64(state)), 2, np.int64)
    first = span[0]
    size = span[1] - first
    indices = carray(_pointer(columns + 4 * first), size, np.uint32)
    return indices, carray(_pointer(values + 8 * first), size, np.float64)


def _array_cutter(lengths: tuple[int, ...]) -> Any:
    """A function that cuts memory into a tuple of arrays. A length of 0 means the weights'."""
    if not lengths:
        return numba.njit(lambda address, n_features: ())
    length = lengths[0]
    rest = _array_cutter(lengths[1:])

    def cut(address: int, n_features: int) -> Any:
        n = length or n_features
        first = (carray(_pointer(address), n, np.float64),)
        return first + rest(address + 8 * n, n_features)

    return numba.njit(cut)


def _generator(name: str) -> Jitted:
    """A function that gives the address of this thread's Mersenne Twister: "np" or "py"."""
    find = extra("numba.cpython.randomimpl", "numba").get_state_ptr

    def address(_: object) -> object:
        def generate(context: Any, builder: Any, signature: object, arguments: object) -> object:
            return builder.bitcast(
                find(context, builder, name), context.get_value_type(types.voidptr)
            )

        return types.voidptr(), generate

    intrinsic: Jitted = extending.intrinsic(address)
    return intrinsic


_numpy_generator = _generator("np")
_python_generator = _generator("py")
_TWISTER_WORDS = 624  # they follow the generator's position


def _swap_in(kept: Array, own: Array, key: int) -> None:
    """Give the thread a run's generator. A new one is filled by SplitMix64 from the run's key."""
    if kept[1] == 0 and kept[2] == 0:
        for i in range(1, _TWISTER_WORDS + 1):
            z = np.uint64(key) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            own[i] = z >> np.uint64(32)
    else:
        for i in range(len(own)):
            own[i] = kept[i]


def _with_random_numbers(learn: Jitted, size: int) -> Jitted:
    """Keeps both of Numba's generators at the end of the rule's memory, each in `size` numbers."""
    swap_in = numba.njit(_swap_in)
    inner = numba.njit(learn)

    def seeded(pointer: object) -> int:
        block = carray(pointer, 1)[0]
        kept = carray(
            _pointer(block.memory + 8 * (block.memory_size - 2 * size)), (2, size), np.float64
        )
        if kept[0, 1] == 0 and kept[0, 2] == 0:  # for the rest of their state
            np.random.seed(0)  # noqa: NPY002
            random.seed(0)
        own = (
            carray(_numpy_generator(), size, np.uint32),
            carray(_python_generator(), size, np.uint32),
        )
        for k in range(2):
            swap_in(kept[k], own[k], block.key ^ (k + 1) << 40)
        status: int = inner(pointer)
        for k in range(2):
            for i in range(size):
                kept[k, i] = own[k][i]
        return status

    return seeded


def compile_rule(
    step: Callable[..., None],
    *,
    lengths: tuple[int, ...],
    n_parameters: int,
    storage: str,
    width: int,
    generator_size: int,
    reads_probabilities: bool,
) -> tuple[object, object]:
    """The rule's capsule, and the compiled function that must outlive it.

    A `width` fixes the number of features, so that loops over them can be unrolled.
    """
    compiled = numba.njit(step, boundscheck=True, forceinline=True, error_model="numpy")
    row = _inline({"identity": _unit_row, "dense": _dense_row, "sparse": _sparse_row}[storage])
    cut = _array_cutter(lengths)

    def learn(pointer: object) -> int:
        block = carray(pointer, 1)[0]
        n = block.size
        n_features = width or block.n_features
        features = block.values, block.stride, n_features, block.offsets, block.columns
        state = carray(_pointer(block.state), n, np.uint32)
        next_state = carray(_pointer(block.next_state), n, np.uint32)
        reward = carray(_pointer(block.reward), n, np.float64)
        discount = carray(_pointer(block.discount), n, np.float64)
        ratio = carray(_pointer(block.ratio), n, np.float64)
        last = carray(_pointer(block.last), n, np.bool_)
        alpha = carray(_pointer(block.alpha), n, np.float64)
        target = carray(_pointer(block.target_probability), n, np.float64)
        behavior = carray(_pointer(block.behavior_probability), n, np.float64)
        w = carray(_pointer(block.weights), n_features, np.float64)
        arrays = cut(block.memory, n_features)
        given = carray(_pointer(block.parameters), n_parameters, np.float64)
        parameters = to_fixed_tuple(given, n_parameters)
        for i in range(n):
            t = Transition(
                x=row(features, state[i]),
                next_x=row(features, next_state[i]),
                reward=reward[i],
                discount=discount[i],
                ratio=ratio[i],
                last=last[i],
                state=state[i],
                next_state=next_state[i],
                target_probability=target[i],
                behavior_probability=behavior[i],
            )
            compiled(*((w, t) + arrays + (alpha[i],) + parameters))  # noqa: RUF005 (Numba needs +)
        return 1

    whole = _with_random_numbers(learn, generator_size) if generator_size else learn
    try:
        function = numba.cfunc(types.intc(types.CPointer(_BLOCK)))(whole)
    except numba.NumbaError as error:
        raise RuleError(
            f"Numba cannot compile {step.__name__} for {storage} features: {error}"
        ) from None
    if any(isinstance(x.return_type, types.Array) for x in compiled.nopython_signatures):
        raise RuleError(
            f"{step.__name__} returns an array, which tdlab would ignore; change the weights in "
            "place, as in add(w, amount, t.x) or w += ..."
        )
    version = 2 if reads_probabilities else 1  # the core then spares the work of unpacking them
    return _core.rule_from_address(learn=function.address, version=version), function
