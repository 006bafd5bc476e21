"""The expected error of unprojected TD(0), with no sampling.

The size limit is 2,000 states, with states * (features + 1)^2 at most 600,000: 83 tabular states,
or 200 states with 53 features. Figures are good to about 1e-6, relatively.
"""

from tdlab.exact._api import Approximate, error_floor, learning_curve, moments

__all__ = ["Approximate", "error_floor", "learning_curve", "moments"]
