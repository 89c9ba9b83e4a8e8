"""Least squares: rows into the triangular factor of a QR decomposition, and gradient steps.

A row's terms are 1, the powers of each z = (x - centre) × gain, a 0 or 1 for each level, and the
target's own z. An empty cell gives terms of 0.
"""

import math

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.lanes import (
    STRIP,
    WIDTH,
    if_above,
    if_number,
    kernel,
    load,
    load_down,
    load_strip,
    splat,
    splat_strip,
    store,
    total,
)

TILE = 128  # rows; a multiple of STRIP
NOTHING = 1e-280  # a sum of squares whose reciprocal could overflow


@kernel
def widen_ranges(values: Floats, low: Floats, high: Floats) -> int:
    """Stretch each column's range over these rows. Gives the number of empty cells."""
    n_rows, width = values.shape
    # WIDTH rows are a whole number of vectors, whose lanes always meet the same columns.
    flat, period, whole = values.reshape(-1), WIDTH * width, n_rows - n_rows % WIDTH
    ends, observed = np.empty((2, period)), splat(0.0)
    for cell in range(period):
        ends[0, cell], ends[1, cell] = np.inf, -np.inf
    for row in range(0, whole, WIDTH):
        some = splat(0.0)
        for cell in range(0, period, WIDTH):
            cells, least, most = (
                load(flat, (row * width + cell,)),
                load(ends, (0, cell)),
                load(ends, (1, cell)),
            )
            store(ends, (0, cell), if_above(least, cells, cells, least))
            store(ends, (1, cell), if_above(cells, most, cells, most))
            some += if_number(cells, 1.0)
        observed += some
    gaps = whole * width - int(total(observed))
    for cell in range(period):
        low[cell % width] = min(low[cell % width], ends[0, cell])
        high[cell % width] = max(high[cell % width], ends[1, cell])
    for row in range(whole, n_rows):
        for place in range(width):
            value = values[row, place]
            low[place] = value if value < low[place] else low[place]
            high[place] = value if value > high[place] else high[place]
            gaps += value != value
    return int(gaps)


@kernel
def _reflect(tile: Floats, multiples: Floats, pivot: int, products: Floats) -> None:
    """Catch up on reflections, and take the pivot's products with itself and the later terms.

    A reflection subtracts a multiple of its pivot's line from each later line. Stores are what
    costs, so an odd pivot leaves those lines as they are, and the next applies two reflections.
    """
    zeros, is_odd = len(tile) - 4, pivot % 2
    even = pivot - 2 + is_odd if pivot else zeros
    odd = pivot - 1 if pivot and not is_odd else zeros
    s0, t0, squares = multiples[0, pivot], multiples[1, pivot], splat_strip(0.0)
    for row in range(0, TILE, STRIP):
        rest = load_strip(tile, (pivot, row)) - s0 * load_strip(tile, (even, row))
        rest = rest - t0 * load_strip(tile, (odd, row))
        store(tile, (pivot, row), rest)
        squares += rest * rest
    products[pivot] = total(squares)
    for a in range(pivot + 1, zeros, 4):
        b, c, d = a + 1, a + 2, a + 3
        s0, s1, s2, s3 = multiples[0, a], multiples[0, b], multiples[0, c], multiples[0, d]
        p0 = p1 = p2 = p3 = splat(0.0)
        if is_odd:
            for row in range(0, TILE, WIDTH):
                first, new = load(tile, (even, row)), load(tile, (pivot, row))
                p0 += (load(tile, (a, row)) - s0 * first) * new
                p1 += (load(tile, (b, row)) - s1 * first) * new
                p2 += (load(tile, (c, row)) - s2 * first) * new
                p3 += (load(tile, (d, row)) - s3 * first) * new
        else:
            t0, t1, t2, t3 = multiples[1, a], multiples[1, b], multiples[1, c], multiples[1, d]
            for row in range(0, TILE, WIDTH):
                first, second = load(tile, (even, row)), load(tile, (odd, row))
                new = load(tile, (pivot, row))
                line = load(tile, (a, row)) - s0 * first - t0 * second
                store(tile, (a, row), line)
                p0 += line * new
                line = load(tile, (b, row)) - s1 * first - t1 * second
                store(tile, (b, row), line)
                p1 += line * new
                line = load(tile, (c, row)) - s2 * first - t2 * second
                store(tile, (c, row), line)
                p2 += line * new
                line = load(tile, (d, row)) - s3 * first - t3 * second
                store(tile, (d, row), line)
                p3 += line * new
        products[a], products[b], products[c], products[d] = (
            total(p0),
            total(p1),
            total(p2),
            total(p3),
        )


