"""Passes over all the rows of a fit: those of every part, and those of earlier batches."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from softcount.arrays import Totals, pairwise_sum
from softcount.families.product import Statistics
from softcount.models.base import Model
from softcount.models.fit import ProductFit
from softcount.models.source import Passes
from softcount.tables.encoding import Rows
from softcount.tables.parts.base import Add, Parts

Total = TypeVar("Total")


@dataclass(frozen=True)
class RowCounts:
    """What the record of a fit says about its encoded rows."""

    n_rows: int
    weight: float  # of the rows that show anything
    empty_cells: Mapping[str, int]
    labels: frozenset[int]  # the positions of the hidden states that labels name
    left_out: Counter[str | None] = field(default_factory=Counter)  # for want of a predictor

    @classmethod
    def of(cls, rows: Rows, empty_cells: Mapping[str, int]) -> Self:
        labels: list[int] = []
        if rows.labels is not None:
            labels = np.flatnonzero(np.bincount(rows.labels + 1)[1:]).tolist()
        return cls(len(rows), float(rows.weights.sum()), empty_cells, frozenset(labels))

    def __add__(self, other: "RowCounts") -> "RowCounts":
        """Rows that lacked one of the others' columns were empty in it."""
        empty_cells = {
            name: sum(counts.empty_cells.get(name, counts.n_rows) for counts in (self, other))
            for name in {**self.empty_cells, **other.empty_cells}
        }
        n_rows, weight = self.n_rows + other.n_rows, self.weight + other.weight
        labels, left_out = self.labels | other.labels, self.left_out + other.left_out
        return RowCounts(n_rows, weight, empty_cells, labels, left_out)


@dataclass(frozen=True)
class Past:
    """Rows that a model has seen before, as `partial_fit` and `merge` carry them along.

    Their log-likelihood is `offset` + the statistics' expected one. That is exact if nothing in
    them was hidden, and otherwise a lower bound. For a family without sufficient statistics it
    is a quadratic approximation.
    """

    statistics: Statistics  # in the layout of the model to be fitted
    offset: float
    counts: RowCounts
    converged: bool

    @classmethod
    def of(cls, old: ProductFit, statistics: Statistics, labelled: Iterable[int] = ()) -> Self:
        """Take a fit's rows, given their statistics and labelled states in the new layout."""
        assert old.record
        record = old.record
        counts = RowCounts(record.n_rows, record.weight, record.empty_cells, frozenset(labelled))
        return cls(statistics, old.offset(), counts, record.converged)

    def faded(self, kept: float) -> "Past":
        """Multiply the rows' weights by `kept`."""
        counts = replace(self.counts, weight=kept * self.counts.weight)
        return Past(self.statistics * kept, self.offset * kept, counts, self.converged)

    def __add__(self, other: "Past") -> "Past":
        return Past(
            self.statistics + other.statistics,
            self.offset + other.offset,
            self.counts + other.counts,
            self.converged and other.converged,
        )

    def e_step(self, model: Model) -> tuple[Statistics, float]:
        return self.statistics, self.log_likelihood(model)

    def log_likelihood(self, model: Model) -> float:
        return self.offset + float(model.expected_log_probability(self.statistics))


@dataclass(frozen=True)
class PartPasses:
    """Passes over the blocks of every part, each part where it lives."""

    parts: Parts[Passes]
    past: Past | None = None

    def total(self, visit: Callable[[Any], Total], add: Add = operator.add) -> Total:
        """Sum the visits to the present rows' blocks."""
        return self.parts.total(lambda passes: passes.total(visit, add), add)

    def e_step(self, model: Model) -> tuple[Statistics, Totals]:
        statistics, total = self.parts.total(operator.methodcaller("e_step", model), pairwise_sum)
        if self.past:
            return statistics + self.past.statistics, total + self.past.log_likelihood(model)
        return statistics, total

    def log_likelihood(self, model: Model) -> float:
        present: float = self.parts.total(operator.methodcaller("log_likelihood", model))
        return present + self.past.log_likelihood(model) if self.past else present
