"""A real column's typical variance within a state, which scales its prior and its floor.

The column's own variance would not do: it grows with the distance between states. Both rules
here take a lower quartile, so that wide states do not widen the tight ones.
"""

import numpy as np

from softcount.arrays import Floats, ratio
from softcount.families.statistics import Sums
from softcount.threads import Threads


def of_hidden_states(values: Floats, n_states: int, threads: Threads) -> Floats:
    """From the widths of windows that each hold 1 / 4K of the column's distinct values.

    Fewer than a quarter of them can span the space between two states. Distinct values make the
    rule blind to row order, repeats and weights.
    """

    def width(column: int) -> float:
        distinct = np.sort(values[:, column])
        distinct = distinct[np.append(True, distinct[1:] > distinct[:-1])]  # drops NaN too
        span = max(len(distinct) // (4 * n_states), 1)
        step = max(span // 64, 1)
        windows = np.sort(distinct[span::step] - distinct[:-span:step])
        return float(windows[len(windows) // 4]) if len(windows) else 0.0

    return np.asarray(np.fromiter(threads.map(width, range(values.shape[1])), float) ** 2)


def of_known_states(known: Sums, pooled: Sums) -> Floats:
    """From the states' own variances. Where no state varies, from the whole column's."""
    variances = np.sort(_variances(known), axis=0)  # NaN goes last
    quartile = np.maximum((~np.isnan(variances)).sum(axis=0) - 1, 0) // 4
    typical = np.take_along_axis(variances, quartile[None], axis=0)[0]
    return np.asarray(np.where(np.isnan(typical), np.nan_to_num(_variances(pooled)[0]), typical))


def _variances(counted: Sums) -> Floats:
    """(states, columns), NaN where the spread is no more than rounding."""
    columns, scatter = counted["mean"].shape[1], counted["scatter"]
    diagonal = scatter if scatter.shape[1] == columns else scatter[:, :: columns + 1]
    variances = ratio(diagonal, counted["count"])
    return np.where(variances > (2.0**-54 * counted["mean"]) ** 2, variances, np.nan)
