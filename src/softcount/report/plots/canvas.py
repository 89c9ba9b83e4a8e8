"""How a plot is chosen and drawn: axes in one style, and the marks that several plots share."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError, listing
from softcount.report.wording import COLORS, color, short
from softcount.types import ColumnKey

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1c2733", "#5d6b7a", "#e3e8ee"
BLUES = "#f6f9fc", "#7fb0e0", "#17406b"
ORANGE_TO_BLUE = "#c96a14", "#fafafa", "#1f5c99"
FONTS = ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"]
MOST_DOTS = 2_000

Asked: TypeAlias = ColumnKey | Iterable[ColumnKey] | None  # the user's choice of columns
Plot: TypeAlias = Callable[["Canvas", Asked], str]  # draws, and returns the caption
Plots: TypeAlias = Mapping[str, Plot]  # by kind; the first is the default
Offer: TypeAlias = tuple[str, Plot, bool]  # a kind, its plot, and whether it applies


@dataclass
class Canvas:
    """Makes the axes once a plot knows its size, unless the user brought some."""

    ax: Axes | None = None
    is_embedded: bool = False  # in a page: unknown to pyplot, and with its title kept apart
    width: float = 8.0  # inches
    title: str = ""

    def axes(
        self, title: str, height: float = 3.6, grid: Literal["x", "y", "both"] | None = "y"
    ) -> Axes:
        """Give the axes to draw on, with their title and in the common style."""
        from matplotlib.ticker import ScalarFormatter

        if self.ax is None:
            self.ax = self._figure(height).add_subplot()
        ax, self.title = self.ax, title
        if not self.is_embedded:
            ax.set_title(label(title, 90), loc="left", fontsize=11, color=INK, fontweight="bold")
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.spines["bottom"].set_color("#b5bfca")
        ax.tick_params(length=0, labelsize=9, labelcolor=INK, pad=5)
        if grid:
            ax.grid(axis=grid, color=FAINT, linewidth=0.8)
        ax.set_axisbelow(True)
        for axis in ax.xaxis, ax.yaxis:
            axis.label.set(color=MUTED, fontsize=9.5)
            formatter = axis.get_major_formatter()
            if isinstance(formatter, ScalarFormatter):
                formatter.set_useOffset(False)
                formatter.set_powerlimits((-5, 10))  # powers of ten only far from 1
        return ax

    def _figure(self, height: float) -> Figure:
        if self.is_embedded:
            from matplotlib.figure import Figure

            return Figure((self.width, height), layout="constrained")
        from matplotlib import pyplot

        return pyplot.figure(figsize=(self.width, height + 0.3), layout="constrained")

    def svg(self) -> bytes:
        assert self.ax is not None
        stream = io.BytesIO()
        figure_of(self.ax).savefig(stream, format="svg", metadata={"Date": None})
        return stream.getvalue()


def figure_of(ax: Axes) -> Figure:
    """Give the whole figure, even where the axes lie in a subfigure."""
    return ax.figure.figure


@contextmanager
def svg_style() -> Iterator[None]:
    """Draw pictures that are the same for every user, and whose text the browser sets."""
    import matplotlib.style

    style = {"svg.fonttype": "none", "svg.hashsalt": "softcount", "font.sans-serif": FONTS}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        yield


# Choosing a plot


def offered(offers: Iterable[Offer]) -> Plots:
    """Keep the plots that apply. One that is offered twice stands where it first applies."""
    return {kind: plot for kind, plot, applies in offers if applies}


def draw(plots: Plots, kind: str | None, canvas: Canvas, columns: Asked = None) -> str:
    """Draw the plot of this kind, or else the first, and return its caption."""
    if kind is not None and kind not in plots:
        raise SoftcountError(
            f"There is no plot {kind!r} here. The choices are {listing(plots, len(plots))}."
        )
    if not plots:
        raise SoftcountError("This model has nothing to plot. See its parameters().")
    return plots[kind or next(iter(plots))](canvas, columns)


def show(plots: Plots, kind: str | None, ax: Axes | None, columns: Asked = None) -> Axes:
    """Draw a plot for the user, on these axes or on new ones of pyplot's."""
    canvas = Canvas(ax)
    draw(plots, kind, canvas, columns)
    assert canvas.ax is not None
    return canvas.ax


# Labels and axes


def label(value: object, most: int = 40) -> str:
    """Shorten the user's text, and keep Matplotlib from reading it as mathematics."""
    return short(value, most).replace("$", r"\$")


