"""What the views of products of families share: estimates with their intervals."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl

from softcount.analysis.posterior import parameters_with_errors, prior_and_posterior
from softcount.arrays import Floats
from softcount.families.entries import Entry
from softcount.models.fit import ProductFit
from softcount.report.blocks import Cell
from softcount.report.plots.canvas import Asked, Canvas
from softcount.report.plots.posterior import draw_posterior
from softcount.report.views.base import View

ProductFitType = TypeVar("ProductFitType", bound=ProductFit, covariant=True)
Wording: TypeAlias = Callable[[float], str]


class ProductView(View[ProductFitType]):
    @abstractmethod
    def entries(self) -> Iterable[Entry]:
        """Give the parameters in the order of their tidy table."""

    @abstractmethod
    def most_telling_column(self) -> str:
        """Name the column whose posterior is drawn, unless the user asks for another."""

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """The tidy table of parameters, with any errors and 95% intervals."""
        uncertainty = self.provenance.uncertainty
        return parameters_with_errors(self.fit, 0.95, uncertainty.frame if uncertainty else None)

    @property
    def has_intervals(self) -> bool:
        return "low" in self.parameters.columns

    @cached_property
    def _estimates(self) -> dict[tuple[str, str | None], Floats]:
        """By part and column, (4, states, slots): the values, both ends, and boundary flags."""
        table, estimates, start = self.parameters, {}, 0
        zeros, headers = pl.zeros(len(table), eager=True), ("value", "low", "high", "boundary")
        numbers = np.array([table.get_column(header, default=zeros) for header in headers], float)
        for part, column, _, values in self.entries():
            stop = start + values.size
            estimates[part, column] = numbers[:, start:stop].reshape(4, *values.shape)
            start = stop
        return estimates

    def cell(self, entry: Entry, state: int, slot: int, text: Wording, tint: float = 0.0) -> Cell:
        """Write one number of an entry over its interval, if that shows in the digits."""
        value, low, high, is_on_boundary = self._estimates[entry.part, entry.column][:, state, slot]
        has_interval = math.isfinite(low + high) and text(low) != text(high)
        note = f"{text(low).rstrip('%')} to {text(high)}" if has_interval else ""
        return Cell(f"{text(value)}†" if is_on_boundary else text(value), note, tint)

    def intervals_note(self) -> str:
        """Say what the intervals in a table are, or how to get some."""
        uncertainty = self.provenance.uncertainty
        if uncertainty is not None:
            is_simulated = uncertainty.method == "simulation"
            source = "simulated tables" if is_simulated else f"resamples of {uncertainty.method}"
            note = (
                f"Small figures are {uncertainty.interval:.0%} intervals from "
                f"{len(uncertainty.draws):,} {source}."
            )
            if uncertainty.frame["boundary"].any():
                note += " † marks an estimate on the boundary, whose interval is too narrow."
            return note
        if self.has_intervals:
            return "Small figures are 95% credible intervals."
        if self.record and self.is_thorough:
            return "For intervals, ask for refits (--bootstrap on the command line)."
        return ""

    def plot_posterior(self, canvas: Canvas, columns: Asked) -> str:
        asked = self.most_telling_column() if columns is None else str(columns)
        return draw_posterior(canvas, *prior_and_posterior(self.fit, asked))
