"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from softcount.errors import SoftcountError, listing, unknown
from softcount.tables.reading.forms import POINTED
from softcount.tables.reading.header import find_header, rows_to_sample
from softcount.tables.reading.origins import Origin
from softcount.tables.reading.sources import Request, Source, data_rows, empty_rows

MOST_CELLS, MOST_UNPACKED = 10**8, 4 * 2**30  # in a sheet, which is loaded whole
DAY_ZERO = datetime(1899, 12, 31)  # a time of day or a duration is a moment from then on


def workbook(origin: Origin, request: Request) -> Source:
    options, former, expected = request
    with origin.opened() as stream:
        data = stream.read()
        _check_size(data, origin)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        wanted = None if options.sheet == origin.member else options.sheet
        if wanted is None and former.sheet in book.sheet_names:
            wanted = former.sheet
        sheet, remarks = _sheet(book, wanted, origin)
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    except CalamineError as error:
        raise SoftcountError(f"Cannot read {origin} as a workbook: {error}.") from error
    columns = list(zip(*rows, strict=True))
    del columns[: next((at for at, cells in enumerate(columns) if set(cells) != {""}), 0)]
    grid = pl.DataFrame({str(place): _texts(cells) for place, cells in enumerate(columns)})
    sample = grid.head(rows_to_sample(options, former)).fill_null("").rows()
    header = find_header(sample, options, former, expected, f"sheet {sheet!r} of {origin}")
    grid = grid[header.row :, : len(header.names)]
    grid.columns = list(header.names)
    filled = (~empty_rows(grid)).arg_true().to_list()
    filled = filled[: max(len(filled) - (options.footer or 0), 0)]
    skipped = [row - header.row - 1 for row in header.skipped if row > header.row]
    grid = grid.head(filled[-1] + 1 if filled else 0)
    cells, n_empty, left_out = data_rows(grid, options.keep_empty_rows, skipped)
    source = Source(origin, header, cells.lazy(), sheet=sheet, n_empty=n_empty, left_out=left_out)
    source.known = {
        name: POINTED
        for name, column in zip(header.names, columns, strict=False)
        if any(type(cell) is float and cell % 1 for cell in column)
    }
    source.remarks = remarks
    return source


def _texts(cells: Sequence[Any]) -> pl.Series:
    """Write a column's cells as a text table would have them."""
    has_times = any(type(cell) in (datetime, time, timedelta) for cell in cells)

    def text(cell: Any) -> str | None:
        if type(cell) is float:
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else repr(cell)
        if type(cell) is str:
            return cell or None
        if type(cell) is timedelta:
            cell = DAY_ZERO + cell
        elif type(cell) is time:
            cell = datetime.combine(DAY_ZERO, cell)
        elif type(cell) is date and has_times:
            cell = datetime.combine(cell, time())
        return re.sub(r"(\.\d{3})000$", r"\1", str(cell).lower())

    return pl.Series(list(map(text, cells)), dtype=pl.String)


def _check_size(data: bytes, origin: Origin) -> None:
    """One stray cell in a far corner would have all the cells before it allocated."""
    with suppress(zipfile.BadZipFile, RuntimeError), zipfile.ZipFile(io.BytesIO(data)) as book:
        if sum(part.file_size for part in book.infolist()) > MOST_UNPACKED:
            raise SoftcountError(f"{origin} unpacks to over the limit of 4 GB. Save it as CSV.")
        for name in filter(re.compile(r"xl/worksheets/[^/]+xml").fullmatch, book.namelist()):
            with book.open(name) as part:
                claimed = _span(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            # The claim also counts cells that are only formatted.
            filled = rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>'
            cells = _span(filled, book.read(name)) if claimed > MOST_CELLS else claimed
            if cells > MOST_CELLS:
                raise SoftcountError(
                    f"A sheet of {origin} spans {cells:,} cells, and the limit is {MOST_CELLS:,}. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _span(pattern: bytes, xml: bytes) -> int:
    """Count the cells from A1 to the last row and column that the pattern finds."""
    width = height = 0
    for found in re.finditer(pattern, xml):
        column = sum((letter - 64) * 26**power for power, letter in enumerate(found[1][::-1]))
        width, height = max(width, column), max(height, int(found[2]))
    return width * height


def _sheet(book: Any, given: str | int | None, origin: Origin) -> tuple[str, tuple[str, ...]]:
    """Choose a sheet by name, by number from 1, or else the first that holds a table."""
    names: list[str] = book.sheet_names
    if given is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        name = given if given in names else numbered.get(str(given))
        if name is None:
            raise unknown("sheet", given, names)
        return str(name), ()
    if len(names) == 1:
        return names[0], ()
    hidden = {
        item.name for item in book.sheets_metadata if item.visible != SheetVisibleEnum.Visible
    }
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    filled = [sheet for sheet in sheets if sheet.height and sheet.name not in hidden] or sheets
    first = next((sheet for sheet in filled if min(sheet.height, sheet.width) > 1), filled[0])
    others = [sheet.name for sheet in filled if sheet is not first]
    remark = f"Read sheet {first.name!r} of {origin}. For {listing(others)}, give --sheet."
    return first.name, (remark,) if others else ()
