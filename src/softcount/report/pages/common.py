"""The account of the data, and estimates with their intervals, for every model."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from softcount.families.roles import Conditioned, Response
from softcount.report.blocks import Block, Cell, Grid, Prose
from softcount.report.context import ReportContext
from softcount.report.wording import joined, percent, several, short
from softcount.tables.columns import Column

MOST_LINES = 500


def account(subject: ReportContext) -> tuple[int, float, dict[str, int]] | None:
    """The rows of the fit, their weight, and each column's empty cells."""
    if subject.kind == "density":
        points = subject.fitted.model.points
        gaps = dict(zip(subject.columns, np.isnan(points.values).sum(axis=0).tolist(), strict=True))
        return len(points.values), points.weight, gaps
    record = subject.record
    return record and (record.n_rows, record.weight, dict(record.empty_cells))


def data(subject: ReportContext) -> Iterator[Block]:
    columns, hidden = subject.fitted.columns, subject.hidden
    n_rows, weight, gaps = account(subject) or (0, 0.0, {})
    gaps = {name: count for name, count in gaps.items() if name not in hidden}
    counts = Counter(c.kind for c in subject.columns.values() if c.name not in hidden)
    kinds = joined(f"{n:,} {kind}" if len(counts) > 1 else kind for kind, n in counts.items())
    used = f"{several(counts.total(), 'column')} ({kinds})"
    told = f"The model covers {used}. It was written from parameters, and has no record of a fit."
    if n_rows:
        told = f"The model learned from {several(n_rows, 'row')} and {used}."
        if weight != n_rows:
            shown = "a target" if subject.kind == "regression" else "anything"
            told += f" The rows that show {shown} have a total weight of {weight:,.10g}."
        if empty := sum(gaps.values()):
            told += (
                f" Of the cells, {empty:,} ({percent(empty / n_rows / len(gaps), 1)}) "
                f"{'is' if empty == 1 else 'are'} empty. No row was dropped or filled in: each "
                "counts for what it shows."
            )
        else:
            told += " No cell is empty."
    if timeline := getattr(subject.fitted, "timeline", None):
        told += f" Sequences are named by {short(timeline.sequence)}." * bool(timeline.sequence)
        told += f" Rows are ordered by {short(timeline.time)}." * bool(timeline.time)
    if ignored := [short(column.name) for column in columns if column.kind == "ignore"]:
        told += f" The model ignores {joined(ignored)}."
    yield Prose(told)
    if subject.data and subject.record and not subject.is_training:
        yield Prose(
            f"Pictures and checks use the {several(len(subject.data), 'row')} given here, "
            "which differ from those of the fit in their cells, labels or weights."
        )
    if subject.kind == "regression":
        columns = (Response(subject.fitted.target, "real"), *columns)
    rows = []
    for column in sorted(columns, key=lambda own: own.kind != "ignore")[:MOST_LINES]:
        empty = gaps.get(column.name, 0)
        share = f"{empty:,} ({percent(empty / n_rows, 1)})" if empty else "–"
        kind = "hidden" if column.name in hidden else column.kind.name.replace("ignore", "ignored")
        rows.append([short(column.name), kind, _details(column), share])
    caption = f"The first {MOST_LINES} columns are listed." * (len(columns) > MOST_LINES)
    yield Grid("", ["Column", "Kind", "Details", "Empty"], rows, caption, (0, 1, 2), fold=15)


def _details(column: Column) -> str:
    told = [column.reason] if column.reason else ["constant"] * column.constant
    if isinstance(column, Response | Conditioned):
        is_covariate = isinstance(column, Conditioned) and column.is_covariate
        role = "covariate" if is_covariate else "predictor"
        told.append("response" if isinstance(column, Response) else role)
    if column.switch:
        told.append(f"on above {column.switch.threshold:g}")
    elif column.kind == "category":
        told.append(joined((short(level, 24) for level in column.levels), 5))
    elif column.kind == "text":
        told.append(several(len(column.levels), "word"))
    return "; ".join(told)


def intervals_note(subject: ReportContext) -> str:
    if errors := getattr(subject.model, "uncertainty_", None):
        source = {"simulation": "simulated tables"}.get(
            errors.method, f"resamples of {errors.method}"
        )
        told = f"Small figures are {errors.interval:.0%} intervals from "
        told += f"{len(errors.draws):,} {source}."
        edge = " † marks an estimate on the boundary, whose interval is too narrow."
        return told + edge * bool(errors._frame["boundary"].any())
    if subject.has_intervals:
        return "Small figures are 95% credible intervals."
    told = "For intervals, ask for refits (--bootstrap on the command line)."
    return told * bool(subject.record and subject.is_thorough)


def estimate(subject: ReportContext, key: Any, at: Any, text: Any, tint: float = 0.0) -> Cell:
    """A parameter as `text` writes it, over its interval. `at` is its state and slot."""
    value, low, high, is_bound = (own[at] for own in subject.estimates[key])
    note = f"{text(low).rstrip('%')} to {text(high)}" if math.isfinite(low + high) else ""
    return Cell(text(value) + "†" * bool(is_bound), note if text(low) != text(high) else "", tint)
