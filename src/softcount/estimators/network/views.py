"""A network for people to read: one node's table, and the summary."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from softcount.arrays import Floats
from softcount.errors import counted, listing
from softcount.estimators.summary import (
    MOST_COLUMNS,
    MOST_LEVELS,
    Summary,
    data_account,
    grid,
    printable,
    scores_line,
)
from softcount.models.network.labelled import (
    NetworkFit,
    node_entries,
    setting_weights,
    unseen_settings,
)
from softcount.tables.containers import series_of

MOST_SETTINGS = 12


def _numbers(network: NetworkFit, node: int) -> list[tuple[str, Floats]]:
    """A numeric node's parameters, each with a value per setting."""
    return [
        (f"{entry.part}_{entry.levels[at]}" if entry.levels else entry.part, values)
        for entry in node_entries(network.model, node)
        for at, values in enumerate(entry.values.T)
    ]


def table(network: NetworkFit, node: int) -> pl.DataFrame:
    graph, column = network.graph, network.graph.nodes[node]
    axes = [*graph.discrete_parents(node), *[node] * bool(column.levels)]
    strides, lines = graph.strides(axes), np.arange(graph.size_of(axes))
    cells = {
        graph.names[own]: series_of(graph.nodes[own].levels).gather(
            lines // strides[own] % graph.sizes[own]
        )
        for own in axes
    }
    if column.levels:
        results = [("probability", node_entries(network.model, node)[0].values.ravel())]
    else:
        results = _numbers(network, node)
    if (weights := setting_weights(network, node)) is not None:
        results.append(("rows", weights.repeat(len(column.levels) or 1)))
    for name, values in results:
        while name in cells:
            name += "_"
        cells[name] = pl.Series(values)
    return pl.DataFrame(cells)


def summarize(network: NetworkFit) -> Summary:
    graph = network.graph
    tables = [_table(network, node) for node in graph.listed[:MOST_COLUMNS]]
    if (rest := len(graph.nodes) - len(tables)) > 0:
        tables.append(f"… and {counted(rest, 'more node')}; see the parameters.")
    return Summary("\n\n".join([data_account(network), "\n".join(_fit(network)), *tables]))


def _fit(network: NetworkFit) -> Iterator[str]:
    graph, record = network.graph, network.record
    sizes = (len(graph.nodes), "node"), (sum(map(len, graph.parents)), "arc")
    yield (
        f"Network of {' and '.join(counted(*own) for own in sizes)}, "
        f"{counted(network.model.n_parameters(), 'free parameter')}."
    )
    if graph.hidden:
        yield f"Hidden: {listing(graph.named(sorted(graph.hidden)))}."
    if not record:
        return
    yield scores_line(network)
    if unseen := unseen_settings(network):
        count = counted(sum(map(len, unseen.values())), "setting")
        yield f"Never seen: {count} of the parents of {listing(graph.named(unseen))}."


def _table(network: NetworkFit, node: int) -> str:
    graph, column = network.graph, network.graph.nodes[node]
    head = printable(column.name, 60)
    if graph.parents[node]:
        head += f" given {', '.join(map(printable, graph.named(graph.parents[node])))}"
    if graph.representatives[node] != node:
        return f"{head}: tied to {printable(graph.names[graph.representatives[node]], 60)}"
    if column.levels:
        chances = node_entries(network.model, node)[0].values
        levels = np.sort(np.argsort(-chances.max(axis=0), kind="stable")[:MOST_LEVELS])
        shown = [(column.levels[level], chances[:, level]) for level in levels]
        style, more = ".1%", len(column.levels) - len(levels)
    else:
        numbers = _numbers(network, node)
        shown = [
            ("sd", np.sqrt(own))
            if name == "variance"
            else (name.replace("coefficient_", "× "), own)
            for name, own in numbers
        ]
        style, more = ",.5g", 0
    switches, weights = graph.discrete_parents(node), setting_weights(network, node)
    lines = [[*map(printable, graph.named(switches)), *(printable(name, 20) for name, _ in shown)]]
    for at, setting in zip(range(MOST_SETTINGS), graph.settings(switches), strict=False):
        lines.append([*map(printable, setting), *(format(own[at], style) for _, own in shown)])
    if weights is not None:
        for line, text in zip(lines, ["rows", *(f"{x:,.0f}" for x in weights)], strict=False):
            line.append(text)
    rest = (graph.n_settings(node) - len(lines) + 1, "more setting"), (more, "more level")
    notes = " and ".join(counted(*own) for own in rest if own[0])
    body = [*grid(lines, len(switches)).split("\n"), *[f"… and {notes}"] * bool(notes)]
    return "\n  ".join([head, *body])
