"""Posteriors of real columns: normal-inverse-gamma apart, and normal-inverse-Wishart jointly."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import Floats, Values
from softcount.errors import SoftcountError, listing
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.inverse_wishart import (
    CERTAIN,
    USER_PRIOR_PARTS,
    InverseWishartPosterior,
    Located,
    Normal,
    reach,
)
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.gaussian.student import IndependentStudent, JointStudent, SphericalStudent
from softcount.families.posterior import Marginal, Priors, by_state
from softcount.families.priors import (
    NormalInverseGamma,
    NormalInverseWishart,
    normal_hyperparameters,
    wishart_hyperparameters,
)
from softcount.families.statistics import Moments, Sums


class NormalPosterior(InverseWishartPosterior[Normal]):
    """Given Σ, the mean ~ Normal(m, Σ / κ), with m and κ the mean and count of the moments."""

    @classmethod
    def weak_location(
        cls, family: Normal, pooled: Sums, known: Sums | None, values: Values
    ) -> dict[str, Floats]:
        ones = np.ones(pooled["mean"].shape)
        typical = family.averaged(family.scale * ones)
        count = typical / np.maximum(reach(pooled, known, values), 10 * typical)
        count = count.min() * ones if cls.size_in(family) > 1 else count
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
        return Located(
            {"mean": self.fixed_or("mean", total["mean"])}, self._count(self.counted),
            prior["scatter"], total["scatter"], np.log(self._count(prior) / self._count(total)),
        )  # fmt: skip

    def jensen_gap(self, of_spread: Floats) -> Floats:
        return of_spread + self.size / (2 * self._count(self.total))

    def kernel_of_predictive(self) -> Normal:
        """The Gaussian with the t distribution's centre and scale."""
        scale = self.over(self.marginal_degrees) * (1 + 1 / self._count(self.total))
        parameters = {**self.located.parameters, self.part: scale}
        return replace(self.plain_family(), parameters=parameters)

    def marginals(self, part: str) -> list[Marginal]:
        if part != "mean":
            return [self.spread_marginal()]
        squares = self.over(self.marginal_degrees)[:, :: self.size + 1 if self.size > 1 else 1]
        squares = squares / self._count(self.total)
        return [self.location_marginal(self.total["mean"], squares, self.is_fixed(part))]


class NormalInverseGammaPosterior(NormalPosterior[IndependentGaussian]):
    """One posterior for each column and state."""

    takes = (NormalInverseGamma,)

    @property
    def predictive_type(self) -> Any:
        return SphericalStudent if self.family.shared else IndependentStudent

    @classmethod
    def active_in(cls, family: IndependentGaussian) -> Any:
        return family.varying

    @classmethod
    def user_prior(cls, family: IndependentGaussian, priors: Priors) -> dict[str, Floats]:
        table = np.full((family.n_states, len(family.columns), 5), np.nan)
        for place, column in enumerate(family.columns):
            if column.name in priors:
                for state, prior in enumerate(
                    by_state(priors[column.name], len(table), column.name)
                ):
                    mean, precision = (x.item() for x in normal_hyperparameters(prior, 1))
                    table[state, place] = precision, mean, 0, 2 * prior.scale, 2 * prior.shape
        return dict(zip(USER_PRIOR_PARTS, np.moveaxis(table, -1, 0), strict=True))


class NormalInverseWishartPosterior(NormalPosterior[JointGaussian]):
    """One posterior of all the columns in each state."""

    takes = (NormalInverseWishart, NormalInverseGamma)
    predictive_type = JointStudent

    @classmethod
    def size_in(cls, family: JointGaussian) -> int:
        return len(family.columns)

    @classmethod
    def user_prior(cls, family: JointGaussian, priors: Priors) -> dict[str, Floats]:
        """The prior's vectors are in the order of its columns."""
        names, given = [column.name for column in family.columns], next(iter(priors.values()))
        each, size, rows = by_state(given, family.n_states, names[0]), len(names), []
        is_joint = size == 1 or all(isinstance(prior, NormalInverseWishart) for prior in each)
        if not is_joint or [priors.get(name) for name in names] != [given] * size:
            raise SoftcountError(
                f"The real columns {listing(names)} are jointly Gaussian, so they take one "
                "NormalInverseWishart, under the tuple of all their names. For a "
                "NormalInverseGamma on each, use covariance='diag'."
            )
        order = list(map(list(priors).index, names))
        for prior in each:
            if isinstance(prior, NormalInverseGamma):
                mean, precision = (x.item() for x in normal_hyperparameters(prior, 1))
                prior = NormalInverseWishart(mean, precision, 2 * prior.shape, 2 * prior.scale)
            means, degrees, scale = wishart_hyperparameters(prior, size)
            spread = scale[np.ix_(order, order)].ravel()
            rows.append(([prior.precision] * size, means[order], 0 * spread, spread, [degrees]))
        return dict(zip(USER_PRIOR_PARTS, map(np.array, zip(*rows, strict=True)), strict=True))

    def marginals(self, part: str) -> list[Marginal]:
        """A covariance's marginal has no closed form, so it is a normal with its two moments."""
        if part == "mean" or self.size == 1:
            return super().marginals(part)
        means, spare = self.mean()[part], self.degrees - self.size
        spreads = np.sqrt(means[:, :: self.size + 1])
        units = (spreads[:, :, None] * spreads[:, None, :]).reshape(means.shape)
        squares = abs((spare + 1) * (means / units) ** 2 + spare - 1)
        with np.errstate(divide="ignore"):
            errors = units * np.sqrt(squares / abs(spare * np.maximum(spare - 3, 0)))
        where = ~np.eye(self.size, dtype=bool).ravel() & ~self.is_known
        return [self.spread_marginal(), Marginal(where, "norm", {"loc": means, "scale": errors})]
