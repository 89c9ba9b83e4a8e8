"""A regression's statistics: triangular factors, which add and keep the digits that XᵀX loses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from softcount.arrays import Floats
from softcount.families.gaussian.least_squares import triangular_factor
from softcount.models.regression.terms import Terms

PARTS = ("complete", "expected", "information", "without_target")


@dataclass(frozen=True, eq=False)
class Factors:
    """Each R has RᵀR = Σ weight × terms termsᵀ over its rows. None stands for no rows."""

    terms: Terms
    complete: Floats | None = None  # fully observed rows
    expected: Floats | None = None  # rows with a target and missing predictors, in expectation
    information: Floats | None = None  # the same rows' Fisher information on the coefficients
    without_target: Floats | None = None  # rows that inform only the predictors' model
    correction: float = 0.0  # the log-likelihood of the `expected` rows, less that of their factor

    @classmethod
    def of(cls, terms: Terms, parts: Mapping[str, Floats | None], correction: float) -> Self:
        """Gather factors from their names in `PARTS`."""
        complete, expected, information, without_target = map(parts.get, PARTS)
        return cls(terms, complete, expected, information, without_target, correction)

    def _all_parts(self) -> dict[str, Floats | None]:
        factors = self.complete, self.expected, self.information, self.without_target
        return dict(zip(PARTS, factors, strict=True))

    def parts(self) -> dict[str, Floats]:
        """The square factors of the parts that have rows, by name."""
        parts = self._all_parts().items()
        return {name: triangular_factor(factor) for name, factor in parts if factor is not None}

    def _parts_under(self, terms: Terms) -> dict[str, Floats | None]:
        """The same rows under other terms, which have at least these levels."""
        if terms is self.terms:
            return self._all_parts()
        transfer = self.terms.transfer(terms)
        parts = self._all_parts().items()
        return {name: None if factor is None else factor @ transfer for name, factor in parts}

    def __add__(self, other: Self) -> Self:
        """The left side must have every level of the right."""
        terms = self.terms if self.terms is other.terms else self.terms.covering(other.terms)
        left, right = self._parts_under(terms), other._parts_under(terms)
        parts = {name: stacked(left[name], right[name]) for name in PARTS}
        return self.of(terms, parts, self.correction + other.correction)

    def __mul__(self, multiplier: float) -> Self:
        parts = {name: factor * multiplier**0.5 for name, factor in self.parts().items()}
        return self.of(self.terms, parts, self.correction * multiplier)

    def joined(self, *factors: Floats | None) -> Floats:
        """Join some of the parts in one square factor, which is zero if they have no rows."""
        size, result = self.terms.size + 1, stacked(*factors)
        return np.zeros((size, size)) if result is None else result

    def with_target(self) -> Floats:
        """The factor of the rows that have a target."""
        return self.joined(self.complete, self.expected)

    def all_rows(self) -> Floats:
        """The factor of all the rows, of which those without a target have it at its centre."""
        return self.joined(self.complete, self.expected, self.without_target)

    @property
    def weight(self) -> float:
        """The total weight of the rows that have a target."""
        return float(self.with_target()[0, 0] ** 2)


def stacked(*pieces: Floats | None) -> Floats | None:
    """Reduce these rows, one piece below another, to a square triangular factor."""
    present = [piece for piece in pieces if piece is not None]
    return triangular_factor(np.vstack(present)) if present else None
