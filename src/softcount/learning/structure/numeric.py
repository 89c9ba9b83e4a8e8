"""Scores of real and count nodes, as gains over the node's model without parents.

Gains are ratios of variances or of rates, so they have no units. A setting of the category
parents whose regression cannot be estimated (too few rows, or no residual) gains nothing and
still pays for its parameters. So does a real parent that the others already determine.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from softcount.arrays import LAST_DIGITS, Floats, Integers, ratio
from softcount.kernels.contingency import sum_moments
from softcount.learning.structure.problem import MOST_CELLS, Nodes, Request, SearchRows
from softcount.learning.structure.rows import settings
from softcount.threads import SERIAL, Threads, spans

ROWS_PER_PARAMETER = 2 - 1e-9  # with fewer, chance alone leaves tiny residuals
EXACT = 1e-10  # a residual below this share of the variance is rounding
WORTH_THREADS = 10_000  # rows
WIDEST = 128  # real candidates in one pass


class Moments(NamedTuple):
    totals: Floats  # (settings,)
    means: Floats  # (settings, columns)
    squares: Floats  # (settings, columns)
    products: Floats  # (settings, leading columns, columns)


class NumberScores:
    """`penalty` is the price of a parameter."""

    def __init__(self, sample: SearchRows, penalty: float, threads: Threads) -> None:
        self.sample, self.penalty = sample, penalty
        self.threads = threads if len(sample.weights) >= WORTH_THREADS else SERIAL
        self.real = np.array([kind == "real" for kind in sample.kinds])
        numeric = [node for node, kind in enumerate(sample.kinds) if kind != "category"]
        self.places = {node: place for place, node in enumerate(numeric)}
        self.values = np.empty((len(sample.weights), len(numeric)))
        self.exponents = dict.fromkeys(numeric, 0)
        for node, place in self.places.items():
            if self.real[node]:  # a power of two costs no digits, and keeps squares in range
                self.exponents[node] = math.frexp(np.abs(sample.cells[node]).max())[1]
            self.values[:, place] = np.ldexp(sample.cells[node], -self.exponents[node])
        whole = self._moments(frozenset(), numeric, 0)
        varies = whole.squares[0] > _rounding(whole)[0]
        self.means = whole.means[0]
        self.variances = np.where(varies, whole.squares[0] / whole.totals[0], 0.0)

    def alone(self, node: int) -> float:
        """The log-likelihood without parents, in the data's units. A constant real has 0."""
        weights, place = self.sample.weights, self.places[node]
        if not self.real[node]:
            counts, rate = self.sample.cells[node], self.means[place]
            return float((weights * (xlogy(counts, rate) - rate - gammaln(counts + 1))).sum())
        if not self.variances[place]:
            return 0.0
        spread = math.log(2 * math.pi * self.variances[place]) + self.exponents[node] * math.log(4)
        return -float(weights.sum()) * (spread + 1) / 2

    def family(self, child: int, parents: Nodes) -> float:
        reals = sorted(node for node in parents if self.real[node])
        place, categories = self.places[child], parents.difference(reals)
        moments = self._moments(categories, [*reals, child], len(reals))
        if self.real[child]:
            residuals, floors = _regress(moments, len(reals))
            gain = self._gains(place, moments.totals, residuals[:, -1:], floors[:, -1:], len(reals))
        else:
            rates = moments.means[:, 0]
            gain = moments.totals * xlogy(rates, ratio(rates, self.means[place], 1.0))
        return float(gain.sum()) - self.penalty * self.sample.table_size(child, parents)

    def additions(self, requests: Sequence[Request]) -> list[Floats]:
        """Each family's score with each of its candidates as one more parent, NaN if too large."""
        passes = [self._passes(*request) for request in requests]
        done = self.threads.map(self._with_each, [part for parts in passes for part in parts])
        results = []
        for (_, _, candidates), parts in zip(requests, passes, strict=True):
            scores = np.empty(len(self.real))
            for _, _, some in parts:
                scores[some] = next(done)
            results.append(scores[candidates])
        return results

    def _passes(self, child: int, parents: Nodes, candidates: Integers) -> list[Request]:
        """A category needs a pass of its own. Reals share one, as far as memory allows."""
        reals = candidates[self.real[candidates]]
        width = int(np.clip(MOST_CELLS / self.sample.table_size(child, parents), 1, WIDEST))
        groups = [reals[span] for span in spans(len(reals), width)]
        groups.extend(candidates[~self.real[candidates], None])
        return [(child, parents, group) for group in groups]

    def _with_each(self, request: Request) -> Floats | float:
        child, parents, candidates = request
        wider = parents | {int(candidates[0])}
        parameters = self.sample.table_size(child, wider)
        if parameters > MOST_CELLS:
            return np.nan
        if not self.real[candidates[0]]:
            return self.family(child, wider)
        reals = sorted(node for node in parents if self.real[node])
        own = len(reals)
        moments = self._moments(parents.difference(reals), [*reals, child, *candidates], own + 1)
        residuals, floors = _regress(moments, own)
        shared, others = moments.products[:, own, own + 1 :], residuals[:, own + 1 :]
        slopes = ratio(shared, np.where(others > floors[:, own + 1 :], others, 0.0), 0.0)
        left = residuals[:, own, None] - slopes * shared
        floor = floors[:, own, None] + slopes**2 * floors[:, own + 1 :]
        gains = self._gains(self.places[child], moments.totals, left, floor, own + 1)
        return np.asarray(gains.sum(axis=0) - self.penalty * parameters)

    def _gains(
        self, place: int, totals: Floats, residuals: Floats, floors: Floats, n_slopes: int
    ) -> Floats:
        """Per setting and regression: -n ln(residual variance / the node's variance) / 2."""
        totals = totals[:, None]
        sound = (residuals > floors) & (totals >= ROWS_PER_PARAMETER * (n_slopes + 2))
        shrinkage = ratio(residuals, totals * self.variances[place], 1.0)
        return np.asarray(-totals / 2 * np.log(np.where(sound, shrinkage, 1.0)))

    def _moments(self, categories: Nodes, nodes: list[int], leading: int) -> Moments:
        keys, count = settings(self.sample, sorted(categories))
        shape = count, len(nodes)
        products = np.zeros((count, leading, len(nodes)))
        moments = Moments(np.zeros(count), np.zeros(shape), np.zeros(shape), products)
        columns = np.array([self.places[node] for node in nodes], np.intp)
        sum_moments(keys, self.sample.weights, self.values, columns, *moments)
        return moments


def _rounding(moments: Moments) -> Floats:
    """(settings, columns): the sum of squares that rounding can account for."""
    return EXACT * moments.squares + moments.totals[:, None] * (LAST_DIGITS * moments.means) ** 2


def _regress(moments: Moments, n_slopes: int) -> tuple[Floats, Floats]:
    """Each column's residual sum of squares on the first `n_slopes`, and its rounding floor.

    This is Gaussian elimination. It leaves the residuals' products in `moments.products`.
    """
    residuals, floors, products = moments.squares.copy(), _rounding(moments), moments.products
    for pivot in range(n_slopes):
        own, shared = residuals[:, pivot, None], products[:, pivot].copy()
        slopes = ratio(shared, np.where(own > floors[:, pivot, None], own, 0.0), 0.0)
        residuals -= slopes * shared
        floors += slopes**2 * floors[:, pivot, None]
        products -= shared[:, : products.shape[1], None] * slopes[:, None, :]
    return residuals, floors
