"""What the documents of all models share: the header, the columns and the record of the fit."""

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from softcount.families.kinds import KindLike, kind_of
from softcount.families.roles import Roles
from softcount.formats.document.schema import (
    VERSION,
    ColumnSchema,
    DateLabel,
    DatetimeLabel,
    Document,
    FitSchema,
    LabelValue,
    require,
)
from softcount.formats.document.values import from_json, kind_in, to_json
from softcount.models.fit import Record
from softcount.tables.columns import Column, Label, Switch, used
from softcount.tables.kinds import ColumnKind


def header(model: str, settings: Mapping[str, Any]) -> Document:
    """Begin a document. It names no checkpoint, since a file must not say where to write."""
    written = {
        name: None if name == "checkpoint" else to_json(value) for name, value in settings.items()
    }
    return {"format": "softcount", "version": VERSION, "model": model, "settings": written}


def settings_in(document: Document) -> dict[str, Any]:
    """Read the arguments of the model's class."""
    return {name: from_json(value) for name, value in dict(document.get("settings", {})).items()}


def present(details: Mapping[str, Any]) -> Document:
    """Leave out the keys whose values are empty or false, as the schema's defaults are."""
    return {key: value for key, value in details.items() if value}


def require_distinct(items: Iterable[object], fault: str) -> None:
    listed = list(items)
    require(len(set(listed)) == len(listed), fault)


def labels_in(values: Sequence[LabelValue], owner: str) -> tuple[Label, ...]:
    labels = tuple(map(_label_in, values))
    require_distinct(labels, f"The {owner} repeat.")
    return labels


def _label_in(value: LabelValue) -> Label:
    if type(value) is DateLabel:
        return datetime.date.fromisoformat(value.date)
    if type(value) is DatetimeLabel:
        return datetime.datetime.fromisoformat(value.datetime)
    return value  # type: ignore[return-value]


# Columns


def column_out(column: Column) -> Document:
    details = {
        "arguments": {name: to_json(value) for name, value in column.kind.config().items()},
        "width": len(column.levels) if column.is_matrix else None,
        "levels": None if column.is_matrix else tuple(column.levels),
        "switch": asdict(column.switch) if column.switch else None,
        "constant": column.constant,
        "reason": column.reason,
        "markers": list(column.markers),
        "predictors": list(column.predictors),
        "covariate": column.is_covariate,
    }
    if column.is_ignored:
        del details["arguments"]
    return {"name": column.name, "kind": column.kind.name} | present(details)


def columns_in(given: Sequence[ColumnSchema], kinds: Mapping[str, KindLike]) -> tuple[Column, ...]:
    columns = []
    for place, item in enumerate(given):
        if item.name in kinds:
            kind = kind_of(kinds[item.name])
        else:
            kind = kind_in(item.kind, item.arguments, f"columns.{place}.kind")
        columns.append(_column_in(item, kind))
        require_distinct(item.predictors, "Predictors repeat.")
    require_distinct((column.name for column in columns), "Column names repeat.")
    require(used(columns), "Every column is ignored.")
    has_matrix = any(column.is_matrix for column in columns)
    require(len(columns) == 1 or not has_matrix, "A matrix stands alone.")
    regress = {item.name: item.predictors for item in given if item.predictors}
    return Roles(regress, [item.name for item in given if item.covariate]).cast(columns)


def _column_in(given: ColumnSchema, kind: ColumnKind) -> Column:
    levels: Sequence[Label] = labels_in(given.levels, f"levels of {given.name!r}")
    column = Column(
        given.name,
        kind,
        range(given.width) if given.width else levels,
        switch=Switch(**given.switch.model_dump()) if given.switch else None,
        constant=given.constant,
        reason=given.reason,
        markers=tuple(given.markers),
    )
    takes_levels = column.is_categorical or column.is_text or column.has_knots
    has_words = column.is_matrix or all(isinstance(level, str) for level in levels)
    is_binary = column.is_categorical and levels == (0, 1)
    checks = [
        bool(column.levels) == takes_levels,
        has_words if column.is_text else not column.is_matrix,
        column.is_matrix or is_binary or not column.switch,
        column.is_gaussian or not column.constant,
    ]
    require(all(checks), f"The details of column {given.name!r} do not suit its kind.")
    return column


# The record of the fit


def record_out(record: Record | None) -> Document:
    if record is None:
        return {}
    written = {name: to_json(value) for name, value in vars(record).items()}
    written["empty_cells"] = dict(record.empty_cells)
    if not record.labelled:
        del written["labelled"]
    return {"fit": written}


def record_in(document: FitSchema, has_statistics: bool, n_places: int) -> Record | None:
    """Read the record, which may name any of `n_places` states or nodes."""
    given = document.fit
    require(has_statistics == (given is not None), "The statistics or fit are missing.")
    if given is None:
        return None
    places = [0, *given.collapsed, *given.emptied, *given.labelled]
    require(max(places) < n_places, "The fit names an unknown state.")
    sequences: dict[str, Any] = {
        "history": tuple(-math.inf if value is None else value for value in given.history),
        "collapsed": tuple(given.collapsed),
        "emptied": tuple(given.emptied),
        "labelled": tuple(given.labelled),
    }
    return Record(**given.model_dump() | sequences)
