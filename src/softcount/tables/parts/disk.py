"""Parts in a temporary file, of which one at a time is mapped into memory."""

import mmap
import operator
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any, NamedTuple

from softcount.errors import SoftcountError
from softcount.tables.parts.base import Add, Part, Result, StoredParts, in_turn
from softcount.tables.parts.packing import packed, unpacked
from softcount.threads import Threads

ALIGNMENT = 64  # bytes


class Location(NamedTuple):
    """Where one value lies in the file."""

    start: int
    spans: list[slice]  # of its buffers, from the start


def _rounded_up(offset: int, multiple: int) -> int:
    return offset + -offset % multiple


class Cache:
    """The file has no name, so it is gone when the process ends, however that happens."""

    def __init__(self, stack: ExitStack, threads: Threads) -> None:
        self.stack, self.threads = stack, threads
        self.end = 0
        with self._writing():
            self.file = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SoftcountError(
                f"Cannot write the temporary cache in {tempfile.gettempdir()}: "
                f"{error.strerror or error}. Set TMPDIR to a folder with more room."
            ) from error

    def put(self, value: Any) -> Location:
        location = Location(_rounded_up(self.end, mmap.ALLOCATIONGRANULARITY), [])
        self.end = location.start
        with self._writing():
            for buffer in packed(value):
                if len(buffer):
                    self.end = self.file.seek(_rounded_up(self.end, ALIGNMENT))
                offset = self.end - location.start
                location.spans.append(slice(offset, offset + len(buffer)))
                self.end += len(buffer)
                while len(buffer):  # an unbuffered write may take only some
                    buffer = buffer[self.file.write(buffer) :]
        return location

    def get(self, location: Location) -> Any:
        size = location.spans[-1].stop
        mapped = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_COPY, offset=location.start)
        return unpacked([memoryview(mapped)[span] for span in location.spans], self.threads)


class OnDisk(StoredParts[Part]):
    """`stack` closes the cache, and those of all the parts that are made from these."""

    def __init__(self, parts: Iterable[Part], stack: ExitStack, threads: Threads) -> None:
        self.cache = Cache(stack, threads)
        super().__init__(list(map(self.cache.put, parts)))

    def __iter__(self) -> Iterator[Part]:
        return self._visits(lambda part: part)

    def _visits(self, visit: Callable[[Part], Result]) -> Iterator[Result]:
        def work(place: int) -> Result:
            return visit(self.recipes[place](self.cache.get(self.handles[place])))

        return in_turn(work, range(len(self)), self.told)

    def total(self, visit: Callable[[Part], Result], add: Add = operator.add) -> Result:
        return reduce(add, self._visits(visit))

    def _beside(self, parts: Iterable[Result]) -> "OnDisk[Result]":
        return OnDisk(parts, self.cache.stack, self.cache.threads)

    def kept(self) -> "OnDisk[Part]":
        return self._beside(self)

    def regrouped(
        self, cut: Callable[[Part], Mapping[int, Any]], join: Callable[[list[Any]], Result]
    ) -> "OnDisk[Result]":
        cache = Cache(self.cache.stack, self.cache.threads)
        locations = defaultdict(list)
        for pieces in self._visits(cut):
            for key, piece in pieces.items():
                locations[key].append(cache.put(piece))
        self.release()
        with cache.file:
            return self._beside(
                join(list(map(cache.get, locations[key]))) for key in sorted(locations)
            )

    def release(self) -> None:
        self.cache.file.close()
