"""Generalised linear models. `terms` is (terms, rows), and weights are (lines, rows)."""

from softcount.arrays import Floats
from softcount.kernels.lanes import (
    STRIP,
    exp,
    if_above,
    kernel,
    load_strip,
    splat_strip,
    store,
    total,
)
from softcount.kernels.tiles import TILE, copy_from, copy_into, scratch

# The greatest log mean: in a density, and in sums that multiply the mean by two terms.
GREATEST_LOG, GREATEST_SUMMED_LOG = 700.0, 200.0


@kernel
def _add_products(tile: Floats, weights: Floats, rows: int, scaled: Floats, out: Floats) -> None:
    """out[a, b] += Σ weight × tile[a] × tile[b], for b ≤ a. `weights` is one line."""
    for a in range(len(tile)):
        for row in range(0, rows, STRIP):
            store(scaled, (0, row), load_strip(weights, (0, row)) * load_strip(tile, (a, row)))
        for b in range(0, a + 1, 2):  # two sums at a time share their loads
            other = min(b + 1, a)
            first = second = splat_strip(0.0)
            for row in range(0, rows, STRIP):
                factor = load_strip(scaled, (0, row))
                first += factor * load_strip(tile, (b, row))
                second += factor * load_strip(tile, (other, row))
            out[a, b] += total(first)
            if other > b:
                out[a, other] += total(second)


@kernel
def _mirror(matrices: Floats) -> None:
    for line in range(len(matrices)):
        for a in range(matrices.shape[1]):
            for b in range(a):
                matrices[line, b, a] = matrices[line, a, b]


@kernel
def sum_products(terms: Floats, weights: Floats, out: Floats) -> None:
    """Fill zeros of shape (lines, terms, terms) with each line's Σ weight z zᵀ."""
    tile, factors, scaled = scratch(len(terms), TILE), scratch(1, TILE), scratch(1, TILE)
    for start in range(0, terms.shape[1], TILE):
        rows = min(TILE, terms.shape[1] - start)
        copy_into(tile, terms, start, rows)
        for line in range(len(weights)):
            copy_into(factors, weights[line : line + 1], start, rows)
            _add_products(tile, factors, rows, scaled, out[line])
    _mirror(out)


@kernel
def add_poisson_regression(
    terms: Floats, counts: Floats, constants: Floats, coefficients: Floats, out: Floats
) -> None:
    """out[state, row] += count × η - exp η - constant, with η = coefficients[state] · z.

    `counts` and `constants` are one line each.
    """
    tile, sums = scratch(len(terms), TILE), scratch(len(out), TILE)
    events, offsets = scratch(1, TILE), scratch(1, TILE)
    for start in range(0, terms.shape[1], TILE):
        rows = min(TILE, terms.shape[1] - start)
        copy_into(tile, terms, start, rows)
        copy_into(events, counts, start, rows)
        copy_into(offsets, constants, start, rows)
        copy_into(sums, out, start, rows)
        for row in range(0, rows, STRIP):
            for state in range(len(out)):
                link = splat_strip(0.0)
                for term in range(len(terms)):
                    link += coefficients[state, term] * load_strip(tile, (term, row))
                link = if_above(link, GREATEST_LOG, GREATEST_LOG, link)
                logs = load_strip(events, (0, row)) * link - exp(link)
                logs -= load_strip(offsets, (0, row))
                store(sums, (state, row), load_strip(sums, (state, row)) + logs)
        copy_from(sums, out, start, rows)


@kernel
def sum_poisson_regression(
    terms: Floats,
    counts: Floats,
    coefficients: Floats,
    weights: Floats,
    gradients: Floats,
    curvatures: Floats,
) -> None:
    """Fill zeros with each state's Σ weight (count - μ) z and Σ weight μ z zᵀ, where μ = exp η."""
    tile, events = scratch(len(terms), TILE), scratch(1, TILE)
    factors, scaled = scratch(1, TILE), scratch(1, TILE)
    for start in range(0, terms.shape[1], TILE):
        rows = min(TILE, terms.shape[1] - start)
        copy_into(tile, terms, start, rows)
        copy_into(events, counts, start, rows)
        for state in range(len(weights)):
            copy_into(factors, weights[state : state + 1], start, rows)
            for row in range(0, rows, STRIP):
                link = splat_strip(0.0)
                for term in range(len(terms)):
                    link += coefficients[state, term] * load_strip(tile, (term, row))
                mean = exp(if_above(link, GREATEST_SUMMED_LOG, GREATEST_SUMMED_LOG, link))
                weight = load_strip(factors, (0, row))
                store(scaled, (0, row), weight * (load_strip(events, (0, row)) - mean))
                store(factors, (0, row), weight * mean)
            for term in range(len(terms)):
                pull = splat_strip(0.0)
                for row in range(0, rows, STRIP):
                    pull += load_strip(scaled, (0, row)) * load_strip(tile, (term, row))
                gradients[state, term] += total(pull)
            _add_products(tile, factors, rows, scaled, curvatures[state])
    _mirror(curvatures)
