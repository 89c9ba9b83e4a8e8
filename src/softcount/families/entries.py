"""Entries: parameters or statistics under their labels, free of any family's layout.

They are how values travel: to and from the tidy table and the model file, from a `start` or
`fixed` into a fit, and into a model that has gained levels, words or classes.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from softcount.arrays import Floats
from softcount.tables.columns import Index, Label

# A column's name, and the labels of its slots. None for a single number per state.
Slot: TypeAlias = tuple[str | None, Sequence[Label] | None]


class Entry(NamedTuple):
    part: str
    column: str | None
    levels: Sequence[Label] | None
    values: Floats  # (states, levels), or (states, 1)


Entries: TypeAlias = Mapping[tuple[str, str | None], Entry]


def keyed(entries: Iterable[Entry]) -> dict[tuple[str, str | None], Entry]:
    return {(entry.part, entry.column): entry for entry in entries}


def threshold_labels(levels: Sequence[Label]) -> tuple[str, ...]:
    """Label the thresholds between ordered levels."""
    return tuple(f"{lower}|{upper}" for lower, upper in pairwise(levels))


def bounds_of(slots: Sequence[Slot]) -> list[int]:
    return list(accumulate([0, *(1 if levels is None else len(levels) for _, levels in slots)]))


def split(part: str, slots: Sequence[Slot], values: Floats) -> list[Entry]:
    """Split a (states, slots) array into one entry per column."""
    bounds = bounds_of(slots)
    return [
        Entry(part, column, levels, values[:, start:stop])
        for (column, levels), start, stop in zip(slots, bounds, bounds[1:], strict=False)
    ]


def arrange(entries: Entries, part: str, slots: Sequence[Slot], n_states: int) -> Floats:
    """Lay out entries as a (states, slots) array, by label, with NaN for what they lack.

    An entry with levels is a row of a matrix over columns, and one without is its diagonal
    element. So covariances and variances stand in for each other.
    """
    bounds = bounds_of(slots)
    result = np.full((n_states, bounds[-1]), np.nan)
    for (column, levels), start, stop in zip(slots, bounds, bounds[1:], strict=False):
        entry = entries.get((part, column))
        if entry is None:
            continue
        if entry.levels is levels or entry.levels == levels:
            result[:, start:stop] = entry.values
            continue
        index = Index([str(column)] if levels is None else levels)
        given = [str(column)] if entry.levels is None else entry.levels
        places = np.array([index.find(level) for level in given])
        result[:, start + places[places >= 0]] = entry.values[:, places >= 0]
    return result


def overlaid(default: Floats | float, given: Floats) -> Floats:
    """Take the given values, and the default where they are NaN."""
    return np.where(np.isnan(given), default, given)
