"""Draws curves so that unstable ones run off the top, and keeps the legend clear of the data."""

import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdlab._support.optional import extra
from tdlab._support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

LARGEST = 1e200  # beyond it, an axis' ticks overflow
_FAR_ABOVE = 1e6  # times the top: as good as infinite, and safe to draw on any scale
_MARGIN = 0.05  # of the axis, above and below the data
_PANELS_PER_ROW = 4
_STAGGER = 0.018  # of the axis, between the marks of curves that are unstable at one setting
_MOST_STAGGERED = 6


def _rows_and_columns(n_panels: int) -> tuple[int, int]:
    rows = math.ceil(n_panels / _PANELS_PER_ROW)
    return rows, math.ceil(n_panels / rows)


def new_axes(count: int = 1, *, share: bool = True) -> "list[Axes]":
    rows, columns = _rows_and_columns(count)
    size = (7.2, 4.2) if count == 1 else (1.6 + 2.9 * columns, 0.9 + 2.6 * rows)
    figure = extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, sharex=share, sharey=share, squeeze=False).ravel()
    for number in range(count, len(grid)):
        grid[number].remove()
        grid[number - columns].tick_params(labelbottom=True)
    return list(grid[:count])


def legend_line(**style: object) -> "Line2D":
    line: Line2D = extra("matplotlib.lines", "plot").Line2D([], [], **style)
    return line


class Overlay(NamedTuple):
    """What theory says of a curve."""

    name: str
    dashes: Any
    x: Array
    y: Array
    vacuous: Array | bool = False  # where a bound says no more than the trivial one


@dataclass(eq=False)
class Curve:
    x: Array
    mean: Array
    low: Array
    high: Array
    counts: Array  # the points that may set the scale
    setting: Mapping[str, object]
    note: str = ""  # for the legend
    overlays: list[Overlay] = field(default_factory=list)
    is_level: bool = False  # one value that holds along the whole axis


@dataclass(eq=False)
class Canvas:
    """What has been drawn on an Axes so far, since later calls share its scale and its legend."""

    heights: list[Array] = field(default_factory=list)
    lines: "list[tuple[weakref.ref[Line2D], Curve]]" = field(default_factory=list)
    marks: "list[weakref.ref[Line2D]]" = field(default_factory=list)
    legend: "dict[str, Line2D]" = field(default_factory=dict)
    has_colour_bar: bool = False


_canvases: "weakref.WeakKeyDictionary[Axes, Canvas]" = weakref.WeakKeyDictionary()


def canvas_of(ax: "Axes") -> Canvas:
    if ax not in _canvases or not ax.lines:  # it may have been cleared
        _canvases[ax] = Canvas()
    return _canvases[ax]


def draw(
    ax: "Axes", canvas: Canvas, curve: Curve, *, style: Mapping[str, Any], opacity: float
) -> "Line2D":
    (line,) = ax.plot(curve.x, np.where(np.abs(curve.mean) < LARGEST, curve.mean, np.nan), **style)
    shown = curve.counts & np.isfinite(curve.high)
    low, high = (np.where(shown, end, np.nan) for end in (curve.low, curve.high))
    ax.fill_between(curve.x, low, high, color=line.get_color(), alpha=opacity, linewidth=0)
    ax.update_datalim(np.column_stack([curve.x, curve.x]), updatey=False)  # also where it is off
    canvas.lines.append((weakref.ref(line), curve))
    canvas.heights += [
        curve.mean[curve.counts],
        low[shown],
        np.minimum(high, 2 * np.abs(curve.mean))[shown],
    ]
    return line


def _limits(heights: Array, linear: bool) -> tuple[float, float, bool]:
    """The bottom, the top, and whether the axis is logarithmic."""
    logarithmic = not linear and bool((heights > 0).any() and not (heights < 0).any())
    placed = np.log(heights[heights > 0]) if logarithmic else heights
    if not (logarithmic or (linear and heights.size)):
        placed = np.append(placed, 0)
    margin = _MARGIN * (np.ptp(placed) or 1.0)
    ends = np.array([placed.min() - margin, placed.max() + margin])
    bottom, top = np.exp(ends) if logarithmic else ends
    return float(bottom), float(top), logarithmic


