"""Numeric columns that are independent given the state. `values` is (rows, columns), gaps NaN."""

from softcount.arrays import Floats
from softcount.kernels.lanes import (
    STRIP,
    if_above,
    if_number,
    kernel,
    load_strip,
    splat_strip,
    store,
    total,
)
from softcount.kernels.tiles import TILE, copy_from, copy_into, scratch, transpose_into


@kernel
def add_normal(
    values: Floats, means: Floats, curvatures: Floats, peaks: Floats, out: Floats
) -> None:
    """out[state, row] += Σ peak - curvature (x - mean)², over the row's observed cells."""
    states, columns = means.shape
    tile, sums = scratch(columns, TILE), scratch(states, TILE)
    for start in range(0, len(values), TILE):
        rows = min(TILE, len(values) - start)
        transpose_into(tile, values, start, rows)
        copy_into(sums, out, start, rows)
        for row in range(0, rows, STRIP):
            for state in range(states):
                result = load_strip(sums, (state, row))
                for column in range(columns):
                    residual = load_strip(tile, (column, row)) - means[state, column]
                    term = peaks[state, column] - curvatures[state, column] * residual * residual
                    result += if_number(residual, term)
                store(sums, (state, row), result)
        copy_from(sums, out, start, rows)


@kernel
def add_poisson(values: Floats, rates: Floats, log_rates: Floats, out: Floats) -> None:
    """out[state, row] += Σ x log rate - rate, over the row's observed cells."""
    states, columns = rates.shape
    tile, sums = scratch(columns, TILE), scratch(states, TILE)
    for start in range(0, len(values), TILE):
        rows = min(TILE, len(values) - start)
        transpose_into(tile, values, start, rows)
        copy_into(sums, out, start, rows)
        for row in range(0, rows, STRIP):
            for state in range(states):
                result = load_strip(sums, (state, row))
                for column in range(columns):
                    x = load_strip(tile, (column, row))
                    events = if_above(x, 0.0, x * log_rates[state, column], 0.0)  # 0 log 0 = 0
                    result += if_number(x, events - rates[state, column])
                store(sums, (state, row), result)
        copy_from(sums, out, start, rows)


@kernel
def add_moments(
    values: Floats, weights: Floats, counts: Floats, means: Floats, scatters: Floats
) -> None:
    """Merge each column's weight, mean and Σ weight (x - mean)² into (states, columns) arrays.

    A tile is centred before it is squared, so no offset costs digits: on the mean so far if that
    outweighs the tile or lies within it, and otherwise on the mean of the tile.
    """
    states, columns = means.shape
    tile, responsibilities = scratch(columns, TILE), scratch(states, TILE)
    for start in range(0, len(values), TILE):
        rows = min(TILE, len(values) - start)
        transpose_into(tile, values, start, rows)
        copy_into(responsibilities, weights, start, rows)
        for column in range(columns):
            for state in range(states):
                before, centre = counts[state, column], means[state, column]
                count = slip = squares = 0.0
                for _ in range(3):
                    centre += slip
                    mass = first = second = splat_strip(0.0)
                    for row in range(0, rows, STRIP):
                        x = load_strip(tile, (column, row))
                        weight = load_strip(responsibilities, (state, row))
                        residual = if_number(x, x - centre)
                        mass += if_number(x, weight)
                        first += weight * residual
                        second += weight * residual * residual
                    count, squares = total(mass), total(second)
                    slip = total(first) / count
                    if count <= before or count * slip * slip <= 0.9 * squares:
                        break
                if count <= 0:
                    continue
                scatter = max(squares - count * slip * slip, 0.0)
                step = centre - means[state, column] + slip
                fraction = count / (before + count)
                counts[state, column] = before + count
                means[state, column] += fraction * step
                scatters[state, column] += scatter + before * fraction * step * step
