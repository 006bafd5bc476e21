"""Checks on users' arguments. Each error names the argument, the value and the remedy."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tdlab._support.machine import memory_limit
from tdlab.errors import TooLargeError

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a scipy.sparse array
T = TypeVar("T")

DENSE_LIMIT = 4096
"""The most states or features for work that is cubic in their number."""


def show(value: object) -> str:
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


def finite(value: Any) -> bool:
    """Also false for an integer too large for a float."""
    return bool(abs(value) < 2**1023 if isinstance(value, int) else math.isfinite(value))


def real(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number in [low, high], or in (low, high] with `above`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name}={show(value)} is not a number; pass one")
    number = float(value) if finite(value) else math.nan
    if not low <= number <= high or (above and number == low):
        span = f"{'(' if above or low == -math.inf else '['}{low:g}, {high:g}"
        span += ")" if high == math.inf else "]"
        raise ValueError(f"{name}={show(value)} is out of range; pass a finite number in {span}")
    return number


def whole(name: str, value: Any, low: int = 0, high: float = 2**61) -> int:
    """An integer in [low, high]. A float such as 1e6 will do."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        value = real(name, value)
    if value != int(value) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name}={show(value)} is out of range; pass a whole number {span}")
    return int(value)


def wholes(name: str, values: Any, low: int = 0, high: int = 2**61) -> Array:
    """An array of integers in [low, high]."""
    array = floats(name, values)
    bad = (array != np.floor(array)) | (array < low) | (array > high)
    if bad.any():
        whole(name, array[bad][0], low, high)
    return np.asarray(values).astype(np.int64)


def seed(value: Any) -> int:
    return whole("seed", value, 0, 2**64 - 1)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={show(value)} is not a flag; pass True or False")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    lowered = {option.lower(): option for option in options}
    near = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f" did you mean {lowered[near[0]]!r}?" if near else ""
    raise ValueError(f"{name} {show(value)} is unknown;{hint} choose from: {', '.join(options)}")


def instance(name: str, value: Any, kind: type[T], remedy: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is {show(value)}, of type {type(value).__name__}; pass {remedy}")
    return value


def floats(name: str, values: Any) -> Array:
    """A new, finite, C-ordered float64 array."""
    try:
        if np.ma.is_masked(values):
            raise ValueError("it has masked entries")
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"its type is {given.dtype}")
        memory(name, 8 * given.size, "pass a smaller or a sparse array")
        array = np.array(given, dtype=np.float64, order="C")
    except TooLargeError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name}={show(values)} cannot be read ({error}); pass a rectangular array of real "
            "numbers"
        ) from None
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist())
        found = np.atleast_1d(array)[where]
        raise ValueError(
            f"{name}{list(where) if array.ndim else ''} is {'NaN' if np.isnan(found) else found}; "
            "every entry must be finite"
        )
    return array


def frozen(array: Matrix) -> Matrix:
    dense = isinstance(array, np.ndarray)
    for part in [array] if dense else [array.data, array.indices, array.indptr]:
        part.flags.writeable = False
    return array


def memory(what: str, size: float, remedy: str) -> None:
    """Refuse `size` bytes if this machine, or its container, could not hold them."""
    if size < 2**26:
        return
    limit = memory_limit()
    if size > 0.8 * limit:
        raise TooLargeError(
            f"{what} would need {size / 2**30:,.1f} GiB of memory, too large for this machine's "
            f"{limit / 2**30:,.1f} GiB; {remedy}"
        )


def dense_size(what: str, n: int, unit: str = "states", limit: int = DENSE_LIMIT) -> None:
    if n > limit:
        raise TooLargeError(
            f"{what} needs dense work, and {n:,} {unit} is past its size limit of {limit:,}; "
            "use a smaller problem"
        )
