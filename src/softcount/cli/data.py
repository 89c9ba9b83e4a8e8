"""The DATA argument, and the options that say how to read it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from softcount.models.fit import Fit
    from softcount.tables.reading import File


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@dataclass(frozen=True)
class Data:
    path: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV, Excel, JSON Lines or Parquet file, a glob, or - for standard input.",
        ),
    ]
    sheet: Annotated[str | None, _option("NAME", "A workbook's sheet, or its number.")] = None
    encoding: Annotated[str | None, _option("NAME", "The text's encoding, as cp1252.")] = None
    separator: Annotated[str | None, _option("MARK", "Between cells, as ';' or tab.")] = None
    decimal: Annotated[str | None, _option(".|,", "The decimal mark.")] = None
    header: Annotated[int | None, _option("ROW", "The row of names; 0 if there is none.")] = None
    footer: Annotated[int | None, _option("N", "Skip this many rows at the end.")] = None
    missing: Annotated[
        list[str] | None, _option("TEXT", "Also marks a gap, as -99. Repeat for more.")
    ] = None
    not_missing: Annotated[
        list[str] | None, _option("TEXT", "A usual marker that is a value here, as NA.")
    ] = None
    no_markers: Annotated[
        bool, typer.Option("--no-markers", help="Take NA, ? and the like as values.")
    ] = False
    dates: Annotated[str | None, _option("day-first|month-first", "For 01/02/2024.")] = None
    spellings: Annotated[str | None, _option("join|keep", "For Male and male.")] = None
    keep_empty_rows: Annotated[
        bool, typer.Option("--keep-empty-rows", help="Keep rows with every cell empty.")
    ] = False

    @cached_property
    def _file(self) -> "File":
        from softcount.tables.reading import File, Options

        names = [option.name for option in fields(Options) if option.name != "markers"]
        given = {name: getattr(self, name) for name in names}
        return File(self.path, Options(**given, markers=not self.no_markers))

    def source(self) -> "File":
        """Give what a model takes as X. It is read once, however often it is used."""
        return self._file

    def source_for(self, fit: "Fit") -> "File":
        """Give the file with the names that a fit expects, which it may have in another case."""
        names = [*(column.name for column in fit.columns), fit.target]
        if fit.timeline is not None:
            names += [fit.timeline.sequence, fit.timeline.time]
        self._file.expected = [name for name in names if isinstance(name, str)]
        return self._file

    def other_source(self, path: str | None) -> "File | None":
        """Give another file, if one is named, to be read under the same options."""
        return replace(self, path=path).source() if path else None
