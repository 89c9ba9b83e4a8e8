"""Axes in one style, and the marks that several plots share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import ScalarFormatter

from softcount.arrays import Floats
from softcount.report.context import spread
from softcount.report.wording import color, short

INK, MUTED, FAINT = "#1c2733", "#5d6b7a", "#e3e8ee"
BLUES = LinearSegmentedColormap.from_list("blues", ["#f6f9fc", "#7fb0e0", "#17406b"])
TWO_WAYS = LinearSegmentedColormap.from_list("two ways", ["#c96a14", "#fafafa", "#1f5c99"])
WIDTH = 8.0  # inches
MOST_DOTS = 2_000


def label(value: object, most: int = 40) -> str:
    """The user's text, which Matplotlib must not read as mathematics."""
    return short(value, most).replace("$", r"\$")


@dataclass
class Canvas:
    """Makes the axes once a plot knows its size, unless the user brought some."""

    ax: Any = None
    is_private: bool = False  # for a page: unknown to pyplot, and with its title kept apart
    width: float = WIDTH
    title: str = ""

    def __call__(self, title: str, height: float = 3.6, grid: str | None = "y") -> Any:
        self.title = title
        if self.ax is None:
            if self.is_private:
                figure = Figure((self.width, height), layout="constrained")
            else:
                from matplotlib import pyplot

                figure = pyplot.figure(figsize=(self.width, height + 0.3), layout="constrained")
            self.ax = figure.add_subplot()
        ax = self.ax
        if not self.is_private:
            ax.set_title(label(title, 90), loc="left", fontsize=11, color=INK, fontweight="bold")
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.spines["bottom"].set_color("#b5bfca")
        ax.tick_params(length=0, labelsize=9, labelcolor=INK, pad=5)
        for axis in ax.xaxis, ax.yaxis:
            axis.label.set(color=MUTED, fontsize=9.5)
        if grid:
            ax.grid(axis=grid, color=FAINT, linewidth=0.8)
        ax.set_axisbelow(True)
        for axis in ax.xaxis, ax.yaxis:  # no offsets, and powers of ten only far from 1
            if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
                formatter.set_useOffset(False)
                formatter.set_powerlimits((-5, 10))
        return ax


def legend(ax: Any, names: Sequence[object], handles: Sequence[Any] | None = None) -> None:
    """Beside the axes, where it hides nothing. By default it names the states' colours."""
    dots = [Line2D([], [], color=color(at), marker="o", linestyle="") for at in range(len(names))]
    if 1 < len(names) <= 40:
        own = ax.legend(
            handles or dots,
            ["-"] * len(names),
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
            fontsize=9 if len(names) < 13 else 8,
            ncols=1 + (len(names) - 1) // 14,
            handletextpad=0.4,
            columnspacing=0.6,
            borderaxespad=0,
        )
        for text, name in zip(own.get_texts(), names, strict=True):
            text.set_text(label(name, 24))  # Matplotlib would drop a name such as _other


def dots(ax: Any, x: Floats, y: Floats, states: Any = None, weights: Any = None) -> str:
    """A scatter of rows with both values. Says so if there are too many to draw."""
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    some = shown[spread(len(shown), MOST_DOTS)]
    size = 16 if len(some) < 500 else 7
    sizes = size if weights is None else 2 + size * np.minimum(weights / weights.mean(), 8)[some]
    colors = color(0) if states is None else [color(state) for state in states[some]]
    ax.scatter(x[some], y[some], sizes, colors, alpha=0.55, linewidths=0)
    return f" A random {len(some):,} rows are drawn." * (len(some) < len(shown))


def histogram(ax: Any, values: Floats, weights: Floats, is_whole: bool = False) -> None:
    shown = np.isfinite(values)
    if shown.any():
        low, high = values[shown].min(), values[shown].max()
        bins: Any = int(np.clip(2 * np.sqrt(shown.sum()), 8, 60))
        if is_whole or not (values[shown] % 1).any():
            step = np.ceil((high - low + 1) / bins)
            bins = np.arange(low - 0.5, high + step, step)
        heights, edges = np.histogram(values[shown], bins, weights=weights[shown], density=True)
        ax.stairs(heights, edges, fill=True, color="#d8dfe7")


def rows_axis(ax: Any, labels: Sequence[str]) -> None:
    """One line for each of these ready labels, from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def matrix(
    ax: Any, shades: Floats, texts: Any, rows: list[str], columns: list[str], signed: bool = False
) -> None:
    """Cells shaded from 0, or if `signed` from -1, to 1, with their texts where there is room."""
    colors = TWO_WAYS if signed else BLUES
    ax.pcolormesh(
        np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, shades,
        cmap=colors, vmin=-int(signed), vmax=1, edgecolors="white", linewidth=0.8,
    )  # fmt: skip
    rows_axis(ax, rows)
    is_tight = sum(map(len, columns)) + 2 * len(columns) > 7 * ax.figure.get_figwidth()
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    ax.set_xticks(range(len(columns)), columns, **slant)
    ax.spines["bottom"].set_visible(False)
    for (row, column), shade in np.ndenumerate(shades) if texts else ():
        if text := texts[row][column]:
            ink, size = "white" if abs(shade) > 0.65 else INK, 9 if len(columns) < 10 else 7
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
