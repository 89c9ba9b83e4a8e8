"""The inputs of a fit. For a table in parts, a digest stands in while the layout is decided."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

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

Sample = tuple[Piece, Floats, Flags]  # some rows, their weights, and which are not just witnesses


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
    """Give the inputs of a table in memory, or else a digest whose parts last for the context.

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
        digest = _digest_of(parts, n_rows)
        digest.table.weights_name = weights if isinstance(weights, str) else None
        yield replace(digest, target=name_of(labels), timeline=timeline)


def _with_common_step(timeline: Timeline, pieces: StoredParts[Piece]) -> Timeline:
    """Settle one step of time for all the pieces."""
    if timeline.time is None or timeline.step:
        return timeline

    def step_and_size(piece: Piece) -> tuple[Step | None, int]:
        with gathered_notices():  # which may not hold for the common step
            order = SequenceInputs.read(*piece, timeline).order
        return order.timeline.step, piece.table.n_rows

    return replace(timeline, step=common_step(pieces.gather(step_and_size), timeline.fills))


def _digest_of(parts: Parts[Inputs], n_rows: int) -> Inputs:
    """Keep a sample of the rows, and the witnesses that show what a sample could miss."""

    def of_part(part: Inputs) -> Sample:
        is_sampled = sampled(part.table.n_rows, n_rows or 1, part.table.width or 1)
        return _thinned(Piece(part.table, part.labels), part.weights, is_sampled)

    def joined(*samples: Sample) -> Sample:
        pieces, weights, are_sampled = zip(*samples, strict=True)
        return _thinned(Piece.stacked(pieces), np.concatenate(weights), np.concatenate(are_sampled))

    piece, weights, _ = parts.total(of_part, joined)
    table, labels = copy.copy(piece.table), copy.copy(piece.labels)
    table.parts = parts.map(lambda part: part.table)
    if labels:
        labels.parts = parts.map(lambda part: part.labels)
    return Inputs(table, weights, labels, None, all_parts=parts)


def _thinned(piece: Piece, weights: Floats, is_sampled: Flags) -> Sample:
    is_kept = is_sampled | witnesses(piece.table)
    if piece.labels:
        is_kept |= witnesses(piece.labels)
    rows = np.flatnonzero(is_kept)
    return piece.taken(rows), weights[rows], is_sampled[rows]
