"""What every format gives: named cells, a batch of rows at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from softcount.tables.reading.forms import BLANKS, Tally
from softcount.tables.reading.header import Header
from softcount.tables.reading.options import Options
from softcount.tables.reading.origins import Origin


class Request(NamedTuple):
    """What is known of a file before it is opened."""

    options: Options
    former: Options  # how a model's own table was read, which settles what this file leaves open
    expected: Sequence[str]  # the names that the model will ask for


class CellBatch(NamedTuple):
    cells: pl.DataFrame  # text, unless the file stores types or numbers were parsed ahead
    n_empty: int = 0  # rows that were left out for having every cell empty
    left_out: Sequence[int] = ()  # those, blank lines and skipped rows, by place in the batch


@dataclass(eq=False)
class Source:
    """The table in one file. A library has loaded its `cells`, or can scan them."""

    origin: Origin
    header: Header
    cells: pl.LazyFrame = field(default_factory=pl.LazyFrame)
    is_typed: bool = False  # whether the file says what its cells are
    format: str = ""
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    remarks: Sequence[str] = ()
    known: Mapping[str, Tally] = field(default_factory=dict)  # what the cells' text does not show
    n_empty: int = 0
    left_out: Sequence[int] = ()

    @cached_property
    def _n_rows(self) -> int:
        with self.origin.opened():  # for its errors
            return int(self.cells.select(pl.len()).collect().item())

    def size(self) -> int:
        """Estimate the cells' bytes. Texts are longer than numbers, which the file's size shows."""
        return max(8 * len(self.header.names) * self._n_rows, 2 * self.origin.size())

    def batches(self, size: int | None, ahead: bool) -> Iterator[CellBatch]:
        """Yield all rows, about `size` bytes at a time. Numbers may be parsed `ahead`."""
        return (read() for read in (self.readers(size, ahead) if size else [self._slice]))

    def readers(self, size: int, ahead: bool) -> list[Callable[[], CellBatch]]:
        """Give `batches` as calls that can be made apart."""
        total = max(self._n_rows, 1)
        rows = math.ceil(total / math.ceil(self.size() / size))
        return [partial(self._slice, start, rows) for start in range(0, total, rows)]

    def _slice(self, start: int = 0, rows: int | None = None) -> CellBatch:
        with self.origin.opened():
            cells = self.cells.slice(start, rows).collect()
        return CellBatch(cells) if start else CellBatch(cells, self.n_empty, self.left_out)


def empty_rows(cells: pl.DataFrame) -> pl.Series:
    """Mark the rows that hold nothing but blanks."""
    is_empty = pl.repeat(True, len(cells), eager=True)
    for series in sorted(cells, key=lambda series: series.dtype == pl.String):
        column = series.alias("cell")
        if column.dtype == pl.String:
            is_empty &= (column.str.strip_chars(BLANKS) == "").fill_null(True)
        else:
            is_empty &= column.is_null()
        if not is_empty.any():
            break
    return is_empty


def data_rows(cells: pl.DataFrame, keep_empty: bool, skipped: Iterable[int] = ()) -> CellBatch:
    """Leave out rows. In a table of one column, an empty row is the only way to write a gap."""
    empty = [] if keep_empty or cells.width == 1 else empty_rows(cells).arg_true().to_list()
    skipped = {row for row in skipped if row < len(cells)}
    left_out = sorted(skipped.union(empty))
    if left_out:
        cells = cells.filter(pl.repeat(True, len(cells), eager=True).scatter(left_out, False))
    return CellBatch(cells, len(left_out) - len(skipped), left_out)
