"""A network's nodes and arcs."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from softcount.arrays import Flags, Values, read_only
from softcount.errors import SoftcountError, listing, unknown
from softcount.tables.columns import Column, Label
from softcount.tables.encoding import blank, gaps_in

CATEGORIES, REALS = 0, 1  # the first two groups of encoded rows
MOST_CELLS = 50_000_000  # in all tables together


def representatives_of(count: int, groups: Iterable[Iterable[int]]) -> list[int]:
    """For each of `count` nodes, the first of those that overlapping groups join it to."""
    representatives = list(range(count))

    def leader(node: int) -> int:
        while representatives[node] != node:
            representatives[node] = node = representatives[representatives[node]]
        return node

    for group in groups:
        for first in (found := sorted(map(leader, group))):
            representatives[first] = found[0]
    return list(map(leader, range(count)))


def shown_in(gaps: Flags) -> list[int]:
    """The nodes that some row shows, from (rows, nodes)."""
    return np.flatnonzero(~gaps.all(axis=0)).tolist()


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are numbered: categories first, then real nodes, then the leaves of other kinds.

    Encoded rows have one array for the categories, hidden ones too, one for the real nodes, and
    one for each other node.
    """

    nodes: tuple[Column, ...]
    parents: tuple[tuple[int, ...], ...]
    listed: tuple[int, ...]  # the nodes in the user's order
    hidden: frozenset[int]
    representatives: tuple[int, ...]  # per node, the first node that shares its table

    @classmethod
    def of(
        cls,
        columns: Sequence[Column],
        parents: Mapping[str, Sequence[str]],
        hidden: Collection[str] = (),
        tied: Iterable[Sequence[str]] = (),
    ) -> Self:
        """A graph that is checked: no cycle, and arcs and ties that suit the nodes' kinds."""
        nodes = sorted(columns, key=lambda c: (c.kind != "category", c.kind != "real"))
        places = {column.name: place for place, column in enumerate(nodes)}

        def place(name: str) -> int:
            if name not in places:
                raise unknown("node", name, places)
            return places[name]

        representatives = representatives_of(
            len(nodes), ([place(name) for name in group] for group in tied)
        )
        graph = cls(
            tuple(nodes),
            tuple(tuple(map(place, parents.get(node.name, ()))) for node in nodes),
            tuple(places[column.name] for column in columns),
            frozenset(map(place, hidden)),
            tuple(representatives),
        )
        graph._check()
        return graph

    def _check(self) -> None:
        for node in self.order:
            name, kind = self.names[node], self.nodes[node].kind
            if len(set(self.parents[node])) < len(self.parents[node]):
                raise SoftcountError(f"{name!r} has the same parent twice.")
            for parent in (self.nodes[parent] for parent in self.parents[node]):
                if parent.kind != "category" and not parent.kind == kind == "real":
                    raise SoftcountError(
                        f"{parent.name!r} ({parent.kind}) cannot be a parent of {name!r} ({kind}). "
                        "A category can be any node's parent, and a real node a real node's. "
                        "Reverse the arc, or name the nodes' kinds."
                    )
            if self._shape(node) != self._shape(self.representatives[node]):
                raise SoftcountError(
                    f"{name!r} and {self.names[self.representatives[node]]!r} cannot "
                    "share a table. Tied "
                    "nodes need the same kind and levels, and so do their parents, in order."
                )
        cells = {node: self._cells(node) for node in self.sharing}
        if sum(cells.values()) > MOST_CELLS:
            worst = max(cells, key=lambda node: cells[node])
            raise SoftcountError(
                f"The tables would hold more than the limit of {MOST_CELLS:,} numbers. The largest "
                f"is that of {self.names[worst]!r}, with the parents "
                f"{listing(self.named(self.parents[worst]))}. Use fewer parents or levels."
            )

    def _shape(self, node: int) -> list[tuple[str, Sequence[Label]]]:
        family = (self.nodes[own] for own in (*self.parents[node], node))
        return [(column.kind, tuple(column.levels)) for column in family]

    def _cells(self, node: int) -> int:
        return self.n_settings(node) * (self.sizes[node] or len(self.reals_of(node)) ** 2 or 1)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Parents before children."""
        try:
            return tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as error:
            cycle = " -> ".join(map(repr, self.named(error.args[1])))
            raise SoftcountError(f"The arcs {cycle} form a cycle. Remove one of them.") from error

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(node.levels) for node in self.nodes)

    @cached_property
    def categories(self) -> range:
        return range(sum(node.kind == "category" for node in self.nodes))

    @cached_property
    def reals(self) -> range:
        first = self.categories.stop
        return range(first, first + sum(node.kind == "real" for node in self.nodes))

    @cached_property
    def groups(self) -> list[tuple[Column, ...]]:
        first, last = self.reals.start, self.reals.stop
        return [self.nodes[:first], self.nodes[first:last], *((c,) for c in self.nodes[last:])]

    @cached_property
    def children(self) -> list[list[int]]:
        result: list[list[int]] = [[] for _ in self.nodes]
        for node, parents in enumerate(self.parents):
            for parent in parents:
                result[parent].append(node)
        return result

    @cached_property
    def sharing(self) -> dict[int, list[int]]:
        """By leader, in order, the nodes that have its table."""
        result: dict[int, list[int]] = {}
        for node, leader in enumerate(self.representatives):
            result.setdefault(leader, []).append(node)
        return result

    @cached_property
    def other_representatives(self) -> list[int]:
        """Those that are not categories, in order. Each has a family of its own."""
        return [leader for leader in self.sharing if leader not in self.categories]

    def named(self, nodes: Iterable[int]) -> list[str]:
        return [self.names[node] for node in nodes]

    def parents_by_name(self) -> dict[str, list[str]]:
        return {self.names[node]: self.named(self.parents[node]) for node in self.listed}

    def discrete_parents(self, node: int) -> tuple[int, ...]:
        """The category parents. Their setting, counted with the last one fastest, is the state."""
        return tuple(parent for parent in self.parents[node] if parent in self.categories)

    def reals_of(self, node: int) -> tuple[int, ...]:
        """The real parents, then the node itself if it is real."""
        return tuple(own for own in (*self.parents[node], node) if own in self.reals)

    def size_of(self, nodes: Iterable[int]) -> int:
        return math.prod(self.sizes[node] for node in nodes)

    def n_settings(self, node: int) -> int:
        return self.size_of(self.discrete_parents(node))

    def settings(self, nodes: Iterable[int]) -> Iterable[tuple[Label, ...]]:
        return itertools.product(*(self.nodes[node].levels for node in nodes))

    def strides(self, nodes: Sequence[int]) -> dict[int, int]:
        """Each node's step in a table over these nodes."""
        result, step = {}, 1
        for node in reversed(nodes):
            result[node], step = step, step * self.sizes[node]
        return result

    def ancestors(self, nodes: Iterable[int]) -> frozenset[int]:
        """The nodes themselves too."""
        found = set(nodes)
        for node in reversed(self.order):
            if node in found:
                found.update(self.parents[node])
        return frozenset(found)

    # Where each node's numbers lie. Tied nodes have the same places.

    @cached_property
    def ranks(self) -> list[int]:
        """The place of each node's table among the distinct tables."""
        places = {leader: place for place, leader in enumerate(self.sharing)}
        return [places[leader] for leader in self.representatives]

    def _starts(self, nodes: range, size: Callable[[int], int]) -> list[int]:
        """Per node, the sum of the sizes of the tables of `nodes` before its own; and the total."""
        sizes = [
            self.n_settings(node) * size(node) if node in nodes and node == leader else 0
            for node, leader in enumerate(self.representatives)
        ]
        starts = list(itertools.accumulate(sizes, initial=0))
        return [starts[leader] for leader in (*self.representatives, -1)]

    @cached_property
    def first_cells(self) -> list[int]:
        """In the line of all the categories' tables."""
        return self._starts(self.categories, lambda node: self.sizes[node])

    @cached_property
    def first_lines(self) -> list[tuple[int, int]]:
        """In the real nodes' parameters and statistics, as `kernels.regions` lays them out."""
        widths = [len(self.reals_of(node)) for node in range(len(self.nodes))]
        parameters = self._starts(self.reals, lambda node: widths[node] + 2)
        statistics = self._starts(self.reals, lambda node: 1 + widths[node] + widths[node] ** 2)
        return list(zip(parameters, statistics, strict=True))

    # Encoded rows

    def home(self, node: int) -> tuple[int, int]:
        """The node's array among the encoded ones, and its column there."""
        if node in self.categories:
            return CATEGORIES, node
        is_real = node in self.reals
        return (REALS, node - self.reals.start) if is_real else (2 + node - self.reals.stop, 0)

    def blank(self, n_rows: int) -> list[Values]:
        values = [blank(group, n_rows) for group in self.groups]
        return values if self.categories else [np.zeros((n_rows, 0), np.uint8), *values[1:]]

    def gaps(self, values: Sequence[Values]) -> Flags:
        """(rows, nodes)."""
        return np.hstack([gaps_in(own) for own in values])

    def cells(self, values: Sequence[Values], node: int) -> Values:
        """The columns of a node's family: its real parents, and itself."""
        own = values[self.home(node)[0]]
        if self.nodes[node].kind == "text":
            return own
        return read_only(own[:, [self.home(at)[1] for at in self.reals_of(node) or [node]]])
