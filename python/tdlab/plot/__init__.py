"""Plots of results and of splittings. Each takes an optional Axes and returns the one it drew on.

They need matplotlib, the `plot` extra.
"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from tdlab._evaluation.problem import as_problem
from tdlab._results.result import Result
from tdlab._results.statistics import interval
from tdlab._support import checks as check
from tdlab._support.optional import extra
from tdlab.plot import _overlays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["heat_map", "learning_curves", "sensitivity", "splitting_field"]

_MOST_LABELS = 12


def _axes(ax: "Axes | None") -> "Axes":
    return ax or extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _errors(result: Result, metric: str | None) -> xr.DataArray:
    check.instance("result", result, Result, "what td.simulate returns")
    if not result.metrics:
        raise ValueError("the result has metrics=(), so nothing to plot; simulate with a metric")
    return result[check.choice("metric", metric or result.metrics[0], result.metrics)]


def _final(result: Result, metric: str | None, over: str) -> xr.DataArray:
    errors = _errors(result, metric)
    time = errors.dims[-1]
    if check.choice("over", over, ("last", "mean")) == "last":
        return result.final(str(errors.name))
    return errors.isel({time: errors[time].to_numpy() > 0}).mean([time])


def _settings(
    errors: xr.DataArray, fields: list[Any], label: str
) -> Iterator[tuple[dict[str, int], dict[str, Any]]]:
    """Each setting's place, and its line's style. Too many for a legend get a colour ramp."""
    places = list(np.ndindex(*(errors.sizes[field] for field in fields)))
    ramp = extra("matplotlib", "plot").colormaps["viridis"]
    labelled = np.linspace(0, len(places) - 1, _MOST_LABELS).round()
    for number, place in enumerate(places):
        at = dict(zip(fields, place, strict=True))
        names = [label] * bool(label) + [f"{f}={errors[f].item(i):.4g}" for f, i in at.items()]
        style: dict[str, Any] = {"label": ", ".join(names) if number in labelled else ""}
        if len(places) > 10:
            style["color"] = ramp(number / (len(places) - 1))
        yield at, style


def _band(ax: "Axes", x: Any, runs: xr.DataArray, **style: Any) -> Any:
    """The mean over runs with its 95% interval. Returns the colour."""
    values = runs.transpose("run", ...).to_numpy()
    # Beyond this, an axis' ticks overflow.
    mean, low, high = (np.where(np.abs(y) < 1e200, y, np.nan) for y in interval(values, axis=0))
    name = style.pop("label")
    (line,) = ax.plot(x, mean, **style)
    line.set_label(f"{name} (diverged)".strip() if np.isinf(values).any() else name)
    ax.fill_between(
        x,
        np.maximum(low, np.minimum(mean / 100, mean)),
        high,
        color=line.get_color(),
        alpha=0.2,
        linewidth=0,
    )
    return line.get_color()


def _finish(ax: "Axes", xlabel: str, ylabel: str, *, log_x: bool) -> "Axes":
    ax.set(xlabel=xlabel, ylabel=ylabel)
    drawn = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    if (drawn > 0).any() and not (drawn < 0).any():
        ax.set_yscale("log", nonpositive="mask")
    if log_x:
        ax.set_xscale("log", nonpositive="mask")
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    if named := [line for line in named if line.get_label()]:
        legend = ax.legend(named, [""] * len(named), fontsize="small")
        for text, line in zip(legend.get_texts(), named, strict=True):
            text.set(text=line.get_label(), parse_math=False)  # a user's label is not a formula
    return ax


def learning_curves(
    result: Result,
    metric: str | None = None,
    *,
    exact: bool = False,
    bound: Any = None,
    label: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """Each setting's mean error against time, with a 95% confidence band.

    `exact=True` adds a dashed line: the exact curve of TD(0) without projection, or the approximate
    floor of replay. `bound` adds a dotted one: a `Bound`, or a function of `td.bounds`, which is
    given the result's own problem, learner, initial weights and start; or a list of these. A bound
    whose step size is 1/sqrt(T) holds only at the horizon, and is drawn as a point there.
    """
    errors = _errors(result, metric)
    given = bound if isinstance(bound, list | tuple) else [] if bound is None else [bound]
    bounds = [_overlays.evaluated(result, one) for one in given]
    if metric is None and bounds and bounds[0].metric in result.metrics:
        errors = result[bounds[0].metric]
    (*fields, _, unit), metric = errors.dims, str(errors.name)
    times = errors[unit].to_numpy()
    overlays = [
        (one.name, _overlays.bound_curve(result, one, metric), dots)
        for one, dots in zip(bounds, itertools.cycle([":", "-."]))
    ]
    if exact:
        overlays.append((*_overlays.exact_curve(result, metric), "--"))

    ax = _axes(ax)
    for number, (at, style) in enumerate(_settings(errors, fields, label)):
        color = _band(ax, times, errors.isel(at), **style)
        for name, overlay, dashes in overlays:
            wanted = {
                field: errors[field].item(i) for field, i in at.items() if field in overlay.dims
            }
            line = overlay.drop_duplicates(...).sel(wanted)
            ax.plot(
                line["step"],
                line.where(line < 1e200),
                linestyle=dashes,
                linewidth=1.2,
                marker="v" if line.size == 1 else "",
                color="black" if dashes == "--" else color,
                label="" if number else name,
            )
    positive = times[times > 0]
    spread_out = len(positive) > 2 and np.median(positive) < positive[-1] / 4
    return _finish(ax, str(unit), str(errors.name), log_x=bool(spread_out))


def _is_geometric(values: Any) -> bool:
    return bool(
        values.min() > 0
        and values.max() >= 30 * values.min()
        and np.median(values) < values.max() / 3
    )


def sensitivity(
    result: Result,
    field: str | None = None,
    metric: str | None = None,
    *,
    over: str = "last",
    label: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """The error against one swept field, by default the first; a line for each other setting.

    `over` is "last" for the final error, or "mean" for its mean over the checkpoints after 0.
    """
    errors = _final(result, metric, over)
    fields = [str(name) for name in errors.dims[:-1]]
    if not fields:
        raise ValueError(f"{result.learner} sweeps nothing; give a field td.sweep([...])")
    fields.remove(field := check.choice("field", field or fields[0], fields))
    errors, ax = errors.sortby(field), _axes(ax)
    for at, style in _settings(errors, fields, label):
        _band(ax, errors[field], errors.isel(at), marker=".", **style)
    return _finish(
        ax, field, f"{over} {errors.name}", log_x=_is_geometric(errors[field].to_numpy())
    )


def heat_map(
    result: Result, metric: str | None = None, *, over: str = "last", ax: "Axes | None" = None
) -> "Axes":
    """The mean error over two swept fields. Settings with a diverged run are grey."""
    errors = _final(result, metric, over).mean("run")
    if errors.ndim != 2:
        raise ValueError(
            f"the result sweeps {list(errors.dims)}; a heat map needs exactly two fields"
        )
    ax, values = _axes(ax), np.ma.masked_greater(errors.to_numpy(), 1e200)
    colors = extra("matplotlib", "plot").colormaps["viridis"].with_extremes(bad="0.8")
    norm = "log" if values.count() and values.min() > 0 else "linear"
    image = ax.imshow(values, cmap=colors, norm=norm, origin="lower", aspect="auto")
    for axis, field in zip((ax.yaxis, ax.xaxis), errors.dims, strict=True):
        ticks = np.arange(0, errors.sizes[field], 1 + errors.sizes[field] // 9)
        axis.set_ticks(ticks, [f"{x:.4g}" for x in errors[field].to_numpy()[ticks]])
        axis.set_label_text(str(field))
    ax.figure.colorbar(image, ax=ax, label=f"{over} {errors.name}")
    return ax


def splitting_field(
    problem: Any, lam: float = 0.0, *, initial: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """For two features: TD's mean update over the contours of the quadratic that it splits.

    The mean path and gradient descent both leave from `initial`, which is zero by default.
    """
    task = as_problem(problem)
    if task.n_features != 2:
        raise ValueError(f"the problem has {task.n_features} weights; this picture needs exactly 2")
    splitting, first = task.splitting(lam), task._basis.weights("initial", initial)
    reach = 1.3 * np.linalg.norm(first - splitting.center) or 1.0
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 91)] * 2), axis=-1) + splitting.center
    ax, heights, arrows = _axes(ax), splitting.quadratic(grid), grid[3::6, 3::6]
    levels = np.unique(np.quantile(heights, np.linspace(0.1, 0.95, 9) ** 2))
    ax.contour(*np.moveaxis(grid, -1, 0), heights, levels, colors="0.65", linewidths=0.8)
    field = np.concatenate([arrows, -splitting.direction(arrows)], axis=-1)
    ax.quiver(*np.moveaxis(field, -1, 0), color="0.3", angles="xy", width=0.003)
    alpha = 0.02 / np.linalg.norm(splitting.matrix, 2)
    ax.plot(*splitting.mean_path(alpha, 5000, first).T, label="mean path of TD")
    ax.plot(*splitting.gradient_descent(alpha, 5000, first).T, "--", label="gradient descent")
    ax.plot(*splitting.center, "k*", label="fixed point")
    low, high = grid[0, 0], grid[-1, -1]
    ax.set(
        xlabel="weight 0",
        ylabel="weight 1",
        xlim=(low[0], high[0]),
        ylim=(low[1], high[1]),
        aspect="equal",
    )
    ax.legend(fontsize="small")
    return ax
