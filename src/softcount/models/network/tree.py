"""A junction tree, compiled to a flat schedule and run over rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.families.categorical.cpts import CPTs
from softcount.kernels.junction import LOG_MAX, LOG_SUM, SUM, Evidence, Schedule
from softcount.kernels.lanes import WIDTH
from softcount.models.network.cliques import Scope, hosts, triangulate
from softcount.models.network.graph import Graph

CHUNK = 512  # entries of a clique that are worked on together
LANES = 2 * WIDTH
WIDE_WORK = 1 << 28  # bytes: a tree that would take more with a row in every lane takes one row


def index_map(graph: Graph, nodes: Sequence[int], strides: Mapping[int, int]) -> Integers:
    """For each setting of the nodes, the last one fastest, Σ level × stride."""
    result = np.zeros(1, np.intp)
    for node in nodes:
        if node in strides:
            steps = np.arange(0, graph.sizes[node] * strides[node], strides[node])
            result = (result[:, None] + steps).ravel()
        else:
            result = result.repeat(graph.sizes[node])
    return result


def whole_numbers(lines: Sequence[Sequence[int]], width: int) -> Integers:
    return np.array(lines, np.intp).reshape(len(lines), width)


class Tree:
    """Its factors are the tables of `nodes`, over their `unknown` members, and some likelihoods.

    Its size is known before anything of that size is allocated.
    """

    def __init__(
        self, graph: Graph, nodes: Sequence[int], unknown: frozenset[int], scopes: Sequence[Scope]
    ) -> None:
        self.graph, self.nodes = graph, nodes
        families = [(*graph.parents[node], node) for node in nodes]
        self.scopes = [tuple(own for own in family if own in unknown) for family in families]
        self.scopes += scopes
        self.cliques = triangulate(graph.sizes, self.scopes)
        separators = [clique.separator for clique in self.cliques]
        # The work array holds factors, messages, cliques and one spare entry.
        sizes = [*map(graph.size_of, self.scopes + separators), *(c.size for c in self.cliques)]
        self.slots = list(accumulate(sizes, initial=0))
        self.entries = self.slots[-1] + 1
        # Where each likelihood, and each unknown node's marginal, lies in its array.
        self.lines = list(accumulate(map(graph.size_of, scopes), initial=0))
        own = [node for node in nodes if node in unknown]
        *starts, self.n_levels = accumulate((graph.sizes[node] for node in own), initial=0)
        self.marginals = dict(zip(own, starts, strict=True))

    @cached_property
    def schedule(self) -> Schedule:
        graph, slots, ends = self.graph, self.slots, [0]
        maps: list[Integers] = [np.zeros(0, np.intp)]

        def stored(nodes: Sequence[int], strides: Mapping[int, int]) -> int:
            maps.append(index_map(graph, nodes, strides))
            ends.append(ends[-1] + len(maps[-1]))
            return ends[-2]

        def slot(place: int) -> tuple[int, int]:
            return slots[place], slots[place + 1] - slots[place]

        tables, terms = [], list[tuple[int, int]]()
        for place, (node, scope) in enumerate(zip(self.nodes, self.scopes, strict=False)):
            strides, first = graph.strides((*graph.parents[node], node)), len(terms)
            terms += [term for term in strides.items() if term[0] not in scope]
            own = (node, graph.sizes[node], self.marginals[node]) if node in scope else (-1, 0, 0)
            cells = graph.first_cells[node], stored(scope, strides)
            tables.append((*slot(place), *cells, first, len(terms), *own))
        likelihoods = [(*slot(len(tables) + at), line) for at, line in enumerate(self.lines[:-1])]
        scopes, guests = self.scopes + [c.separator for c in self.cliques], defaultdict(list)
        for place, host in enumerate(hosts(self.cliques, self.scopes)):
            guests[host].append(place)
        cliques, inputs, members = [], list[tuple[int, ...]](), list[tuple[int, int]]()
        for place, clique in enumerate(self.cliques):
            nodes, first = clique.separator + clique.own, len(inputs)
            cut = max(len(nodes) - 1, 0)
            while cut and graph.size_of(nodes[cut - 1 :]) <= CHUNK:
                cut -= 1
            for guest in guests[place]:
                strides = graph.strides(scopes[guest])
                high, low = stored(nodes[:cut], strides), stored(nodes[cut:], strides)
                inputs.append((*slot(guest), high, low))
            bounds = accumulate(map(len, clique[:2]), initial=len(members))
            run, chunk = graph.size_of(clique.own), graph.size_of(nodes[cut:])
            message = slots[len(self.scopes) + place]
            line = *slot(len(scopes) + place), run, message, chunk, first, len(inputs), *bounds
            cliques.append(line)
            members += [(node, graph.sizes[node]) for node in nodes]
        lists = (tables, 9), (terms, 2), (likelihoods, 3), (cliques, 10), (inputs, 4), (members, 2)
        return Schedule._make([*(whole_numbers(*own) for own in lists), np.concatenate(maps)])

    def lanes(self, n_rows: int, memory: int) -> int:
        is_wide = 4 * n_rows >= LANES and 8 * LANES * self.entries <= min(WIDE_WORK, memory // 4)
        return LANES if is_wide else 1

    def run(
        self,
        kernel: Callable[..., None],
        tables: CPTs,
        codes: Integers,
        likelihoods: Floats,
        lanes: int,
        *outputs: Any,
        maximize: bool = False,
    ) -> Floats:
        """The rows' log probabilities under the factors. `outputs` are the kernel's own."""
        buffer = np.empty(self.entries * lanes + 8)
        skip = -buffer.ctypes.data % 64 // 8  # to the start of a cache line
        work = buffer[skip : skip + self.entries * lanes].reshape(-1, lanes)
        scores = np.full(len(codes), np.nan)
        for mode in (LOG_MAX,) if maximize else (SUM, LOG_SUM):
            if len(chosen := np.flatnonzero(np.isnan(scores))):
                cells = tables.parameters["probability"] if mode == SUM else tables.logs
                given = Evidence(cells[0], codes, likelihoods, chosen)
                kernel((0,) * lanes, self.schedule, given, mode, work, scores, *outputs)
        return scores
