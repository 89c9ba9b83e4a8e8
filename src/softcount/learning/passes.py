"""Passes over all the rows of a fit: those of every part, and those of earlier batches."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from softcount.arrays import Totals, pairwise_sum
from softcount.families.product import Statistics
from softcount.models.base import Model
from softcount.models.fit import Record
from softcount.models.source import Passes
from softcount.tables.parts.base import Parts

Total = TypeVar("Total")


class Past(NamedTuple):
    """Rows that a model has seen before, as `partial_fit` and `merge` carry them along.

    Their log-likelihood is `offset` + the statistics' expected one. That is exact if nothing in
    them was hidden, and otherwise a lower bound. For mixing weights that depend on covariates it
    is a quadratic approximation.
    """

    statistics: Statistics  # in the layout of the model to be fitted
    offset: float
    record: Record  # whose `labelled` are positions among that model's states

    def faded(self, kept: float) -> "Past":
        """Multiply the rows' weights by `kept`."""
        record = replace(self.record, weight=kept * self.record.weight)
        return Past(self.statistics * kept, self.offset * kept, record)

    def joined(self, other: "Past", columns: Iterable[str]) -> "Past":
        """Add other rows. Those that lacked one of the `columns` were empty in it."""
        one, two = self.record, other.record
        record = replace(
            one,
            n_rows=one.n_rows + two.n_rows,
            weight=one.weight + two.weight,
            empty_cells={
                name: self.empty_cells(name) + other.empty_cells(name) for name in columns
            },
            converged=one.converged and two.converged,
            labelled=tuple(sorted({*one.labelled, *two.labelled})),
        )
        return Past(self.statistics + other.statistics, self.offset + other.offset, record)

    def empty_cells(self, column: str) -> int:
        return self.record.empty_cells.get(column, self.record.n_rows)

    def e_step(self, model: Model) -> tuple[Statistics, float]:
        return self.statistics, self.log_likelihood(model)

    def log_likelihood(self, model: Model) -> float:
        return self.offset + float(model.expected_log_probability(self.statistics))


@dataclass(frozen=True)
class PartPasses:
    """Passes over the blocks of every part, each part where it lives."""

    parts: Parts[Passes]
    past: Past | None = None

    def total(self, visit: Callable[[Any], Total]) -> Total:
        """Sum the visits to the present rows' blocks."""
        return self.parts.total(lambda passes: passes.total(visit))

    def e_step(self, model: Model) -> tuple[Statistics, Totals]:
        statistics, total = self.parts.total(operator.methodcaller("e_step", model), pairwise_sum)
        if self.past:
            return statistics + self.past.statistics, total + self.past.log_likelihood(model)
        return statistics, total

    def log_likelihood(self, model: Model) -> float:
        present: float = self.parts.total(operator.methodcaller("log_likelihood", model))
        return present + self.past.log_likelihood(model) if self.past else present
