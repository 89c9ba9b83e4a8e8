"""Answers for every row of a table. An impossible row is answered as if it were empty."""

from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats, Values
from softcount.errors import SoftcountError, counted, notice
from softcount.estimators.network import nodes
from softcount.estimators.network.answers import cells_of
from softcount.models.network.graph import CATEGORIES
from softcount.models.network.inference import Engine, rows_of
from softcount.models.network.labelled import NetworkFit
from softcount.tables.decoding import with_cells
from softcount.tables.encoding import Rows, stack
from softcount.tables.table import Table


def _announce(count: int) -> None:
    notice(
        f"The network gives probability 0 to {counted(count, 'row')}; such rows get the answer "
        "for an empty row."
    )


def _without(network: NetworkFit, engine: Engine, table: Table, node: int) -> Rows:
    graph = network.graph
    others = {name: place for name, place in table.places.items() if name != graph.names[node]}
    return nodes.encoded(table.with_places(others), graph, engine.threads)[0]


def means(network: NetworkFit, engine: Engine, table: Table, node: int) -> Floats:
    """A real node's posterior mean in each row. Its own column is no evidence."""
    graph, (group, place) = network.graph, network.graph.location(node)
    if not table.n_rows:
        return np.empty(0)
    scores, values = engine.best(_without(network, engine, table, node), [node])
    result = np.array(values[group][:, place])
    if (impossible := np.isinf(scores)).any():
        _announce(int(impossible.sum()))
        result[impossible] = engine.best(rows_of(graph.blank(1)), [node])[1][group][0, place]
    return result


def posterior(network: NetworkFit, engine: Engine, table: Table, node: int) -> Floats:
    """(rows, levels). The node's own column is no evidence."""
    graph = network.graph
    if node not in graph.categories:
        raise SoftcountError(
            f"{graph.names[node]!r} is not a category. Use query for its distribution, or impute "
            "to fill its empty cells."
        )
    rows = _without(network, engine, table, node)
    scores, result = engine.joint(rows, (node,))
    if (impossible := np.isinf(scores)).any():
        _announce(int(impossible.sum()))
        result[impossible] = engine.joint(rows_of(graph.blank(1)), (node,))[1]
    return result


def impute(
    network: NetworkFit, engine: Engine, table: Table, random: np.random.Generator | None
) -> Any:
    graph, (rows, unseen) = network.graph, nodes.encoded(table, network.graph, engine.threads)
    gaps, empty = graph.gaps(rows.values), {}
    for name in table.places:
        node = graph.places[name]
        is_text, own = graph.nodes[node].kind == "text", gaps[:, node]
        if name in unseen or is_text:  # unknown to the network, yet not empty
            own = own & (table.labels(name).codes == 0)
        if own.any() and (random or not is_text):
            empty[node] = own
    if not empty:
        return with_cells(table, {})
    incomplete = np.flatnonzero(np.any(list(empty.values()), axis=0))

    def fill(rows: Rows) -> tuple[Floats, list[Values]]:
        return engine.draw(rows, random) if random else engine.best(rows, empty)

    scores, values = fill(rows[incomplete])
    sources = np.zeros(len(rows), np.intp)
    sources[incomplete] = np.arange(len(incomplete))
    if len(impossible := incomplete[np.isinf(scores)]):
        _announce(len(impossible))
        sources[impossible] = len(values[CATEGORIES]) + np.arange(len(impossible))
        _, instead = fill(rows_of(graph.blank(len(impossible))))
        values = [stack(pair) for pair in zip(values, instead, strict=True)]
    changes = {}
    for node, own in empty.items():
        name, cells = graph.names[node], cells_of(network, values, node, sources[own])
        changes[name] = np.flatnonzero(own), _as_stored(cells, table, name)
    return with_cells(table, changes)


def _as_stored(cells: pl.Series, table: Table, name: str) -> pl.Series:
    """A file's states are text, such as 'TRUE' or '2'. The column may hold them as values."""
    if cells.dtype != pl.String:
        return cells
    stored = table.labels(name).values
    if stored.dtype == pl.Boolean:
        truths = {"true": True, "false": False, "1": True, "0": False}
        new = cells.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
    elif stored.dtype.is_numeric() and len(stored):
        new = cells.cast(pl.Int64, strict=False)
        new = cells.cast(pl.Float64, strict=False) if new.has_nulls() else new
    else:
        return cells
    return cells if new.has_nulls() else new
