"""Distances to stationarity at any time, by repeated squaring."""

import numpy as np

from tdlab._support import checks as check
from tdlab._support.types import Array

_NEGLIGIBLE = 1e-290  # below it, subnormals would slow the next product
_MOST_SQUARINGS = 128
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
            check.memory("the powers of P", last.nbytes * (2 * k + 4), "use fewer states")
            self._squares.append(_product(last, last))
        return self._squares[k]

    def at(self, t: int) -> Array:
        result = None
        for k in range(t.bit_length()):
            if t >> k & 1:
                result = self.square(k) if result is None else _product(result, self.square(k))
        return np.eye(len(self._squares[0])) if result is None else result

    def first_within(self, stationary: Array, levels: Array) -> Array:
        """For each level, the least t with d(t) <= it. A tie counts, so rounding gets some room."""
        levels = levels * (1 + _RELATIVE_TIE) + _ABSOLUTE_TIE
        k = 0
        while distance(self.square(k), stationary) > levels.min(initial=1):
            k += 1
            if k > _MOST_SQUARINGS:
                raise ValueError(
                    f"the chain does not mix to eps={levels.min():.3g} within "
                    f"2^{_MOST_SQUARINGS} steps; raise eps"
                )

        def search(t: int, power: Array | None, bit: int, among: Array) -> None:
            """The times of these levels lie after t, by 2^(bit + 1) at most."""
            if bit < 0 or not among.size:
                found[among] = t + 1
                return
            further = self.square(bit) if power is None else _product(power, self.square(bit))
            beyond = distance(further, stationary) > levels[among]
            search(t + 2**bit, further, bit - 1, among[beyond])
            del further
            search(t, power, bit - 1, among[~beyond])

        found = np.zeros(len(levels), object)
        search(0, None, k - 1, np.flatnonzero(1 - stationary.min() > levels))
        return found


def distance(power: Array, stationary: Array) -> float:
    return float(np.abs(power - stationary).sum(axis=1).max() / 2)
