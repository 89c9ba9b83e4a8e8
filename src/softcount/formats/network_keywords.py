"""A network's tables written by hand, as `from_parameters` and `fixed` take them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing, unknown
from softcount.families.entries import Entry
from softcount.formats.arrows import Parents
from softcount.formats.keywords import as_numbers
from softcount.models.network.graph import Graph
from softcount.tables.columns import Column, Label, as_label

# Each keyword's part, and the kind of node that it is for.
KEYWORDS = {
    "probabilities": ("probability", "category"),
    "intercepts": ("intercept", "real"),
    "coefficients": ("coefficient", "real"),
    "variances": ("variance", "real"),
    "rates": ("rate", "count"),
}


def _by_node(given: Mapping[str, Any]) -> list[tuple[str, str, str, Any]]:
    """(part, kind, node, its numbers)."""
    for keyword, tables in given.items():
        if keyword not in KEYWORDS:
            raise unknown("kind of parameter called", keyword, KEYWORDS)
        if not isinstance(tables, Mapping):
            raise SoftcountError(f"{keyword} must be a dict from node to its numbers.")
    return [(*KEYWORDS[key], str(name), own) for key in given for name, own in given[key].items()]


def nodes_of(
    given: Mapping[str, Any],
    parents: Parents,
    states: Mapping[str, Sequence[Label]],
    tied: Sequence[Sequence[str]],
) -> list[Column]:
    """The nodes' kinds and levels. Levels that are named nowhere are 0, 1, 2…"""
    columns = {}
    for _, kind, name, table in _by_node(given):
        if parents and name not in parents:
            raise unknown("node", name, parents)
        levels: Sequence[Label] = ()
        if kind == "category":
            rows = [table]
            if parents.get(name) and isinstance(table, Mapping):
                rows = list(table.values()) or [[]]
            named = [as_label(x) for row in rows if isinstance(row, Mapping) for x in row]
            levels = states.get(name) or tuple(dict.fromkeys(named))
            levels = levels or tuple(
                range(np.atleast_1d(as_numbers(rows[0], repr(name))).shape[-1])
            )
        columns[name] = Column(name, kind, levels)
        if kind == "category" and not levels:
            raise SoftcountError(f"The table of {name!r} is empty.")
    for group in tied:  # one member's table serves them all
        if written := [columns[name] for name in group if name in columns]:
            columns |= {n: replace(written[0], name=n) for n in group if n not in columns}
    if absent := [name for name in parents if name not in columns]:
        raise SoftcountError(f"The nodes {listing(absent)} have no parameters.")
    return [columns[name] for name in parents or columns]


def _find(column: Column, label: Any) -> int:
    if (place := column.index.find(as_label(label))) < 0:
        raise unknown(f"level of {column.name!r} called", label, column.levels)
    return place


def _by_setting(
    graph: Graph, node: int, table: Any, width: int, row: Callable[[Any], Any]
) -> Floats:
    """(settings, width), from an array, or from a dict by the setting of the category parents."""
    switches, what = graph.discrete_parents(node), f"The parameters of {graph.names[node]!r}"
    result = np.full((graph.n_settings(node), width), np.nan)
    if not isinstance(table, Mapping):
        array = as_numbers(table, what)
        shapes = (*(graph.sizes[own] for own in switches), width), result.shape
        if array.ndim and array.squeeze().shape not in [
            tuple(n for n in s if n > 1) for s in shapes
        ]:
            raise SoftcountError(
                f"{what} have shape {array.shape}, not {shapes[0]}: an axis for each of the "
                f"parents {listing(graph.named(switches))}, then the node's own."
            )
        result.ravel()[:] = array.ravel()
        return result
    for key, own in table.items() if switches else [((), table)]:
        labels = key if isinstance(key, tuple) else (key,)
        numbers = as_numbers(row(own), what).ravel()
        if len(labels) != len(switches) or len(numbers) != width:
            raise SoftcountError(
                f"{what} need a level for each of {listing(graph.named(switches))} as a key, and "
                f"{width} numbers as its value; see {key!r}."
            )
        strides = graph.strides(switches)
        steps = zip(switches, labels, strict=True)
        result[sum(_find(graph.nodes[at], x) * strides[at] for at, x in steps)] = numbers
    return result


def from_keywords(given: Mapping[str, Any], graph: Graph, complete: bool = False) -> list[Entry]:
    """Entries, NaN where a dict leaves a setting out. If `complete`, intercepts default to 0."""
    entries = []
    for part, kind, name, table in _by_node(given):
        if name not in graph.places:
            raise unknown("node", name, graph.places)
        if (column := graph.nodes[node := graph.places[name]]).kind != kind:
            raise SoftcountError(f"{name!r} is of kind {column.kind!r}, so it has no {part}.")

        def row(own: Any, column: Column = column) -> Any:
            if not isinstance(own, Mapping):
                return own
            by_place = {_find(column, level): chance for level, chance in own.items()}
            return [by_place.get(place, 0.0) for place in range(len(column.levels))]

        if part != "coefficient":
            values = _by_setting(graph, node, table, len(column.levels) or 1, row)
            entries.append(Entry(part, name, column.levels or None, values))
            continue
        names = graph.named(graph.reals_of(node)[:-1])
        if not isinstance(table, Mapping) or set(map(str, table)) != set(names):
            raise SoftcountError(
                f"The coefficients of {name!r} must be a dict by its real parents: "
                f"{listing(names) or 'it has none'}."
            )
        if names:
            values = np.hstack([_by_setting(graph, node, own, 1, row) for own in table.values()])
            entries.append(Entry(part, name, tuple(map(str, table)), values))
    has_one = {
        graph.representatives[graph.places[str(e.column)]] for e in entries if e.part == "intercept"
    }
    for node in graph.reals if complete else ():
        if graph.representatives[node] not in has_one:
            entries.append(
                Entry("intercept", graph.names[node], None, np.zeros((graph.n_settings(node), 1)))
            )
    return entries
