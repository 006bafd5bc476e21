"""Confidence intervals over runs."""

import numpy as np
from scipy.special import stdtrit

from tdlab._support.checks import Array


def interval(values: Array, axis: int) -> tuple[Array, Array, Array]:
    """The mean and the ends of its 95% interval. A diverged run makes all three infinite."""
    n = values.shape[axis]
    with np.errstate(all="ignore"):
        mean = (values / n).sum(axis=axis)
        scale = np.maximum(np.abs(values).max(axis=axis, keepdims=True), 1e-300)  # squares overflow
        spread = (values / scale).std(axis=axis) * scale.squeeze(axis)
        half = np.where(np.isinf(mean), 0, stdtrit(n - 1, 0.975) * spread / np.sqrt(n - 1))
    return mean, mean - half, mean + half
