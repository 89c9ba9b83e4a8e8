"""Fewer rows that stand for the same data: exactly, by merging copies, or roughly, by sampling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, Values, read_only
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows, stack
from softcount.tables.parts.base import Parts
from softcount.threads import spans

SUBSAMPLE = 8_000  # rows
SCALE_ROWS, SCALE_CELLS = 249_999, 1 << 23
MOST_EXCEPTIONS = 1000


def joined(pieces: Sequence[Rows]) -> Rows:
    """Put the pieces one below another."""
    if len(pieces) == 1:
        return pieces[0]
    labels = [rows.labels for rows in pieces if rows.labels is not None]
    return Rows(
        tuple(map(stack, zip(*(rows.values for rows in pieces), strict=True))),
        np.concatenate([rows.weights for rows in pieces]),
        np.concatenate(labels) if labels else None,
    )


# Merging copies


def collapsed(rows: Rows, groups: Sequence[Sequence[Column]], n_labels: int = 0) -> Rows:
    """Keep each distinct row of a few categories once, with its copies as weight."""
    place, *others = (place for place, group in enumerate(groups) if group)
    if others or not groups[place][0].is_categorical:
        return rows
    shape = [len(column.levels) + 1 for column in groups[place]]
    shape.append(1 if rows.labels is None else n_labels + 1)
    n_patterns = math.prod(shape)
    if n_patterns > min(16 * len(rows), 1 << 21):
        return rows
    weights = np.zeros(n_patterns)
    for span in spans(len(rows), 1 << 19):
        labels = 0 if rows.labels is None else rows.labels[span] + 1
        keys = np.ravel_multi_index((*rows.values[place][span].T, labels), shape)
        weights += np.bincount(keys, rows.weights[span], n_patterns)
    patterns = np.flatnonzero(weights)
    *codes, labels = np.unravel_index(patterns, shape)
    values = [np.empty((len(patterns), 0), cells.dtype) for cells in rows.values]
    values[place] = read_only(np.transpose(codes).astype(rows.values[place].dtype))
    return Rows(tuple(values), weights[patterns], None if rows.labels is None else labels - 1)


def count_distinct(rows: Rows, most: int) -> int:
    """Count the different rows that have any weight, but no further than `most`."""
    seen: set[tuple[bytes, ...]] = set()
    for span in spans(len(rows), 256):
        some = rows[span]
        keys = zip(*map(_row_keys, some.values), strict=True)
        seen.update(key for key, weight in zip(keys, some.weights, strict=True) if weight)
        if len(seen) >= most:
            return most
    return len(seen)


def _row_keys(values: Values) -> list[bytes]:
    """Give each row bytes that are equal where the cells are: -0 is 0, and there is one NaN."""
    if sparse.issparse(values):
        bags = values.sorted_indices()
        cells = np.column_stack([bags.indices, bags.data])
        return [bag.tobytes() for bag in np.split(cells, bags.indptr[1:-1])]
    return [row.tobytes() for row in np.where(np.isnan(values), np.nan, values + 0.0)]


# Random samples, on which starts compete


def subsample_size(n_rows: int, cells_per_row: int, n_parameters: int, n_states: int) -> int | None:
    """Choose enough rows for starts to compete on, or None if they may as well take all."""
    wanted = max(SUBSAMPLE, 5 * n_parameters)
    affordable = min(1_000_000 // cells_per_row, 2_000_000 // n_states)
    size = max(min(wanted, affordable), 50 * n_states, 250)
    return size if n_rows > 2 * size else None


def part_of_subsample(
    rows: Rows, size: int | None, fraction: float, random: np.random.Generator
) -> Rows:
    """Draw one part's `fraction` of a sample of about `size` rows. No size takes them all."""
    if size is None:
        return rows
    return subsample(rows, size * fraction, random) if fraction else rows[np.arange(0)]


def subsample(rows: Rows, size: float, random: np.random.Generator) -> Rows:
    """Draw about `size` rows by weight, and reweight them. Every label keeps its fair chance."""
    total = rows.weights.sum()
    stratum_weights: Floats = np.array([total])
    strata = np.broadcast_to(0, len(rows))
    if rows.labels is not None:
        strata = rows.labels + 1
        stratum_weights = np.asarray(np.bincount(strata, rows.weights), np.float64)
    factors = size / total + size / (np.maximum(stratum_weights, 1e-300) * len(stratum_weights))
    chosen, inclusion = [], []
    for span in spans(len(rows), 1 << 18):
        probabilities = np.minimum(rows.weights[span] * factors[strata[span]] / 2, 1)
        picked = np.flatnonzero(random.random(len(probabilities)) < probabilities)
        chosen.append(span.start + picked)
        inclusion.append(probabilities[picked])
    sample = rows[np.concatenate(chosen)]
    weights = sample.weights / np.concatenate(inclusion) * min(1, size / total)
    return replace(sample, weights=weights)


# A systematic sample, from which the weak prior takes its scale


def scale_sample(parts: Parts[Rows]) -> Rows:
    """Take evenly spaced rows, which do not depend on where the table is cut into parts.

    If a real column does not vary among them, the first rows in which it does are added.
    """
    sizes, widths = zip(*parts.gather(lambda rows: (len(rows), _n_reals(rows))), strict=True)
    most = 1
    if widths[0]:
        most = min(SCALE_ROWS, max(SCALE_CELLS // widths[0], 2 * MOST_EXCEPTIONS))
    spacing = math.ceil(sum(sizes) / most)
    if spacing <= 1 and len(parts) == 1:
        return parts.total(lambda rows: rows)

    def spaced(rows: Rows, start: int) -> Rows:
        return _without_words(rows, np.arange(-start % spacing, len(rows), spacing))

    starts = [0, *accumulate(sizes[:-1])]
    sample = joined(parts.map(spaced, starts).gather(lambda rows: rows))
    constants = _constant_columns(sample) if spacing > 1 else []
    if not constants:
        return sample
    per_column = max(MOST_EXCEPTIONS // len(constants), 2)

    def exceptions(rows: Rows, group: int, place: int, usual: float) -> Rows:
        cells = rows.values[group][:, place]
        differs = (cells != usual) & ~np.isnan(cells)
        return _without_words(rows, np.flatnonzero(differs)[:per_column])

    found = parts.total(
        lambda rows: [exceptions(rows, *constant) for constant in constants],
        lambda *sums: [_first(joined(pair), per_column) for pair in zip(*sums, strict=True)],
    )
    return joined([_first(sample, max(most - sum(map(len, found)), 1)), *found])


def _is_real(values: Values) -> bool:
    return not sparse.issparse(values) and values.dtype.kind == "f" and values.shape[1] > 0


def _n_reals(rows: Rows) -> int:
    return sum(values.shape[1] for values in rows.values if _is_real(values))


def _constant_columns(rows: Rows) -> list[tuple[int, int, float]]:
    """Find the group, the place and the value of each real column that does not vary."""
    return [
        (group, place, lowest)
        for group, values in enumerate(rows.values)
        if _is_real(values)
        for place, lowest in enumerate(np.fmin.reduce(values))
        if not (values[:, place] > lowest).any()
    ]


def _without_words(rows: Rows, places: Integers) -> Rows:
    """Take these rows, but leave their texts empty, since words have no scale."""
    values = (
        sparse.csr_array((len(places), cells.shape[1])) if sparse.issparse(cells) else cells[places]
        for cells in rows.values
    )
    return Rows(tuple(values), rows.weights[places])


def _first(rows: Rows, count: int) -> Rows:
    return rows[np.arange(min(len(rows), count))]
