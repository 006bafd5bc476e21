"""Means over runs, and their 95% intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tdlab._evaluation.control import EARNINGS
from tdlab._support.checks import TINY
from tdlab._support.types import Array


class Interval(NamedTuple):
    """A mean over runs, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


def student(values: Array, axis: int) -> tuple[Array, Array, Array]:
    """For values of either sign. An infinite one makes all three infinite. NaNs are left out."""
    known = ~np.isnan(values)
    values = np.where(known, values, 0)
    n = known.sum(axis=axis)
    with np.errstate(all="ignore"):
        mean = (values / np.expand_dims(n, axis)).sum(axis=axis)
        scale = np.maximum(np.abs(values).max(axis=axis, keepdims=True), TINY)  # squares overflow
        offsets = known * (values / scale - np.expand_dims(mean, axis) / scale)
        spread = np.sqrt((offsets**2).sum(axis=axis) / n) * scale.squeeze(axis)
        half = np.where(np.isinf(mean), 0, stdtrit(n - 1, 0.975) * spread / np.sqrt(n - 1))
    return mean, mean - half, mean + half


def interval(values: Array, axis: int) -> tuple[Array, Array, Array]:
    """For errors, whose spread grows with their mean: a sample that missed the rare large ones has
    both too small. With x Student's half-width over the mean, the true mean lies between
    mean / (1 + x) and mean / (1 - x). The second is cut to its first terms, so that it is finite.
    """
    mean, low, high = student(values, axis)
    with np.errstate(all="ignore"):
        positive = (values >= 0).all(axis=axis) & (mean > 0) & np.isfinite(mean)
        x = (high - mean) / mean
        low = np.where(positive, mean / (1 + x), low)
        high = np.where(positive, mean * (1 + x + x**2), high)
    return mean, low, high


def of_metric(metric: str, values: Array, axis: int) -> tuple[Array, Array, Array]:
    return (student if metric in EARNINGS else interval)(values, axis)


def area_weights(times: Array) -> Array:
    """What each time's value counts in the mean over 1..T of the straight lines through them."""
    gaps = np.diff(times)
    return np.asarray((np.append(gaps - 1, 0) + np.append(0, gaps + 1)) / (2 * times[-1]))
