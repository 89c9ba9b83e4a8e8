"""The gamma family, of positive and skewed columns such as costs, durations and rainfall.

With mean μ = shape × scale and dispersion s = log(mean of x) - mean of log x, the best μ is the
mean of x, and the best shape solves log(shape) - ψ(shape) = s. Both follow from three sums.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from softcount.arrays import Floats, Integers, Values, ratio
from softcount.families.base import Family, PriorRule
from softcount.families.gaussian.prior_scale import lower_quartile, of_hidden_states, thinned
from softcount.families.kinds import Kind, register
from softcount.families.parameters import TINY, Domain, Parameter
from softcount.families.statistics import Sums
from softcount.tables.kinds import Support
from softcount.threads import Threads

SHAPE = Parameter("shape", Domain.POSITIVE)
SCALE = Parameter("scale", Domain.POSITIVE)
LEAST_DISPERSION = 5e-9  # a shape of 1e8, beyond which the sums have too few digits


@dataclass(frozen=True, eq=False)
class GammaFamily(Family):
    """log p = (shape - 1) log x - x / scale - shape log scale - log Γ(shape).

    The prior is `pseudo_rows` rows per state with the `typical` dispersion. As a Gaussian's do,
    they sit at the state's own mean, so they steady its shape and leave its mean alone.
    """

    pseudo_rows: float = 0.0
    typical: Floats | float = 0.0  # by column

    declarations = (SHAPE, SCALE)
    statistic_parts = ("count", "total", "log_total")
    signed_statistics = ("log_total",)
    stackable = True
    can_overshoot = False

    def prepare(self, values: Floats) -> Floats:
        """Stack 1, x and log x as (3 × columns, rows), with 0 for all three in a gap."""
        observed = ~np.isnan(values.T)
        cells = np.where(observed, values.T, 1.0)
        return np.vstack([observed, cells * observed, np.log(cells)])

    @cached_property
    def _natural(self) -> Floats:
        """(states, 3 × columns): the coefficients of 1, x and log x in log p."""
        from scipy.special import gammaln

        shape, scale = self.parameters["shape"], self.parameters["scale"]
        return np.hstack([-shape * np.log(scale) - gammaln(shape), -1 / scale, shape - 1])

    def add_log_probability(self, block: Floats, out: Floats) -> None:
        with np.errstate(over="ignore"):
            out += self._natural @ block

    def statistics(self, block: Floats, weights: Floats) -> Sums:
        sums = np.hsplit(weights @ block.T, 3)
        return Sums(dict(zip(self.statistic_parts, sums, strict=True)))

    def expected_log_probability(self, statistics: Sums) -> Floats:
        sums = np.hstack([statistics[part] for part in self.statistic_parts])
        return np.asarray((self._natural * sums).sum(axis=1))

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        count = statistics["count"]
        fraction = ratio(count, count + self.pseudo_rows)
        shape = _shape_at(fraction * _dispersion(statistics) + (1 - fraction) * self.typical)
        if "scale" in self.fixed:
            shape = np.where(self.fixed["scale"], self._shape_given_scale(statistics), shape)
        if "shape" in self.fixed:
            shape = np.where(self.fixed["shape"], self.parameters["shape"], shape)
        scale = np.maximum(ratio(statistics["total"], count) / shape, 10 * TINY)
        if not self.parameters:  # a state with no rows has no present value to keep
            shape, scale = np.nan_to_num(shape, nan=1.0), np.nan_to_num(scale, nan=1.0)
        return {"shape": shape, "scale": scale}

    def _shape_given_scale(self, statistics: Sums) -> Floats:
        """Solve ψ(shape) = mean of log(x / scale) by Newton's method, from Minka's first guess."""
        from scipy.special import digamma, polygamma

        target = ratio(statistics["log_total"], statistics["count"])
        target = target - np.log(self.parameters["scale"])
        small = -1 / (np.minimum(target, -2.22) + np.euler_gamma)
        shape: Floats = np.where(target >= -2.22, np.exp(np.minimum(target, 300)) + 0.5, small)
        for _ in range(6):
            shape = shape - (digamma(shape) - target) / polygamma(1, shape)
        return shape

    # The prior

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        return replace(self, pseudo_rows=rule.pseudo_rows)

    def with_scale(
        self, pooled: Sums, known: Sums | None, values: Values, threads: Threads
    ) -> Self:
        """Take a lower quartile of the states' dispersions, each about half a variance of log x."""
        if known:
            dispersions = _dispersion(known)
            typical = lower_quartile(np.where(dispersions > LEAST_DISPERSION, dispersions, np.nan))
        else:
            typical = of_hidden_states(np.log(thinned(values)), self.n_states, threads) / 2
        overall = np.nan_to_num(_dispersion(pooled)[0])
        return replace(self, typical=np.where(typical > 0, typical, overall))

    def log_prior(self) -> Floats | float:
        from scipy.special import gammaln

        if not self.pseudo_rows:
            return 0.0
        shape = self.parameters["shape"]
        logs = shape * (np.log(shape) - 1 - self.typical) - gammaln(shape)
        return np.asarray(self.pseudo_rows * (logs * self.free("scale")).sum(axis=1))

    def degenerate_log_likelihood(self, statistics: Sums) -> Floats:
        """Where a state's rows are all alike, it gains from a shape above the typical one."""
        is_flat = (_dispersion(statistics) < 2 * LEAST_DISPERSION) & self.free("shape")
        narrowing = np.maximum(2 * self.typical * self.parameters["shape"], 1.01)
        gains = 0.5 * statistics["count"] * np.log(narrowing)
        return np.asarray(np.where(is_flat & self.free("scale"), gains, 0.0).sum(axis=1))

    def expected_statistics(self) -> Sums:
        from scipy.special import digamma

        shape, scale = self.parameters["shape"], self.parameters["scale"]
        means = np.ones_like(shape), shape * scale, digamma(shape) + np.log(scale)
        return Sums(dict(zip(self.statistic_parts, means, strict=True)))

    # Using

    def coordinates(self, values: Values, weights: Floats) -> Values:
        return super().coordinates(np.log(values), weights)

    def distribution(self, place: int, states: Integers) -> Any:
        from scipy.stats import gamma

        shape, scale = (self.parameters[part][states, place] for part in self.parameter_parts)
        return gamma(shape, scale=scale)

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        """Under a tiny shape a draw can underflow to 0, which the kind does not allow."""
        drawn = super().draw(values, states, random)
        return np.where(drawn == 0, np.finfo(np.float64).tiny, drawn)


