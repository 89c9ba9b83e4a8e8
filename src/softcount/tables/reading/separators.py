"""Which mark sets off the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from softcount.tables.reading.header import NUMBER

SPACES = " "  # stands for any run of spaces and tabs
SEPARATORS = "\t", ";", ",", "|"  # in order of preference, where a file allows several
SAMPLE_LINES, SAMPLE_CHARACTERS = 60, 10_000


def records(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """Split lines as spreadsheets do, into rows of any length."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(lines: Sequence[str], former: str | None) -> str:
    """Take the mark that gives the most rows one width, and of those the most numbers."""
    lines = [line[:SAMPLE_CHARACTERS] for line in lines[:SAMPLE_LINES] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {mark: _score(lines, mark) for mark in (*filter(None, [former]), *SEPARATORS)}
    best = max(scores, key=lambda mark: scores[mark])
    evenness, numbers = scores[best]
    if evenness < 0.5 or best == "\t":
        # Labels hold spaces too, so spaces must be seen to line up or to set off numbers.
        has_runs = 2 * sum(bool(re.search(r"\S  +\S", line)) for line in lines) > len(lines)
        is_quoted = any(re.search(r'" |\s"', line) for line in lines[:2])
        by_spaces = _score(lines, SPACES)
        is_even = by_spaces[0] >= (0.8 if has_runs else 1)
        gains = by_spaces[1] > numbers or (not evenness and (has_runs or is_quoted))
        if is_even and gains and (has_runs or evenness < 0.5) and len(lines) > 1:
            return SPACES
    return best if evenness else ","  # a single column has none


def _score(lines: Sequence[str], mark: str) -> tuple[float, float]:
    """Give the share of rows that have the usual width, and the share of text that is numbers."""
    rows = list(records(lines, mark))
    widths = [len(row) for row in rows]
    if max(widths, default=0) < 2:
        return 0, 0
    usual = Counter(width for width in reversed(widths) if width > 1).most_common(1)[0][0]
    count: float = widths.count(usual)
    if widths[0] == usual - 1 and (usual > 2 or lines[0].startswith('"')):
        count += 1 if mark == SPACES else 0.5  # R gives its row names no name
    if 2 * count < len(rows) and usual not in (widths[0], widths[-1]):
        return 0, 0
    numbers = sum(len(cell) + 1 for row in rows for cell in row if NUMBER.fullmatch(cell.strip()))
    return count / len(rows), numbers / sum(map(len, lines))
