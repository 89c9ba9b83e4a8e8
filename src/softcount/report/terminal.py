"""Plain text for a terminal: safe labels, and aligned tables."""

from collections.abc import Sequence
from typing import TypeAlias

from rich.cells import cell_len, set_cell_size

PAGE_WIDTH = 100
MOST_COLUMNS = 40
MOST_LEVELS = 8

Line: TypeAlias = list[str]


def printable(value: object, most: int = 32) -> str:
    """Shorten the user's text, and escape the control characters that could steer a terminal."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
    return text if cell_len(text) <= most else set_cell_size(text, most - 1) + "…"


def _widths(lines: Sequence[Line]) -> list[int]:
    return [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]


def grid(lines: Sequence[Line], left: int) -> str:
    """Align the cells in columns, of which the first `left` are flush left."""
    widths = _widths(lines)

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return cell + space if place < left else space + cell

    return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def panels(lines: Sequence[Line], left: int) -> list[str]:
    """Cut a wide table into grids that fit the page. Each repeats the first `left` columns."""
    widths = [2 + width for width in _widths(lines)]
    per_panel = max((PAGE_WIDTH - sum(widths[:left])) // max(widths[left:]), 1)
    return [
        grid([line[:left] + line[first : first + per_panel] for line in lines], left)
        for first in range(left, len(widths), per_panel)
    ]
