"""Errors against time, and against a swept field."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdlab._evaluation.control import OWN_NAMES
from tdlab._results.comparison import Comparison, at_best, each_problem
from tdlab._results.result import Over, Result
from tdlab._results.statistics import of_metric
from tdlab._support import checks as check
from tdlab._support.types import Array
from tdlab.plot import _canvas, _errors, _names, _overlays
from tdlab.plot._canvas import Curve
from tdlab.plot._encoding import Encoding
from tdlab.plot._errors import PlotOver
from tdlab.plot._overlays import BoundLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Part = tuple[Result, dict[str, object], str]  # with what tells it from the others, and a note


class _Figures(NamedTuple):
    """One of each for each setting."""

    mean: Array
    low: Array
    high: Array
    stable: Array


def _parts(result: Result | Comparison, metric: str, over: Over, keep: str = "") -> Iterator[Part]:
    """A Result whole; of a Comparison, each learner at its best on each problem."""
    if isinstance(result, Result):
        yield result, {}, ""
        return
    for name, own in result.items():
        for problem in each_problem(own):
            narrowed = own.sel(**problem)
            best = {x: value for x, value in narrowed.best(metric, over).items() if x != keep}
            note = f"({_names.of_setting(best)})" if best else ""
            yield narrowed.sel(**best), {"learner": name, **problem}, note


def _places(axes: dict[str, list[Any]]) -> Iterator[tuple[tuple[int, ...], dict[str, object]]]:
    for place in np.ndindex(*map(len, axes.values())):
        yield place, {field: axes[field][i] for field, i in zip(axes, place, strict=True)}


def _over_time(part: Part, metric: str, theory: _overlays.Theory) -> Iterator[Curve]:
    result, identity, note = part
    errors = result[metric]
    times = errors[result.experiment.unit].to_numpy()
    mean, low, high = of_metric(metric, errors.to_numpy(), axis=-2)
    stable = _figures(result, metric, "last").stable
    diverged = result.diverged_at.notnull().any("run").to_numpy()
    ceilings = _errors.ceilings(result, metric)
    for place, setting in _places(result.experiment.axes):
        in_range = np.isfinite(mean[place]) & (np.abs(mean[place]) <= ceilings[place])
        yield Curve(
            x=times,
            mean=mean[place],
            low=low[place],
            high=high[place],
            counts=in_range & stable[place],
            setting=identity | setting,
            note=f"{note} (diverged)".strip() if diverged[place] else note,
            overlays=theory.curves(result, setting, metric),
        )


def learning_curves(
    result: Result | Comparison,
    metric: str | None = None,
    *,
    exact: bool = False,
    bound: BoundLike | Sequence[BoundLike] | None = None,
    over: PlotOver = "last",
    label: str = "",
    ax: "Axes | None" = None,
    **style: object,
) -> "Axes":
    """Each setting's mean error against time, with a 95% band. A Comparison shows each learner at
    the setting that is best by `over`.

    `exact=True` adds the exact curve where there is one, and else the predicted one, for the
    settings that have either. `bound` adds a dotted line: a `Bound`, or a function of `td.bounds`,
    which is given the result's own problem, learner, initial weights and start; or a list of these.
    A vacuous bound is marked so, and sets no scale. One whose step size is 1/sqrt(T) holds only at
    the horizon, and is drawn as a point there.
    """
    first = _errors.results_of(result)[0]
    theory = _overlays.Theory(exact=check.flag("exact", exact), bound=bound)
    metric = _errors.read_metric(result, metric or theory.metric_for(first))
    parts = _parts(result, metric, _errors.read_over(over))
    curves = [curve for part in parts for curve in _over_time(part, metric, theory)]
    theory.require_drawn()
    encoding = Encoding(curves, one_panel=ax is not None)
    panels, canvases = encoding.draw(curves, ax, label=label, style=style)
    positive = curves[0].x[curves[0].x > 0]
    if len(positive) > 2 and np.median(positive) < positive[-1] / 4:
        panels[0].set_xscale("log", nonpositive="mask")
    _canvas.finish(
        panels,
        canvases,
        xlabel=f"{first.experiment.unit}s",
        ylabel=_names.of_metric(metric),
        linear=metric in OWN_NAMES,
    )
    return panels[0]


def _figures(result: Result, metric: str, over: Over) -> _Figures:
    mean, low, high = of_metric(metric, result.over(over, metric).to_numpy(), axis=-1)
    return _Figures(mean, low, high, stable=~_errors.unstable(result, metric, mean))


def _over_field(
    part: Part, metric: str, over: Over, *, field: str, places: dict[object, float]
) -> Iterator[Curve]:
    result, identity, note = part
    axes = dict(result.experiment.axes)
    columns = list(_figures(result, metric, over))
    if field in axes:
        x = np.array([places[value] for value in axes[field]])
        columns = [np.moveaxis(y, list(axes).index(field), -1)[..., x.argsort()] for y in columns]
        del axes[field]
    else:
        x = np.array([min(places.values()), max(places.values())])
        columns = [np.stack([y, y], axis=-1) for y in columns]
    for place, setting in _places(axes):
        mean, low, high, counts = (y[place] for y in columns)
        is_level = field not in result.experiment.axes
        yield Curve(
            x=np.sort(x),
            mean=mean,
            low=low,
            high=high,
            counts=counts,
            setting=identity | setting,
            note=note,
            is_level=is_level,
        )


def _over_problems(
    study: Comparison, metric: str, over: Over, *, field: str, places: dict[object, float]
) -> Iterator[Curve]:
    """Each learner at its best on each problem, as `summary` has it."""
    labels = sorted(places, key=places.__getitem__)
    x = np.sort(list(places.values()))
    for name, result in study.items():
        problems = (result.sel(**{field: label}) for label in labels)
        points = [_figures(at_best(own, metric, over), metric, over) for own in problems]
        mean, low, high, counts = map(np.array, zip(*points, strict=True))
        yield Curve(x=x, mean=mean, low=low, high=high, counts=counts, setting={"learner": name})


def _set_field_axis(ax: "Axes", places: dict[object, float]) -> None:
    values = list(places)
    if not _names.are_numbers(values):
        ax.set_xticks(list(places.values()), list(map(_names.of_value, values)), parse_math=False)
    elif _names.is_geometric(values):
        positive = np.array([x for x in places.values() if x > 0])
        base = 2 if (np.log2(positive) % 1 == 0).all() else 10
        if len(positive) == len(values):
            ax.set_xscale("log", base=base)
        else:
            ax.set_xscale("symlog", base=base, linthresh=positive.min())


def sensitivity(
    result: Result | Comparison,
    field: str | None = None,
    metric: str | None = None,
    *,
    over: PlotOver = "last",
    label: str = "",
    ax: "Axes | None" = None,
    **style: object,
) -> "Axes":
    """The error against one swept field, by default the first; a line for each other setting.

    A Comparison has a line for each learner, at its best other settings; one that does not sweep
    the field is level. `over` is "last" for the final error, or "auc" (also called "mean").
    """
    results = _errors.results_of(result)
    every_axes = [own.experiment.axes for own in results]
    fields = list(dict.fromkeys(itertools.chain(*every_axes)))
    metric = _errors.read_metric(result, metric)
    by = _errors.read_over(over)
    if not fields:
        raise ValueError(f"{result} sweeps nothing; give a field td.sweep([...])")
    field = check.choice("field", field or fields[0], fields)
    values = list(dict.fromkeys(value for axes in every_axes for value in axes.get(field, ())))
    positions = values if _names.are_numbers(values) else range(len(values))
    places = dict(zip(values, positions, strict=True))
    if isinstance(result, Comparison) and field in results[0].experiment.problem_axis:
        curves = list(_over_problems(result, metric, by, field=field, places=places))
    else:
        curves = []
        for part in _parts(result, metric, by, keep=field):
            curves += _over_field(part, metric, by, field=field, places=places)
    encoding = Encoding(curves, one_panel=ax is not None)
    panels, canvases = encoding.draw(curves, ax, label=label, style={"marker": "."} | style)
    _set_field_axis(panels[0], places)
    _canvas.finish(
        panels,
        canvases,
        xlabel=_names.of_field(field),
        ylabel=_names.of_metric(metric, by),
        linear=metric in OWN_NAMES,
    )
    return panels[0]
