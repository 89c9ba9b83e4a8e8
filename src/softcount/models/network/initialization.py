"""EM begins at the statistics of what the rows observe, with guesses for hidden nodes."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from softcount.arrays import Flags, Floats, Integers, Values
from softcount.families.categorical.cpts import CPTBlock
from softcount.families.product import Statistics
from softcount.families.statistics import Sums
from softcount.models.kmeans import KMeansInitializer
from softcount.models.mixture.model import MixtureModel
from softcount.models.network.graph import CATEGORIES, Graph, observed_nodes
from softcount.models.network.model import NetworkModel
from softcount.models.network.plan import cpt_lookups
from softcount.tables.encoding import Rows, stack
from softcount.threads import SERIAL, Threads, spans


def observed_statistics(model: NetworkModel, rows: Rows, threads: Threads = SERIAL) -> Statistics:
    """Count for each table the rows that observe its node and all the parents."""
    graph, lookups = model.graph, cpt_lookups(model.graph, model.graph.categories)

    def of_categories(span: slice) -> Sums:
        cells = CPTBlock(np.array(rows.values[CATEGORIES][span], np.int32), *lookups)
        return model.tables.statistics(cells, rows.weights[None, span])

    def of_table(representative: int) -> Sums:
        tied = graph.sharing[representative]
        return reduce(operator.add, (_by_setting(model, rows, node) for node in tied))

    counts = reduce(operator.add, threads.map(of_categories, spans(len(rows), 1 << 16)))
    return Statistics((counts, *threads.map(of_table, graph.other_representatives)))


def overall_statistics(model: NetworkModel, rows: Rows) -> Statistics:
    """Return the rows' weight, and each other table's statistics as if it had one setting."""
    graph, parts = model.graph, [Sums({"count": rows.weights.sum(keepdims=True)})]
    for node in graph.other_representatives:
        tied = graph.sharing[node]
        values = stack([graph.cells(rows.values, member) for member in tied])
        parts.append(_as_one_state(model, node, values, np.tile(rows.weights, len(tied))))
    return Statistics(tuple(parts))


def _as_one_state(model: NetworkModel, node: int, values: Values, weights: Floats) -> Sums:
    family = model.family(node)
    return family.statistics(family.prepare(values), np.array(weights)[None])


def _by_setting(model: NetworkModel, rows: Rows, node: int) -> Sums:
    graph, codes = model.graph, rows.values[CATEGORIES]
    parents, cells = graph.discrete_parents(node), graph.cells(rows.values, node)
    observed = np.flatnonzero(codes[:, parents].all(axis=1))
    settings = graph.settings_in(rows.values, parents)[observed]
    order = np.argsort(settings, kind="stable")
    present, firsts = np.unique(settings[order], return_index=True)
    result = model.family(node).statistics_from({})
    for setting, members in zip(present, np.split(observed[order], firsts[1:]), strict=False):
        statistics = _as_one_state(model, node, cells[members], rows.weights[members])
        for part, sums in result.parts.items():
            sums[setting] = statistics[part][0]
    return result


class HiddenNodeInitializer:
    """This clusters the rows for each latent node, by the nearest observed nodes below it."""

    def __init__(
        self, model: NetworkModel, rows: Rows, latent: Sequence[int], random: np.random.Generator
    ) -> None:
        self.model, self.rows, graph = model, rows, model.graph
        self.n_cells = np.diff(model.tables.starts)
        # No row would ever correct noise in a table with nothing observed below it.
        informed = graph.ancestors(observed_nodes(graph.gaps(rows.values)))
        is_informed = np.isin(range(len(self.n_cells)), [graph.ranks[node] for node in informed])
        self.takes_noise = is_informed.repeat(self.n_cells)
        self.clusterings: dict[int, KMeansInitializer] = {}
        for node in latent:
            indicators = _observed_below(graph, node, latent)
            if indicators:
                self.clusterings[node] = self._clustering(node, indicators, random)

    def _clustering(
        self, node: int, indicators: list[int], random: np.random.Generator
    ) -> KMeansInitializer:
        graph, rows = self.model.graph, self.rows
        mixture = MixtureModel.blank(graph.columns(indicators), graph.sizes[node], "diag")
        values = [np.empty((len(rows), 0))]
        for family in mixture.emissions:
            places = [graph.location(graph.places[column.name]) for column in family.columns]
            if family.columns[0].is_text:
                values.append(rows.values[places[0][0]])
            else:
                values.append(np.hstack([rows.values[group][:, [at]] for group, at in places]))
        labels = rows.values[CATEGORIES][:, node].astype(np.intp) - 1
        return KMeansInitializer(mixture, Rows(tuple(values), rows.weights, labels), random)

    def __call__(
        self, _: object, randoms: Sequence[np.random.Generator], careful: Flags
    ) -> Statistics:
        """Guess the statistics of one start, as networks are never stacked."""
        codes, (random,) = self.rows.values[CATEGORIES].copy(), randoms
        for node, clustering in self.clusterings.items():
            codes[:, node] = _aligned(clustering, clustering.states(randoms, careful)[0]) + 1
        rows = replace(self.rows, values=(codes, *self.rows.values[1:]))
        counts, *others = observed_statistics(self.model, rows).parts
        # Noise parts the states that clustering left alike, and reaches tables that it does not.
        even = 0.02 * self.rows.weights.sum() / self.n_cells
        smoothed = counts["count"] + even.repeat(self.n_cells)
        shape = 50.0 if careful[0] else 2.0
        noise = np.where(self.takes_noise, random.gamma(shape, 1 / shape, smoothed.shape), 1)
        return Statistics((Sums({"count": smoothed * noise}), *others))


def _observed_below(graph: Graph, node: int, latent: Sequence[int]) -> list[int]:
    """Find the observed nodes in the first generation of descendants that has any."""
    generation = set(graph.children[node])
    while generation and generation.issubset(latent):
        generation = {child for member in generation for child in graph.children[member]}
    return sorted(generation.difference(latent))


def _aligned(clustering: KMeansInitializer, states: Integers) -> Integers:
    """Number the states along one direction, so that nodes that share a table agree."""
    if clustering.labels.max() >= 0:
        return states
    ordered, size = states[clustering.order], clustering.n_states
    heights = clustering.points @ np.sqrt(np.arange(clustering.points.shape[1]) + 1.0)
    n_rows = np.maximum(np.bincount(ordered, minlength=size), 1)
    return np.argsort(np.argsort(np.bincount(ordered, heights, size) / n_rows))[states]
