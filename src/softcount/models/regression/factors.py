"""A regression's statistics are triangular factors, which add and keep what XᵀX rounds away."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from softcount.arrays import Floats
from softcount.families.gaussian.least_squares import triangular_factor
from softcount.models.regression.terms import Terms


@dataclass(frozen=True, eq=False)
class Factors:
    """Each part is a square R with RᵀR = Σ weight × terms termsᵀ. One without rows is left out.

    - "complete": the fully observed rows.
    - "expected": the rows with a target and missing predictors, in expectation.
    - "information": the same rows' Fisher information on the coefficients.
    - "without_target": the rows that inform only the predictors' model.
    """

    terms: Terms
    parts: Mapping[str, Floats] = field(default_factory=dict)
    correction: float = 0.0  # the log-likelihood of the "expected" rows, less that of their factor

    def _parts_under(self, terms: Terms) -> Mapping[str, Floats]:
        """Express the same rows in other terms, which have at least these levels."""
        if terms is self.terms:
            return self.parts
        transfer = self.terms.transfer(terms)
        return {name: factor @ transfer for name, factor in self.parts.items()}

    def __add__(self, other: Self) -> Self:
        """The left side must have every level of the right."""
        terms = self.terms if self.terms is other.terms else self.terms.covering(other.terms)
        rows = dict(self._parts_under(terms))
        for name, factor in other._parts_under(terms).items():
            rows[name] = np.vstack([rows[name], factor]) if name in rows else factor
        parts = {name: triangular_factor(stacked) for name, stacked in rows.items()}
        return type(self)(terms, parts, self.correction + other.correction)

    def __mul__(self, multiplier: float) -> Self:
        parts = {name: factor * multiplier**0.5 for name, factor in self.parts.items()}
        return type(self)(self.terms, parts, self.correction * multiplier)

    def joined(self, *names: str) -> Floats:
        """Join some of the parts in one square factor, which is zero if they have no rows."""
        factors = [self.parts[name] for name in names if name in self.parts]
        size = self.terms.size + 1
        return triangular_factor(np.vstack(factors)) if factors else np.zeros((size, size))

    def with_target(self) -> Floats:
        """Join the rows that have a target."""
        return self.joined("complete", "expected")

    def all_rows(self) -> Floats:
        """Join all the rows, of which those without a target have it at its centre."""
        return self.joined("complete", "expected", "without_target")

    @property
    def weight(self) -> float:
        """The total weight of the rows that have a target."""
        return float(self.with_target()[0, 0] ** 2)
