"""Missing predictors are marginalised under a model of their own.

Categories are independent of each other. Given them, the real predictors are jointly Gaussian, with
means that add over the levels and one covariance.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers, log, ranges
from softcount.families.gaussian.base import LOG_TAU
from softcount.families.gaussian.least_squares import solve_by_svd
from softcount.models.regression.factors import Factors
from softcount.models.regression.terms import Terms

VARIANCE_FLOOR = 1e-12  # in any direction, as a share of the columns' variances
LOG_ZERO = -1e300  # stands in for log 0 where differences are taken


class Completions(NamedTuple):
    """A completion is one way to fill a row's gaps. Its reals are Normal(reals, roots rootsᵀ)."""

    rows: Integers  # the row that each completes, in ascending order
    log_joint: Floats  # the log probability of its levels and of the observed cells
    codes: Integers
    reals: Floats
    roots: Floats  # (completions, reals, most gaps in a row)

    @classmethod
    def certain(cls, reals: Floats, codes: Integers) -> Self:
        """Give each row one completion, with its cells as they are."""
        n_rows = len(reals)
        return cls(np.arange(n_rows), np.zeros(n_rows), codes, reals, np.empty((*reals.shape, 0)))

    def repeated(self, counts: Integers) -> tuple["Completions", Integers]:
        """Repeat each completion so many times, and number the copies of each from 0."""
        copies = Completions._make(part.repeat(counts, axis=0) for part in self)
        return copies, ranges(np.zeros_like(counts), counts)

    @property
    def starts(self) -> Integers:
        """Each row's first completion."""
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    def sum_by_row(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def posterior(self) -> tuple[Floats, Floats]:
        """Compute each completion's probability within its row, and each row's log probability."""
        log_joint = np.maximum(self.log_joint, LOG_ZERO)
        peaks = np.maximum.reduceat(log_joint, self.starts)
        relative = np.exp(log_joint - peaks[self.rows])
        totals = self.sum_by_row(relative)
        return relative / totals[self.rows], peaks + np.log(totals)

    @property
    def probabilities(self) -> Floats:
        return self.posterior()[0]


@dataclass(frozen=True, eq=False)
class PredictorModel:
    """The joint distribution of the predictors."""

    terms: Terms
    probabilities: Floats  # of the levels, one category after another
    means: Floats  # (1 + levels, reals) of z: a common part, then each level's
    whitener: Floats  # W Σ Wᵀ = I for z

    @classmethod
    def of(cls, factors: Factors) -> Self:
        """Estimate the model by maximum likelihood."""
        terms = factors.terms
        triangle = factors.all_rows()
        triangle = triangle / abs(triangle[0, 0])
        indicators, reals = triangle[:, terms.indicators], triangle[:, terms.linear]
        means = solve_by_svd(indicators, reals, 1e-11)
        is_constant = ~terms.varies[:-1]
        deviations = np.linalg.norm(reals[1:], axis=0)
        deviations[is_constant | (deviations == 0)] = 1
        residuals = (reals - indicators @ means) / deviations
        variances, axes = np.linalg.eigh(residuals.T @ residuals + np.diag(is_constant))
        whitener = (axes / np.sqrt(np.maximum(variances, VARIANCE_FLOOR))).T / deviations
        probabilities = (indicators[:, 1:] ** 2).sum(axis=0)
        for of_category in np.split(probabilities, terms.bounds[1:-1] - terms.bounds[0]):
            of_category /= of_category.sum() or 1
        return cls(terms, probabilities, means, whitener)

    def deviations(self) -> Floats:
        """Compute the standard deviation of each z, given the categories."""
        return np.asarray(np.linalg.norm(np.linalg.inv(self.whitener), axis=1))

    def draw_codes(self, n_rows: int, random: np.random.Generator) -> Integers:
        """Draw the categories of new rows."""
        terms = self.terms
        codes = np.empty((n_rows, len(terms.categories)), np.int32)
        for place, column in enumerate(terms.categories):
            start = terms.bounds[place] - terms.bounds[0]
            n_levels = len(column.levels)
            probabilities = self.probabilities[start : start + n_levels]
            codes[:, place] = 1 + random.choice(n_levels, n_rows, p=probabilities)
        return codes

    def completions(self, reals: Floats, codes: Integers) -> Completions:
        """Enumerate the missing categories' levels, and condition the missing reals on the rest."""
        terms = self.terms
        cases = self._with_every_level(reals, codes)
        levels = cases.codes + (terms.bounds[:-1] - terms.bounds[0])
        log_joint = log(self.probabilities)[levels - 1].sum(axis=1)
        means = np.tile(self.means[0], (len(levels), 1))
        for level in levels.T:
            means += self.means[level]
        centres, scales, varies = terms.centres[:-1], terms.scales[:-1], terms.varies[:-1]
        missing = np.isnan(cases.reals)
        offsets = np.where(missing | ~varies, 0, (cases.reals - centres) / scales - means)
        roots, log_volumes = self._condition(offsets, missing)
        log_joint += log_volumes
        log_joint += np.linalg.slogdet(self.whitener)[1] - len(centres) * LOG_TAU / 2
        distances = ((offsets @ self.whitener.T) ** 2).sum(axis=1)
        log_joint -= 0.5 * distances + ~missing @ np.log(scales)
        filled = np.where(missing, centres + (means + offsets) * scales * varies, cases.reals)
        roots *= (scales * varies)[:, None]
        return cases._replace(log_joint=log_joint, reals=filled, roots=roots)

    def _with_every_level(self, reals: Floats, codes: Integers) -> Completions:
        cases = Completions.certain(reals, codes.astype(np.int32))
        for place, column in enumerate(self.terms.categories):
            missing = cases.codes[:, place] == 0
            if missing.any():
                cases, copy_numbers = cases.repeated(np.where(missing, len(column.levels), 1))
                np.copyto(cases.codes[:, place], copy_numbers + 1, where=cases.codes[:, place] == 0)
        return cases

    def _condition(self, offsets: Floats, missing: Flags) -> tuple[Floats, Floats]:
        """Set the missing offsets from the mean, in place, to their conditional means.

        The results are the roots of their conditional covariances, and the log of the factor by
        which integrating them out multiplies the density at those means.
        """
        n_missing = missing.sum(axis=1)
        precision = self.whitener.T @ self.whitener
        roots, log_volumes = np.zeros((*missing.shape, n_missing.max())), np.zeros(len(missing))
        for count in np.unique(n_missing[n_missing > 0]):
            rows = np.flatnonzero(n_missing == count)
            places = np.nonzero(missing[rows])[1].reshape(-1, count)
            cholesky = np.linalg.cholesky(precision[places[:, :, None], places[:, None, :]])
            root = np.linalg.inv(cholesky).mT
            gradients = np.take_along_axis(offsets[rows] @ precision, places, axis=1)
            roots[rows[:, None], places, :count] = root
            offsets[rows[:, None], places] = -(root @ (root.mT @ gradients[:, :, None]))[:, :, 0]
            half_log_determinants = np.log(cholesky.diagonal(axis1=1, axis2=2)).sum(axis=1)
            log_volumes[rows] = count * LOG_TAU / 2 - half_log_determinants
        return roots, log_volumes

    def log_likelihood(self, triangle: Floats) -> float:
        """Compute the log probability of the predictors of the rows behind a factor."""
        terms = self.terms
        weight = (triangle[:, 0] ** 2).sum()
        indicators = triangle[:, terms.indicators]
        residuals = (triangle[:, terms.linear] - indicators @ self.means) @ self.whitener.T
        peak = np.linalg.slogdet(self.whitener)[1] - (np.log(terms.scales[:-1]) + LOG_TAU / 2).sum()
        counts = (indicators[:, 1:] ** 2).sum(axis=0)
        of_levels = counts @ np.log(np.maximum(self.probabilities, 1e-300))
        return float(weight * peak - 0.5 * (residuals**2).sum() + of_levels)
