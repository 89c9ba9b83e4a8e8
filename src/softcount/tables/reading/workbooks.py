"""Excel and OpenDocument workbooks, through fastexcel."""

import io
import re
import zipfile
from contextlib import suppress
from typing import Any

import polars as pl

from softcount.errors import SoftcountError, listing, unknown
from softcount.tables.reading.forms import FORMS, POINTED
from softcount.tables.reading.header import find_header, rows_to_sample
from softcount.tables.reading.origins import Origin
from softcount.tables.reading.plan import frame_of
from softcount.tables.reading.sources import Request, Source, data_rows, empty_rows

MOST_CELLS, MOST_UNPACKED = 10**8, 4 * 2**30  # in a sheet, which is loaded whole


def workbook(origin: Origin, request: Request) -> Source:
    import fastexcel

    options, former, expected = request
    with origin.opened() as stream:
        data = stream.read()
        _check_size(data, origin)
    try:
        book = fastexcel.read_excel(data)
        wanted = None if options.sheet == origin.member else options.sheet
        if wanted is None and former.sheet in book.sheet_names:
            wanted = former.sheet
        sheet, remarks = _sheet(book, wanted, origin)
        grid = _grid(book, sheet)
        places = _pointed(book, sheet, grid)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise SoftcountError(f"Cannot read {origin} as a workbook: {cause}.") from error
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
    source.known = {name: POINTED for place, name in enumerate(header.names) if place in places}
    source.remarks = remarks
    return source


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
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    filled = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"] or sheets
    first = next((sheet for sheet in filled if min(sheet.height, sheet.width) > 1), filled[0])
    others = [sheet.name for sheet in filled if sheet is not first]
    remark = f"Read sheet {first.name!r} of {origin}. For {listing(others)}, give --sheet."
    return first.name, (remark,) if others else ()


def _loaded(book: Any, sheet: str, kind: str) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind))


def _pointed(book: Any, sheet: str, grid: pl.DataFrame) -> set[int]:
    """Find the columns in which 1.234 is a number. Loaded as truth values, only text is empty."""
    doubtful = [text.str.contains(f"^{FORMS['1.234']}$") for text in grid]
    if not any(marks.any() for marks in doubtful):
        return set()
    pairs = enumerate(zip(doubtful, _loaded(book, sheet, "boolean"), strict=True))
    return {place for place, (marks, stored) in pairs if (marks & stored.is_not_null()).any()}


def _grid(book: Any, sheet: str) -> pl.DataFrame:
    """Load every cell as text. fastexcel's own text rounds numbers, so those are loaded again."""
    texts, numbers = _loaded(book, sheet, "string"), _loaded(book, sheet, "float")
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        is_rounded = (text.cast(pl.Float64, strict=False) != number) & number.is_finite()
        exact = number.cast(pl.String).zip_with(is_rounded.fill_null(False), text)
        has_time = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:") & ~text.str.ends_with(" 00:00:00")
        columns.append(exact if has_time.any() else exact.str.strip_suffix(" 00:00:00"))
    return frame_of(columns)
