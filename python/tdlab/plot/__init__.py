"""Plots of results, comparisons and splittings. They need matplotlib, the `plot` extra.

Each takes an optional Axes and returns the one it drew on; of several panels, the first. Further
keywords go to matplotlib.

A setting is drawn as unstable if a run diverged, or if its mean error is ten times above both its
start and the values' scale. It is marked at the top, and sets no scale unless all are unstable.
"""

from tdlab.plot._curves import learning_curves, sensitivity
from tdlab.plot._grid import grid
from tdlab.plot._heat_map import heat_map
from tdlab.plot._splitting import splitting_field

__all__ = ["grid", "heat_map", "learning_curves", "sensitivity", "splitting_field"]