def _run_off(ax: "Axes", canvas: Canvas, top: float) -> None:
    for mark in canvas.marks:
        if (old := mark()) and old.axes:
            old.remove()
    canvas.marks.clear()
    for reference, curve in canvas.lines:
        if (line := reference()) is None:
            continue
        is_study = line.get_marker() != "None"
        above = (curve.mean > top) | (is_study & ~curve.counts & ~np.isnan(curve.mean))
        if not above.any():
            continue
        line.set_ydata(np.minimum(curve.mean, max(top, abs(top) * _FAR_ABOVE)))
        # A curve is marked where it leaves; a parameter study's, at each setting that is out.
        marked = above if is_study else above & ~np.append(False, above[:-1])
        marked[0] &= is_study or curve.x[0] > 0  # a logarithmic axis has no place for step 0
        stagger = _STAGGER * (is_study and len(canvas.lines) <= _MOST_STAGGERED)
        (triangles,) = ax.plot(
            curve.x[marked],
            np.full(marked.sum(), 1 - stagger * len(canvas.marks)),
            "^",
            color=line.get_color(),
            markersize=5,
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            scaley=False,
        )
        canvas.marks.append(weakref.ref(triangles))


def _add_legend(panels: "Sequence[Axes]", canvases: Sequence[Canvas]) -> None:
    entries = {text: line for canvas in canvases for text, line in canvas.legend.items()}
    if any(canvas.marks for canvas in canvases):
        entries["unstable"] = legend_line(color="0.4", marker="^", markersize=5, linestyle="")
    if not entries:
        return
    figure: Any = panels[0].figure.figure
    if figure.get_layout_engine() is None:  # else what lies beside the Axes would be cut off
        figure.set_layout_engine("tight")
    blank = list(entries.values()), [""] * len(entries)
    look: dict[str, Any] = {"fontsize": "small", "frameon": False}
    if len(panels) > 1:
        legend = figure.legend(
            *blank, loc="outside lower center", ncols=min(len(entries), 6), **look
        )
    elif canvases[0].has_colour_bar:
        legend = panels[0].legend(
            *blank, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=5, **look
        )
    else:
        columns = math.ceil(len(entries) / 18)
        legend = panels[0].legend(
            *blank, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, **look
        )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)  # a user's label is not a formula


def finish(
    panels: "Sequence[Axes]", canvases: Sequence[Canvas], *, xlabel: str, ylabel: str, linear: bool
) -> None:
    heights = np.concatenate([x for canvas in canvases for x in canvas.heights])
    if not heights.size:  # all are unstable
        heights = np.concatenate([curve.mean for canvas in canvases for _, curve in canvas.lines])
    bottom, top, logarithmic = _limits(heights[np.abs(heights) < LARGEST], linear)
    for ax, canvas in zip(panels, canvases, strict=True):
        ax.set_ylim(bottom, top)
        if logarithmic:
            ax.set_yscale("log", nonpositive="mask")
            label_plainly(ax)
        _run_off(ax, canvas, top)
    if len(panels) == 1:
        panels[0].set(xlabel=xlabel, ylabel=ylabel)
    else:
        panels[0].figure.supylabel(ylabel.replace("\n", " "), fontsize="medium")
        _, columns = _rows_and_columns(len(panels))
        for ax in panels[-columns:]:
            ax.set_xlabel(xlabel)
    _add_legend(panels, canvases)


def label_plainly(ax: "Axes") -> None:
    """Over a decade or two, 0.2 and 0.5 read better than powers of ten."""
    ticker = extra("matplotlib.ticker", "plot")
    bottom, top = ax.get_ylim()
    if top < 200 * bottom:
        few = top < 8 * bottom
        ax.yaxis.set_major_locator(
            ticker.MaxNLocator(7, steps=[1, 2, 5]) if few else ticker.LogLocator(subs=(1, 2, 5))
        )
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())
