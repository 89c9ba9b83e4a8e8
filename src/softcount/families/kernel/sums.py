"""A weighted sum of product kernels, laid out for the compiled loops."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, log
from softcount.families.kernel.smoothing import SmoothingKernel
from softcount.kernels.lanes import STRIP
from softcount.kernels.smoothing import LEVELS, RUN, log_sums, log_terms
from softcount.threads import SERIAL, Threads, spans

PAIRS_AT_ONCE = 1 << 24


class CategoricalKernel(NamedTuple):
    """A category's kernel: with some `probability` the level is redrawn from the `marginal`."""

    probability: float
    marginal: Floats  # of the codes 1, 2, 3…


class KernelSum:
    """Σ weight × Π kernel, over points that are in order of their first column, gaps last.

    `marginals` is (queries, columns): the log density that stands in where a point has a gap.
    """

    def __init__(
        self,
        points: Floats,
        weights: Floats,
        factors: Sequence[SmoothingKernel | CategoricalKernel],
    ) -> None:
        self.factors = factors
        forms, mirrors = [], np.empty((0, 2))
        self.peaks = np.zeros(len(factors))
        for place, factor in enumerate(factors):
            if isinstance(factor, CategoricalKernel):
                forms.append((LEVELS, math.log(factor.probability), 0, 0, 0))
                continue
            first, mirrors = len(mirrors), np.vstack([mirrors, factor.mirrors])
            shape = factor.shape
            forms.append((shape.form, 1 / factor.width, shape.exponent, first, len(mirrors)))
            self.peaks[place] = math.log(shape.peak / factor.width)
        table = np.array(forms, np.float64)
        self.arrays = np.array(points.T, order="C"), log(weights), table, mirrors
        starts = np.arange(0, len(weights), RUN)
        images = np.log1p(table[:, 4] - table[:, 3]).sum()
        ends = [end.reduceat(points[:, 0], starts) for end in (np.minimum, np.maximum)]
        self.runs = np.column_stack([*ends, log(np.add.reduceat(weights, starts)) + images])
        is_unbounded = np.isnan(ends[0]) | isinstance(factors[0], CategoricalKernel)
        self.runs[is_unbounded, :2] = -np.inf, np.inf

    def _laid_out(self, rows: Floats, marginals: Floats | None) -> Floats:
        queries = np.zeros((len(self.factors), 3, len(rows)))
        queries[:, 0] = rows.T
        if marginals is not None:
            queries[:, 1] = np.where(np.isnan(rows), 0, marginals - self.peaks).T
        for query, factor in zip(queries, self.factors, strict=True):
            if isinstance(factor, CategoricalKernel):
                marginal = np.append(1, factor.marginal)[np.nan_to_num(query[0]).astype(np.intp)]
                query[1:] = log(marginal), np.log1p(factor.probability * (marginal - 1))
        padded = np.minimum(np.arange(-(-len(rows) // STRIP) * STRIP), len(rows) - 1)
        return queries.reshape(-1, len(rows)).take(padded, axis=1)

    def _constant(self, rows: Floats) -> Floats:
        """Sum the logs of the kernels' peaks in each row, with -inf if it lies out of bounds."""
        result = np.where(np.isnan(rows), 0, self.peaks).sum(axis=1)
        for cells, factor in zip(rows.T, self.factors, strict=True):
            if isinstance(factor, SmoothingKernel):
                result[(cells < factor.low) | (cells > factor.high)] = -np.inf
        return np.asarray(result)

    def log_sums(
        self,
        rows: Floats,
        threads: Threads = SERIAL,
        marginals: Floats | None = None,
        without: Integers | None = None,
    ) -> Floats:
        """Compute the log of the sum at each row, less the point that `without` names for it."""
        result, order = self._constant(rows), np.argsort(rows[:, 0], kind="stable")
        order = order[result[order] > -np.inf]

        def visit(span: slice) -> None:
            some = order[span]
            queries = self._laid_out(rows[some], None if marginals is None else marginals[some])
            out, left_out = np.empty((1, queries.shape[1])), np.full(queries.shape[1], -1)
            if without is not None:
                left_out[: len(some)] = without[some]
            log_sums(*self.arrays, queries, self.runs, left_out, out)
            result[some] += out[0, : len(some)]

        size = min(max(PAIRS_AT_ONCE // self.arrays[0].size // STRIP, 1), 512) * STRIP
        threads.run(visit, spans(len(order), size))
        return result

    def log_terms(self, rows: Floats, marginals: Floats | None) -> Floats:
        """Compute the log of each point's part of the sum, as (rows, points)."""
        out = np.empty((len(rows), len(self.arrays[1])))
        log_terms(*self.arrays, self._laid_out(rows, marginals), out)
        out += self._constant(rows)[:, None]
        return out
