"""Draws a table's columns on logarithmic axes. The text quotes the slopes that were drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Panel:
    """A slope is fitted within each of the `ranges` of rows, which are shaded; else over all."""

    def __init__(
        self,
        ax: "Axes",
        table: pd.DataFrame,
        x: str,
        *,
        labels: tuple[str, str],
        title: str,
        ranges: "Mapping[str, pd.Series[bool]] | None" = None,
    ) -> None:
        self.ax = ax
        self.table = table
        self.x = x
        self.parts = {name: table[rows] for name, rows in (ranges or {}).items()} or {"": table}
        self.slopes: dict[str, dict[str, str]] = {}
        ax.set(xscale="log", yscale="log", xlabel=labels[0], ylabel=labels[1], title=title)
        for name in ranges or ():
            ends = self.parts[name][x].agg(["min", "max"])
            ax.axvspan(*ends, color="0.93", zorder=0)
            ax.text(
                np.sqrt(ends.to_numpy().prod()),
                0.015,
                name,
                transform=ax.get_xaxis_transform(),
                ha="center",
                fontsize="small",
            )

    def _slope(self, part: pd.DataFrame, column: str) -> str:
        known = part.dropna(subset=column)
        if len(known) < 2:
            return "unresolved"
        return f"{np.polyfit(np.log(known[self.x]), np.log(known[column]), 1)[0]:+.2f}"

    def draw(self, styles: Mapping[str, str]) -> "Panel":
        table = self.table
        for column, style in styles.items():
            slopes = {name: self._slope(part, column) for name, part in self.parts.items()}
            self.slopes[column] = slopes
            label = f"{column} (slope {' | '.join(slopes.values())})"
            (line,) = self.ax.plot(table[self.x], table[column], style, label=label, markersize=4)
            if f"{column}, low" in table:
                ends = table[f"{column}, low"], table[f"{column}, high"]
                self.ax.fill_between(
                    table[self.x], *ends, color=line.get_color(), alpha=0.2, linewidth=0
                )
        self.ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, -0.14), fontsize="small", frameon=False
        )
        return self

    def slope(self, column: str, part: str = "") -> str:
        return self.slopes[column][part]
