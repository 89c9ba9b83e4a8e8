"""CSV and its kin, a block of whole rows at a time."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from softcount.errors import SoftcountError, counted, listing
from softcount.tables.columns import LONGEST_CELL
from softcount.tables.reading.forms import BLANKS, Tally, plain_tally
from softcount.tables.reading.header import find_header, rows_to_sample
from softcount.tables.reading.origins import Origin
from softcount.tables.reading.plan import frame_of
from softcount.tables.reading.separators import SEPARATORS, SPACES, find_separator, records
from softcount.tables.reading.sources import CellBatch, Request, Source, data_rows, empty_rows
from softcount.threads import spans

SMALL = 1 << 16  # bytes; a smaller block is quicker to take as text
TOO_LONG = f"has a cell of over {LONGEST_CELL:,} characters. Shorten it, or close its quotation."
UNCLOSED = "has a quotation mark that is never closed. Close it, and double the marks in a cell."


class Delimited(Source):
    """A text table, which Polars parses.

    Polars takes standard CSV alone. So the first rows, which may be titles, and a block with stray
    quotation marks, runs of spaces or uneven rows are split by the csv module's lenient rules.
    """

    encoding: str
    separator: str

    def __init__(self, origin: Origin, request: Request) -> None:
        options, former, expected = request
        self.options, n_first = options, rows_to_sample(options, former)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        encoding = origin.encoding(options.encoding, former.encoding)
        with origin.opened() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            every, kept = itertools.tee(text)
            first = [line.lstrip("\ufeff") for line in itertools.islice(every, n_first)]
            if "\0" in "".join(first[:1]).strip(BLANKS):
                raise UnicodeError
            start = min(options.header or [1])
            skip = options.skip or ()
            shown = [line for row, line in enumerate(first, 1) if row >= start and row not in skip]
            separator = options.separator or find_separator(shown, former.separator)
            self.origin, self.separator = origin, separator
            split = self._split(itertools.chain(first, every), 0)
            sample = list(itertools.islice(split, n_first))
            rows = [row for row, _ in sample]
            is_quoted = "".join(first[-1:]).startswith('"')
            header = find_header(rows, options, former, expected, str(origin), is_quoted)
            # The rows down to the last that is skipped make a batch of their own.
            end = min(max([header.row, *header.skipped]), len(rows))
            self._top = sample[header.row : end]
            self._above = list(itertools.islice(kept, sample[end - 1][1] if end else 0))
        super().__init__(origin, header, encoding=encoding, separator=separator)
        body = [row for row in rows[end:-1] if len(row) == len(header.names)]
        self.known = {
            name: tally
            for name, cells in zip(header.names, zip(*body, strict=True), strict=False)
            for tally in plain_tally(cells, name, options)
        }
        self.remarks = tuple(self._doubts(former.encoding))

    def _doubts(self, former: str | None) -> Iterator[str]:
        """Say where the encoding or the separator that was found may be wrong."""
        if not (self.options.encoding or former or self.encoding.startswith("utf")):
            yield (
                f"{self.origin} is not UTF-8, and is read as {self.encoding}. If letters look "
                "wrong, give its --encoding."
            )
        names = self.header.names
        marks = {";", "\t"} if len(names) > 1 else set(SEPARATORS)
        odd = [name for name in names if marks & (set(name) - {self.separator})]
        if self.separator == SPACES and len(names) == 2 and " ".join(names) in "".join(self._above):
            odd += names  # which may be one name of two words
        if odd and not self.options.separator:
            yield (
                f"{self.origin} is split at {self.separator!r}, which leaves the name "
                f"{listing(odd[:1])}. If that is wrong, give its --separator."
            )

    def size(self) -> int:
        return self.origin.size()

    def batches(self, size: int | None, ahead: bool) -> Iterator[CellBatch]:
        if self._top:
            yield self._top_batch()
        with self.origin.opened() as stream:
            for block, line in self._blocks(stream, size):
                yield self._batch(block, line, ahead)

    def readers(self, size: int, ahead: bool) -> list[Callable[[], CellBatch]]:
        """Plain UTF-8 is read from where each block begins. Any other file is one block."""
        result: list[Callable[[], CellBatch]] = [self._top_batch] if self._top else []
        with self.origin.opened() as stream:
            if self.encoding != "utf-8" or not isinstance(stream, io.BufferedReader):
                return [*result, lambda: list(self.batches(None, ahead))[-1]]
            start = len("".join(self._above).encode())
            for block, line in self._blocks(stream, size):
                result.append(partial(self._read, start, len(block), line, ahead))
                start += len(block)
        return result

    def _read(self, start: int, length: int, line: int, ahead: bool) -> CellBatch:
        with self.origin.opened() as stream:
            stream.seek(start)
            return self._batch(stream.read(length), line, ahead)

    # Bytes to blocks of whole rows, in UTF-8

    def _blocks(self, stream: Any, size: int | None) -> Iterator[tuple[bytes, int]]:
        """Yield each block, with the number of lines above it."""
        above, line = "".join(self._above), len(self._above)
        if self.encoding == "utf-8":
            stream.seek(len(above.encode()))
        else:
            stream = io.TextIOWrapper(stream, self.encoding, newline="")
            stream.read(len(above))
        # Given the size, Python reads without a second copy.
        whole = None if size else _encoded(stream.read(self.size()) + stream.read())
        held, block = b"", whole or _whole_rows(stream, size or 0)
        for more in iter(partial(_whole_rows, stream, size or 0), b""):
            # Two blocks are held back, since the footer and the blank end may span them.
            if more.strip(b" \t\r\n" + self.separator.encode()):
                if held:
                    yield held, line
                held, block, line = block, more, line + held.count(b"\n")
            else:
                block += more
        yield self._without_end(held + block), line

    def _without_end(self, block: bytes) -> bytes:
        """Cut off the empty rows and the footer that follow the table."""
        if self.options.keep_empty_rows and not self.options.footer:
            return block
        blanks = b" \t\r\n\0" + self.separator.encode()
        end = len(block)
        for lines_left in range(min(self.options.footer or 0, end), -1, -1):
            while end and block[end - 1] in blanks:
                end -= 1
            if lines_left:
                end = max(block.rfind(b"\n", 0, end), block.rfind(b"\r", 0, end), 0)
        while 0 < end < len(block) and block[end] not in b"\r\n":
            end += 1
        return block if end and block[end:] in (b"\n", b"\r\n") else block[:end]

    # Blocks to cells

    def _batch(self, block: bytes, line: int, ahead: bool) -> CellBatch:
        for numbers in [self.known, {}] if ahead and self.known and len(block) > SMALL else [{}]:
            with suppress(pl.exceptions.PolarsError, OSError):
                cells = self._parsed(block, numbers)
                if self._is_whole(cells, block, numbers):
                    return data_rows(cells, self.options.keep_empty_rows)
        return self._framed(list(self._split(io.StringIO(block.decode(), newline=""), line)), ())

    def _parsed(self, block: bytes, numbers: Mapping[str, Tally]) -> pl.DataFrame:
        keys = {name: f"c{place}" for place, name in enumerate(self.header.names)}
        types = {name: pl.Float64 if "1.5" in numbers[name].forms else pl.Int64 for name in numbers}
        if pl.Int64 in types.values() and _has_leading_zeros(block):
            types = {name: dtype for name, dtype in types.items() if dtype == pl.Float64}
        cells = pl.read_csv(
            b"\xef\xbb\xbf" + block if block[:1] == b"x" else block,  # or x^ would pass for zlib
            has_header=False,
            schema={key: types.get(name, pl.String) for name, key in keys.items()},
            separator=self.separator,
            null_values={keys[name]: gap for name in types for gap in numbers[name].markers}
            or None,
            raise_if_empty=True,
        )
        cells.columns = list(keys)
        return cells

    def _is_whole(self, cells: pl.DataFrame, block: bytes, numbers: Mapping[str, Tally]) -> bool:
        """Tell that no row was padded or joined to the next, and no number lost its text."""
        if numbers and (any(map(_lost_its_text, cells)) or empty_rows(cells).any()):
            return False
        texts = [series.alias("cell") for series in cells if series.dtype == pl.String]
        if b"\r" in block and any(text.str.contains(r"\r[^\n]").any() for text in texts):
            return False
        if not cells.to_series(-1).has_nulls():
            return True
        texts = texts if b'"' in block else []
        quoted = sum(text.str.count_matches(self.separator, literal=True).sum() for text in texts)
        return bool(_count(block, self.separator) - quoted == len(cells) * (cells.width - 1))

    def _split(self, lines: Iterator[str], above: int) -> Iterator[tuple[list[str], int]]:
        """Yield each row with the number of its last line."""
        lines, again = itertools.tee(lines)
        reader, start = records(itertools.chain(lines, ["\n"]), self.separator), 0
        try:
            for row in reader:
                spanned = list(itertools.islice(again, reader.line_num - start))
                if reader.line_num > start + 1:  # a stray quotation mark would swallow rows
                    list(records(spanned, self.separator, strict=True))
                start = reader.line_num
                if spanned:
                    yield row, above + start
        except csv.Error as error:
            fault = TOO_LONG if "limit" in str(error) else UNCLOSED
            raise SoftcountError(f"Line {above + start + 1:,} of {self.origin} {fault}") from error

    def _top_batch(self) -> CellBatch:
        return self._framed(self._top, [row - self.header.row - 1 for row in self.header.skipped])

    def _framed(self, rows: Sequence[tuple[list[str], int]], skipped: Sequence[int]) -> CellBatch:
        names, left_out, even = self.header.names, {row for row in skipped if row >= 0}, []
        for place, (row, line) in enumerate(rows):
            if len(row) != len(names):
                if "".join(row).strip(BLANKS) and place not in left_out:
                    raise self._ragged(row, line)
                if len(row) <= 1 < len(names):  # a blank line
                    left_out.add(place)
            even.append(row if len(row) == len(names) else [""] * len(names))
        columns = zip(*even, strict=True) if even else [()] * len(names)
        cells = frame_of(
            pl.Series("cell", column, pl.String).replace("", None).alias(name)
            for name, column in zip(names, columns, strict=True)
        )
        return data_rows(cells, self.options.keep_empty_rows, left_out)

    def _ragged(self, row: Sequence[str], line: int) -> SoftcountError:
        width = len(self.header.names)
        if width == 1:
            remedy = "For one column with decimal commas, or of sentences, give --separator tab."
        elif len(row) > width:
            remedy = f"A cell that holds {self.separator!r} needs quotation marks."
        else:
            remedy = "Give every cell, even if empty, or skip notes with --skip ROW or --footer N."
        return SoftcountError(
            f"Line {line:,} of {self.origin} has {counted(len(row), 'cell')}, but the table has "
            f"{counted(width, 'column')}: {self.separator.join(row)[:60]!r}. {remedy} If the "
            "columns are misread, give --separator or --header ROW."
        )


def _encoded(piece: str | bytes) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece


def _count(block: bytes, mark: str) -> int:
    """Count several times faster than bytes.count does."""
    data = np.frombuffer(block, np.uint8)
    return sum(int(np.count_nonzero(data[span] == ord(mark))) for span in spans(len(data), SMALL))


def _whole_rows(stream: Any, size: int) -> bytes:
    pieces = [_encoded(stream.read(size) + stream.readline())]
    quotes = _count(pieces[0], '"')
    while quotes % 2 and pieces[-1]:
        pieces.append(_encoded(stream.readline()))
        quotes += pieces[-1].count(b'"')
    return b"".join(pieces)


def _has_leading_zeros(block: bytes) -> bool:
    from softcount.kernels.encoding import count_leading_zeros

    data = np.frombuffer(block, np.uint8)
    is_first = block[:1] == b"0" and block[1:2].isdigit()
    return is_first or count_leading_zeros(data[:-2], data[1:-1], data[2:]) > 0


def _lost_its_text(series: pl.Series) -> bool:
    """NaN has many spellings, and 19 digits make a code."""
    if series.dtype == pl.Float64:
        return series.is_nan().any()
    ends: Any = (series.min(), series.max()) if series.dtype == pl.Int64 else ()
    return any(abs(end or 0) >= 10**18 for end in ends)
