"""The expected error with no sampling, for TD(0), and for GTD2, TDC and differential TD at lam = 0.

The size limit is 2,000 states, with states * (learned numbers + 1)^2 at most 600,000: 83 tabular
states for TD(0), or 200 states with 53 features. Figures are good to about 1e-6, relatively. A
decaying step size is followed one step at a time, for at most a million steps. Where some weights
never settle, rounding adds 1e-16 a step, and the horizon is at most 1e12.
"""

from tdlab.exact._api import Approximate, error_floor, learning_curve, moments

__all__ = ["Approximate", "error_floor", "learning_curve", "moments"]
