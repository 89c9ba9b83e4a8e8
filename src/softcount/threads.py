"""A thread pool whose results come back in order, so the number of threads never shows."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads would compete with ours."""
    limits: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limits


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(length)."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class Threads:
    """A pool lives for a `with` block, or else for one `map`, so a fork has no thread to lose."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        wanted = -1 if n_jobs is None else n_jobs
        self.count = wanted if wanted > 0 else max(1, cores() + 1 + wanted)
        self._pool: ThreadPoolExecutor | None = None

    def __reduce__(self) -> Any:
        """Work that is sent to a cluster runs on the thread that it is given there."""
        return "SERIAL" if self is SERIAL else (Threads, (1,))

    def __enter__(self) -> Self:
        if self.count > 1:
            self._pool = ThreadPoolExecutor(self.count, "softcount")
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield work(item) in order. Few results wait at a time, which bounds memory."""
        if self.count == 1 or len(items) < 2:
            yield from map(work, items)
            return
        if self._pool is None:
            with Threads(self.count) as threads:
                yield from threads.map(work, items)
            return
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(self._pool.submit(work, item))
            if len(waiting) > 2 * self.count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def run(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Do work(item) for its effect."""
        deque(self.map(work, items), maxlen=0)


SERIAL = Threads(1)
