"""Posteriors of real columns: normal-inverse-gamma apart, and normal-inverse-Wishart jointly."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import Flags, Floats, Values
from softcount.errors import SoftcountError, listing
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.inverse_wishart import (
    CERTAIN,
    USER_PRIOR_PARTS,
    InverseWishartPosterior,
    Located,
    Normal,
    squared_range,
)
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.gaussian.student import (
    IndependentPredictive,
    JointPredictive,
    SphericalPredictive,
)
from softcount.families.posterior import Marginal, Priors, by_state
from softcount.families.priors import (
    NormalInverseGamma,
    NormalInverseWishart,
    normal_hyperparameters,
    wishart_hyperparameters,
)
from softcount.families.statistics import Moments, Sums, diagonal, products_of_deviations


class NormalPosterior(InverseWishartPosterior[Normal]):
    """Given Σ, the mean ~ Normal(m, Σ / κ), with m and κ the mean and count of the moments."""

    def weak_location(self, pooled: Sums, known: Sums | None, values: Values) -> dict[str, Floats]:
        ones = np.ones(pooled["mean"].shape)
        typical = self.family.tied_mean(self.family.typical * ones)
        count = typical / np.maximum(squared_range(pooled, known, values), 10 * typical)
        count = count.min() * ones if self.size > 1 else count
        return {"count": count, "mean": pooled["mean"], "scatter": 0 * pooled["scatter"]}

    @cached_property
    def _prior_with_fixed_means(self) -> Sums:
        """A fixed mean is one that countless pseudo-rows stand behind."""
        if "mean" not in self.family.fixed:
            return self.prior
        fixed = self.is_fixed("mean")
        if self.size > 1 and (fixed != fixed[:, :1]).any():
            raise SoftcountError(
                "Under estimate='bayes', a state's means are held together or not at all. To hold "
                "single means, use covariance='diag'."
            )
        count = np.where(fixed, CERTAIN, self.prior["count"])
        mean = self.fixed_or("mean", self.prior["mean"])
        return Moments({"count": count, "mean": mean, "scatter": self.prior["scatter"]})

    @cached_property
    def total(self) -> Sums:
        return self._prior_with_fixed_means + self.counted

    def _count(self, moments: Sums) -> Floats:
        return moments["count"][:, :: self.size]

    def locate(self) -> Located:
        prior, total = self._prior_with_fixed_means, self.total
        means = {"mean": self.fixed_or("mean", total["mean"])}
        rows, shrinkage = self._count(self.counted), np.log(self._count(prior) / self._count(total))
        return Located(means, rows, prior["scatter"], total["scatter"], shrinkage)

    def draw_location(self, covariances: Floats, random: np.random.Generator) -> dict[str, Floats]:
        whiteners, means = self._whitened(covariances)[0], self.total["mean"]
        noise = np.linalg.solve(whiteners, random.standard_normal((len(whiteners), self.size, 1)))
        offsets = noise.reshape(means.shape) / np.sqrt(self._count(self.total)) * self.is_active
        return {"mean": self.fixed_or("mean", means + offsets)}

    def jensen_gap(self, of_covariance: Floats) -> Floats:
        return of_covariance + self.size / (2 * self._count(self.total))

    def kernel_of_predictive(self) -> Normal:
        """Give the Gaussian that has the predictive t distribution's centre and scale."""
        scale = self.scale_over(self.marginal_degrees) * (1 + 1 / self._count(self.total))
        parameters = {**self.located.parameters, self.part: scale}
        return replace(self.plain_family(), parameters=parameters)

    def marginals(self, part: str) -> list[Marginal]:
        if part != "mean":
            return [self.variance_marginal()]
        squares = diagonal(self.scale_over(self.marginal_degrees), len(self.family.columns))
        squares = squares / self._count(self.total)
        return [self.location_marginal(self.total["mean"], squares, self.is_fixed(part))]


class NormalInverseGammaPosterior(NormalPosterior[IndependentGaussian]):
    """One posterior for each column and state."""

    takes = (NormalInverseGamma,)

    @property
    def predictive_type(self) -> Any:
        return SphericalPredictive if self.family.is_spherical else IndependentPredictive

    @property
    def is_active(self) -> Flags:
        return self.family.varying

    def arranged(self, priors: Priors) -> dict[str, Floats]:
        table = np.full((self.family.n_states, len(self.family.columns), 5), np.nan)
        for place, column in enumerate(self.family.columns):
            if column.name in priors:
                given = by_state(priors[column.name], len(table), column.name)
                for state, prior in enumerate(given):
                    mean, precision = (x.item() for x in normal_hyperparameters(prior, 1))
                    table[state, place] = precision, mean, 0, 2 * prior.scale, 2 * prior.shape
        return dict(zip(USER_PRIOR_PARTS, np.moveaxis(table, -1, 0), strict=True))


class NormalInverseWishartPosterior(NormalPosterior[JointGaussian]):
    """One posterior of all the columns in each state."""

    takes = (NormalInverseWishart, NormalInverseGamma)
    predictive_type = JointPredictive

    @property
    def size(self) -> int:
        return len(self.family.columns)

    def arranged(self, priors: Priors) -> dict[str, Floats]:
        """The prior's vectors are in the order of its columns."""
        names, size = [column.name for column in self.family.columns], self.size
        given = next(iter(priors.values()))
        each = by_state(given, self.family.n_states, names[0])
        is_joint = size == 1 or all(isinstance(prior, NormalInverseWishart) for prior in each)
        if not is_joint or [priors.get(name) for name in names] != [given] * size:
            raise SoftcountError(
                f"The real columns {listing(names)} are jointly Gaussian, so they take one "
                "NormalInverseWishart, under the tuple of all their names. For a "
                "NormalInverseGamma on each, use covariance='diag'."
            )
        order = list(map(list(priors).index, names))
        rows = []
        for prior in map(_as_wishart, each):
            means, degrees, scale = wishart_hyperparameters(prior, size)
            scale = scale[np.ix_(order, order)].ravel()
            rows.append(([prior.precision] * size, means[order], 0 * scale, scale, [degrees]))
        return dict(zip(USER_PRIOR_PARTS, map(np.array, zip(*rows, strict=True)), strict=True))

    def marginals(self, part: str) -> list[Marginal]:
        """A covariance's marginal has no closed form, so it is a normal with its two moments."""
        if part == "mean" or self.size == 1:
            return super().marginals(part)
        means, spare = self.mean()[part], self.degrees - self.size
        units = products_of_deviations(means, self.size)
        squares = abs((spare + 1) * (means / units) ** 2 + spare - 1)
        with np.errstate(divide="ignore"):
            errors = units * np.sqrt(squares / abs(spare * np.maximum(spare - 3, 0)))
        where = ~np.eye(self.size, dtype=bool).ravel() & ~self.is_known
        return [self.variance_marginal(), Marginal(where, "norm", {"loc": means, "scale": errors})]


def _as_wishart(prior: NormalInverseGamma | NormalInverseWishart) -> NormalInverseWishart:
    if isinstance(prior, NormalInverseWishart):
        return prior
    mean, precision = (x.item() for x in normal_hyperparameters(prior, 1))
    return NormalInverseWishart(mean, precision, 2 * prior.shape, 2 * prior.scale)
