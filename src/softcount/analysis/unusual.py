"""The least likely rows, and the cells that make them so."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from softcount.analysis.dataset import Dataset
from softcount.arrays import Floats, Integers
from softcount.errors import kept_notices
from softcount.models.fit import Fit
from softcount.tables.columns import as_label, is_gap, used
from softcount.tables.table import Table

SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        "log_probability": pl.Float64,
        "column": pl.String,
        "value": pl.String,
        "expected": pl.String,
        "surprise": pl.Float64,
    }
)
LEAST_SURPRISE = 1e-9  # anything less is rounding


class Surprise(NamedTuple):
    """The log probability that a row would gain with the expected value in one cell."""

    column: str
    value: str | None
    expected: str | None
    gain: float


def unusual_rows(fit: Fit, data: Dataset, n_rows: int, n_cells: int) -> pl.DataFrame:
    """List the least likely rows, with a line for each of their most surprising cells."""
    ranker, judge_of = fit.outlier_fits(data.X, lengths=data.lengths)
    responses = data.y if data.task == "regression" else None
    scores = ranker.score_samples(data.X, labels=responses, lengths=data.lengths)
    lines: list[tuple[Any, ...]] = []
    for position in _least_likely(scores, data.sequences)[:n_rows]:
        row, judge = data.take(np.array([position])), judge_of(position)
        with kept_notices():
            if data.task == "regression":
                surprises = [_response_surprise(judge, row, scores[position])]
            else:
                surprises = _cell_surprises(judge, row)
        surprises = [surprise for surprise in surprises if surprise.gain > LEAST_SURPRISE]
        surprises.sort(key=lambda surprise: -surprise.gain)
        head = int(data.positions[position]), float(scores[position])
        lines += [(*head, *surprise) for surprise in surprises[:n_cells]]
        if not surprises:
            lines.append((*head, None, None, None, None))
    return pl.DataFrame(lines, SCHEMA, orient="row")


def _least_likely(scores: Floats, sequences: Integers | None) -> Integers:
    """Rank the rows, leaving out those that follow an impossible one in its sequence."""
    is_judged = np.ones(len(scores), bool)
    if sequences is not None:
        is_judged[1:] = ~np.isinf(scores[:-1]) | (np.diff(sequences) > 0)
    return np.flatnonzero(is_judged)[np.argsort(scores[is_judged], kind="stable")]


def _response_surprise(fit: Fit, row: Dataset, score: float) -> Surprise:
    assert row.y is not None
    expected = fit.predictions(row.X)["prediction"]
    gain = fit.score_samples(row.X, labels=expected)[0] - score
    return Surprise(row.y.name or "y", _text(row.y[0]), _text(expected[0]), float(gain))


def _cell_surprises(fit: Fit, row: Dataset) -> list[Surprise]:
    """Empty each observed cell of one row in turn, impute it, and score the row again."""
    table = Table(row.X)
    if table.is_sparse or any(column.is_matrix for column in fit.columns):
        return []
    cells = _cells_by_name(fit, table)
    conditioned = {column.name for column in fit.columns if column.is_conditioned}
    observed = [name for name, cell in cells.items() if len(cell) and name not in conditioned]
    # The first variant is the row as it is, and each later one lacks one cell.
    n_variants, emptied_in = len(observed) + 1, {name: at for at, name in enumerate(observed, 1)}
    variants = pl.DataFrame(
        {name: _repeated(cell, n_variants, emptied_in.get(name)) for name, cell in cells.items()}
    )
    lengths = None if row.sequences is None else np.ones(n_variants, np.intp)
    imputed = fit.impute(variants, lengths=lengths)
    mended = pl.DataFrame(  # the row's own gaps stay gaps
        {name: imputed[name] if name in emptied_in else variants[name] for name in cells}
    )
    scores = fit.score_samples(mended, lengths=lengths)
    gains = np.subtract(scores, scores[0], out=np.zeros(n_variants), where=scores > -np.inf)
    return [
        Surprise(name, _text(cells[name][0]), _text(mended[name][variant]), float(gains[variant]))
        for name, variant in emptied_in.items()
    ]


def _cells_by_name(fit: Fit, table: Table) -> dict[str, pl.Series]:
    """Give the modelled cells of a table of one row. A gap is a series with no value."""
    names = [column.name for column in fit.columns]
    modelled = [column.name for column in used(fit.columns)]
    if table.library is None or table.places.keys().isdisjoint(names):  # they go by position
        in_order = names if table.width == len(names) else modelled
        table = table.with_places(dict(zip(in_order, range(table.width), strict=False)))
    wanted = set(modelled)
    return {name: _cell(table, name) for name in table.places if name in wanted}


def _cell(table: Table, name: str) -> pl.Series:
    if not table.is_numeric(name):
        return table.labels(name).values
    cell = pl.Series(table.cells(name))
    return cell.clear() if is_gap(cell[0]) else cell


def _repeated(cell: pl.Series, count: int, gap: int | None) -> pl.Series:
    """Repeat a cell, with a null at the position `gap`."""
    choices = np.zeros(count, np.intp)
    if gap is not None:
        choices[gap] = 1
    return cell.extend_constant(None, 1).gather(choices)


def _text(value: object) -> str | None:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.7g}"
    return None if value is None else str(as_label(value))
