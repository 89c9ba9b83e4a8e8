"""Rows are grouped by their patterns of gaps, so that each group's plan fits the memory."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from softcount.arrays import Flags, Integers
from softcount.errors import SoftcountError, listing
from softcount.models.network.graph import Graph, observed_nodes
from softcount.models.network.junction_tree import LANES
from softcount.models.network.plan import GapPattern, InferencePlan, plan_for
from softcount.models.network.triangulation import Scope
from softcount.threads import SERIAL, Threads, spans

# In entries of a tree, each of which takes a few nanoseconds a row:
GROUP_WORK = 1 << 22  # the work of one group
LARGE = 1 << 18  # a tree that is worth shrinking by splitting its rows
COMPILING = 400_000  # what it costs, per node, to compile some more plans
MOST_PRUNINGS = 256  # each takes a plan of its own
ROWS_OF_QUERY = 16  # up to this many rows may use the plan that serves any pattern

PlannedRows = Iterator[tuple[InferencePlan, Integers]]


class PatternGroup(NamedTuple):
    plan: InferencePlan
    rows: Integers
    lanes: int

    @property
    def memory(self) -> int:
        return 8 * (self.plan.tree.entries * self.lanes + self.plan.per_row * len(self.rows))


def threads_within(groups: Sequence[PatternGroup], memory: int, threads: Threads) -> Threads:
    """Return the threads, or just one if groups side by side would pass the memory limit."""
    peak = max((group.memory for group in groups), default=0)
    return threads if peak * threads.count <= memory else SERIAL


@dataclass(frozen=True)
class RowGrouper:
    """Plans keep the `wanted` nodes, beside the ancestors of observed ones.

    By default all nodes are kept, as long as that fits the memory.
    """

    graph: Graph
    gaps: Flags  # (rows, nodes)
    memory: int
    wanted: Collection[int] | None = None
    asked: Scope = ()

    def groups(self, pruned: bool = False) -> list[PatternGroup]:
        """Share out the rows. If `pruned`, each loses its barren nodes, where that is cheap."""
        return [
            PatternGroup(plan, rows[span], plan.tree.lanes(span.stop - span.start, self.memory))
            for plan, rows in (self._by_barren_nodes() if pruned else self._by_gaps())
            for span in spans(len(rows), self._rows_per_group(plan))
        ]

    def _rows_per_group(self, plan: InferencePlan) -> int:
        most = min(GROUP_WORK // 2, self.memory // 32) // plan.per_row
        size = max(min(GROUP_WORK // plan.entries, 32_768) // LANES, 1) * LANES
        return max(min(size, most), 1)

    def _fits(self, plan: InferencePlan) -> bool:
        return 8 * plan.entries <= self.memory

    def _by_gaps(self) -> PlannedRows:
        n_rows, every = len(self.gaps), frozenset(range(len(self.graph.nodes)))
        if 0 < n_rows <= ROWS_OF_QUERY and self.wanted is not None and not self.asked:
            general = plan_for(self.graph, GapPattern(every, every))
            if self._fits(general) and general.entries * n_rows <= 32 * LARGE:
                yield general, np.arange(n_rows)
                return
        # Rows that lack only what all rows lack, such as hidden nodes, often need no tree.
        n_gaps = self.gaps.sum(axis=1, dtype=np.int32)
        is_fullest = n_gaps == self.gaps.all(axis=0).sum()
        is_fullest &= is_fullest.sum() > ROWS_OF_QUERY
        for rows in np.flatnonzero(~is_fullest), np.flatnonzero(is_fullest):
            if len(rows):
                yield from self._split(rows)

    def _by_barren_nodes(self) -> PlannedRows:
        """Unless barren nodes are pruned, a posterior takes the guesses for them as evidence."""
        kept = ~self.gaps
        for node in reversed(self.graph.order):
            kept[:, list(self.graph.parents[node])] |= kept[:, [node]]
        masks = np.ascontiguousarray(np.packbits(kept, axis=1))
        patterns, of_row = np.unique(masks.view(f"V{masks.shape[1]}")[:, 0], return_inverse=True)
        if len(patterns) > MOST_PRUNINGS:
            yield from self._by_gaps()
            return
        for pattern in range(len(patterns)):
            yield from replace(self, wanted=())._split(np.flatnonzero(of_row == pattern))

    def _plan(self, rows: Integers, wanted: Collection[int] | None) -> InferencePlan:
        gaps, kept = self.gaps[rows], frozenset(range(len(self.graph.nodes)))
        if wanted is not None:
            kept = self.graph.ancestors([*observed_nodes(gaps), *wanted])
        unknown = kept.intersection(np.flatnonzero(gaps.any(axis=0)).tolist())
        return plan_for(self.graph, GapPattern(unknown, kept, self.asked))

    def _plan_of_one(self, row: Integers) -> InferencePlan:
        plan = self._plan(row, self.wanted)
        if not self._fits(plan):
            plan = self._plan(row, self.wanted or ())
        if not self._fits(plan):
            raise self._refusal(plan)
        return plan

    def _split(self, rows: Integers) -> PlannedRows:
        """Halve the rows while that pays: fewer rows have fewer nodes that any of them lacks."""
        plan = self._plan(rows, self.wanted)
        work, fits = plan.entries * len(rows), self._fits(plan)
        if fits and (plan.entries < LARGE or work < COMPILING * len(self.graph.nodes)):
            yield plan, rows
            return
        gaps = self.gaps[rows]
        worst = self._plan_of_one(rows[[gaps.sum(axis=1).argmax()]])
        if (gaps == gaps[0]).all():
            yield worst, rows
        elif fits and 8 * worst.entries > plan.entries:
            yield plan, rows
        else:
            for half in np.array_split(rows[np.lexsort(np.packbits(gaps, axis=1).T)], 2):
                yield from self._split(half)

    def _refusal(self, plan: InferencePlan) -> SoftcountError:
        graph, clique = self.graph, max(plan.tree.cliques, key=lambda clique: clique.size)
        members = graph.named(sorted(clique.nodes))
        linking = graph.named(
            node
            for factor in plan.likelihoods
            if factor.size * len(factor.nodes) >= clique.size > 1
            for node in factor.incomplete
        )
        cause = f", which the empty real nodes {listing(linking, 40)} link" if linking else ""
        needed = 8 * plan.entries
        return SoftcountError(
            f"The exact answer needs {decimal(needed) if needed < 1e21 else 'over 1 ZB'}, and the "
            f"memory limit is {decimal(self.memory)}. The largest clique joins "
            f"{len(members)} nodes: {listing(members, 40)}{cause}. "
            "Raise memory, use fewer arcs, or for a query choose method='sampling'."
        )
