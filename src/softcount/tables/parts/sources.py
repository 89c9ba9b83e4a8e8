"""From what the user passed as X to parts: where they will live, and how large they are."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

from softcount.errors import SoftcountError
from softcount.tables.parts.base import Stored
from softcount.tables.parts.cluster import OnWorkers, connected, is_dask
from softcount.tables.parts.disk import OnDisk
from softcount.tables.reading import File
from softcount.tables.reading.excerpt import Excerpt
from softcount.tables.reading.sources import Batch
from softcount.tables.resources import Budget
from softcount.threads import Threads

CELL_BYTES = 8
FIRST_ROWS = 1000


def as_file(X: Any) -> Any:
    return File(X) if isinstance(X, str | os.PathLike) and not isinstance(X, File) else X


def is_remote(X: Any) -> bool:
    return is_dask(X) or (isinstance(X, File) and X.scheduler is not None)


def is_large(X: File | pl.LazyFrame, budget: Budget) -> bool:
    """Whether X does not fit. An excerpt is in memory already."""
    if isinstance(X, pl.LazyFrame):
        return not budget.holds(X.select(pl.len()).collect().item() * _row_bytes(X))
    return not isinstance(X, Excerpt) and not budget.holds(X.size)


def _row_bytes(X: pl.LazyFrame) -> int:
    """Texts can be far longer than numbers, which the first rows show."""
    types = X.collect_schema().dtypes()
    first = X.head(FIRST_ROWS).collect() if pl.String in types else pl.DataFrame()
    return max(CELL_BYTES * len(types), int(first.estimated_size()) // max(len(first), 1))


def frames_of(X: File | pl.LazyFrame, budget: Budget) -> Iterator[Any]:
    """Part after part, read once. A file's have their cells' own text."""
    if isinstance(X, File):
        return (Excerpt(cells, X) for cells in X.texts(budget.part))
    rows = max(budget.part // _row_bytes(X), 1)
    return iter(X.collect_batches(chunk_size=rows))


def stored(
    X: Any, beside: Sequence[Any], budget: Budget, stack: ExitStack, threads: Threads
) -> tuple[Stored[tuple[Any, ...]], list[int]]:
    """Each part's data, with its partition of those of `beside` that are Dask's; and its length."""
    if is_remote(X):
        client = connected(X.scheduler if isinstance(X, File) else None, stack, threads.count)
        parts = OnWorkers.of(client, _delayed(X, beside, budget))
        return parts, parts.gather(lambda own: _length(own[0]))
    sizes: list[int] = []

    def counted(batch: Batch) -> Batch:
        sizes.append(len(batch.cells))
        return batch

    def kept(batches: Iterable[Batch]) -> OnDisk[Batch]:
        sizes.clear()  # text may have to be parsed anew
        return OnDisk(map(counted, batches), stack, threads)

    none = [None] * len(beside)
    if isinstance(X, File):
        batches = X.parsed(budget.part, kept)
        return batches.map(lambda batch: (Excerpt(batch.cells, X), *none)), sizes
    return kept(map(Batch, frames_of(X, budget))).map(lambda batch: (batch.cells, *none)), sizes


def _length(data: Any) -> int:
    return len(data.cells if isinstance(data, Excerpt) else data)


def is_dask_array(collection: Any) -> bool:
    return hasattr(collection, "rechunk")


def partitions(X: Any) -> list[Any]:
    """Of a Dask table, series or array, as delayed values."""
    if not hasattr(type(X), "ndim"):
        raise SoftcountError(
            f"A Dask {type(X).__name__} is no table. Pass a Dask DataFrame or array."
        )
    if is_dask_array(X):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    return list(X.to_delayed())


def aligned(given: Any, n_parts: int) -> list[Any]:
    """Labels or weights for each partition: its own if they are Dask's, and else None."""
    if not is_dask(given):
        return [None] * n_parts
    if len(own := partitions(given)) != n_parts:
        raise SoftcountError(
            f"X has {n_parts:,} partitions, and its labels or weights have {len(own):,}. Make "
            "them a column of X, and pass its name."
        )
    return own


def _delayed(X: Any, beside: Sequence[Any], budget: Budget) -> list[Any]:
    import dask

    if isinstance(X, File):
        empty = Excerpt(pl.DataFrame(), X)
        read = dask.delayed(lambda reader: Excerpt(reader().cells, empty), pure=False)
        data = [read(reader) for reader in X.readers(budget.part)]
    else:
        data = partitions(X)
    together = dask.delayed(lambda *own: own, pure=False)
    return list(map(together, data, *(aligned(given, len(data)) for given in beside)))
