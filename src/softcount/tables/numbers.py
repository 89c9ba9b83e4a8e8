"""Columns read as float64, a span of rows at a time. Gaps are NaN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats, Integers

# A column's stored numbers; or the codes of the rows in view, and the number that each stands for.
NumberSource = tuple[Any, Floats | None]


@dataclass(frozen=True)
class Numbers:
    """The numbers come from the `places` of a matrix, or else from one source for each column."""

    rows: Integers | None  # those in view, if not all
    sources: Sequence[NumberSource] = ()
    matrix: Any = None
    places: list[int] | slice | None = None

    @property
    def whole(self) -> Floats | None:
        """The user's own array, if it can serve as it is."""
        if not isinstance(self.places, slice) or self.rows is not None:
            return None
        is_ready = self.matrix.dtype == np.float64 and self.matrix.flags.c_contiguous
        return self.matrix if is_ready else None

    def __getitem__(self, span: slice) -> Floats:
        return np.ascontiguousarray(self.in_any_order(span), dtype=np.float64)

    def in_any_order(self, span: slice) -> Any:
        """Read these rows in whichever memory order is cheaper, for a caller who will copy them."""
        rows = span if self.rows is None else self.rows[span]
        if self.matrix is not None:
            return self.matrix[rows][:, self.places].astype(np.float64, copy=False)
        block = np.empty((len(self.sources), span.stop - span.start))
        for column, (cells, lookup) in zip(block, self.sources, strict=True):
            if lookup is not None:
                column[:] = lookup[cells[span]]
            elif isinstance(cells, pl.Series):
                series = cells[rows]
                if series.dtype == pl.Decimal or "128" in str(series.dtype):  # which NumPy lacks
                    series = series.cast(pl.Float64)
                column[:] = series.to_numpy()
            else:
                column[:] = cells[rows]
        return block.T
