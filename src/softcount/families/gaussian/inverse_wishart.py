"""What all Gaussian posteriors share: Σ ~ InverseWishart(ν, Ψ), and given Σ, a normal location.

A state has one Σ of d columns, or several with d = 1; each is a block. Where blocks share their Σ,
each carries its part of ν and Ψ. The prior's Ψ lies in its scatter, and its ν in `extra_rows`.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from softcount.arrays import Flags, Floats, Values, ratio
from softcount.errors import SoftcountError, listing
from softcount.families.gaussian.base import LOG_TAU, Gaussian
from softcount.families.posterior import Marginal, Posterior
from softcount.families.statistics import Sums
from softcount.kernels.joint import whiten

# The rule for hidden states errs on the narrow side, and the evidence charges each state for that.
WIDER = 8
CERTAIN = 1e30  # the rows that stand behind a held parameter
USER_PRIOR_PARTS = (
    "count",
    "mean",
    "scatter",
    "spread",
    "freedom",
)  # the location's moments, Ψ and ν

Normal = TypeVar("Normal", bound=Gaussian)


class Located(NamedTuple):
    """By state and block, with the location integrated out."""

    parameters: dict[str, Floats]  # its posterior mean
    rows: Floats  # counted
    before: Floats  # the prior's Ψ, flat
    after: Floats  # the posterior's
    shrinkage: Floats  # log |prior precision| / |posterior precision|


def whitened(matrices: Floats) -> tuple[Floats, Floats]:
    """W with W M Wᵀ = I, and log |M|."""
    roots, logs = np.zeros(matrices.shape), np.empty(len(matrices))
    whiten(np.array(matrices, order="C"), roots, logs)
    return roots, logs


def variances_of(pooled: Sums) -> Floats:
    size, scatter = pooled["mean"].shape[1], pooled["scatter"][0]
    return ratio(scatter if len(scatter) == size else scatter[:: size + 1], pooled["count"][0], 0.0)


def reach(pooled: Sums, known: Sums | None, values: Values) -> Floats:
    """By column, a squared distance from the overall mean within which every state's mean lies."""
    points = np.where(known["count"] > 0, known["mean"], np.nan) if known else values
    ends = [end.reduce(points, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)]
    return np.asarray(
        np.fmax(((ends - pooled["mean"][0]) ** 2).max(axis=0), 10 * variances_of(pooled))
    )


