"""What the user declares about a network, before any data: arcs, hidden nodes, levels and ties."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import softcount
from softcount.errors import SoftcountError, listing, unknown
from softcount.estimators.findings import name_for
from softcount.formats import arrows, networks
from softcount.formats.arrows import Parents
from softcount.learning import settings
from softcount.learning.structure.rules import SearchRules
from softcount.models.network.graph import Graph
from softcount.models.network.labelled import NetworkFit
from softcount.tables.columns import MOST_LEVELS, Label, as_label, is_gap
from softcount.tables.table import Table

Namer = Callable[[Any], str]
SEARCHES = ("chow-liu", "tan", "hill-climb")


def namer(named: bool) -> Namer:
    """A node's name. The columns of an array may be given by position."""
    return lambda key: name_for(key, named)


@dataclass(frozen=True)
class Declared:
    parents: Parents
    hidden: dict[str, int | None]  # how many states, where only that is said
    states: dict[str, tuple[Label, ...]]
    tied: list[list[str]]
    source: NetworkFit | None  # the network in the file that gave the structure

    @classmethod
    def of(cls, structure: Any, hidden: Any, states: Any, tied: Any, name: Namer) -> Self:
        parents, source = _structure(structure, name)
        levels = {}
        if source:
            graph = source.graph
            levels = {graph.names[n]: tuple(graph.nodes[n].levels) for n in graph.categories}
        levels |= {name(key): _levels(key, own) for key, own in _dict("states", states).items()}
        sizes: dict[str, int | None] = {}
        for key, own in _dict("hidden", hidden).items():
            if isinstance(own, str):
                raise SoftcountError(
                    f"A hidden node is a category: give {key!r} a number or a list of states, not "
                    f"{own!r}. For a real one, add an empty column and fit from a start."
                )
            if np.iterable(own):
                sizes[name(key)], levels[name(key)] = None, _levels(key, own)
                continue
            size = settings.whole(f"The number of states of {key!r}", own, 1, MOST_LEVELS)
            sizes[name(key)] = None if name(key) in levels else size
            if len(levels.get(name(key), range(size))) != size:
                raise SoftcountError(
                    f"{key!r} has the states {listing(levels[name(key)])}, not {size}."
                )
        if absent := [node for node in sizes if node not in parents]:
            raise unknown("node in the structure for the hidden", absent[0], parents)
        return cls(parents, sizes, levels, _ties(tied, name), source)

    @classmethod
    def like(cls, graph: Graph, closed: Collection[str]) -> Self:
        """What would give this graph again. The `closed` nodes take no further level."""
        hidden = dict.fromkeys(graph.named(graph.hidden))
        states = {c.name: tuple(c.levels) for c in graph.nodes if c.name in {*closed, *hidden}}
        tied = [
            graph.named(pair) for pair in enumerate(graph.representatives) if pair[0] != pair[1]
        ]
        return cls(graph.parents_by_name(), hidden, states, tied, None)


def _dict(what: str, given: Any) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SoftcountError(f"{what} must be a dict by node, as in {{'bag': ['a', 'b']}}.")
    return given or {}


def _levels(node: Any, given: Any) -> tuple[Label, ...]:
    is_list = np.iterable(given) and not isinstance(given, str)
    levels = tuple(as_label(x) for x in given if not is_gap(x)) if is_list else ()
    if not levels or len(set(levels)) < len(list(given)):
        raise SoftcountError(f"The states of {node!r} must be a list of distinct labels.")
    return levels


def _ties(tied: Any, name: Namer) -> list[list[str]]:
    groups = list(tied) if np.iterable(tied) else [] if tied is None else [tied]
    if not all(np.iterable(group) and not isinstance(group, str) for group in groups):
        raise SoftcountError("tied must be a list of groups of nodes, as in [['a', 'b']].")
    return [list(map(name, group)) for group in groups]


def _structure(structure: Any, name: Namer) -> tuple[Parents, NetworkFit | None]:
    is_text = isinstance(structure, str) and ("->" in structure or "\n" in structure)
    if isinstance(structure, str | os.PathLike) and not is_text:
        path = Path(structure).expanduser()
        if networks.is_network_file(path) or path.suffix.lower() == ".json":
            return _from_model_file(path)
        if path.suffix.lower() in (".csv", ".tsv"):
            return arrows.from_table(Table(path), name), None
        if path.suffix.lower() == ".txt" or not isinstance(structure, str) or os.path.isfile(path):  # noqa: PTH113
            return arrows.read(path), None
    if isinstance(structure, str):
        return arrows.parse(structure), None
    if hasattr(structure, "edges") and hasattr(structure, "nodes"):  # a NetworkX or pgmpy graph
        structure = [*structure.nodes, *structure.edges]
    if hasattr(structure, "columns") and hasattr(structure, "shape"):
        return arrows.from_table(Table(structure), name), None
    if structure is not None and (isinstance(structure, Mapping) or not np.iterable(structure)):
        raise SoftcountError(
            "structure must be text such as 'a -> b', a list of (parent, child) pairs, or a file."
        )
    items = () if structure is None else structure
    parents = arrows.from_list(items.tolist() if isinstance(items, np.ndarray) else items, name)
    if isinstance(items, Iterator) and not parents:
        raise SoftcountError("The arcs are an iterator that has run out. Make them a list.")
    return parents, None


def _from_model_file(path: Path) -> tuple[Parents, NetworkFit]:
    if not isinstance(network := softcount.load(path)._state, NetworkFit):
        raise SoftcountError(f"{path} holds a model that is not a network.")
    return network.graph.parents_by_name(), network


def rules_of(
    given: Mapping[str, Any], graph: Graph, sample_size: float, name: Namer
) -> SearchRules:
    """The rules of a search, from the estimator's arguments."""

    def place(node: str) -> int:
        if node not in graph.places:
            raise unknown("node", node, graph.places)
        return graph.places[node]

    def arcs(what: str) -> frozenset[tuple[int, int]]:
        parents, _ = _structure(given[what], name)
        pairs: Sequence[Any] = arrows.to_list(parents)[len(parents) :]
        if parents and not pairs:
            raise SoftcountError(f"{what} must be arcs, as in 'a -> b' or [('a', 'b')].")
        return frozenset((place(parent), place(child)) for parent, child in pairs)

    if odd := [c.name for c in graph.nodes if c.is_text]:
        raise SoftcountError(f"A search takes categories, reals and counts. Ignore {listing(odd)}.")
    most, target = given["max_parents"], given["target"]
    return SearchRules(
        settings.one_of("search", given["search"], SEARCHES),
        settings.one_of("criterion", given["criterion"], ("bic", "bdeu")),
        sample_size,
        arcs("required"),
        arcs("forbidden"),
        None if most is None else settings.whole("max_parents", most, 0),
        None if target is None else place(name(target)),
    )
