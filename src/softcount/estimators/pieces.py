"""SHIM."""

from typing import Any

from softcount.tables.parts import pieces
from softcount.tables.parts.pieces import Piece as Piece
from softcount.tables.parts.pieces import rows_by_key as rows_by_key
from softcount.tables.resources import Resources


def _of(model: Any) -> Resources:
    return Resources(model.n_jobs, getattr(model, "memory", None))


def budget_of(model: Any) -> Any:
    return _of(model).budget


def is_apart(model: Any, X: Any, lengths: Any = None) -> bool:
    return pieces.is_in_parts(X, _of(model), lengths)


def pieces_of(model: Any, X: Any, labels: Any, weights: Any, timeline: Any) -> Any:
    return pieces.pieces_of(X, labels, weights, timeline, _of(model))


def by_sequence(model: Any, stored: Any, sequence: Any) -> Any:
    return pieces.by_sequence(stored, sequence, _of(model))
