"""Encoded arrays back as cells, and tables back in the user's library."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from softcount.arrays import Integers, Values
from softcount.forks import require_threads
from softcount.tables.columns import Column, Label
from softcount.tables.containers import series_of
from softcount.tables.encoding import holds_levels
from softcount.tables.table import Table
from softcount.types import Frame


def decode(column: Column, values: Values, random: np.random.Generator | None = None) -> pl.Series:
    """Turn one column's encoded values back into cells.

    A range becomes a number that is drawn from it, or without `random` its middle. An unticked
    box is drawn as a blank, as in the data, and otherwise answered by its name.
    """
    ranges = column.kind.ranges
    if ranges:
        numbers = pl.Series(ranges.numbers(values, random), nan_to_null=True)
        return numbers.cast(pl.Int64) if ranges.are_whole else numbers
    if column.is_text:
        words = np.array(column.levels, object)[values.indices].repeat(values.data.astype(np.intp))
        ends = np.cumsum(values.sum(axis=1)).astype(np.intp)
        return pl.Series(
            [" ".join(bag) or None for bag in np.split(words, ends)[:-1]], dtype=pl.String
        )
    if column.is_categorical:
        levels = (column.switch.off, column.switch.on) if column.switch else column.levels
        if random and column.kind.blank_level:
            levels = ["" if level == column.kind.blank_level else level for level in levels]
        cells = series_of([None, *levels])
        if column.is_ordered and cells.dtype == pl.String:  # so that the table tells the order
            cells = cells.cast(pl.Enum(cells[1:]))
        return cells.gather(values)
    numbers = pl.Series(values, nan_to_null=True)
    return numbers.cast(pl.Int64) if column.is_count else numbers


def given_numbers(columns: Iterable[Column], given: Table, n_rows: int) -> dict[str, pl.Series]:
    """Give back the numbers that a sample was given, of which encoded rows keep only the range.

    One given row serves for all.
    """
    result = {}
    for column in columns:
        ranges = column.kind.ranges
        if ranges and column.name in given.places and not holds_levels(given, column):
            numbers = np.resize(given.floats(column.name), n_rows)
            cells = pl.Series(numbers, nan_to_null=True)
            is_whole = ranges.are_whole and not (numbers % 1).any()
            result[column.name] = cells.cast(pl.Int64) if is_whole else cells
    return result


def in_library(frame: pl.DataFrame, library: str | None) -> Frame:
    if library == "pandas":
        import pandas

        # DataFrame.to_pandas would need pyarrow.
        table = pandas.DataFrame({series.name: series.to_numpy(writable=True) for series in frame})
        for name, dtype in frame.schema.items():
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                table[name] = table[name].dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
            elif isinstance(dtype, pl.Enum):
                levels = dtype.categories.to_list()
                table[name] = pandas.Categorical(table[name], levels, ordered=True)
        return cast(Frame, table)
    if library == "pyarrow":
        return cast(Frame, frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
    return cast(Frame, frame)


def with_cells(table: Table, changes: Mapping[str, tuple[Integers, pl.Series]]) -> Any:
    """Copy the user's table, and put in each column these cells in these rows."""
    by_place = {table.place(name): change for name, change in changes.items()}
    if table.library == "pandas":
        frame = table.frame.copy()
        for place, (rows, cells) in by_place.items():
            frame.isetitem(place, _in_pandas(frame.iloc[:, place], rows, cells))
        return frame
    if table.library is None:
        array = table.matrix.copy()
        for place, (rows, cells) in by_place.items():
            fits = array.dtype.kind == "f" and cells.dtype.is_numeric()
            array = array if fits else array.astype(object, copy=False)
            array[rows, place] = (_narrowed(cells, array.dtype) if fits else cells).to_list()
        return array
    filled = [
        _in_polars(table.frame.to_series(place), *change) for place, change in by_place.items()
    ]
    if table.library == "polars":
        return table.frame.with_columns(filled)
    arrow = nw.from_native(table.original, eager_only=True)
    arrow_fills: Any = in_library(pl.DataFrame(filled), "pyarrow")
    new = nw.from_native(arrow_fills, eager_only=True)
    return arrow.with_columns(*(new[name] for name in new.columns)).to_native()


def _narrowed(cells: pl.Series, dtype: Any) -> pl.Series:
    """Keep a narrower float from rounding numbers to 0, 1 or infinity, which a kind may refuse."""
    limits = np.finfo(dtype)
    if limits.bits >= 64 or not cells.dtype.is_float():
        return cells
    values = cells.to_numpy().clip(float(limits.min), float(limits.max))
    inside = values.clip(float(limits.tiny), 1 - float(limits.epsneg))
    return pl.Series(
        cells.name, np.where((values > 0) & (values < 1), inside, values), nan_to_null=True
    )


def _in_polars(old: pl.Series, rows: Integers, cells: pl.Series) -> pl.Series:
    """Fill the rows, and keep the column's type if the new cells fit it."""
    require_threads("Filling a table that is not pandas'")
    dtype: Any = old.dtype
    if dtype == pl.Null or (not old.count() and not isinstance(dtype, pl.Categorical | pl.Enum)):
        dtype = cells.dtype
    elif dtype.is_numeric() and not dtype.is_float() and cells.dtype.is_float():
        dtype = pl.Float64
    if cells.cast(dtype, strict=False).null_count() > cells.null_count():
        dtype = pl.Int64 if dtype.is_integer() and cells.dtype.is_integer() else pl.String
    if dtype == pl.Float32:
        cells = _narrowed(cells, np.float32)
    source = np.arange(len(old))
    source[rows] = len(old) + np.arange(len(rows))
    return pl.concat([old.cast(dtype), cells.cast(dtype).alias(old.name)]).gather(source)


def _in_pandas(old: Any, rows: Integers, cells: pl.Series) -> Any:
    """Fill the rows, and keep the column's type if the new cells fit it."""
    values = cells.to_numpy()
    if str(old.dtype) == "category":
        wanted = cells.drop_nulls().unique(maintain_order=True).to_list()
        old = old.cat.add_categories([x for x in wanted if x not in old.cat.categories])
    elif old.dtype.kind == "f" and cells.dtype.is_numeric():
        dtype = getattr(old.dtype, "numpy_dtype", old.dtype)
        values = _narrowed(cells, dtype).to_numpy().astype(dtype)
    elif old.dtype.kind in "iu" and cells.dtype.is_float():
        old = old.astype("Float64")
    new = old.copy()
    try:
        new.iloc[rows] = values
    except (TypeError, ValueError):
        new = old.astype(object)
        new.iloc[rows] = cells.to_list()
        return new.infer_objects()
    return new


def label_array(labels: Sequence[Label]) -> NDArray[Any]:
    """Make an array of numbers or truth values, or of objects for any other labels."""
    return np.array(labels, None if set(map(type, labels)) in ({int}, {bool}, {float}) else object)
