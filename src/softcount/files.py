"""What a file's name says, and writing a file whole or not at all."""

import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from softcount.errors import SoftcountError

BOOKKEEPING = re.compile(r"[_.][^=]*$")


def extension(path: str | os.PathLike[str]) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: str | os.PathLike[str]) -> bool:
    """By its name."""
    return Path(path).name.lower().endswith(".gz")


def matches(path: str | os.PathLike[str]) -> list[Path]:
    """List the files that a name, a glob or a folder stands for, in the order of their names."""
    given = Path(os.path.expanduser(path))  # noqa: PTH111
    if os.path.isdir(given):  # noqa: PTH112
        # Names that begin with _ or . are the bookkeeping of whatever wrote the folder.
        below = [file.relative_to(given) for file in given.rglob("*")]
        shown = [file for file in below if not any(map(BOOKKEEPING.match, file.parts))]
        found = [given / file for file in shown]
    elif os.path.exists(given):  # noqa: PTH110
        found = [given]
    else:
        found = list(map(Path, set(glob.glob(str(given), recursive=True))))  # noqa: PTH207
    return sorted((file for file in found if not file.is_dir()), key=str)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only once they are all on disk."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.parent / f".softcount-{uuid.uuid4().hex}"
    try:
        if given.exists() and not given.is_file():  # a pipe or device must not be replaced
            with given.open("wb") as stream:
                yield stream
            return
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SoftcountError(f"Cannot write {path}: {error.strerror or error}.") from error
