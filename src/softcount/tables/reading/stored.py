"""Excel, JSON Lines and Parquet: the formats that a library parses."""

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from softcount.errors import SoftcountError, listing, unknown
from softcount.files import is_gzipped
from softcount.tables.columns import check_width
from softcount.tables.reading.forms import FORMS, Tally, tidy_name
from softcount.tables.reading.header import SAMPLE_ROWS, Header, find_header
from softcount.tables.reading.options import Options
from softcount.tables.reading.origins import Origin
from softcount.tables.reading.plan import frame_of
from softcount.tables.reading.sources import CellBatch, FileLayout, empty_rows, without_empty_rows

MOST_CELLS, MOST_UNPACKED = 10**8, 4 * 2**30  # in a sheet, which is loaded whole


class Fraction(str):
    """The text of a JSON number that is not whole."""


@dataclass(frozen=True)
class Stored:
    layout: FileLayout
    cells: pl.LazyFrame
    skipped: int = 0

    def first_rows(self) -> dict[str, Sequence[str]]:
        return {}

    def batches(self, size: int | None, plain: Mapping[str, Tally]) -> Iterator[CellBatch]:
        if size:
            return (read() for read in self.readers(size, plain))
        return iter([self._read()])

    @cached_property
    def _n_rows(self) -> int:
        with self.layout.origin.opened():  # for its errors
            return int(self.cells.select(pl.len()).collect().item())

    def size(self) -> int:
        """Texts are longer than numbers, which the packed size shows."""
        return max(8 * len(self.layout.header.names) * self._n_rows, 2 * self.layout.origin.size())

    def readers(self, size: int, plain: Mapping[str, Tally]) -> list[Callable[[], CellBatch]]:
        total = max(self._n_rows, 1)
        n_batches = math.ceil(self.size() / size)
        rows = math.ceil(total / n_batches)
        return [partial(self._read, start, rows) for start in range(0, total, rows)]

    def _read(self, start: int = 0, rows: int | None = None) -> CellBatch:
        with self.layout.origin.opened():
            return CellBatch(self.cells.slice(start, rows).collect(), 0 if start else self.skipped)


def _header(names: list[str], origin: Origin) -> Header:
    check_width(len(names), str(origin))
    if not names:
        raise SoftcountError(f"There is no table in {origin}: it is empty.")
    return Header(0, tuple(names), frozenset(), ())


def parquet(origin: Origin, options: Options) -> Stored:
    with origin.opened() as stream:
        is_direct = origin.piped is None and not is_gzipped(origin.name)
        cells = pl.scan_parquet(origin.name if is_direct else stream.read(), glob=False)
        names = cells.collect_schema().names()
    return Stored(FileLayout(origin, "Parquet", _header(names, origin)), cells)


def json_lines(origin: Origin, options: Options) -> Stored:
    """Read lines of records, or one array of them. Numbers keep their text, so all digits."""
    encoding = origin.encoding(options.encoding)
    with origin.opened() as stream:
        text = stream.read().decode(encoding).lstrip("\ufeff")
    decoder = json.JSONDecoder(parse_float=Fraction, parse_int=str, parse_constant=str)
    is_array = text.lstrip().startswith("[")
    records: list[Any] = []
    for number, line in enumerate([text] if is_array else text.split("\n")):
        if not line.strip():
            continue
        try:
            found = decoder.decode(line) if is_array else [decoder.decode(line)]
        except (ValueError, RecursionError) as error:
            raise SoftcountError(
                f"Line {number + getattr(error, 'lineno', 1):,} of {origin} is not JSON: "
                f"{getattr(error, 'msg', 'it nests too deeply')}. Write one record on each line."
            ) from error
        if not all(isinstance(record, dict) for record in found):
            raise SoftcountError(
                f'Line {number + 1:,} of {origin} is not a record such as {{"size": 1.5}}.'
            )
        records += found
    if len(records) == 1 and all(isinstance(cell, dict | list) for cell in records[0].values()):
        raise SoftcountError(
            f"{origin} holds one object, not a record for each row. Write one record on each "
            "line, as pandas does with to_json(orient='records', lines=True)."
        )
    keys = list(dict.fromkeys(key for record in records for key in record))
    header = _header([tidy_name(key) for key in keys], origin)
    if len(set(header.names)) < len(keys):
        raise SoftcountError(f"Some keys in {origin} differ only in spaces. Write them alike.")
    with origin.opened():  # half a surrogate pair is a fault of encoding
        cells = frame_of(
            pl.Series(name, [_json_text(record.get(key)) for record in records], pl.String)
            for name, key in zip(header.names, keys, strict=True)
        )
    pointed = frozenset(
        tidy_name(key)
        for key in keys
        if any(type(record.get(key)) is Fraction for record in records)
    )
    return Stored(FileLayout(origin, "JSON", header, encoding, pointed=pointed), cells.lazy())


def _json_text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, str) else json.dumps(value)


def excel(origin: Origin, options: Options) -> Stored:
    import fastexcel

    with origin.opened() as stream:
        data = stream.read()
        _check_size(data, origin)
    try:
        book = fastexcel.read_excel(data)
        sheet, remarks = _sheet(book, options.sheet, origin)
        grid = _grid(book, sheet)
        places = _pointed(book, sheet, grid)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise SoftcountError(f"Cannot read {origin} as a workbook: {cause}.") from error
    sample = grid.head(SAMPLE_ROWS + (options.header or 0)).fill_null("").rows()
    header = find_header(sample, options.header, f"sheet {sheet!r} of {origin}")
    grid = grid[header.row :, : len(header.names)]
    grid.columns = list(header.names)
    filled = (~empty_rows(grid)).arg_true().to_list()
    filled = filled[: max(len(filled) - (options.footer or 0), 0)]
    cells, skipped = without_empty_rows(
        grid.head(filled[-1] + 1 if filled else 0), options.keep_empty_rows
    )
    pointed = frozenset(name for place, name in enumerate(header.names) if place in places)
    layout = FileLayout(origin, "Excel", header, sheet=sheet, remarks=remarks, pointed=pointed)
    return Stored(layout, cells.lazy(), skipped)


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
