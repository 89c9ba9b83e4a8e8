"""A table's columns with their kinds: as the user names them, or else inferred."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, listing, notice, unknown
from softcount.families.auto.choice import chosen, point_to_auto
from softcount.families.kinds import kind_of
from softcount.families.registry import Category, Checkbox, Real, Text
from softcount.tables.columns import Column, Switch, check_width, used
from softcount.tables.doubts import doubt_codes, doubt_identifiers
from softcount.tables.inference import EMPTY, IDENTIFIER, checkboxes, infer_supports
from softcount.tables.kinds import IGNORED, ColumnKind, Support
from softcount.tables.knots import more_knots
from softcount.tables.levels import distinct_numbers, rows_at_once
from softcount.tables.schema import announce_lookalikes, survey
from softcount.tables.table import WORDS, Table
from softcount.threads import spans

DEFAULT_KINDS: dict[Support, ColumnKind] = {
    Support.REAL: Real(),
    Support.LEVELS: Category(),
    Support.WORDS: Text(),
    Support.NOTHING: IGNORED,
}


def infer_columns(table: Table, names: Sequence[str], total_weight: float) -> dict[str, Column]:
    """Give these columns the kinds that their cells suggest, and no levels yet."""
    verdicts = infer_supports(table, names, total_weight)
    columns = {
        name: Column(name, DEFAULT_KINDS[support], reason=reason)
        for name, (support, reason) in verdicts.items()
    }
    boxes = checkboxes(table, (name for name in names if not columns[name].is_ignored))
    return columns | {name: Column(name, Checkbox()) for name in boxes}


def announce_doubts(table: Table, columns: Sequence[Column], named: Collection[str]) -> None:
    """Say which cells may not mean what they are taken for. The user has `named` some kinds."""
    present = [column for column in used(columns) if column.name in table.places]
    doubt_codes(table, [column.name for column in present])
    inferred = [column for column in present if column.name not in named]
    doubt_identifiers(table, [column.name for column in inferred if column.is_numeric])
    # A tick is a word or a 1. Any other number may be a constant with gaps.
    boxes = [
        column.name
        for column in inferred
        if column.kind.blank_level and table.is_numeric(column.name) and column.levels[0] != 1
    ]
    if boxes:
        notice(
            f"Taken as checkboxes, in which a blank means no: {listing(boxes, 5)}. If a blank "
            "means unknown, give them the kind 'category'."
        )


def describe(
    table: Table, kinds: Any, threshold: float | None, total_weight: float, is_plain: bool = False
) -> tuple[Column, ...]:
    """Describe the columns of a first table. `kinds` is the user's `columns` argument.

    A model that `is_plain` holds only the kinds that can be inferred.
    """
    named, undecided = named_kinds(table, kinds), undecided_names(table, kinds)
    are_words = all(kind.support is Support.WORDS for kind in named.values())
    is_one_kind = bool(named) and not isinstance(kinds, Mapping)
    if table.is_sparse or (table.is_plain and is_one_kind and are_words):
        if not are_words:
            raise SoftcountError(
                "A sparse matrix holds word counts. For other kinds, make it dense."
            )
        switch = None if threshold is None else Switch(threshold, 0.0, np.floor(threshold) + 1)
        return (Column(WORDS, Text(), range(table.width), switch),)
    check_width(len(table.places), "the table")
    columns = {}
    if threshold is not None:
        spared = named if isinstance(kinds, Mapping) else ()
        names = [name for name in table.places if name not in spared and _is_pixel(table, name)]
        if not names:
            raise SoftcountError(
                "binarize applies to numeric columns that `columns` does not name; there are none."
            )
        switch = _switch(table, names, threshold)
        columns = {name: Column(name, Category(), (0, 1), switch) for name in names}
    for name, kind in named.items():
        columns.setdefault(name, Column(name, kind))
    rest = [name for name in table.places if name not in columns]
    for name, column in infer_columns(table, rest, total_weight).items():
        columns[name] = chosen(table, column) if name in undecided and not is_plain else column
    result = table.annotated(survey(table, [columns[name] for name in table.places]))
    _announce(result)
    announce_doubts(table, result, named)
    if not is_plain:
        point_to_auto(table, result, {*named, *undecided})
    if not (table.file and table.file.options.spellings):
        announce_lookalikes({c.name: c.levels for c in result if c.is_categorical})
    return result


def extend(
    columns: Sequence[Column],
    table: Table,
    kinds: Any,
    total_weight: float,
    wake: bool,
    constants: Mapping[str, float] | None = None,
) -> tuple[Column, ...]:
    """Add a further table's levels and words. To `wake` is to infer the columns empty so far.

    `constants` has the values of the columns that have had only one.
    """
    named = named_kinds(table, kinds, lenient=True)
    empty = [c.name for c in columns if wake and c.reason == EMPTY and c.name in table.places]
    woken = infer_columns(table, [name for name in empty if name not in named], total_weight)
    undecided = undecided_names(table, kinds) & woken.keys()
    woken |= {name: chosen(table, woken[name]) for name in undecided}
    woken |= {name: Column(name, named[name]) for name in empty if name in named}
    fresh = survey(table, [woken.get(column.name, column) for column in columns])
    constants = constants or {}
    observed = distinct_numbers(table, dict.fromkeys(constants, 1))
    moved = {
        name
        for name, values in observed.items()
        if values is None or (values != constants[name]).any()
    }
    columns = [replace(c, constant=False) if c.name in moved else c for c in columns]
    return tuple(
        new if old.name in woken else _joined(old, new)
        for old, new in zip(columns, fresh, strict=True)
    )


def _joined(old: Column, new: Column) -> Column:
    if new.is_ignored or old.is_matrix or old.switch:
        return old
    if old.has_knots:
        return replace(old, levels=more_knots(old.levels, new.levels))
    return replace(old.with_levels(new.levels), constant=old.constant and new.constant)


def named_kinds(table: Table, kinds: Any, lenient: bool = False) -> dict[str, ColumnKind]:
    """Give the kinds that the user has decided on, by name."""
    given = given_kinds(table, kinds, lenient)
    return {name: kind for name, kind in given.items() if not kind.is_undecided}


def undecided_names(table: Table, kinds: Any) -> set[str]:
    """Name the columns whose kinds the user wants chosen."""
    return {name for name, kind in given_kinds(table, kinds, True).items() if kind.is_undecided}


def given_kinds(table: Table, kinds: Any, lenient: bool = False) -> dict[str, ColumnKind]:
    """Key the user's `columns` argument by name. If `lenient`, it may name absent columns."""
    if kinds is None:
        return {}
    given = kinds if isinstance(kinds, Mapping) else dict.fromkeys(table.places, kinds)
    named = {}
    for key, kind in given.items():
        name = f"x{key}" if table.library is None and isinstance(key, int) else str(key)
        named[name] = kind_of(kind)
        if not lenient and name not in table.places and named[name] != IGNORED:
            raise unknown("column", key, table.places)
    absent = set(named) - set(table.places)
    if absent and not lenient:
        notice(f"There is no column {listing(sorted(absent))} to ignore.")
    return {name: kind for name, kind in named.items() if name in table.places}


