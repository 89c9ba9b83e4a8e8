"""A real column's typical variance within a state, which scales its prior and its floor.

The column's own variance would not do: it grows with the distance between states. The rules here
err on the narrow side, so that wide states do not widen the tight ones.
"""

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.families.gaussian.least_squares import residuals, standardized
from softcount.families.statistics import Sums, variances_of
from softcount.threads import Threads

MOST_SLOPES = 8  # terms by whose slope the rows are split
ROUNDING = 1e-9  # in standard deviations


def thinned(values: Floats, most: int = 250_000) -> Floats:
    """Take at most so many rows, at even steps."""
    return values[:: 1 + len(values) // most]


def lower_quartile(by_state: Floats) -> Floats:
    """Find each column's lower quartile among its numbers, or NaN if it has none."""
    places = np.maximum((~np.isnan(by_state)).sum(axis=0) - 1, 0) // 4
    return np.take_along_axis(np.sort(by_state, axis=0), places[None], axis=0).ravel()


def of_hidden_states(values: Floats, n_states: int, threads: Threads) -> Floats:
    """Take it from the widths of windows that each hold 1 / 4K of the column's distinct values.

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
    """Take it from the states' variances, or where no state varies, from the whole column's."""
    typical = lower_quartile(_variances(known))
    return np.where(np.isnan(typical), np.nan_to_num(_variances(pooled)[0]), typical)


def _variances(moments: Sums) -> Floats:
    """Give NaN for a variance that is no more than rounding."""
    variances = variances_of(moments)
    return np.where(variances > (2.0**-54 * moments["mean"]) ** 2, variances, np.nan)


def of_hidden_regressions(values: Floats, is_number: Flags, n_states: int) -> float:
    """Take it from least trimmed squares on 1 / 2K of the distinct rows, or give infinity.

    The searches begin at all rows, those above and below the common fit, and those that would
    steepen and flatten it. That leaves nothing to chance, or to the rows' order and repeats.
    """
    values = thinned(values)
    values = thinned(np.unique(values[~np.isnan(values.sum(axis=1))], axis=0), 2_000)
    size = max(len(values) // (2 * n_states), 10 + 5 * len(is_number))
    if size >= len(values):
        return np.inf
    points, everyone = standardized(values, np.ones(len(values)))
    terms = [0, *(1 + np.flatnonzero(is_number)[:MOST_SLOPES])]
    pulls = residuals(points, np.ones(len(values))) * points[:, terms].T
    sizes = [*np.geomspace(max(len(values) // 2, size), size, 6).astype(int), *[size] * 4]
    found = []
    for chosen in everyone, *(pulls > ROUNDING), *(pulls < -ROUNDING):
        for kept in sizes:
            misses = abs(residuals(points, chosen.astype(float)))
            chosen = misses <= np.partition(misses, kept - 1)[kept - 1] + ROUNDING
        found.append((misses[chosen] ** 2).mean())
    # The central half of a Gaussian has a seventh of its variance.
    least = min((variance for variance in found if variance > ROUNDING**2), default=np.inf)
    return float(7 * least * values[:, -1].var()) if np.isfinite(least) else np.inf
