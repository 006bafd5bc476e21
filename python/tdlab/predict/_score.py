"""A metric's expectation, for weights that are normal."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import poch

from tdlab._evaluation.forms import Form
from tdlab._support.inputs import dense
from tdlab._support.types import Array

_RESIDUALS_AT_ONCE = 10**7
_DRAWS = 4000  # for a maximum, whose mean they give to about 1%


class Score:
    """For the weights center + span x."""

    def __init__(self, form: Form, center: Array, span: Array) -> None:
        self.form = form
        self.center = center
        self.span = span
        rows = sp.eye_array(len(center)) if form.rows is None else form.rows
        weighted = (sp.diags_array(form.weights) @ rows).T
        self.curvature = span.T @ dense(weighted @ rows) @ span
        self.slope = weighted @ (rows @ center - form.targets) @ span

    def weights(self, x: Array) -> Array:
        return np.asarray(self.center + x @ self.span.T)

    def squares(self, x: Array) -> Array:
        """The metric before any root, at each row of x."""
        form = replace(self.form, root=False)
        parts = np.array_split(x, 1 + len(x) * len(form.weights) // _RESIDUALS_AT_ONCE)
        return np.concatenate([form(self.weights(part)) for part in parts])

    def variance(self, covariance: Array) -> float:
        """What the spread adds to the mean of `squares`."""
        return float(np.vdot(self.curvature, covariance))

    def scatter(self, x: Array, covariance: Array) -> float:
        """The variance of `squares` itself, where a root needs it."""
        if not self.form.root:
            return 0.0
        bent = self.curvature @ covariance
        slope = self.slope + self.curvature @ x
        return float(2 * np.vdot(bent, bent.T) + 4 * slope @ covariance @ slope)

    def expected(self, mean: Array, scatter: Array) -> Array:
        """From those two moments of `squares`. A root takes them as a gamma law's."""
        if not self.form.root:
            return mean
        shape = np.clip(np.nan_to_num(mean**2 / np.abs(scatter), nan=np.inf), 0.5, 1e12)
        return np.asarray(np.sqrt(mean / shape) * poch(shape, 0.5))

    def largest(self, x: Array, covariance: Array) -> float:
        variances, axes = np.linalg.eigh(covariance)
        draws = np.random.default_rng(0).normal(size=(_DRAWS, len(x)))
        return float(np.sqrt(self.squares(x + draws * np.sqrt(variances.clip(0)) @ axes.T)).mean())
