"""A response that follows its own regression in each state, and the columns that it is given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers, Values
from softcount.errors import SoftcountError, listing
from softcount.families.base import Family
from softcount.families.distribution import Distribution, mixture_of
from softcount.families.entries import Entries, Entry, arrange, keyed
from softcount.families.gaussian.least_squares import (
    intercepts_through_means,
    regress,
    residuals,
    standardized,
)
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.families.gaussian.prior_scale import of_hidden_regressions
from softcount.families.parameters import TINY
from softcount.families.roles import Design, or_zeros
from softcount.families.statistics import Moments, Sums, scatter_about
from softcount.threads import Threads

NO_FORECAST = (
    "A model with regress cannot forecast without the predictors to come. Add those rows to the "
    "table with their responses empty, and use impute and predict_proba."
)


class Unmodelled(Family):
    """Carries predictors and covariates to the families that read them, and gives no evidence."""

    can_overshoot = False

    def prepare(self, values: Values) -> None:
        return None

    def add_log_probability(self, block: None, out: Floats) -> None:
        return None

    def statistics(self, block: None, weights: Floats) -> Sums:
        return Sums({})

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        return {}

    def expected_log_probability(self, statistics: Sums) -> float:
        return 0.0

    def coordinates(self, values: Values, weights: Floats) -> Values:
        return np.empty((len(values), 0))

    def distribution(self, place: int, states: Integers) -> Any:
        raise SoftcountError(NO_FORECAST)

    def fill(self, values: Values, posterior: Floats) -> Values:
        return values

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        return values


class TermMoments(Moments):
    def kept_near(self, safe: Self) -> Self:
        """A category's terms sum to 1. Rounding in that flat direction is no loss of variance."""
        slack = 1e-9 * safe["scatter"] * np.eye(self["mean"].shape[1]).ravel()
        padded = type(self)({**self.parts, "scatter": self["scatter"] + slack})
        return Moments.kept_near(padded, safe)


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFamily(LinearGaussianFamily):
    """Its one column is the response. The rows that it takes have the predictors' terms first."""

    predictors: Design

    statistics_type = TermMoments

    @property
    def design(self) -> Design:
        return self.predictors

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.design.terms, self.columns[0].name)

    def prepare(self, values: Floats) -> tuple[Floats, Flags]:
        block = super().prepare(values)
        if not np.isnan(values[~block[1], -1]).all():
            raise SoftcountError(
                f"A row that shows {self.columns[0].name!r} needs a known value in each of "
                f"{listing(column.name for column in self.design.columns)}. Fill the empty cells."
            )
        return block

    def least_squares(self, statistics: Sums) -> tuple[Floats, Floats]:
        return self.design.from_first_levels(*regress(statistics))

    def best_coefficients(self, statistics: Sums) -> tuple[Floats, Floats]:
        """Intercepts and coefficients may be fixed apart from each other."""
        intercepts, coefficients = self.least_squares(statistics)
        means, free = statistics["mean"], np.append(self.design.is_free, True)
        if "intercept" in self.fixed:  # least squares about the point (0, intercept)
            centres = np.hstack([0 * coefficients, self.parameters["intercept"]])
            scatter = scatter_about(statistics, centres) * np.outer(free, free).ravel()
            about = Moments({"count": statistics["count"], "mean": centres, "scatter": scatter})
            coefficients = np.where(self.fixed["intercept"], regress(about)[1], coefficients)
        if "coefficient" in self.fixed:
            fixed = self.fixed["coefficient"]
            coefficients = np.where(fixed, self.parameters["coefficient"], coefficients)
            rest = intercepts_through_means(means, coefficients)
            intercepts = np.where(fixed[:, :1], rest, intercepts)
        if "intercept" in self.fixed:
            intercepts = np.where(self.fixed["intercept"], self.parameters["intercept"], intercepts)
        return intercepts, coefficients

    def with_scale(
        self, pooled: Sums, known: Sums | None, values: Values, threads: Threads
    ) -> Self:
        """Residuals from one regression for all would grow with the distance between states."""
        result = super().with_scale(pooled, known, values, threads)
        if known:
            return result
        tightest = of_hidden_regressions(values, self.design.is_number, self.n_states)
        return replace(result, typical=np.minimum(result.typical, tightest))

    def coordinates(self, values: Values, weights: Floats) -> Values:
        """Residuals from the common fit tell levels apart, and times each term, slopes."""
        points, complete = standardized(values, weights)
        misses = residuals(points, weights * complete)[:, None]
        coordinates = super().coordinates(misses * points[:, :-1], weights)
        coordinates[:, 1:] /= np.sqrt(len(self.design.terms))
        return coordinates

    def n_parameters(self) -> int:
        variances = self.free("variance")[: 1 if self.is_tied else None].sum()
        coefficients = (self.free("coefficient") & self.design.is_free).sum()
        return int(self.free("intercept").sum() + coefficients + variances)

    # Using

    def distribution(self, place: int, states: Integers) -> Any:
        raise SoftcountError(NO_FORECAST)

    def fill(self, values: Values, posterior: Floats) -> Values:
        means = self.parameters["intercept"] + self.parameters["coefficient"] @ values[:, :-1].T
        best = (posterior * means).sum(axis=0)
        return np.where(np.isnan(values[:, -1]), best, values[:, -1])[:, None]

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        return super().draw(values, states, random)[:, -1:]

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        components = self.given_predictors(values, np.arange(self.n_states))
        return mixture_of(self.columns[0].name, posterior, components)

    # Labelled values in and out

    def given(self, entries: Entries, part: str) -> Floats:
        given = super().given(entries, part)
        return or_zeros(given) if part == "coefficient" else given

    def with_entries(self, entries: Entries, hold: bool = False) -> Self:
        """A start that has means for the response gives coefficients of 0."""
        name = self.columns[0].name
        mean = entries.get(("mean", name))
        if mean and not hold:
            level = [
                mean._replace(part="intercept"),
                Entry("coefficient", name, self.design.terms[:1], 0 * mean.values),
            ]
            variances = self.given_or(entries, "variance", "covariance", [(name, None)])
            entries = {**keyed([*level, Entry("variance", name, None, variances)]), **entries}
        return super().with_entries(entries, hold)

    def statistics_from(self, entries: Entries) -> Sums:
        """A level that is new was 0 in all the rows counted so far."""
        found = super().statistics_from(entries)
        count = np.nan_to_num(arrange(entries, "count", [(self.names[-1], None)], self.n_states))
        return TermMoments({**found.parts, "count": count + 0 * found["count"]})

    def checked(self) -> Self:
        variances, free = self.parameters["variance"], self.free("variance")
        self.require(variances > TINY, "variance", "must be positive")
        if not self.is_tied or ((free == free[0]).all() and (variances == variances[0]).all()):
            return self
        self.require(free, "variance", "is shared by all states under 'tied'")
        common = np.full_like(variances, variances.mean())
        return replace(self, parameters={**self.parameters, "variance": common})
