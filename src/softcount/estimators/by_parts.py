"""SHIM."""

import copy
import inspect
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from softcount.arrays import pairwise_sum
from softcount.errors import SoftcountError
from softcount.estimators.pieces import (
    Piece,
    budget_of,
    by_sequence,
    is_apart,
    pieces_of,
    rows_by_key,
)
from softcount.tables.columns import as_label
from softcount.tables.parts.base import in_turn
from softcount.tables.parts.cluster import is_dask
from softcount.tables.parts.disk import OnDisk
from softcount.tables.parts.moving import joined
from softcount.tables.parts.sources import aligned, as_file, frames_of, is_remote, partitions
from softcount.tables.table import Table

Verb = TypeVar("Verb", bound=Callable[..., Any])


def by_parts(verb: Verb) -> Verb:
    """For a method with an answer for each row of X. On Dask the answer is lazy."""
    form = inspect.signature(verb)

    @wraps(verb)
    def run(model: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(form.bind(model, X := as_file(X), *arguments, **keywords).arguments)
        has_cells = not is_dask(X) and not isinstance(given.get("y"), str | None)
        if has_cells or not is_apart(model, X, given.get("lengths")):
            return verb(model, X, *arguments, **keywords)
        del given["self"], given["X"]
        random = model._generator(given.get("random_state"))

        def own_arguments() -> dict[str, Any]:
            """Each part draws from a seed of its own."""
            seed = {"random_state": int(random.integers(2**63))}
            return given | seed if "random_state" in form.parameters else given

        if is_dask(X):
            return _lazily(_alone(model), verb.__name__, X, own_arguments)
        return joined(list(streamed(model, X, lambda own: verb(model, own, **own_arguments()))))

    return cast(Verb, run)


def summed(complaint: str) -> Callable[[Verb], Verb]:
    """For a method of X, y and weights that gives sums, of which the second must not be 0."""

    def decorate(verb: Verb) -> Verb:
        @wraps(verb)
        def run(model: Any, X: Any, y: Any, weights: Any, **options: Any) -> Any:
            name = verb.__name__
            if not is_apart(model, X := as_file(X), options.get("lengths")):
                sums = verb(model, X, y, weights, **options)
            else:
                timeline = getattr(model._fitted, "timeline", None)
                with pieces_of(model, X, y, weights, timeline) as (pieces, _):
                    alone = _alone(model) if is_remote(X) else model
                    sums = pieces.total(
                        lambda piece: getattr(alone, name)(*piece, **options), pairwise_sum
                    )
            if not sums[1] and not (isinstance(X, Table) and X.origin is not None):
                raise SoftcountError(complaint)
            return sums

        return cast(Verb, run)

    return decorate


def _alone(model: Any) -> Any:
    """A copy that later fits leave as it is. Dask's threads take the place of its own."""
    return copy.copy(model).set_params(n_jobs=1)


def _taken(answer: Any, rows: Any) -> Any:
    return getattr(answer, "iloc", answer)[rows]


# Files and lazy frames


def streamed(model: Any, X: Any, work: Callable[[Table], Any]) -> Iterator[Any]:
    """Arrays or tables that `work` makes of the parts, row for row, in the order of X's rows."""
    tables = _numbered(frames_of(X, budget_of(model)))
    if not (timeline := getattr(model._fitted, "timeline", None)):
        yield from in_turn(work, tables, set())
        return
    with ExitStack() as stack, model._threads() as threads:
        ends: list[int] = []

        def noted(table: Table) -> Piece:
            ends.append(table.row_names.numbers(table.n_rows))
            return Piece(table)

        def answered(piece: Piece) -> dict[int, tuple[Any, Any]]:
            table = piece.table
            numbers, answer = table.row_names.numbers(np.arange(table.n_rows)), work(table)
            homes = rows_by_key(np.searchsorted(ends, numbers, "right")) or {0: numbers}
            return {key: (numbers[rows], answer[rows]) for key, rows in homes.items()}

        pieces = by_sequence(model, OnDisk(map(noted, tables), stack, threads), timeline.sequence)
        yield from pieces.regrouped(answered, _restored)


def _numbered(frames: Iterator[Any]) -> Iterator[Table]:
    start = 0
    for frame in frames:
        yield (table := Table(frame, start))
        start += table.n_rows


def _restored(pieces: Sequence[tuple[Any, Any]]) -> Any:
    """From rows' positions and their answers."""
    positions, answers = zip(*pieces, strict=True)
    return _taken(joined(answers), np.argsort(np.concatenate(positions)))


# Dask


def _lazily(model: Any, name: str, X: Any, own_arguments: Callable[[], dict[str, Any]]) -> Any:
    import dask

    frames = partitions(X)
    labels: Any = own_arguments().get("y")
    if not is_dask(labels) and not isinstance(labels, str | None):
        raise SoftcountError("With a Dask table, y must name a column, or be a Dask series.")
    none = {"y": labels._meta} if is_dask(labels) else {}
    empty = np.empty((0, *X.shape[1:]), X.dtype) if hasattr(X, "rechunk") else X._meta
    like = _answer(model, name, empty, own_arguments() | none)
    shared = dask.delayed(model, traverse=False, pure=False)
    if timeline := getattr(model._fitted, "timeline", None):
        n_groups = len(frames) if timeline.sequence else 1
        cut = dask.delayed(partial(_by_hash, timeline.sequence, n_groups), nout=n_groups)
        answer = dask.delayed(_sequences_answer, nout=len(frames))
        groups = zip(*map(cut, frames), strict=True)
        found = [answer(shared, name, own_arguments() | none, *own) for own in groups]
        answers = [dask.delayed(_restored)(list(own)) for own in zip(*found, strict=True)]
    else:
        answers = [
            dask.delayed(_answer)(shared, name, frame, own_arguments() | ({"y": y} if none else {}))
            for frame, y in zip(frames, aligned(labels, len(frames)), strict=True)
        ]
    return _collection(answers, like)


def _answer(model: Any, name: str, frame: Any, arguments: dict[str, Any]) -> Any:
    try:
        return getattr(model, name)(frame, **arguments)
    except SoftcountError as error:
        if "(counting from 1)" not in str(error):
            raise
        raise SoftcountError(f"{error} Rows are counted within their partition.") from None


def _by_hash(sequence: str | None, n_groups: int, frame: Any) -> list[tuple[Any, Any]]:
    keys = np.zeros(len(frame), np.intp)
    if n_groups > 1 and len(frame):
        codes, names = Table(frame).labels(str(sequence))
        keys = np.array([0, *(zlib.crc32(str(as_label(x)).encode()) for x in names)])[codes]
    groups, none = rows_by_key(keys % n_groups), np.arange(0)
    return [(rows := groups.get(key, none), _taken(frame, rows)) for key in range(n_groups)]


def _sequences_answer(model: Any, name: str, arguments: Any, *pieces: Any) -> list[Any]:
    """Whole sequences from every partition, and their answers as each partition needs them."""
    positions, frames = zip(*pieces, strict=True)
    answer = _answer(model, name, joined(frames), arguments)
    bounds = np.cumsum([0, *map(len, positions)])
    return [(own, _taken(answer, slice(*bounds[at : at + 2]))) for at, own in enumerate(positions)]


def _collection(answers: Sequence[Any], like: Any) -> Any:
    import dask.array
    import dask.dataframe

    if isinstance(like, tuple):
        return tuple(_collection([own[at] for own in answers], x) for at, x in enumerate(like))
    if not isinstance(like, np.ndarray):
        return dask.dataframe.from_delayed(answers, meta=like, verify_meta=False)
    shape = np.nan, *like.shape[1:]
    arrays = [dask.array.from_delayed(own, shape, like.dtype) for own in answers]
    return dask.array.concatenate(arrays, allow_unknown_chunksizes=True)
