"""The cells that a model with predictors or covariates must be given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from softcount.arrays import Flags
from softcount.errors import SoftcountError, listing, unknown
from softcount.families.product import Product
from softcount.families.roles import Roles
from softcount.models.fit import Fit
from softcount.tables.columns import Column
from softcount.tables.containers import is_dict
from softcount.tables.encoding import Rows, blank, encode, gaps_in
from softcount.tables.findings import name_for
from softcount.tables.schema import match
from softcount.tables.table import Table
from softcount.threads import SERIAL
from softcount.types import Findings


def require_given(model: Product, rows: Rows, table: Table) -> None:
    """Refuse a gap in a predictor or covariate, in a row where an observed cell rests on it."""
    designs = [(family, family.design) for family in model.families if family.design]
    if not designs:
        return
    lacking: dict[str, Flags] = {}
    observed: dict[str, Flags] = {}
    for group, values in zip(model.groups, rows.values, strict=True):
        for column, gaps in zip(group, gaps_in(values).T, strict=False):
            if not column.is_conditioned:
                observed[column.name] = ~gaps
            elif gaps.any():
                lacking[column.name] = gaps
    everything = [*observed.values()] + ([] if rows.labels is None else [rows.labels >= 0])
    for family, design in designs:
        # A response rests on its predictors, and the whole row on the covariates of its state.
        resting = [observed[column.name] for column in family.columns] or everything
        for name in [column.name for column in design.columns if column.name in lacking]:
            is_bad = lacking[name] & np.any(resting, axis=0)
            if is_bad.any():
                remedy = "".join(f", empty {column.name!r} there" for column in family.columns)
                raise _gap_error(
                    table, name, is_bad, f"Fill such cells{remedy} or drop those rows."
                )


def require_conditions(columns: Sequence[Column], target: str, findings: Findings) -> None:
    """Refuse a query that lacks a predictor or covariate on which its answer depends."""
    roles = Roles.of(columns)
    if target in roles.conditioned:
        raise SoftcountError(f"{target!r} is only conditioned on, so it has no distribution.")
    needed = list(roles.covariates)
    for response, predictors in roles.regress.items():
        if response == target or response in findings:
            needed += predictors
    absent = [name for name in dict.fromkeys(needed) if name not in findings]
    if absent:
        raise SoftcountError(f"The answer depends on {listing(absent)}. Give a value for each.")


def rows_to_draw(fit: Fit, given: Any, n: int | None) -> Rows:
    """Encode rows that hold the predictors and covariates, and nothing else.

    One row in `given` serves for all `n`. Without `n` there is one row, or one for each given.
    """
    conditioned = [column for column in fit.columns if column.is_conditioned]
    if not conditioned:
        if given is not None:
            raise SoftcountError("given is for predictors and covariates, and this model has none.")
        n = 1 if n is None else n
        return Rows(tuple(blank(group, n) for group in fit.groups), np.broadcast_to(1.0, n))
    if given is None:
        raise SoftcountError(
            f"This model is conditioned on {listing(column.name for column in conditioned)}, and "
            "cannot draw those values. Pass them in given=, as a table or a dict."
        )
    table = _given_table(fit, conditioned, given)
    n = table.n_rows if n is None else n
    if table.n_rows not in (1, n):
        raise SoftcountError(f"given has {table.n_rows:,} rows, but {n:,} are to be drawn.")
    values = []
    for group in fit.groups:
        if not group or not group[0].is_conditioned:
            values.append(blank(group, n))
            continue
        (cells,), _ = encode(table, [group], SERIAL)
        for column, gaps in zip(group, gaps_in(cells).T, strict=True):
            if gaps.any():
                raise _gap_error(table, column.name, gaps, "Give it a known value in every row.")
        values.append(np.broadcast_to(cells, (n, len(group))))
    return Rows(tuple(values), np.broadcast_to(1.0, n))


def _given_table(fit: Fit, conditioned: Sequence[Column], given: Any) -> Table:
    """Read `given`. A table may have other columns too; in a dict they are a misunderstanding."""
    names = [column.name for column in conditioned]
    if is_dict(given):
        by_name = {name_for(key, fit.named): cells for key, cells in given.items()}
        strangers = [name for name in by_name if name not in names]
        if strangers:
            raise unknown("predictor or covariate", strangers[0], names)
        n_rows = max((len(cells) for cells in by_name.values() if np.ndim(cells)), default=1)
        given = {
            name: cells if np.ndim(cells) else [cells] * n_rows for name, cells in by_name.items()
        }
    table = Table(given)
    if table.library is None:
        has_all_columns = table.width == len(fit.columns)
        return match(table, fit.columns if has_all_columns else conditioned, fit.named, "given")
    absent = [name for name in names if name not in table.places]
    if absent:
        raise SoftcountError(f"given also needs {listing(absent)}.")
    return table


def _gap_error(table: Table, name: str, is_bad: Flags, remedy: str) -> SoftcountError:
    labels, row, n_others = table.labels(name), int(is_bad.argmax()), is_bad.sum() - 1
    code = int(labels.codes[row])
    fault = f"has the unknown level {listing([labels.values[code - 1]])}" if code else "is empty"
    others = f", and lacks a value in {n_others:,} more" if n_others else ""
    return SoftcountError(
        f"Column {name!r} {fault} in {table.row_name(row)}{others}. A predictor or covariate has "
        f"no model by which to marginalise a gap. {remedy}"
    )
