"""Rows that a model has seen before, as `partial_fit` carries them along."""

from typing import NamedTuple

from softcount.families.product import Product, Statistics
from softcount.learning.passes import PartPasses


class Past(NamedTuple):
    """Their log-likelihood is `offset` + the statistics' expected one.

    That is exact if nothing in them was hidden, and otherwise a lower bound. For shares that
    depend on covariates it is a quadratic approximation.
    """

    statistics: Statistics
    offset: float

    def joined(self, other: "Past") -> "Past":
        return Past(self.statistics + other.statistics, self.offset + other.offset)

    def faded(self, left: float) -> "Past":
        """With the rows' weights multiplied by `left`."""
        return Past(self.statistics * left, self.offset * left)

    def log_likelihood(self, model: Product) -> float:
        return self.offset + float(model.expected_log_probability(self.statistics))


def e_step_with(past: Past | None, passes: PartPasses, model: Product) -> tuple[Statistics, float]:
    """The E-step over the present rows and the past ones."""
    statistics, log_likelihood = passes.e_step(model)
    if past is None:
        return statistics, log_likelihood
    return statistics + past.statistics, log_likelihood + past.log_likelihood(model)
