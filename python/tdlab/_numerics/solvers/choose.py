"""Picks the solver for a system: exact elimination wherever that is affordable."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from tdlab._numerics.graphs import closed_classes, without_diagonal
from tdlab._numerics.solvers import wide_range
from tdlab._numerics.solvers.certified import LEAKY, Certified
from tdlab._numerics.solvers.elimination import (
    Censored,
    Solver,
    eliminate_dense,
    eliminate_unlinked,
)
from tdlab._support import checks as check
from tdlab._support.inputs import dense, rows_of
from tdlab._support.types import Array, Matrix
from tdlab.errors import AccuracyError

_SMALL = 400  # below this, sparsity is not worth a look
_MOST_ANCHORS = 8
_LEAST_RATE = 1e-140  # below it, a product of two rates could underflow
_WEAK_LINK = 1e-5  # of a state's flow: a smaller move does not join two blocks
_UNDERFLOW = 1e-23  # what one underflow can lose, times 1e300
_RELATIVE_DOUBT = 1e285  # a mass's rounding, on that scale
_ABSOLUTE_DOUBT = 1e-8  # and the least normal number


class _Leaky:
    """LAPACK, for a dense system so well conditioned that subtraction costs nothing."""

    def __init__(self, moves: Array, leak: Array) -> None:
        matrix = -moves
        np.fill_diagonal(matrix, leak + moves.sum(axis=1))
        self.lu = lapack.dgetrf(matrix.T, overwrite_a=True)[:2]

    def solve(self, columns: Array) -> Array:
        return np.asarray(lapack.dgetrs(*self.lu, columns, trans=1)[0])

    def solve_left(self, rows: Array) -> Array:
        return np.asarray(lapack.dgetrs(*self.lu, dense(rows).T)[0].T)


def _is_dense(moves: Matrix) -> bool:
    n = moves.shape[0]
    return bool(not sp.issparse(moves) or n <= _SMALL or moves.nnz > n * n / 8)


def _peel(moves: Matrix, leak: Array) -> Censored | None:
    """Eliminate unlinked states that cause no fill, if there are many, as on lines and trees."""
    n = len(leak)
    if moves.data.min(initial=1) < _LEAST_RATE:
        return None
    out = np.diff(moves.indptr).astype(np.int64)
    into = np.bincount(moves.indices, minlength=n)
    gone = (out * into <= out + into) & ((out > 0) | (leak > 0))
    if gone.sum() < n / 10:
        return None
    rank = np.random.default_rng(0).permutation(n)
    first = rows_of(moves)
    second = moves.indices
    clash = gone[first] & gone[second]
    gone[np.where(rank[first] > rank[second], first, second)[clash]] = False
    gone[rank.argmax()] = False
    if gone.sum() < n / 20:
        return None
    return Censored(moves, leak, np.flatnonzero(gone), np.flatnonzero(~gone), eliminate_unlinked)


def _anchor(moves: Matrix, leak: Array) -> Censored:
    """Keep one heavy state of each weakly coupled block. All others soon reach one of those."""
    n = len(leak)
    flow = moves.sum(axis=1)
    mass = np.ones(n)
    for _ in range(30):
        mass += (mass @ moves - mass * flow) / 2
    strong = moves.copy()
    strong.data[strong.data < _WEAK_LINK * flow[rows_of(moves)]] = 0
    strong.eliminate_zeros()
    blocks = [block for block in closed_classes(strong) if leak[block].min() < LEAKY]
    blocks = sorted(blocks, key=len)[-_MOST_ANCHORS:] or [np.arange(n)]
    kept = np.sort([block[mass[block].argmax()] for block in blocks])
    return Censored(moves, leak, np.delete(np.arange(n), kept), kept, Certified)


def factor(moves: Matrix, leak: Array) -> Solver:
    """A solver for M, from every state of which some leak must be reachable."""
    leaky = leak.min() >= LEAKY
    if _is_dense(moves):
        return (_Leaky if leaky else eliminate_dense)(dense(moves), leak)
    if peeled := _peel(moves, leak):
        return peeled.then(factor)
    if leaky:
        return _Leaky(dense(moves), leak) if len(leak) <= 1000 else Certified(moves, leak)
    if len(leak) <= check.DENSE_LIMIT:
        return eliminate_dense(dense(moves), leak)
    return _anchor(moves, leak).then(factor)


def _dense_law(moves: Array) -> Array:
    n = len(moves)
    with np.errstate(all="ignore"):
        # Masses are found relative to one state's. A heavy one keeps them from overflowing.
        pin = int((moves.sum(axis=0) / moves.sum(axis=1)).argmax())
        rest = np.delete(moves, pin, axis=0)
        others = eliminate_dense(np.delete(rest, pin, axis=1), rest[:, pin])
        # The second row bounds what underflow on the way can have changed, times 1e300.
        masses, doubt = others.solve_left(
            np.stack([np.delete(moves[pin], pin), np.full(n - 1, n * _UNDERFLOW)])
        )
        total = 1 + masses.sum()
        if (
            np.isfinite(total)
            and (doubt <= _RELATIVE_DOUBT * (masses / total) + _ABSOLUTE_DOUBT).all()
        ):
            return np.asarray(np.insert(masses, pin, 1) / total)
        return wide_range.stationary_law(moves)


def stationary_law(P: Matrix) -> Array:
    """The stationary law of an irreducible chain."""
    moves = without_diagonal(P)
    n = P.shape[0]
    if n == 1:
        return np.ones(1)
    censored = None if _is_dense(moves) else _peel(moves, np.zeros(n))
    if censored is None:
        if _is_dense(moves) or n <= check.DENSE_LIMIT:
            return _dense_law(dense(moves))
        censored = _anchor(moves, np.zeros(n))
        if len(closed_classes(censored.moves)[0]) < len(censored.leak):
            raise AccuracyError(
                f"the stationary law of these {n:,} states has parts coupled below 1e-300; "
                f"that can be resolved only up to {check.DENSE_LIMIT:,} states"
            )
    masses = censored.expand(stationary_law(censored.moves))
    return np.asarray(masses / masses.sum())