class InverseWishartPosterior(Posterior[Normal]):
    """The posterior of Σ. A subclass integrates out the location: a mean, or coefficients."""

    @classmethod
    def size_in(cls, family: Normal) -> int:
        """The number of columns in a block, d."""
        return 1

    @classmethod
    def active_in(cls, family: Normal) -> Any:
        """The blocks that give evidence."""
        return True

    # The prior

    @classmethod
    @abstractmethod
    def weak_location(
        cls, family: Normal, pooled: Sums, known: Sums | None, values: Values
    ) -> dict[str, Floats]:
        """Moments of so few pseudo-rows that the farthest state's Ψ gains a typical variance."""

    @classmethod
    def pooled_variances(cls, family: Normal, pooled: Sums) -> Floats:
        return variances_of(pooled)

    @classmethod
    def with_spread(cls, family: Normal, scatter: Floats, spread: Floats) -> Floats:
        return scatter + spread

    @classmethod
    def n_locations(cls, family: Normal) -> int:
        return 1

    @classmethod
    def primed(cls, family: Normal, pooled: Sums, known: Sums | None, values: Values) -> Normal:
        size, sharing, user_prior = cls.size_in(family), family.n_sharing, family.user_prior
        typical = family.scale
        if family.keeps_posterior and not known:
            typical = np.clip(cls.pooled_variances(family, pooled), typical, WIDER * typical)
        typical = family.averaged(typical * np.ones((family.n_states, 1)))
        if size > 1:
            typical = (typical[:, :, None] * np.eye(size)).reshape(family.n_states, -1)
        parts = cls.weak_location(family, pooled, known, values)
        rows = np.full((family.n_states, typical.shape[1] // size**2), (size + 2.0) / sharing)
        spread = typical / sharing
        if not family.keeps_posterior:  # the columns without a typed prior keep the one of "map"
            parts |= {part: 0 * parts[part] for part in ("count", "scatter")}
            rows, spread = 0 * rows + family.pseudo_rows, family.pseudo_rows * typical
        if user_prior:
            cls._require_alike(family)
            parts = {part: _overlaid(weak, user_prior[part]) for part, weak in parts.items()}
            spread = _overlaid(spread, user_prior["spread"] / sharing)
            given = user_prior["freedom"] / sharing
            if (
                not family.keeps_posterior
            ):  # the power of 1 / |Σ| in the density, less the pseudo-rows'
                given += (size + 1) / sharing + cls.n_locations(family)
                given -= parts["count"][:, : given.shape[1]]
            rows = _overlaid(rows, given)
        parts["scatter"] = cls.with_spread(family, parts["scatter"], spread)
        return replace(family, prior=family.statistics_type(parts), extra_rows=rows, pseudo_rows=0)

    @classmethod
    def hyperparameters(cls, family: Normal) -> dict[str, Floats]:
        return {**super().hyperparameters(family), "freedom": family.extra_rows}

    @classmethod
    def hyperparameter_shapes(cls, family: Normal) -> dict[str, tuple[int, ...]]:
        blocks = family.width(family.parameter_parts[-1]) // cls.size_in(family) ** 2
        return {**super().hyperparameter_shapes(family), "freedom": (family.n_states, blocks)}

    @classmethod
    def with_hyperparameters(cls, family: Normal, parts: Mapping[str, Floats]) -> Normal:
        moments = {part: values for part, values in parts.items() if part != "freedom"}
        return replace(super().with_hyperparameters(family, moments), extra_rows=parts["freedom"])

    @classmethod
    def with_expert(cls, family: Normal, expected: Sums, trace: float) -> Normal:
        """Two more degrees of freedom make a variance's prior mean the expert's."""
        family = super().with_expert(family, expected, trace)
        return replace(family, extra_rows=expected["count"][:, :1] + 2)

    @classmethod
    def _require_alike(cls, family: Normal) -> None:
        for part in "freedom", "spread":
            given = np.nan_to_num(family.user_prior[part])
            is_alike = np.isclose(given, family.averaged(given), rtol=1e-12, atol=0)
            if (~is_alike & cls.active_in(family)).any():
                raise SoftcountError(
                    f"{listing(c.name for c in cls.owners(family))} share their variance under "
                    "'spherical' or 'tied', so all need a prior with the same shape and scale."
                )

    # The posterior

    @abstractmethod
    def locate(self) -> Located: ...

    @cached_property
    def located(self) -> Located:
        return self.locate()

    @property
    def size(self) -> int:
        return self.size_in(self.family)

    @property
    def part(self) -> str:
        return self.family.parameter_parts[-1]

    def _joined(self, values: Floats) -> Floats:
        return self.family.averaged(values) * self.family.n_sharing

    def _whitened(self, flat: Floats) -> tuple[Floats, Floats]:
        roots, logs = whitened(flat.reshape(-1, self.size, self.size))
        return roots, logs.reshape(len(flat), -1)

    @cached_property
    def is_known(self) -> Flags:
        return self.is_fixed(self.part)[:, :: self.size**2]

    @cached_property
    def degrees(self) -> Floats:
        """The degrees of freedom, ν."""
        counted = self._joined(self.family.extra_rows + self.located.rows)
        return np.where(self.is_known, CERTAIN, counted)

    @cached_property
    def marginal_degrees(self) -> Floats:
        """The degrees of freedom of each t distribution."""
        return self.degrees - self.size + 1

    def over(self, divisor: Floats) -> Floats:
        """Ψ / divisor, or Σ where it is fixed."""
        spread = self.fixed_or(self.part, self._joined(self.located.after) / divisor)
        return np.asarray(spread * self.active_in(self.family))

    def log_evidence(self) -> float:
        from scipy.special import gammaln

        (_, rows, before, after, shrinkage), size = self.located, self.size

        def log_normalizer(degrees: Floats, spread: Floats) -> Floats:
            degrees, logs = self._joined(degrees), self._whitened(self._joined(spread))[1]
            gammas = gammaln((degrees[..., None] - np.arange(size)) / 2).sum(axis=-1)
            return np.asarray(gammas + degrees / 2 * (size * np.log(2) - logs))

        first = self.family.extra_rows
        logs = log_normalizer(first + rows, after) - log_normalizer(first, before)
        logs /= self.family.n_sharing
        if self.is_known.any():
            roots, sizes = self._whitened(self.fixed_or(self.part, after))
            distances = (roots.mT @ roots * (after - before).reshape(roots.shape)).sum(axis=(1, 2))
            logs = np.where(
                self.is_known, -(rows * sizes + distances.reshape(rows.shape)) / 2, logs
            )
        logs += size / 2 * (shrinkage - rows * LOG_TAU)
        return float((logs * self.active_in(self.family)).sum())

    def mean(self) -> dict[str, Floats]:
        """Where Σ has no mean, the inverse of its inverse's."""
        divisor = self.degrees - self.size - 1
        spread = self.over(np.where(divisor > 0, divisor, self.degrees))
        return {**self.located.parameters, self.part: spread}

    @abstractmethod
    def jensen_gap(self, of_spread: Floats) -> Any:
        """With what the uncertainty of the location adds."""

    def expected_logs(self) -> dict[str, Any]:
        from scipy.special import digamma

        halves = self.degrees[..., None] / 2
        lost = (np.log(halves) - digamma(halves - np.arange(self.size) / 2)).sum(axis=-1) / 2
        parameters = {**self.located.parameters, self.part: self.over(self.degrees)}
        return {"parameters": parameters, "jensen_gap": self.jensen_gap(lost * ~self.is_known)}

    def location_marginal(self, centres: Floats, squares: Floats, fixed: Flags) -> Marginal:
        arguments = {"df": self.marginal_degrees, "loc": centres, "scale": np.sqrt(squares)}
        return Marginal(~fixed & (squares > 0), "t", arguments)

    def spread_marginal(self) -> Marginal:
        """The inverse-gamma marginals of the variances."""
        halves = self.over(0 * self.degrees + 2)
        where = (halves > 0) & ~self.is_known
        if self.size > 1:
            where &= np.eye(self.size, dtype=bool).ravel()
        return Marginal(where, "invgamma", {"a": self.marginal_degrees / 2, "scale": halves})


def _overlaid(weak: Floats, given: Floats) -> Floats:
    return np.where(np.isnan(given), weak, given)
