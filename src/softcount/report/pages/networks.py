"""A network: its arcs, its tables, and the findings that tell most."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from softcount.errors import SoftcountError
from softcount.models.network.labelled import node_entries, setting_weights, unseen_settings
from softcount.report.blocks import Block, Cell, Findings, Grid, Prose, optional, picture
from softcount.report.context import ReportContext
from softcount.report.pages import common
from softcount.report.wording import joined, number, percent, several, short
from softcount.tables.containers import to_polars

MOST_NODES = 40
MOST_SETTINGS, MOST_FOLDED = 10, 100
MOST_LEVELS = 6


def findings(subject: ReportContext) -> Findings:
    graph, search = subject.fitted.graph, subject.model.search
    arcs, size = sum(map(len, graph.parents)), len(graph.nodes)
    found = Findings("Bayesian network", f"A network of {several(size, 'variable')}")
    told = f"The network joins {several(size, 'variable')} by {several(arcs, 'arc')}"
    told += f", which a {search} search found" if search else ""
    told += f", and was fitted to {several(subject.record.n_rows, 'row')}" if subject.record else ""
    found.sentences.append(f"{told}.")
    found.figures += [(f"{size:,}", "nodes"), (f"{arcs:,}", "arcs")]
    near = {node: [*graph.parents[node], *graph.children[node]] for node in graph.listed}
    if len(near[hub := max(near, key=lambda node: len(near[node]))]) > 1:
        found.sentences.append(
            f"The best connected is {short(graph.names[hub])}, which is tied directly to "
            f"{joined(map(short, graph.named(near[hub])), 5)}."
        )
    if alone := [short(graph.names[node]) for node in near if not near[node]]:
        found.sentences.append(f"No arc touches {joined(alone, 5)}.")
    if subject.hidden:
        found.sentences.append(f"No row shows {joined(map(short, subject.hidden), 5)}.")
    if subject.record and (unseen := unseen_settings(subject.fitted)):
        found.cautions.append(
            f"The rows never show {several(sum(map(len, unseen.values())), 'setting')} of "
            f"the parents of {joined(map(short, graph.named(unseen)), 5)}, so those estimates rest "
            "on no data."
        )
    if subject.focus and subject.is_thorough:
        found.sentences += _most_telling(subject)
    return found


def _most_telling(subject: ReportContext) -> list[str]:
    try:
        table = to_polars(subject.model.informative(subject.focus))
    except SoftcountError:  # the section of checks gives the reason
        return []
    marks = [(short(name), percent(x)) for name, _, x in table.head(3).rows() if x >= 0.005]
    if not marks:
        return []
    told = f"To learn about {short(subject.focus)}, look first at {marks[0][0]}, which removes "
    told += f"{marks[0][1]} of the uncertainty"
    rest = joined(f"{name} ({share})" for name, share in marks[1:])
    return [f"{told}; then at {rest}." if rest else f"{told}."]


def overview(subject: ReportContext) -> Iterator[Block]:
    yield from picture(subject, "graph")


def estimates(subject: ReportContext) -> Iterator[Block]:
    yield from tables(subject)
    yield from optional("The prior and posterior", partial(picture, subject, "posterior"))


def tables(subject: ReportContext) -> Iterator[Block]:
    graph, most = subject.fitted.graph, MOST_NODES if subject.is_thorough else 8
    told = "Each node has a line for each setting of its parents."
    told += f" These are the first {most} of {len(graph.nodes):,} nodes." * (
        len(graph.nodes) > most
    )
    yield Prose(f"{told} {common.intervals_note(subject)}")
    grids = [_table(subject, node) for node in graph.listed[:most]]
    yield from sorted(grids, key=lambda own: (not own.is_half, len(own.rows)))  # so they pair up


def _table(subject: ReportContext, node: int) -> Grid:
    network, graph = subject.fitted, subject.fitted.graph
    column, switches, slots, caption = graph.nodes[node], graph.discrete_parents(node), [], ""
    plain = {"variance": "sd", "intercept": "intercept" if graph.reals_of(node) else "mean"}
    for part, name, levels, values in node_entries(network.model, node):
        kept = np.sort(np.argsort(-abs(values).max(axis=0), kind="stable")[:MOST_LEVELS])
        if len(kept) < values.shape[1]:
            caption = f"The largest {len(kept)} of {values.shape[1]:,} are shown."
        for slot in kept:
            head = plain.get(part, part) if levels is None else short(levels[slot], 18)
            slots.append((f"× {head}" if part == "coefficient" else head, (part, name), slot))
    texts = {
        "probability": partial(percent, decimals=1),
        "variance": lambda value: number(value**0.5),
    }
    weights, rows = setting_weights(network, node), []
    for at, setting in zip(range(MOST_FOLDED), graph.settings(switches), strict=False):
        line: list[str | Cell] = [short(level, 20) for level in setting]
        for _, key, slot in slots:
            tint = 0.8 * subject.estimates[key][0, at, slot] if key[0] == "probability" else 0.0
            line.append(common.estimate(subject, key, (at, slot), texts.get(key[0], number), tint))
        rows.append(line if weights is None else [*line, f"{weights[at]:,.0f}"])
    if graph.n_settings(node) > MOST_FOLDED:
        caption += f" These are the first {MOST_FOLDED} of {graph.n_settings(node):,} settings."
    parents = [short(name, 20) for name in graph.named(switches)]
    headers = [*parents, *(head for head, _, _ in slots), *["Rows"] * (weights is not None)]
    grid = Grid(short(column.name), headers, rows, caption, range(len(parents)), fold=MOST_SETTINGS)
    return replace(
        grid, is_half=max(grid.width, sum(max(len(own), 6) + 3 for own in headers)) <= 46
    )


def checks(subject: ReportContext) -> Iterator[Block]:
    yield from optional("The ranking of findings", partial(picture, subject, "informative"))
