"""How well a model predicts, and the rows that surprise it."""

import re
from collections.abc import Iterator

from softcount.analysis.evaluation import Evaluation
from softcount.report.blocks import Block, Findings, Grid, picture
from softcount.report.context import ReportContext
from softcount.report.wording import capital, fixed, number, percent, several, short, term
from softcount.tables.containers import to_polars


def _performance(found: Evaluation) -> str:
    """As a clause that lacks only the rows."""
    if found.task == "classification":
        counts = found._frames["confusion"].drop("actual").to_numpy().sum(axis=1)
        return (
            f"it is right {percent(found.accuracy, 1)} of the time, against "
            f"{percent(counts.max() / counts.sum(), 1)} for always naming the commonest class"
        )
    if found.task == "regression":
        return (
            f"its typical error (RMSE) is {number(found.rmse)}, and its 95% intervals hold "
            f"{percent(found.coverage, 1)} of the true values"
        )
    return f"its mean log probability is {number(-found.log_loss)} per row"


def tell_performance(subject: ReportContext, findings: Findings) -> None:
    own, test = subject.evaluation, subject.test
    if test:
        rows = several(test.n_rows, "held-out row")
        findings.verdicts.append(f"On {rows} {_performance(test)}.")
    elif own and subject.is_training:
        findings.verdicts.append(
            f"On the rows that it learned from, {_performance(own)}. New rows may be harder."
        )
    elif own:
        findings.verdicts.append(f"On {subject.which_rows} given, {_performance(own)}.")
    if (found := test or own) and found.task == "classification":
        where = "held-out" if test else "training" if subject.is_training else "given"
        findings.figures.append((percent(found.accuracy, 1), f"accuracy on {where} rows"))


def evaluation(subject: ReportContext) -> Iterator[Block]:
    given = "Training rows" if subject.is_training else "Given rows"
    pairs = ("Held-out rows", subject.test), (given, subject.evaluation)
    if not (found := {name: own for name, own in pairs if own}):
        return
    first = next(iter(found.values()))
    names = [name for name in first.metrics if name not in ("interval", "error_rate")]
    shares = "accuracy", "coverage", "calibration_error"
    rows = [
        [title, f"{own.n_rows:,}"]
        + [
            "" if x is None else percent(x, 1) if name in shares else number(x)
            for name in names
            for x in [own.metrics.get(name)]
        ]
        for title, own in found.items()
    ]
    yield Grid("How well it predicts", ["", "Rows", *(capital(term(x)) for x in names)], rows)
    is_half = len(first._frames.get("confusion", ())) < 6
    yield from picture(first, "confusion", is_half=is_half)
    yield from picture(first, "calibration", is_half=is_half)
    yield from picture(first, "predictions")


def unusual(subject: ReportContext) -> Iterator[Block]:
    if subject.data is None or (subject.kind == "regression" and not subject.has_truth):
        return
    data = subject.rows if subject.kind == "density" else subject.data
    y = data.y if subject.kind == "regression" else None
    found = to_polars(subject.model.unusual(data.source, 8, cells=2, y=y, **data.order))
    rows = []
    for (row, score), cells in found.group_by("row", "log_probability", maintain_order=True):
        told = [
            f"{short(name, 32)} = {_value(value)}"
            + (f" (expected {_value(usual)})" if usual else "")
            for name, value, usual in cells.select("column", "value", "expected").rows()
            if name is not None
        ]
        rows.append([f"{data.positions[row] + 1:,}", fixed(score), "; ".join(told)])
    among = f" They are the least likely of {subject.which_rows}." * (data is not subject.data)
    caption = f"Rows count from 1. The expected value is what the rest of the row suggests.{among}"
    headers = ["Row", "Log probability", "Most surprising cells"]
    yield Grid("The least likely rows", headers, rows, caption, (2,))


def _value(text: str) -> str:
    is_long_number = re.fullmatch(r"-?\d+\.\d{3,}|-?\d{4,}\.\d+", text)
    return number(float(text), abs(float(text)) / 100) if is_long_number else short(text, 60)
