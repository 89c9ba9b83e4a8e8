"""Newton's method for cumulative logits: P(level ≤ j | state) = σ(threshold j - location).

A level's log probability is log σ(upper) + log σ(-lower) + log(1 - exp(-gap)), where the gap lies
between its two thresholds. So the likelihood is concave, with a logistic term for each state and
threshold and a barrier for each gap. The unknowns are the first threshold and the gaps, which
keeps a level with hardly any rows from spoiling the equations.
"""

import math

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.kernels.lanes import kernel

MOST_STEPS = 200
LEAST_GAIN = 1e-20  # per row, of a step that is followed by another


@kernel
def _solve(matrix: Floats, vector: Floats, first: int) -> None:
    """Solve a positive definite system in place, with the unknowns before `first` held at 0."""
    size = len(vector)
    for pivot in range(first, size):
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            vector[row] -= factor * vector[pivot]
            for column in range(pivot + 1, size):
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            vector[row] -= matrix[row, column] * vector[column]
        vector[row] = vector[row] / matrix[row, row] if row >= first else 0.0


@kernel
def _step(
    counts: Floats, increments: Floats, locations: Floats, is_free: Flags, first: int
) -> float:
    """Take one damped step in place, and give the gain that the whole one promised."""
    n_states, size = len(locations), len(increments)
    curvatures, slopes = np.zeros((n_states, size)), np.zeros(n_states)
    matrix, step = np.zeros((size, size)), np.zeros(size)
    for state in range(n_states):
        x = -locations[state]
        for cut in range(size):
            x += increments[cut]
            below, above = 1 / (1 + math.exp(-x)), 1 / (1 + math.exp(x))
            slope = counts[state, cut] * above - counts[state, cut + 1] * below
            curvature = (counts[state, cut] + counts[state, cut + 1]) * below * above + 1e-200
            for earlier in range(cut + 1):  # each increment moves all the later thresholds
                step[earlier] += slope
                curvatures[state, earlier] += curvature
            slopes[state] -= slope
    gain = 0.0
    for state in range(n_states):  # a free location is eliminated
        inverse = 1 / curvatures[state, 0] if is_free[state] else 0.0
        gain += slopes[state] ** 2 * inverse
        for row in range(size):
            share = curvatures[state, row] * inverse
            step[row] += share * slopes[state]
            for column in range(size):
                matrix[row, column] += curvatures[state, max(row, column)]
                matrix[row, column] -= share * curvatures[state, column]
    for cut in range(1, size):
        odds = 1 / math.expm1(increments[cut])
        for state in range(n_states):
            step[cut] += counts[state, cut] * odds
            matrix[cut, cut] += counts[state, cut] * odds * (1 + odds)
    gradient = step.copy()
    _solve(matrix, step, first)

    moves, reach, shrinkage = np.zeros(n_states), 1e-300, 1.0
    for state in range(n_states):
        if is_free[state]:
            for cut in range(size):
                moves[state] += curvatures[state, cut] * step[cut]
            moves[state] = (moves[state] + slopes[state]) / curvatures[state, 0]
        shift = -moves[state]
        for cut in range(size):
            shift += step[cut]
            reach = max(reach, abs(shift))
    for cut in range(size):
        gain += gradient[cut] * step[cut]
        if cut:
            shrinkage = max(shrinkage, -2 * step[cut] / increments[cut])
    # At this length the logistic terms cannot lose (Bach, 2010), and no gap falls below half.
    length = min(math.log1p(reach) / reach, 1 / shrinkage)
    if not math.isfinite(gain):
        return 0.0
    for cut in range(size):
        increments[cut] += length * step[cut]
    for state in range(n_states):
        locations[state] += length * moves[state]
    return gain


@kernel
def maximize_logits(
    counts: Floats, increments: Floats, locations: Floats, is_free: Flags, firsts: Integers
) -> None:
    """Move each problem's increments and free locations to their optimum, in place.

    `counts` is (problems, states, levels), all above 0 and with a sum of 1 in each problem.
    `increments` is (problems, levels - 1): the first threshold, and then the gaps. Those before a
    problem's entry in `firsts` stay as they are.
    """
    for problem in range(len(counts)):
        for _ in range(MOST_STEPS):
            gain = _step(
                counts[problem],
                increments[problem],
                locations[problem],
                is_free[problem],
                firsts[problem],
            )
            if gain < LEAST_GAIN:
                break
