"""Sums of kernels centred on points, with query rows in the lanes; and linear binning.

A term is log weight + Σ over columns of a log factor, whose peak is 0 before reflection.
`queries` is (3 × columns, whole strips). Per column it holds the cell, NaN if empty; the log
factor of a point that lacks the column; and for a category that of a point of the same level.
A row of `forms` is (form, 1 / bandwidth or the log probability of drawing a level afresh,
exponent, first mirror, end of mirrors). A row of `mirrors` is (sign, shift).
"""

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.lanes import (
    STRIP,
    exp,
    if_above,
    if_number,
    kernel,
    load_strip,
    log,
    splat_strip,
    store,
    total,
)
from softcount.kernels.tiles import scratch

GAUSSIAN, PARABOLIC, TRIANGULAR, LEVELS = range(4)  # compact: (1 - u²)^exponent, and 1 - |u|
RUN = 128  # points at a time: their terms for a strip stay in the first cache
NEGLIGIBLE = 42.0  # a run this far below the largest term, in logs, is under rounding error


@kernel
def _terms(
    points: Floats,
    logs: Floats,
    forms: Floats,
    mirrors: Floats,
    queries: Floats,
    start: int,
    row: int,
    out: Floats,
) -> None:
    """out[i, :STRIP] = the terms of points[:, start + i] for the strip of queries at `row`."""
    count = min(RUN, len(logs) - start)
    for i in range(count):
        store(out, (i, 0), splat_strip(logs[start + i]))
    for column in range(len(points)):
        form, scale, exponent = forms[column, 0], forms[column, 1], forms[column, 2]
        first, last = int(forms[column, 3]), int(forms[column, 4])
        cell, centres = load_strip(queries, (3 * column, row)), points[column, start:]
        half = if_number(cell, splat_strip(-0.5))
        x, reach = if_number(cell, cell), if_number(cell, splat_strip(scale))
        if form == GAUSSIAN and first == last:  # the usual case has a loop to itself
            root = reach * 0.5**0.5
            for i in range(count):
                if centres[i] == centres[i]:
                    u = (x - centres[i]) * root
                    store(out, (i, 0), load_strip(out, (i, 0)) - u * u)
                else:
                    gap = load_strip(queries, (3 * column + 1, row))
                    store(out, (i, 0), load_strip(out, (i, 0)) + gap)
            continue
        for i in range(count):
            centre = centres[i]
            if centre != centre:
                factor = load_strip(queries, (3 * column + 1, row))
            elif form == LEVELS:
                other = load_strip(queries, (3 * column + 1, row)) + reach
                same = load_strip(queries, (3 * column + 2, row))
                factor = if_above((x - centre) * (x - centre), 0.25, other, same)
            elif form == GAUSSIAN:  # the centre itself is nearer than any of its images
                u = (x - centre) * reach
                factor, images = half * u * u, splat_strip(1.0)
                for mirror in range(first, last):
                    u = (x - (mirrors[mirror, 0] * centre + mirrors[mirror, 1])) * reach
                    images += exp(half * u * u - factor)
                factor += if_number(cell, log(images))
            else:
                images = splat_strip(0.0)
                for mirror in range(first - 1, last):
                    image = centre
                    if mirror >= first:
                        image = mirrors[mirror, 0] * centre + mirrors[mirror, 1]
                    u = (x - image) * reach
                    base = 1.0 - (u * u if form == PARABOLIC else if_above(u, 0.0, u, 0.0 - u))
                    height = splat_strip(1.0)
                    for _ in range(int(exponent)):
                        height *= base
                    images += if_above(base, 0.0, height, 0.0)
                factor = if_number(cell, if_above(images, 0.0, log(images), -np.inf))
            store(out, (i, 0), load_strip(out, (i, 0)) + factor)


@kernel
def log_terms(
    points: Floats, logs: Floats, forms: Floats, mirrors: Floats, queries: Floats, out: Floats
) -> None:
    """out[query, point] = the term."""
    terms = scratch(RUN, STRIP)
    for row in range(0, len(out), STRIP):
        for start in range(0, len(logs), RUN):
            _terms(points, logs, forms, mirrors, queries, start, row, terms)
            for lane in range(min(STRIP, len(out) - row)):
                for i in range(min(RUN, len(logs) - start)):
                    out[row + lane, start + i] = terms[i, lane]


