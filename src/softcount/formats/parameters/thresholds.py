"""Thresholds that are specified by hand, and the levels that they lie between."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, listing
from softcount.families.entries import Entry, threshold_labels
from softcount.tables.columns import Label


def threshold_entry(
    part: str, column: str, given: Any, levels: Sequence[Label], n_states: int
) -> Entry:
    """Read a list of numbers, or a dict by 'low|high'. Unnamed levels are 0, 1, 2…"""
    try:
        values = np.array(list(given.values()) if isinstance(given, Mapping) else given, np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim != 1 or not len(values):
        raise SoftcountError(
            f"The {part}s of {column!r} must be one list of numbers, which all the states share."
        )
    if isinstance(given, Mapping):
        labels = tuple(map(str, given))
    else:
        labels = threshold_labels(levels or range(len(values) + 1))
    if len(labels) != len(values):
        raise SoftcountError(f"{column!r} needs a {part} for each of {listing(labels)}.")
    return Entry(part, column, labels, np.tile(values, (n_states, 1)))
