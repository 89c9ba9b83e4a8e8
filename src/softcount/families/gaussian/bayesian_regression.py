"""Normal-inverse-gamma posteriors of lines, and the t distributions that they predict."""

from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import LAST_DIGITS, Flags, Floats, Integers, Values, ratio
from softcount.errors import SoftcountError
from softcount.families.gaussian.base import LOG_TAU
from softcount.families.gaussian.inverse_wishart import (
    USER_PRIOR_PARTS,
    InverseWishartPosterior,
    Located,
    reach,
    variances_of,
)
from softcount.families.gaussian.least_squares import (
    CholeskySolution,
    intercepts_through_means,
    regress_by_cholesky,
    residual_squares,
)
from softcount.families.gaussian.linear import LinearGaussianFamily, PredictiveVariance
from softcount.families.gaussian.regression import RegressionFamily
from softcount.families.gaussian.student import peak_ratio, tail
from softcount.families.posterior import Marginal, Predictive, Priors, by_state
from softcount.families.priors import NormalInverseGamma, normal_hyperparameters
from softcount.families.statistics import Sums


class StudentLine(Predictive, LinearGaussianFamily):
    """The t that a regression predicts, averaged over its coefficients and variance."""

    @cached_property
    def _student(self) -> tuple[PredictiveVariance, Floats, Floats, Floats]:
        posterior = self.posterior()
        degrees = posterior.marginal_degrees
        peaks = peak_ratio(degrees, 1) - LOG_TAU / 2
        return (
            posterior.predictive_variance,
            degrees[:, 0],
            posterior.over(degrees)[:, 0],
            peaks[:, 0],
        )

    def _predicted(self, values: Floats, states: Integers) -> tuple[Floats, Floats, Floats]:
        """The freedom, centre and squared scale, for a state per row or one for all."""
        (predictive_variance, degrees, squares, _), centres = (
            self._student,
            self.heights(values, states),
        )
        return (
            degrees[states],
            centres,
            squares[states] * (1 + 2 * predictive_variance.at(values, states)),
        )

    def log_predictive(self, values: Floats, states: Any) -> Floats:
        degrees, centres, squares = self._predicted(values, states)
        with np.errstate(over="ignore"):
            lost = tail(degrees, 1, (values[:, -1] - centres) ** 2 / squares)
        return np.asarray(self._student[-1][states] - np.log(squares) / 2 - lost)

    def add_log_probability(self, block: tuple[Floats, Flags], out: Floats) -> None:
        values, complete = block
        for state in range(self.n_states):
            out[state] += np.where(complete, self.log_predictive(values, state), 0.0)

    def given_predictors(self, values: Floats, states: Integers) -> Any:
        from scipy.stats import t

        degrees, centres, squares = self._predicted(values, states)
        return t(degrees, centres, np.sqrt(squares))

    def responses(self, values: Floats, states: Integers, random: np.random.Generator) -> Floats:
        degrees, centres, squares = self._predicted(values, states)
        return np.asarray(centres + np.sqrt(squares) * random.standard_t(degrees))


class StudentRegression(StudentLine, RegressionFamily):
    """The same for a response whose predictors are only conditioned on."""


def _free_terms(family: LinearGaussianFamily) -> Flags:
    return family.design.is_free if family.design else np.ones(len(family.names) - 1, bool)


