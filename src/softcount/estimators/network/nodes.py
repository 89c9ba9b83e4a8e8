"""A table's columns as a network's nodes: their kinds and levels, and their encoded cells."""

import difflib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from softcount.errors import SoftcountError, listing, notice, unknown
from softcount.estimators.network.declared import Declared
from softcount.families.columns import named_kinds
from softcount.models.network.graph import Graph, representatives_of
from softcount.models.network.inference import rows_of
from softcount.models.network.labelled import NetworkFit
from softcount.tables.columns import Column, Index, in_order, used
from softcount.tables.encoding import Rows, announce_unseen, encode
from softcount.tables.inference import EMPTY, MOST_CODES, infer_kinds
from softcount.tables.levels import distinct_numbers
from softcount.tables.schema import announce_lookalikes, match, survey
from softcount.tables.table import Table
from softcount.threads import Threads


def describe(
    table: Table,
    declared: Declared,
    kinds: Any,
    total_weight: float,
    before: Sequence[Graph],
    is_search: bool,
) -> tuple[Graph, tuple[Column, ...]]:
    """The graph, and all the table's columns. Nodes keep what the graphs `before` knew of them."""
    names = [name for name in declared.parents if name not in declared.hidden]
    if absent := [name for name in names if name not in table.places]:
        near = unknown("column", absent[0], table.places)
        raise SoftcountError(f"{near} A node that nobody observed must be declared hidden.")
    known = {column.name: column for graph in reversed(before) for column in graph.nodes}
    columns = {
        name: Column(name, "ignore", reason="the structure has no such node")
        for name in table.places
    }
    columns |= {
        n: Column(n, "ignore", reason="it is hidden") for n in declared.hidden if n in columns
    }
    if is_search or not declared.parents:
        names = [name for name in table.places if name not in declared.hidden]
    found = _kinds(table, declared, named_kinds(table, kinds), known, names, total_weight)
    for plain, surveyed in zip(found, survey(table, found), strict=True):
        columns[plain.name] = _with_levels(plain, surveyed, declared, known.get(plain.name))
    shown = (name for name in declared.parents if name not in declared.hidden)
    if ignored := [name for name in shown if columns[name].kind == "ignore"]:
        raise SoftcountError(
            f"The node {ignored[0]!r} cannot be modelled, as "
            f"{columns[ignored[0]].reason or 'its kind is ignore'}. Take it out of the structure, "
            "or if it is a category, declare its states."
        )
    nodes = columns | {name: _hidden(name, declared, known) for name in declared.hidden}
    listed = used(nodes[name] for name in dict.fromkeys([*declared.parents, *names]))
    if not used(columns.values()):
        raise SoftcountError(
            "The network has no node that the table shows. A real column needs more than one "
            "sample value."
        )
    if strangers := declared.states.keys() - {column.name for column in listed}:
        raise unknown("node", min(strangers), [column.name for column in listed])
    _announce(columns.values())
    graph, every = _joined(listed, declared, columns.values())
    return graph, table.with_markers(every)


def extended(table: Table, declared: Declared, old: NetworkFit) -> tuple[Graph, tuple[Column, ...]]:
    """The old graph and columns, with a further table's levels."""
    nodes = {old.graph.names[node]: old.graph.nodes[node] for node in old.graph.listed}
    shown = [nodes[name] for name in table.places]
    for column, found in zip(shown, survey(table, shown), strict=True):
        nodes[column.name] = _with_levels(column, found, declared, column)
    return _joined(list(nodes.values()), declared, old.columns)


def united(declared: Declared, old: NetworkFit, other: Graph) -> tuple[Graph, tuple[Column, ...]]:
    """The old graph and columns, with another graph's levels."""
    nodes = [old.graph.nodes[node] for node in old.graph.listed]
    nodes = [_with_levels(c, other.nodes[other.places[c.name]], declared, c) for c in nodes]
    return _joined(nodes, declared, old.columns)


def _joined(
    listed: Sequence[Column], declared: Declared, columns: Iterable[Column]
) -> tuple[Graph, tuple[Column, ...]]:
    graph = Graph.of(_tied(listed, declared), declared.parents, declared.hidden, declared.tied)
    nodes = {node.name: node for node in graph.nodes if node.name not in declared.hidden}
    return graph, tuple(nodes.get(column.name, column) for column in columns)


def _kinds(
    table: Table,
    declared: Declared,
    named: Mapping[str, Any],
    known: Mapping[str, Column],
    names: Sequence[str],
    total_weight: float,
) -> list[Column]:
    kinds: dict[str, Any] = {name: column.family or column.kind for name, column in known.items()}
    kinds |= dict.fromkeys([*declared.states, *declared.hidden], "category") | dict(named)
    if smooth := [name for name, kind in kinds.items() if kind == "kernel"]:
        raise SoftcountError(f"A network has no kernel nodes. Give {listing(smooth)} another kind.")
    verdicts = infer_kinds(table, [name for name in names if name not in kinds], total_weight)
    for name, (kind, reason) in verdicts.items():
        if kind == "ignore" and reason != EMPTY and name in declared.parents:  # the user named it
            verdicts[name] = "real" if table.is_numeric(name) else "category", ""
    kinds |= {name: kind for name, (kind, _) in verdicts.items()}
    # Whole numbers that are too few to repeat are still a category where the graph needs one.
    doubtful = {name: MOST_CODES for name, (kind, _) in verdicts.items() if kind == "real"}
    counts = {
        name: len(values)
        for name, values in distinct_numbers(table, doubtful).items()
        if values is not None and (values == values.round()).all()
    }
    codes = {name for name, count in counts.items() if count > 1}
    kinds |= dict.fromkeys(counts.keys() - codes, "category")
    needs = defaultdict(set, {child: set(own) for child, own in declared.parents.items()})
    for group in declared.tied:
        for one, other in itertools.pairwise(group):
            needs[one].add(other)
            needs[other].add(one)
    waiting = [name for name, kind in kinds.items() if kind != "real"]
    while waiting:
        for name in needs[waiting.pop()] & codes:
            kinds[name] = "category"
            codes.remove(name)
            waiting.append(name)
    return [
        Column(name, kinds[name].__name__, family=kinds[name])
        if isinstance(kinds[name], type)
        else Column(name, kinds[name], reason=verdicts.get(name, ("", ""))[1])
        for name in names
    ]


