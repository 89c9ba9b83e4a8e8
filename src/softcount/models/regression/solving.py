"""Factors and a prior give the coefficients, their uncertainty, and the evidence."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, ratio
from softcount.errors import SoftcountError
from softcount.families.gaussian.base import LOG_TAU
from softcount.families.gaussian.least_squares import Subspaces, solve_by_qr, subspaces
from softcount.families.priors import NormalInverseGamma, normal_hyperparameters
from softcount.models.regression.factors import Factors
from softcount.models.regression.predictors import VARIANCE_FLOOR
from softcount.models.regression.terms import Terms

EPSILON = float(np.finfo(np.float64).eps)


class Estimation(NamedTuple):
    """These settings say how the coefficients are estimated."""

    estimate: str = "ml"
    intercept: bool = True
    penalty: float = 0.0
    prior: NormalInverseGamma | None = None

    @property
    def shrinks(self) -> bool:
        return self.estimate != "ml" or self.penalty > 0

    @property
    def keeps_posterior(self) -> bool:
        return self.estimate == "bayes"


class PseudoRows(NamedTuple):
    """A normal-inverse-gamma prior adds |rows @ u - targets|² + scatter to the squared error."""

    rows: Floats
    targets: Floats
    scatter: float = 0.0  # twice the inverse gamma's scale
    degrees_of_freedom: float = 0.0  # twice its shape; 0 if there is no prior on the variance

    def squares(self, free: Floats) -> float:
        """Compute what the prior adds to the squared error of these free coefficients."""
        return sum_of_squares(self.rows @ free - self.targets) + self.scatter

    @property
    def sigma_power(self) -> float:
        """The prior's density is proportional to σ^-sigma_power × exp(-squares / 2σ²)."""
        if not self.degrees_of_freedom:
            return 0.0
        return self.degrees_of_freedom + 2 + len(self.rows)


@dataclass(frozen=True, eq=False)
class Solution:
    """The target is its centre + terms @ coefficients, plus Gaussian noise of this variance.

    The coefficients have a t distribution with the scale matrix noise_scale × C Cᵀ, where C is
    `covariance_root`. Without a prior, `noise_scale` is the unbiased estimate of the variance.
    """

    coefficients: Floats
    variance: float
    rank: int
    covariance_root: Floats | None = None
    noise_scale: float = 0.0
    degrees_of_freedom: float = 0.0
    aliased: tuple[int, ...] = ()  # terms that the rows cannot tell apart
    log_evidence: float | None = None


