"""Student's t with ν degrees of freedom, of p cells at a squared distance δ from the centre.

    log density = peak - (ν + p) / 2 × log(1 + δ / ν)

EM weighs such a row by u = (ν + p) / (ν + δ). The score for ν needs the row's `pull`, which is
1 - u - log(1 + δ / ν). It is tiny at a large ν, so it is summed as it is and not in parts.
"""

from typing import Any

from softcount.arrays import Floats
from softcount.kernels.lanes import (
    STRIP,
    if_above,
    if_number,
    kernel,
    load_strip,
    log,
    splat_strip,
    store,
    total,
)
from softcount.kernels.tiles import TILE, copy_from, copy_into, scratch, transpose_into


@kernel
def _bounded(x: Any) -> Any:
    return if_above(x, 1e300, 1e300, x)


@kernel
def _log_and_reciprocal(x: Any) -> tuple[Any, Any]:
    """log(1 + x) and 1 / (1 + x), for x ≥ 0."""
    x = _bounded(x)
    rounded = x + 1.0
    reciprocal = 1.0 / rounded
    return log(rounded) + (x - (rounded - 1.0)) * reciprocal, reciprocal  # restores the rounding


@kernel
def add_student(
    values: Floats, means: Floats, curvatures: Floats, powers: Floats, peaks: Floats, out: Floats
) -> None:
    """out[state, row] += Σ peak - power × log(1 + curvature (x - mean)²), over observed cells."""
    tile, sums = scratch(means.shape[1], TILE), scratch(len(means), TILE)
    for start in range(0, len(values), TILE):
        rows = min(TILE, len(values) - start)
        transpose_into(tile, values, start, rows)
        copy_into(sums, out, start, rows)
        for state in range(len(means)):
            for column in range(means.shape[1]):
                peak, power = peaks[state, column], powers[state, column]
                for row in range(0, rows, STRIP):
                    residual = load_strip(tile, (column, row)) - means[state, column]
                    logs, _ = _log_and_reciprocal(curvatures[state, column] * residual * residual)
                    term = if_number(residual, peak - power * logs)
                    store(sums, (state, row), load_strip(sums, (state, row)) + term)
        copy_from(sums, out, start, rows)


@kernel
def student_sums(
    values: Floats,
    weights: Floats,
    means: Floats,
    curvatures: Floats,
    degrees: Floats,
    sums: Floats,
) -> None:
    """Sum over each column's observed cells, with p = 1 and δ / ν = curvature (x - mean)².

    With r = x - mean and s = 1 / (1 + δ / ν), `sums` (5, states, columns) gains the weighted sums
    of 1, s, s r, s r² and the pull.
    """
    tile, responsibilities = scratch(means.shape[1], TILE), scratch(len(means), TILE)
    for start in range(0, len(values), TILE):
        rows = min(TILE, len(values) - start)
        transpose_into(tile, values, start, rows)
        copy_into(responsibilities, weights, start, rows)
        for state in range(len(means)):
            for column in range(means.shape[1]):
                mass = count = first = second = pulls = splat_strip(0.0)
                inverse = 1 / degrees[state, column]
                for row in range(0, rows, STRIP):
                    x = load_strip(tile, (column, row))
                    weight = if_number(x, load_strip(responsibilities, (state, row)))
                    residual = if_number(x, x - means[state, column])
                    square = _bounded(curvatures[state, column] * residual * residual)
                    logs, reciprocal = _log_and_reciprocal(square)
                    scaled = weight * reciprocal
                    mass, count = mass + weight, count + scaled
                    pulls += scaled * (square - inverse) - weight * logs
                    first += scaled * residual
                    second += scaled * residual * residual
                found = total(mass), total(count), total(first), total(second), total(pulls)
                for part in range(5):
                    sums[part, state, column] += found[part]


@kernel
def add_tails(halves: Floats, sizes: Floats, degrees: Floats, out: Floats) -> None:
    """out[state, row] -= (ν + p) / 2 × log(1 + δ / ν), from `halves` = -δ / 2 and p by row."""
    states, length = halves.shape
    tile, counts, sums = scratch(states, TILE), scratch(1, TILE), scratch(states, TILE)
    for start in range(0, length, TILE):
        rows = min(TILE, length - start)
        copy_into(tile, halves, start, rows)
        copy_into(counts, sizes, start, rows)
        copy_into(sums, out, start, rows)
        for state in range(states):
            factor = -2 / degrees[state]
            for row in range(0, rows, STRIP):
                logs, _ = _log_and_reciprocal(factor * load_strip(tile, (state, row)))
                power = 0.5 * (load_strip(counts, (0, row)) + degrees[state])
                store(sums, (state, row), load_strip(sums, (state, row)) - power * logs)
        copy_from(sums, out, start, rows)


@kernel
def reweigh(halves: Floats, sizes: Floats, degrees: Floats, weights: Floats, pulls: Floats) -> None:
    """Overwrite `halves` = -δ / 2 with weight × u. pulls[state] gains Σ weight × pull."""
    states, length = halves.shape
    tile, counts, responsibilities = scratch(states, TILE), scratch(1, TILE), scratch(states, TILE)
    for start in range(0, length, TILE):
        rows = min(TILE, length - start)
        copy_into(tile, halves, start, rows)
        copy_into(counts, sizes, start, rows)
        copy_into(responsibilities, weights, start, rows)
        for state in range(states):
            inverse, sums = 1 / degrees[state], splat_strip(0.0)
            for row in range(0, rows, STRIP):
                weight = load_strip(responsibilities, (state, row))
                square = _bounded(-2 * inverse * load_strip(tile, (state, row)))
                logs, reciprocal = _log_and_reciprocal(square)
                scaled, expected = weight * reciprocal, inverse * load_strip(counts, (0, row))
                sums += scaled * (square - expected) - weight * logs
                store(tile, (state, row), scaled * (1.0 + expected))
            pulls[state] += total(sums)
        copy_from(tile, halves, start, rows)
