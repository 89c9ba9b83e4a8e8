"""A network's parameters, and its E-step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from softcount.arrays import Floats, Integers, Values, read_only
from softcount.families.base import Family
from softcount.families.categorical.category import Categorical
from softcount.families.categorical.cpts import CPTBlock, CPTs
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.families.product import Product, Statistics, families_for
from softcount.families.statistics import Moments, Sums
from softcount.kernels.junction import propagate
from softcount.kernels.regions import integrate
from softcount.models.network import averaging
from softcount.models.network.graph import CATEGORIES, REALS, Graph
from softcount.models.network.pieces import PatternGroup
from softcount.models.network.plan import InferencePlan, Likelihood
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows

NOTHING = np.empty(0)
NO_MARGINALS = np.empty((0, 0))
NO_MOMENTS = np.empty((0, 0, 0, 0))


class NetworkBlock(NamedTuple):
    """A piece's rows."""

    circuit: InferencePlan
    lanes: int
    rows: Rows
    prepared: list[Any]  # per likelihood, its family's block
    settled: tuple[Integers, Floats] | None = None  # cells and counts that no pass changes

    def codes(self) -> Integers:
        return np.array(self.rows.values[CATEGORIES], np.int32, order="C")


class NetworkPosterior(NamedTuple):
    scores: Floats
    marginals: Floats  # (levels of the unknown categories, rows)
    posteriors: list[Floats]  # per likelihood (settings, rows), and then that of the nodes asked


