"""Finding the row that names the columns, among the first rows of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from softcount.errors import SoftcountError, counted, listing
from softcount.tables.columns import check_width
from softcount.tables.reading.forms import BLANKS, tidy_name
from softcount.tables.reading.options import MARKERS

Row = Sequence[str]

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 40
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Header(NamedTuple):
    row: int  # counting from 1; 0 if the file has none
    names: tuple[str, ...]  # one for each cell of a row
    unnamed: frozenset[str]  # the names that the file did not give
    remarks: tuple[str, ...]


def find_header(sample: Sequence[Row], given: int | None, where: str) -> Header:
    check_width(max(map(len, sample), default=0), where)
    rows = [[cell.strip(BLANKS) for cell in row] for row in sample]
    if not any(map(any, rows)):
        raise SoftcountError(f"There is no table in {where}: it is empty.")
    if given == 0:
        names = tuple(f"x{place}" for place in range(len(next(filter(any, rows)))))
        return Header(0, names, frozenset(names), ())
    number = given or 1 + _below_titles(rows)
    if number > len(rows) or not any(rows[number - 1]):
        raise SoftcountError(f"Row {number} of {where} is empty, so it cannot be the --header.")
    cells = rows[number - 1]
    body = list(filter(any, rows[number:]))
    width = _width(cells, body)
    cells = [*map(tidy_name, cells), *[""] * width][:width]
    _require_distinct(cells, body, f"Row {number} of {where}")
    remarks = []
    titles = list(filter(any, rows[: number - 1]))
    if not given and titles:
        remarks.append(
            f"The names in {where} are taken from row {number}, below "
            f"{counted(len(titles), 'row')} of titles, starting "
            f"{listing([next(filter(None, titles[0]))])}. If that is wrong, give --header ROW."
        )
    if not given and _looks_like_data(cells, body):
        remarks.append(
            f"Row {number} of {where} looks like data, but is taken as the columns' names. If it "
            f"is data, give --header 0; if not, --header {number}."
        )
    # As with pandas' index, the first column may go without a name.
    others = (name or f"Unnamed: {place}" for place, name in enumerate(cells[1:], 1))
    names = (cells[0], *others)
    _require_distinct(names, (), f"Row {number} of {where}")
    return Header(number, names, frozenset(names) - set(filter(None, cells)), tuple(remarks))


def _below_titles(rows: Sequence[Row]) -> int:
    """A title fills few of the table's cells, or fewer and is set off as a comment or by a gap."""
    filled = [sum(map(bool, row)) for row in rows[:MOST_TITLE_ROWS]]
    first = next(place for place, row in enumerate(rows) if any(row))
    widest = max(filled)
    for place in range(first, len(filled)):
        row, count = rows[place], filled[place]
        is_set_off = count and (row[0].startswith("#") or filled[place + 1 : place + 2] == [0])
        lacks_index = count and count == widest - 1 == len(row) - 1 and not row[0]
        if is_set_off and _starts_with_names(rows[place + 1 :]):
            continue
        if lacks_index or count == widest or (2 * count > widest and not is_set_off):
            numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
            is_data = 2 * numbers >= count or _looks_like_data(row, rows[place + 1 :])
            has_years = filled[first] == 1 and count > 2 and not NUMBER.fullmatch(row[0])
            return first if is_data and not has_years else place
    return first


def _starts_with_names(rows: Sequence[Row]) -> bool:
    """Whether the first filled row has words above all the columns of numbers."""
    names, *body = [*filter(any, rows)] or [[]]
    heads = [name for place, name in enumerate(names) if _are_numbers(_column(body, place))]
    return bool(heads) and all(name and not _is_number_or_gap(name) for name in heads)


def _column(body: Sequence[Row], place: int) -> list[str]:
    return [row[place] for row in body[:50] if place < len(row) and row[place]]


def _are_numbers(cells: Row) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_number_or_gap(cell: str) -> bool:
    return cell in MARKERS or bool(NUMBER.fullmatch(cell))


def _width(names: Row, body: Sequence[Row]) -> int:
    """The header or the rows, or both, may end in separators."""
    named = max(place for place, name in enumerate(names) if name) + 1
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else named
    is_spare = not any(any(row[len(names) :]) for row in body)
    return usual if usual >= named and is_spare else len(names)


def _require_distinct(names: Row, body: Sequence[Row], where: str) -> None:
    filled = {place for row in body for place, cell in enumerate(row) if cell}
    counts = Counter(name for place, name in enumerate(names) if name or place in filled)
    repeated = [name for name, count in counts.items() if count > 1]
    if repeated:
        fault = "leaves several unnamed" if "" in repeated else f"repeats {listing(repeated)}"
        raise SoftcountError(
            f"{where} must name each column once, but {fault}. Correct the names, give their "
            "row with --header ROW, or give --header 0 if there are none."
        )


def _looks_like_data(names: Row, body: Sequence[Row]) -> bool:
    """Numbers head all the columns of numbers, or else most names recur in their own columns."""
    texts = [str(place) for place in range(len(names) + 1)]
    if [name for name in names if name] in (texts[:-1], texts[1:], texts[:-2]):
        return False  # pandas numbers the columns of an array
    over_numbers = []
    recurring = 0
    for place, name in enumerate(names):
        cells = _column(body, place)
        is_recurring = name in cells
        recurring += is_recurring
        if name and _are_numbers(cells):
            over_numbers.append(is_recurring or _is_number_or_gap(name))
    return all(over_numbers) if over_numbers else 2 * recurring >= len(names)
