"""How `select` chose a model, in a sentence and in a table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from softcount.errors import counted
from softcount.report.blocks import Findings, Grid, grid_of
from softcount.report.plots.results import higher_is_better
from softcount.report.wording import capital, joined, number, paragraph, rounded, short, term

if TYPE_CHECKING:
    from softcount.report.results import Selection

MOST_UNSORTED, MOST_CANDIDATES = 30, 200
CLEAR_BIC = 6  # Kass and Raftery's "strong" evidence, as twice the log of a Bayes factor
HELD_OUT = {"cv": "Cross-validation", "validation": "The validation set"}
NOTES = {
    "entropy": "Entropy near 1 means a sharp division.",
    "smallest_class": "Smallest is the least share of the rows.",
    "starts_at_best": "Starts at best is how many found the same optimum.",
    "p_value": "Each p-value is a bootstrap test against the next fewer states.",
}


def tell_choice(selection: Selection[Any], findings: Findings) -> None:
    """Add the verdict of a selection to the findings, with a caution if it chose at an edge."""
    if len(selection.frame) < 2:
        return
    judge = HELD_OUT.get(selection.criterion) or capital(term(selection.column))
    findings.verdicts.append(
        f"{judge} chose {_settings(selection, selection.best_index_)} from "
        f"{len(selection.frame):,} candidates{_lead(selection)}."
    )
    if selection.at_edge_:
        findings.cautions.append(
            f"The best {joined(map(_argument, selection.at_edge_))} lies at the edge of the values "
            "tried, so a better model may lie beyond."
        )


def _losses(selection: Selection[Any]) -> pl.Series:
    values = selection.frame[selection.column]
    return -values if higher_is_better(selection) else values


def _lead(selection: Selection[Any]) -> str:
    """Say by how much the winner leads the runner-up, if there is one."""
    best, losses = selection.best_index_, _losses(selection)
    margins = (losses - losses[best]).to_numpy()
    ranked = np.argsort(margins).tolist()
    rivals = [place for place in ranked if place != best and 0 <= margins[place] < np.inf]
    if not rivals:
        return ""
    margin = margins[rivals[0]]
    if selection.criterion in HELD_OUT:
        noise = selection.frame["held_out_se"][best] or 0
        size = f"{number(margin)} in {term(str(selection.scoring))}"
    else:
        noise = CLEAR_BIC / 2 if higher_is_better(selection) else CLEAR_BIC
        size = rounded(margin)
    manner = ", narrowly" if margin <= noise else ", clearly" if noise else ""
    return f"{manner} ahead of {_settings(selection, rivals[0])} (by {size})"


def _settings(selection: Selection[Any], place: int) -> str:
    row = selection.frame.row(place, named=True)
    return joined(_setting(name, row[name]) for name in selection.varied or selection.best_params_)


def _argument(name: str) -> str:
    return f"number of {term(name)}" if name.startswith("n_") else term(name)


def _setting(name: str, value: object) -> str:
    if name in ("n_components", "n_states", "n_neighbors") and isinstance(value, int):
        return counted(value, term(name).removesuffix("s"))
    text = f"{value:g}" if isinstance(value, float) else short(value)
    return f"{text} covariance" if name == "covariance" else f"{term(name)} {text}"


def candidates(selection: Selection[Any]) -> Grid:
    """Tabulate the candidates. If they are many, the winner comes first and then the next best."""
    table, best = selection.frame.drop("best"), selection.best_index_
    notes = [note for name, note in NOTES.items() if name in table.columns]
    if len(table) > MOST_UNSORTED:
        ranked = _losses(selection).arg_sort(nulls_last=True).to_list()
        order = [best, *(place for place in ranked if place != best)]
        table, best = table[order[:MOST_CANDIDATES]], 0
    caption = paragraph(["The chosen line is shaded.", *notes])
    return replace(grid_of("Candidates", table, caption), marked=best)
