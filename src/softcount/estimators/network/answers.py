"""Questions about one case, in the user's own labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softcount.arrays import Floats, Values
from softcount.errors import SoftcountError, listing, unknown
from softcount.estimators.findings import QueryRow, findings_in, name_for, together
from softcount.families.distribution import Distribution
from softcount.models.network.graph import CATEGORIES
from softcount.models.network.inference import Engine, rows_of
from softcount.models.network.labelled import NetworkFit
from softcount.models.network.sampling import LikelihoodWeighting
from softcount.tables.columns import as_label
from softcount.tables.decoding import decode
from softcount.tables.encoding import Rows, encode
from softcount.threads import SERIAL, spans

MOST_JOINT = 1_000_000  # settings in the answer to one query


def node_of(network: NetworkFit, key: Any) -> int:
    name, places = name_for(key, network.named), network.graph.places
    if name not in places:
        raise unknown("node", key, places)
    return places[name]


def cells_of(
    network: NetworkFit, values: Sequence[Values], node: int, rows: Any = slice(None)
) -> Any:
    """One node's encoded cells as a Polars series."""
    column, (group, place) = network.graph.nodes[node], network.graph.location(node)
    own = values[group][rows]
    return decode(column, own if column.kind == "text" else own[:, place])


@dataclass(frozen=True)
class Case:
    """Some findings, by node."""

    network: NetworkFit
    engine: Engine
    findings: Mapping[int, Any]

    @classmethod
    def of(cls, network: NetworkFit, engine: Engine, given: Any) -> "Case":
        graph = network.graph
        found = findings_in(given, lambda key: graph.names[node_of(network, key)])
        return cls(network, engine, {graph.places[name]: value for name, value in found.items()})

    def row(self, nodes: Collection[int] | None = None) -> Rows:
        """The findings, or those of `nodes`. A misspelt level would change the question."""
        graph, values = self.network.graph, self.network.graph.blank(1)
        for node in self.findings if nodes is None else nodes:
            column, value, (group, place) = (
                graph.nodes[node],
                self.findings[node],
                graph.location(node),
            )
            if group == CATEGORIES:
                if not (code := column.index.find(as_label(value)) + 1):
                    raise unknown(f"level of {column.name!r} called", value, column.levels)
                values[group][0, place] = code
                continue
            ((cell,), _) = encode(QueryRow({column.name: [value]}), [[column]], SERIAL)
            if column.kind == "text":
                values[group] = cell
            else:
                values[group][0, place] = cell[0, 0]
        return rows_of(values)

    def open_nodes(self) -> list[int]:
        return [node for node in self.network.graph.listed if node not in self.findings]

    def targets(self, target: Any) -> tuple[int, ...]:
        graph, keys = self.network.graph, target if isinstance(target, list | tuple) else [target]
        nodes = tuple(node_of(self.network, key) for key in keys)
        if not nodes or len(set(nodes)) < len(nodes):
            raise SoftcountError("Ask for one node, or for a list of distinct nodes.")
        if both := self.findings.keys() & nodes:
            raise SoftcountError(f"{listing(graph.named(both))} is both asked for and given.")
        if len(nodes) > 1 and (numeric := [node for node in nodes if node not in graph.categories]):
            raise SoftcountError(
                f"A joint query takes categories. Ask for {listing(graph.named(numeric))} singly, "
                "or use sample(n, given=...) for joint draws."
            )
        if len(nodes) > 1 and graph.size_of(nodes) > MOST_JOINT:
            raise SoftcountError(f"A joint query may have at most {MOST_JOINT:,} settings.")
        return nodes

    def require_possible(self, score: float) -> None:
        """Name findings that are impossible together, and of which none can be dropped."""
        if score > -np.inf:
            return
        needed = list(self.findings)
        size = len(needed)
        while size > 1:
            size = (size + 1) // 2
            for group in [needed[span] for span in spans(len(needed), size)]:
                rest = [node for node in needed if node not in group]
                needed = rest if self._is_impossible(rest) else needed
        names = self.network.graph.names
        cause = together({names[node]: self.findings[node] for node in needed})
        raise SoftcountError(
            f"The evidence is impossible: the network gives probability 0 to {cause}."
        )

    def _is_impossible(self, nodes: Collection[int]) -> bool:
        try:
            return bool(self.engine.scores(self.row(nodes))[0] == -np.inf)
        except SoftcountError:  # with fewer findings, the tree may be too large
            return False

    def _labelled(self, nodes: Sequence[int], chances: Floats) -> Distribution:
        graph = self.network.graph
        keys = graph.settings(nodes) if len(nodes) > 1 else graph.nodes[nodes[0]].levels
        labelled = dict(zip(keys, chances.tolist(), strict=True))
        return Distribution(", ".join(graph.named(nodes)), labelled)

    def exact(self, questions: Sequence[tuple[int, ...]]) -> list[Distribution]:
        """Either one joint question, or any number about single nodes."""
        if questions and len(questions[0]) > 1:
            scores, table = self.engine.joint(self.row(), questions[0])
            self.require_possible(scores[0])
            return [self._labelled(questions[0], table[0])]
        score, found = self.engine.marginals(self.row(), {node for (node,) in questions})
        self.require_possible(score)
        return [found[node] for (node,) in questions]

    def sampled(
        self, questions: Sequence[tuple[int, ...]], count: int, random: np.random.Generator
    ) -> list[Distribution]:
        wanted, engine = [node for nodes in questions for node in nodes], self.engine
        draws = LikelihoodWeighting(
            engine.model, self.row().values, wanted, count, random, engine.threads
        )
        answers = []
        for nodes in questions:
            if nodes[0] not in self.network.graph.categories:
                answers.append(draws.numeric(nodes[0]))
                continue
            chances, errors = draws.joint(nodes)
            answers.append(answer := self._labelled(nodes, chances))
            answer.standard_error = dict(zip(answer, errors.tolist(), strict=True))
        return answers

    def most_probable(self) -> dict[str, Any]:
        graph, (scores, values) = self.network.graph, self.engine.most_probable(self.row())
        self.require_possible(scores[0])
        return {
            graph.names[node]: graph.nodes[node].levels[values[CATEGORIES][0, node] - 1]
            if node in graph.categories
            else cells_of(self.network, values, node)[0]
            for node in self.open_nodes()
        }
