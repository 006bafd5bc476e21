"""The stationary law of a chain whose rates or masses leave the range of a double."""

import numpy as np

from tdlab._support.types import Array

_ZERO = -(2**40)  # the exponent of 0
_VANISHED = -2000  # one that gives 0 too, and that ldexp accepts


def _normal(fraction: Array, exponent: Array) -> tuple[Array, Array]:
    fraction, shift = np.frexp(fraction)
    return fraction, np.where(fraction == 0, _ZERO, exponent + shift)


def _scaled(fraction: Array, exponent: Array) -> Array:
    return np.asarray(np.ldexp(fraction, np.maximum(exponent, _VANISHED)))


def _total(fraction: Array, exponent: Array) -> tuple[Array, Array]:
    top = exponent.max()
    return _normal(_scaled(fraction, exponent - top).sum(), top)


def stationary_law(moves: Array) -> Array:
    """GTH elimination on numbers held as fraction * 2^exponent."""
    n = len(moves)
    fraction, exponent = _normal(moves, np.zeros(moves.shape, np.int64))
    for k in range(n - 1, 0, -1):
        into = np.flatnonzero(fraction[:k, k])
        out = np.flatnonzero(fraction[k, :k])
        pivot, pivot_exponent = _total(fraction[k, :k], exponent[k, :k])
        fraction[into, k] /= pivot
        exponent[into, k] -= pivot_exponent
        block = np.ix_(into, out)
        through = np.outer(fraction[into, k], fraction[k, out])
        through_exponent = exponent[into, k, None] + exponent[k, out]
        top = np.maximum(exponent[block], through_exponent)
        direct = _scaled(fraction[block], exponent[block] - top)
        fraction[block], exponent[block] = _normal(
            direct + _scaled(through, through_exponent - top), top
        )
    mass = np.ones(n)
    mass_exponent = np.zeros(n, np.int64)
    for k in range(1, n):
        mass[k], mass_exponent[k] = _total(
            mass[:k] * fraction[:k, k], mass_exponent[:k] + exponent[:k, k]
        )
    total, total_exponent = _total(mass, mass_exponent)
    return _scaled(mass / total, mass_exponent - total_exponent)
