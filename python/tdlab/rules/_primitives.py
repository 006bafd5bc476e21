"""What a Numba rule is written with. _numba.py gives the functions their bodies."""

from typing import Any, NamedTuple

from tdlab._support.types import Array


class Transition(NamedTuple):
    """What a Numba rule gets as `t`. The probabilities are those of the action that was taken."""

    x: Any  # a state's number, a dense row, or a sparse row's columns and values
    next_x: Any
    reward: float
    discount: float
    ratio: float
    last: bool
    state: int
    next_state: int
    target_probability: float
    behavior_probability: float


def dot(vector: Array, x: object) -> float:
    """vector . x, inside a Numba rule, whether x is tabular, dense or sparse."""
    raise TypeError("dot works only inside a function decorated with numba_rule")


def add(vector: Array, amount: float, x: object) -> None:
    """vector += amount * x, inside a Numba rule, whether x is tabular, dense or sparse."""
    raise TypeError("add works only inside a function decorated with numba_rule")
