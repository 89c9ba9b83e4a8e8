"""Networks to and from files and written parameters."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from softcount.errors import SoftcountError, listing, notice
from softcount.estimators.network import priors
from softcount.estimators.network.training import Training
from softcount.families.entries import Entry, keyed
from softcount.formats import (
    arrows,
    model_file,
    networks,
    tidy,
)
from softcount.formats.document import Document, from_document, to_document
from softcount.formats.specification import specified_node_entries, specified_nodes
from softcount.formats.vocabulary import Vocabulary
from softcount.models.network.graph import Graph
from softcount.models.network.labelled import NetworkFit, all_entries, for_representatives
from softcount.models.network.model import NetworkModel
from softcount.tables.columns import Column

Net = TypeVar("Net", bound=Training)


def _written(estimator: Net, graph: Graph, entries: Sequence[Entry]) -> Net:
    """The estimator with these parameters, and with arguments that would fit the same graph."""
    model = NetworkModel.blank(graph).with_entries(keyed(for_representatives(entries, graph)))
    own = keyed(all_entries(model))
    for entry in (
        e for e in entries if graph.representatives[n := graph.places[str(e.column)]] != n
    ):
        if not np.allclose(np.sort(entry.values), np.sort(own[entry[:2]].values), 0, 1e-3):
            raise SoftcountError(f"{entry.column!r} is tied to a node with another table.")
    columns = tuple(graph.nodes[node] for node in graph.listed if node not in graph.hidden)
    if not columns:
        raise SoftcountError("A network needs a node that is not hidden.")
    levels = {c.name: list(c.levels) for c in columns if c.kind == "category"}
    estimator.structure, estimator.states = arrows.to_list(graph.parents_by_name()), levels
    if estimator.columns is None:
        estimator.columns = {c.name: c.kind.name for c in columns if c.name not in levels} or None
    estimator._state = NetworkFit(model, columns, named=True)
    return estimator


def from_parameters(make: type[Net], table: Any, given: dict[str, Any]) -> Net:
    vocabulary = Vocabulary.of_nodes().naming(given.get("columns"))
    written = make._take_written(given, vocabulary.keywords)
    if written and table is not None and "structure" not in given:
        table, given["structure"] = None, table  # in the place that the class gives it
    estimator = make(**given)
    if table is not None:
        if written or estimator.structure is not None:
            raise SoftcountError("Give a table of parameters, or a structure and keywords.")
        if isinstance(table, str) and "->" in table:
            raise SoftcountError("A structure needs its tables too, as probabilities=.")
        graph, entries = tidy.read_network(table, vocabulary)
        estimator.structure = arrows.to_list(graph.parents_by_name())
        declared, nodes = estimator._declared(True), [graph.nodes[node] for node in graph.listed]
    else:
        declared = estimator._declared(True)
        nodes = specified_nodes(
            written, vocabulary, declared.parents, declared.states, declared.tied
        )
    graph = Graph.of(nodes, declared.parents, declared.hidden, declared.tied)
    if not declared.hidden.keys() <= set(graph.named(graph.categories)):
        raise SoftcountError("Only a category can be hidden.")
    if table is None:
        entries = specified_node_entries(written, graph)
    if declared.hidden:
        estimator.hidden = {n: list(graph.nodes[graph.places[n]].levels) for n in declared.hidden}
    return _written(estimator, graph, entries)


def read(make: type[Net], path: str | os.PathLike[str]) -> Net:
    """A network from a file in another program's format."""
    nodes = networks.read(path)
    columns = [Column(node.name, "category", node.states) for node in nodes]
    graph = Graph.of(columns, {node.name: node.parents for node in nodes})
    entries = [
        Entry("probability", node.name, node.states, np.reshape(node.table, (-1, len(node.states))))
        for node in nodes
        if node.table is not None
    ]
    return _written(make(), graph, entries)


def save(estimator: Training, path: str | os.PathLike[str]) -> None:
    if not networks.is_network_file(path):
        model_file.write(path, _document(estimator))
        return
    model, nodes = estimator._fitted.model, []
    graph = model.graph
    for node in graph.listed:
        column, parents, table = graph.nodes[node], graph.parents[node], None
        if node in graph.categories:
            shape = [graph.sizes[own] for own in (*parents, node)]
            table = model.family(node).parameters["probability"].reshape(shape)
        states = () if table is None else tuple(map(str, column.levels))
        nodes.append(networks.Node(column.name, states, tuple(graph.named(parents)), table))
    networks.write(path, nodes)
    if tied := [name for at, name in enumerate(graph.names) if graph.representatives[at] != at]:
        notice(f"{path} cannot say that {listing(tied)} share a table. A .json file can.")


def _document(estimator: Training) -> dict[str, Any]:
    network, given = estimator._fitted, estimator.get_params(deep=False)
    for name in "structure", "required", "forbidden":
        if hasattr(own := given[name], "edges"):
            given[name] = [*own.nodes, *own.edges]
    body: Document = {}
    prior = None
    if isinstance(given["prior"], priors.BDeu | priors.Expert):
        prior = given.pop("prior")
    if prior is not None:
        size = priors.checked(prior, "map", None).sample_size
        body["prior"] = {"sample_size": size}
    if isinstance(prior, priors.Expert):
        expert = replace(prior.network._fitted, statistics=None, record=None)
        body["prior"]["expert"] = to_document("BayesNet", {}, expert)
    return to_document("BayesNet", given, network, **body)


def restore(estimator: Training, document: Document) -> None:
    """Give the estimator the arguments that a document holds in a form of its own."""
    for name in "structure", "required", "forbidden":
        if isinstance(own := getattr(estimator, name), list):  # JSON has no tuples
            setattr(estimator, name, [tuple(x) if isinstance(x, list) else x for x in own])
    prior = document.get("prior")
    if prior and prior.get("expert") is not None:
        network = from_document(prior["expert"] | {"model": "BayesNet"})
        assert isinstance(network, NetworkFit)
        expert = _written(type(estimator)(), network.graph, all_entries(network.model))
        estimator.prior = priors.Expert(expert, prior["sample_size"])
    elif prior:
        estimator.prior = priors.BDeu(prior["sample_size"])
