"""Solvers for M = diag(leak + row sums of moves) - moves, with `moves` zero on its diagonal.

I - gamma P has this form, with leak = 1 - gamma. Keeping the leak apart means that no diagonal is
ever found by subtraction, which is what loses a coupling of 1e-17 or a gamma of 1 - 1e-15.
"""

from tdlab._numerics.solvers.choose import factor, stationary_law
from tdlab._numerics.solvers.elimination import Solver

__all__ = ["Solver", "factor", "stationary_law"]
