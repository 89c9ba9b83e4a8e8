"""From what the user passed as X to parts: where they will live, and how large they are."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

from softcount.errors import SoftcountError
from softcount.forks import require_threads
from softcount.tables.containers import is_dask
from softcount.tables.parts.base import StoredParts
from softcount.tables.parts.cluster import OnWorkers, connected
from softcount.tables.parts.disk import OnDisk
from softcount.tables.reading import File
from softcount.tables.reading.excerpt import Excerpt
from softcount.tables.reading.sources import CellBatch
from softcount.tables.resources import Budget
from softcount.threads import Threads

CELL_BYTES = 8
FIRST_ROWS = 1000


def as_file(X: Any) -> Any:
    """Make a path a `File`, and leave anything else as it is."""
    return File(X) if isinstance(X, str | os.PathLike) and not isinstance(X, File) else X


def is_remote(X: Any) -> bool:
    """Tell whether the rows of X are to stay on the workers of a cluster."""
    return is_dask(X) or (isinstance(X, File) and X.scheduler is not None)


def is_large(X: File | pl.LazyFrame, budget: Budget) -> bool:
    """Tell whether X does not fit. An excerpt is in memory already."""
    if isinstance(X, pl.LazyFrame):
        require_threads("A lazy frame")
        return not budget.holds(X.select(pl.len()).collect().item() * _row_bytes(X))
    return not isinstance(X, Excerpt) and not budget.holds(X.size)


def _row_bytes(X: pl.LazyFrame) -> int:
    """Estimate the size of a row from the first rows, as texts can be far longer than numbers."""
    types = X.collect_schema().dtypes()
    first = X.head(FIRST_ROWS).collect() if pl.String in types else pl.DataFrame()
    return max(CELL_BYTES * len(types), int(first.estimated_size()) // max(len(first), 1))


def frames_of(X: File | pl.LazyFrame, budget: Budget) -> Iterator[Any]:
    """Yield part after part, reading X once. A file's parts have their cells as written."""
    if isinstance(X, File):
        return (Excerpt(cells, X) for cells in X.texts(budget.part))
    rows = max(budget.part // _row_bytes(X), 1)
    return iter(X.collect_batches(chunk_size=rows))


def stored(
    X: Any, beside: Sequence[Any], budget: Budget, stack: ExitStack, threads: Threads
) -> tuple[StoredParts[tuple[Any, ...]], list[int]]:
    """Store X in parts, and give their lengths.

    Each part is its data, and then for each of `beside` the partition of a Dask collection or None.
    """
    if is_remote(X):
        client = connected(X.scheduler if isinstance(X, File) else None, stack, threads.count)
        parts = OnWorkers.of(client, _delayed(X, beside, budget))
        return parts, parts.gather(lambda part: _length(part[0]))
    sizes: list[int] = []

    def counted(batch: CellBatch) -> CellBatch:
        sizes.append(len(batch.cells))
        return batch

    def kept(batches: Iterable[CellBatch]) -> OnDisk[CellBatch]:
        sizes.clear()  # text may have to be parsed anew
        return OnDisk(map(counted, batches), stack, threads)

    no_partitions = [None] * len(beside)
    if isinstance(X, File):
        batches = X.parsed(budget.part, kept)
        return batches.map(lambda batch: (Excerpt(batch.cells, X), *no_partitions)), sizes
    batches = kept(map(CellBatch, frames_of(X, budget)))
    return batches.map(lambda batch: (batch.cells, *no_partitions)), sizes


def _length(data: Any) -> int:
    return len(data.cells if isinstance(data, Excerpt) else data)


def is_dask_array(collection: Any) -> bool:
    return hasattr(collection, "rechunk")


def partitions(X: Any) -> list[Any]:
    """List the partitions of a Dask table, series or array, as delayed values."""
    if not hasattr(type(X), "ndim"):
        raise SoftcountError(
            f"A Dask {type(X).__name__} is no table. Pass a Dask DataFrame or array."
        )
    if is_dask_array(X):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    return list(X.to_delayed())


def aligned(given: Any, n_parts: int) -> list[Any]:
    """Give each partition its labels or weights if they are Dask's, and else None."""
    if not is_dask(given):
        return [None] * n_parts
    by_partition = partitions(given)
    if len(by_partition) != n_parts:
        raise SoftcountError(
            f"X has {n_parts:,} partitions, and its labels or weights have {len(by_partition):,}. "
            "Make them a column of X, and pass its name."
        )
    return by_partition


def _delayed(X: Any, beside: Sequence[Any], budget: Budget) -> list[Any]:
    import dask

    if isinstance(X, File):
        empty = Excerpt(pl.DataFrame(), X)
        read = dask.delayed(lambda reader: Excerpt(reader().cells, empty), pure=False)
        data = [read(reader) for reader in X.readers(budget.part)]
    else:
        data = partitions(X)
    together = dask.delayed(lambda *items: items, pure=False)
    return list(map(together, data, *(aligned(given, len(data)) for given in beside)))
