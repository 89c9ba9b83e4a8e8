"""Polynomials in place of table look-ups, for cells that have too many distinct values.

The cells come in runs, each of which shares one polynomial for each state. A cell has its row, and
its position from -1 to 1. As in `kernels.categorical`, the states lie in the lanes.
"""

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.lanes import WIDTH, kernel, load, splat, store

TERMS = 8
POSITIONS = -np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)  # Chebyshev's
TO_COEFFICIENTS = np.linalg.inv(np.vander(POSITIONS, increasing=True))  # from the values there


@kernel
def add_polynomials(
    bounds: Integers, rows: Integers, positions: Floats, coefficients: Floats, sums: Floats
) -> None:
    """sums[row, state] += Σ coefficients[run, power, state] × position ** power."""
    for run in range(len(bounds) - 1):
        for lane in range(0, sums.shape[1], WIDTH):
            c0, c1 = load(coefficients, (run, 0, lane)), load(coefficients, (run, 1, lane))
            c2, c3 = load(coefficients, (run, 2, lane)), load(coefficients, (run, 3, lane))
            c4, c5 = load(coefficients, (run, 4, lane)), load(coefficients, (run, 5, lane))
            c6, c7 = load(coefficients, (run, 6, lane)), load(coefficients, (run, 7, lane))
            for cell in range(np.uintp(bounds[run]), np.uintp(bounds[run + 1])):
                t, place = splat(positions[cell]), (rows[cell], lane)
                upper = c4 + t * (c5 + t * (c6 + t * c7))
                value = c0 + t * (c1 + t * (c2 + t * (c3 + t * upper)))
                store(sums, place, load(sums, place) + value)


@kernel
def sum_powers(
    bounds: Integers, rows: Integers, positions: Floats, weights: Floats, sums: Floats
) -> None:
    """sums[run, power, state] = Σ weights[row, state] × position ** power."""
    for run in range(len(bounds) - 1):
        for lane in range(0, weights.shape[1], WIDTH):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for cell in range(np.uintp(bounds[run]), np.uintp(bounds[run + 1])):
                t, weight = splat(positions[cell]), load(weights, (rows[cell], lane))
                square = t * t
                second = weight * square
                fourth = second * square
                sixth = fourth * square
                s0, s1 = s0 + weight, s1 + weight * t
                s2, s3 = s2 + second, s3 + second * t
                s4, s5 = s4 + fourth, s5 + fourth * t
                s6, s7 = s6 + sixth, s7 + sixth * t
            for power, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(sums, (run, power, lane), total)
