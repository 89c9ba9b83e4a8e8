"""Results as plain text, and as plain data for JSON."""

import math
from typing import Any

import polars as pl

from softcount.errors import inert

MOST_LINES = 60


def text_of(frame: pl.DataFrame, most: int = MOST_LINES) -> str:
    """Lay out the first lines of a table in aligned columns, leaving out the empty columns."""
    columns = [_aligned(series) for series in frame.head(most) if series.count()]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if len(frame) > most:
        lines.append(f"… and {len(frame) - most:,} more")
    return "\n".join(lines)


def _aligned(series: pl.Series) -> list[str]:
    cells = [_escaped(series.name), *_cells(series)]
    width = max(map(len, cells))
    justify = str.rjust if series.dtype.is_numeric() else str.ljust
    return [justify(cell, width) for cell in cells]


def _cells(series: pl.Series) -> list[str]:
    if not series.dtype.is_float():
        return ["" if cell is None else _escaped(cell) for cell in series]
    magnitudes = [abs(cell) for cell in series if cell and math.isfinite(cell)]
    if max(magnitudes, default=0) > 1 and all(magnitude % 1 == 0 for magnitude in magnitudes):
        decimals = 0
    else:
        decimals = 2 if min(magnitudes, default=0) >= 10 else 4
    return [_number(cell, decimals) for cell in series]


def _number(value: float | None, decimals: int) -> str:
    if value is None:
        return ""
    if value == 0 or 1e-3 <= abs(value) < 1e12:
        return f"{value:z,.{decimals}f}"
    return f"{value:.2g}"


def _escaped(value: object) -> str:
    """Write a cell on one line, so that its control characters cannot steer a terminal."""
    return inert(str(value)[:200]).replace("\t", r"\t").replace("\n", r"\n")


def json_ready(value: Any) -> Any:
    """Turn tables into lists of records, and into null the numbers that JSON lacks."""
    if isinstance(value, pl.DataFrame):
        return json_ready(value.to_dicts())
    if isinstance(value, dict):
        return {name: json_ready(member) for name, member in value.items()}
    if isinstance(value, list):
        return [json_ready(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
