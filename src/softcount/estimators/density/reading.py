"""A table as the single array of numbers that a density model works on, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing, notice
from softcount.estimators.findings import column_for
from softcount.estimators.inputs import Inputs
from softcount.families.columns import describe, named_kinds
from softcount.models.density.points import Points, total_weight
from softcount.tables.columns import LARGEST, Column, used
from softcount.tables.decoding import decode
from softcount.tables.encoding import Unseen, encode
from softcount.tables.table import Table
from softcount.threads import Threads


def dense(X: Any, sample_weight: Any = None) -> Inputs:
    if (table := Table(X)).is_sparse:
        raise SoftcountError("A density model takes no sparse matrix. Make it dense: X.toarray().")
    if sample_weight is None:  # even a look at a million weights of 1 would show in a grid's time
        return Inputs(table, np.broadcast_to(1.0, table.n_rows), None, None)
    return Inputs.of(table, None, sample_weight)


def columns_for(
    inputs: Inputs, kinds: Any, allowed: Sequence[str], owner: str
) -> tuple[Column, ...]:
    """Whole numbers are real here. A column of a kind that the model lacks is ignored."""
    table = inputs.table
    named = named_kinds(table, kinds, lenient=True)
    if odd := [name for name, kind in named.items() if kind not in (*allowed, "ignore")]:
        raise SoftcountError(
            f"{owner} takes the kinds {listing([*allowed, 'ignore'])}. Give {listing(odd)} one."
        )
    columns, left = [], []
    for column in describe(table, kinds, None, total_weight(inputs.weights)):
        name, levels = column.name, column.levels
        is_guess = column.kind == "category" and name not in named
        if is_guess and {type(x) for x in levels} <= {int} and not table.is_categorical(name):
            column = Column(name, "real", constant=len(levels) == 1)
        elif column.kind not in (*allowed, "ignore"):
            column = Column(name, "ignore", reason="it holds no numbers")
            left.append(name)
        columns.append(column)
    if not used(columns):
        raise SoftcountError(f"{owner} needs numbers, and there are none in {listing(left)}.")
    if left:
        notice(f"Ignored {listing(left)}, as {owner} takes only {' and '.join(allowed)} columns.")
    return table.with_markers(columns)


def cells_of(table: Table, columns: Sequence[Column], threads: Threads) -> tuple[Floats, Unseen]:
    """As `Points` holds them. The result may be the user's own array."""
    is_real = np.array([column.kind == "real" for column in columns])
    groups = [[c for c in columns if c.kind == kind] for kind in ("real", "category")]
    if not groups[1]:
        (numbers,), unseen = encode(table, groups[:1], threads)
        return numbers, unseen
    (numbers, codes), unseen = encode(table, groups, threads)
    values = np.empty((table.n_rows, len(columns)))
    values[:, is_real], values[:, ~is_real] = numbers, np.where(codes > 0, codes, np.nan)
    return values, unseen


def points_of(table: Table, weights: Floats, columns: Sequence[Column], threads: Threads) -> Points:
    if not any(column.levels for column in columns):
        whole = table.numbers([column.name for column in columns]).whole
        if whole is not None:  # the extent, which a grid needs too, stands in for encoding's check
            points = Points.of(columns, whole, weights, threads)
            if not (abs(np.array(points.extent[:2])) > LARGEST).any():
                return points
    return Points.of(columns, cells_of(table, columns, threads)[0], weights, threads)


def decoded(column: Column, cells: Floats) -> pl.Series:
    return decode(column, np.nan_to_num(cells).astype(np.intp) if column.levels else cells)


def frame_of(columns: Sequence[Column], values: Floats) -> pl.DataFrame:
    return pl.DataFrame({c.name: decoded(c, own) for c, own in zip(columns, values.T, strict=True)})


def joined(old: Points, new: Points) -> Points:
    """Both sets of rows, under the new columns, which have all the old levels."""
    values = np.vstack([old.values, new.values])
    for before, after, cells in zip(
        old.columns, new.columns, values[: len(old.values)].T, strict=True
    ):
        if before.levels:
            codes = np.array([np.nan, *(after.index.find(level) + 1 for level in before.levels)])
            cells[:] = codes[np.nan_to_num(cells).astype(np.intp)]
    return Points.of(new.columns, values, np.concatenate([old.weights, new.weights]))


def place_of(key: Any, columns: Sequence[Column], named: bool, kind: str | None = None) -> int:
    """Where a column lies among those in use. An array's columns also go by number."""
    name = column_for(key, columns, named)
    place, found = next(own for own in enumerate(used(columns)) if own[1].name == name)
    if kind and found.kind != kind:
        raise SoftcountError(f"This needs a {kind} column, and {name!r} is a {found.kind}.")
    return place
