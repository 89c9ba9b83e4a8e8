"""What every format gives: named cells, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import polars as pl

from softcount.tables.reading.forms import BLANKS, Tally
from softcount.tables.reading.header import Header
from softcount.tables.reading.origins import Origin


class CellBatch(NamedTuple):
    cells: pl.DataFrame  # text, but for Parquet and for columns parsed ahead as plain numbers
    skipped: int = 0  # rows with every cell empty


@dataclass(frozen=True)
class FileLayout:
    """Where the table lies in a file."""

    origin: Origin
    format: str
    header: Header
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    remarks: tuple[str, ...] = field(default=(), compare=False)
    pointed: frozenset[str] = frozenset()  # columns in which 1.234 is stored as a number


class CellSource(Protocol):
    @property
    def layout(self) -> FileLayout: ...

    def first_rows(self) -> dict[str, Sequence[str]]:
        """Give some cells of each column, if parsing numbers ahead would pay."""

    def size(self) -> int:
        """Estimate how many bytes the cells take."""

    def readers(self, size: int, plain: Mapping[str, Tally]) -> list[Callable[[], CellBatch]]:
        """Give `batches` as calls that can be made apart."""

    def batches(self, size: int | None, plain: Mapping[str, Tally]) -> Iterator[CellBatch]:
        """Yield all rows, about `size` bytes at a time, in at least one batch.

        `plain` has the columns that may come as numbers, with the tallies of their first rows.
        """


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


def without_empty_rows(cells: pl.DataFrame, keep: bool) -> CellBatch:
    """In a table of one column, an empty row is the only way to write a gap."""
    if keep or cells.width == 1:
        return CellBatch(cells)
    is_empty = empty_rows(cells)
    if not is_empty.any():
        return CellBatch(cells)
    return CellBatch(cells.filter(~is_empty), int(is_empty.sum()))
