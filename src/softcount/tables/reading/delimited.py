"""CSV and its kin. Python's csv module defines the cells, and Polars stands in where it agrees."""

import csv
import io
import itertools
import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from softcount.errors import SoftcountError, counted, listing
from softcount.tables.reading.forms import BLANKS, Tally
from softcount.tables.reading.header import SAMPLE_ROWS, find_header
from softcount.tables.reading.options import Options
from softcount.tables.reading.origins import Origin
from softcount.tables.reading.plan import frame_of
from softcount.tables.reading.quick import TextBlock
from softcount.tables.reading.sources import CellBatch, FileLayout, without_empty_rows

SEPARATORS = [",", ";", "\t", "|"]
SNIFFED_LINES, SNIFFED_CHARACTERS = 60, 4_000
SMALL = 1 << 16  # characters; a smaller file is quicker to take as text


class Delimited:
    def __init__(self, origin: Origin, options: Options) -> None:
        self.origin, self.options = origin, options
        self.encoding = origin.encoding(options.encoding)
        with origin.opened() as stream, io.TextIOWrapper(stream, self.encoding, newline="") as text:
            lines = list(itertools.islice(text, SAMPLE_ROWS + (options.header or 0)))
            self._is_small = len(text.read(SMALL)) < SMALL
        if lines and "\0" in lines[0].strip(BLANKS):
            raise origin.undecodable()
        bare = [line.lstrip("\ufeff") for line in lines]
        self.separator = options.delimiter or _sniffed(bare[max((options.header or 0) - 1, 0) :])
        reader = self._reader(bare)
        records = [(record, reader.line_num) for record in reader]
        header = find_header([record for record, _ in records], options.header, str(origin))
        self._first = [record for record, _ in records[header.row : -1]]
        self._above = lines[: records[header.row - 1][1] if header.row else 0]
        remarks = tuple(self._doubts(header.names))
        self.layout = FileLayout(
            origin, "CSV", header, self.encoding, self.separator, None, remarks
        )

    def _doubts(self, names: Sequence[str]) -> Iterator[str]:
        """Say where the encoding or the separator that was found may be wrong."""
        if not self.options.encoding and not self.encoding.startswith("utf"):
            yield (
                f"{self.origin} is not UTF-8, and is read as {self.encoding}. If letters look "
                "wrong, give its --encoding."
            )
        marks = {";", "\t"} if len(names) > 1 else set(SEPARATORS)
        odd = [name for name in names if marks & (set(name) - {self.separator})]
        n_words = {len(" ".join(row).split()) for row in [names, *self._first] if row}
        if len(names) == 1 and len(n_words) == 1 and " " in names[0]:
            odd.append(names[0])
        if odd and not self.options.separator:
            yield (
                f"{self.origin} is split at {self.separator!r}, which leaves the name "
                f"{listing(odd[:1])}. If that is wrong, give its --separator."
            )

    def first_rows(self) -> dict[str, Sequence[str]]:
        names = self.layout.header.names
        rows = [row for row in self._first if len(row) == len(names)]
        if self._is_small or self.options.footer or not rows:
            return {}
        return dict(zip(names, zip(*rows, strict=True), strict=True))

    def batches(self, size: int | None, plain: Mapping[str, Tally]) -> Iterator[CellBatch]:
        mapped = self._mapped() if size is None else None
        cells = mapped.cells(self.layout.header.names, plain) if mapped else None
        if cells is not None:
            yield without_empty_rows(cells, self.options.keep_empty_rows)
            return
        line = len(self._above)
        before = b""  # whose lines are counted only if another block follows
        with self.origin.opened() as stream, self._below_header(stream) as rest:
            for block in self._blocks(rest, size):
                line += before.count(b"\n")
                before = block
                yield self._batch(block, line, None if mapped else plain)

    def size(self) -> int:
        return self.origin.size()

    def readers(self, size: int, plain: Mapping[str, Tally]) -> list[Callable[[], CellBatch]]:
        """Plain UTF-8 is read from where each block begins. Any other file is one batch."""
        with self.origin.opened() as stream:
            if self.encoding != "utf-8" or not isinstance(stream, io.BufferedReader):
                return [lambda: next(self.batches(None, plain))]
            start = len("".join(self._above).encode())
            line = len(self._above)
            result: list[Callable[[], CellBatch]] = []
            for block in self._blocks(self._below_header(stream), size):
                result.append(partial(self._read, start, len(block), line, plain))
                start += len(block)
                line += block.count(b"\n")
        return result

    def _read(self, start: int, length: int, line: int, plain: Mapping[str, Tally]) -> CellBatch:
        with self.origin.opened() as stream:
            stream.seek(start)
            return self._batch(stream.read(length), line, plain)

    def _batch(self, block: bytes, line: int, plain: Mapping[str, Tally] | None) -> CellBatch:
        """`plain` is None if Polars has already failed on these rows."""
        names = self.layout.header.names
        cells = None if plain is None else TextBlock(block, self.separator).cells(names, plain)
        if cells is None:
            cells = self._exactly(block.decode(), line)
        return without_empty_rows(cells, self.options.keep_empty_rows)

    def _mapped(self) -> TextBlock | None:
        """Map the file as it lies on disk, if it is large and needs no unpacking or trimming."""
        if self._is_small or self.encoding != "utf-8" or self.options.footer:
            return None
        with self.origin.opened() as stream:
            if not isinstance(stream, io.BufferedReader):
                return None
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        end = data[-SMALL:]
        if self._without_end(end) != end:
            return None
        start = len("".join(self._above).encode())
        return TextBlock(data, self.separator, start, Path(self.origin.name).absolute())

    # Bytes to blocks of whole rows, in UTF-8

    def _below_header(self, stream: Any) -> Any:
        above = "".join(self._above)
        if self.encoding == "utf-8":
            stream.seek(len(above.encode()))
        else:
            stream = io.TextIOWrapper(stream, self.encoding, newline="")
            stream.read(len(above))
        return stream

    def _blocks(self, stream: Any, size: int | None) -> Iterator[bytes]:
        block = _whole_rows(stream, size)
        held = b""
        for more in iter(partial(_whole_rows, stream, size), b""):
            # Two blocks are held back, since the footer and the blank end may span them.
            if more.strip(b" \t\r\n" + self.separator.encode()):
                if held:
                    yield held
                held, block = block, more
            else:
                block += more
        yield self._without_end(held + block)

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

    def _reader(self, lines: Sequence[str], strict: bool = False) -> Any:
        csv.field_size_limit(2**31 - 1)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _frame(self, rows: Sequence[Sequence[str]]) -> pl.DataFrame:
        names = self.layout.header.names
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return frame_of(
            pl.Series("cell", cells, pl.String).replace("", None).alias(name)
            for name, cells in zip(names, columns, strict=True)
        )

    def _exactly(self, text: str, lines_above: int) -> pl.DataFrame:
        width = len(self.layout.header.names)
        rows = []
        start = 0
        lines = [*io.StringIO(text, newline=""), "\n"]  # an open quotation runs into the last
        reader = self._reader(lines)
        for record in reader:
            where = lines_above + start + 1
            if reader.line_num > start + 1:
                self._require_closed(lines[start : reader.line_num], where)
            start = reader.line_num
            if len(record) == width:
                rows.append(record)
            elif "".join(record).strip(BLANKS):
                raise self._ragged(record, where)
            elif len(record) > 1 or (width == 1 and start < len(lines)):
                rows.append([""] * width)
        return self._frame(rows)

    def _require_closed(self, lines: Sequence[str], line: int) -> None:
        """A stray quotation mark would swallow rows."""
        try:
            list(self._reader(lines, strict=True))
        except csv.Error as error:
            raise SoftcountError(
                f"Line {line:,} of {self.origin} has a quotation mark that is never closed. Close "
                "it, and write the marks within a quoted cell twice."
            ) from error

    def _ragged(self, record: Sequence[str], line: int) -> SoftcountError:
        width = len(self.layout.header.names)
        if width == 1:
            remedy = "For one column with decimal commas, or of sentences, give --separator tab."
        elif len(record) > width:
            remedy = f"A cell that holds {self.separator!r} needs quotation marks."
        else:
            remedy = "Give every cell, even if empty, or skip notes at the end with --footer N."
        return SoftcountError(
            f"Line {line:,} of {self.origin} has {counted(len(record), 'cell')}, but the table "
            f"has {counted(width, 'column')}: {self.separator.join(record)[:60]!r}. {remedy} If "
            "the columns are misread, give --separator or --header ROW."
        )


def _sniffed(lines: Sequence[str]) -> str:
    from clevercsv import Sniffer

    sample = "".join(lines[:SNIFFED_LINES])[:SNIFFED_CHARACTERS].replace("\0", "")
    dialect = Sniffer().sniff(sample, SEPARATORS)
    return (dialect and dialect.delimiter) or ","  # a single column has none


def _whole_rows(stream: Any, size: int | None) -> bytes:
    def encoded(piece: str | bytes) -> bytes:
        return piece.encode() if isinstance(piece, str) else piece

    if size is None:
        return encoded(stream.read())
    pieces = [encoded(stream.read(size) + stream.readline())]
    quotes = pieces[0].count(b'"')
    while quotes % 2:
        line = encoded(stream.readline())
        if not line:
            break
        pieces.append(line)
        quotes += line.count(b'"')
    return b"".join(pieces)
