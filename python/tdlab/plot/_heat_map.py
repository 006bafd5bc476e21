"""Errors over two swept fields."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab._evaluation.control import OWN_NAMES
from tdlab._results.comparison import Comparison
from tdlab._results.result import Over, Result
from tdlab._results.statistics import student
from tdlab._support.optional import extra
from tdlab._support.types import Array
from tdlab.plot import _canvas, _errors, _names
from tdlab.plot._errors import PlotOver

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 10


def _maps(result: Result | Comparison, metric: str, over: Over) -> dict[str, Result]:
    """By title. A Comparison's learners keep the two fields that most of them sweep."""
    if isinstance(result, Result):
        if len(axes := result.experiment.axes) != 2:
            raise ValueError(
                f"the result sweeps {list(axes)}; a heat map needs exactly two fields, so fix any "
                "others with .sel"
            )
        return {"": result}
    swept = [field for own in result.values() for field in own.experiment.axes]
    maps = {}
    for name, own in result.items():
        spare = sorted(own.experiment.axes, key=swept.count, reverse=True)[2:]
        best = {x: value for x, value in own.best(metric, over).items() if x in spare}
        if len(own.experiment.axes) >= 2:
            maps[_names.of_setting({"learner": name, **best})] = own.sel(**best)
    if not maps:
        raise ValueError(
            f"no learner of {result} sweeps two fields, which a heat map needs; "
            "use td.plot.sensitivity"
        )
    return maps


def _scale(errors: Array, linear: bool) -> object:
    colors = extra("matplotlib.colors", "plot")
    if not errors.size:
        return colors.Normalize(0, 1)
    kind = colors.LogNorm if errors.min() > 0 and not linear else colors.Normalize
    return kind(errors.min(), errors.max())


def heat_map(
    result: Result | Comparison,
    metric: str | None = None,
    *,
    over: PlotOver = "last",
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """The mean error over two swept fields. Unstable settings are grey, with a cross.

    A Comparison has a panel for each learner that sweeps two or more, at its best other settings.
    """
    metric = _errors.read_metric(result, metric)
    by = _errors.read_over(over)
    maps = _maps(result, metric, by)
    if ax and len(maps) > 1:
        raise ValueError(
            f"ax is one Axes, but there are {len(maps)} maps; pass one learner's Result"
        )
    means = [student(own.over(by, metric).to_numpy(), axis=-1)[0] for own in maps.values()]
    hidden = [_errors.unstable(own, metric, x) for own, x in zip(maps.values(), means, strict=True)]
    if all(mask.all() for mask in hidden):
        hidden = [~(np.abs(x) < _canvas.LARGEST) for x in means]
    shown = [
        np.ma.masked_array(x, mask | ~np.isfinite(x)) for x, mask in zip(means, hidden, strict=True)
    ]
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto"} | style
    colours = extra("matplotlib", "plot").colormaps.get_cmap(style.get("cmap"))
    look["cmap"] = colours.with_extremes(bad="0.85")
    if not style.keys() & {"norm", "vmin", "vmax"}:
        look["norm"] = _scale(np.concatenate([x.compressed() for x in shown]), metric in OWN_NAMES)

    panels = [ax] if ax else _canvas.new_axes(len(maps), share=False)
    for panel, (title, own), errors in zip(panels, maps.items(), shown, strict=True):
        image = panel.imshow(errors, **look)
        rows, columns = np.nonzero(np.ma.getmaskarray(errors))
        panel.plot(columns, rows, "x", color="0.45", markersize=4, scalex=False, scaley=False)
        for axis, (field, labels) in zip(
            (panel.yaxis, panel.xaxis), own.experiment.axes.items(), strict=True
        ):
            most = _MOST_TICKS // 2 if len(panels) > 1 and axis is panel.xaxis else _MOST_TICKS
            ticks = range(0, len(labels), math.ceil(len(labels) / most))
            names = [_names.of_value(labels[i], labels) for i in ticks]
            axis.set_ticks(ticks, names, parse_math=False)
            axis.set_label_text(_names.of_field(field))
        panel.set_title(title, fontsize="medium", parse_math=False)
    beside = panels[0] if len(panels) == 1 else panels
    bar = panels[0].figure.colorbar(image, ax=beside, label=_names.of_metric(metric, by))
    if bar.ax.get_yscale() == "log":
        _canvas.label_plainly(bar.ax)
    return panels[0]
