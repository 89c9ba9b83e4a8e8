"""A data file: one pass over its rows decides a plan, which then reads any batch of them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TypeVar

import polars as pl

from softcount.errors import SoftcountError, counted, listing, notice
from softcount.tables.columns import renamed
from softcount.tables.reading import stored
from softcount.tables.reading.deciding import decide
from softcount.tables.reading.delimited import Delimited
from softcount.tables.reading.forms import (
    Tally,
    marked_numbers,
    numeric_markers,
    plain_tally,
    tally,
)
from softcount.tables.reading.options import Options
from softcount.tables.reading.origins import Origin, origins
from softcount.tables.reading.plan import Plan, frame_of
from softcount.tables.reading.sources import CellBatch, CellSource
from softcount.tables.reading.totals import watched
from softcount.threads import Threads

OPENERS: dict[str, Callable[[Origin, Options], CellSource]] = {
    "CSV": Delimited,
    "Excel": stored.excel,
    "JSON": stored.json_lines,
    "Parquet": stored.parquet,
}
BATCH_BYTES = 1 << 25
Kept = TypeVar("Kept", bound=Iterable[CellBatch])


def _by_column(work: Callable[[pl.Series], Tally], cells: pl.DataFrame) -> dict[str, Tally]:
    with Threads(pl.thread_pool_size()) as threads:
        return dict(zip(cells.columns, threads.map(work, cells.get_columns()), strict=True))


class File(os.PathLike[str]):
    """A path or glob with the options for reading it. A model takes it as X.

    `expected` are the names that a model will ask for, which the file may have in another case.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: Options | None = None,
        expected: Sequence[str] = (),
    ) -> None:
        self.path = os.fspath(path)
        self.options = options or Options()
        self.expected = expected
        self.scheduler: str | None = None  # the address of a cluster whose workers are to read it
        self._plan: Plan | None = None

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    @cached_property
    def sources(self) -> list[CellSource]:
        sources = [OPENERS[origin.format()](origin, self.options) for origin in origins(self.path)]
        first = sources[0].layout
        for layout in (source.layout for source in sources):
            if self.options.sheet is not None and layout.sheet is None:
                raise SoftcountError(f"--sheet is for workbooks, and {layout.origin} is none.")
            if (layout.format == "Parquet") != (first.format == "Parquet"):
                raise SoftcountError(f"{layout.origin} and {first.origin} differ in format.")
            odd = sorted(set(layout.header.names) ^ set(first.header.names))
            if odd:
                raise SoftcountError(
                    f"{layout.origin} and {first.origin} differ in the columns {listing(odd)}."
                )
        return sources

    @property
    def _is_stored(self) -> bool:
        return self.sources[0].layout.format == "Parquet"

    @cached_property
    def _markers(self) -> tuple[str, ...]:
        options = self.options
        return options.given_markers if self._is_stored else options.all_markers

    # Deciding

    def plan(self, size: int | None = BATCH_BYTES) -> Plan:
        """Decide the plan once, from every row, with about `size` bytes of the file in memory."""
        return self._plan or self._decided(self._cells(size, self._plain))

    @cached_property
    def _plain(self) -> dict[str, Tally]:
        """Columns whose first rows are plain numbers, of which no further one changes the plan."""
        first = self.sources[0].first_rows()
        given = self.options.given_markers
        odd = [marker for marker in given if marker not in numeric_markers(given)]
        if pl.Series(odd, dtype=pl.String).cast(pl.Float64, strict=False).count():
            return {}  # a marker such as 00 must not mark 0
        plain = {}
        for name, cells in first.items():
            found = plain_tally(cells, self._markers)
            if found and not ("1.5" in found.forms and self.options.decimal == ","):
                plain[name] = found
        return plain

    def _cells(self, size: int | None, plain: dict[str, Tally]) -> Iterator[CellBatch]:
        for source in self.sources:
            yield from source.batches(size, plain)

    def _tally(self, cells: pl.Series) -> Tally:
        if self._is_stored:
            is_asked = self._markers or self.options.spellings == "join"
            is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
            if is_asked and is_text:
                return tally(cells.cast(pl.String), self._markers)
            markers = self._markers if cells.dtype.is_numeric() else ()
            return Tally(markers=marked_numbers(cells, markers))
        if cells.dtype == pl.String:
            return tally(cells, self._markers)
        return self._plain[cells.name] + Tally(markers=marked_numbers(cells, self._markers))

    def _decided(self, batches: Iterable[CellBatch]) -> Plan:
        layouts = [source.layout for source in self.sources]
        header = layouts[0].header
        skipped = 0
        tallies = dict.fromkeys(header.names, Tally())
        is_asked = self._markers or self.options.spellings
        # Parquet says its types, so its rows decide nothing unless the user asks.
        for batch in islice(batches, 1 if self._is_stored and not is_asked else None):
            skipped += batch.skipped
            for name, found in _by_column(self._tally, batch.cells).items():
                tallies[name] += found
        for name in {name for layout in layouts for name in layout.pointed}:
            example = tallies[name].forms.get("1.234")
            if example:
                tallies[name] += Tally({"1.5": example})
        for name in header.unnamed:
            if not (tallies[name].forms or tallies[name].markers):
                del tallies[name]
        columns, remarks = decide(tallies, self.options, layouts[0].separator, self._is_stored)
        if skipped:
            remarks.append(
                f"Skipped {counted(skipped, 'row')} with every cell empty. To keep them, as steps "
                "of a sequence for example, give --keep-empty-rows."
            )
        above = [
            remark for layout in layouts for remark in (*layout.remarks, *layout.header.remarks)
        ]
        self._plan = Plan(columns, (*above, *remarks))
        for remark in self._plan.remarks:
            notice(remark)
        return self._plan

    # Applying

    def batches(self, size: int | None = BATCH_BYTES) -> Iterator[pl.DataFrame]:
        """Yield the rows of `values`, from about `size` bytes of the file at a time."""
        plan = self.plan(size)
        return self._applied(plan, self._cells(size, self._still_plain(plan)))

    def _still_plain(self, plan: Plan) -> dict[str, Tally]:
        numeric = {column.name for column in plan.columns if column.takes_numbers}
        return {name: found for name, found in self._plain.items() if name in numeric}

    def _applied(self, plan: Plan, batches: Iterable[CellBatch]) -> Iterator[pl.DataFrame]:
        values = (plan.apply(batch.cells) for batch in batches)
        is_trusted = self.options.footer is not None or self._is_stored
        return values if is_trusted else watched(values)

    @cached_property
    def size(self) -> int:
        """About how many bytes its cells take."""
        return sum(source.size() for source in self.sources)

    def parsed(self, size: int, keep: Callable[[Iterable[CellBatch]], Kept]) -> Kept:
        """Give batches of cells for `plan().apply`. `keep` stores them, to parse only once."""
        batches = keep(self._cells(size, self._plain))
        plan = self._plan or self._decided(batches)
        plain = self._still_plain(plan)
        if self._plain.keys() - plain.keys():
            batches = keep(self._cells(size, plain))
        if not self._is_stored:
            deque(self._applied(plan, batches), maxlen=0)  # which watches for a row of totals
        return batches

    def texts(self, size: int) -> Iterator[pl.DataFrame]:
        """Yield the rows of `text`, from about `size` bytes of the file at a time."""
        plan = self.plan(size)
        pending: list[CellBatch] = []

        def noted(batch: CellBatch) -> CellBatch:
            pending.append(batch)
            return batch

        # The plan is applied only to watch for a row of totals.
        return (pending.pop().cells for _ in self._applied(plan, map(noted, self._cells(size, {}))))

    def readers(self, size: int) -> list[Callable[[], CellBatch]]:
        """List calls that each read a batch for `plan().apply`, wherever the files are seen."""
        plain = self._still_plain(self.plan(size))
        return [reader for source in self.sources for reader in source.readers(size, plain)]

    @cached_property
    def values(self) -> pl.DataFrame:
        batches = list(self._cells(None, self._plain))
        plan = self._plan or self._decided(batches)
        spoilt = self._plain.keys() - self._still_plain(plan).keys()
        types = (batch.cells.get_column(name).dtype for batch in batches for name in spoilt)
        if any(dtype != pl.String for dtype in types):  # then the text must be parsed anew
            return self.joined(self.batches(None))
        return self.joined(self._applied(plan, batches))

    @cached_property
    def text(self) -> pl.DataFrame:
        """The cells of `values` as the file has them."""
        names = [column.name for column in self.plan().columns]
        batches = self._cells(None, {})
        return self.joined(frame_of(map(batch.cells.get_column, names)) for batch in batches)

    def joined(self, frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """Put batches of this file one below another."""
        every = list(frames)
        try:
            return every[0] if len(every) == 1 else pl.concat(every, how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise SoftcountError(f"The files of {self} differ in their columns' types.") from error

    @property
    def names(self) -> list[str]:
        """The columns' names, in the letter case that is expected."""
        return renamed(self.values.columns, self.expected)
