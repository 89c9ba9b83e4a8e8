"""From factors and a prior to coefficients, their uncertainty, and the evidence."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from softcount.arrays import Flags, Floats, ratio
from softcount.families.gaussian.base import LOG_TAU
from softcount.families.priors import NormalInverseGamma
from softcount.models.regression.factors import Factors
from softcount.models.regression.predictors import FLOOR
from softcount.models.regression.terms import Terms

EPSILON = float(np.finfo(np.float64).eps)


class Rule(NamedTuple):
    estimate: str = "ml"
    intercept: bool = True
    penalty: float = 0.0
    prior: NormalInverseGamma | None = None

    @property
    def shrinks(self) -> bool:
        return self.estimate != "ml" or self.penalty > 0


class RegressionPrior(NamedTuple):
    """Pseudo-rows: |rows @ u - targets|² + scatter is added to the squared error."""

    rows: Floats
    targets: Floats
    scatter: float = 0.0  # twice the inverse gamma's scale
    rows_seen: float = 0.0  # twice its shape; 0 if there is no prior on the variance


@dataclass(frozen=True, eq=False)
class Solution:
    """The target is its centre + terms @ weights, give or take noise of this variance."""

    weights: Floats
    variance: float
    rank: int
    root: Floats | None = None  # the weights' t distribution has the scale spread × root rootᵀ
    spread: float = 0.0
    freedom: float = 0.0
    aliased: tuple[int, ...] = ()  # terms that the rows cannot tell apart
    log_evidence: float | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Least squares in the free coefficients u, with weights = basis @ u + origin."""

    factors: Factors
    rule: Rule

    @property
    def terms(self) -> Terms:
        return self.factors.terms

    @cached_property
    def triangle(self) -> Floats:
        return self.factors.joined("complete", "expected")

    @property
    def weight(self) -> float:
        return float(self.triangle[0, 0] ** 2)

    @cached_property
    def free(self) -> Flags:
        """Without shrinkage, a category's first level is the reference for the others."""
        free = np.ones(self.terms.size, bool)
        free[0] = self.rule.intercept
        if not self.rule.shrinks:
            free[self.terms.bounds[0 if self.rule.intercept else 1 : -1]] = False
        return free

    @property
    def leads(self) -> Floats:
        """Through the origin, the free terms are (z + lead) zᵏ⁻¹, which is x zᵏ⁻¹ / scale."""
        return np.asarray((self.terms.centres / self.terms.scales)[:-1] * (not self.rule.intercept))

    @cached_property
    def basis(self) -> Floats:
        basis, degree = np.eye(self.terms.size), self.terms.degree
        powers = np.arange(1, self.terms.bounds[0])
        basis[np.where((powers - 1) % degree, powers - 1, 0), powers] = self.leads.repeat(degree)
        return basis[:, self.free]

    @cached_property
    def origin(self) -> Floats:
        origin = np.zeros(self.terms.size)
        origin[0] = 0 if self.rule.intercept else -self.terms.centres[-1]
        return origin

    @cached_property
    def design(self) -> Floats:
        return self.triangle[:, :-1] @ self.basis

    @cached_property
    def response(self) -> Floats:
        return np.asarray(-errors(self.triangle, self.terms, self.origin))

    @cached_property
    def tolerance(self) -> float:
        """Cells far from zero were rounded more coarsely, compared with their spread."""
        if self.factors.expected is not None:
            return 10 * math.sqrt(FLOOR)  # the noise that filling in leaves in a collinear column
        offsets = (abs(self.terms.centres) / self.terms.scales)[:-1]
        coarse = 8 * EPSILON * offsets.max(initial=0) * self.rule.intercept
        return float(np.clip(coarse, 1e-13, 1e-7))

    def directions(self, design: Floats) -> tuple[Floats, Floats, Floats]:
        """Orthonormal columns that span the design's, the directions that it cannot see among
        columns of unit length, and the columns' lengths."""
        lengths = np.linalg.norm(design, axis=0)
        lengths[lengths <= 1e-15 * math.sqrt(self.weight)] = np.inf  # rounding, not a column
        left, sizes, right = np.linalg.svd(design / lengths, full_matrices=False)
        seen = sizes > self.tolerance * sizes[0]
        return left[:, seen], right[~seen], np.where(lengths < np.inf, lengths, 1.0)

    @cached_property
    def _directions(self) -> tuple[Floats, Floats, Floats]:
        return self.directions(self.design)

    @property
    def rank(self) -> int:
        return int(self._directions[0].shape[1])

    def aliased(self) -> tuple[int, ...]:
        plain = (
            replace(self, rule=Rule(intercept=self.rule.intercept)) if self.rule.shrinks else self
        )
        involved = np.linalg.norm(plain._directions[1], axis=0) > 1e-5
        return tuple(np.flatnonzero(plain.free)[involved].tolist())

    def prior(self) -> RegressionPrior:
        rule, size = self.rule, self.basis.shape[1]
        if not rule.shrinks:
            return RegressionPrior(np.empty((0, size)), np.empty(0))
        if rule.prior or rule.penalty:
            raw = (self.terms.raw() @ self.basis)[[0] * rule.intercept + self.terms.order]
        if rule.prior:
            mean, precision = rule.prior._sized(size)
            mean[0] -= self.terms.centres[-1] * rule.intercept
            root = np.linalg.cholesky(precision).T
            return RegressionPrior(
                root @ raw, root @ mean, 2 * rule.prior.scale, 2 * rule.prior.shape
            )
        weak, first = self._weak_prior(), int(rule.intercept)
        if not rule.penalty:
            return weak
        ridge = math.sqrt(rule.penalty * self.weight) * raw[first:]
        if rule.estimate == "bayes":
            return weak._replace(rows=np.vstack([weak.rows[:first], ridge]))
        return RegressionPrior(ridge, np.zeros(len(ridge)))

    def _weak_prior(self) -> RegressionPrior:
        """One standard deviation of a term moves the target by about one of its own."""
        first, span = int(self.rule.intercept), self._directions[0]
        total = squares(self.response[first:]) / self.weight
        total = max(
            total, floor(self.terms) if self.terms.varies[-1] else self.terms.scales[-1] ** 2
        )
        left = self.weight - self.rank
        noise = squares(self.response - span @ (span.T @ self.response)) / max(left, 1)
        noise = max(noise, floor(self.terms)) if left > 0.5 else total
        spreads = np.linalg.norm(self.design[first:], axis=0) / math.sqrt(self.weight)
        rows, targets = np.diag(np.where(spreads > 1e-12, spreads, 1.0)), np.zeros(len(spreads))
        if first:  # the prediction at the mean of the terms lies about the target's mean
            corner = self.design[0, 0]
            rows[0], targets[0] = self.design[0] / corner, self.response[0] / corner
        strength = math.sqrt(noise / total)
        return RegressionPrior(strength * rows, strength * targets, noise * (self.rank + 2), 2.0)

    def minimum(
        self, prior: RegressionPrior, design: Floats, response: Floats
    ) -> tuple[Floats, Floats, float]:
        """The best u, a root of the inverse of the curvature, and half its log determinant."""
        span, blind, lengths = (
            self._directions if design is self.design else self.directions(design)
        )
        if len(blind):
            design, response = span.T @ design, span.T @ response
            if not len(prior.rows):  # of the equally good u, the shortest in standard units
                prior = RegressionPrior(blind * lengths, np.zeros(len(blind)))
        rows, targets = np.vstack([design, prior.rows]), np.append(response, prior.targets)
        # Long rows first and pivoted columns keep QR accurate however strong the prior is.
        order = np.argsort(-abs(rows).max(axis=1), kind="stable")
        left, upper, pivots = linalg.qr(rows[order], mode="economic", pivoting=True)
        back = np.argsort(pivots)
        best = linalg.solve_triangular(upper, left.T @ targets[order])[back]
        root = linalg.solve_triangular(upper, np.eye(len(upper)))[back]
        return best, root, float(np.log(abs(upper.diagonal())).sum())

    def best(self, prior: RegressionPrior) -> Floats:
        return self.minimum(prior, self.design, self.response)[0]

    def nearest(self, weights: Floats) -> Floats:
        """The u that predicts most like these weights."""
        wanted = self.triangle[:, :-1] @ (weights - self.origin)
        return self.minimum(RegressionPrior(self.design[:0], wanted[:0]), self.design, wanted)[0]

    def mode(self, prior: RegressionPrior, free: Floats) -> Solution:
        """These coefficients, with the variance that is most probable beside them."""
        scatter = squares(self.design @ free - self.response) + misfit(prior, free)
        variance = max(scatter / (self.weight + pseudo_rows(prior)), floor(self.terms))
        return Solution(self.basis @ free + self.origin, variance, self.rank)

    def solution(self, prior: RegressionPrior, free: Floats) -> Solution:
        design, weight, mode = self.design, self.weight, self.mode(prior, free)
        if self.factors.telling is not None:
            design = self.factors.joined("complete", "telling")[:, :-1] @ self.basis
        _, root, half_log = self.minimum(prior, design, self.response)
        scatter, evidence = squares(self.design @ free - self.response), None
        variance = mode.variance if prior.rows_seen else scatter / weight
        freedom = weight - (squares(design @ root) if len(prior.rows) else self.rank)
        freedom = freedom if freedom > 1e-9 * weight else 0.0
        if self.rule.estimate == "bayes":
            scatter, freedom = scatter + misfit(prior, free), weight + prior.rows_seen
            variance = scatter / freedom
            evidence = float(np.linalg.slogdet(prior.rows)[1]) - half_log - weight * LOG_TAU / 2
            evidence += _log_gamma_mass(freedom, scatter) - _log_gamma_mass(
                prior.rows_seen, prior.scatter
            )
        least = floor(self.terms)
        spread = max(float(ratio(scatter, freedom, 0.0)), least)
        return Solution(
            mode.weights, max(variance, least), self.rank, self.basis @ root, spread, freedom,
            self.aliased(), evidence,
        )  # fmt: skip


