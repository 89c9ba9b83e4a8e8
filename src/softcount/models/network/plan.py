"""What must be computed for rows with a given pattern of gaps.

A node that every row shows takes no part in the junction tree: it only selects entries of tables.
Real nodes with gaps are integrated out, a region of linked ones at a time. What is left of any
node that is not a category is a likelihood over its unknown category parents.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.regions import Equations
from softcount.models.network.cliques import Scope
from softcount.models.network.graph import Graph, representatives_of
from softcount.models.network.tree import Tree, index_map, whole_numbers

FEW_STATES = 16  # up to this many, scoring a row in all states costs less than picking its own


class Pattern(NamedTuple):
    unknown: frozenset[int]  # empty in some row
    kept: frozenset[int]  # the others have no shown descendant, and sum to 1
    asked: Scope = ()  # unknown categories whose joint posterior is wanted


class Likelihood:
    """Some nodes that are not categories, as a factor over their unknown category parents."""

    def __init__(self, graph: Graph, nodes: Sequence[int], unknown: frozenset[int]) -> None:
        self.graph, self.nodes = graph, tuple(nodes)
        self.scope = tuple(sorted(unknown.intersection(self._switches)))
        self.size = graph.size_of(self.scope)
        self.gappy = [node for node in nodes if node in unknown and node in graph.reals]
        is_sparse = graph.n_settings(nodes[0]) > FEW_STATES * self.size
        self.is_region = bool(self.gappy) or (nodes[0] in graph.reals and is_sparse)
        self.numbers = self.size * len(nodes) if self.is_region else graph.n_settings(nodes[0])

    @property
    def _switches(self) -> list[int]:
        return [parent for node in self.nodes for parent in self.graph.discrete_parents(node)]

    @cached_property
    def _strides(self) -> list[dict[int, int]]:
        return [self.graph.strides(self.graph.discrete_parents(node)) for node in self.nodes]

    @cached_property
    def maps(self) -> Integers:
        """(nodes, settings of the scope): what a setting adds to each node's state."""
        return np.array([index_map(self.graph, self.scope, own) for own in self._strides])

    def offsets(self, codes: Integers) -> Integers:
        """(nodes, rows): what the known parents add to each node's state."""
        result = np.zeros((len(self.nodes), len(codes)), np.intp)
        for line, strides in zip(result, self._strides, strict=True):
            for parent in strides.keys() - self.scope:
                line += (codes[:, parent] - np.intp(1)) * strides[parent]
        return result

    def states(self, codes: Integers) -> tuple[Integers, Integers]:
        """For a single node, the index that turns (states, rows) into (settings, rows)."""
        return self.maps.T + self.offsets(codes), np.arange(len(codes))

    def by_state(self, codes: Integers, by_setting: Floats) -> Floats:
        """For a single node, (settings, rows) as (states, rows), with zeros for other states."""
        result = np.zeros((self.graph.n_settings(self.nodes[0]), len(codes)))
        result[self.states(codes)] = by_setting
        return result

    @cached_property
    def equations(self) -> Equations:
        graph, nodes, columns = self.graph, [], list[int]()
        for node in self.nodes:
            first = len(columns)
            columns += [graph.home(own)[1] for own in graph.reals_of(node)]
            nodes.append((first, len(columns), *graph.first_lines[node]))
        places = np.array(columns, np.intp)
        return Equations(whole_numbers(nodes, 4), places, np.unique(places), self.maps)


def regions(graph: Graph, kept: frozenset[int], unknown: frozenset[int]) -> list[Likelihood]:
    """The kept real nodes, with those together whose equations share an unknown."""
    reals, found = [n for n in graph.order if n in kept and n in graph.reals], defaultdict(list)
    groups = ([node, *unknown.intersection(graph.reals_of(node))] for node in reals)
    leaders = representatives_of(len(graph.nodes), groups)
    for node in reals:
        found[leaders[node]].append(node)
    return [Likelihood(graph, nodes, unknown) for nodes in found.values()]


def lookups(graph: Graph, nodes: Iterable[int]) -> tuple[Integers, Integers]:
    """The tables and terms of `families.categorical.cpts.Cells`, for these category nodes."""
    tables, terms = [], list[tuple[int, int]]()
    for node in nodes:
        first = len(terms)
        terms += graph.strides((*graph.parents[node], node)).items()
        tables.append((graph.first_cells[node], first, len(terms)))
    return whole_numbers(tables, 3), whole_numbers(terms, 2)


class InferencePlan:
    def __init__(self, graph: Graph, pattern: Pattern) -> None:
        unknown, kept, asked = self.pattern = pattern
        categories = [node for node in graph.categories if node in kept]
        settled = {n for n in categories if unknown.isdisjoint((n, *graph.parents[n]))}
        self.settled = lookups(graph, sorted(settled))
        leaves = [node for node in sorted(kept) if node >= graph.reals.stop]
        self.likelihoods = regions(graph, kept, unknown)
        self.likelihoods += [Likelihood(graph, [node], unknown) for node in leaves]
        scopes = [own.scope for own in self.likelihoods] + [asked] * bool(asked)
        self.tree = Tree(graph, [n for n in categories if n not in settled], unknown, scopes)
        self.is_settled = not self.tree.scopes
        # The numbers that one row needs, besides the tree's own work.
        self.per_row = len(graph.nodes) + self.tree.n_levels + 2 * self.tree.lines[-1]
        self.per_row += 3 * sum(own.numbers for own in self.likelihoods)
        self.entries = self.tree.entries + self.per_row


@lru_cache(maxsize=32)
def plan_for(graph: Graph, pattern: Pattern) -> InferencePlan:
    return InferencePlan(graph, pattern)
