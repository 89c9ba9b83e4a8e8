"""Scores of category nodes.

Both criteria are differences: score(child | parents) = F(parents and child) - F(parents), where
F sums over the cells of a set's table. With n a cell's weight and q the number of cells,

    BIC:   F = Σ n ln n - q ln(N) / 2
    BDeu:  F = Σ ln Γ(α / q + n) - ln Γ(α / q)

One pass over the rows gives F for a set with each other category added, and serves every family
that is made of those nodes, whichever is the child.
"""

import math
from collections.abc import Sequence

import numpy as np

from softcount.arrays import Floats
from softcount.kernels.contingency import sum_tables
from softcount.learning.structure.problem import MOST_CELLS, Nodes, Request, SearchRows
from softcount.learning.structure.rows import settings
from softcount.threads import SERIAL, Threads

WORTH_THREADS = 200_000  # cells; a shorter pass is over before another thread wakes


class CategoryScores:
    """`penalty` is the price of a parameter. `prior` is BDeu's α, or 0 for the likelihood."""

    def __init__(self, sample: SearchRows, penalty: float, prior: float, threads: Threads) -> None:
        self.sample, self.penalty, self.prior = sample, penalty, prior
        self.passes: dict[Nodes, Floats] = {}
        self.totals: dict[Nodes, float] = {}
        # A last column with one level stands for adding nothing, as do the numeric columns.
        self.sizes = np.maximum([*sample.sizes, 1], 1)
        self.offsets = np.append(0, np.cumsum(self.sizes))
        self.categories = [node for node, kind in enumerate(sample.kinds) if kind == "category"]
        self.columns = np.array([*self.categories, len(sample.names)])

        lengths = np.zeros(len(sample.weights), np.uint32)
        for node in self.categories:
            lengths += sample.cells[node] != 0
        self.bounds = np.append(0, np.cumsum(lengths, dtype=np.intp))
        self.slots = np.empty(self.bounds[-1], np.uint32)
        self.threads = threads if len(self.slots) >= WORTH_THREADS else SERIAL
        self.margins = np.zeros(self.offsets[-1])
        self.margins[self.offsets[:-1]] = sample.weights.sum()
        free = self.bounds[:-1].copy()
        for node in self.categories:
            codes, first = sample.cells[node], self.offsets[node]
            rows = np.flatnonzero(codes != 0)
            places = free.take(rows)
            self.slots[places] = codes.take(rows) + first
            free[rows] = places + 1
            counts = np.bincount(codes, sample.weights)
            self.margins[first : first + len(counts)] = counts

    def family(self, child: int, parents: Nodes) -> float:
        return self._total(parents | {child}) - self._total(parents)

    def additions(self, requests: Sequence[Request]) -> list[Floats]:
        """Each family's score with each of its candidates as one more parent."""
        pairs = [(parents | {child}, parents) for child, parents, _ in requests]
        missing = list(dict.fromkeys(s for pair in pairs for s in pair if s not in self.passes))
        self.passes.update(zip(missing, self.threads.map(self._count, missing), strict=True))
        return [
            (self.passes[family] - self.passes[parents])[candidates]
            for (family, parents), (_, _, candidates) in zip(pairs, requests, strict=True)
        ]

    def _total(self, nodes: Nodes) -> float:
        if nodes not in self.totals:
            self.totals[nodes] = self._find(nodes)
        return self.totals[nodes]

    def _find(self, nodes: Nodes) -> float:
        """F from an earlier pass if one has it, or else from a pass that visits no cells."""
        if nodes in self.passes:
            return float(self.passes[nodes][-1])
        for node in nodes:
            known = self.passes.get(nodes - {node})
            if known is not None and not math.isnan(known[node]):
                return float(known[node])
        return float(self._count(nodes, extend=False)[-1])

    def _count(self, nodes: Nodes, extend: bool = True) -> Floats:
        """F with each category added, and last F itself. NaN where the table is too large."""
        keys, n_settings = settings(self.sample, sorted(nodes))
        cells = self.sizes * math.prod(float(self.sizes[node]) for node in nodes)
        fits = cells <= MOST_CELLS * extend
        fits[-1] = True
        sums = np.where(fits, -self.penalty * cells, np.nan)
        bounds = self.bounds if extend else np.zeros_like(self.bounds)
        rows = self.sample.weights, bounds, self.slots, self.offsets, self.margins
        wanted = self.columns[fits[self.columns]]
        sum_tables(keys, n_settings, *rows, wanted, self.prior / cells, sums)
        return sums
