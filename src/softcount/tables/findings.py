"""What a query asks and is given, checked in the same way for every model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, listing, unknown
from softcount.tables.columns import Column, is_gap, used
from softcount.tables.containers import by_label
from softcount.tables.table import Table
from softcount.types import Findings


class QueryRow(Table):
    """A query's one row, which messages do not call a row."""

    has_blanks = False

    def row_name(self, row: Any) -> str:
        return "the query"


def name_for(key: object, named: bool) -> str:
    """Give the name that a key stands for. The columns of an array also go by position."""
    return f"x{key}" if not named and isinstance(key, int | np.integer) else str(key)


def column_for(key: object, columns: Sequence[Column], named: bool, *others: str) -> str:
    """Give the name of a column in use, or of one of the `others`."""
    name = name_for(key, named)
    choices = [*(column.name for column in used(columns)), *others]
    if name in choices:
        return name
    if any(column.name == name for column in columns):
        raise SoftcountError(f"The model ignores the column {name!r}.")
    raise unknown("column", key, choices)


def findings_in(given: Findings | None, resolve: Callable[[Any], str]) -> dict[str, Any]:
    """Give one value by column name. A gap is no finding."""
    by_key = {} if given is None else by_label(given)
    if not isinstance(by_key, Mapping):
        raise SoftcountError("given must be a dict from column to value.")
    findings = {resolve(key): value for key, value in by_key.items()}
    with_several = [name for name, value in findings.items() if np.ndim(value)]
    if with_several:
        raise SoftcountError(f"Give one value for {listing(with_several)}.")
    return {name: value for name, value in findings.items() if not is_gap(value)}


def question(
    target: object, given: Findings | None, resolve: Callable[[Any], str]
) -> tuple[str, dict[str, Any]]:
    """Give the name of the one column that is asked for, and the findings."""
    if isinstance(target, list | tuple):
        raise SoftcountError("Ask for one column. Only a network answers for several jointly.")
    name, findings = resolve(target), findings_in(given, resolve)
    if name in findings:
        raise SoftcountError(f"{name!r} is both asked for and given.")
    return name, findings


def together(findings: Mapping[str, Any]) -> str:
    """Word the findings for a message."""
    return " together with ".join(f"{name} = {value!r}" for name, value in findings.items())
