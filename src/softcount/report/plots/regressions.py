"""Pictures of a regression."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from softcount.arrays import Floats
from softcount.report.context import ReportContext
from softcount.report.effects import effects_of
from softcount.report.plots.canvas import INK, MUTED, Canvas, dots, label, rows_axis
from softcount.report.wording import color, short
from softcount.tables.table import Table

MOST_TERMS = 24


def _truth(subject: ReportContext) -> Floats:
    return Table(subject.require_truth().alias("y")).floats("y")


def bands(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    fitted, terms = subject.fitted, subject.fitted.model.terms
    reals = [column.name for column in terms.reals]
    ranked = [own.column for own in effects_of(subject) if own.column in reals]
    name = subject.among(columns, list(dict.fromkeys([*ranked, *reals])), "real predictor")[0]
    low, high = terms.low[reals.index(name)], terms.high[reals.index(name)]
    ax, told = canvas(f"{short(fitted.target)} against {short(name)}", 3.8, "both"), ""
    if subject.has_truth:
        told = dots(ax, x := subject.numbers(name), _truth(subject), None, subject.rows.weights)
        low, high = np.fmin.reduce(x, initial=low), np.fmax.reduce(x, initial=high)
    line = np.linspace(low, high, 120)
    # Marginalising the powers of many numbers would take too long, so those are held still.
    held = dict(zip(reals, terms.centres, strict=False)) if terms.degree > 1 else {}
    rows = {own: line if own == name else [held.get(own)] * len(line) for own in subject.columns}
    ends = subject.model.predict_interval(rows).T
    ax.fill_between(line, *ends, color=color(0), alpha=0.14, linewidth=0)
    ax.plot(line, subject.model.predict(rows), color=INK, linewidth=1.8)
    ax.set(xlabel=label(name), ylabel=label(fitted.target))
    others = ", when the other predictors are unknown" * (len(subject.columns) > 1)
    others = ", with the other numbers at the middle of their range" if len(held) > 1 else others
    return f"The prediction, and the band that should hold 95% of new rows{others}.{told}"


def coefficients(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    names = subject.among(columns, list(subject.columns), "predictor")
    every = [own for own in effects_of(subject) if own.column in names]
    shown = every[: None if columns else MOST_TERMS]
    ax = canvas(f"Effects on {short(subject.fitted.target)}", 0.26 * len(shown) + 1, "x")
    values, low, high = np.reshape([own.scaled for own in shown], (-1, 3)).T
    ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.hlines(range(len(shown)), low, high, color(0), linewidth=2.5, alpha=0.45)
    ax.plot(values, range(len(shown)), "o", color=color(0), ms=6)
    rows_axis(ax, [label(own.name) for own in shown])
    ax.set_xlabel(f"Change in {label(subject.fitted.target)}")
    told = "The effect of a level, or of one " + (
        "standard deviation" if subject.record else "unit"
    )
    told += " of a number, with the other predictors held still."
    told += " Lines are 95% intervals." * bool(np.isfinite(low).any())
    return told + f" These are the clearest of {len(every):,} terms." * (len(shown) < len(every))


def residuals(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    truth, predicted = _truth(subject), subject.model.predict(subject.rows.source)
    ax = canvas("Residuals", 3.2, "both")
    ax.axhline(0, color=INK, linewidth=0.9)
    told = dots(ax, predicted, truth - predicted, None, subject.rows.weights)
    ax.set(xlabel=f"Predicted {label(subject.fitted.target)}", ylabel="Actual − predicted")
    return f"An even band is good. A curve suggests a missing term, and a fan uneven noise.{told}"


def normal_scores(ax: Any, columns: list[Floats]) -> None:
    """Sorted values against those of a standard normal, with the tails in full."""
    for place, column in enumerate(columns):
        values = np.sort(column[np.isfinite(column)])
        expected = ndtri((np.arange(len(values)) + 0.5) / max(len(values), 1))
        kept = np.unique((50 * expected).round(), return_index=True)[1]
        ax.plot(expected[kept], values[kept], "o", color=color(place), ms=3.5, mew=0, alpha=0.75)
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.9)
    ax.set(xlabel="Expected normal score", ylabel="Observed")
