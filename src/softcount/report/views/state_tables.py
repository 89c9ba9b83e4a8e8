"""The page's table in which each state is a column. A row has two headers, then its cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from softcount.families.entries import Entry
from softcount.models.mixture.weights import WEIGHT
from softcount.models.states.fit import StateFit
from softcount.report.blocks import Block, Cell, Grid, Row, width_of
from softcount.report.parameters import (
    LinearFunction,
    linear_function,
    noise_variance,
    shape_entries,
)
from softcount.report.profiles import Profile, leading
from softcount.report.views.product import Wording
from softcount.report.wording import color, deviation, fine_percent, number, paragraph, short

if TYPE_CHECKING:
    from softcount.report.views.states import StateView

MOST_STATES = 24
PANEL = 7  # states side by side
PAGE = 112  # characters in a line of a table, on paper
MOST_PROFILES, MOST_FOLDED = 50, 400


def tables(view: StateView[StateFit]) -> Iterator[Block]:
    n_states = min(len(view.names), MOST_STATES)
    first = leading(view.profiles, MOST_PROFILES if n_states <= PANEL else MOST_PROFILES // 4)
    rest = [profile for profile in view.profiles if not profile.is_implied and profile not in first]
    rows = [*view.latent_rows(), *_regression_rows(view), *_profile_rows(view, first)]
    fold = len(rows)
    rows += _profile_rows(view, rest[:MOST_FOLDED])
    for name in [name for name in view.columns if name not in view.strengths][:MOST_FOLDED]:
        rows += _shape_rows(view, name, short(name, 32))
    if not rest:
        fold = max(fold, min(len(rows), MOST_PROFILES))
    caption = []
    if view.profiles:
        caption.append("Blue is above the average of all rows, and orange below.")
    caption.append(view.intervals_note())
    if rest:
        caption.append("The most telling columns come first.")
    if len(rest) > MOST_FOLDED or n_states < len(view.names):
        caption.append("The model's parameters() has the rest.")
    names = [Cell(short(name, 22), swatch=color(state)) for state, name in enumerate(view.names)]
    panels = _panels(rows, n_states)
    for panel in panels:
        yield Grid(
            f"Each {view.fit.noun}" if panel is panels[0] else "",
            ["", "", *(names[state] for state in panel)],
            [[*row[:2], *(row[2 + state] for state in panel)] for row in rows],
            paragraph(caption) if panel is panels[-1] else "",
            texts=(0, 1),
            fold=fold,
        )


def _panels(rows: Sequence[Row], n_states: int) -> list[list[int]]:
    """Divide the states evenly among as few panels as fit on paper."""
    headers = width_of([row[:2] for row in rows])
    per_state = max(width_of([row[2:3] for row in rows]), 10)
    across = int(np.clip((PAGE - headers) // per_state, 3, PANEL))
    return [panel.tolist() for panel in np.array_split(range(n_states), -(-n_states // across))]


def cells(
    view: StateView[StateFit], entry: Entry, text: Wording = number, slot: int = 0
) -> list[Cell]:
    """Write one slot of an entry for each state, with its intervals."""
    states = range(min(len(view.names), MOST_STATES))
    return [view.cell(entry, state, slot, text) for state in states]


def weight_rows(view: StateView[StateFit]) -> Iterator[Row]:
    """Give the mixing weights, and how they depend on any covariates."""
    yield ["Share", "", *cells(view, view.fit.entries[WEIGHT.name, None], fine_percent)]
    if view.roles.covariates:
        yield from _linear_rows(view, "Log odds", linear_function(view.fit, None))


def _regression_rows(view: StateView[StateFit]) -> Iterator[Row]:
    for response in view.roles.regress:
        yield from _linear_rows(view, short(response), linear_function(view.fit, response))
        yield ["", "noise (sd)", *cells(view, noise_variance(view.fit, response), deviation)]


def _linear_rows(view: StateView[StateFit], header: str, function: LinearFunction) -> Iterator[Row]:
    yield [header, "intercept", *cells(view, function.intercept)]
    for slot, term in function.free_terms.items():
        yield ["", short(term, 28), *cells(view, function.coefficients, slot=slot)]


def _profile_rows(view: StateView[StateFit], profiles: Sequence[Profile]) -> Iterator[Row]:
    for name, of_column in groupby(profiles, lambda profile: profile.column):
        for place, profile in enumerate(of_column):
            yield ["" if place else short(name, 32), *_profile_cells(view, profile)]
        yield from _shape_rows(view, name)


def _profile_cells(view: StateView[StateFit], profile: Profile) -> Row:
    """Give a profile's second header, and its cells, tinted by their distance from the whole."""
    if profile.is_number:
        header, tints = "mean\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}sd", profile.z_scores / 1.6
    else:
        header, tints = short(profile.level, 28), 1.6 * (profile.means - profile.overall)
    if profile.entry:
        means = cells(view, profile.entry, profile.text, profile.slot)
    else:
        means = [Cell(profile.text(mean)) for mean in profile.means[:MOST_STATES]]
    row: Row = [header]
    for cell, variance, tint in zip(means, profile.variances, tints.clip(-1, 1), strict=False):
        text = cell.text
        if profile.is_number:
            text += f" ± {number(np.sqrt(variance), profile.deviation)}"
        row.append(Cell(text, cell.note, float(tint)))
    return row


def _shape_rows(view: StateView[StateFit], name: str, header: str = "") -> Iterator[Row]:
    for place, entry in enumerate(shape_entries(view.fit, view.columns[name])):
        yield ["" if place else header, short(entry.part, 28), *cells(view, entry)]