class LeastSquaresProblem:
    """The unknowns are the free coefficients u, and all the coefficients = basis @ u + origin.

    Unless a `prior` is given, it is the rule's, on the scale of these rows.
    """

    def __init__(self, factors: Factors, rule: Estimation, prior: PseudoRows | None = None) -> None:
        self.factors, self.rule = factors, rule
        self.terms = terms = factors.terms
        self.triangle = factors.with_target()
        self.weight = float(self.triangle[0, 0] ** 2)
        if not self.weight:
            raise SoftcountError("No row has a target to learn from.")

        self.is_free = np.ones(terms.size, bool)
        self.is_free[0] = rule.intercept
        if not rule.shrinks:  # a category's first level is the reference for the others
            first_levels = terms.bounds[:-1]
            self.is_free[first_levels if rule.intercept else first_levels[1:]] = False
        self.offsets, self.origin = np.zeros(len(terms.reals)), np.zeros(terms.size)
        if not rule.intercept:  # the free terms are (z + offset) zᵏ⁻¹, which is x zᵏ⁻¹ / scale
            self.offsets = (terms.centres / terms.scales)[:-1]
            self.origin[0] = -terms.centres[-1]
        basis = np.eye(terms.size)
        powers = np.arange(1, terms.bounds[0])
        one_lower = np.where((powers - 1) % terms.degree, powers - 1, 0)
        basis[one_lower, powers] = self.offsets.repeat(terms.degree)
        self.basis = basis[:, self.is_free]

        self.design = self.triangle[:, :-1] @ self.basis
        self.response = -residuals(self.triangle, terms, self.origin)
        self.spaces = self._subspaces_of(self.design)
        self.prior = prior or self._rule_prior()

    # Rank

    def _subspaces_of(self, design: Floats) -> Subspaces:
        if "expected" in self.factors.parts:  # what filling in leaves in a collinear column
            tolerance = 10 * math.sqrt(VARIANCE_FLOOR)
        elif self.rule.intercept:  # cells far from zero were rounded more coarsely
            distances = (abs(self.terms.centres) / self.terms.scales)[:-1]
            tolerance = float(np.clip(8 * EPSILON * distances.max(initial=0), 1e-13, 1e-7))
        else:
            tolerance = 1e-13
        return subspaces(design, tolerance, 1e-15 * math.sqrt(self.weight))

    def aliased(self) -> tuple[int, ...]:
        """Find the terms that the rows alone cannot tell apart."""
        if self.rule.shrinks:
            without_prior = Estimation(intercept=self.rule.intercept)
            return LeastSquaresProblem(self.factors, without_prior).aliased()
        involved = np.linalg.norm(self.spaces.null_space, axis=0) > 1e-5
        return tuple(np.flatnonzero(self.is_free)[involved].tolist())

    # The prior

    def _rule_prior(self) -> PseudoRows:
        """Express the rule's prior or penalty on the free coefficients."""
        rule = self.rule
        if not rule.shrinks:
            return self._flat_prior()
        if rule.prior:
            return self._user_prior(rule.prior)
        if not rule.penalty:
            return self._weak_prior()
        n_intercepts = int(rule.intercept)
        ridge = math.sqrt(rule.penalty * self.weight) * self._to_data_units()[n_intercepts:]
        if not rule.keeps_posterior:
            return PseudoRows(ridge, np.zeros(len(ridge)))
        weak = self._weak_prior()
        return weak._replace(rows=np.vstack([weak.rows[:n_intercepts], ridge]))

    def _flat_prior(self) -> PseudoRows:
        return PseudoRows(np.empty((0, self.basis.shape[1])), np.empty(0))

    def _to_data_units(self) -> Floats:
        """Map u to the coefficients as the user sees them, with any intercept first."""
        slots = [0, *self.terms.order] if self.rule.intercept else self.terms.order
        return (self.terms.to_data_units() @ self.basis)[slots]

    def _user_prior(self, prior: NormalInverseGamma) -> PseudoRows:
        mean, precision = normal_hyperparameters(prior, self.basis.shape[1])
        if self.rule.intercept:
            mean[0] -= self.terms.centres[-1]
        root = np.linalg.cholesky(precision).T
        rows = root @ self._to_data_units()
        return PseudoRows(rows, root @ mean, 2 * prior.scale, 2 * prior.shape)

    def _weak_prior(self) -> PseudoRows:
        """One standard deviation of a term moves the target by about one of its own."""
        terms = self.terms
        rank = self.spaces.rank
        n_intercepts = int(self.rule.intercept)
        least = least_variance(terms) if terms.varies[-1] else terms.scales[-1] ** 2
        total = max(sum_of_squares(self.response[n_intercepts:]) / self.weight, least)
        noise = total
        if self.weight - rank > 0.5:
            span = self.spaces.column_space
            unexplained = sum_of_squares(self.response - span @ (span.T @ self.response))
            noise = max(unexplained / max(self.weight - rank, 1), least_variance(terms))
        deviations = np.linalg.norm(self.design[n_intercepts:], axis=0) / math.sqrt(self.weight)
        rows = np.diag(np.where(deviations > 1e-12, deviations, 1.0))
        targets = np.zeros(len(rows))
        if self.rule.intercept:  # the prediction at the terms' means lies about the target's mean
            corner = self.design[0, 0]
            rows[0], targets[0] = self.design[0] / corner, self.response[0] / corner
        strength = math.sqrt(noise / total)
        return PseudoRows(strength * rows, strength * targets, noise * (rank + 2), 2.0)

    # Solutions

    def best(self) -> Floats:
        """Find the most probable free coefficients."""
        return self._minimize(self.prior, self.response)

    def nearest(self, terms: Terms, other: Solution) -> Floats:
        """Find the free coefficients that predict most like another solution, in its terms."""
        contrast = self.terms.transfer(terms) @ np.append(other.coefficients, -terms.scales[-1])
        predictions = self.triangle[:, :-1] @ (contrast[:-1] - self.origin)
        return self._minimize(self._flat_prior(), predictions)

    def _minimize(self, prior: PseudoRows, response: Floats) -> Floats:
        solved = solve_by_qr(self.design, response, self.spaces, prior.rows, prior.targets)
        return solved.coefficients

    def mode(self, free: Floats) -> Solution:
        """Complete the free coefficients with the variance that is most probable beside them."""
        squares = sum_of_squares(self.design @ free - self.response) + self.prior.squares(free)
        variance = max(squares / (self.weight + self.prior.sigma_power), least_variance(self.terms))
        return Solution(self.basis @ free + self.origin, variance, self.spaces.rank)

    def solution(self, free: Floats) -> Solution:
        """Complete the free coefficients with their variance, uncertainty and evidence."""
        prior = self.prior
        weight = self.weight
        mode = self.mode(free)
        design, spaces = self.design, self.spaces
        if "information" in self.factors.parts:  # rows with missing predictors count for less
            design = self.factors.joined("complete", "information")[:, :-1] @ self.basis
            spaces = self._subspaces_of(design)
        _, root, half_log_determinant = solve_by_qr(
            design, self.response, spaces, prior.rows, prior.targets
        )
        squares = sum_of_squares(self.design @ free - self.response)
        evidence = None
        if self.rule.keeps_posterior:
            squares += prior.squares(free)
            degrees_of_freedom = weight + prior.degrees_of_freedom
            variance = squares / degrees_of_freedom
            evidence = float(np.linalg.slogdet(prior.rows)[1]) - half_log_determinant
            evidence -= weight * LOG_TAU / 2
            evidence += _log_normalizer(degrees_of_freedom, squares)
            evidence -= _log_normalizer(prior.degrees_of_freedom, prior.scatter)
        else:
            variance = mode.variance if prior.degrees_of_freedom else squares / weight
            hat_trace = sum_of_squares(design @ root) if len(prior.rows) else mode.rank
            degrees_of_freedom = weight - hat_trace
            if degrees_of_freedom <= 1e-9 * weight:
                degrees_of_freedom = 0.0
        least = least_variance(self.terms)
        return replace(
            mode,
            variance=max(variance, least),
            covariance_root=self.basis @ root,
            noise_scale=max(float(ratio(squares, degrees_of_freedom, 0.0)), least),
            degrees_of_freedom=degrees_of_freedom,
            aliased=self.aliased(),
            log_evidence=evidence,
        )

    def before_rows(self, posterior: Solution) -> Solution:
        """Express the prior in the form of a posterior."""
        prior = self.prior
        root = self.basis @ np.linalg.pinv(prior.rows, 0)
        return replace(
            posterior,
            coefficients=root @ prior.targets + self.origin,
            covariance_root=root,
            noise_scale=prior.scatter / prior.degrees_of_freedom,
            degrees_of_freedom=prior.degrees_of_freedom,
        )


def sum_of_squares(values: Floats) -> float:
    return float((values * values).sum())


def least_variance(terms: Terms) -> float:
    """Give the variance of rounding error, which keeps a perfect fit's likelihood finite."""
    return float(max((EPSILON * terms.scales[-1]) ** 2, 1e-300))


def residuals(triangle: Floats, terms: Terms, coefficients: Floats) -> Floats:
    """Compute a short vector with the same length as that of all the rows' weighted residuals."""
    return triangle @ np.append(coefficients, -terms.scales[-1])


def _log_normalizer(degrees_of_freedom: float, scatter: float) -> float:
    """The integral of an inverse gamma's kernel is Γ(shape) / scale^shape."""
    return math.lgamma(degrees_of_freedom / 2) - degrees_of_freedom / 2 * math.log(scatter / 2)
