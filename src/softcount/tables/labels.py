"""A column as its distinct values and a code for each row."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from softcount.arrays import Floats, Integers
from softcount.forks import is_stranded
from softcount.tables.columns import Label, as_label
from softcount.tables.containers import is_pandas, series_of

FIRST_ROWS = 2000
FEW_ROWS = 100

Coded = tuple[Integers, pl.Series]  # as `Labels`, but values may be blank or occur in no row


class Labels(NamedTuple):
    """A column as its distinct values, and per row 0 for a gap or 1 + the value's place."""

    codes: Integers
    values: pl.Series

    def plain(self) -> list[Label]:
        return [as_label(value) for value in self.values.to_list()]

    def numbers(self) -> Floats:
        """Read each distinct value as a number, or as NaN if it is none."""
        values = self.values
        if values.dtype == pl.String:
            values = _stripped(values)
        elif values.dtype.is_temporal():
            return np.full(len(values), np.nan)
        return values.cast(pl.Float64, strict=False).to_numpy()


def _stripped(texts: pl.Series) -> pl.Series:
    if is_stranded():
        return pl.Series([text.strip() for text in texts.to_list()], dtype=pl.String)
    return texts.str.strip_chars()


def labels_of(cells: Any, rows: Integers | None) -> Labels:
    """Find the distinct values and the codes of a column's cells: in these rows, or in all."""
    return _occurring(*_factorize(cells), rows, may_lack_some=is_pandas(cells))


def labels_of_texts(columns: Sequence[pl.Series], rows: Integers | None) -> list[Labels]:
    """Find the labels of several Polars columns of text, side by side."""
    return [_occurring(codes, values, rows) for codes, values in _factorize_texts(columns)]


def _occurring(
    codes: Integers, values: pl.Series, rows: Integers | None, may_lack_some: bool = False
) -> Labels:
    """Keep the values that occur and are not blank, under the narrowest codes."""
    keep = np.ones(len(values) + 1, bool)
    if rows is not None or may_lack_some:
        codes = codes if rows is None else codes[rows]
        keep = np.bincount(codes, minlength=len(keep)) > 0
    keep[0] = False
    if values.dtype == pl.String:
        keep[1:] &= (values != "").to_numpy()
    narrow = np.min_scalar_type(len(values))
    if keep[1:].all():
        return Labels(codes.astype(narrow), values)
    new_codes = np.where(keep, np.cumsum(keep), 0).astype(narrow)
    return Labels(new_codes[codes], values.filter(keep[1:]))


def _factorize(cells: Any) -> Coded:
    if is_pandas(cells):
        return _factorize_pandas(cells)
    series = series_of(cells)
    if type(series.dtype).__name__ == "Extension":
        series = series.ext.storage()
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Null):
        series = series_of(series.to_list())
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        series = series.cast(pl.String)
    if len(series) <= FEW_ROWS or is_stranded():
        return _factorize_in_python(series)
    if series.dtype.is_float():
        series = series.fill_nan(None)
    if series.dtype == pl.String:
        return _factorize_texts([series])[0]
    values = series.drop_nulls().unique(maintain_order=True)
    places = series.replace_strict(values, range(1, len(values) + 1), default=0)
    return places.cast(pl.Int32).to_numpy(), values


def _factorize_in_python(series: pl.Series) -> Coded:
    """For a few rows this is quicker than a query, and it needs none of Polars' threads."""
    cells = (series.to_physical() if series.dtype.is_temporal() else series).to_list()
    first_rows: dict[Any, int] = {}
    for row, cell in enumerate(cells):
        if cell is not None and cell == cell:  # NaN alone differs from itself
            first_rows.setdefault(cell, row)
    codes = {cell: code for code, cell in enumerate(first_rows, 1)}
    values = series.gather(np.array(list(first_rows.values()), np.int64))
    return np.array([codes.get(cell, 0) for cell in cells], np.int32), values


def _factorize_pandas(cells: Any) -> Coded:
    if str(cells.dtype) == "category":
        codes, distinct = cells.array.codes, cells.array.categories
    else:
        try:
            codes, distinct = cells.factorize()
        except (TypeError, NotImplementedError):  # lists and other cells that are not hashed
            return _factorize(series_of(cells))
    labels = distinct.tolist()
    if distinct.dtype.kind == "m":
        labels = [label.to_pytimedelta() for label in labels]
    elif distinct.dtype.kind == "M":  # Arrow's dates are Python's already
        labels = [x if type(x) is date else x.to_pydatetime(warn=False) for x in labels]
    if all(type(label) is str for label in labels):
        return codes.astype(np.intp) + 1, pl.Series(labels, dtype=pl.String)
    # Distinct objects may still say the same, as 1 and '1' do.
    merged, values = _factorize(series_of(labels))
    return np.append(merged, 0)[codes], values


def _factorize_texts(columns: Sequence[pl.Series], n_first: int = FIRST_ROWS) -> list[Coded]:
    """Code all the columns in two queries: each has a fixed cost, and runs a thread a column."""
    frame = pl.DataFrame({str(place): cells for place, cells in enumerate(columns)})
    # The first rows mostly have every label, which saves a pass.
    distinct = frame[:n_first].select(pl.all().unique(maintain_order=True).drop_nulls().implode())
    values = [imploded[0] for imploded in distinct]
    places = frame.select(
        pl.col(name)
        .cast(pl.Enum(labels), strict=False)
        .to_physical()
        .cast(pl.UInt8 if len(labels) < 255 else pl.Int32)
        .add(1)
        .fill_null(0)
        for name, labels in zip(frame.columns, values, strict=True)
    )
    result = [(codes.to_numpy(), labels) for codes, labels in zip(places, values, strict=True)]
    with_later_labels = [
        place
        for place, (codes, _) in enumerate(result)
        if np.count_nonzero(codes) < len(codes) - columns[place].null_count()
    ]
    if with_later_labels:
        again = _factorize_texts([columns[place] for place in with_later_labels], len(frame))
        for place, coded in zip(with_later_labels, again, strict=True):
            result[place] = coded
    return result
