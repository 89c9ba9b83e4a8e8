"""An inference plan says what must be computed for rows with a given pattern of gaps.

A node that every row observes takes no part in the junction tree: it only selects entries of CPTs.
Gaussian nodes with gaps are integrated out, a conditional linear-Gaussian block at a time. What is
left of any node that is not a category is a likelihood over its unknown discrete parents.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.regions import Equations
from softcount.models.network.graph import Graph, representatives_of
from softcount.models.network.junction_tree import JunctionTree, index_array, index_map
from softcount.models.network.triangulation import Scope

FEW_STATES = 16  # up to this many, scoring a row in all states costs less than picking its own


class GapPattern(NamedTuple):
    unknown: frozenset[int]  # missing in some row
    kept: frozenset[int]  # the others are barren: with no observed descendant, they sum to 1
    asked: Scope = ()  # unknown categories whose joint posterior is wanted


class LikelihoodFactor:
    """Some nodes that are not categories make a factor over their unknown discrete parents.

    They are a conditional linear-Gaussian block, which a kernel integrates, or else a single node
    that its family scores.
    """

    def __init__(self, graph: Graph, nodes: Sequence[int], unknown: frozenset[int]) -> None:
        self.graph, self.nodes = graph, tuple(nodes)
        parents = [parent for node in nodes for parent in graph.discrete_parents(node)]
        self.scope = tuple(sorted(unknown.intersection(parents)))
        self.size = graph.size_of(self.scope)
        self.incomplete = [node for node in nodes if node in unknown and node in graph.reals]
        n_states = graph.n_settings(nodes[0])
        is_sparse = nodes[0] in graph.reals and n_states > FEW_STATES * self.size
        self.is_gaussian_block = bool(self.incomplete) or is_sparse
        self.numbers_per_row = self.size * len(nodes) if self.is_gaussian_block else n_states

    @cached_property
    def _strides(self) -> list[dict[int, int]]:
        return [self.graph.strides(self.graph.discrete_parents(node)) for node in self.nodes]

    @cached_property
    def maps(self) -> Integers:
        """What each setting of the scope adds to each node's state, as (nodes, settings)."""
        return np.array([index_map(self.graph, self.scope, strides) for strides in self._strides])

    def offsets(self, codes: Integers) -> Integers:
        """Return what the observed parents add to each node's state, as (nodes, rows)."""
        result = np.zeros((len(self.nodes), len(codes)), np.intp)
        for offsets, strides in zip(result, self._strides, strict=True):
            for parent in strides.keys() - self.scope:
                offsets += (codes[:, parent] - np.intp(1)) * strides[parent]
        return result

    def states(self, codes: Integers) -> tuple[Integers, Integers]:
        """Return the index that turns a single node's (states, rows) into (settings, rows)."""
        return self.maps.T + self.offsets(codes), np.arange(len(codes))

    def by_state(self, codes: Integers, by_setting: Floats) -> Floats:
        """Turn a single node's (settings, rows) into (states, rows), with 0 for other states."""
        result = np.zeros((self.graph.n_settings(self.nodes[0]), len(codes)))
        result[self.states(codes)] = by_setting
        return result

    @cached_property
    def real_columns(self) -> list[int]:
        """Where the nodes of a block lie in the encoded array of Gaussian nodes."""
        return [self.graph.location(node)[1] for node in self.nodes]

    @cached_property
    def equations(self) -> Equations:
        graph, records = self.graph, []
        columns: list[int] = []
        for node in self.nodes:
            first = len(columns)
            columns += [graph.location(member)[1] for member in graph.reals_of(node)]
            records.append((first, len(columns), *graph.equation_starts[node]))
        places = np.array(columns, np.intp)
        return Equations(index_array(records, 4), places, np.unique(places), self.maps)


def gaussian_factors(
    graph: Graph, kept: frozenset[int], unknown: frozenset[int]
) -> list[LikelihoodFactor]:
    """Group the kept Gaussian nodes, with those together whose equations share an unknown."""
    reals = [node for node in graph.order if node in kept and node in graph.reals]
    links = ([node, *unknown.intersection(graph.reals_of(node))] for node in reals)
    representatives = representatives_of(len(graph.nodes), links)
    blocks = defaultdict(list)
    for node in reals:
        blocks[representatives[node]].append(node)
    return [LikelihoodFactor(graph, nodes, unknown) for nodes in blocks.values()]


def cpt_lookups(graph: Graph, nodes: Iterable[int]) -> tuple[Integers, Integers]:
    """Return the tables and terms of a `CPTBlock` for these categories."""
    tables = []
    terms: list[tuple[int, int]] = []
    for node in nodes:
        first = len(terms)
        terms += graph.strides(graph.family(node)).items()
        tables.append((graph.first_cells[node], first, len(terms)))
    return index_array(tables, 3), index_array(terms, 2)


class InferencePlan:
    """The work is split into lookups in fully observed CPTs, likelihoods, and a junction tree."""

    def __init__(self, graph: Graph, pattern: GapPattern) -> None:
        self.pattern = pattern
        unknown, kept, asked = pattern
        categories = [node for node in graph.categories if node in kept]
        fully_observed = {node for node in categories if unknown.isdisjoint(graph.family(node))}
        self.lookups = cpt_lookups(graph, sorted(fully_observed))
        leaves = [node for node in graph.leaves if node in kept]
        self.likelihoods = gaussian_factors(graph, kept, unknown)
        self.likelihoods += [LikelihoodFactor(graph, [node], unknown) for node in leaves]
        scopes = [factor.scope for factor in self.likelihoods]
        if asked:
            scopes.append(asked)
        in_tree = [node for node in categories if node not in fully_observed]
        self.tree = JunctionTree(graph, in_tree, unknown, scopes)
        self.needs_tree = bool(self.tree.scopes)
        # The numbers that one row needs, besides the tree's work.
        self.per_row = len(graph.nodes) + self.tree.n_levels + 2 * self.tree.likelihood_starts[-1]
        self.per_row += 3 * sum(factor.numbers_per_row for factor in self.likelihoods)
        self.entries = self.tree.entries + self.per_row


@lru_cache(maxsize=32)
def plan_for(graph: Graph, pattern: GapPattern) -> InferencePlan:
    return InferencePlan(graph, pattern)
