"""The inputs of a fit. For a table in parts, a digest stands in while the layout is decided."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.errors import SoftcountError, gathered_notices
from softcount.tables.digest import sampled, witnesses
from softcount.tables.inputs import NO_WEIGHT, Inputs, name_of
from softcount.tables.parts.base import Parts, StoredParts
from softcount.tables.parts.pieces import Piece, is_in_parts, pieces_of
from softcount.tables.parts.sources import as_file
from softcount.tables.resources import Resources
from softcount.tables.sequence_inputs import SequenceInputs
from softcount.tables.sequences import Timeline
from softcount.tables.times import Step, common_step


@dataclass(frozen=True)
class Digest(Inputs):
    """A sample of the rows, and the witnesses that show what a sample could miss."""

    all_parts: Parts[Inputs]
    common_timeline: Timeline | None

    @property
    def timeline(self) -> Timeline | None:
        return self.common_timeline

    def parts(self) -> Parts[Inputs]:
        """Give all the rows, under the names that this table's columns have been given."""
        places = self.table.places
        return self.all_parts.map(lambda part: replace(part, table=part.table.with_places(places)))


@contextmanager
def opened(
    X: Any,
    labels: Any,
    weights: Any,
    resources: Resources,
    *,
    read: Callable[[Any, Any, Any], Inputs] = Inputs.of,
    timeline: Timeline | None = None,
    lengths: Any = None,
    is_known: bool = False,
) -> Iterator[Inputs]:
    """Give the inputs of a table in memory, or else a `Digest` whose parts last for the context.

    `read` makes inputs of X, labels and weights, or of each part's. With a `timeline`, it is
    `SequenceInputs.read`, which takes the last two arguments.
    """
    _ = resources.budget  # which checks the argument, whatever X is
    X = as_file(X)
    if not is_in_parts(X, resources, lengths):
        if timeline:
            yield SequenceInputs.read(X, labels, weights, timeline, lengths, is_known)
        else:
            yield read(X, labels, weights)
        return
    with pieces_of(X, labels, weights, timeline, resources) as (pieces, n_rows):
        if timeline:
            timeline = _with_common_step(timeline, pieces)
            read = partial(SequenceInputs.read, timeline=timeline)
        parts: Parts[Inputs] = pieces.map(lambda piece: read(*piece))
        if weights is not None and n_rows:
            sizes = parts.gather(lambda part: part.table.n_rows)
            parts, n_rows = parts.only(sizes), sum(sizes)
            if not n_rows:
                raise SoftcountError(NO_WEIGHT)
        yield _digest_of(parts, n_rows, name_of(labels), timeline)


def _with_common_step(timeline: Timeline, pieces: StoredParts[Piece]) -> Timeline:
    """Settle one step of time for all the pieces."""
    if timeline.time is None or timeline.step:
        return timeline

    def step_and_size(piece: Piece) -> tuple[Step | None, int]:
        with gathered_notices():  # which may not hold for the common step
            inputs = SequenceInputs.read(*piece, timeline)
        return inputs.timeline.step, piece.table.n_rows

    return replace(timeline, step=common_step(pieces.gather(step_and_size), timeline.fills))


def _digest_of(
    parts: Parts[Inputs], n_rows: int, target: str | None, timeline: Timeline | None
) -> Digest:
    piece, _ = parts.total(partial(_digest_of_part, n_rows or 1), _joined_digests)
    table, labels = copy.copy(piece.table), copy.copy(piece.labels)
    table.parts = parts.map(lambda part: part.table)
    if labels:
        labels.parts = parts.map(lambda part: part.labels)
    return Digest(table, piece.weights, labels, target, parts, timeline)


class _PartialDigest(NamedTuple):
    """The sampled rows and the witnesses of some of the parts."""

    piece: Piece  # whose weights are numbers
    is_sampled: Flags

    @classmethod
    def of(cls, piece: Piece, weights: Floats, is_sampled: Flags) -> "_PartialDigest":
        is_kept = is_sampled | witnesses(piece.table)
        if piece.labels:
            is_kept |= witnesses(piece.labels)
        rows = np.flatnonzero(is_kept)
        return cls(piece.taken(rows)._replace(weights=weights[rows]), is_sampled[rows])


def _digest_of_part(n_rows_in_all: int, inputs: Inputs) -> _PartialDigest:
    table = inputs.table
    is_sampled = sampled(table.n_rows, n_rows_in_all, table.width or 1)
    return _PartialDigest.of(Piece(table, inputs.labels), inputs.weights, is_sampled)


def _joined_digests(*digests: _PartialDigest) -> _PartialDigest:
    pieces, are_sampled = zip(*digests, strict=True)
    weights = np.concatenate([piece.weights for piece in pieces])
    return _PartialDigest.of(Piece.stacked(pieces), weights, np.concatenate(are_sampled))
