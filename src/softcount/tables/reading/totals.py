"""Spreadsheets leave a row of totals below a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from softcount.errors import SoftcountError, listing, notice

LABEL = re.compile(
    r"(?i)(grand |sub)?totals?|sum|summe|gesamt|totale?|totaal|average|mean|итого|合计"
)
LAST_ROWS = 4  # means and notes may follow the totals
ROUNDING = 2e-3


def watched(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the batches, and then give a notice or an error if a last row looks like totals."""
    sums: dict[str, float] = {}
    filled: Counter[str] = Counter()
    last = pl.DataFrame()
    for batch in batches:
        for series in batch:
            if series.dtype.is_numeric():
                sums[series.name] = sums.get(series.name, 0) + float(series.sum())
                filled[series.name] += series.count()
        last = pl.concat([last, batch.tail(50)]).tail(50) if last.width else batch.tail(50)
        yield batch
    cells = {series.name: series.to_list() for series in last}
    doubt = ""
    for footer in range(1, min(LAST_ROWS, len(last) - 2) + 1):
        row = {name: column[-footer] for name, column in cells.items()}
        sums = {name: total - (row[name] or 0) for name, total in sums.items()}
        labels = [
            cell
            for name, cell in row.items()
            if isinstance(cell, str) and LABEL.fullmatch(cell.rstrip(":"))
            if cells[name].count(cell) == 1
        ]
        totals = [
            name
            for name, above in sums.items()
            if row[name] and math.isclose(above, row[name], rel_tol=ROUNDING)
            # A few amounts, or ones of both signs, often add up by chance.
            if labels or (filled[name] > 4 + footer and _are_amounts(cells[name]))
        ]
        which = "The last row" if footer == 1 else f"Row {footer} from the end"
        signs = [f"says {label!r}" for label in labels[:1]]
        if totals:
            signs.append(f"holds the sum of the rows above it in {listing(totals, 3)}")
        remedy = f"If it is a row of totals, give --footer {footer}; if it is data, --footer 0."
        if labels and totals:
            raise SoftcountError(f"{which} {' and '.join(signs)}. {remedy}")
        if signs:
            doubt = f"{which} {signs[0]}, but is taken as data. {remedy}"
    if doubt:
        notice(doubt)


def _are_amounts(cells: list[float | None]) -> bool:
    amounts = [cell for cell in cells if cell]
    return len(amounts) > 5 and min(amounts) > 0
