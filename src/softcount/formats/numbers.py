"""A model's parameters, statistics and record in its file, whatever the kind of model."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from softcount.errors import listing
from softcount.families.entries import Entry, keyed
from softcount.families.product import Product, Statistics
from softcount.formats import beliefs, envelope
from softcount.formats.document import CountedDocument, EntryDocument
from softcount.formats.envelope import require
from softcount.models.fit import Fit, Record

Model = TypeVar("Model", bound=Product)


def numbers_out(learned: Fit) -> dict[str, Any]:
    model, held = learned.model, keyed(learned.fixed_entries())
    result = {"parameters": [_entry_out(e, held.get((e.part, e.column))) for e in model.entries()]}
    if learned.statistics:
        result["statistics"] = [_entry_out(e, None) for e in model.entries(learned.statistics)]
    if model.averages:
        result["hyperparameters"] = beliefs.priors_out(model)
    return result


def _entry_out(entry: Entry, held: Entry | None) -> dict[str, Any]:
    result = {"part": entry.part, "column": entry.column, "values": entry.values.tolist()}
    if held:
        result["held"] = np.flatnonzero(~np.isnan(held.values[:, 0])).tolist()
    return result


def numbers_in(
    document: CountedDocument, blank: Model, n_places: int
) -> tuple[Model, Statistics | None, Record | None]:
    """`blank` gives the layout. The record may name any of `n_places` states or nodes."""
    entries = _entries_in(document.parameters, blank, "parameters")
    held = [
        entry._replace(values=np.where(np.isin(states, own.held)[:, None], entry.values, np.nan))
        for entry, own in zip(entries, document.parameters, strict=True)
        if own.held and (states := range(len(entry.values)))
    ]
    model = blank.with_entries(keyed(entries))
    model = model.with_entries(keyed(held), hold=True) if held else model
    record = envelope.record_in(document, document.statistics is not None, n_places)
    if document.statistics is None:
        return model, None, record
    envelope.check_statistics(sums := _entries_in(document.statistics, blank, "statistics"))
    statistics = model.statistics_from(keyed(sums))
    if document.hyperparameters:
        require(record and np.isfinite(record.history[-1]), "The evidence is missing.")
        model = beliefs.with_priors(model, statistics, document.hyperparameters)
    return model, statistics, record


def _entries_in(given: Sequence[EntryDocument], blank: Product, what: str) -> list[Entry]:
    """The entries, which must be exactly those of the model's layout."""
    layout = keyed(
        entry
        for family in blank.families
        for part in (family.parameter_parts if what == "parameters" else family.statistic_parts)
        for entry in family.entries({part: family.unknown(part)})
    )
    keys = [(entry.part, entry.column) for entry in given]
    odd = sorted(set(layout) ^ set(keys), key=str)
    is_whole = not odd and len(keys) == len(layout)
    require(is_whole, f"The {what} do not match the columns: {listing(odd)}.")
    entries = []
    for entry, key in zip(given, keys, strict=True):
        states, width = layout[key].values.shape
        is_shaped = len(entry.values) == states and all(len(row) == width for row in entry.values)
        require(is_shaped and max(entry.held, default=0) < states, f"{key} has the wrong shape.")
        values = np.array(entry.values)
        require((abs(values) < 1e300).all(), f"{key} is out of range.")
        entries.append(layout[key]._replace(values=values))
    return entries
