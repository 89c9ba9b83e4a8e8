"""What the views of products of families share: estimates with their intervals."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import polars as pl

from softcount.analysis.posterior import parameters_with_errors, prior_and_posterior
from softcount.families.entries import Entry
from softcount.models.fit import ProductFit, Record
from softcount.report.blocks import Cell
from softcount.report.plots.canvas import Canvas
from softcount.report.plots.posterior import draw_posterior
from softcount.report.views.base import View
from softcount.report.wording import number

ProductFitType = TypeVar("ProductFitType", bound=ProductFit, covariant=True)
MOST_CELLS = 100  # states, or settings of a node's parents


class ProductView(View[ProductFitType]):
    @abstractmethod
    def most_telling_column(self) -> str:
        """Name the column whose posterior is drawn, unless the user asks for another."""

    def scores(self, record: Record, *further: str) -> str:
        line = super().scores(record, *further)
        return f"{line} The values below are posterior means." if self.is_bayesian else line

    @cached_property
    def _tidy_table(self) -> pl.DataFrame:
        """A line for each number, with any errors and 95% intervals. An entry's lines adjoin."""
        uncertainty = self.provenance.uncertainty
        return parameters_with_errors(self.fit, 0.95, uncertainty.frame if uncertainty else None)

    @cached_property
    def _first_lines(self) -> dict[tuple[str, str | None], int]:
        firsts = self._tidy_table.with_row_index().unique(["part", "column"], keep="first")
        return {(part, name): line for line, part, name in firsts["index", "part", "column"].rows()}

    @property
    def has_intervals(self) -> bool:
        return "low" in self._tidy_table.columns

    def cells(
        self, entry: Entry, text: Callable[[float], str] = number, slot: int = 0
    ) -> list[Cell]:
        """Write one slot of an entry, with each interval that shows in the digits."""
        lines = self._tidy_table.slice(self._first_lines[entry.part, entry.column])
        positions = range(slot, entry.values.size, entry.values.shape[1])
        cells = []
        for line in lines[positions[:MOST_CELLS]].fill_null(math.nan).to_dicts():
            value, low, high = text(line["value"]), line.get("low", 0), line.get("high", 0)
            has_interval = math.isfinite(low + high) and text(low) != text(high)
            note = f"{text(low).rstrip('%')} to {text(high)}" if has_interval else ""
            cells.append(Cell(f"{value}†" if line.get("boundary") else value, note))
        return cells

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

    def plot_posterior(self, canvas: Canvas) -> str:
        asked = self.most_telling_column() if canvas.asked is None else str(canvas.asked)
        return draw_posterior(canvas, *prior_and_posterior(self.fit, asked))
