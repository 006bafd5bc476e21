"""Tells a grid's settings apart: by colour, by line style and by panel."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab._support.optional import extra
from tdlab.plot import _canvas, _names
from tdlab.plot._canvas import Canvas, Curve, legend_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURS = 10  # that a legend can tell apart
_MOST_STYLED = 12  # curves in one panel, beyond which line styles are hard to follow
_MOST_PANELS = 24
_DASHES = ("-", "--", ":", "-.")
_THEORY_MARKERS = {"--": "o", "-.": "s"}
_BENEATH_THEORY = {"alpha": 0.4, "linewidth": 3.5}  # or a curve would hide the theory on it
_MARKERS = ("", "o", "s", "x", "d", "+")  # once the dashes run out


def _firsts(keys: Sequence[tuple[object, ...]]) -> list[object]:
    return [key[0] for key in keys if key]


def _distinct(curves: Sequence[Curve], fields: Sequence[str]) -> list[tuple[object, ...]]:
    return list(dict.fromkeys(tuple(curve.setting[x] for x in fields) for curve in curves))


def _joined(*names: str, note: str) -> str:
    return f"{', '.join(filter(None, names))} {note}".strip()


def _number(curve: Curve, fields: Sequence[str], keys: Sequence[tuple[object, ...]]) -> int:
    """Where the curve's values of these fields stand among the distinct ones."""
    return keys.index(tuple(curve.setting[field] for field in fields))


def _names_of(fields: Sequence[str], keys: Sequence[tuple[object, ...]]) -> list[str]:
    if not fields:
        return []
    return [_names.of_setting(dict(zip(fields, key, strict=True)), _firsts(keys)) for key in keys]


def _line_label(curve: Curve, label: str) -> str:
    fields = [
        str(value) if field == "learner" else f"{field}={_names.of_value(value)}"
        for field, value in curve.setting.items()
    ]
    return _joined(label, *fields, note=curve.note)


