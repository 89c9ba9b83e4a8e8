"""Where a table's bytes come from: files, the matches of a glob, or standard input."""

import codecs
import glob
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from softcount.errors import SoftcountError
from softcount.files import extension

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "CSV"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "Excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "JSON"),
}
SIGNATURES = {b"PAR1\x15": "Parquet", b"PK\x03\x04": "Excel", b'{"': "JSON"}
GZIP = b"\x1f\x8b"
# With more to choose from, short files are often taken for the wrong one.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
SAMPLE_BYTES = 1 << 22


@dataclass(frozen=True)
class Origin:
    name: str
    piped: bytes | None = field(default=None, repr=False)  # a pipe can be read only once

    def __str__(self) -> str:
        return "standard input" if self.name == "-" else self.name

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Give the unpacked bytes. Whatever goes wrong in reading them becomes a SoftcountError."""
        try:
            with ExitStack() as stack:
                raw = Path(self.name).open("rb") if self.piped is None else io.BytesIO(self.piped)  # noqa: SIM115
                is_packed = stack.enter_context(raw).read(2) == GZIP
                raw.seek(0)
                yield stack.enter_context(gzip.open(raw)) if is_packed else raw
        except UnicodeError as error:
            raise self.undecodable() from error
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise SoftcountError(f"Cannot read {self}: {cause}.") from error

    def size(self) -> int:
        """Count the bytes, or guess them if the file is packed."""
        with self.opened() as stream:
            size = Path(self.name).stat().st_size if self.piped is None else len(self.piped)
            return size * (4 if isinstance(stream, gzip.GzipFile) else 1)

    def format(self) -> str:
        """Tell the format by the first bytes, as files get misnamed, or else by the extension."""
        with self.opened() as stream:
            start = stream.read(8)
        if not start:
            raise SoftcountError(f"There is no table in {self}: it is empty.")
        signed = (name for signature, name in SIGNATURES.items() if start.startswith(signature))
        return next(signed, FORMATS.get(extension(self.name), "CSV"))

    def encoding(self, given: str | None) -> str:
        """Give Python's name for the encoding that is given, or else found in the first bytes."""
        import chardet

        with self.opened() as stream:
            start = b"" if given else stream.read(SAMPLE_BYTES)
        found = chardet.detect(start, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS)
        name = codecs.lookup(given or found["encoding"] or "utf-8").name
        return "utf-8" if name in ("ascii", "utf-8-sig") else name

    def undecodable(self) -> SoftcountError:
        return SoftcountError(
            f"Cannot decode {self} as text. Save it as CSV in UTF-8, or name its encoding, as in "
            "--encoding cp1252."
        )


def origins(path: str | os.PathLike[str]) -> list[Origin]:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise SoftcountError("'-' stands for standard input, but nothing is piped in.")
        return [Origin("-", sys.stdin.buffer.read())]
    given = os.path.expanduser(path)  # noqa: PTH111
    names = [given] if os.path.exists(given) else sorted(glob.glob(given))  # noqa: PTH110, PTH207
    if not names:
        raise SoftcountError(f"There is no file {path}.")
    files = map(Path, names)
    return [Origin(str(file), file.read_bytes() if file.is_fifo() else None) for file in files]
