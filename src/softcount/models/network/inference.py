"""What a network says about encoded rows, exactly."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from softcount.arrays import Floats, Integers, Values
from softcount.families.distribution import Distribution
from softcount.families.gaussian.bayesian_regression import StudentLine
from softcount.kernels.junction import choose
from softcount.models.network.cliques import Scope
from softcount.models.network.graph import CATEGORIES, REALS, shown_in
from softcount.models.network.model import NetworkBlock, NetworkModel, NetworkPosterior
from softcount.models.network.pieces import Divider, within
from softcount.models.network.plan import Likelihood, regions
from softcount.models.network.sampling import copies, forward
from softcount.tables.encoding import Rows, stack
from softcount.threads import SERIAL, Threads

Result = TypeVar("Result")


def rows_of(values: Sequence[Values]) -> Rows:
    return Rows(tuple(values), np.broadcast_to(1.0, len(values[CATEGORIES])))


@dataclass(frozen=True)
class Engine:
    """Results come with each row's log probability, and mean nothing where that is -inf."""

    model: NetworkModel
    memory: int
    threads: Threads = SERIAL

    def _visit(
        self,
        rows: Rows,
        work: Callable[[NetworkBlock, Any], Result],
        wanted: Collection[int],
        asked: Scope = (),
        random: np.random.Generator | None = None,
    ) -> Iterator[tuple[Integers, Result]]:
        """Each piece's rows, and work(its block, its own generator)."""
        graph = self.model.graph
        pieces = Divider(graph, graph.gaps(rows.values), self.memory, wanted, asked).pieces()
        generators = random.spawn(len(pieces)) if random else [None] * len(pieces)
        return within(pieces, self.memory, self.threads).map(
            lambda at: (pieces[at].rows, work(self.model.block(pieces[at], rows), generators[at])),
            range(len(pieces)),
        )

    def scores(self, rows: Rows) -> Floats:
        result = np.empty(len(rows))
        for where, own in self._visit(rows, lambda block, _: self.model.beliefs(block, True), ()):
            result[where] = own.scores
        return result

    def joint(self, rows: Rows, nodes: Scope) -> tuple[Floats, Floats]:
        """(rows, settings): the joint posterior of categories that no row shows."""
        asked = nodes if len(nodes) > 1 else ()

        def work(block: NetworkBlock, _: object) -> tuple[Floats, Floats]:
            beliefs = self.model.beliefs(block)
            table = beliefs.posteriors[-1] if asked else self._marginal(block, beliefs, *nodes)
            return beliefs.scores, table

        found = list(self._visit(rows, work, nodes, asked))  # which refuses a table too large
        scores, table = np.empty(len(rows)), np.empty((len(rows), self.model.graph.size_of(nodes)))
        for where, own in found:
            scores[where], table[where] = own[0], own[1].T
        return scores, table

    def _marginal(self, block: NetworkBlock, beliefs: NetworkPosterior, node: int) -> Floats:
        first = block.circuit.tree.marginals[node]
        return beliefs.marginals[first : first + self.model.graph.sizes[node]]

    def _moments(self, region: Likelihood, values: Sequence[Values], noise: Any = 0.0) -> Floats:
        """Means and variances: (2, nodes, settings, rows)."""
        moments = np.zeros((2, len(region.nodes), region.size, len(values[REALS])))
        moments[0] = noise
        self.model.integrate(region, values, moments=moments)
        return moments

    def marginals(self, row: Rows, nodes: Collection[int]) -> tuple[float, dict[int, Distribution]]:
        """For a single row, the distributions of nodes that it does not show."""
        ((_, result),) = self._visit(row, lambda block, _: self._marginals(block, nodes), nodes)
        return result

    def _marginals(
        self, block: NetworkBlock, nodes: Collection[int]
    ) -> tuple[float, dict[int, Distribution]]:
        graph, values, beliefs = self.model.graph, block.rows.values, self.model.beliefs(block)
        result, chances = {}, beliefs.marginals[:, 0].tolist()
        for node in (node for node in nodes if node in graph.categories):
            column, first = graph.nodes[node], block.circuit.tree.marginals[node]
            own = chances[first : first + len(column.levels)]
            result[node] = Distribution(column.name, dict(zip(column.levels, own, strict=True)))
        for factor, posterior in zip(block.circuit.likelihoods, beliefs.posteriors, strict=False):
            places = {node: at for at, node in enumerate(factor.nodes) if node in nodes}
            if places and factor.is_region:
                from scipy.stats import norm

                means, variances = self._moments(factor, values)[..., 0]
                for node, at in places.items():
                    parts = norm(means[at], np.sqrt(variances[at]))
                    parts = self._given_parents(factor, values, at) or parts
                    result[node] = Distribution._mixture(graph.names[node], posterior[:, 0], parts)
            elif places:
                (node,), states = places, factor.by_state(values[CATEGORIES], posterior)[:, 0]
                result[node] = self.model.family(node).query(graph.cells(values, node), 0, states)
        return float(beliefs.scores[0]), result

    def _given_parents(self, region: Likelihood, values: Sequence[Values], at: int) -> Any:
        """A node's own t by setting, if one row shows its real parents and nothing below it."""
        graph, node = self.model.graph, region.nodes[at]
        family, cells = self.model.family(node), graph.cells(values, node)
        if not isinstance(family, StudentLine) or np.isnan(cells[:, :-1]).any():
            return None
        if node in graph.ancestors(shown_in(graph.gaps(values))):
            return None
        states = region.maps[at] + region.offsets(values[CATEGORIES])[at]
        return family.given_predictors(cells.repeat(region.size, axis=0), states)

    def _filled(
        self, rows: Rows, work: Callable[[NetworkBlock, Any], Any], *arguments: Any, count: int = 1
    ) -> tuple[Floats, list[Values]]:
        """The pieces' scores and new rows, `count` to a row, put back in order."""
        wheres, results = zip(*self._visit(rows, work, *arguments), strict=True)
        scores, pieces = zip(*results, strict=True)
        order = np.argsort(np.concatenate(wheres), kind="stable")
        each = (order[:, None] * count + np.arange(count)).ravel()
        values = [stack(own)[each] for own in zip(*pieces, strict=True)]
        return np.concatenate(scores)[order], values

    def best(self, rows: Rows, nodes: Collection[int]) -> tuple[Floats, list[Values]]:
        """The rows with each gap of these nodes at its own best value."""
        return self._filled(rows, self._best, nodes)

    def _best(self, block: NetworkBlock, _: object) -> tuple[Floats, list[Values]]:
        graph, beliefs, old = self.model.graph, self.model.beliefs(block), block.rows.values
        values = copies(old, 1)
        for node in block.circuit.tree.marginals:
            values[CATEGORIES][:, node] = self._marginal(block, beliefs, node).argmax(axis=0) + 1
        for factor, posterior in zip(block.circuit.likelihoods, beliefs.posteriors, strict=False):
            if factor.gappy:
                means = self._moments(factor, old)[0]
                best = means[:, 0] + ((means - means[:, :1]) * posterior).sum(axis=1)
                values[REALS][:, [graph.home(node)[1] for node in factor.nodes]] = best.T
            elif (node := factor.nodes[0]) not in graph.reals:
                cells, states = graph.cells(old, node), factor.by_state(old[CATEGORIES], posterior)
                values[graph.home(node)[0]] = self.model.family(node).fill(cells, states)
        return beliefs.scores, values

    def _choose(
        self, block: NetworkBlock, chances: Floats, maximize: bool
    ) -> tuple[Floats, list[Values]]:
        """Copies of the rows, as many as `chances` has, with the tree's categories filled in."""
        model, codes, count = self.model, block.codes(), chances.shape[1]
        chosen = codes[:, None].repeat(count, axis=1)
        arguments = model.tables, codes, model.log_likelihoods(block), block.lanes, chances, chosen
        scores = block.circuit.tree.run(choose, *arguments, maximize=maximize)
        model.add_settled(block, scores)
        values = copies(block.rows.values, count)
        values[CATEGORIES][:] = chosen.reshape(values[CATEGORIES].shape)
        return scores, values

    def most_probable(self, row: Rows) -> tuple[Floats, list[Values]]:
        """The likeliest setting of all the categories; other nodes at their best, given that."""
        every, no_chances = range(len(self.model.graph.nodes)), np.empty((1, 1, 0))
        scores, values = self._filled(
            row, lambda block, _: self._choose(block, no_chances, True), self.model.graph.categories
        )
        if scores[0] == -np.inf or len(every) == len(self.model.graph.categories):
            return scores, values
        return scores, self.best(rows_of(values), every)[1]

    def draw(
        self, rows: Rows, random: np.random.Generator, count: int = 1
    ) -> tuple[Floats, list[Values]]:
        """`count` joint draws of all the gaps of each row."""
        graph = self.model.graph

        def work(block: NetworkBlock, random: np.random.Generator) -> tuple[Floats, list[Values]]:
            chances = random.random((len(block.rows), count, len(block.circuit.tree.cliques)))
            scores, values = self._choose(block, chances, False)
            impossible = np.isinf(scores).repeat(count)  # any levels will do for these
            values[CATEGORIES][impossible] = 1
            # Real nodes with no shown descendant are drawn forward, which costs far less.
            shown = shown_in(graph.gaps(block.rows.values))
            unknown = block.circuit.pattern.unknown.difference(graph.categories)
            for region in regions(graph, graph.ancestors(shown), unknown):
                if region.gappy:
                    noise = random.standard_normal((len(region.nodes), 1, len(impossible)))
                    drawn = self._moments(region, values, noise)[0, :, 0]
                    values[REALS][:, [graph.home(node)[1] for node in region.nodes]] = drawn.T
            forward(self.model, values, range(len(graph.nodes)), random)
            return scores, values

        return self._filled(rows, work, (), (), random, count=count)