def _with_levels(plain: Column, found: Column, declared: Declared, old: Column | None) -> Column:
    name, old = plain.name, old if old and old.kind == plain.kind else None
    if name in declared.states and plain.kind != "ignore":
        if plain.kind != "category":
            raise SoftcountError(f"{name!r} has declared states, so its kind must be 'category'.")
        levels = Index(declared.states[name])
        if new := [level for level in found.levels if levels.find(level) < 0]:
            raise SoftcountError(
                f"Column {name!r} has {listing(new)}, but its states are "
                f"{listing(levels.labels)}. Correct the cells, or declare those states too."
            )
        return replace(plain, levels=levels.labels)
    if old:
        is_same = all(old.index.find(level) >= 0 for level in found.levels)
        return old if is_same else replace(old, levels=old.index.joined(found.levels))
    if found.constant and name not in declared.parents:
        return Column(name, "ignore", reason="it has one value")
    return replace(found, constant=False)


def _hidden(name: str, declared: Declared, known: Mapping[str, Column]) -> Column:
    if (size := declared.hidden[name]) is None:
        return Column(name, "category", declared.states[name])
    levels = known[name].levels if name in known else tuple(range(size))
    if len(levels) != size:
        raise SoftcountError(
            f"{name!r} is declared with {size} states, but the network to go on from has "
            f"{len(levels)}."
        )
    return Column(name, "category", levels)


def _tied(columns: Sequence[Column], declared: Declared) -> list[Column]:
    """Nodes that share a table share their levels, and so do their parents, in order."""
    nodes, places = list(columns), {column.name: at for at, column in enumerate(columns)}
    groups = list(declared.tied)
    for group in declared.tied:
        groups += map(list, zip(*(declared.parents.get(name, ()) for name in group), strict=False))
    known = ([places[name] for name in group if name in places] for group in groups)
    members = defaultdict(list)
    for column, leader in zip(columns, representatives_of(len(nodes), known), strict=True):
        members[leader, column.kind].append(column)
    for alike in (own for own in members.values() if len(own) > 1):
        given = [c for c in alike if c.name in declared.states or c.name in declared.hidden]
        levels = (first := (given or alike)[0]).levels
        for column in alike:
            levels = Index(levels).joined(column.levels)
        levels = first.levels if given and len(levels) == len(first.levels) else in_order(levels)
        for column in alike:
            if column.name not in declared.states and column.name not in declared.hidden:
                nodes[places[column.name]] = replace(column, levels=levels)
    return nodes


def _announce(columns: Collection[Column]) -> None:
    reasons = dict.fromkeys(column.reason for column in columns if column.reason)
    told = [f"{listing(c.name for c in columns if c.reason == own)}, as {own}" for own in reasons]
    if told:
        notice(f"Ignored {'; '.join(told)}.")
    announce_lookalikes({c.name: c.levels for c in columns if c.kind == "category"})


def matched(table: Table, network: NetworkFit) -> Table:
    """The table's columns that are nodes. A node without a column is empty in every row."""
    if table.is_sparse:
        raise SoftcountError("A network takes a dense table, not a sparse matrix.")
    table = table.named_like(column.name for column in network.columns)
    if table.library is None or not network.named:
        table = match(table, network.columns, network.named, "BayesNet")
    nodes = [column.name for column in used(network.columns)]
    absent = {name.casefold(): name for name in nodes if name not in table.places}
    expected = {*network.graph.names, *(column.name for column in network.columns)}
    strangers = [name for name in table.places if name not in expected] if absent else []
    for name in strangers:
        if near := difflib.get_close_matches(name.strip().casefold(), absent, 1, 0.85):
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


def encoded(table: Table, graph: Graph, threads: Threads) -> tuple[Rows, Collection[str]]:
    """The rows, and the nodes with levels that the network lacks, which became gaps."""
    shown = [
        [c for c in group if c.name in table.places and graph.places[c.name] not in graph.hidden]
        for group in graph.groups
    ]
    parts, unseen = encode(table, shown, threads)
    announce_unseen(unseen)
    values = graph.blank(table.n_rows)
    for place, (columns, part) in enumerate(zip(shown, parts, strict=True)):
        if columns and len(columns) == len(graph.groups[place]):
            values[place] = part
        elif columns:
            values[place][:, [graph.location(graph.places[c.name])[1] for c in columns]] = part
    return rows_of(values), unseen.keys()
