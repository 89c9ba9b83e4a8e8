"""What the user gives a fit besides data: a model to start from, and parameters to hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, unknown
from softcount.families.entries import Entry
from softcount.families.roles import Roles
from softcount.formats.specification import fixed_entries
from softcount.formats.vocabulary import Vocabulary
from softcount.models.fit import StateFit
from softcount.tables.columns import Column, Index, Label, used
from softcount.tables.schema import match
from softcount.tables.table import Table

OF_COLUMNS = ("covariance", "coefficient", "share_coefficient")  # their levels name columns
OF_STATES = ("transition", "moves")  # theirs are the positions of states


def adopt(
    start: StateFit, table: Table, kinds: Any, roles: Roles, owner: str
) -> tuple[list[Entry], Any]:
    """The start's parameters under the table's column names, and the kinds to read it with."""
    view = match(table, start.columns, start.named, owner)
    if start.columns[0].is_matrix:
        return start.model.entries(), "text"
    own_names = {place: name for name, place in table.places.items()}
    names: dict[Any, str] = {name: own_names[place] for name, place in view.places.items()}
    # A column that has only now taken a role keeps neither its kind nor its tables.
    recast = set(roles.names) - {names[name] for name in Roles.of(start.columns).names}

    gaussian = {column.name for column in start.columns if column.is_gaussian}

    def renamed(part: str, label: Label) -> str:
        name, *level = [str(label)] if part == "covariance" else str(label).split("=", 1)
        return "=".join([names[name], *level])

    entries = [
        Entry(
            part,
            names.get(column),
            tuple(renamed(part, x) for x in levels or ()) if part in OF_COLUMNS else levels,
            values,
        )
        for part, column, levels, values in start.model.entries()
        if part != "variance" or values.any()  # a constant's variance of 0 is no start
        if names.get(column) not in recast
        or (column in gaussian and names[column] in roles.regress)
    ]
    if kinds is None or isinstance(kinds, Mapping):
        taken = [c for c in start.columns if c.name in names and not c.switch]
        taken = [column for column in taken if names[column.name] not in recast]
        kinds = {names[column.name]: column.family or column.kind for column in taken} | dict(
            kinds or {}
        )
    return entries, kinds


def restated(entries: Iterable[Entry], old: Sequence[Label], new: Sequence[Label]) -> list[Entry]:
    """Entries over the states `old` as entries over `new`, with NaN for further states."""
    index = Index(old)
    places = np.array([index.find(state) for state in new])
    result = []
    for entry in entries:
        values = np.where(places[:, None] >= 0, entry.values[places], np.nan)
        if entry.part in OF_STATES:
            values = np.where(places >= 0, values[:, places], 0 * values[:, :1])
            entry = entry._replace(levels=tuple(range(len(new))))
        result.append(entry._replace(values=values))
    return result


def held(
    fixed: Any,
    start: Sequence[Entry],
    states: Sequence[Label],
    columns: Sequence[Column],
    covariance: str,
    vocabulary: Vocabulary,
) -> list[Entry]:
    """`fixed` as entries: a dict gives the values, and a list names what to take from the start."""
    if fixed is None:
        return []
    if isinstance(fixed, Mapping):
        return fixed_entries(fixed, vocabulary, states, columns, covariance)
    if hasattr(fixed, "columns"):
        raise SoftcountError(
            "fixed takes a dict of values, or a list of names, not a table. To hold a model's "
            "values, name them and pass it as fit(start=...)."
        )
    names = list(fixed) if np.iterable(fixed) and not isinstance(fixed, str) else [fixed]
    if names and not start:
        raise SoftcountError(
            f"fixed={names!r} takes its values from fit(start=...). Pass a start, or give the "
            f"values, as in fixed={{{vocabulary.keywords[0]!r}: [0.5, 0.5]}}."
        )
    entries, vocabulary = [], vocabulary.knowing(columns)
    in_start = {entry.part for entry in start}
    for name in names:
        parts = vocabulary.parts(str(name)) & in_start
        if not (
            found := [
                entry
                for entry in start
                if entry.part in parts or (not parts and entry.column == name)
            ]
        ):
            present = [word for word in vocabulary.keywords if vocabulary.parts(word) & in_start]
            raise unknown(
                "parameter or column to hold called",
                name,
                [*present, *(c.name for c in used(columns))],
            )
        entries += found
    return entries


def widened(columns: Sequence[Column], entries: Sequence[Entry]) -> tuple[Column, ...]:
    """The columns with the levels and words that only the entries have."""
    by_name = {column.name: column for column in columns}
    vocabulary = Vocabulary.of_states(()).knowing(columns)
    for part, name, levels, _ in entries:
        if name is None:
            continue
        if name not in by_name:
            raise unknown("column", name, by_name)
        column = by_name[name]
        if not column.is_ignored:
            vocabulary.require_kind(part, name, column.kind)
        if levels and column.levels and not column.is_matrix:
            by_name[name] = replace(column, levels=column.index.joined(levels))
    return tuple(by_name.values())