class BayesianLinearRegression(InverseWishartPosterior[LinearGaussianFamily]):
    """The line's prior is pseudo-rows that lie on it exactly: their moments are its precision."""

    takes = (NormalInverseGamma,)

    @property
    def predictive_type(self) -> Any:
        return StudentRegression if self.family.design else StudentLine

    @classmethod
    def n_locations(cls, family: LinearGaussianFamily) -> int:
        return 1 + int(_free_terms(family).sum())

    @classmethod
    def pooled_variances(cls, family: LinearGaussianFamily, pooled: Sums) -> Floats:
        squares = residual_squares(pooled, *family.least_squares(pooled))
        return ratio(squares[0], pooled["count"][0, :1], 0.0)

    @classmethod
    def with_spread(cls, family: LinearGaussianFamily, scatter: Floats, spread: Floats) -> Floats:
        return np.hstack([scatter[:, :-1], scatter[:, -1:] + spread])

    @classmethod
    def weak_location(
        cls, family: LinearGaussianFamily, pooled: Sums, known: Sums | None, values: Values
    ) -> dict[str, Floats]:
        """A level line, through predictors as spread as the rows' and levels in equal shares."""
        count = family.scale[0] / max(reach(pooled, known, values)[-1], 10 * family.scale[0])
        means, variances = pooled["mean"][0].copy(), variances_of(pooled)
        is_flat = variances <= (LAST_DIGITS * means) ** 2
        scatter = np.diag(np.where(is_flat, np.where(means, means**2, 1), variances))
        for span in family.design.categories if family.design else ():
            means[span] = share = 1 / (span.stop - span.start)
            scatter[span, span] = share * (np.eye(span.stop - span.start) - share)
        scatter[-1, -1] = 0
        parts = {"count": count + 0 * means, "mean": means, "scatter": count * scatter.ravel()}
        return {part: np.tile(row, (family.n_states, 1)) for part, row in parts.items()}

    @classmethod
    def user_prior(cls, family: LinearGaussianFamily, priors: Priors) -> dict[str, Floats]:
        ((name, given),), free, rows = priors.items(), _free_terms(family), []
        terms = np.eye(len(free) + 1)[np.append(True, free)]
        for prior in by_state(given, family.n_states, name):
            mean, precision = normal_hyperparameters(prior, 1 + int(free.sum()))
            # (1, the free terms) @ basis is every term, and then the response on the prior's line.
            basis = np.column_stack([terms[:, 1:], mean])
            for span in family.design.categories if family.design else ():
                basis[:, span.start] = terms[:, 0] - basis[:, span].sum(axis=1)
            count, centre = precision[0, 0], precision[0] / precision[0, 0]
            scatter = (
                basis[1:].T @ (precision - count * np.outer(centre, centre))[1:, 1:] @ basis[1:]
            )
            moments = [count] * basis.shape[1], centre @ basis, scatter.ravel()
            rows.append((*moments, [2 * prior.scale], [2 * prior.shape]))
        return dict(zip(USER_PRIOR_PARTS, map(np.array, zip(*rows, strict=True)), strict=True))

    def _solved(self, moments: Sums) -> CholeskySolution:
        """Its residual squares are Ψ, and its determinants those of the whole precision."""
        solution = regress_by_cholesky(moments, _free_terms(self.family))
        logs = solution.log_determinants + np.log(moments["count"][:, :1])
        return solution._replace(log_determinants=logs)

    @cached_property
    def _solution(self) -> CholeskySolution:
        return self._solved(self.total)

    @cached_property
    def _is_certain(self) -> Flags:
        fixed = self.is_fixed("intercept")
        if (self.is_fixed("coefficient") != fixed).any():
            raise SoftcountError(
                f"Under estimate='bayes', the intercept and coefficients of "
                f"{self.family.names[-1]!r} are held together or not at all."
            )
        return fixed

    @cached_property
    def predictive_variance(self) -> PredictiveVariance:
        """Half the variance of the line's height, in units of σ²."""
        free = ~self._is_certain
        base, roots = (
            free / (2 * self.total["count"][:, :1]),
            self._solution.whiteners * free[:, :, None],
        )
        return PredictiveVariance(base, self.total["mean"][:, :-1], roots)

    def locate(self) -> Located:
        (_, coefficients, after, logs), (*_, before, first) = (
            self._solution,
            self._solved(self.prior),
        )
        means, certain = self.total["mean"], self._is_certain
        intercepts = intercepts_through_means(means, coefficients)
        line = self.fixed_or("intercept", intercepts), self.fixed_or("coefficient", coefficients)
        if certain.any():
            after = np.where(certain, before + residual_squares(self.counted, *line), after)
        # Rounding in a line that fits exactly must not eat the prior's share.
        before = np.maximum(before, 1e-15 * self.prior["scatter"][:, -1:])
        return Located(
            dict(zip(("intercept", "coefficient"), line, strict=True)),
            self.counted["count"][:, :1],
            before,
            np.maximum(after, before),
            (first - logs) * ~certain,
        )

    def jensen_gap(self, of_spread: Floats) -> PredictiveVariance:
        return self.predictive_variance._replace(base=self.predictive_variance.base + of_spread)

    def marginals(self, part: str) -> list[Marginal]:
        if part == "variance":
            return [self.spread_marginal()]
        states, origin = np.arange(self.family.n_states), np.zeros((1, len(self.family.names)))
        factors = (self.predictive_variance.roots**2).sum(axis=1)
        factors = (
            2 * self.predictive_variance.at(origin, states)[:, None]
            if part == "intercept"
            else factors
        )
        squares = factors * self.over(self.marginal_degrees)
        return [self.location_marginal(self.located.parameters[part], squares, self._is_certain)]
