"""Parts on the workers of a Dask cluster.

Everything there is the result of a task, so the scheduler makes again what a lost worker had.
"""

import ctypes
import logging
import operator
import os
import pickle
import platform
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache, partial, reduce
from typing import Any

from softcount.errors import Notices, SoftcountError, notice
from softcount.tables.parts.base import Add, Part, Result, StoredParts, with_notices
from softcount.tables.parts.packing import packed, unpacked
from softcount.threads import SERIAL, spans

FAN_IN = 16  # sums that one task adds
DASKS_TRIM = "65536"  # bytes: what Dask sets MALLOC_TRIM_THRESHOLD_ to
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names for the options of mallopt


def connected(address: str | None, stack: ExitStack, n_threads: int) -> Any:
    """Connect to the scheduler at `address`, or else to the user's, or to a new local cluster."""
    client = _client(address, stack, n_threads)
    stack.enter_context(_explaining_failures(client))
    if not client.nthreads():
        notice("The Dask cluster has no workers yet. Waiting for one, which `dask worker` starts.")
    return client


@contextmanager
def _explaining_failures(client: Any) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise SoftcountError(
            "One worker after another died on the same partition, as when it is too large for "
            "their memory. Use smaller partitions, or with --scheduler a smaller --memory."
        ) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise SoftcountError(
            "The Dask cluster was lost or restarted. Run again: a fit with a checkpoint resumes."
        ) from error


def _client(address: str | None, stack: ExitStack, n_threads: int) -> Any:
    try:
        from distributed import Client, Scheduler, SpecCluster, Worker, get_client
    except ImportError as error:
        raise SoftcountError("A cluster needs Dask: pip install 'softcount[dask]'.") from error
    if address is not None:
        try:
            return stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise SoftcountError(
                f"Cannot reach a Dask scheduler at {address}. Give the address that `dask "
                "scheduler` printed, such as tcp://127.0.0.1:8786."
            ) from error
    try:
        return get_client()
    except ValueError:  # there is none
        pass
    # Kernels release the GIL, so threads do what processes would, and start at once.
    private = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = SpecCluster(
        scheduler={"cls": Scheduler, "options": private},
        workers={0: {"cls": Worker, "options": {**private, "nthreads": n_threads}}},
        silence_logs=logging.ERROR,
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


class Payload:
    """A value that tells Dask its size, which decides where tasks run and what is spilled."""

    def __init__(self, value: Any, notices: Notices | None = None) -> None:
        self.value = value
        self.notices = notices or Notices()

    def __sizeof__(self) -> int:
        return sum(map(len, packed(self.value)))

    def __reduce__(self) -> Any:
        return _restored, ([bytearray(buffer) for buffer in packed(self.value)], self.notices)


def _restored(buffers: list[bytearray], notices: Notices) -> Payload:
    return Payload(unpacked(buffers, SERIAL), notices)


def _sealed(value: Any) -> bytes:
    """Pickle a value once. Dask would search it for keys, and pickle it anew for each task."""
    import cloudpickle  # type: ignore[import-untyped]

    return bytes(cloudpickle.dumps(value))


@cache
def _reuse_memory() -> None:
    """Restore the limits that glibc settles on for handing memory back to the system.

    Dask has it hand back all freed memory at once. Faulting each block's working arrays in again
    would double the time of a pass.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == DASKS_TRIM and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 1 << 25)
        mallopt(M_TRIM_THRESHOLD, 1 << 26)


def _visited(payload: Payload, recipe: bytes, work: bytes) -> tuple[Any, Notices]:
    _reuse_memory()
    visit, _ = pickle.loads(work)
    result, notices = with_notices(lambda: visit(pickle.loads(recipe)(payload.value)))
    return result, payload.notices + notices


def _added(work: bytes, *visits: tuple[Any, Notices]) -> tuple[Any, Notices]:
    _, add = pickle.loads(work)
    results, notices = zip(*visits, strict=True)
    return reduce(add, results), reduce(operator.add, notices)


def _kept(payload: Payload, recipe: bytes) -> Payload:
    value, notices = with_notices(pickle.loads(recipe), payload.value)
    return Payload(value, payload.notices + notices)


def _piece(payload: Payload, key: int) -> Payload:
    return Payload(payload.value[key])


def _joined(join: bytes, *pieces: Payload) -> Payload:
    return Payload(pickle.loads(join)([piece.value for piece in pieces]))


class OnWorkers(StoredParts[Part]):
    """The handles are futures of `Payload` values."""

    def __init__(self, client: Any, futures: Sequence[Any]) -> None:
        super().__init__(futures)
        self.client = client

    @classmethod
    def of(cls, client: Any, delayed: Sequence[Any]) -> "OnWorkers[Any]":
        import dask

        payloads = [dask.delayed(Payload, pure=False)(part) for part in delayed]
        return cls(client, client.compute(payloads))

    def __iter__(self) -> Iterator[Part]:
        raise SoftcountError(
            "A structure search and stochastic descent need the rows in one process, and these "
            "stay on the workers. Fit a file or a sample in memory; or give the structure, or "
            "solver='exact'."
        )

    def _each(self, task: Callable[..., Any], *shared: Any) -> list[Any]:
        """Submit task(payload, recipe, *shared) for each part."""
        recipes = list(map(_sealed, self.recipes))
        repeated = ([argument] * len(self) for argument in shared)
        return list(self.client.map(task, self.handles, recipes, *repeated, pure=False))

    def total(self, visit: Callable[[Part], Result], add: Add = operator.add) -> Result:
        """The visit, with the parameters in it, reaches each worker once. Sums return by a tree."""
        submit = partial(self.client.submit, pure=False)
        work = submit(bytes, _sealed((visit, add)), key=f"parameters-{uuid.uuid4().hex}")
        level = self._each(_visited, work)
        while len(level) > 1:
            level = [submit(_added, work, *level[span]) for span in spans(len(level), FAN_IN)]
        result: Result
        result, notices = level[0].result()
        notices.tell(len(self), self.told)
        return result

    def kept(self) -> "OnWorkers[Part]":
        result = OnWorkers[Part](self.client, self._each(_kept))
        result.told = self.told
        return result

    def regrouped(
        self, cut: Callable[[Part], Mapping[int, Any]], join: Callable[[list[Any]], Result]
    ) -> "OnWorkers[Result]":
        cuts = self.map(cut).kept()
        submit = partial(self.client.submit, pure=False)
        pieces = defaultdict(list)
        for future, keys in zip(cuts.handles, cuts.gather(list), strict=True):
            for key in keys:
                pieces[key].append(submit(_piece, future, key))
        self.release()
        sealed = _sealed(join)
        joins = [submit(_joined, sealed, *pieces[key]) for key in sorted(pieces)]
        return OnWorkers(self.client, joins)

    def release(self) -> None:
        for future in self.handles:
            future.release()