@dataclass(frozen=True, eq=False)
class NetworkModel(Product):
    """The first family holds the tables of all categories. Each other table is a family."""

    graph: Graph

    @classmethod
    def blank(cls, graph: Graph) -> Self:
        tables, others = [], list[Family]()
        for node in graph.sharing:
            column, states = graph.nodes[node], graph.n_settings(node)
            if node in graph.categories:
                tables.append(Categorical((column,), states))
            elif node in graph.reals:
                columns = tuple(graph.nodes[own] for own in graph.reals_of(node))
                others.append(LinearGaussianFamily(columns, states))
            else:
                others += families_for([column], states, "diag")
        return cls((CPTs.of(tables), *others), graph)

    @property
    def groups(self) -> list[tuple[Column, ...]]:
        return self.graph.groups

    @property
    def tables(self) -> CPTs:
        assert isinstance(self.families[0], CPTs)
        return self.families[0]

    def place(self, node: int) -> int:
        """Which of the families holds the node's parameters."""
        return max(self.graph.ranks[node] - len(self.tables.members) + 1, 0)

    def family(self, node: int) -> Family:
        """The node's own: its states are the settings of its category parents."""
        if place := self.place(node):
            return self.families[place]
        rank, lines = self.graph.ranks[node], self.tables.parameters.items()
        parameters = {part: self.tables.table(rank, line) for part, line in lines}
        return replace(self.tables.members[rank], parameters=parameters)

    @cached_property
    def _lines(self) -> Floats:
        own = [family.lines for family in self.families if isinstance(family, LinearGaussianFamily)]
        return np.concatenate(own, axis=None)

    # Passes

    def block(self, piece: PatternGroup, rows: Rows, to_count: bool = False) -> NetworkBlock:
        rows, circuit = rows[piece.rows], piece.circuit
        prepared = [
            None
            if own.is_region
            else self.family(own.nodes[0]).prepare(self.graph.cells(rows.values, own.nodes[0]))
            for own in circuit.likelihoods
        ]
        block = NetworkBlock(circuit, piece.lanes, rows, prepared)
        if not to_count:
            return block
        cells = CPTBlock(block.codes(), *circuit.settled)
        counts = self.tables.statistics(cells, rows.weights[None])["count"][0]
        return block._replace(settled=(used := np.flatnonzero(counts), counts[used]))

    def integrate(
        self,
        region: Likelihood,
        values: Sequence[Values],
        by_setting: Floats = NO_MARGINALS,
        sums: Floats = NOTHING,
        moments: Floats = NO_MOMENTS,
    ) -> None:
        if self.averages:
            families: Any = list(map(self.family, region.nodes))
            outputs = families, region, values, by_setting, sums, moments
            if any(family.jensen_gap for family in families):
                return averaging.integrate_variational(*outputs)
            if len(by_setting) and any(family.counted for family in families):
                return averaging.integrate_predictive(*outputs)
        reals, offsets = read_only(values[REALS]), region.offsets(values[CATEGORIES])
        return integrate(region.equations, self._lines, reals, offsets, by_setting, sums, moments)

    def log_likelihoods(self, block: NetworkBlock, to_count: bool = False) -> Floats:
        """(the likelihoods' settings, rows).

        A region with one setting changes no posterior, so its score can wait until it is counted.
        """
        lines, values = block.circuit.tree.lines, block.rows.values
        result = np.zeros((lines[-1], len(block.rows)))
        for at, own in enumerate(block.circuit.likelihoods):
            out = result[lines[at] : lines[at + 1]]
            if own.is_region:
                if own.size > 1 or not to_count:
                    self.integrate(own, values, out)
                continue
            logs = np.zeros((own.numbers, len(block.rows)))
            self.family(own.nodes[0]).add_log_probability(block.prepared[at], logs)
            out[:] = logs[own.states(values[CATEGORIES])]
        return result

    def _propagate(
        self, block: NetworkBlock, weights: Floats, counts: Floats, with_marginals: bool
    ) -> NetworkPosterior:
        """Without the settled tables. Posteriors are times the weights, if there are any."""
        tree, n_rows = block.circuit.tree, len(block.rows)
        if block.circuit.is_settled:
            return NetworkPosterior(np.zeros(n_rows), np.zeros((0, n_rows)), [])
        likelihoods = self.log_likelihoods(block, to_count=counts is not NOTHING)
        marginals = np.zeros((tree.n_levels, n_rows)) if with_marginals else NO_MARGINALS
        outputs = weights, counts, marginals, (posteriors := np.zeros_like(likelihoods))
        scores = tree.run(propagate, self.tables, block.codes(), likelihoods, block.lanes, *outputs)
        return NetworkPosterior(scores, marginals, np.split(posteriors, tree.lines[1:-1]))

    def add_settled(self, block: NetworkBlock, scores: Floats) -> None:
        if len(block.circuit.settled[0]):
            cells = CPTBlock(block.codes(), *block.circuit.settled)
            self.tables.add_log_probability(cells, scores[None])

    def beliefs(self, block: NetworkBlock, scores_only: bool = False) -> NetworkPosterior:
        """Each row's log probability and posteriors, which mean nothing if it is impossible."""
        weights = NOTHING if scores_only else np.ones(len(block.rows))
        beliefs = self._propagate(block, weights, NOTHING, not scores_only)
        self.add_settled(block, beliefs.scores)
        return beliefs

    def e_step(self, block: NetworkBlock) -> tuple[Statistics, float]:
        """The E-step: soft counts and the log-likelihood."""
        assert block.settled
        (cells, settled), weights = block.settled, np.array(block.rows.weights)
        counts = np.zeros((1, self.tables.starts[-1]))
        counts[0, cells] = settled
        scores, _, posteriors = self._propagate(block, weights, counts[0], False)
        log_likelihood = (weights * scores).sum() + (settled * self.tables.logs[0, cells]).sum()
        others, rest = self._other_statistics(block, posteriors)
        return Statistics((Sums({"count": counts}), *others)), float(log_likelihood + rest)

    def _other_statistics(
        self, block: NetworkBlock, posteriors: Sequence[Floats]
    ) -> tuple[list[Sums], float]:
        """Also the log-likelihood of the regions whose scores waited."""
        graph, values, found = self.graph, block.rows.values, dict[int, Sums]()

        def add(node: int, statistics: Sums) -> None:
            place = self.place(node)
            found[place] = found[place] + statistics if place in found else statistics

        sums, integrated, rest = np.zeros(graph.first_lines[-1][1]), set[int](), 0.0
        for own, prepared, posterior in zip(
            block.circuit.likelihoods, block.prepared, posteriors, strict=False
        ):
            if own.is_region:
                self.integrate(own, values, posterior, sums)
                rest += posterior.sum() if own.size == 1 else 0.0
                integrated.update(graph.representatives[node] for node in own.nodes)
            else:
                weights = own.by_state(values[CATEGORIES], posterior)
                add(own.nodes[0], self.family(own.nodes[0]).statistics(prepared, weights))
        for node in integrated:
            size, first = len(graph.reals_of(node)), graph.first_lines[node][1]
            width = 1 + size + size * size
            lines = sums[first : first + width * graph.n_settings(node)].reshape(-1, width)
            count, mean, lower = np.split(lines, [1, 1 + size], axis=1)
            square = lower.reshape(-1, size, size)
            scatter = np.where(np.tri(size), square, square.transpose(0, 2, 1)).reshape(lower.shape)
            add(node, Moments({"count": count.repeat(size, 1), "mean": mean, "scatter": scatter}))
        return [
            found.get(place) or family.statistics_from({})
            for place, family in enumerate(self.families[1:], 1)
        ], rest
