"""Users' own learning rules, at compiled speed: from Numba, or from Cython or C."""

from tdlab.rules._custom import CustomRule, get_include
from tdlab.rules._decorator import numba_rule
from tdlab.rules._primitives import Transition, add, dot

__all__ = ["CustomRule", "Transition", "add", "dot", "get_include", "numba_rule"]
