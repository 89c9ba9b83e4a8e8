"""A product of families in a document: its parameters, statistics and hyperparameters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from softcount.arrays import Floats
from softcount.errors import listing
from softcount.families.base import Family
from softcount.families.entries import Entry, keyed
from softcount.families.product import Product, Statistics
from softcount.formats.document.common import record_in, record_out
from softcount.formats.document.schema import (
    Document,
    EntrySchema,
    HyperparametersSchema,
    ProductSchema,
    require,
)
from softcount.models.fit import ProductFit, Record

Layout = TypeVar("Layout", bound=Product)
GREATEST = 1e300  # leaves room to add


def product_out(fit: ProductFit) -> Document:
    model, fixed = fit.model, keyed(fit.fixed_entries())
    section = {"parameters": [_entry_out(entry, fixed.get(entry[:2])) for entry in model.entries()]}
    if fit.statistics:
        section["statistics"] = [_entry_out(entry) for entry in model.entries(fit.statistics)]
    if model.keeps_posterior:
        section["hyperparameters"] = [
            {"column": key, "parts": family.posterior().hyperparameters()}
            for key, family in zip(_family_keys(model), model.families, strict=True)
            if family.keeps_posterior and family.conjugate
        ]
    return section | record_out(fit.record)


def _entry_out(entry: Entry, fixed: Entry | None = None) -> Document:
    written: Document = {"part": entry.part, "column": entry.column, "values": entry.values}
    if fixed:
        written["held"] = np.flatnonzero(~np.isnan(fixed.values[:, 0])).tolist()
    return written


def _family_keys(model: Product) -> list[str | None]:
    """Name each family by its last column, but the first: the states', or a network's tables."""
    return [None, *(family.columns[-1].name for family in model.families[1:])]


def product_in(
    document: ProductSchema, blank: Layout, n_places: int
) -> tuple[Layout, Statistics | None, Record | None]:
    """Fill in a `blank` model. The record may name any of `n_places` states or nodes."""
    entries = _entries_in(document.parameters, blank, "parameters", lambda f: f.parameter_parts)
    model = blank.with_entries(keyed(entry for _, entry in entries))
    fixed = [
        _in_states(entry, given.held)
        for (_, entry), given in zip(entries, document.parameters, strict=True)
        if given.held
    ]
    if fixed:
        model = model.with_entries(keyed(fixed), True)
    record = record_in(document, document.statistics is not None, n_places)
    if document.statistics is None:
        return model, None, record
    sums = _entries_in(document.statistics, blank, "statistics", lambda f: f.statistic_parts)
    for family, (part, column, _, values) in sums:
        is_sound = _has_sound_signs(family, part, values)
        require(is_sound, f"The statistic {(part, column)} is out of range.")
    statistics = model.statistics_from(keyed(entry for _, entry in sums))
    if document.hyperparameters:
        require(record and np.isfinite(record.history[-1]), "The evidence is missing.")
        model = _with_posterior(model, statistics, document.hyperparameters)
    return model, statistics, record


class Owned(NamedTuple):
    family: Family
    entry: Entry


def _entries_in(
    given: Sequence[EntrySchema],
    blank: Product,
    what: str,
    parts_of: Callable[[Family], Iterable[str]],
) -> list[Owned]:
    """Label the entries, which must be exactly those of the model's layout."""
    layout = {
        entry[:2]: Owned(family, entry)
        for family in blank.families
        for part in parts_of(family)
        for entry in family.entries({part: family.unknown(part)})
    }
    keys = [(item.part, item.column) for item in given]
    unmatched = sorted(set(layout) ^ set(keys), key=str)
    is_whole = not unmatched and len(keys) == len(layout)
    require(is_whole, f"The {what} do not match the columns: {listing(unmatched)}.")
    found = []
    for item, key in zip(given, keys, strict=True):
        family, entry = layout[key]
        n_states, width = entry.values.shape
        is_shaped = len(item.values) == n_states and all(len(row) == width for row in item.values)
        require(is_shaped and max(item.held, default=0) < n_states, f"{key} has the wrong shape.")
        values = np.array(item.values)
        require((abs(values) < GREATEST).all(), f"{key} is out of range.")
        found.append(Owned(family, entry._replace(values=values)))
    return found


def _in_states(entry: Entry, states: Sequence[int]) -> Entry:
    """Keep the values of these states, with NaN in the others."""
    is_kept = np.isin(np.arange(len(entry.values)), states)
    return entry._replace(values=np.where(is_kept[:, None], entry.values, np.nan))


def _has_sound_signs(family: Family, part: str, values: Floats) -> bool:
    signed = family.signed_statistics
    return signed is None or part in signed or bool((values >= 0).all())


def _with_posterior(
    model: Layout, statistics: Statistics, given: Sequence[HyperparametersSchema]
) -> Layout:
    families, keys = list(model.families), _family_keys(model)
    is_whole = given[0].column is None and all(item.column in keys for item in given)
    require(is_whole, "The priors do not match the columns.")
    for item in given:
        place = keys.index(item.column)
        families[place] = _with_prior(families[place], item)
    with np.errstate(all="ignore"):
        model = replace(model, families=tuple(families)).predictive(statistics)
        require(np.isfinite(model.log_prior(statistics)), "A prior is not a distribution.")
    return model


def _with_prior(family: Family, given: HyperparametersSchema) -> Family:
    conjugate = family.conjugate
    require(conjugate, "A family has a prior that it cannot take.")
    assert conjugate
    parts = {part: np.array(values, np.float64) for part, values in given.parts.items()}
    shapes = {part: values.shape for part, values in parts.items()}
    require(shapes == family.posterior().hyperparameter_shapes(), "A prior is misshapen.")
    is_sound = all(_has_sound_signs(family, part, values) for part, values in parts.items())
    require(is_sound, "A prior is negative.")
    with_prior: Family = family.posterior().with_hyperparameters(parts)
    return with_prior
