"""Pictures of a kernel or nearest-neighbour density, which holds its own rows."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.report.context import ReportContext
from softcount.report.plots.canvas import BLUES, Canvas, dots, histogram, label, rows_axis
from softcount.report.wording import color, short

HELD = 0.99, 0.95, 0.8, 0.5, 0.25  # shares of the probability within each contour
MOST_LEVELS = 20


def _cells(subject: ReportContext, name: str) -> tuple[Floats, Floats]:
    if subject.data:
        return subject.numbers(name, subject.table_of(subject.data)), subject.data.row_weights
    return subject.held(name), subject.fitted.model.points.weights


def on_grid(subject: ReportContext, names: list[str], size: int) -> tuple[Floats, ...]:
    """Each column's values and then the density, with the other columns marginalised."""
    if hasattr(subject.model, "grid"):
        return tuple(subject.model.grid(size, columns=names))
    lines = []
    for cells in map(subject.held, names):
        low, high = np.nanmin(cells), np.nanmax(cells)
        margin = 0.08 * (high - low) or 1.0
        lines.append(np.linspace(low - margin, high + margin, size))
    mesh = dict(zip(names, map(np.ravel, np.meshgrid(*lines, indexing="ij")), strict=True))
    rows = {name: mesh.get(name, np.full(size ** len(names), np.nan)) for name in subject.columns}
    return (*lines, np.exp(subject.model.score_samples(rows)).reshape([size] * len(names)))


def density(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    ranked = sorted(subject.columns, key=lambda name: subject.columns[name].kind != "real")
    name = subject.among(columns, ranked, "column")[0]
    if subject.columns[name].levels:
        found = sorted(subject.model.query(name).probabilities.items(), key=lambda own: -own[1])
        levels, chances = zip(*found[:MOST_LEVELS], strict=True)
        ax = canvas(f"Distribution of {short(name)}", 0.26 * len(levels) + 1, "x")
        ax.barh(range(len(levels)), chances, 0.65, color=color(0))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        rows_axis(ax, list(map(label, levels)))
        return "The likeliest levels."
    line, heights = on_grid(subject, [name], 400)
    ax = canvas(f"Density of {short(name)}", 2.9)
    histogram(ax, *_cells(subject, name))
    ax.plot(line, heights, color=color(0), linewidth=1.5)
    ax.set(xlabel=label(name), ylabel="Density", ylim=(0, None))
    return "The estimate, with the rows in grey."


def contours(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    reals = [name for name, column in subject.columns.items() if column.kind == "real"]
    names = subject.among(columns, reals, "real column")
    if len(names) < 2 or (columns is not None and len(names) > 2):
        raise SoftcountError("Contours take two real columns.")
    x, y, heights = on_grid(subject, names := names[:2], 80)
    ax = canvas(f"Density of {short(names[0])} and {short(names[1])}", 4.4, None)
    ranked = np.sort(heights, axis=None)[::-1]
    levels = ranked[np.searchsorted(ranked.cumsum(), np.array(HELD) * ranked.sum())]
    levels = np.unique([*levels, ranked[0] * 1.01 + 1e-300])
    ax.contourf(x, y, heights.T, levels, colors=BLUES(np.linspace(0.07, 0.55, len(levels) - 1)))
    (first, weights), (second, _) = (_cells(subject, name) for name in names)
    told = dots(ax, first, second, None, weights)
    ax.collections[-1].set(color="#17406b", sizes=ax.collections[-1].get_sizes() / 2, linewidth=0)
    ax.set(xlabel=label(names[0]), ylabel=label(names[1]))
    return f"From dark to light, the shades hold 25%, 50%, 80%, 95% and 99% of what is drawn.{told}"
