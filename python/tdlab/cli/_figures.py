"""Figures that go straight to files, with no window."""

from typing import Any

from tdlab._support.optional import extra


def panels(count: int = 1) -> tuple[Any, Any]:
    """A figure and its row of Axes."""
    size = (6.4, 4.4) if count == 1 else (4.8 * count, 4)
    figure = extra("matplotlib.figure", "plot").Figure(figsize=size, dpi=120, layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]
