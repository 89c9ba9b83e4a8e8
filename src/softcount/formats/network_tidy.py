"""A network's parameters as a tidy table, and back. A state is written as 'rain=yes, wind=low'."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from softcount.errors import SoftcountError
from softcount.families.entries import Entry
from softcount.formats import tidy
from softcount.formats.arrows import Parents
from softcount.formats.keywords import KINDS
from softcount.models.network.graph import Graph
from softcount.models.network.labelled import node_entries
from softcount.models.network.model import NetworkModel
from softcount.tables.columns import Column, Label, as_label

WORD = r'"(?:[^"\\]|\\.)*"|[^,="]+'
PAIR = re.compile(rf"\s*({WORD})=({WORD})(?:,|\Z)")


def _quoted(label: object) -> str:
    text = str(label)
    return text if re.fullmatch(r'(?!\s)[^,="]+(?<!\s)', text) else json.dumps(text)


def setting_names(graph: Graph, node: int) -> list[str]:
    switches = graph.discrete_parents(node)
    names = [_quoted(name) for name in graph.named(switches)]
    return [
        ", ".join(f"{name}={_quoted(level)}" for name, level in zip(names, levels, strict=True))
        for levels in graph.settings(switches)
    ]


def to_table(model: NetworkModel) -> pl.DataFrame:
    graph = model.graph
    pieces = (tidy.to_table(node_entries(model, n), setting_names(graph, n)) for n in graph.listed)
    return pl.concat(pieces).with_columns(pl.col("state").cast(pl.String))


def _setting(text: Any) -> dict[str, str]:
    text = "" if text is None else str(text)
    if PAIR.sub("", text):
        raise SoftcountError(f"Cannot read the state {text!r}. Write it as 'rain=yes, wind=low'.")
    pairs = [
        [json.loads(x) if x[0] == '"' else x.strip() for x in own] for own in PAIR.findall(text)
    ]
    return dict(map(tuple, pairs))


def from_table(data: Any) -> tuple[Graph, list[Entry]]:
    """The graph that the states and coefficients imply, and the entries."""
    cells, values = tidy.cells_of(data)
    found: dict[tuple[str, str], dict[Any, list[tuple[dict[str, str], float]]]] = {}
    settings = {text: _setting(text) for text in set(cells[1])}
    parents: Parents = {}
    for part, state, column, level, value in zip(*cells, values, strict=True):
        if part not in KINDS or column is None:
            raise SoftcountError(f"A network has no parameter {part!r} of the node {column!r}.")
        found.setdefault((part, str(column)), {}).setdefault(level, []).append(
            (settings[state], value)
        )
        own = [*settings[state], *([str(level)] if part == "coefficient" else [])]
        parents[str(column)] = list(dict.fromkeys([*parents.get(str(column), []), *own]))
    levels = {key: tidy.typed_levels(*key, list(by_level)) for key, by_level in found.items()}
    columns = {name: Column(name, KINDS[part]) for part, name in found}
    for part, name in found:
        if part in ("probability", "word"):
            columns[name] = Column(name, KINDS[part], tuple(levels[part, name] or ()))
    graph = Graph.of(list(columns.values()), parents)
    return graph, [_entry(graph, *key, levels[key], list(found[key].values())) for key in found]


def _entry(graph: Graph, part: str, name: str, levels: Sequence[Label] | None, lines: Any) -> Entry:
    node = graph.places[name]
    strides = graph.strides(graph.discrete_parents(node))
    values = np.full((graph.n_settings(node), len(lines)), np.nan)
    for place, line in enumerate(lines):
        for setting, value in line:
            steps = [
                graph.nodes[at].index.find(as_label(setting.get(graph.names[at], "")))
                for at in strides
            ]
            state = int(np.dot(steps, list(strides.values())))
            if min(steps, default=0) < 0 or not np.isnan(values[state, place]):
                raise SoftcountError(
                    f"The {part} of {name!r} for {setting} is given twice, or lacks a known level "
                    "of some parent."
                )
            values[state, place] = value
    return Entry(part, name, levels, values)
