"""Feature matrices, with one row per state.

`points` is an (S, d) array of the states' coordinates, or a number S for that many points on a
line. Each coordinate is rescaled to [0, 1]. A pandas input gives a DataFrame with the same index.
"""

import itertools

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tdlab._support import checks as check
from tdlab._support import inputs, labels
from tdlab._support.types import Array, Matrix, MatrixLike

__all__ = [
    "aggregation", "binary", "dependent", "fourier", "gaussian", "inverted", "normalize",
    "polynomial", "radial", "tile_coding",
]  # fmt: skip

_NARROWEST = 1e-100  # of a bump, so that squared distances in its widths stay finite
_BELOW_ONE = 1 - 1e-12  # puts the far edge in the last tile, not in one of its own


def _shape(n_states: object, n_features: object) -> tuple[int, int]:
    shape = check.whole("n_states", n_states, 1), check.whole("n_features", n_features, 1)
    check.memory(f"features of shape {shape}", 24 * shape[0] * shape[1], "use fewer")
    return shape


def _unit_points(points: ArrayLike) -> Array:
    array = check.floats("points", points)
    if array.ndim == 0:
        return np.linspace(0, 1, _shape(points, 1)[0])[:, None]
    if array.ndim > 2 or array.size == 0:
        raise ValueError(f"points has shape {array.shape}; pass (S, d) coordinates or a number S")
    array = array.reshape(len(array), -1)
    extents = np.maximum(np.ptp(array, axis=0), check.TINY)
    return np.asarray((array - array.min(axis=0)) / extents)


def _labelled_like(given: object, features: Matrix) -> Matrix:
    """The labels go along, so that the rows still find their states."""
    if not (labels.is_frame(given) or labels.is_series(given)):
        return features
    import pandas as pd

    _shape(*features.shape)
    return pd.DataFrame(inputs.dense(features), given.index)


def _lattice(points: Array, size: int) -> Array:
    _shape(points.size, size ** points.shape[1])
    return np.array(list(itertools.product(range(size), repeat=points.shape[1])))


def _ones_at(columns: Array, n_features: int) -> Matrix:
    offsets = np.arange(len(columns) + 1) * columns.shape[1]
    parts = np.ones(columns.size), columns.ravel(), offsets
    return sp.csr_array(parts, shape=(len(columns), n_features))


def aggregation(n_states: int, n_groups: int) -> Matrix:
    """Consecutive states share one weight, in groups of near-equal size. Sparse."""
    n = _shape(n_states, 1)[0]
    n_groups = check.whole("n_groups", n_groups, low=1, high=n)
    return _ones_at(np.arange(n)[:, None] * n_groups // n, n_groups)


def gaussian(n_states: int, n_features: int, seed: int = 0) -> Array:
    """Independent normal entries, scaled so that the largest row norm is 1."""
    rng = np.random.default_rng(check.seed(seed))
    return np.asarray(normalize(rng.normal(size=_shape(n_states, n_features))))


def binary(n_states: int, n_features: int, n_active: int, seed: int = 0) -> Array:
    """Each state has `n_active` ones, at random places."""
    shape = _shape(n_states, n_features)
    rng = np.random.default_rng(check.seed(seed))
    pattern = np.arange(shape[1]) < check.whole("n_active", n_active, low=1, high=shape[1])
    return rng.permuted(np.broadcast_to(pattern * 1.0, shape), axis=1)


def polynomial(points: ArrayLike, degree: int) -> Matrix:
    """Products of the coordinates' powers, each from 0 to `degree`."""
    x = _unit_points(points)
    powers = _lattice(x, check.whole("degree", degree) + 1)
    return _labelled_like(points, (x[:, None] ** powers).prod(axis=2))


def fourier(points: ArrayLike, order: int) -> Matrix:
    """cos(pi c . x) for each c with entries from 0 to `order` (Konidaris et al., 2011)."""
    x = _unit_points(points)
    frequencies = _lattice(x, check.whole("order", order) + 1)
    return _labelled_like(points, np.cos(np.pi * x @ frequencies.T))


def radial(points: ArrayLike, n_centers: int, width: float | None = None) -> Matrix:
    """Gaussian bumps on a lattice with `n_centers` per coordinate; as wide as its spacing."""
    x = _unit_points(points)
    size = check.whole("n_centers", n_centers, 2)
    width = 1 / (size - 1) if width is None else check.real("width", width, _NARROWEST)
    offsets = (x[:, None] - _lattice(x, size) / (size - 1)) / width
    return _labelled_like(points, np.exp(-(offsets**2).sum(axis=2) / 2))


def tile_coding(points: ArrayLike, n_tilings: int, n_tiles: int) -> Matrix:
    """`n_tilings` shifted grids whose tiles are 1 / `n_tiles` wide. Sparse and binary.

    The shifts are 1, 3, 5, ... units in successive coordinates. Tiles with no state are dropped.
    """
    x = _unit_points(points)
    n_tilings = _shape(len(x), check.whole("n_tilings", n_tilings, 1))[1]
    scaled = np.minimum(x, _BELOW_ONE) * check.whole("n_tiles", n_tiles, low=1, high=10**9)
    columns = np.empty((len(x), n_tilings), np.int64)
    used = 0
    for tiling in range(n_tilings):
        shifts = tiling * (2 * np.arange(x.shape[1]) + 1) / n_tilings % 1
        cells = np.floor(scaled + shifts)
        tiles = np.zeros(len(x), np.int64)
        for cell in cells.T:
            tiles = np.unique(tiles * (n_tiles + 1) + cell.astype(np.int64), return_inverse=True)[1]
        columns[:, tiling] = used + tiles
        used += int(tiles.max()) + 1
    return _labelled_like(points, _ones_at(columns, used))


def inverted(n_states: int = 5) -> Array:
    """Each state has every feature but its own, at unit norm (Sutton et al., 2009)."""
    n = _shape(check.whole("n_states", n_states, 2), n_states)[0]
    return np.asarray((1 - np.eye(n)) / np.sqrt(n - 1))


def dependent(n_states: int = 5) -> Array:
    """Too few features, in overlapping runs, at unit norm (Sutton et al., 2009)."""
    n = _shape(n_states, n_states)[0]
    lag = np.arange(n)[:, None] - np.arange(n // 2 + 1)
    active = (lag >= 0) & (lag <= (n - 1) // 2)
    return np.asarray(active / np.linalg.norm(active, axis=1, keepdims=True))


def normalize(features: MatrixLike) -> Matrix:
    """Divide by the largest row norm, as the splitting paper assumes. The span is unchanged."""
    matrix = inputs.matrix(
        "features", features.to_numpy() if labels.is_frame(features) else features
    )
    if matrix.ndim != 2 or 0 in matrix.shape or not (largest := abs(matrix).max()):
        raise ValueError(f"features of shape {matrix.shape} have no norm; pass a non-zero (S, K)")
    matrix = matrix / largest
    longest = np.sqrt((matrix * matrix).sum(axis=1).max())
    return features / largest / longest if labels.is_frame(features) else matrix / longest