def _is_pixel(table: Table, name: str) -> bool:
    is_flags = table.library is None and table.matrix.dtype.kind == "b"
    return is_flags or (table.is_numeric(name) and not IDENTIFIER.fullmatch(name))


def _switch(table: Table, names: list[str], threshold: float) -> Switch:
    """Off and on are written as the least and greatest value in the data."""
    numbers, off, on = table.numbers(names), threshold, threshold
    for span in spans(table.n_rows, rows_at_once(len(names))):
        values = numbers[span].ravel()
        off, on = np.fmin.reduce(values, initial=off), np.fmax.reduce(values, initial=on)
    return Switch(threshold, float(off), float(on if on > threshold else np.floor(threshold) + 1))


def why_ignored(columns: Iterable[Column]) -> str:
    """Word the reasons for which columns are ignored. It is empty if none is."""
    ignored = defaultdict(list)
    for column in columns:
        if column.is_ignored and column.reason:
            ignored[column.reason].append(column.name)
    return "; ".join(f"{listing(names)}, as {reason}" for reason, names in ignored.items())


def _announce(columns: Sequence[Column]) -> None:
    told = why_ignored(columns)
    if not used(columns):
        raise SoftcountError(
            f"No column is left to learn from. Ignored: {told or 'all'}. To use a column, "
            "give it a kind."
        )
    if told:
        notice(f"Ignored {told}.")
    constant = [column.name for column in columns if column.constant]
    if constant:
        notice(f"Only one value occurs in {listing(constant)}, which therefore gives no evidence.")
