"""A graph is specified by hand as "a -> b, c; b -> d", as a list of arcs, or as a table."""

import itertools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from softcount.errors import SoftcountError, listing
from softcount.tables.table import Table

Parents = dict[str, list[str]]  # every node, in order of appearance
HEADERS = ("from", "to"), ("parent", "child"), ("source", "target")

# A name in quotation marks, a mark, a comment, or a plain name up to the next of those.
TOKEN = re.compile(r'"([^"\n]+)"|(->|[,;\n])|#.*|((?:(?!->|(?<=\s)#)[^,;\n"])+)|(")')


def parse(text: str) -> Parents:
    """Statements end at ';' or a line's end. Each is groups of names with '->' between them."""
    items: list[str | tuple[str, str]] = []
    groups: list[list[str]] = [[]]
    wants_name = True
    for found in TOKEN.finditer(text + "\n"):
        quoted, mark, plain, stray = found.groups()
        plain = (plain or "").strip()
        is_empty = groups == [[]] and mark in (";", "\n")
        if stray or "<-" in plain or (mark and wants_name and not is_empty):
            _refuse(text, found.start())
        name = quoted or plain
        if name:
            if not wants_name:
                _refuse(text, found.start())
            groups[-1].append(name)
            items.append(name)
        elif mark == "->":
            groups.append([])
        elif mark in (";", "\n"):
            for parents, children in itertools.pairwise(groups):
                items.extend(itertools.product(parents, children))
            groups = [[]]
        wants_name = bool(mark) or (wants_name and not name)
    return from_list(items, str)


def read(path: Path) -> Parents:
    try:
        parents = parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise SoftcountError(
            f"Cannot read the structure in {path}, which must be UTF-8 text: {error}."
        ) from error
    if not any(parents.values()):  # lines of "parent,child" would pass for lone nodes
        raise SoftcountError(f"{path} has no arc. Write each as 'a -> b'.")
    return parents


def from_table(table: Table, name: Callable[[Any], str]) -> Parents:
    """Read an arc from each row. The header must say which way it points."""
    columns = {column.strip().casefold(): column for column in table.places}
    header = next((pair for pair in HEADERS if columns.keys() >= set(pair)), None)
    if header is None:
        raise SoftcountError(
            f"A table of arcs needs the columns 'from' and 'to', but has {listing(table.places)}."
        )
    ends = [table.labels(columns[word]) for word in header]
    is_whole = (ends[0].codes > 0) & (ends[1].codes > 0)
    if not is_whole.all():
        raise SoftcountError(f"The arc in {table.row_name(is_whole.argmin())} lacks an end.")
    names = []
    for end in ends:
        labels = end.plain()
        names.append([labels[code - 1] for code in end.codes])
    return from_list(zip(*names, strict=True), name)


def _refuse(text: str, position: int) -> None:
    line = text.count("\n", 0, position)
    excerpt = (text + "\n").split("\n")[line].strip()[:80]
    raise SoftcountError(
        f"Cannot read line {line + 1} of the structure, {excerpt!r}. Write arcs as 'a -> b, c; "
        "b -> d', and put a name that holds such marks in double quotation marks."
    )


def from_list(items: Iterable[Any], name: Callable[[Any], str]) -> Parents:
    """Each item is a (parent, child) pair, or a node by itself."""
    parents: Parents = {}
    for item in items:
        ends = list(map(name, item if isinstance(item, list | tuple) else [item]))
        if isinstance(item, list | tuple) and len(ends) != 2:
            raise SoftcountError(f"An arc is a pair of parent and child, not {item!r}.")
        for end in ends:
            parents.setdefault(end, [])
        if len(ends) == 2 and ends[0] not in parents[ends[1]]:
            parents[ends[1]].append(ends[0])
    return parents


def arcs_of(parents: Parents) -> list[tuple[str, str]]:
    return [(parent, child) for child in parents for parent in parents[child]]


def to_list(parents: Parents) -> list[str | tuple[str, str]]:
    """Return the list from which `from_list` makes these parents, in the same order."""
    return [*parents, *arcs_of(parents)]
