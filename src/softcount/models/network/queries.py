"""Questions about one case are answered here, given findings in the user's labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from softcount import checks
from softcount.errors import SoftcountError, listing, unknown
from softcount.families.distribution import Distribution
from softcount.models.network.graph import CATEGORIES, unweighted_rows
from softcount.models.network.inference import ExactInference
from softcount.models.network.sampling import LikelihoodWeighting
from softcount.models.network.triangulation import Scope
from softcount.tables.columns import as_label
from softcount.tables.decoding import decode
from softcount.tables.encoding import Rows, encode
from softcount.tables.findings import QueryRow, together
from softcount.threads import SERIAL, spans

MOST_JOINT = 1_000_000  # settings in the answer to one query
MOST_SAMPLES = 100_000_000


class Sampling(NamedTuple):
    """A query by likelihood weighting takes so many draws from this generator."""

    n_samples: int
    random: np.random.Generator


class Case:
    """A case is known by its findings, which go by node."""

    def __init__(self, inference: ExactInference, findings: Mapping[int, Any]) -> None:
        self.inference, self.findings, self.graph = inference, findings, inference.model.graph
        self.row = self._encoded(findings)

    def _encoded(self, nodes: Iterable[int]) -> Rows:
        """Encode the findings of these nodes as one row. An unknown level is an error."""
        values = self.graph.blank(1)
        for node in nodes:
            column, value = self.graph.nodes[node], self.findings[node]
            group, place = self.graph.location(node)
            if group == CATEGORIES and not column.kind.ranges:
                level = column.index.find(as_label(value))
                if level < 0:
                    raise unknown(f"level of {column.name!r} called", value, column.levels)
                values[group][0, place] = level + 1
                continue
            (cell,), _ = encode(QueryRow({column.name: [value]}), [[column]], SERIAL)
            if column.is_text:
                values[group] = cell
            else:
                values[group][0, place] = cell[0, 0]
        return unweighted_rows(values)

    def missing_nodes(self) -> list[int]:
        return [node for node in self.graph.listed if node not in self.findings]

    def log_probability(self) -> float:
        return float(self.inference.scores(self.row)[0])

    def query(self, nodes: Scope, sampling: Sampling | None) -> Distribution:
        """Compute the distribution of a node, or the joint one of several categories."""
        graph = self.graph
        if not nodes or len(set(nodes)) < len(nodes):
            raise SoftcountError("Ask for one node, or for a list of distinct nodes.")
        both = self.findings.keys() & nodes
        if both:
            raise SoftcountError(f"{listing(graph.named(both))} is both asked for and given.")
        if len(nodes) == 1:
            return self.marginals(nodes, sampling)[0]
        numeric = [node for node in nodes if node not in graph.categories]
        if numeric:
            raise SoftcountError(
                f"A joint query takes categories. Ask for {listing(graph.named(numeric))} singly, "
                "or use sample(n, given=...) for joint draws."
            )
        if graph.size_of(nodes) > MOST_JOINT:
            raise SoftcountError(f"A joint query may have at most {MOST_JOINT:,} settings.")
        if sampling:
            return self._weighted_draws(nodes, sampling).joint(nodes)
        scores, table = self.inference.joint(self.row, nodes)
        self._require_possible(scores[0])
        return graph.distribution(nodes, table[0])

    def marginals(self, nodes: Sequence[int], sampling: Sampling | None) -> list[Distribution]:
        """Compute the distributions of these nodes in one pass, or from the same draws."""
        if sampling:
            return list(map(self._weighted_draws(nodes, sampling).marginal, nodes))
        score, marginals = self.inference.marginals(self.row, set(nodes))
        self._require_possible(score)
        return [marginals[node] for node in nodes]

    def _weighted_draws(self, nodes: Sequence[int], sampling: Sampling) -> LikelihoodWeighting:
        model, memory, threads = self.inference
        most = min(MOST_SAMPLES, memory // (16 * len(self.graph.nodes)))
        count = checks.whole("n_samples", sampling.n_samples, 2, max(most, 100_000))
        return LikelihoodWeighting(model, self.row.values, nodes, count, sampling.random, threads)

    def most_probable(self) -> dict[str, Any]:
        """Find the most probable explanation, and give each missing node's value in it."""
        scores, row = self.inference.most_probable(self.row)
        self._require_possible(scores[0])
        result = {}
        for node in self.missing_nodes():
            column = self.graph.nodes[node]
            group, place = self.graph.location(node)
            cells = row.values[group] if column.is_text else row.values[group][:, place]
            is_label = column.is_categorical and not column.kind.ranges
            result[column.name] = (
                column.levels[cells[0] - 1] if is_label else decode(column, cells)[0]
            )
        return result

    def draw(self, count: int, random: np.random.Generator) -> Rows:
        """Draw rows of all the nodes, exactly given the findings."""
        scores, rows = self.inference.draw(self.row, random, count)
        self._require_possible(scores[0])
        return rows

    def _require_possible(self, score: float) -> None:
        """If the score is -inf, name a minimal set of findings that are impossible together."""
        if score > -np.inf:
            return
        needed = list(self.findings)
        size = len(needed)
        while size > 1:
            size = (size + 1) // 2
            for group in [needed[span] for span in spans(len(needed), size)]:
                rest = [node for node in needed if node not in group]
                if self._is_impossible(rest):
                    needed = rest
        cause = together({self.graph.names[node]: self.findings[node] for node in needed})
        raise SoftcountError(
            f"The evidence is impossible: the network gives probability 0 to {cause}."
        )

    def _is_impossible(self, nodes: Iterable[int]) -> bool:
        try:
            return bool(self.inference.scores(self._encoded(nodes))[0] == -np.inf)
        except SoftcountError:  # with fewer findings, the tree may be too large
            return False
