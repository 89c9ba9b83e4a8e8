"""The model under which empty predictors are marginalised.

Categories are independent of each other. Given them, the real predictors are jointly Gaussian, with
means that add over the levels and one covariance.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from softcount.arrays import Floats, Integers, log, ranges
from softcount.families.gaussian.base import LOG_TAU
from softcount.models.regression.factors import Factors
from softcount.models.regression.terms import Terms

FLOOR = 1e-12  # of a variance, in any direction, compared with the columns' own


class Completions(NamedTuple):
    """Ways to fill some rows' gaps, row after row. The reals are Normal(reals, roots rootsᵀ)."""

    owners: Integers  # the row that each completes
    logs: Floats  # the log probability of its levels and of the cells shown
    codes: Integers
    reals: Floats
    roots: Floats  # (completions, reals, most gaps in a row)

    def repeated(self, counts: Integers) -> tuple[Self, Integers]:
        """Each so many times over, and the copies' numbers."""
        copies: list[Any] = [part.repeat(counts, axis=0) for part in self]
        return type(self)(*copies), ranges(np.zeros_like(counts), counts)

    @property
    def firsts(self) -> Integers:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    def total(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts)

    def shares(self) -> tuple[Floats, Floats]:
        """Each one's probability within its row, and each row's log probability."""
        peaks = np.maximum.reduceat(logs := np.maximum(self.logs, -1e300), self.firsts)
        totals = self.total(raised := np.exp(logs - peaks[self.owners]))
        return raised / totals[self.owners], peaks + np.log(totals)


@dataclass(frozen=True, eq=False)
class Predictors:
    terms: Terms
    shares: Floats  # of the levels, end to end
    means: Floats  # (1 + levels, reals) of z: a common part, then each level's
    whitener: Floats  # W Σ Wᵀ = I for z

    @classmethod
    def of(cls, factors: Factors) -> Self:
        terms, triangle = factors.terms, factors.joined("complete", "expected", "unanswered")
        triangle = triangle / abs(triangle[0, 0])
        levels, reals = triangle[:, terms.indicators], triangle[:, terms.linear]
        lengths = np.linalg.norm(levels, axis=0)
        lengths[lengths == 0] = 1
        means = np.linalg.lstsq(levels / lengths, reals, rcond=1e-11)[0] / lengths[:, None]
        spreads = np.linalg.norm(reals[1:], axis=0)
        spreads[~terms.varies[:-1] | (spreads == 0)] = 1
        rest = (reals - levels @ means) / spreads
        sizes, axes = np.linalg.eigh(rest.T @ rest + np.diag(~terms.varies[:-1]))
        whitener = (axes / np.sqrt(np.maximum(sizes, FLOOR))).T / spreads
        shares = (levels[:, 1:] ** 2).sum(axis=0)
        for own in np.split(shares, terms.bounds[1:-1] - terms.bounds[0]):
            own /= own.sum() or 1
        return cls(terms, shares, means, whitener)

    def spreads(self) -> Floats:
        """The standard deviation of each z, given the categories."""
        return np.asarray(np.linalg.norm(np.linalg.inv(self.whitener), axis=1))

    def completions(self, reals: Floats, codes: Integers) -> Completions:
        """One for each combination of the empty categories' levels."""
        terms, n_rows = self.terms, len(reals)
        found = Completions(
            np.arange(n_rows),
            np.zeros(n_rows),
            codes.astype(np.int32),
            reals,
            np.empty((n_rows, 0)),
        )
        for place, column in enumerate(terms.categories):
            if (gaps := found.codes[:, place] == 0).any():
                found, numbers = found.repeated(np.where(gaps, len(column.levels), 1))
                np.copyto(found.codes[:, place], numbers + 1, where=found.codes[:, place] == 0)
        levels = found.codes + (terms.bounds[:-1] - terms.bounds[0])
        logs = log(self.shares)[levels - 1].sum(axis=1)
        means = sum((self.means[own] for own in levels.T), np.tile(self.means[0], (len(logs), 1)))
        centres, scales, varies = terms.centres[:-1], terms.scales[:-1], terms.varies[:-1]
        gaps = np.isnan(found.reals)
        offsets = np.where(gaps | ~varies, 0, (found.reals - centres) / scales - means)
        counts, precision = gaps.sum(axis=1), self.whitener.T @ self.whitener
        roots = np.zeros((*gaps.shape, counts.max()))
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            places, down = np.nonzero(gaps[rows])[1].reshape(-1, count), rows[:, None]
            lower = np.linalg.cholesky(precision[places[:, :, None], places[:, None, :]])
            pulls = np.take_along_axis(offsets[rows] @ precision, places, axis=1)
            roots[down, places, :count] = root = np.linalg.inv(lower).mT
            offsets[down, places] = -(root @ (root.mT @ pulls[:, :, None]))[:, :, 0]
            logs[rows] += count * LOG_TAU / 2 - np.log(lower.diagonal(axis1=1, axis2=2)).sum(axis=1)
        logs += np.linalg.slogdet(self.whitener)[1] - len(centres) * LOG_TAU / 2
        logs -= 0.5 * ((offsets @ self.whitener.T) ** 2).sum(axis=1) + ~gaps @ np.log(scales)
        filled = np.where(gaps, centres + (means + offsets) * scales * varies, found.reals)
        return found._replace(logs=logs, reals=filled, roots=roots * (scales * varies)[:, None])

    def log_likelihood(self, triangle: Floats) -> float:
        """Of the predictors of the rows behind a factor."""
        terms, weight = self.terms, (triangle[:, 0] ** 2).sum()
        levels = triangle[:, terms.indicators]
        offsets = (triangle[:, terms.linear] - levels @ self.means) @ self.whitener.T
        peak = np.linalg.slogdet(self.whitener)[1] - (np.log(terms.scales[:-1]) + LOG_TAU / 2).sum()
        counts = (levels[:, 1:] ** 2).sum(axis=0)
        chosen = counts @ np.log(np.maximum(self.shares, 1e-300))
        return float(weight * peak - 0.5 * (offsets**2).sum() + chosen)
