"""A fitted network answers questions in the user's labels."""

from dataclasses import dataclass, field

import numpy as np

from softcount.arrays import Floats
from softcount.families.entries import Entry
from softcount.models.fit import ProductFit
from softcount.models.network.entries import node_entries
from softcount.models.network.graph import Graph
from softcount.models.network.model import NetworkModel


@dataclass(frozen=True, eq=False)
class NetworkFit(ProductFit):
    model: NetworkModel = field()

    @property
    def graph(self) -> Graph:
        return self.model.graph

    def node_entries(self, node: int) -> list[Entry]:
        """Return a node's parameters, each with a row for each setting of its discrete parents."""
        return node_entries(self.model, node)

    def setting_weights(self, node: int) -> Floats | None:
        """Return the weight of rows that each setting of a node's parents has met, if known."""
        if not self.statistics:
            return None
        if node in self.graph.categories:
            return np.asarray(self.model.cell_counts(self.statistics, node).sum(axis=1))
        parts = self.statistics.parts[self.model.place(node)].parts
        counts = parts.get("texts", parts.get("count"))
        return None if counts is None else counts[:, 0]

    def unseen_settings(self) -> dict[int, list[int]]:
        """Return by node the settings that have met no row, or in soft counts less than half."""
        graph, record, result = self.graph, self.record, {}
        if record is None:
            return {}
        half_row = 0.5 * min(record.weight / record.n_rows, 1)
        is_soft = graph.hidden or any(record.empty_cells.values())
        for node in graph.listed:
            weights = self.setting_weights(node) if graph.discrete_parents(node) else None
            if weights is not None:
                is_unseen = weights < half_row if is_soft else weights == 0
                result[node] = np.flatnonzero(is_unseen).tolist()
        return {node: settings for node, settings in result.items() if settings}
