"""A kernel density: a mixture with one component for each distinct row.

A component is a product over the columns. Where its row has a gap, its factor is that column's
own density, from the rows that show it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from softcount.arrays import Floats, Integers, log, ratio
from softcount.errors import SoftcountError, counted
from softcount.families.kernel.smoothing import SHAPES, SmoothedDistribution, SmoothingKernel
from softcount.families.kernel.sums import CategoricalKernel, KernelSum
from softcount.models.density.points import Density, Donors
from softcount.threads import Threads, spans

TERMS_AT_ONCE = 1 << 19
WIDEST = 10  # a wider kernel would be flat between its bounds, after ever more reflections


@dataclass(frozen=True, eq=False)
class KernelModel(Density):
    kernel: str
    widths: Floats  # per real column
    bounds: Floats  # (real columns, 2)

    @cached_property
    def bumps(self) -> dict[int, SmoothingKernel]:
        """By the place of each real column."""
        triples = zip(self.points.reals, self.widths.tolist(), self.bounds.tolist(), strict=True)
        return {
            place: SmoothingKernel(width, SHAPES[self.kernel], *ends)
            for place, width, ends in triples
        }

    def checked(self) -> Self:
        """Refuse widths and bounds that do not suit each other or the rows."""
        for place, bump in self.bumps.items():
            name, cells = self.points.columns[place].name, self.points.values[:, place]
            if not bump.low < bump.high:
                raise SoftcountError(f"The lower bound of {name!r} must be below the upper.")
            if not 1e-300 < bump.width <= min(WIDEST * (bump.high - bump.low), 1e150):
                raise SoftcountError(
                    f"The bandwidth of {name!r} must be positive, and at most {WIDEST} times the "
                    f"distance between its bounds, not {bump.width:g}."
                )
            if len(bump.mirrors) and (outside := (cells < bump.low) | (cells > bump.high)).any():
                raise SoftcountError(
                    f"Column {name!r} has {counted(outside.sum(), 'value')} outside its bounds, "
                    f"{bump.low:g} to {bump.high:g}, such as {cells[outside][0]:.15g}. Widen the "
                    "bounds or correct the cells."
                )
        return self

    @cached_property
    def factors(self) -> list[SmoothingKernel | CategoricalKernel]:
        return [self.bumps.get(at) or self._blur(at) for at in range(len(self.points.columns))]

    def _blur(self, place: int) -> CategoricalKernel:
        """As much as one further row for each level."""
        codes, counts = self.points.tallies[place]
        size = len(self.points.columns[place].levels)
        shares = np.bincount(codes.astype(np.intp) - 1, counts, size) / counts.sum()
        return CategoricalKernel(size / (counts.sum() + size), shares)

    @cached_property
    def _sum(self) -> KernelSum:
        return KernelSum(*self.points.distinct, self.factors)

    @cached_property
    def _margins(self) -> dict[int, tuple[KernelSum, Integers]]:
        """For each real column with gaps, its own sum, and each distinct row's place in that."""
        values, counts = self.points.distinct
        result: dict[int, tuple[KernelSum, Integers]] = {}
        for place, bump in self.bumps.items():
            if gaps := int(np.isnan(values[:, place]).sum()):
                order = np.argsort(values[:, place], kind="stable")
                own = KernelSum(values[order[:-gaps], place, None], counts[order[:-gaps]], [bump])
                result[place] = own, np.argsort(order)
        return result

    def _marginals(
        self, rows: Floats, threads: Threads, without: Integers | None = None
    ) -> Floats | None:
        if not self._margins:
            return None
        result, counts = np.zeros(rows.shape), self.points.distinct.counts
        for place, (own, places) in self._margins.items():
            shown = np.flatnonzero(~np.isnan(rows[:, place]))
            left_out = None if without is None else places[without[shown]]
            total = self.points.tallies[place].counts.sum()
            total = total if without is None else total - counts[without[shown]]
            sums = own.log_sums(rows[shown, place, None], threads, None, left_out)
            result[shown, place] = sums + log(ratio(1.0, total, 0.0))
        return result

    def log_density(self, rows: Floats, threads: Threads) -> Floats:
        sums = self._sum.log_sums(rows, threads, self._marginals(rows, threads))
        scores = sums - np.log(self.points.distinct.counts.sum())
        return np.where(np.isnan(rows).all(axis=1), 0.0, scores)

    def held_out(self, some: Integers, threads: Threads) -> Floats:
        """The log density of these distinct rows, each under all the others."""
        values, counts = self.points.distinct
        marginals = self._marginals(values[some], threads, some)
        sums = self._sum.log_sums(values[some], threads, marginals, some)
        return sums + log(ratio(1.0, counts.sum() - counts[some], 0.0))

    def influence(self, some: Integers, scores: Floats, threads: Threads) -> Floats:
        counts = self.points.distinct.counts
        others = np.exp(self.held_out(some, threads) - scores) * (1 - counts[some] / counts.sum())
        return np.asarray(np.maximum(1 - others, 0))

    def donors(
        self, rows: Floats, place: int, threads: Threads
    ) -> Iterator[tuple[Integers, Donors]]:
        values, counts = self.points.distinct
        able = np.flatnonzero(~np.isnan(values[:, place]))
        terms = KernelSum(values[able], counts[able], self.factors)
        marginals = self._marginals(rows, threads)

        def visit(span: slice) -> tuple[Integers, Donors]:
            logs = terms.log_terms(rows[span], None if marginals is None else marginals[span])
            impossible = ~(logs.max(axis=1) > -np.inf)
            logs[impossible] = np.log(counts[able])
            logs -= logs.max(axis=1, keepdims=True)
            shares = np.exp(logs, out=logs)
            shares /= shares.sum(axis=1, keepdims=True)
            return np.arange(span.start, span.stop), Donors(able[None], shares, impossible.sum())

        return threads.map(visit, spans(len(rows), max(TERMS_AT_ONCE // len(able), 16)))

    def means(self, place: int) -> Floats:
        return self.bumps[place].means(self.points.distinct.values[:, place])

    def vary(self, place: int, cells: Floats, random: np.random.Generator) -> Floats:
        if isinstance(factor := self.factors[place], SmoothingKernel):
            return factor.draw(cells, random)
        fresh = random.choice(len(factor.shares), len(cells), p=factor.shares) + 1
        return np.where(random.random(len(cells)) < factor.chance, fresh, cells)

    def spread(self, place: int, cells: Floats, shares: Floats) -> SmoothedDistribution | Floats:
        if isinstance(factor := self.factors[place], SmoothingKernel):
            return SmoothedDistribution(cells[shares > 0], shares[None, shares > 0], [factor])
        kept = np.bincount(cells.astype(np.intp) - 1, shares, len(factor.shares))
        return (1 - factor.chance) * kept + factor.chance * factor.shares

    def sample(self, n: int, random: np.random.Generator, threads: Threads) -> Floats:
        values, counts = self.points.distinct
        rows = values[random.choice(len(counts), n, p=counts / counts.sum())]
        for place, cells in enumerate(rows.T):
            if (gaps := np.isnan(cells)).any():
                own = self.points.tallies[place]
                cells[gaps] = random.choice(own.values, gaps.sum(), p=own.counts / own.counts.sum())
            cells[:] = self.vary(place, cells, random)
        return rows
