"""Delimited text parsed by Polars, wherever that gives the cells that the csv module would."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import read_only
from softcount.tables.reading.forms import Tally
from softcount.tables.reading.sources import empty_rows
from softcount.threads import Threads

IN_CACHE = 1 << 18
NEWLINE, RETURN, QUOTE = b'\n\r"'


@dataclass(frozen=True)
class TextBlock:
    """Whole rows in UTF-8: some bytes, or a mapped file from `start` on, which saves a copy."""

    data: bytes | mmap.mmap
    separator: str
    start: int = 0
    path: Path | None = None

    def cells(self, names: Sequence[str], plain: Mapping[str, Tally]) -> pl.DataFrame | None:
        """Parse the cells, the `plain` ones as numbers if all are. Give None if Polars cannot."""
        if self._misleads_polars():
            return None
        kinds = {name: pl.Float64 if "1.5" in plain[name].forms else pl.Int64 for name in plain}
        if pl.Int64 in kinds.values() and self._count(_leading_zeros):
            kinds = {name: kind for name, kind in kinds.items() if kind == pl.Float64}
        marked = {name: marker for name in kinds for marker in plain[name].markers}
        cells = self._parsed(names, kinds, marked) if kinds else None
        return self._parsed(names, {}, {}) if cells is None else cells

    def _parsed(
        self, names: Sequence[str], kinds: Mapping[str, Any], marked: Mapping[str, str]
    ) -> pl.DataFrame | None:
        keys = {name: f"c{place}" for place, name in enumerate(names)}
        try:
            cells = pl.read_csv(
                self.path or bytes(self.data),
                has_header=False,
                skip_lines=self.data[: self.start].count(b"\n"),
                schema={key: kinds.get(name, pl.String) for name, key in keys.items()},
                separator=self.separator,
                null_values={keys[name]: marker for name, marker in marked.items()} or None,
                glob=False,
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        if cells.to_series(-1).has_nulls() and not self._is_full(cells):
            return None
        with Threads(pl.thread_pool_size()) as threads:
            is_spoilt = any(threads.map(_lost_its_text, cells.get_columns()))
        if is_spoilt or (marked and empty_rows(cells).any()):
            return None
        cells.columns = list(names)
        return cells

    @cached_property
    def _bytes(self) -> Any:
        return np.frombuffer(self.data, np.uint8)[self.start :]

    @cached_property
    def _has_quotes(self) -> bool:
        return self.data.find(b'"', self.start) >= 0

    def _count(self, test: Callable[[Any, Any, Any], Any]) -> int:
        """Sum, piece by piece, test(the bytes before, the bytes, the bytes after)."""
        data = self._bytes

        def count(first: int) -> int:
            total = 0
            for start in range(first, min(first + 16 * IN_CACHE, len(data)), IN_CACHE):
                piece = data[max(start - 1, 0) : start + IN_CACHE + 1]
                ends = int(not start), int(start + IN_CACHE >= len(data))
                piece = np.pad(piece, ends, constant_values=NEWLINE) if any(ends) else piece
                total += int(test(piece[:-2], piece[1:-1], piece[2:]))
            return total

        with Threads(pl.thread_pool_size()) as threads:
            return sum(threads.map(count, range(0, len(data), 16 * IN_CACHE)))

    def _misleads_polars(self) -> bool:
        """Look for a blank start, old Mac line ends, and quotation marks in or by bare text."""
        first = self.data[self.start : self.start + 1]
        if self.separator == " " or first in (b"", b"\r", b"\n", b"\xef"):
            return True
        if self.data.find(b"\r", 0) >= 0:
            above = self.data[: self.start]
            if above.count(b"\r") > above.count(b"\r\n") or self._count(_lone_returns):
                return True
        if not self._has_quotes:
            return False
        data = self._bytes
        quotes = np.flatnonzero(data == QUOTE)
        outside = np.append(quotes[::2] - 1, quotes[1::2] + 1)
        outside = outside[(outside >= 0) & (outside < len(data))]
        may_touch = np.isin(np.arange(256), [NEWLINE, RETURN, QUOTE, ord(self.separator)])
        return bool(len(quotes) % 2 or not may_touch[data[outside]].all())

    def _is_full(self, cells: pl.DataFrame) -> bool:
        """Polars pads a short row, but then a separator is lacking."""
        texts = [series for series in cells if series.dtype == pl.String and self._has_quotes]
        quoted = sum(text.str.count_matches(self.separator, literal=True).sum() for text in texts)
        found = self._count(lambda _, byte, __: np.count_nonzero(byte == ord(self.separator)))
        return bool(found - quoted == len(cells) * (cells.width - 1))


def _lone_returns(_: Any, byte: Any, after: Any) -> Any:
    return np.count_nonzero((byte == RETURN) & (after != NEWLINE))


def _leading_zeros(*sides: Any) -> int:
    from softcount.kernels.encoding import count_leading_zeros

    return count_leading_zeros(*map(read_only, sides))


def _lost_its_text(series: pl.Series) -> bool:
    """NaN has many spellings, and 19 digits make a code."""
    if series.dtype == pl.Float64:
        return series.is_nan().any()
    ends: Any = (series.min(), series.max()) if series.dtype == pl.Int64 else ()
    return any(abs(end or 0) >= 10**18 for end in ends)
