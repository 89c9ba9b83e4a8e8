"""Normal-inverse-gamma posteriors of lines, and the t distributions that they predict."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import LAST_DIGITS, Flags, Floats, Integers, Values, ratio
from softcount.errors import SoftcountError
from softcount.families.gaussian.base import LOG_TAU
from softcount.families.gaussian.inverse_wishart import (
    STATED,
    InverseWishartPosterior,
    Located,
    reach,
    variances_of,
    whitened,
)
from softcount.families.gaussian.linear import LinearGaussianFamily, PredictiveVariance
from softcount.families.gaussian.regression import RegressionFamily
from softcount.families.gaussian.student import peak_ratio, tail
from softcount.families.posterior import Marginal, Predictive, Priors, by_state
from softcount.families.priors import NormalInverseGamma
from softcount.families.statistics import Sums
from softcount.tables.columns import Column


class StudentLine(Predictive, LinearGaussianFamily):
    @cached_property
    def _belief(self) -> tuple[PredictiveVariance, Floats, Floats, Floats]:
        posterior = self.posterior()
        freedom = posterior.marginal_freedom
        peaks = peak_ratio(freedom, 1) - LOG_TAU / 2
        return posterior.doubt, freedom[:, 0], posterior.over(freedom)[:, 0], peaks[:, 0]

    def _predicted(self, values: Floats, states: Integers) -> tuple[Floats, Floats, Floats]:
        """The freedom, centre and squared scale, for a state per row or one for all."""
        (doubt, freedom, squares, _), centres = self._belief, self.heights(values, states)
        return freedom[states], centres, squares[states] * (1 + 2 * doubt.at(values, states))

    def log_predictive(self, values: Floats, states: Any) -> Floats:
        freedom, centres, squares = self._predicted(values, states)
        with np.errstate(over="ignore"):
            lost = tail(freedom, 1, (values[:, -1] - centres) ** 2 / squares)
        return np.asarray(self._belief[-1][states] - np.log(squares) / 2 - lost)

    def add_log_probability(self, block: tuple[Floats, Flags], out: Floats) -> None:
        values, complete = block
        for state in range(self.n_states):
            out[state] += np.where(complete, self.log_predictive(values, state), 0.0)

    def given_predictors(self, values: Floats, states: Integers) -> Any:
        from scipy.stats import t

        freedom, centres, squares = self._predicted(values, states)
        return t(freedom, centres, np.sqrt(squares))

    def responses(self, values: Floats, states: Integers, random: np.random.Generator) -> Floats:
        freedom, centres, squares = self._predicted(values, states)
        return np.asarray(centres + np.sqrt(squares) * random.standard_t(freedom))


class StudentRegression(StudentLine, RegressionFamily):
    pass


def _free_terms(family: LinearGaussianFamily) -> Flags:
    return family.design.is_free if family.design else np.ones(len(family.names) - 1, bool)


class BayesianLinearRegression(InverseWishartPosterior[LinearGaussianFamily]):
    """The line's prior is pseudo-rows that lie on it exactly: their moments are its precision."""

    takes = (NormalInverseGamma,)

    @property
    def averaging(self) -> Any:
        return StudentRegression if self.family.design else StudentLine

    @classmethod
    def owners(cls, family: LinearGaussianFamily) -> Sequence[Column]:
        return family.columns[-1:]

    @classmethod
    def n_locations(cls, family: LinearGaussianFamily) -> int:
        return 1 + int(_free_terms(family).sum())

    @classmethod
    def pooled_variances(cls, family: LinearGaussianFamily, pooled: Sums) -> Floats:
        squares = family.squares(pooled, *family.least_squares(pooled))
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
        return {part: np.tile(own, (family.n_states, 1)) for part, own in parts.items()}

    @classmethod
    def stated(cls, family: LinearGaussianFamily, priors: Priors) -> dict[str, Floats]:
        ((name, given),), free, rows = priors.items(), _free_terms(family), []
        terms = np.eye(len(free) + 1)[np.append(True, free)]
        for own in by_state(given, family.n_states, name):
            mean, precision = own._sized(1 + int(free.sum()))
            # (1, the free terms) @ basis is every term, and then the response on the prior's line.
            basis = np.column_stack([terms[:, 1:], mean])
            for span in family.design.categories if family.design else ():
                basis[:, span.start] = terms[:, 0] - basis[:, span].sum(axis=1)
            count, centre = precision[0, 0], precision[0] / precision[0, 0]
            scatter = (
                basis[1:].T @ (precision - count * np.outer(centre, centre))[1:, 1:] @ basis[1:]
            )
            moments = [count] * basis.shape[1], centre @ basis, scatter.ravel()
            rows.append((*moments, [2 * own.scale], [2 * own.shape]))
        return dict(zip(STATED, map(np.array, zip(*rows, strict=True)), strict=True))

    def _solved(self, moments: Sums) -> tuple[Floats, Floats, Floats, Floats]:
        """W with WᵀW = scatter⁻¹ of the terms, the coefficients, Ψ, and log |precision|."""
        free, size = np.flatnonzero(_free_terms(self.family)), len(self.family.names)
        scatter = moments["scatter"].reshape(-1, size, size)
        some, logs = whitened(scatter[:, free[:, None], free])
        roots = np.zeros((len(scatter), len(free), size - 1))
        roots[:, :, free] = some
        pulls = roots @ scatter[:, :-1, -1:]
        left = scatter[:, -1, -1:] - (pulls**2).sum(axis=1)
        return (
            roots,
            (roots.mT @ pulls)[:, :, 0],
            left,
            logs[:, None] + np.log(moments["count"][:, :1]),
        )

    @cached_property
    def _solution(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._solved(self.total)

    @cached_property
    def _is_sure(self) -> Flags:
        held = self.is_held("intercept")
        if (self.is_held("coefficient") != held).any():
            raise SoftcountError(
                f"Under estimate='bayes', the intercept and coefficients of "
                f"{self.family.names[-1]!r} are held together or not at all."
            )
        return held

    @cached_property
    def doubt(self) -> PredictiveVariance:
        """Half the variance of the line's height, in units of σ²."""
        free = ~self._is_sure
        base, roots = free / (2 * self.total["count"][:, :1]), self._solution[0] * free[:, :, None]
        return PredictiveVariance(base, self.total["mean"][:, :-1], roots)

    def locate(self) -> Located:
        (_, slopes, after, logs), (*_, before, first) = self._solution, self._solved(self.prior)
        means, sure = self.total["mean"], self._is_sure
        intercepts = means[:, -1:] - (slopes * means[:, :-1]).sum(axis=1, keepdims=True)
        line = self.held_or("intercept", intercepts), self.held_or("coefficient", slopes)
        if sure.any():
            after = np.where(sure, before + self.family.squares(self.counted, *line), after)
        # Rounding in a line that fits exactly must not eat the prior's share.
        before = np.maximum(before, 1e-15 * self.prior["scatter"][:, -1:])
        return Located(
            dict(zip(("intercept", "coefficient"), line, strict=True)),
            self.counted["count"][:, :1], before, np.maximum(after, before), (first - logs) * ~sure,
        )  # fmt: skip

    def jensen_gap(self, of_spread: Floats) -> PredictiveVariance:
        return self.doubt._replace(base=self.doubt.base + of_spread)

    def marginals(self, part: str) -> list[Marginal]:
        if part == "variance":
            return [self.spread_marginal()]
        states, origin = np.arange(self.family.n_states), np.zeros((1, len(self.family.names)))
        widths = (self.doubt.roots**2).sum(axis=1)
        widths = 2 * self.doubt.at(origin, states)[:, None] if part == "intercept" else widths
        squares = widths * self.over(self.marginal_freedom)
        return [self.location_marginal(self.located.parameters[part], squares, self._is_sure)]
