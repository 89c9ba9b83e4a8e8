"""Mending the cells of encoded rows by trial: each is emptied, filled again and scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, Values, read_only
from softcount.tables.encoding import gaps_in

CELLS_AT_ONCE = 1 << 21


class Surprises(NamedTuple):
    """What the rest of its row suggests for each cell, by group of columns as rows are encoded."""

    expected: Sequence[Values]
    gains: Floats  # (rows, all the groups' columns): in the row's log probability; 0 at a gap


def emptied(values: Values, places: Integers) -> Values:
    """Empty one cell of each row, or none where its place is outside the array."""
    if sparse.issparse(values):
        bags = sparse.csr_array(values.multiply((places != 0)[:, None]))
        bags.eliminate_zeros()
        return bags
    gap = np.nan if values.dtype.kind == "f" else 0
    return read_only(np.where(places[:, None] == np.arange(values.shape[1]), gap, values))


def refilled(incomplete: Values, filled: Values, places: Integers) -> Values:
    """Take one cell of each row from `filled`, so that its other gaps stay. Words have no fill."""
    if sparse.issparse(incomplete):
        return incomplete
    is_taken = places[:, None] == np.arange(incomplete.shape[1])
    cells: Values = np.where(is_taken, filled, incomplete)
    return read_only(cells.astype(incomplete.dtype))


def keep_mended(expected: Values, mended: Values, rows: Integers, places: Integers) -> None:
    """Copy each trial's mended cell, if it lies in this array, to its row of `expected`."""
    if not sparse.issparse(expected):
        trials = np.flatnonzero((places >= 0) & (places < expected.shape[1]))
        expected[rows[trials], places[trials]] = mended[trials, places[trials]]


def width_of(values: Values) -> int:
    """Count the cells in a row. A bag of words is one."""
    return int(gaps_in(values[0:0]).shape[1])


def gains_of(after: Floats, before: Floats) -> Floats:
    """Subtract log probabilities. A row that stays impossible gains nothing."""
    return np.subtract(after, before, out=np.zeros(after.shape), where=after > -np.inf)
