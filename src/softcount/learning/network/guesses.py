"""Statistics to begin EM at: counts of what the rows show, with guesses for hidden nodes."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from softcount.arrays import Flags, Integers, Values
from softcount.families.categorical.cpts import CPTBlock
from softcount.families.product import Statistics
from softcount.families.statistics import Sums
from softcount.models.kmeans import KMeansInitializer
from softcount.models.mixture import MixtureModel
from softcount.models.network.graph import CATEGORIES, Graph
from softcount.models.network.model import NetworkModel
from softcount.models.network.plan import cpt_lookups
from softcount.tables.encoding import Rows, stack
from softcount.threads import SERIAL, Threads, spans


def informed_nodes(graph: Graph, rows: Rows) -> frozenset[int]:
    """The nodes that some row shows, and their ancestors."""
    return graph.ancestors(np.flatnonzero(~graph.gaps(rows.values).all(axis=0)).tolist())


def as_one_state(model: NetworkModel, node: int, values: Values, weights: Values) -> Sums:
    family = model.family(node)
    return family.statistics(family.prepare(values), np.array(weights)[None])


def _by_setting(model: NetworkModel, rows: Rows, node: int) -> Sums:
    graph, codes = model.graph, rows.values[CATEGORIES]
    switches, cells = graph.discrete_parents(node), graph.cells(rows.values, node)
    shown = np.flatnonzero(codes[:, switches].all(axis=1))
    settings = graph.settings_in(codes, switches)[shown]
    order = np.argsort(settings, kind="stable")
    present, firsts = np.unique(settings[order], return_index=True)
    result = model.family(node).statistics_from({})
    for setting, members in zip(present, np.split(shown[order], firsts[1:]), strict=False):
        own = as_one_state(model, node, cells[members], rows.weights[members])
        for part, sums in result.parts.items():
            sums[setting] = own[part][0]
    return result


def shown_statistics(model: NetworkModel, rows: Rows, threads: Threads = SERIAL) -> Statistics:
    """Each table's statistics from the rows that show its node and all the parents."""
    graph, tables = model.graph, cpt_lookups(model.graph, model.graph.categories)

    def count(span: slice) -> Sums:
        cells = CPTBlock(np.array(rows.values[CATEGORIES][span], np.int32), *tables)
        return model.tables.statistics(cells, rows.weights[None, span])

    def gather(leader: int) -> Sums:
        return reduce(operator.add, (_by_setting(model, rows, n) for n in graph.sharing[leader]))

    counts = reduce(operator.add, threads.map(count, spans(len(rows), 1 << 16)))
    return Statistics((counts, *threads.map(gather, graph.other_representatives)))


def overall_statistics(model: NetworkModel, rows: Rows) -> Statistics:
    """The rows' weight, and then each numeric table's statistics as if it had one setting."""
    graph, parts = model.graph, [Sums({"count": rows.weights.sum(keepdims=True)})]
    for node in graph.other_representatives:
        nodes = graph.sharing[node]
        values = stack([graph.cells(rows.values, own) for own in nodes])
        parts.append(as_one_state(model, node, values, np.tile(rows.weights, len(nodes))))
    return Statistics(tuple(parts))


class Guesser:
    """Clusters the rows for each hidden node, by the nearest shown nodes below it."""

    def __init__(
        self, model: NetworkModel, rows: Rows, latent: Sequence[int], random: np.random.Generator
    ) -> None:
        self.model, self.rows = model, rows
        # No row would ever correct noise in a table with nothing shown below it.
        tables = [model.graph.ranks[node] for node in informed_nodes(model.graph, rows)]
        cells = np.diff(model.tables.starts)
        self.informed = np.isin(np.arange(len(cells)), tables).repeat(cells)
        below = {node: _shown_below(model.graph, node, latent) for node in latent}
        self.seeders = {
            node: self._seeder(node, others, random) for node, others in below.items() if others
        }

    def _seeder(
        self, node: int, others: list[int], random: np.random.Generator
    ) -> KMeansInitializer:
        graph, rows = self.model.graph, self.rows
        mixture = MixtureModel.blank([graph.nodes[n] for n in others], graph.sizes[node], "diag")
        values = [np.empty((len(rows), 0))]
        for group in mixture.groups[1:]:
            homes = [graph.location(graph.places[column.name]) for column in group]
            cells = [rows.values[own][:, [place]] for own, place in homes]
            values.append(rows.values[homes[0][0]] if group[0].kind == "text" else np.hstack(cells))
        labels = rows.values[CATEGORIES][:, node].astype(np.intp) - 1
        return KMeansInitializer(mixture, Rows(tuple(values), rows.weights, labels), random)

    def __call__(
        self, _: object, randoms: Sequence[np.random.Generator], careful: Flags
    ) -> Statistics:
        """For a stack of one, as networks share none."""
        codes, (random,) = self.rows.values[CATEGORIES].copy(), randoms
        for node, seeder in self.seeders.items():
            codes[:, node] = _aligned(seeder, seeder.states(randoms, careful)[0]) + 1
        rows = replace(self.rows, values=(codes, *self.rows.values[1:]))
        counts, *others = shown_statistics(self.model, rows).parts
        # Noise parts the states that clustering left alike, and reaches tables that it does not.
        even = 0.02 * self.rows.weights.sum() / np.diff(self.model.tables.starts)
        sums = counts["count"] + even.repeat(np.diff(self.model.tables.starts))
        shape = 50.0 if careful[0] else 2.0
        noise = np.where(self.informed, random.gamma(shape, 1 / shape, sums.shape), 1)
        return Statistics((Sums({"count": sums * noise}), *others))


def _shown_below(graph: Graph, node: int, latent: Sequence[int]) -> list[int]:
    level = {node}
    while level := {child for own in level for child in graph.children[own]}:
        if shown := level.difference(latent):
            return sorted(shown)
    return []


def _aligned(seeder: KMeansInitializer, states: Integers) -> Integers:
    """The states numbered along one direction, so that nodes that share a table agree."""
    if seeder.labels.max() >= 0:
        return states
    own, size = states[seeder.order], seeder.n_states
    heights = seeder.points @ np.sqrt(np.arange(seeder.points.shape[1]) + 1.0)
    means = np.bincount(own, heights, size) / np.maximum(np.bincount(own, minlength=size), 1)
    return np.argsort(np.argsort(means))[states]
