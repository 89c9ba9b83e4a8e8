"""The values on which a kernel column is counted: all of its own, unless they are very many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.tables.columns import LARGEST, Label, as_label

MOST_KNOTS = 2048
MOST_HEAPS = 1 << 18
BY_RANK, BY_VALUE, WIDEST_GAPS = 512, 512, 128


class Heaps(NamedTuple):
    """Ascending values, and how often each occurs."""

    values: Floats
    counts: Integers

    @classmethod
    def of(cls, cells: Floats) -> "Heaps":
        """Cells too large to model are left for encoding to name."""
        observed = np.clip(cells[~np.isnan(cells)], -LARGEST, LARGEST)
        return cls(*np.unique(observed, return_counts=True))

    def joined(self, other: "Heaps") -> "Heaps":
        """Past a limit, the knots so far take over the counts of the values below them."""
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts)).astype(np.intp)
        if len(values) <= MOST_HEAPS:
            return Heaps(values, counts)
        kept = np.union1d(values[:: 1 + 2 * len(values) // MOST_HEAPS], _thinned(values, counts))
        return Heaps(kept, np.bincount(np.searchsorted(kept, values), counts).astype(np.intp))

    def knots(self) -> tuple[Label, ...]:
        values = _thinned(*self) if len(self.values) > MOST_KNOTS else self.values
        return tuple(map(as_label, values))


def _thinned(values: Floats, counts: Integers) -> Floats:
    """Choose knots: close where rows are dense, never far apart, and on every heap."""
    keep = np.zeros(len(values), bool)
    keep[np.searchsorted(np.cumsum(counts), np.linspace(0, counts.sum(), BY_RANK))] = True
    bins = np.floor((values - values[0]) / (values[-1] - values[0]) * BY_VALUE)
    keep[1:] |= bins[1:] > bins[:-1]
    gaps = np.diff(values)
    widest = np.argsort(gaps, kind="stable")[-WIDEST_GAPS:]
    keep[widest] = keep[widest + 1] = True
    return values[keep]


def more_knots(old: Sequence[Label], new: Sequence[Label]) -> tuple[Label, ...]:
    """Keep the old knots, which hold counts. Past the limit, add only where they are sparse."""
    known, fresh = np.array(old, np.float64), np.array(new, np.float64)
    every = np.union1d(known, fresh)
    if len(every) > MOST_KNOTS:
        fresh = np.setdiff1d(fresh, known)
        places = np.searchsorted(known, fresh)
        widths = np.diff(known, prepend=-np.inf, append=np.inf)
        is_wide = widths > (every[-1] - every[0]) / BY_VALUE
        is_crowded = np.bincount(places, minlength=len(widths)) > max(len(new) / 128, 8)
        every = np.union1d(known, fresh[(is_wide | is_crowded)[places]])
    return tuple(map(as_label, every))
