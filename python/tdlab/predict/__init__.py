"""The expected error of the linear rules at small step sizes, at any number of states.

It covers TD(lambda), true online, n-step and emphatic TD, GTD2, TDC, LSTD and uniform replay. For
tabular Q-learning under a fixed `behavior` it gives the noise, the covariance and the floor.
docs/expected-errors.md has the method and its range.
"""

from tdlab.predict._api import covariance, error_floor, learning_curve, mean_path, moments, noise

__all__ = ["covariance", "error_floor", "learning_curve", "mean_path", "moments", "noise"]