@kernel
def log_sums(
    points: Floats,
    logs: Floats,
    forms: Floats,
    mirrors: Floats,
    queries: Floats,
    runs: Floats,
    without: Integers,
    out: Floats,
) -> None:
    """out[0, query] = log Σ exp(term) over all points but without[query].

    A row of `runs` is the least and greatest first cell of RUN points, and a ceiling on the log
    of their sum. Each strip begins at its nearest run, so that far ones can be passed over.
    """
    terms, greatest = scratch(RUN, STRIP), runs[:, 1].copy()
    for row in range(0, queries.shape[1], STRIP):
        x = load_strip(queries, (0, row))
        top, mass = splat_strip(-np.inf), splat_strip(0.0)
        nearest = np.searchsorted(greatest, queries[0, row])
        for turn in range(len(runs)):
            run = (nearest + turn) % len(runs)
            below, above = runs[run, 0] - x, x - runs[run, 1]
            u = if_above(below, 0.0, below, if_above(above, 0.0, above, 0.0)) * forms[0, 1]
            fall = 0.5 * u * u if forms[0, 0] == GAUSSIAN else if_above(u, 1.0, np.inf, 0.0)
            if total(if_above(runs[run, 2] + NEGLIGIBLE - fall, top, 1.0, 0.0)) == 0:
                continue
            start = run * RUN
            count = min(RUN, len(logs) - start)
            _terms(points, logs, forms, mirrors, queries, start, row, terms)
            for lane in range(STRIP):
                if start <= without[row + lane] < start + count:
                    terms[without[row + lane] - start, lane] = -np.inf
            before = top
            for i in range(count):
                term = load_strip(terms, (i, 0))
                top = if_above(term, top, term, top)
            mass *= exp(before - top)
            for i in range(count):
                mass += exp(load_strip(terms, (i, 0)) - top)
        store(out, (0, row), if_above(mass, 0.0, top + log(mass), -np.inf))


@kernel
def bin_linearly(
    values: Floats, weights: Floats, origins: Floats, scales: Floats, shape: Integers, out: Floats
) -> None:
    """Share each row's weight among the corners of its cell, in the flat lattice `out`.

    A value lies at (value - origin) × scale. Rows off the lattice, or with a gap, are left out:
    `out` has two spare nodes at its end, which may receive them.
    """
    width = values.shape[1]
    if width == 1:
        origin, scale, spare = origins[0], scales[0], len(out) - 2
        line, end = values.reshape(-1), shape[0] - 1.0
        nodes, uppers = np.empty(RUN, np.int32), np.empty(RUN)
        for start in range(0, len(line), RUN):
            some, run_weights = line[start : start + RUN], weights[start : start + RUN]
            for row in range(len(some)):  # free of branches, so that it vectorises
                place = (some[row] - origin) * scale
                place = place if (place >= 0) & (place < end) else spare
                nodes[row], uppers[row] = np.int32(place), place - np.floor(place)
            for row in range(len(some)):
                node, weight = np.uintp(np.uint32(nodes[row])), run_weights[row]
                upper = uppers[row] * weight
                out[node] += weight - upper
                out[node + np.uintp(1)] += upper
        return
    cells, masses = np.empty(1 << width, np.intp), np.empty(1 << width)
    for row in range(len(values)):
        cells[0], masses[0], corners = 0, weights[row], 1
        for column in range(width):
            place = (values[row, column] - origins[column]) * scales[column]
            if not 0 <= place < shape[column] - 1:
                corners = 0
                break
            whole = np.int64(place)
            for corner in range(corners):
                cells[corner] = cells[corner] * shape[column] + whole
                cells[corners + corner] = cells[corner] + 1
                masses[corners + corner] = masses[corner] * (place - whole)
                masses[corner] -= masses[corners + corner]
            corners *= 2
        for corner in range(corners):
            out[cells[corner]] += masses[corner]
