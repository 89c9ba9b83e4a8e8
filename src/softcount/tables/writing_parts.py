"""A table that comes in parts, written with one part in memory at a time."""

import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from softcount.errors import SoftcountError
from softcount.files import extension, is_gzipped, replacing
from softcount.tables import writing
from softcount.tables.parts.base import in_turn
from softcount.tables.parts.disk import OnDisk
from softcount.threads import SERIAL

Frames = Iterable[pl.DataFrame]


def write_parts(frames: Frames, path: str | os.PathLike[str]) -> None:
    """Write the frames as one table, in a file that appears whole or not at all."""
    writing.check_format(path)
    kind = extension(path)
    if kind == ".xlsx":
        writing.write(_sheet(frames), path)
        return
    with ExitStack() as stack:
        stream: Any = stack.enter_context(replacing(path))
        if is_gzipped(path):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        if writing.is_delimited(path):
            write_text(frames, lambda text: stream.write(text.encode()), writing.DELIMITED[kind])
        elif kind in (".parquet", ".pq"):
            _write_parquet(frames, stream, stack)
        else:
            for frame in frames:
                writing.WRITERS[kind](frame, stream)


def write_text(frames: Frames, write: Callable[[str], object], separator: str = ",") -> None:
    for number, frame in enumerate(in_turn(writing.guarded, map(writing.flat, frames), set())):
        for start in range(0, max(len(frame), 1), 50_000):
            is_first = not number and not start
            rows = frame[start : start + 50_000]
            write(rows.write_csv(include_header=is_first, separator=separator))


def _sheet(frames: Frames) -> pl.DataFrame:
    every = []
    n_rows = 0
    for frame in frames:
        every.append(frame)
        n_rows += len(frame)
        if n_rows > writing.SHEET_ROWS:
            raise SoftcountError(
                f"A sheet holds {writing.SHEET_ROWS:,} rows, and the table has more. Write .csv "
                "or .parquet."
            )
    return pl.concat(every, how="vertical_relaxed")


def _write_parquet(frames: Frames, stream: Any, stack: ExitStack) -> None:
    """A column has one type, which the last part may still widen. So the parts wait on disk."""
    heads: list[pl.DataFrame] = []

    def noted(frame: pl.DataFrame) -> pl.DataFrame:
        heads.append(frame.clear())
        return frame

    parts = OnDisk(map(noted, frames), stack, SERIAL)
    head = pl.concat(heads, how="vertical_relaxed")

    def widened(*_: Any) -> Iterator[pl.DataFrame]:
        return (pl.concat([head, frame], how="vertical_relaxed") for frame in parts)

    try:
        register_io_source(widened, schema=head.schema).sink_parquet(stream)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error).partition("\n")[0]) from error