def percent_ticks(axis: Axis) -> None:
    from matplotlib.ticker import PercentFormatter

    axis.set_major_formatter(PercentFormatter(1))


def plain_ticks(axis: Axis, are_whole: bool = True) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(integer=are_whole))


def rows_axis(ax: Axes, labels: Sequence[str]) -> None:
    """Give each of these ready labels a line, from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def legend(ax: Axes, names: Sequence[object], handles: Sequence[Artist] | None = None) -> None:
    """Put a legend beside the axes, where it hides nothing. By default it names the colours."""
    from matplotlib.lines import Line2D

    if not 1 < len(names) <= 40:
        return
    if handles is None:
        colors = map(color, range(len(names)))
        handles = [Line2D([], [], color=shade, marker="o", linestyle="") for shade in colors]
    box = ax.legend(
        handles,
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
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name, 24))  # Matplotlib would drop a name such as _other


# Marks


def colormap(colors: Sequence[str]) -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("shades", colors)


def sample_positions(count: int, most: int) -> Integers:
    """Draw at most so many positions, in order, and the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def dots(
    ax: Axes,
    x: Floats,
    y: Floats,
    states: Integers | None = None,
    weights: Floats | None = None,
    shade: str = COLORS[0],
    scale: float = 1.0,
) -> str:
    """Scatter the rows that have both values. Returns a sentence if there are too many to draw."""
    observed = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    drawn = observed[sample_positions(len(observed), MOST_DOTS)]
    size = 16 if len(drawn) < 500 else 7
    sizes = size if weights is None else 2 + size * np.minimum(weights / weights.mean(), 8)[drawn]
    colors = shade if states is None else [color(state) for state in states[drawn]]
    ax.scatter(x[drawn], y[drawn], scale * sizes, colors, alpha=0.55, linewidths=0)
    return f"A random {len(drawn):,} rows are drawn." if len(drawn) < len(observed) else ""


def histogram(ax: Axes, values: Floats, weights: Floats, is_logarithmic: bool = False) -> None:
    """Draw the density of the values in grey, or that of their logarithms to the base 10."""
    observed = values > 0 if is_logarithmic else np.isfinite(values)
    if not observed.any():
        return
    values = np.log10(values[observed]) if is_logarithmic else values[observed]
    n_bins = int(np.clip(2 * np.sqrt(len(values)), 8, 60))
    bins: int | Floats = n_bins
    if not (values % 1).any():  # each bin holds equally many whole numbers
        low, high = values.min(), values.max()
        step = np.ceil((high - low + 1) / n_bins)
        bins = np.arange(low - 0.5, high + step, step)
    heights, edges = np.histogram(values, bins, weights=weights[observed], density=True)
    ax.stairs(heights, 10**edges if is_logarithmic else edges, fill=True, color="#d8dfe7")


def share_bars(canvas: Canvas, title: str, shares: Mapping[str, float]) -> Axes:
    """Draw a bar for each label, on an axis of percentages."""
    ax = canvas.axes(title, 0.26 * len(shares) + 1, "x")
    ax.barh(range(len(shares)), list(shares.values()), 0.65, color=color(0))
    rows_axis(ax, list(map(label, shares)))
    percent_ticks(ax.xaxis)
    return ax


def heat_map(
    ax: Axes,
    shades: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    texts: Sequence[Sequence[str]] = (),
    is_signed: bool = False,
) -> None:
    """Shade cells from 0, or if `is_signed` from -1, to 1, and write any texts in them."""
    ax.pcolormesh(
        np.arange(len(columns) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        shades,
        cmap=colormap(ORANGE_TO_BLUE if is_signed else BLUES),
        vmin=-1 if is_signed else 0,
        vmax=1,
        edgecolors="white",
        linewidth=0.8,
    )
    rows_axis(ax, rows)
    is_tight = sum(map(len, columns)) + 2 * len(columns) > 7 * figure_of(ax).get_figwidth()
    if is_tight:
        ax.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(range(len(columns)), columns)
    ax.spines["bottom"].set_visible(False)
    size = 9 if len(columns) < 10 else 7
    for (row, column), shade in np.ndenumerate(shades):
        if texts and texts[row][column]:
            ink = "white" if abs(shade) > 0.65 else INK
            ax.text(column, row, texts[row][column], ha="center", va="center", color=ink, size=size)