class Encoding:
    def __init__(self, curves: Sequence[Curve], *, one_panel: bool) -> None:
        counts = {field: len(_distinct(curves, [field])) for field in curves[0].setting}
        fields = sorted(counts, key=lambda field: (field != "learner", -counts[field]))
        self.coloured = fields[:1]
        others = fields[1:]
        self.colours = _distinct(curves, self.coloured)
        is_clear = len(_distinct(curves, others)) <= len(_DASHES) and len(curves) <= _MOST_STYLED
        styled = one_panel or (is_clear and not any(curve.overlays for curve in curves))
        self.styled = others if styled else []
        self.panelled = [] if styled else others
        self.styles = _distinct(curves, self.styled)
        self.panels = _distinct(curves, self.panelled)
        if max(len(self.styles), len(self.panels)) > _MOST_PANELS:
            raise ValueError(
                f"the result has {len(curves):,} settings over {fields}, too many to tell apart; "
                f"fix a field with .sel({fields[-1]}=...)"
            )
        values = _firsts(self.colours)
        self.ramped = len(values) > _MOST_COLOURS and self.coloured != ["learner"]
        if self.ramped and _names.are_numbers(values):
            self.colours.sort()
        colormaps = extra("matplotlib", "plot").colormaps
        self.ramp = colormaps["viridis"].resampled(len(self.colours))
        self.wide_cycle = colormaps["tab20"]

    def _colour(self, number: int, drawn_before: int) -> object:
        if self.ramped:
            return self.ramp(number)
        if len(self.colours) <= _MOST_COLOURS:
            return f"C{number + drawn_before}"
        return self.wide_cycle(number % self.wide_cycle.N)

    def _line_style(self, number: int) -> dict[str, Any]:
        turn, dashes = divmod(number, len(_DASHES))
        marks = {"marker": _MARKERS[turn], "markevery": 0.15, "markersize": 4} if turn else {}
        return {"linestyle": _DASHES[dashes], **marks}

    def _add_colour_bar(self, panels: "Sequence[Axes]") -> None:
        n = len(self.colours)
        scale = extra("matplotlib.colors", "plot").Normalize(-0.5, n - 0.5)
        shades = extra("matplotlib.cm", "plot").ScalarMappable(scale, self.ramp)
        where = panels[0] if len(panels) == 1 else list(panels)
        bar = panels[0].figure.colorbar(shades, ax=where, label=_names.of_field(self.coloured[0]))
        ticks = range(0, n, 1 + n // 13)
        values = _firsts(self.colours)
        labels = [_names.of_value(values[i], values) for i in ticks]
        bar.set_ticks(ticks, labels=labels, parse_math=False)

    def _draw_overlays(self, ax: "Axes", canvas: Canvas, curve: Curve, *, colour: object) -> None:
        for name, dashes, x, y, vacuous in curve.overlays:
            if np.any(vacuous):
                name += " (vacuous)" if np.all(vacuous) else " (partly vacuous)"
            look: dict[str, Any] = {"linestyle": dashes, "linewidth": 1.2}
            if self.styled or len(x) == 1:  # dashes already mean a setting
                look |= {"marker": _THEORY_MARKERS.get(dashes, "v"), "markevery": 1 + len(x) // 12}
                look |= {"markerfacecolor": "none", "linewidth": 0.5}
            shown = np.abs(y) < _canvas.LARGEST
            label = "" if name in canvas.legend else name
            ax.plot(x, np.where(shown, y, np.nan), color=colour, label=label, **look)
            if curve.counts.any():
                canvas.heights.append(y[shown & ~np.asarray(vacuous)])
            canvas.legend.setdefault(name, legend_line(color="0.3", **look))

    def draw(
        self, curves: Sequence[Curve], ax: "Axes | None", *, label: str, style: Mapping[str, object]
    ) -> "tuple[list[Axes], list[Canvas]]":
        panels = [ax] if ax else _canvas.new_axes(len(self.panels))
        canvases = list(map(_canvas.canvas_of, panels))
        drawn_before = len({str(line.get_color()) for line in panels[0].lines})
        lines = extra("matplotlib.lines", "plot").Line2D
        given = extra("matplotlib.cbook", "plot").normalize_kwargs(style, lines)
        opacity = 0.2 if len(curves) <= _MOST_STYLED * len(panels) else 0.1
        has_theory = any(x.dashes in _THEORY_MARKERS for curve in curves for x in curve.overlays)
        placed = []
        for curve in curves:
            colour = _number(curve, self.coloured, self.colours)
            dashes = _number(curve, self.styled, self.styles)
            panel = _number(curve, self.panelled, self.panels)
            look = {"color": self._colour(colour, drawn_before), **self._line_style(dashes)}
            look |= (_BENEATH_THEORY if has_theory else {}) | given
            look |= {"marker": "None"} if curve.is_level else {}
            look["label"] = _line_label(curve, label)
            line = _canvas.draw(panels[panel], canvases[panel], curve, style=look, opacity=opacity)
            placed.append((panel, curve, line.get_color()))
            coloured = {field: curve.setting[field] for field in self.coloured}
            note = curve.note if len(curves) == len(self.colours) else ""
            name = _joined(label, _names.of_setting(coloured, _firsts(self.colours)), note=note)
            if name and not self.ramped:
                sample = legend_line(**look | {"linestyle": given.get("linestyle", "-")})
                canvases[0].legend.setdefault(name, sample)
        for number, name in enumerate(_names_of(self.styled, self.styles)):
            canvases[0].legend[name] = legend_line(color="0.3", **self._line_style(number))
        for panel, curve, shade in placed:
            self._draw_overlays(panels[panel], canvases[panel], curve, colour=shade)
        for titled, title in zip(panels, _names_of(self.panelled, self.panels), strict=False):
            titled.set_title(title, fontsize="medium", parse_math=False)
        if self.ramped:
            self._add_colour_bar(panels)
            canvases[0].has_colour_bar = True
        return panels, canvases
