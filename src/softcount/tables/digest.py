"""A few rows that stand for a table in parts, when the columns' kinds are decided."""

from functools import partial

import numpy as np
import polars as pl

from softcount.arrays import Flags
from softcount.tables.table import Table

SAMPLED_ROWS, SAMPLED_CELLS = 20_000, 1 << 21
SURE_LEVELS = 30  # a column with no more values than this has them all among its witnesses
SKETCH = 1 << 17  # hashes, beyond which distinct values are estimated
FIRST = 512  # rows, which mostly show at once that a column has more


def sampled(n_rows: int, n_in_all: int, width: int) -> Flags:
    """Mark a part's rows of the sample, evenly spread. A small table is its own sample."""
    sample_size = max(min(SAMPLED_ROWS, SAMPLED_CELLS // width), 100)
    fraction = min(sample_size / n_in_all, 1)
    return np.asarray(np.diff(np.ceil(np.arange(n_rows + 1) * fraction)) > 0)


def witnesses(table: Table) -> Flags:
    """Mark the rows where a column first has each of its first values, or its extremes."""
    is_witness = np.zeros(table.n_rows, bool)
    most = SURE_LEVELS + 3  # null and NaN are no levels
    for name in table.places:
        if table.is_numeric(name):
            cells = pl.Series(table.cells(name))
            cells = cells if table.rows is None else cells.gather(table.rows)
            extremes = cells.arg_min(), cells.arg_max()
            is_witness[[row for row in extremes if row is not None]] = True
        else:
            cells = pl.Series(table.labels(name).codes)
        firsts = cells[:FIRST].arg_unique()
        if len(firsts) < most:
            firsts = cells.arg_unique()
        is_witness[firsts[:most].to_numpy()] = True
    return is_witness


def extent(table: Table, name: str) -> tuple[int, int]:
    """Count a column's distinct labels and observed cells, in all that a digest stands for.

    Many labels are estimated from their least hashes (k minimum values), to about 0.3%.
    """
    sketch, n_observed = table.all_parts().total(partial(_sketch, name), _joined_sketches)
    if len(sketch) < SKETCH:
        return len(sketch), n_observed
    if sketch["cells"].max() == 1:
        return n_observed, n_observed
    return min(int(SKETCH * 2.0**64 / sketch["hash"][-1]), n_observed - 1), n_observed


def _sketch(name: str, table: Table) -> tuple[pl.DataFrame, int]:
    codes, values = table.labels(name)
    cells = np.bincount(codes, minlength=len(values) + 1)[1:]
    hashes = pl.DataFrame({"hash": values.cast(pl.String).hash(), "cells": cells})
    return hashes.sort("hash").head(SKETCH), int(cells.sum())


def _joined_sketches(*sketches: tuple[pl.DataFrame, int]) -> tuple[pl.DataFrame, int]:
    hashes, counts = zip(*sketches, strict=True)
    return pl.concat(hashes).group_by("hash").sum().sort("hash").head(SKETCH), sum(counts)
