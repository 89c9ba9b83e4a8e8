"""Which kinds would take a column that its own kind refuses. The kinds' own checks decide."""

from collections.abc import Iterable

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.tables.kinds import ColumnKind, Support

PROBES = np.array([[-100.5], [-1], [0], [0.25], [0.5], [1], [2], [100.5]])


def kinds_that_fit(refusing: ColumnKind, values: Floats, kinds: Iterable[ColumnKind]) -> list[str]:
    """Name the kinds that best suit these (rows, 1) cells, the best first.

    That is one which wraps the refusing kind, as 'zero+gamma' does 'gamma', and else the one that
    allows the least beyond these cells. A column with two bounds had better keep its range.
    """
    fitting = {
        kind.name: kind
        for kind in kinds
        if kind.name != refusing.name and not _refused(kind, values).any()
    }
    wrappers = [name for name in fitting if name.endswith(f"+{refusing.name}")]
    unbounded = [
        name
        for name, kind in fitting.items()
        if kind.support.is_numeric and kind.support is not Support.CIRCLE
    ]
    # Among equals, the plainest name is that of the plainest kind.
    unbounded.sort(key=lambda name: (-_refused(fitting[name], PROBES).sum(), len(name)))
    within_range = [name for name, kind in fitting.items() if kind.keeps_range]
    if refusing.support is Support.CIRCLE or refusing.ranges:  # the units or edges are at fault
        return []
    if refusing.support is Support.UNIT_INTERVAL:
        return wrappers or within_range
    return wrappers or unbounded[:1]


def _refused(kind: ColumnKind, values: Floats) -> Flags:
    checked = kind.invalid_cells(values)
    return checked[0] if checked else np.zeros(values.shape, bool)