def _dispersion(statistics: Sums) -> Floats:
    """Compute log(mean of x) - mean of log x, which is NaN where there are no rows."""
    count = statistics["count"]
    means = np.maximum(ratio(statistics["total"], count), TINY)
    return np.asarray(np.log(means) - ratio(statistics["log_total"], count))


def _shape_at(dispersion: Floats) -> Floats:
    """Solve log(shape) - ψ(shape) = dispersion by Newton's method on 1 / shape (Minka, 2002)."""
    from scipy.special import digamma, zeta

    s = np.maximum(dispersion, LEAST_DISPERSION)
    shape = guess = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    for _ in range(3):
        excess = np.log(shape) - digamma(shape) - s
        shape = 1 / (1 / shape + excess / (shape - shape**2 * zeta(2, shape)))
    # The guess is exact to O(s²), and for the smallest s that beats the rounding in `excess`.
    return np.asarray(np.where(s < 1e-5, guess, shape))


@register
class Gamma(Kind):
    """Numbers above 0 that have a gamma distribution within a state.

    The parameters are `shape` and `scale`, whose product is the mean.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"cost": Gamma()}).fit({"cost": [0.5, 1.5, 2.0, 12.0]})
    >>> round(model.query("cost").mean, 6)
    4.0
    """

    name = "gamma"
    support = Support.POSITIVE
    families = (GammaFamily,)
