"""A sample laid out for counting."""

import math
from dataclasses import replace

import numpy as np

from softcount.arrays import Integers
from softcount.learning.structure.problem import SearchRows

LARGEST = 2**64 - 1


def condensed(sample: SearchRows) -> SearchRows:
    """The same sample with equal rows merged, and each category's commonest level coded 0."""
    cells, weights = list(sample.cells), np.asarray(sample.weights, np.float64)
    categories = [node for node, kind in enumerate(sample.kinds) if kind == "category"]
    rows = np.arange(len(weights))
    if len(categories) == len(cells):
        keys, _ = _number(sample, categories)
        rows = np.argsort(keys)
        keys = keys[rows]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        rows, weights = rows[firsts], np.add.reduceat(weights[rows], firsts)
    rare = np.zeros(len(rows), np.min_scalar_type(len(cells)))
    for node in categories:
        codes = cells[node].take(rows)
        commonest = int(np.bincount(codes.astype(np.intp), weights).argmax())
        swap = np.arange(sample.sizes[node], dtype=np.min_scalar_type(sample.sizes[node] - 1))
        swap[[0, commonest]] = commonest, 0
        cells[node] = swap.take(codes)
        rare += cells[node] != 0
    # With rows of equal length together, the processor predicts the counting loop's branches.
    order = np.argsort(rare, kind="stable")
    return replace(sample, cells=tuple(cell.take(order) for cell in cells), weights=weights[order])


def settings(sample: SearchRows, nodes: list[int]) -> tuple[Integers, int]:
    """Each row's setting of the categories `nodes`, and a bound that is at most the row count."""
    keys, bound = _number(sample, nodes)
    if bound > len(keys):
        keys, bound = _renumber(keys)
    return keys.astype(np.uint32), bound


def _number(sample: SearchRows, nodes: list[int]) -> tuple[Integers, int]:
    """The codes as digits of one number, in the narrowest type, and a bound on that number."""
    sizes = [int(sample.sizes[node]) for node in nodes]
    keys = np.zeros(len(sample.weights), np.min_scalar_type(min(math.prod(sizes), LARGEST)))
    bound = 1
    for node, size in zip(nodes, sizes, strict=True):
        if bound * size > LARGEST:
            keys, bound = _renumber(keys)
        keys *= size
        keys += sample.cells[node]
        bound *= size
    return keys, bound


def _renumber(keys: Integers) -> tuple[Integers, int]:
    seen, places = np.unique(keys, return_inverse=True)
    return places.astype(np.uint64), len(seen)