@kernel
def update_qr(
    reals: Floats,
    codes: Integers,
    targets: Floats,
    weights: Floats,
    centres: Floats,
    gains: Floats,
    firsts: Integers,
    degree: int,
    triangle: Floats,
) -> None:
    """Add Σ weight × terms termsᵀ to RᵀR, by Householder reflections of R above a tile of rows."""
    size, width = len(triangle), reals.shape[1]
    tile = np.zeros((size + 4, TILE + 8))  # padded to whole groups, and against cache conflicts
    multiples, products = np.zeros((2, size + 4)), np.zeros(size + 4)
    for start in range(0, len(weights), TILE):
        count = min(TILE, len(weights) - start)
        for slot in range(0 if count < TILE else 1 + width * degree, size):
            for row in range(0, TILE, STRIP):
                store(tile, (slot, row), splat_strip(0.0))
        for row in range(count):
            root = math.sqrt(weights[start + row])
            tile[0, row] = root
            for place in range(codes.shape[1]):
                code = codes[start + row, place]
                if code:
                    tile[firsts[place] + code - 1, row] = root
            z = (targets[start + row, 0] - centres[width]) * gains[width]
            tile[size - 1, row] = root * z if z == z else 0.0
        for place in range(width):
            centre, gain = centres[place], gains[place]
            for power in range(degree):
                slot = 1 + place * degree + power
                below = slot - 1 if power else 0
                for row in range(0, count - WIDTH + 1, WIDTH):
                    zs = (load_down(reals, (start + row, place)) - centre) * gain
                    store(tile, (slot, row), if_number(zs, load(tile, (below, row)) * zs))
                for row in range(count - count % WIDTH, count):
                    z = (reals[start + row, place] - centre) * gain
                    tile[slot, row] = tile[below, row] * z if z == z else 0.0
        for pivot in range(size):
            _reflect(tile, multiples, pivot, products)
            if products[pivot] < NOTHING:
                for other in range(pivot + 1, size):
                    multiples[pivot % 2, other] = 0.0
                continue
            length = math.sqrt(triangle[pivot, pivot] ** 2 + products[pivot])
            head = triangle[pivot, pivot] + length
            triangle[pivot, pivot], factor = length, 1 / (length * head)
            for other in range(pivot + 1, size):
                multiple = (head * triangle[pivot, other] + products[other]) * factor
                multiples[pivot % 2, other] = multiple
                triangle[pivot, other] = multiple * head - triangle[pivot, other]


@kernel
def gradient_steps(
    features: Floats,
    targets: Floats,
    weights: Floats,
    order: Integers,
    batch_size: int,
    step: float,
    reach: float,
    penalty: Floats,
    anchor: Floats,
    state: Floats,
) -> None:
    """One step per batch down weight × (features · w - target)² + wᵀ penalty w - 2 anchor · w.

    `state` holds w, the sum of w over the rows so far, and working space. Its width, and that of
    `features`, is a multiple of WIDTH. A `penalty` of one row is a diagonal. No row moves its own
    prediction by more than `reach` times its error.
    """
    size = features.shape[1]
    for start in range(0, len(weights), batch_size):
        stop = min(start + batch_size, len(weights))
        rate = 2 * step / batch_size
        shrink = rate * (stop - start)
        for slot in range(0, size, WIDTH):
            if len(penalty) == 1:
                gradient = load(penalty, (0, slot)) * load(state, (0, slot))
            else:
                gradient = splat(0.0)
                for other in range(size):
                    gradient += state[0, other] * load(penalty, (other, slot))
            store(state, (2, slot), shrink * (gradient - load(anchor, (0, slot))))
        for turn in range(start, stop):
            row = order[turn]
            products, squares = splat(0.0), splat(0.0)
            for slot in range(0, size, WIDTH):
                terms = load(features, (row, slot))
                products += terms * load(state, (0, slot))
                squares += terms * terms
            step_length = min(rate * weights[row], reach / (total(squares) + NOTHING))
            push = step_length * (total(products) - targets[row])
            for slot in range(0, size, WIDTH):
                change = load(state, (2, slot)) + push * load(features, (row, slot))
                store(state, (2, slot), change)
        for slot in range(0, size, WIDTH):
            moved = load(state, (0, slot)) - load(state, (2, slot))
            store(state, (0, slot), moved)
            store(state, (1, slot), load(state, (1, slot)) + float(stop - start) * moved)


@kernel
def expand_terms(
    reals: Floats,
    codes: Integers,
    picked: Integers,
    centres: Floats,
    gains: Floats,
    leads: Floats,
    firsts: Integers,
    degree: int,
    shifts: Floats,
    factors: Floats,
    out: Floats,
) -> None:
    """(term - shift) × factor for the picked rows, with (z + lead) zᵏ⁻¹ in place of zᵏ.

    `codes` holds the picked rows alone.
    """
    width = reals.shape[1]
    for turn in range(len(picked)):
        row, line = picked[turn], out[turn]
        line[0] = 1.0
        if degree == 1:  # vectorises
            for place in range(width):
                line[1 + place] = (reals[row, place] - centres[place]) * gains[place] + leads[place]
        else:
            for place in range(width):
                z = (reals[row, place] - centres[place]) * gains[place]
                term = z + leads[place]
                for power in range(degree):
                    line[1 + place * degree + power] = term
                    term *= z
        for slot in range(1 + width * degree, len(line)):
            line[slot] = 0.0
        for place in range(codes.shape[1]):
            code = codes[turn, place]
            if code:
                line[firsts[place] + code - 1] = 1.0
        for slot in range(len(line)):
            line[slot] = (line[slot] - shifts[slot]) * factors[slot]
