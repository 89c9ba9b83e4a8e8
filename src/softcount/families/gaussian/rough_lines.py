"""Rough lines through rows whose states are unknown, for starts and for the scale of the prior."""

import numpy as np

from softcount.arrays import Flags, Floats, ratio
from softcount.families.gaussian.least_squares import solve_normal_equations

MOST_ROWS = 2_000
MOST_SLOPES = 8  # terms by whose slope the rows are split
ROUNDING = 1e-9  # in standard deviations


def standardized(values: Floats, weights: Floats) -> tuple[Floats, Flags]:
    """Rows of 1, the terms and the response in units of their spread; and which are complete.

    The other rows are all 0.
    """
    complete = ~np.isnan(values.sum(axis=1))
    weights = weights * complete
    if not weights.any():
        return np.zeros((len(values), values.shape[1] + 1)), complete
    shares = weights / weights.sum()
    offsets = np.where(complete[:, None], values - values[weights.argmax()], 0.0)
    offsets -= shares @ offsets
    scaled = ratio(offsets, np.sqrt(shares @ offsets**2), 0.0)
    return np.column_stack([np.ones(len(values)), scaled]) * complete[:, None], complete


def residuals(points: Floats, weights: Floats) -> Floats:
    """Of all the standardized rows, from the least-squares line through those that have weight."""
    chosen = np.flatnonzero(weights)
    some = points[chosen]
    products = some.T * weights[chosen] @ some
    coefficients = solve_normal_equations(products, 1e-11)
    return np.asarray(points[:, -1] - points[:, :-1] @ coefficients)


def tightest_variance(values: Floats, is_number: Flags, n_states: int) -> float:
    """About a line that 1 / 2K of the distinct rows hug, by least trimmed squares; or infinity.

    The searches begin at all rows, those above and below the common line, and those that would
    steepen and flatten it. That leaves nothing to chance, or to the rows' order and repeats.
    """
    values = values[:: 1 + len(values) // 250_000]
    values = np.unique(values[~np.isnan(values.sum(axis=1))], axis=0)
    values = values[:: 1 + len(values) // MOST_ROWS]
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
