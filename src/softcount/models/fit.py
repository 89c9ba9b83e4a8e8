"""Everything that a fitted estimator knows, and that its file keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from softcount.arrays import Floats
from softcount.families.entries import Entry
from softcount.families.product import Product, Statistics
from softcount.models.mixture import MixtureModel
from softcount.models.states import StateModel
from softcount.tables.columns import Column, Label


@dataclass(frozen=True)
class Record:
    """How a fit went. Counts and the log-likelihood cover every batch that the model has seen."""

    n_rows: int
    weight: float  # of the rows that show anything
    empty_cells: Mapping[str, int]
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool
    starts_tried: int
    starts_finished: int
    starts_at_best: int
    collapsed: tuple[int, ...] = ()  # positions among the states
    emptied: tuple[int, ...] = ()
    labelled: tuple[int, ...] = ()  # the hidden states that labels have named


@dataclass(frozen=True, eq=False)
class Fit:
    model: Product
    columns: tuple[Column, ...]
    named: bool  # whether the columns came with names
    library: str | None = None  # of the table fitted on
    statistics: Statistics | None = None  # None, with `record`, for a model written by hand
    record: Record | None = None

    def bic(self) -> float:
        """On the rows that it was fitted to."""
        assert self.record
        penalty = self.model.n_parameters() * np.log(self.record.weight)
        return float(penalty - 2 * self.record.log_likelihood)

    @property
    def log_evidence(self) -> float | None:
        return self.record.history[-1] if self.record and self.model.averages else None

    def offset(self) -> float:
        """The part of the rows' log-likelihood, or of its bound, that no parameter touches."""
        assert self.record
        assert self.statistics
        model, total = self.model, self.record.log_likelihood
        if self.log_evidence is not None:
            total = self.log_evidence - model.log_prior(self.statistics)
        return total - float(model.expected_log_probability(self.statistics))

    def fixed_entries(self) -> list[Entry]:
        """The parameters that are held, with NaN in the states where they are free."""
        held = [
            entry
            for family in self.model.families
            for entry in family.entries(
                {
                    part: np.where(mask, family.parameters[part], np.nan)
                    for part, mask in family.held.items()
                }
            )
        ]
        return [entry for entry in held if not np.isnan(entry.values).all()]


@dataclass(frozen=True, eq=False, kw_only=True)
class StateFit(Fit):
    """A model with one state per row."""

    model: StateModel = field(kw_only=False)
    covariance: str
    states: tuple[Label, ...]
    target: str | None  # the name of the column that holds the states

    usual_name: ClassVar[str] = "group"

    @property
    def shares(self) -> Floats:
        return self.model.shares_given(self.statistics)

    @property
    def state_name(self) -> str:
        taken = {column.name for column in self.columns}
        name = self.target or self.usual_name
        while name in taken:
            name += "_"
        return name


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureFit(StateFit):
    """Its rows are independent of each other, as in naive Bayes too."""

    model: MixtureModel = field(kw_only=False)
