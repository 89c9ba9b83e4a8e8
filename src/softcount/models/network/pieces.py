"""Sharing rows out among circuits, within a limit on memory that is checked first."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from softcount.arrays import Flags, Integers
from softcount.errors import SoftcountError, listing
from softcount.models.network.cliques import Scope
from softcount.models.network.graph import Graph, shown_in
from softcount.models.network.plan import InferencePlan, Pattern, plan_for
from softcount.models.network.tree import LANES
from softcount.threads import SERIAL, Threads, spans

# In entries of a tree, each of which takes a few nanoseconds a row:
PIECE = 1 << 22  # the work of one piece
LARGE = 1 << 18  # a tree that is worth shrinking by splitting its rows
COMPILING = 400_000  # what it costs, per node, to compile some more circuits
MOST_PRUNINGS = 256  # each takes a circuit of its own
ROWS_OF_QUERY = 16  # up to this many rows may use the circuit that serves any pattern


class PatternGroup(NamedTuple):
    circuit: InferencePlan
    rows: Integers
    lanes: int

    @property
    def memory(self) -> int:
        circuit = self.circuit
        return 8 * (circuit.tree.entries * self.lanes + circuit.per_row * len(self.rows))


def within(pieces: Sequence[PatternGroup], memory: int, threads: Threads) -> Threads:
    """The threads, unless pieces side by side would pass the limit."""
    peak = max((piece.memory for piece in pieces), default=0)
    return threads if peak * threads.count <= memory else SERIAL


@dataclass(frozen=True)
class Divider:
    """`wanted` are the nodes to keep beside the ancestors of shown ones.

    By default all are kept, as long as that fits the memory.
    """

    graph: Graph
    gaps: Flags  # (rows, nodes)
    memory: int
    wanted: Collection[int] | None = None
    asked: Scope = ()

    def pieces(self, pruned: bool = False) -> list[PatternGroup]:
        """`pruned` keeps for each row only what it shows and their ancestors, if that is cheap."""
        return [
            PatternGroup(
                circuit, rows[span], circuit.tree.lanes(span.stop - span.start, self.memory)
            )
            for circuit, rows in (self._pruned() if pruned else self._groups())
            for span in spans(len(rows), self._size(circuit))
        ]

    def _size(self, circuit: InferencePlan) -> int:
        most = min(PIECE // 2, self.memory // 32) // circuit.per_row
        size = max(min(PIECE // circuit.entries, 32_768) // LANES, 1) * LANES
        return max(min(size, most), 1)

    def _fits(self, circuit: InferencePlan) -> bool:
        return 8 * circuit.entries <= self.memory

    def _groups(self) -> Iterator[tuple[InferencePlan, Integers]]:
        n_rows, every = len(self.gaps), frozenset(range(len(self.graph.nodes)))
        if 0 < n_rows <= ROWS_OF_QUERY and self.wanted is not None and not self.asked:
            general = plan_for(self.graph, Pattern(every, every))
            if self._fits(general) and general.entries * n_rows <= 32 * LARGE:
                yield general, np.arange(n_rows)
                return
        # Rows that lack only what all rows lack, such as hidden nodes, often need no tree.
        counts = self.gaps.sum(axis=1, dtype=np.int32)
        plain = counts == self.gaps.all(axis=0).sum()
        plain &= plain.sum() > ROWS_OF_QUERY
        for rows in np.flatnonzero(~plain), np.flatnonzero(plain):
            if len(rows):
                yield from self._split(rows)

    def _pruned(self) -> Iterator[tuple[InferencePlan, Integers]]:
        """A posterior would otherwise take the guesses for such gaps as evidence."""
        kept = ~self.gaps
        for node in reversed(self.graph.order):
            kept[:, list(self.graph.parents[node])] |= kept[:, [node]]
        masks = np.ascontiguousarray(np.packbits(kept, axis=1))
        patterns, owners = np.unique(masks.view(f"V{masks.shape[1]}")[:, 0], return_inverse=True)
        if len(patterns) > MOST_PRUNINGS:
            yield from self._groups()
            return
        for pattern in range(len(patterns)):
            yield from replace(self, wanted=())._split(np.flatnonzero(owners == pattern))

    def _circuit(self, rows: Integers, wanted: Collection[int] | None) -> InferencePlan:
        gaps, kept = self.gaps[rows], frozenset(range(len(self.graph.nodes)))
        if wanted is not None:
            kept = self.graph.ancestors([*shown_in(gaps), *wanted])
        unknown = kept.intersection(np.flatnonzero(gaps.any(axis=0)).tolist())
        return plan_for(self.graph, Pattern(unknown, kept, self.asked))

    def _alone(self, row: Integers) -> InferencePlan:
        circuit = self._circuit(row, self.wanted)
        circuit = circuit if self._fits(circuit) else self._circuit(row, self.wanted or ())
        if not self._fits(circuit):
            raise self._refusal(circuit)
        return circuit

    def _split(self, rows: Integers) -> Iterator[tuple[InferencePlan, Integers]]:
        """Halve the rows while that pays: fewer rows have fewer nodes that any of them lacks."""
        circuit = self._circuit(rows, self.wanted)
        work, fits = circuit.entries * len(rows), self._fits(circuit)
        if fits and (circuit.entries < LARGE or work < COMPILING * len(self.graph.nodes)):
            yield circuit, rows
            return
        gaps = self.gaps[rows]
        worst = self._alone(rows[[gaps.sum(axis=1).argmax()]])
        if (gaps == gaps[0]).all():
            yield worst, rows
        elif fits and 8 * worst.entries > circuit.entries:
            yield circuit, rows
        else:
            for half in np.array_split(rows[np.lexsort(np.packbits(gaps, axis=1).T)], 2):
                yield from self._split(half)

    def _refusal(self, circuit: InferencePlan) -> SoftcountError:
        graph, clique = self.graph, max(circuit.tree.cliques, key=lambda clique: clique.size)
        members = sorted(clique.separator + clique.own)
        linking = [
            node
            for own in circuit.likelihoods
            if own.size * len(own.nodes) >= clique.size > 1
            for node in own.gappy
        ]
        cause = f", which the empty real nodes {listing(graph.named(linking), 40)} link"
        needed = 8 * circuit.entries
        return SoftcountError(
            f"The exact answer needs {decimal(needed) if needed < 1e21 else 'over 1 ZB'}, and the "
            f"memory limit is {decimal(self.memory)}. The largest clique joins "
            f"{len(members)} nodes: {listing(graph.named(members), 40)}{cause * bool(linking)}. "
            "Raise memory, use fewer arcs, or for a query choose method='sampling'."
        )
