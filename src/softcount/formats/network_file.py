"""The part of a model file that is particular to networks."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from softcount.formats import envelope
from softcount.formats.document import CountedDocument, LabelValue, Strict
from softcount.formats.envelope import require
from softcount.formats.numbers import numbers_in, numbers_out
from softcount.formats.values import plain
from softcount.models.network.graph import Graph
from softcount.models.network.labelled import NetworkFit
from softcount.models.network.model import NetworkModel
from softcount.tables.columns import Column, used


class NodeDocument(Strict):
    name: str
    parents: list[str] = Field(default_factory=list)
    hidden: Annotated[list[LabelValue], Field(min_length=1)] | None = None
    tied: str | None = None


class PriorDocument(Strict):
    sample_size: Annotated[float, Field(gt=0)]
    expert: "NetworkDocument | None" = None


class NetworkDocument(CountedDocument):
    model: Literal["BayesNet"]
    nodes: Annotated[list[NodeDocument], Field(min_length=1)]
    prior: PriorDocument | None = None


def _node_out(graph: Graph, node: int) -> dict[str, Any]:
    details = {
        "parents": graph.named(graph.parents[node]),
        "hidden": node in graph.hidden and plain(graph.nodes[node].levels),
        "tied": graph.representatives[node] != node and graph.names[graph.representatives[node]],
    }
    return {"name": graph.names[node]} | {key: own for key, own in details.items() if own}


def body(network: NetworkFit) -> dict[str, Any]:
    graph = network.graph
    return {"nodes": [_node_out(graph, node) for node in graph.listed], **numbers_out(network)}


def _graph_in(nodes: Sequence[NodeDocument], columns: Sequence[Column]) -> Graph:
    by_name = {column.name: column for column in used(columns)}
    shown = [node.name for node in nodes if not node.hidden]
    require(len({node.name for node in nodes}) == len(nodes), "Node names repeat.")
    require(set(shown) == set(by_name), "The nodes do not match the columns.")
    plain = (not (c.switch or c.is_matrix or c.constant) for c in by_name.values())
    require(all(plain), "A node's details do not suit a network.")
    hidden = {
        node.name: Column(node.name, "category", envelope.labels_in(node.hidden, "hidden states"))
        for node in nodes
        if node.hidden
    }
    return Graph.of(
        [hidden.get(node.name) or by_name[node.name] for node in nodes],
        {node.name: node.parents for node in nodes},
        hidden,
        [(node.name, node.tied) for node in nodes if node.tied is not None],
    )


def network_in(document: NetworkDocument) -> NetworkFit:
    columns = envelope.columns_in(document)
    blank = NetworkModel.blank(_graph_in(document.nodes, columns))
    model, statistics, record = numbers_in(document, blank, len(document.nodes))
    return NetworkFit(model, columns, document.named, document.library, statistics, record)
