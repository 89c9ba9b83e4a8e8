"""Pictures of an HMM."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.dates import ConciseDateFormatter

from softcount.families.roles import Conditioned, Roles
from softcount.report.context import ReportContext
from softcount.report.plots.canvas import INK, MUTED, Canvas, label, legend, matrix
from softcount.report.plots.regressions import normal_scores
from softcount.report.profiles import strongest, traits_of
from softcount.report.wording import color, percent, short
from softcount.tables.columns import Index, as_label
from softcount.tables.containers import to_polars
from softcount.tables.table import Table
from softcount.tables.times import on_the_wall, read_times

MOST_STEPS = 500
MOST_STATES = 30
MOST_LEVELS = 30


def series(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    """The end of the longest sequence."""
    model, fitted, data = subject.model, subject.fitted, subject.whole
    assert data.sequences is not None
    shown = [n for n, c in subject.columns.items() if not isinstance(c, Conditioned)]
    regress = Roles.of(fitted.columns).regress
    ranked = list(dict.fromkeys([*regress, *strongest(traits_of(subject)), *shown]))
    ranked.sort(key=lambda name: subject.columns[name].kind in ("category", "text"))
    column = subject.columns[subject.among(columns, ranked, "column")[0]]
    name, longest = column.name, np.bincount(data.sequences).argmax()
    whole = data.take(np.flatnonzero(data.sequences == longest))
    places = Index(fitted.states)
    path = model.predict(whole.X, **whole.order)[-MOST_STEPS:]
    states = np.array([places.find(as_label(state)) for state in path])
    end = whole.take(np.arange(len(whole) - len(states), len(whole)))
    table, is_number = subject.table_of(end), column.kind not in ("category", "text")
    ax, x = canvas(f"{short(name)}, coloured by state", 3.3), _times(subject, end.X)
    is_timed = x is not None
    x = np.arange(len(whole) - len(states), len(whole)) + 1 if x is None else x
    if is_number:
        y = subject.numbers(name, table)
    elif column.kind == "category" and len(column.levels) <= MOST_LEVELS and not column.switch:
        labels = table.labels(name)
        y = np.array([-1, *map(column.index.find, labels.plain())], float)[labels.codes]
        y[y < 0] = np.nan
        ax.set_yticks(range(len(column.levels)), [label(own, 20) for own in column.levels])
    else:
        name, y = "State", states
        ax.set_yticks(range(len(subject.names)), list(map(label, subject.names)))
    ax.plot(x, y, color="#aab4c0", linewidth=0.7, zorder=2)
    ax.scatter(x, y, 18 if len(x) < 200 else 8, [color(s) for s in states], lw=0, zorder=3)
    if len(x) > 1:
        edges = np.concatenate([x[:1], x[:-1] + np.diff(x) / 2, x[-1:]])
        shades = ListedColormap([(color(state), 0.13) for state in range(len(subject.names))])
        limits = ax.get_ylim()
        ax.pcolormesh(
            edges, [0, 1], states[None], cmap=shades, vmin=-0.5, vmax=shades.N - 0.5,
            transform=ax.get_xaxis_transform(), zorder=0,
        )  # fmt: skip
        ax.set_ylim(limits, auto=True)
    told = "The most probable path of states"
    told += f" in the longest of {data.sequences[-1] + 1:,} sequences" * bool(data.sequences[-1])
    told += f", over the last {len(end):,} of {len(whole):,} rows." if end is not whole else "."
    if is_number and not regress and len(x) > 1:
        steps = max(len(x) // 8, 3)
        ahead = to_polars(model.forecast(whole.X, steps, **whole.order))
        later = x[-1] + np.sort(np.diff(x))[(len(x) - 1) // 2] * np.arange(1, steps + 1)
        low, high = (ahead[f"{name}_{side}"] for side in ("low", "high"))
        ax.fill_between(later, low, high, color=MUTED, alpha=0.16, linewidth=0)
        ax.plot(later, ahead[name], color=INK, linewidth=1.4, linestyle="--")
        told += " The dashed line is the forecast, with its 95% interval in grey."
    if x.dtype.kind == "M":
        dates = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates)
    ax.set(xlabel=label(fitted.timeline.time) if is_timed else "Step", ylabel=label(name))
    legend(ax, subject.names)
    return told


def _times(subject: ReportContext, X: Any) -> Any:
    """As numbers or dates, if the model has a column that holds either."""
    if (name := subject.fitted.timeline.time) not in (table := Table(X)).places:
        return None
    cells = on_the_wall(read_times(table, name)).to_numpy()
    if cells.dtype.kind == "M":
        return cells.astype("datetime64[us]")
    return cells.astype(float) if cells.dtype.kind in "iuf" else None


def transitions(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    moves = subject.model.transitions_[:MOST_STATES, :MOST_STATES]
    names = [label(name, 18) for name in subject.names[:MOST_STATES]]
    ax = canvas("Moves between states", 1.3 + min(0.45 * len(names), 4.6), None)
    least = 0 if len(names) < 8 else 0.02
    texts = [[percent(x, int(len(names) < 8)) * bool(x >= least) for x in row] for row in moves]
    matrix(ax, moves, texts, names, names)
    ax.set(xlabel="To", ylabel="From")
    told = f" The first {MOST_STATES} states are shown." * (len(subject.names) > MOST_STATES)
    return f"Each row gives the probabilities of the next state.{told}"


def residuals(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    found = to_polars(subject.model.pseudo_residuals(subject.rows.X, **subject.rows.order))
    names = subject.among(columns, found.columns, "numeric column")[:6]
    ax = canvas("Pseudo-residuals", 3.2, "both")
    normal_scores(ax, [found[name].to_numpy() for name in names])
    legend(ax, names)
    return "Each value against its forecast from the earlier rows. A good model follows the line."
