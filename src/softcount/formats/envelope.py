"""What all model files share. Opening one runs no code from it and checks all of it."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from softcount.errors import SoftcountError, listing
from softcount.families.entries import Entry
from softcount.families.roles import Conditioned, Response, Roles
from softcount.files import replacing
from softcount.formats.document import VERSION, ColumnDocument, Day, Document, Moment
from softcount.formats.networks import is_network_file
from softcount.formats.values import plain, restored
from softcount.models.fit import Fit, Record
from softcount.tables.columns import Column, Label, Switch, used

FilePath = str | os.PathLike[str]
SIGNED = ("mean", "scatter", "origin", "products", "slope", "curvature")  # among the statistics


def wrapped(
    kind: str, settings: Mapping[str, Any], learned: Fit, body: Mapping[str, Any]
) -> dict[str, Any]:
    """The whole document, around the `body` that is particular to the kind of model."""
    if custom := [column.name for column in learned.columns if column.family]:
        raise SoftcountError(
            f"A model file holds no code, so it cannot hold the family of {listing(custom)}. "
            "Use pickle for this model."
        )
    document = {
        "format": "softcount",
        "version": VERSION,
        "model": kind,
        # A checkpoint belongs to one fit, and a file must not say where to write.
        "settings": {k: None if k == "checkpoint" else plain(v) for k, v in settings.items()},
        "columns": [_column_out(column) for column in learned.columns],
        "named": learned.named,
        "library": learned.library,
        **body,
    }
    if learned.record:
        document["fit"] = asdict(learned.record) | {"history": plain(learned.record.history)}
        if not learned.record.labelled:
            del document["fit"]["labelled"]
    return document


def write(path: FilePath, document: Mapping[str, Any]) -> None:
    if is_network_file(path):  # `load` would read it as one
        raise SoftcountError(
            f"Cannot write {path}: only a BayesNet is saved in that format. End the name in .json."
        )
    with replacing(path) as stream:
        stream.write(_laid_out(document).encode())


def _laid_out(document: Mapping[str, Any]) -> str:
    """JSON with one line per column or entry: easy to read and to compare."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"  {text(item)}" for item in value) + "\n ]"
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    return (
        "{\n" + ",\n".join(f' "{key}": {text(value)}' for key, value in document.items()) + "\n}\n"
    )


def _column_out(column: Column) -> dict[str, Any]:
    details = {
        "width": column.is_matrix and len(column.levels),
        "levels": not column.is_matrix and plain(column.levels),
        "switch": column.switch and asdict(column.switch),
        "constant": column.constant,
        "reason": column.reason,
        "markers": list(column.markers),
        "predictors": isinstance(column, Response) and list(column.predictors),
        "covariate": isinstance(column, Conditioned) and column.is_covariate,
    }
    return {"name": column.name, "kind": column.kind.name} | {k: v for k, v in details.items() if v}


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[Any, dict[str, Any], str]]:
    """The kind of model, its settings and the file's text. Faults in using them blame the file."""
    try:
        data = Path(path).expanduser().read_text(encoding="utf-8-sig")
        head = json.loads(data)
    except OSError as error:
        raise SoftcountError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        raise SoftcountError(f"{path} is damaged or is not a model file: {error}.") from error
    if not isinstance(head, dict) or head.get("format") != "softcount":
        raise SoftcountError(f"{path} is not a softcount model file.")
    if isinstance(head.get("version"), int) and head["version"] > VERSION:
        raise SoftcountError(
            f"{path} has format version {head['version']}, from a newer softcount; this one reads "
            f"up to version {VERSION}. Upgrade softcount."
        )
    try:
        settings = dict(head.get("settings", {}))
        yield head.get("model"), {name: restored(own) for name, own in settings.items()}, data
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise SoftcountError(f"{path} is damaged. At {place!r}: {first['msg']}.") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise SoftcountError(f"{path} is damaged. {error}") from error


def require(sound: object, fault: str) -> None:
    if not sound:
        raise SoftcountError(fault)


def labels_in(values: Sequence[Any], owner: str) -> tuple[Label, ...]:
    labels = tuple(
        x.date if isinstance(x, Day) else x.datetime if isinstance(x, Moment) else x for x in values
    )
    require(len(set(labels)) == len(labels), f"The {owner} repeat.")
    return labels


def _column_in(given: ColumnDocument) -> Column:
    levels = (
        range(given.width) if given.width else labels_in(given.levels, f"levels of {given.name!r}")
    )
    switch = Switch(**given.switch.model_dump()) if given.switch else None
    fits = [
        bool(levels) == (given.kind in ("category", "text", "kernel")),
        not given.width or given.kind == "text",
        given.width or given.kind != "text" or all(isinstance(word, str) for word in levels),
        not switch or given.width or (given.kind == "category" and levels == (0, 1)),
        not given.constant or given.kind == "real",
    ]
    require(all(fits), f"The details of column {given.name!r} do not suit its kind.")
    details = given.constant, given.reason, None, tuple(given.markers)
    return Column(given.name, given.kind, levels, switch, *details)


def columns_in(document: Document) -> tuple[Column, ...]:
    columns = tuple(map(_column_in, document.columns))
    require(len({column.name for column in columns}) == len(columns), "Column names repeat.")
    require(used(columns), "Every column is ignored.")
    require(len(columns) == 1 or not any(c.is_matrix for c in columns), "A matrix stands alone.")
    regress = {column.name: column.predictors for column in document.columns if column.predictors}
    require(all(len(set(own)) == len(own) for own in regress.values()), "Predictors repeat.")
    return Roles(regress, [c.name for c in document.columns if c.covariate]).cast(columns)


def check_statistics(entries: Iterable[Entry]) -> None:
    for part, column, _, values in entries:
        sound = abs(values) < 1e300 if part in SIGNED else (values >= 0) & (values < 1e300)
        require(sound.all(), f"The statistic {(part, column)} is out of range.")


def record_in(document: Document, has_statistics: bool, n_states: int) -> Record | None:
    require(has_statistics == bool(document.fit), "The statistics or fit are missing.")
    if not (fit := document.fit):
        return None
    places = [0, *fit.collapsed, *fit.emptied, *fit.labelled]
    require(max(places) < n_states, "The fit names an unknown state.")
    lists: dict[str, Any] = {
        "history": tuple(-math.inf if value is None else value for value in fit.history),
        "collapsed": tuple(fit.collapsed),
        "emptied": tuple(fit.emptied),
        "labelled": tuple(fit.labelled),
    }
    return Record(**fit.model_dump() | lists)
