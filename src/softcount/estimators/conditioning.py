"""`regress` and `covariates`: the arguments, and the cells that such a model must be given."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Flags, Values
from softcount.errors import SoftcountError, listing, unknown
from softcount.estimators.findings import name_for
from softcount.families.columns import named_kinds
from softcount.families.roles import Conditioned, Roles
from softcount.learning import settings
from softcount.models.fit import StateFit
from softcount.models.states import StateModel
from softcount.tables.columns import NUMBER
from softcount.tables.containers import is_dict
from softcount.tables.encoding import Rows, blank, encode, gaps_in
from softcount.tables.schema import match
from softcount.tables.table import Table
from softcount.threads import SERIAL


def roles_from(regress: Any, covariates: Any, known: Collection[str]) -> Roles:
    """The arguments, checked against the `known` columns. In an array, 2 stands for 'x2'."""

    def resolve(key: Any) -> str:
        is_place = isinstance(key, int | np.integer) and str(key) not in known
        if (name := f"x{key}" if is_place else str(key)) not in known:
            raise unknown("column", key, known)
        return name

    def names(given: Any) -> list[str]:
        keys = given if np.iterable(given) and not isinstance(given, str) else [given]
        return list(dict.fromkeys(map(resolve, keys)))

    if not isinstance(regress := {} if regress is None else regress, Mapping):
        raise SoftcountError(
            f"regress must be a dict such as {{'y': ['x1', 'x2']}}, not {regress!r}."
        )
    lines = {resolve(response): names(own) for response, own in regress.items()}
    if bare := [response for response, own in lines.items() if not own]:
        raise SoftcountError(f"regress gives {listing(bare)} no predictor. Name one or more.")
    return Roles(lines, [] if covariates is None else names(covariates))


def kinds_for(roles: Roles, table: Table, kinds: Any) -> Any:
    """Numbers in a regression are real, however few, unless `kinds` names their column."""
    if not roles.names:
        return kinds
    if table.is_sparse:
        raise SoftcountError("regress and covariates need a table, not a sparse matrix.")
    if kinds is not None and not isinstance(kinds, Mapping):
        kinds = {name: kinds for name in table.places if name not in roles.names}
    named = named_kinds(table, kinds)
    numbers = [n for n in roles.names if n not in named and _holds_numbers(table, n)]
    numbers += [name for name in roles.conditioned if named.get(name) == "count"]
    return named | dict.fromkeys(numbers, "real")


def _holds_numbers(table: Table, name: str) -> bool:
    if table.is_categorical(name) or table.is_numeric(name):
        return not table.is_categorical(name)
    values = table.labels(name).values
    if values.dtype != pl.String:
        return values.dtype.is_numeric()
    is_parsed = not np.isnan(table.labels(name).numbers()).any()
    return is_parsed and all(NUMBER.fullmatch(text.strip()) for text in values)


def require_given(model: StateModel, rows: Rows, table: Table) -> None:
    """Refuse a gap in a predictor or covariate, in a row that shows something that rests on it."""
    if not (readers := [(f, f.design) for f in model.families if f.design]):
        return
    lacking: dict[str, Flags] = {}
    shown: dict[str, Flags] = {}
    for group, values in zip(model.groups, rows.values, strict=True):
        for column, gaps in zip(group, gaps_in(values).T, strict=False):
            if not isinstance(column, Conditioned):
                shown[column.name] = ~gaps
            elif gaps.any():
                lacking[column.name] = gaps
    labelled = [] if rows.labels is None else [rows.labels >= 0]
    for family, design in readers:
        for name in [column.name for column in design.columns if column.name in lacking]:
            resting = [shown[c.name] for c in family.columns] or [*shown.values(), *labelled]
            if (bad := lacking[name] & np.any(resting, axis=0)).any():
                remedy = "".join(f", empty {c.name!r} there" for c in family.columns)
                raise _gap(table, name, bad, f"Fill such cells{remedy} or drop those rows.")


def _gap(table: Table, name: str, bad: Flags, remedy: str) -> SoftcountError:
    labels, row = table.labels(name), int(bad.argmax())
    code = int(labels.codes[row])
    fault = f"has the unknown level {listing([labels.values[code - 1]])}" if code else "is empty"
    more = f", and lacks a value in {bad.sum() - 1:,} more" * bool(bad.sum() > 1)
    return SoftcountError(
        f"Column {name!r} {fault} in {table.row_name(row)}{more}. A predictor or covariate has no "
        f"model by which to marginalise a gap. {remedy}"
    )


def rows_to_draw(fitted: StateFit, given: Any, n: int | None) -> Rows:
    """Encoded rows that show what is given and nothing else. A single one serves for all `n`."""
    n = None if n is None else settings.whole("n", n, 0)
    groups, columns = fitted.model.groups, [c for c in fitted.columns if isinstance(c, Conditioned)]
    names = [column.name for column in columns]
    if (given is None) == bool(names):
        raise SoftcountError(
            f"This model is conditioned on {listing(names)}, and cannot draw those values. Pass "
            "them in given=, as a table or a dict."
            if names
            else "given is for predictors and covariates, and this model has none."
        )
    values: list[Values] = [blank(group, 1 if n is None else n) for group in groups]
    if names:
        table = _table(fitted, columns, given)
        n = table.n_rows if n is None else n
        if table.n_rows not in (1, n):
            raise SoftcountError(f"given has {table.n_rows:,} rows, but {n:,} are to be drawn.")
        wanted = [group if group and group[0].name in names else () for group in groups]
        found, _ = encode(table, wanted, SERIAL)
        for place, (group, own) in enumerate(zip(wanted, found, strict=True)):
            for column, gaps in zip(group, gaps_in(own).T, strict=True):
                if gaps.any():
                    raise _gap(table, column.name, gaps, "Give it a known value in every row.")
            values[place] = (
                np.broadcast_to(own, (n, len(group))) if group else blank(groups[place], n)
            )
    return Rows(tuple(values), np.broadcast_to(1.0, values[0].shape[0]))


def _table(fitted: StateFit, columns: Sequence[Conditioned], given: Any) -> Table:
    """A table may have other columns too. In a dict they would be a misunderstanding."""
    names = [column.name for column in columns]
    if is_dict(given):
        cells = {name_for(key, fitted.named): value for key, value in given.items()}
        for name in cells.keys() - names:
            raise unknown("predictor or covariate", name, names)
        size = max((len(x) for x in cells.values() if np.ndim(x)), default=1)
        given = {name: x if np.ndim(x) else [x] * size for name, x in cells.items()}
    table = Table(given)
    if table.library is None:
        is_whole = table.width == len(fitted.columns)
        return match(table, fitted.columns if is_whole else columns, fitted.named, "given")
    if absent := [name for name in names if name not in table.places]:
        raise SoftcountError(f"given also needs {listing(absent)}.")
    return table
