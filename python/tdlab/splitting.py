"""TD as gradient splitting (Liu and Olshevsky, 2020)."""

import numpy as np
from numpy.typing import ArrayLike

from tdlab._evaluation.splitting import Splitting
from tdlab._support import checks as check

__all__ = ["Splitting", "is_splitting"]


def is_splitting(B: ArrayLike, S: ArrayLike, tolerance: float = 1e-10) -> bool:
    """Definition 1: whether B(w - c) splits the gradient of (w - c)'S(w - c).

    That is, whether S is symmetric positive semi-definite and B + B' = 2S, to a relative tolerance.
    """
    B = check.floats("B", B)
    S = check.floats("S", S)
    if B.ndim != 2 or B.shape != S.shape or B.shape != B.T.shape or B.size == 0:
        raise ValueError(f"B has shape {B.shape} and S {S.shape}; pass square matrices of one size")
    slack = check.real("tolerance", tolerance, 0) * max(np.abs(B).max(), np.abs(S).max())
    return bool(np.abs(B + B.T - 2 * S).max() <= slack and np.linalg.eigvalsh(S)[0] >= -slack)
