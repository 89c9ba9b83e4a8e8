"""Finding the distinct values of columns, and coding cells by them."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from softcount.arrays import Floats, Integers, read_only
from softcount.kernels.encoding import find_levels
from softcount.tables.labels import FIRST_ROWS
from softcount.tables.table import Table

CELLS_AT_ONCE = 1 << 17  # a megabyte of float64, which stays in cache
EXACT = 2.0**53  # whole numbers from here on collide as floats


def rows_at_once(width: int) -> int:
    return max(CELLS_AT_ONCE // max(width, 1), 512)


class Finder:
    """Looks numbers up in each column's ascending levels."""

    def __init__(self, levels: Sequence[Floats]) -> None:
        self.levels = np.concatenate(levels)
        self.bounds = np.cumsum([0, *map(len, levels)])

    def __call__(self, values: Floats) -> tuple[Integers, int]:
        """Give each cell 1 + its place among all levels, 0 if empty or -1 if new; count those."""
        found = np.empty(values.shape, np.int32)
        return found, find_levels(read_only(values), self.levels, self.bounds, found)


def distinct_numbers(table: Table, most: Mapping[str, int]) -> dict[str, Floats | None]:
    """Find each column's ascending distinct values, or None once it has more than `most`."""
    quick = {name: _few_whole(table, name) for name in most}
    whole = {name: levels for name, levels in quick.items() if levels is not None}
    known = {name: np.empty(0) for name in most if name not in whole}
    start, size = 0, 256
    stale = True  # whether the levels have changed since the finder was made
    while known and start < table.n_rows:
        if stale:
            names = list(known)
            numbers = table.numbers(names)
            finder = Finder(list(known.values()))
        values = numbers[slice(start, min(start + size, table.n_rows))]
        found, strangers = finder(values)
        stale = bool(strangers)
        if stale:
            for place in np.flatnonzero((found < 0).any(axis=0)):
                name = names[place]
                known[name] = np.union1d(known[name], values[found[:, place] < 0, place])
                if len(known[name]) > most[name]:
                    del known[name]
        start += size
        size = max(min(4 * size, rows_at_once(len(known))), len(finder.levels) // len(names))
    known |= {name: levels for name, levels in whole.items() if len(levels) <= most[name]}
    return {name: known.get(name) for name in most}


def _few_whole(table: Table, name: str) -> Floats | None:
    """Find a long Polars column's whole numbers, if its first rows have every one in range."""
    if table.library != "polars" or table.rows is not None or table.n_rows < CELLS_AT_ONCE:
        return None
    cells = table.cells(name)
    if not cells.dtype.is_integer():
        return None
    first = cells[:FIRST_ROWS].drop_nulls().unique()
    if not len(first) or len(first) <= cells.max() - cells.min():
        return None
    return np.unique(first.cast(pl.Float64).to_numpy())
