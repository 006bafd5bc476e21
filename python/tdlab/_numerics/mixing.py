"""Distances to stationarity at any time, by repeated squaring."""

import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array

_NEGLIGIBLE = 1e-290  # below it, subnormals would slow the next product
_RELATIVE_TIE = 2e-14
_ABSOLUTE_TIE = 2e-16


def _product(first: Array, second: Array) -> Array:
    """Row sums would drift exponentially under squaring, so they are put back each time."""
    product = first @ second
    product[product < _NEGLIGIBLE] = 0
    return np.asarray(product / product.sum(axis=1, keepdims=True))


class Powers:
    def __init__(self, P: Array) -> None:
        self._squares = [P]

    def square(self, k: int) -> Array:
        """P^(2^k)."""
        while len(self._squares) <= k:
            last = self._squares[-1]
            check.memory("the powers of P", last.nbytes * (k + 4), "use fewer states")
            self._squares.append(_product(last, last))
        return self._squares[k]

    def at(self, t: int) -> Array:
        result = None
        for k in range(t.bit_length()):
            if t >> k & 1:
                result = self.square(k) if result is None else _product(result, self.square(k))
        return np.eye(len(self._squares[0])) if result is None else result

    def first_within(self, stationary: Array, eps: float) -> int:
        """The least t with d(t) <= eps. A tie counts, so rounding gets a little room."""
        eps = eps * (1 + _RELATIVE_TIE) + _ABSOLUTE_TIE
        if 1 - stationary.min() <= eps:
            return 0
        k = 0
        while distance(self.square(k), stationary) > eps:
            if (k := k + 1) > 128:
                raise ValueError(f"the chain does not mix to eps={eps:.3g} within 2^128 steps")
        if k == 0:
            return 1
        t = 1 << (k - 1)
        power = self.square(k - 1)
        for bit in reversed(range(k - 1)):
            further = _product(power, self.square(bit))
            if distance(further, stationary) > eps:
                t = t + (1 << bit)
                power = further
        return t + 1


def distance(power: Array, stationary: Array) -> float:
    return float(np.abs(power - stationary).sum(axis=1).max() / 2)
