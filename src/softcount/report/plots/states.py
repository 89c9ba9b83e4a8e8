"""Pictures of the states of a mixture, a classifier or an HMM. Each returns its caption."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import softmax

from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.families.entries import arrange
from softcount.families.roles import Roles
from softcount.report.context import ReportContext
from softcount.report.plots.canvas import (
    INK,
    MUTED,
    Canvas,
    dots,
    histogram,
    label,
    legend,
    matrix,
    rows_axis,
)
from softcount.report.profiles import law_of, leading, strongest, telling_words, traits_of
from softcount.report.wording import color, number, percent, short

MOST_TRAITS = 24
MOST_LINES = 8  # states in a plot of profiles; more become a map of shades
MOST_STATES = 40
REACH = np.sqrt(-2 * np.log(0.05))  # of the ellipse that holds 95% of a Gaussian


def _chosen(subject: ReportContext, asked: Any, kinds: tuple[str, ...], what: str) -> list[str]:
    ranked = strongest(traits_of(subject))
    return subject.among(asked, [n for n in ranked if subject.columns[n].kind in kinds], what)


def _with_shares(subject: ReportContext) -> list[str]:
    pairs = zip(subject.names, subject.fitted.shares, strict=True)
    return [f"{short(name, 17)} ({percent(share)})" for name, share in pairs]


def profiles(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    every = traits_of(subject)
    names = subject.among(columns, strongest(every), "column with a profile called")
    shown = leading([t for t in every if t.column in names], 200 if columns else MOST_TRAITS)
    are_shares, size = all(trait.level is not None for trait in shown), len(subject.names)
    values = np.array([trait.values if are_shares else trait.scores for trait in shown])
    labels = [label(trait.label(26), 44) for trait in shown]
    measure = f"Share of the {subject.noun}" if are_shares else "Standard deviations from the mean"
    height = max(
        0.25 * len(shown) + (0.9 if size <= MOST_LINES else 1.2), 0.24 * min(size, 9) + 0.5
    )
    ax = canvas(f"Profile of each {subject.noun}", height, "x" if size <= MOST_LINES else None)
    if size > MOST_LINES:
        values, states = values[:, :MOST_STATES], list(map(label, subject.names[:MOST_STATES]))
        matrix(ax, values if are_shares else values / 2, None, labels, states, not are_shares)
        told = (
            "Darker is a larger share." if are_shares else "Blue is above the mean, orange below."
        )
        told += f" The first {MOST_STATES} are shown." * (size > MOST_STATES)
    else:
        places = np.arange(len(shown))
        ax.hlines(places, values.min(axis=1), values.max(axis=1), "#cdd5de", linewidth=2)
        for state, own in enumerate(values.T):
            shift = 0.45 * (state - (size - 1) / 2) / size  # so that equal values all show
            ax.plot(own, places + shift, "o", color=color(state), mec="white", mew=0.6, ms=7)
        rows_axis(ax, labels)
        ax.set_xlabel(measure)
        if are_shares:
            ax.set_xlim(-0.03, 1.03)
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        else:
            ax.axvline(0, color=MUTED, linewidth=0.8, zorder=1)
        legend(ax, _with_shares(subject))
        told = f"The farther apart the dots on a line, the more it tells about the {subject.noun}."
    if (count := len({trait.column for trait in shown})) < len(names):
        told += f" These are the {count} most telling of {len(names):,} columns."
    return told


def _rows(ax: Any, subject: ReportContext, x: str, y: str) -> str:
    states = subject.beliefs.argmax(axis=1)
    return dots(ax, subject.numbers(x), subject.numbers(y), states, subject.rows.weights)


def scatter(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    names = _chosen(subject, columns, ("real",), "real column")
    if len(names) < 2 or (columns is not None and len(names) > 2):
        raise SoftcountError("A scatter takes two real columns.")
    names = names if columns else [name for name in subject.columns if name in names[:2]]
    size, slots = len(subject.names), [(name, None) for name in names]
    means, variances = (arrange(subject.entries, x, slots, size) for x in ("mean", "variance"))
    squares = arrange(subject.entries, "covariance", [(n, tuple(names)) for n in names], size)
    ax, told = canvas(f"{short(names[1])} against {short(names[0])}", 4.2, "both"), ""
    if subject.data:
        told = _rows(ax, subject, *names)
        told = f" Rows have the colour of their likeliest {subject.noun}.{told}"
    turn = np.linspace(0, 2 * np.pi, 97)
    for state, (mean, own, square) in enumerate(zip(means, variances, squares, strict=True)):
        a, b, _, c = (own[0], 0, 0, own[1]) if np.isnan(square).any() else square
        angle = np.arccos(np.clip(b / (np.sqrt(a) * np.sqrt(c) or 1), -1, 1))
        x = mean[0] + REACH * np.sqrt(a) * np.cos(turn)
        y = mean[1] + REACH * np.sqrt(c) * np.cos(turn - angle)
        ax.fill(x, y, facecolor=(color(state), 0.07), edgecolor=color(state), linewidth=1.3)
    ax.set(xlabel=label(names[0]), ylabel=label(names[1]))
    legend(ax, _with_shares(subject))
    return f"Each ellipse holds 95% of its {subject.noun}.{told}"


def density(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    name = _chosen(subject, columns, ("real", "count", "kernel"), "numeric column")[0]
    law, shares = law_of(subject, name), subject.fitted.shares
    low, high, is_count = law.ppf(0.001).min(), law.ppf(0.999).max(), hasattr(law, "pmf")
    edges = np.linspace(low, high if high > low else low + max(abs(low), 1) * 1e-6, 401)
    if is_count:
        edges = np.unique(np.append(edges.round(), low - 1)) + 0.5
    middles = (edges[1:] + edges[:-1]) / 2
    heights = np.diff([law.cdf(edge) for edge in edges], axis=0) / np.diff(edges)[:, None] * shares
    ax = canvas(f"Distribution of {short(name)}", 3.2)
    if subject.data:
        histogram(ax, subject.numbers(name), subject.rows.row_weights, is_count)
    for state, own in enumerate(heights.T):
        ax.plot(middles, own, color=color(state), linewidth=1.8)
    ax.plot(middles, heights.sum(axis=1), color=INK, linewidth=1, linestyle="--")
    ax.set(xlabel=label(name), ylabel="Probability" if is_count else "Density", ylim=(0, None))
    legend(ax, _with_shares(subject))
    told = f"Each {subject.noun} is scaled by its share, and the dashed line is their sum."
    return told + " The rows are in grey." * bool(subject.data)


def words(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    texts = [name for name, column in subject.columns.items() if column.kind == "text"]
    column = subject.columns[subject.among(columns, texts, "text column")[0]]
    size = min(len(subject.names), 24)
    found, times = telling_words(subject, column, max(min(24 // size, 12), 1))
    order = np.argsort(-times, axis=1, kind="stable")
    found = np.take_along_axis(found, order, axis=1)[:size]
    times = np.take_along_axis(times, order, axis=1)[:size]
    ax = canvas(f"The strongest words in {short(column.name)}", 0.21 * found.size + 0.9, "x")
    colors = [color(state) for state in range(size) for _ in found.T]
    bars = ax.barh(range(found.size), times.ravel() - 1, 0.7, left=1, color=colors, log=True)
    ax.bar_label(bars, [f"{number(x)}×" for x in times.ravel()], padding=3, size=8, color=MUTED)
    rows_axis(ax, [label(column.levels[word], 24) for word in found.ravel().tolist()])
    ax.xaxis.set_major_formatter("{x:,.3g}")
    ax.minorticks_off()
    ax.set(xlabel=f"Times likelier than outside the {subject.noun}", xlim=(1, 2 * times.max() + 1))
    legend(ax, subject.names[:size])
    return "Words that are both common and telling. A rare word may have a larger ratio."


def _along(
    subject: ReportContext, prefix: str, owner: str | None, name: str
) -> tuple[Floats, Floats]:
    """A column's range, and each state's line along it, with other terms at their means."""
    slopes, x = subject.entries[f"{prefix}coefficient", owner], subject.numbers(name)
    line, weights = np.linspace(np.nanmin(x), np.nanmax(x), 100), subject.rows.row_weights
    terms = np.empty((len(slopes.levels or ()), len(line)))
    for term, own in zip(map(str, slopes.levels or ()), terms, strict=True):
        column, is_level, level = term.partition("=")
        if is_level:
            labels = subject.table.labels(column)
            cells = np.array([np.nan, *(str(x) == level for x in labels.plain())])[labels.codes]
        else:
            cells = subject.numbers(column)
        shown = np.isfinite(cells)
        own[:] = line if term == name else np.average(cells[shown], weights=weights[shown])
    return line, subject.entries[f"{prefix}intercept", owner].values + slopes.values @ terms


def bands(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    lines = Roles.of(subject.fitted.columns).regress
    pairs = [(x, y) for y, own in lines.items() for x in own if subject.columns[x].kind == "real"]
    asked = set(
        subject.among(columns, [x for pair in pairs for x in pair], "response or predictor")
    )
    name, response = max(pairs, key=lambda pair: len(asked.intersection(pair)))
    line, means = _along(subject, "", response, name)
    reach = 1.96 * np.sqrt(subject.entries["variance", response].values)
    ax = canvas(f"{short(response)} against {short(name)}", 4, "both")
    told = _rows(ax, subject, name, response)
    for state, (low, own, high) in enumerate(zip(means - reach, means, means + reach, strict=True)):
        ax.fill_between(line, low, high, color=color(state), alpha=0.12, linewidth=0)
        ax.plot(line, own, color=color(state), linewidth=1.8)
    ax.set(xlabel=label(name), ylabel=label(response))
    legend(ax, _with_shares(subject))
    others = " Other predictors are at their means." * (len(lines[response]) > 1)
    return f"Each {subject.noun}'s line, with a band for 95% of its noise.{others}{told}"


def shares(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    covariates = Roles.of(subject.fitted.columns).covariates
    reals = [name for name in covariates if subject.columns[name].kind == "real"]
    name = subject.among(columns, reals, "real covariate")[0]
    line, logits = _along(subject, "share_", None, name)
    ax = canvas(f"Shares of the groups by {short(name)}", 3.2)
    for state, own in enumerate(softmax(logits, axis=0)):
        ax.plot(line, own, color=color(state), linewidth=2)
    ax.set(xlabel=label(name), ylabel="Share", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, subject.names)
    others = " Other covariates are at their means." * (len(covariates) > 1)
    return f"Each group's probability before the row's other cells are seen.{others}"


def trace(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    history, ax = subject.model.history_, canvas("Progress of the fit", 2.8)
    ax.plot(history, color=color(0), marker="o" if len(history) < 60 else "", ms=3.5)
    ax.set(xlabel="Step", ylabel="Objective")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return "The log-likelihood, with any prior, at the start and after each step."
