"""Mixing weights that are a multinomial logit of covariates. docs/conditioning.md has the formulas.

No finite statistics suffice for a logit, so a pass sums a quadratic that touches it at the present
coefficients β₀: slopeᵀβ - ½ βᵀ curvature β, with slope = gradient + curvature β₀. Such sums add
over blocks and batches, wherever each was taken.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers, log, ratio
from softcount.errors import SoftcountError
from softcount.families.base import Family, PriorRule
from softcount.families.entries import Entries, Slot
from softcount.families.parameters import Axis, Parameter, Role
from softcount.families.roles import Design, or_zeros
from softcount.families.statistics import Sums
from softcount.models.mixture.weights import WEIGHT, MixingWeights

LOGIT_INTERCEPT = Parameter("share_intercept", role=Role.INTERCEPT)
LOGIT_COEFFICIENT = Parameter("share_coefficient", axis=Axis.TERM, role=Role.COEFFICIENT)
LOGIT_PARTS = (LOGIT_INTERCEPT.name, LOGIT_COEFFICIENT.name)
MOST_LOGITS = 1_000  # states × terms
# The least curvature that a step assumes, as a fraction of the most there can be. The first is
# Newton's step, and the last can never lose.
DAMPINGS = (1e-10, 1e-5, 1e-3, 0.03, 0.3, 1.0)
SEPARATED = 1e-7
PRIOR_ROWS = 0.25


class LogitBlock(NamedTuple):
    terms: Floats  # (1 + terms, rows): 1, then the terms less the origin
    origin: Floats
    all_missing: Integers  # rows that lack a covariate, and so show nothing at all


class Quadratic(Sums):
    """The quadratic's sums are over z = (1, terms - origin).

    `products` sums over the states to Σ weight z zᵀ, `slope` is (states, z), and `curvature` is
    (states, z, states, z).
    """

    @classmethod
    def of(
        cls, rows: Floats, origin: Floats, products: Floats, slope: Floats, curvature: Floats
    ) -> Self:
        states = len(rows)
        return cls(
            {
                "rows": rows,
                "origin": np.tile(origin, (states, 1)),
                "products": np.tile(products.ravel() / states, (states, 1)),
                "slope": slope,
                "curvature": curvature.reshape(states, -1),
            }
        )

    @property
    def origin(self) -> Floats:
        return np.asarray(self["origin"][0])

    @property
    def products(self) -> Floats:
        return np.asarray(self["products"].sum(axis=0).reshape(len(self.origin) + 1, -1))

    @property
    def curvature(self) -> Floats:
        return self["curvature"].reshape(self["slope"].size, -1)

    def about(self, origin: Floats) -> Self:
        if np.array_equal(origin, self.origin):
            return self
        shift = np.eye(len(origin) + 1)
        shift[1:, 0] = self.origin - origin
        states, size = self["slope"].shape
        on_the_right = self["curvature"].reshape(-1, size) @ shift.T
        curvature = shift @ on_the_right.reshape(states, size, -1)
        products = shift @ self.products @ shift.T
        return self.of(self["rows"], origin, products, self["slope"] @ shift.T, curvature)

    def __add__(self, other: Self) -> Self:
        origin = (self if self["rows"].any() else other).origin
        one, two = self.about(origin), other.about(origin)
        return type(self)({**Sums.__add__(one, two).parts, "origin": one["origin"]})

    def __mul__(self, factor: Floats | float) -> Self:
        return type(self)({**super().__mul__(factor).parts, "origin": self["origin"]})

    def pooled(self, n_states: int) -> Self:
        """Count every row as shared equally among the states, at equal mixing weights."""
        rows = np.full((n_states, 1), self["rows"].sum() / n_states)
        curvature = np.asarray(np.kron(np.eye(n_states) - 1 / n_states, self.products) / n_states)
        return self.of(rows, self.origin, self.products, 0 * self["slope"], curvature)

    def reordered(self, order: Integers) -> Self:
        curvature = self["curvature"].reshape(self["slope"].shape * 2)[order][:, :, order]
        parts = super().reordered(order).parts
        return type(self)({**parts, "curvature": curvature.reshape(len(order), -1)})

    def kept_near(self, safe: Self) -> Self:
        """A step floors the curvature by itself, so only the rows need a guard."""
        rows = np.maximum(self["rows"], 0.01 * safe["rows"])
        return type(self)({**self.parts, "rows": rows})

    def axes(self) -> tuple[Floats, Floats]:
        """Find the (states × z, axes) directions that change any weights, and their curvatures.

        Each is scaled so that Böhning's bound, ½ (I - 1/K) ⊗ products, has curvature 1 along it.
        """
        states, units = len(self["rows"]), ratio(1.0, np.sqrt(abs(self.products.diagonal())), 0.0)
        sizes, turns = np.linalg.eigh(self.products * np.outer(units, units))
        kept = sizes > 1e-11
        whitener = units[:, None] * turns[:, kept] * np.sqrt(2 / sizes[kept])
        contrasts = np.linalg.eigh(np.eye(states) - 1 / states)[1][:, 1:]
        basis = np.kron(contrasts, whitener)
        curvatures, turns = np.linalg.eigh(basis.T @ self.curvature @ basis)
        return basis @ turns, curvatures


@dataclass(frozen=True, eq=False, kw_only=True)
class LogitWeights(Family):
    """`weight` only describes: it is each state's share of the rows that were counted."""

    covariates: Design
    damping: float = DAMPINGS[0]

    declarations = (WEIGHT, LOGIT_INTERCEPT, LOGIT_COEFFICIENT)
    statistic_parts = ("rows", "origin", "products", "slope", "curvature")
    statistics_type = Quadratic
    signed_statistics = ("origin", "products", "slope", "curvature")

    def __post_init__(self) -> None:
        size = self.n_states * (1 + len(self.design.terms))
        if size > MOST_LOGITS:
            raise SoftcountError(
                f"The shares would have {size:,} coefficients, and the limit is {MOST_LOGITS:,}. "
                "Use fewer components, covariates or levels."
            )

    @property
    def design(self) -> Design:
        return self.covariates

    def slots(self, part: str) -> list[Slot]:
        if part in ("share_coefficient", "origin"):
            return [(None, self.design.terms)]
        z, states = [json.dumps(term) for term in (1, *self.design.terms)], range(self.n_states)
        if part == "curvature":
            return [(None, tuple(f"{a},{state},{b}" for a in z for state in states for b in z))]
        if part == "products":
            return [(None, tuple(f"{a},{b}" for a in z for b in z))]
        return [(None, tuple(z) if part == "slope" else None)]

    def simplexes(self) -> dict[str, tuple[str, Integers]]:
        return {}

    def _coefficients(self, origin: Floats) -> Floats:
        """Give the logits at the origin, and then their coefficients, as (states, z)."""
        if not self.parameters:
            return np.zeros((self.n_states, len(origin) + 1))
        intercepts, coefficients = (self.parameters[part] for part in LOGIT_PARTS)
        return np.hstack([intercepts + coefficients @ origin[:, None], coefficients])

    def _centred_coefficients(self, origin: Floats) -> Floats:
        beta = self._coefficients(origin)
        return np.asarray(beta - beta.mean(axis=0))

    def _logs(self, block: LogitBlock) -> Floats:
        logits = self._coefficients(block.origin) @ block.terms
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return logits

    def prepare(self, values: Floats) -> LogitBlock:
        """The origin is a median, which keeps digits at any offset and leaves a constant 0."""
        all_missing = np.isnan(values.sum(axis=1))
        origin = np.zeros(values.shape[1])
        if not all_missing.all():
            origin = np.median(values[~all_missing], axis=0)
        terms = np.vstack([np.ones(len(values)), np.nan_to_num(values - origin).T])
        return LogitBlock(terms, origin, np.flatnonzero(all_missing))

    def add_log_probability(self, block: LogitBlock, out: Floats) -> None:
        logs = self._logs(block)
        logs[:, block.all_missing] = log(self.parameters["weight"])
        out += logs

    def statistics(self, block: LogitBlock, weights: Floats) -> Quadratic:
        states, terms, totals = self.n_states, block.terms, weights.sum(axis=0)
        weights = weights if len(weights) == states else np.tile(totals / states, (states, 1))
        probabilities, roots = np.exp(self._logs(block)), np.sqrt(totals)
        rooted = terms * roots
        spread = probabilities[:, None, :] * rooted  # (states, z, rows)
        flat = spread.reshape(-1, len(totals))
        curvature = -(flat @ flat.T)
        diagonal, size = np.arange(states), len(terms)
        curvature.reshape(states, size, states, size)[diagonal, :, diagonal] += spread @ rooted.T
        pull = curvature @ self._centred_coefficients(block.origin).ravel()
        slope = (weights - probabilities * totals) @ terms.T + pull.reshape(states, size)
        rows = weights.sum(axis=1, keepdims=True)
        return Quadratic.of(rows, block.origin, rooted @ rooted.T, slope, curvature)

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        """Take a damped Newton step, which at most doubles the logits or moves them by about 2."""
        assert isinstance(statistics, Quadratic)
        beta = self._centred_coefficients(statistics.origin)
        axes, curvatures = statistics.axes()
        gradient = statistics["slope"].ravel() - statistics.curvature @ beta.ravel()
        step = (axes @ (gradient @ axes / np.maximum(curvatures, self.damping))).reshape(beta.shape)
        products = ratio(statistics.products, statistics.products[0, 0], 0.0)
        length, size = (np.sqrt(abs((x @ products * x).sum())) for x in (step, beta))
        beta = beta + step * (max(size, 2) / max(length, size, 2))
        intercepts = beta[:, :1] - beta[:, 1:] @ statistics.origin[:, None]
        logits = self.design.from_first_levels(intercepts, beta[:, 1:])
        return {
            "weight": ratio(statistics["rows"], statistics["rows"].sum()),
            **{part: values - values[0] for part, values in zip(LOGIT_PARTS, logits, strict=True)},
        }

    def damped_steps(self, statistics: Sums) -> Iterator[Self]:
        for damping in DAMPINGS[1:]:
            yield replace(replace(self, damping=damping).m_step(statistics), damping=self.damping)

    def expected_log_probability(self, statistics: Sums) -> float:
        assert isinstance(statistics, Quadratic)
        beta = self._centred_coefficients(statistics.origin).ravel()
        return float((statistics["slope"].ravel() - 0.5 * statistics.curvature @ beta) @ beta)

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        """The prior is part of a row, spread as the covariates are and shared by all the states."""
        rows = PRIOR_ROWS * rule.pseudo_rows * self.n_states
        return replace(self, prior=pooled * (rows / pooled["rows"].sum()) if rows else None)

    def is_separated(self, statistics: Sums) -> bool:
        """Tell whether some direction is flat because weights have run to 0 or 1."""
        assert isinstance(statistics, Quadratic)
        return not (self.prior or self.fixed) and bool((statistics.axes()[1] < SEPARATED).any())

    def n_parameters(self) -> int:
        return 0 if self.fixed else (self.n_states - 1) * (1 + int(self.design.is_free.sum()))

    def reordered(self, order: Integers) -> Self:
        moved = super().reordered(order).parameters
        logits = {part: moved[part] - moved[part][0] for part in LOGIT_PARTS}
        return replace(self, parameters={**moved, **logits})

    def given(self, entries: Entries, part: str) -> Floats:
        """Weights without logits are those where all terms are 0."""
        given = super().given(entries, part)
        if part not in LOGIT_PARTS or (("weight", None) not in entries):
            return or_zeros(given) if part == "share_coefficient" else given
        if part == "share_coefficient":
            return np.nan_to_num(given)
        weights = np.maximum(super().given(entries, "weight"), 1e-300)
        return np.where(np.isnan(given), np.log(weights), given)

    def checked(self) -> Self:
        masks: list[Flags] = [~self.free(part) for part in LOGIT_PARTS]
        if "weight" in self.fixed or (self.fixed and not np.hstack(masks).all()):
            raise SoftcountError(
                "With covariates the weights differ from row to row. To hold them, fix "
                "'share_intercepts' and 'share_coefficients' together, for all states."
            )
        weights = MixingWeights((), self.n_states, {"weight": self.parameters["weight"]}).checked()
        return replace(self, parameters={**self.parameters, **weights.parameters})
