"""Rows out of a table and into another. They keep their names, and how a file spelled them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Integers
from softcount.tables.reading.excerpt import Excerpt
from softcount.tables.table import Table


def taken(table: Table, rows: Integers) -> Table:
    """Copy these rows into a table of their own."""
    origin = table.row_names.numbers(rows)
    rows = table.source_rows(rows)
    if isinstance(table.file, Excerpt):
        data: Any = Excerpt(table.file.cells[rows], table.file)
    elif table.library == "pandas":
        data = table.frame.iloc[rows]
    elif table.library:
        data = table.frame[rows]
    else:
        data = table.matrix[rows]
    return Table(data, origin).with_places(table.places)


def stacked(tables: Sequence[Table]) -> Table:
    """Put tables that were `taken` one below another."""
    first = tables[0]
    data: list[Any] = [table.file or table.original for table in tables]
    whole = Excerpt.stacked(data) if first.file else joined(data)
    origin = np.concatenate([table.row_names.numbers(np.arange(table.n_rows)) for table in tables])
    return Table(whole, origin).with_places(first.places)


def joined(pieces: Sequence[Any]) -> Any:
    """Put arrays, or Polars or pandas tables, or tuples of these, one below another."""
    first = pieces[0]
    if isinstance(first, tuple):
        return tuple(map(joined, zip(*pieces, strict=True)))
    if isinstance(first, pl.DataFrame):
        return pl.concat(pieces, how="vertical_relaxed")
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    import pandas

    whole = pandas.concat([piece for piece in pieces if len(piece)] or [first])
    # Categoricals stay such, though their categories differ.
    types = first.dtypes.items() if first.ndim == 2 else ()
    coded = [name for name, dtype in types if str(dtype) == "category"]
    return whole.astype(dict.fromkeys(coded, "category")) if coded else whole
