"""A network's numbers under their labels, and moved between graphs that label them differently."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError, listing
from softcount.families.entries import Entry
from softcount.models.fit import Fit
from softcount.models.network.graph import Graph
from softcount.models.network.model import NetworkModel


@dataclass(frozen=True, eq=False)
class NetworkFit(Fit):
    model: NetworkModel = field()

    @property
    def graph(self) -> Graph:
        return self.model.graph


def node_entries(model: NetworkModel, node: int) -> list[Entry]:
    """A node's parameters under its own name, and those of its own real parents."""
    graph = model.graph
    columns = tuple(graph.nodes[own] for own in graph.reals_of(node) or [node])
    family = replace(model.family(node), columns=columns)
    return family.entries(family.parameters)


def all_entries(model: NetworkModel) -> list[Entry]:
    return [entry for node in model.graph.listed for entry in node_entries(model, node)]


def setting_weights(network: NetworkFit, node: int) -> Floats | None:
    """The weight of rows that each setting of a node's parents has met, if that is recorded."""
    if not network.statistics:
        return None
    model = network.model
    own = network.statistics.parts[place := model.place(node)].parts
    if not place:
        return np.asarray(model.tables.table(model.graph.ranks[node], own["count"]).sum(axis=1))
    counts = own.get("texts", own.get("count"))
    return None if counts is None else counts[:, 0]


def unseen_settings(network: NetworkFit) -> dict[int, list[int]]:
    """By node, the settings that have met less than half a row, soft counts included."""
    graph, record, result = network.graph, network.record, {}
    for node in graph.listed:
        if (
            record
            and graph.discrete_parents(node)
            and (weights := setting_weights(network, node)) is not None
        ):
            least = 0.5 * min(record.weight / record.n_rows, 1)
            is_soft = graph.hidden or any(record.empty_cells.values())
            result[node] = np.flatnonzero(weights < least if is_soft else weights == 0).tolist()
    return {node: places for node, places in result.items() if places}


def for_representatives(entries: Iterable[Entry], graph: Graph) -> list[Entry]:
    """A tied node's entries under the name of the node that holds the table. The first prevails."""
    result: dict[tuple[str, int], Entry] = {}
    for entry in entries:
        leader = graph.representatives[node := graph.places[str(entry.column)]]
        if entry.part == "coefficient":
            pairs = zip(graph.reals_of(node), graph.reals_of(leader), strict=True)
            names = {graph.names[own]: graph.names[other] for own, other in pairs}
            entry = entry._replace(levels=tuple(names[str(own)] for own in entry.levels or ()))
        result.setdefault((entry.part, leader), entry._replace(column=graph.names[leader]))
    return list(result.values())


def old_settings(old: Graph, new: Graph, name: str) -> Integers:
    """For each setting of a node's parents in the new graph, that in the old one, or -1."""
    strides, result = old.strides(old.discrete_parents(old.places[name])), np.zeros(1)
    for parent in new.discrete_parents(new.places[name]):
        before = old.places[new.names[parent]]
        places = np.array([old.nodes[before].index.find(x) for x in new.nodes[parent].levels])
        result = (result[:, None] + np.where(places < 0, np.nan, places) * strides[before]).ravel()
    return np.nan_to_num(result, nan=-1).astype(np.intp)


def require_alike(old: Graph, new: Graph, name: str, owner: str) -> None:
    families = [
        {(g.names[own], g.nodes[own].kind) for own in (*g.parents[g.places[name]], g.places[name])}
        for g in (old, new)
    ]
    if odd := sorted(families[0] ^ families[1]):
        raise SoftcountError(
            f"{name!r} must have the same kind and parents in {owner} as here, but they differ in "
            f"{listing(odd)}."
        )


def restated(entries: Iterable[Entry], old: Graph, new: Graph, owner: str) -> list[Entry]:
    """The entries of the nodes that both graphs have, with NaN for further settings."""
    result = []
    for entry in entries:
        if (name := str(entry.column)) in new.places:
            require_alike(old, new, name, owner)
            places = old_settings(old, new, name)[:, None]
            values = np.where(places >= 0, entry.values[places[:, 0]], np.nan)
            result.append(entry._replace(values=values))
    return result
