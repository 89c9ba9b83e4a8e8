"""Real columns that are independent given the state: `diag` and `spherical` covariances."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from softcount.arrays import Floats, Integers, Values
from softcount.families.distribution import Distribution
from softcount.families.entries import Entries
from softcount.families.gaussian.base import FLOOR, LOG_TAU, MEAN, VARIANCE, Gaussian, moments
from softcount.families.parameters import TINY
from softcount.families.statistics import Moments, Sums, scatter_about
from softcount.kernels.independent import add_normal
from softcount.tables.columns import as_label


class IndependentGaussian(Gaussian):
    """A constant column has variance 0 and gives no evidence."""

    declarations = (MEAN, VARIANCE)
    stackable = True

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        """The curvatures and peaks in log p = peak - curvature (x - mean)²."""
        variances = np.where(self.varying, self.parameters["variance"], 1.0)
        peaks = -0.5 * (LOG_TAU + np.log(variances)) - self.jensen_gap
        return self.varying * 0.5 / variances, self.varying * peaks

    @property
    def n_tied(self) -> int:
        return max(int(self.varying.sum()), 1) if self.is_tied else 1

    def log_peaks(self, block: Floats) -> Floats:
        """Compute by state and row the log density of the observed cells, were they at the mean."""
        return np.asarray(self.terms[1] @ ~np.isnan(block).T)

    def add_log_probability(self, block: Floats, out: Floats) -> None:
        add_normal(block, self.parameters["mean"], *self.terms, out)

    def statistics(self, block: Floats, weights: Floats) -> Moments:
        return moments(block, weights)

    def tied_mean(self, values: Floats) -> Floats:
        if not self.is_tied or not self.varying.any():
            return values
        means = values[..., self.varying].mean(axis=-1, keepdims=True)
        return np.asarray(means * np.ones(len(self.columns)))

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        centres, count = self.centres(statistics), self.tied_mean(statistics["count"])
        scatter = self.tied_mean(scatter_about(statistics, centres) + self.prior_scatter)
        rows = np.where(count > 0, self.tied_mean(statistics["count"] + self.prior_degrees), np.nan)
        variances = np.maximum(scatter / rows, FLOOR * self.tied_mean(self.typical))
        means = np.where(statistics["count"] > 0, centres, np.nan)
        return {"mean": means, "variance": np.where(self.varying, variances, 0.0)}

    def log_probability_of(self, count: Floats | float, scatter: Floats | float) -> Floats:
        curvatures, peaks = self.terms
        return np.asarray((count * peaks - curvatures * scatter).sum(axis=1))

    def expected_log_probability(self, statistics: Sums) -> Floats:
        return self.log_probability_of(statistics["count"], self.scatter(statistics))

    def n_parameters(self) -> int:
        means, variances = (self.free(part) & self.varying for part in self.parameter_parts)
        return int(means.sum() + (variances.any(axis=1) if self.is_tied else variances).sum())

    def given(self, entries: Entries, part: str) -> Floats:
        if part != "variance":
            return super().given(entries, part)
        given = self.given_or(entries, "variance", "covariance", self.slots(part))
        return np.where(self.varying, given, 0.0)

    def checked(self) -> Self:
        variances = self.parameters["variance"]
        self.require((variances > TINY) | ~self.varying, "variance", "must be positive")
        if not self.is_tied:
            return self
        fixed, common = ~self.free("variance") & self.varying, self.tied_mean(variances)
        is_common = np.isclose(variances, common, rtol=1e-9, atol=0)
        is_sound = ~fixed | (is_common & (self.tied_mean(fixed.astype(float)) == 1))
        self.require(is_sound, "variance", "is shared by all columns under 'spherical'")
        if (np.isclose(variances, common, rtol=1e-12, atol=0) | ~self.varying).all():
            return self
        return replace(self, parameters={**self.parameters, "variance": common * self.varying})

    def distribution(self, place: int, states: Integers) -> Any:
        from scipy.stats import norm

        means, variances = (self.parameters[part][states, place] for part in self.parameter_parts)
        return norm(means, np.sqrt(variances))

    def mean_and_variance(self, place: int) -> tuple[Floats, Floats]:
        return self.parameters["mean"][:, place], self.parameters["variance"][:, place]

    def fill(self, values: Values, posterior: Floats) -> Values:
        means = self.parameters["mean"]
        return np.where(np.isnan(values), means[0] + posterior.T @ (means - means[0]), values)

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        if self.varying[place]:
            return super().query(values, place, posterior)
        constant = as_label(self.parameters["mean"][0, place])
        return Distribution(self.columns[place].name, {constant: 1.0})
