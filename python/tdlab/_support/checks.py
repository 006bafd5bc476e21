"""Checks on users' arguments. Each error names the argument, the value and the remedy."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import TypeVar, cast

import numpy as np

from tdlab._support.machine import memory_limit
from tdlab._support.types import Array, Matrix
from tdlab.errors import TooLargeError

T = TypeVar("T")

LARGEST_COUNT = 2**61  # the core adds two counts in 64 bits
DENSE_LIMIT = 4096
"""The most states or features for work that is cubic in their number."""
TINY = 1e-300  # a floor for a divisor, which any real one is above

_ALWAYS_FITS = 2**26  # bytes that are not worth reading the machine's limits for
_USABLE_SHARE = 0.8  # of memory; the rest is for what the estimates leave out


def show(value: object) -> str:
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


def _fits(number: numbers.Real) -> bool:
    """False for NaN, infinities, and integers too large for a float."""
    return bool(abs(number if isinstance(number, int) else float(number)) < 2**1023)


def _wanted(low: float, high: float, above: bool) -> str:
    if high < math.inf:
        return f"a number {f'above {low:g}, up' if above else f'from {low:g}'} to {high:g}"
    if low == -math.inf:
        return "a finite number"
    return f"a finite number {'above' if above else 'of at least'} {low:g}"


def real(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number in [low, high], or in (low, high] with `above`."""
    if getattr(value, "shape", None) == ():  # NumPy's and xarray's scalars
        value = np.asarray(value).item()
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name}={show(value)} is not a number; pass {_wanted(low, high, above)}")
    number = float(value) if _fits(value) else math.nan
    if not low <= number <= high or (above and number == low):
        raise ValueError(f"{name}={show(value)} is out of range; pass {_wanted(low, high, above)}")
    return number


def whole(name: str, value: object, low: int = 0, high: float = LARGEST_COUNT) -> int:
    """An integer in [low, high]. A float such as 1e6 will do."""
    exact = isinstance(value, int | np.integer) and not isinstance(value, bool)
    number = int(cast(int, value)) if exact else real(name, value)
    if number != int(number) or not low <= number <= high:
        unbounded = high >= LARGEST_COUNT and number <= high
        span = f"of at least {low}" if unbounded else f"from {low} to {high:,}"
        fault = "not whole" if number != int(number) else "out of range"
        raise ValueError(f"{name}={show(value)} is {fault}; pass a whole number {span}")
    return int(number)


def wholes(name: str, values: object, low: int = 0, high: int = LARGEST_COUNT) -> Array:
    """An array of integers in [low, high]."""
    array = floats(name, values)
    bad = (array != np.floor(array)) | (array < low) | (array > high)
    if bad.any():
        whole(name, array[bad][0], low=low, high=high)
    return np.asarray(values).astype(np.int64)


def require_unit(name: str, values: object, unit: str) -> None:
    """A result's own coordinate says whether it counts steps or episodes."""
    other = "episode" if unit == "step" else "step"
    if getattr(values, "name", None) == other:
        raise ValueError(
            f"{name} is a coordinate that counts {other}s, but {unit}s are wanted here; "
            f"take it from a run with {unit}s="
        )


def times(name: str, values: object, unit: str, high: int = LARGEST_COUNT) -> Array:
    require_unit(name, values, unit)
    return wholes(name, values, low=0, high=high)


def seed(value: object) -> int:
    return whole("seed", value, low=0, high=2**64 - 1)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={show(value)} is not a flag; pass True or False")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    lowered = {option.lower(): option for option in options}
    near = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f" did you mean {lowered[near[0]]!r}?" if near else ""
    raise ValueError(f"{name} {show(value)} is unknown;{hint} choose from: {', '.join(options)}")


def instance(name: str, value: object, kind: type[T], remedy: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is {show(value)}, of type {type(value).__name__}; pass {remedy}")
    return value


def _fault(values: object) -> str:
    """Why NumPy could not make floats of these."""
    if np.ma.is_masked(values):
        return "has masked entries"
    try:
        entries = np.asarray(values).ravel().tolist()
    except ValueError:
        return "has rows of unequal length"
    for entry in entries:
        if isinstance(entry, str | bytes):
            return "holds text"
        if not isinstance(entry, numbers.Real) or not _fits(entry):
            return f"holds {show(entry)}"
    return "holds no numbers"


def floats(name: str, values: object, *, barring: bool = False, copy: bool = True) -> Array:
    """A new, finite, C-ordered float64 array. With `barring`, -inf passes: it bars an action."""
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise TypeError
        memory(name, 8 * given.size, "pass a smaller or a sparse array")
        array = np.array(given, dtype=np.float64, order="C", copy=copy or None)
    except TooLargeError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"{name}={show(values)} {_fault(values)}; pass a rectangular array of real numbers"
        ) from None
    if not (fine := array < np.inf if barring else np.isfinite(array)).all():
        where = tuple(np.argwhere(~np.atleast_1d(fine))[0].tolist())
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
    if size < _ALWAYS_FITS:
        return
    limit = memory_limit()
    if size > _USABLE_SHARE * limit:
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
