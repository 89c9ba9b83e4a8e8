"""What a query asks and is given, checked in the same way for every model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, listing, unknown
from softcount.tables.columns import Column, is_gap, used
from softcount.tables.containers import by_label
from softcount.tables.table import Table


class QueryRow(Table):
    """A query's one row, which messages do not call a row."""

    def row_name(self, row: Any) -> str:
        return "the query"


def name_for(key: Any, named: bool) -> str:
    """The columns of an array also go by position."""
    return f"x{key}" if not named and isinstance(key, int | np.integer) else str(key)


def column_for(key: Any, columns: Sequence[Column], named: bool, *others: str) -> str:
    """The name of a column in use, or one of the `others`."""
    name, choices = name_for(key, named), [*(column.name for column in used(columns)), *others]
    if name in choices:
        return name
    if any(column.name == name for column in columns):
        raise SoftcountError(f"The model ignores the column {name!r}.")
    raise unknown("column", key, choices)


def findings_in(given: Any, resolve: Callable[[Any], str]) -> dict[str, Any]:
    """One value by name. A gap is no finding."""
    if not isinstance(given := {} if given is None else by_label(given), Mapping):
        raise SoftcountError("given must be a dict from column to value.")
    found = {resolve(key): value for key, value in given.items()}
    if many := [name for name, value in found.items() if np.ndim(value)]:
        raise SoftcountError(f"Give one value for {listing(many)}.")
    return {name: value for name, value in found.items() if not is_gap(value)}


def question(target: Any, given: Any, resolve: Callable[[Any], str]) -> tuple[str, dict[str, Any]]:
    if isinstance(target, list | tuple):
        raise SoftcountError("Ask for one column. Only a network answers for several jointly.")
    name, found = resolve(target), findings_in(given, resolve)
    if name in found:
        raise SoftcountError(f"{name!r} is both asked for and given.")
    return name, found


def together(findings: Mapping[str, Any]) -> str:
    return " together with ".join(f"{name} = {value!r}" for name, value in findings.items())
