"""Real columns that are independent given the state: `diag` and `spherical` covariances."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from softcount.arrays import Floats, Integers, Values, ratio
from softcount.families.distribution import Distribution
from softcount.families.entries import Entries
from softcount.families.gaussian.base import (
    COLLAPSED,
    FLOOR,
    LOG_TAU,
    MEAN,
    VARIANCE,
    Gaussian,
    moments,
)
from softcount.families.statistics import Moments, Sums
from softcount.kernels.independent import add_normal
from softcount.tables.columns import as_label


class IndependentGaussian(Gaussian):
    """A constant column has variance 0 and gives no evidence."""

    declarations = (MEAN, VARIANCE)
    stackable = True

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        """Curvatures and peaks: log p = peak - curvature (x - mean)²."""
        variances = np.where(self.varying, self.parameters["variance"], 1.0)
        peaks = -0.5 * (LOG_TAU + np.log(variances)) - self.jensen_gap
        return self.varying * 0.5 / variances, self.varying * peaks

    @property
    def n_sharing(self) -> int:
        return max(int(self.varying.sum()), 1) if self.shared else 1

    def log_peaks(self, block: Floats) -> Floats:
        """(states, rows): the log density of the observed cells, if they lay at the mean."""
        return np.asarray(self.terms[1] @ ~np.isnan(block).T)

    def add_log_probability(self, block: Floats, out: Floats) -> None:
        add_normal(block, self.parameters["mean"], *self.terms, out)

    def statistics(self, block: Floats, weights: Floats) -> Moments:
        return moments(block, weights)

    def averaged(self, values: Floats) -> Floats:
        """Under `spherical`, each state's mean over its varying columns."""
        if not self.shared or not self.varying.any():
            return values
        return np.asarray(
            np.ones(len(self.columns)) * values[..., self.varying].mean(axis=-1, keepdims=True)
        )

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        assert isinstance(statistics, Moments)
        centres, count = self.centres(statistics), self.averaged(statistics["count"])
        scatter = self.averaged(statistics.about(centres) + self.pseudo_rows * self.scale)
        rows = self.averaged(statistics["count"] + self.extra_rows) + self.pseudo_rows
        variances = np.maximum(
            scatter / np.where(count > 0, rows, np.nan),
            FLOOR * self.averaged(self.scale),
        )
        means = np.where(statistics["count"] > 0, centres, np.nan)
        return {"mean": means, "variance": np.where(self.varying, variances, 0.0)}

    def expected_log_probability(self, statistics: Sums) -> Floats:
        assert isinstance(statistics, Moments)
        curvatures, peaks = self.terms
        scatter = statistics.about(self.parameters["mean"])
        return np.asarray((statistics["count"] * peaks - curvatures * scatter).sum(axis=1))

    def log_prior(self) -> Floats | float:
        if not (self.pseudo_rows or self.prior):
            return 0.0
        curvatures, peaks = self.terms
        if self.prior:
            return np.asarray(super().log_prior() + (self.extra_rows * peaks).sum(axis=1))
        return np.asarray(self.pseudo_rows * (peaks - curvatures * self.scale).sum(axis=1))

    def degenerate_log_likelihood(self, statistics: Sums) -> Floats:
        assert isinstance(statistics, Moments)
        typical, scatter = (
            self.averaged(self.scale),
            self.averaged(statistics.about(self.parameters["mean"])),
        )
        flat = scatter < COLLAPSED * typical * self.averaged(statistics["count"])
        flat &= self.varying & self.free("variance")
        narrowing = np.where(
            flat, np.maximum(ratio(typical, self.parameters["variance"]), 1.01), 1.0
        )
        return np.asarray(0.5 * (statistics["count"] * np.log(narrowing)).sum(axis=1))

    def n_parameters(self) -> int:
        means, variances = (self.free(part) & self.varying for part in self.parameter_parts)
        return int(means.sum() + (variances.any(axis=1) if self.shared else variances).sum())

    def given(self, entries: Entries, part: str) -> Floats:
        if part != "variance":
            return super().given(entries, part)
        given = self.given_or(entries, "variance", "covariance", self.slots(part))
        return np.where(self.varying, given, 0.0)

    def checked(self) -> Self:
        variances = self.parameters["variance"]
        self.require((variances > 1e-280) | ~self.varying, "variance", "must be positive")
        fixed = self.fixed.get("variance", np.zeros_like(variances, bool)) & self.varying
        pooled = self.averaged(variances)
        if self.shared:
            same = np.isclose(variances, pooled, rtol=1e-9, atol=0) & (
                self.averaged(fixed.astype(float)) == 1
            )
            self.require(same | ~fixed, "variance", "is shared by all columns under 'spherical'")
            alike = (np.isclose(variances, pooled, rtol=1e-12, atol=0) | ~self.varying).all()
            variances = variances if alike else pooled * self.varying
        return replace(self, parameters={**self.parameters, "variance": variances})

    def distribution(self, place: int, states: Integers) -> Any:
        from scipy.stats import norm

        means, variances = (self.parameters[part][states, place] for part in self.parameter_parts)
        return norm(means, np.sqrt(variances))

    def moments(self, place: int) -> tuple[Floats, Floats]:
        return self.parameters["mean"][:, place], self.parameters["variance"][:, place]

    def fill(self, values: Values, posterior: Floats) -> Values:
        means = self.parameters["mean"]
        return np.where(np.isnan(values), means[0] + posterior.T @ (means - means[0]), values)

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        if self.varying[place]:
            return super().query(values, place, posterior)
        return Distribution(
            self.columns[place].name, {as_label(self.parameters["mean"][0, place]): 1.0}
        )
