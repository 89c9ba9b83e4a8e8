"""The DATA argument, and the options that say how to read it."""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import typer

from softcount.cli.options import option
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.models.fit import Fit
    from softcount.tables.reading import File, Options


@dataclass(frozen=True)
class Data:
    path: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A text table, or an Excel, JSON, Parquet, Feather, SPSS, Stata, SAS or ARFF "
            "file; a glob or a folder; or - for standard input.",
        ),
    ]
    sheet: Annotated[str | None, option("NAME", "A workbook's sheet, or its number.")] = None
    encoding: Annotated[str | None, option("NAME", "The text's encoding, as cp1252.")] = None
    separator: Annotated[str | None, option("MARK", "Between cells, as ';' or tab.")] = None
    decimal: Annotated[str | None, option(".|,", "The decimal mark.")] = None
    header: Annotated[
        str | None, option("ROWS", "The row of names, or several as 1,2; 0 if there is none.")
    ] = None
    skip: Annotated[list[str] | None, option("ROWS", "Rows that are not data, as 2,7 or 1:3.")] = (
        None
    )
    footer: Annotated[int | None, option("N", "Skip this many rows at the end.")] = None
    missing: Annotated[
        list[str] | None,
        option("[COL=]CODE", "Also marks a gap, as -99 or age=999. Repeat for more."),
    ] = None
    not_missing: Annotated[
        list[str] | None, option("TEXT", "A usual marker that is a value here, as NA.")
    ] = None
    no_markers: Annotated[
        bool, typer.Option("--no-markers", help="Take NA, ? and the like as values.")
    ] = False
    dates: Annotated[str | None, option("day-first|month-first", "For 01/02/2024.")] = None
    spellings: Annotated[str | None, option("join|keep", "For Male and male.")] = None
    keep_empty_rows: Annotated[
        bool, typer.Option("--keep-empty-rows", help="Keep rows with every cell empty.")
    ] = False

    @cached_property
    def file(self) -> "File":
        """What a model takes as X. It is read once, however often it is used."""
        from softcount.tables.reading import File

        return File(self.path, self._options())

    def _options(self) -> "Options":
        from softcount.tables.reading import Options

        names = [field.name for field in fields(Options) if field.name != "markers"]
        given = {name: getattr(self, name) for name in names}
        given["header"] = None if self.header is None else _rows(self.header, "--header")
        given["skip"] = _rows(",".join(self.skip), "--skip") if self.skip else None
        return Options(**given, markers=not self.no_markers)

    def file_for(self, fit: "Fit", path: str | None = None) -> "File":
        """Give this file or another, to be read as a fit's own was but for these options."""
        from softcount.tables.reading import File

        return File(path or self.path, self._options(), *fit.expectations())

    def other_file(self, path: str | None) -> "File | None":
        """Give another file, if one is named, to be read under the same options."""
        from softcount.tables.reading import File

        return File(path, self._options(), (), self.file.plan().settings) if path else None


def _rows(text: str, flag: str) -> list[int]:
    """Parse 2, or 2,7, or 1:3 with both ends."""
    rows: list[int] = []
    for item in filter(None, text.replace(" ", "").split(",")):
        ends = re.fullmatch(r"(\d{1,8})(?:[:-](\d{1,8}))?", item)
        if not ends or int(ends[1]) > int(ends[2] or ends[1]):
            raise SoftcountError(f"{flag} takes rows counted from 1, as 2,7 or 1:3, not {text!r}.")
        rows += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return rows
