"""SQUAREM, which extrapolates from three EM steps. Here it acts on the sufficient statistics."""

import math

from softcount.arrays import Floats
from softcount.families.product import Statistics

FIRST_LIMIT = 4.0  # on the step length


def step_length(first: float, second: float, third: float) -> float:
    """Estimate 1 / (1 - rate of convergence) from three objectives in a row.

    Gains shrink by the rate squared, and have no units. The length is rounded to a power of √2,
    so that rounding noise in the objective seldom alters the path. A length of 1 is plain EM.
    """
    if not (math.isfinite(first) and first < second < third):
        return 1.0
    rate = math.sqrt((third - second) / (second - first))
    return math.inf if rate >= 1 else 2 ** (round(-2 * math.log2(1 - rate)) / 2)


def extrapolated(
    first: Statistics, second: Statistics, third: Statistics, length: Floats | float
) -> Statistics:
    """Step to s₀ + 2·length·r + length²·v, where r = s₁ - s₀ and v = s₂ - 2s₁ + s₀."""
    ahead = first * (length - 1) ** 2 + third * length**2 + second * (-2 * length * (length - 1))
    return ahead.kept_near(third)


def next_limit(limit: float, length: float, is_accepted: bool) -> float:
    """Raise the limit on the step length after a success at it, and lower it after a failure."""
    if not is_accepted:
        return max(length / 4, 2.0)
    return 4 * limit if length == limit else limit
