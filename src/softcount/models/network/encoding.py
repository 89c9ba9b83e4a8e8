"""Tables and findings are encoded for a network, in which a node may have no column."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from softcount.arrays import Integers
from softcount.errors import SoftcountError, listing, notice, unknown
from softcount.models.network.graph import CATEGORIES, Graph, unweighted_rows
from softcount.tables.columns import Column, as_label, used
from softcount.tables.encoding import Rows, Unseen, encode
from softcount.tables.findings import QueryRow
from softcount.tables.inputs import Inputs
from softcount.tables.schema import match
from softcount.tables.table import Table
from softcount.threads import SERIAL, Threads


def dense(table: Table) -> Table:
    if table.is_sparse:
        raise SoftcountError("A network takes a dense table, not a sparse matrix.")
    return table


def node_columns(table: Table, graph: Graph, columns: Sequence[Column], named: bool) -> Table:
    """Keep the table's columns that are nodes. A misspelt one must not pass for a missing node."""
    table = dense(table).named_like(column.name for column in columns)
    if table.library is None or not named:
        table = match(table, columns, named, "BayesNet")
    nodes = [column.name for column in used(columns)]
    absent = {name.casefold(): name for name in nodes if name not in table.places}
    expected = {*graph.names, *(column.name for column in columns)}
    strangers = [name for name in table.places if name not in expected] if absent else []
    for name in strangers:
        near = difflib.get_close_matches(name.strip().casefold(), absent, 1, 0.85)
        if near:
            raise SoftcountError(
                f"There is no node {name!r}. Did you mean {absent[near[0]]!r}? If not, drop the "
                "column, or add the node's with empty cells."
            )
    if len(absent) == len(nodes) and table.places and not table.places.keys() & expected:
        raise SoftcountError(f"The table has none of the nodes {listing(nodes)}.")
    if strangers:
        notice(
            f"The nodes {listing(absent.values())} have no column, and count as empty. The columns "
            f"{listing(strangers)} are not nodes."
        )
    return table.with_places({name: table.places[name] for name in nodes if name in table.places})


def encode_nodes(graph: Graph, inputs: Inputs, threads: Threads) -> tuple[Rows, Unseen]:
    """Encode the nodes that have columns. Any labels are the states of the one hidden node."""
    present = inputs.table.places.keys() - graph.named(graph.hidden)
    groups = [[column for column in group if column.name in present] for group in graph.groups]
    encoded, unseen = encode(inputs.table, groups, threads)
    values = graph.blank(inputs.table.n_rows)
    for at, (columns, cells) in enumerate(zip(groups, encoded, strict=True)):
        if columns and len(columns) == len(graph.groups[at]):
            values[at] = cells
        elif columns:
            places = [graph.location(graph.places[column.name])[1] for column in columns]
            values[at][:, places] = cells
    if inputs.labels is not None:
        _add_labels(graph, inputs, values[CATEGORIES])
    return Rows(tuple(values), inputs.weights), unseen


def _add_labels(graph: Graph, inputs: Inputs, codes: Integers) -> None:
    if len(graph.hidden) != 1:
        raise SoftcountError(
            "labels are for a network with one hidden node. Put other known values in the "
            "node's own column, with gaps."
        )
    (node,) = graph.hidden
    labels, strangers = inputs.label_codes(graph.nodes[node].levels)
    if strangers or labels is None:
        raise SoftcountError(
            f"The labels {listing(sorted(strangers, key=str))} are not states of "
            f"{graph.names[node]!r}. List its states in hidden=."
        )
    codes[:, node] = labels + 1


def encode_findings(graph: Graph, findings: Mapping[int, Any]) -> Rows:
    """Encode findings by node as one row. An unknown level is an error, not a gap."""
    values = graph.blank(1)
    for node, value in findings.items():
        column, (group, place) = graph.nodes[node], graph.location(node)
        if group == CATEGORIES:
            level = column.index.find(as_label(value))
            if level < 0:
                raise unknown(f"level of {column.name!r} called", value, column.levels)
            values[group][0, place] = level + 1
            continue
        (cell,), _ = encode(QueryRow({column.name: [value]}), [[column]], SERIAL)
        if column.is_text:
            values[group] = cell
        else:
            values[group][0, place] = cell[0, 0]
    return unweighted_rows(values)


def as_stored(cells: pl.Series, table: Table, name: str) -> pl.Series:
    """A file's states are text, such as 'TRUE' or '2', which a column may hold as values."""
    if cells.dtype != pl.String:
        return cells
    stored = table.labels(name).values
    if stored.dtype == pl.Boolean:
        truths = {"true": True, "false": False, "1": True, "0": False}
        lower = cells.str.to_lowercase()
        parsed = lower.replace_strict(truths, default=None, return_dtype=pl.Boolean)
    elif stored.dtype.is_numeric() and len(stored):
        parsed = cells.cast(pl.Int64, strict=False)
        if parsed.has_nulls():
            parsed = cells.cast(pl.Float64, strict=False)
    else:
        return cells
    return cells if parsed.has_nulls() else parsed