def squares(values: Floats) -> float:
    return float((values * values).sum())


def floor(terms: Terms) -> float:
    """The least variance: rounding error. It keeps a perfect fit's likelihood finite."""
    return float(max((EPSILON * terms.scales[-1]) ** 2, 1e-300))


def errors(triangle: Floats, terms: Terms, weights: Floats) -> Floats:
    """A short vector as long as that of all the rows' weighted errors."""
    return triangle @ np.append(weights, -terms.scales[-1])


def log_likelihood(triangle: Floats | None, terms: Terms, solution: Solution) -> float:
    if triangle is None:
        return 0.0
    distance = squares(errors(triangle, terms, solution.weights)) / solution.variance
    return -0.5 * (squares(triangle[:, 0]) * (LOG_TAU + math.log(solution.variance)) + distance)


def misfit(prior: RegressionPrior, free: Floats) -> float:
    return squares(prior.rows @ free - prior.targets) + prior.scatter


def pseudo_rows(prior: RegressionPrior) -> float:
    """The prior's density is σ^-this × exp(-misfit / 2σ²)."""
    return prior.rows_seen and prior.rows_seen + 2 + len(prior.rows)


def _log_gamma_mass(count: float, scatter: float) -> float:
    return math.lgamma(count / 2) - count / 2 * math.log(scatter / 2)
