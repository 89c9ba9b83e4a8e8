"""A data file on its way through a command: read once, and written back with the results."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from softcount.errors import inert, unknown
from softcount.learning.progress import progress_bar
from softcount.models.fit import Fit
from softcount.tables import writing
from softcount.tables.columns import respelled
from softcount.tables.parts.methods import streamed
from softcount.tables.parts.pieces import is_in_parts
from softcount.tables.reading import File
from softcount.tables.reading.plan import frame_of
from softcount.tables.writing_parts import write_parts, write_text


class Sheet:
    """From CSV to CSV, every cell that is not filled in keeps its exact text.

    Models take `X`, and not the bare `values`, so that its labels can meet their levels.
    """

    def __init__(self, file: File, output: Path | None, part: Any = None) -> None:
        self.file, self.values, self.output = file, file.values, output
        self.X = file if part is None else part

    @cached_property
    def kept(self) -> pl.DataFrame:
        """The cells as they will be written back."""
        if not writing.is_delimited(self.output):
            return self.values
        # Results have decimal points, and a table with both marks would be misread.
        return frame_of(
            values if plan.decimal == "," and values.dtype.is_numeric() else text
            for plan, values, text in zip(
                self.file.plan().columns, self.values, self.file.text, strict=True
            )
        )

    def beside(self, results: Mapping[str, Any], keep: list[str] | None) -> pl.DataFrame:
        """Add results to the columns to `keep`, which by default are all."""
        names = respelled(keep, self.kept.columns) if keep else self.kept.columns
        present = set(self.kept.columns)
        for name in names:
            if name not in present:
                raise unknown("column", name, self.kept.columns)
        return add_columns(frame_of(map(self.kept.get_column, names)), results)

    def filled(self, imputed: pl.DataFrame) -> pl.DataFrame:
        """Take from the imputed table the cells that were empty."""
        if self.kept is self.values:
            return imputed
        columns = []
        plans = self.file.plan().columns
        for plan, text, old, new in zip(plans, self.kept, self.values, imputed, strict=True):
            if text.dtype == pl.String:
                # A bare number among percentages would not be read back as one of them.
                fills = new.cast(pl.String) + ("%" if plan.unit == "%" else "")
                new = fills.zip_with(old.is_null() & new.is_not_null(), text)
            columns.append(new.alias(text.name))
        return frame_of(columns)


Work = Callable[[Sheet], pl.DataFrame]


def results_of(
    works: Sequence[Work], fit: Fit, file: File, output: Path | None, stage: str
) -> pl.DataFrame | Iterator[pl.DataFrame]:
    """Give the rows that each work makes of the file: together, or if it is large in parts."""

    def on_part(work: Work, part: Any) -> pl.DataFrame:
        return work(Sheet(part.file, output, part))

    def in_parts() -> Iterator[pl.DataFrame]:
        done = 0
        with progress_bar(output is not None, stage) as report:
            for work in works:
                for frame in streamed(file, partial(on_part, work), fit.timeline, fit.resources):
                    yield frame
                    done += len(frame)
                    if report:
                        report("Rows done:", done, None)

    if is_in_parts(file, fit.resources):
        return in_parts()
    with progress_bar(True, stage):
        sheet = Sheet(file, output)
        return pl.concat(work(sheet) for work in works)


def add_columns(frame: pl.DataFrame, results: Mapping[str, Any]) -> pl.DataFrame:
    """Add results to a table. One whose name is taken gains underscores."""
    columns = {series.name: series for series in frame}
    for name, cells in results.items():
        while name in columns:
            name += "_"
        columns[name] = cells
    return pl.DataFrame(columns)


def emit(table: pl.DataFrame | Iterable[pl.DataFrame], output: Path | None) -> None:
    """Write a table, or its parts as they come, to a file or to standard output."""
    if not output or str(output) == "-":
        frames = [table] if isinstance(table, pl.DataFrame) else table
        write_text(
            frames, lambda text: sys.stdout.write(inert(text) if sys.stdout.isatty() else text)
        )
    elif isinstance(table, pl.DataFrame):
        writing.write(table, output)
    else:
        write_parts(table, output)
