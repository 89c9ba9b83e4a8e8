"""Questions about one case are answered here, given findings in the user's labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing
from softcount.families.distribution import Distribution
from softcount.models.network.encoding import encode_findings
from softcount.models.network.graph import CATEGORIES, Graph
from softcount.models.network.inference import ExactInference
from softcount.models.network.sampling import LikelihoodWeighting
from softcount.models.network.triangulation import Scope
from softcount.tables.decoding import decode
from softcount.tables.encoding import Rows
from softcount.tables.findings import together
from softcount.threads import spans

MOST_JOINT = 1_000_000  # settings in the answer to one query


@dataclass(frozen=True)
class Case:
    """A case is known by its findings, which go by node."""

    inference: ExactInference
    findings: Mapping[int, Any]

    @property
    def graph(self) -> Graph:
        return self.inference.model.graph

    def row(self) -> Rows:
        return encode_findings(self.graph, self.findings)

    def missing_nodes(self) -> list[int]:
        return [node for node in self.graph.listed if node not in self.findings]

    def check_question(self, nodes: Scope) -> None:
        """Refuse to give the joint distribution of these nodes, if it cannot be given."""
        graph = self.graph
        if not nodes or len(set(nodes)) < len(nodes):
            raise SoftcountError("Ask for one node, or for a list of distinct nodes.")
        both = self.findings.keys() & nodes
        if both:
            raise SoftcountError(f"{listing(graph.named(both))} is both asked for and given.")
        if len(nodes) == 1:
            return
        numeric = [node for node in nodes if node not in graph.categories]
        if numeric:
            raise SoftcountError(
                f"A joint query takes categories. Ask for {listing(graph.named(numeric))} singly, "
                "or use sample(n, given=...) for joint draws."
            )
        if graph.size_of(nodes) > MOST_JOINT:
            raise SoftcountError(f"A joint query may have at most {MOST_JOINT:,} settings.")

    def require_possible(self, score: float) -> None:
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

    def _is_impossible(self, nodes: Collection[int]) -> bool:
        row = encode_findings(self.graph, {node: self.findings[node] for node in nodes})
        try:
            return bool(self.inference.scores(row)[0] == -np.inf)
        except SoftcountError:  # with fewer findings, the tree may be too large
            return False

    def _distribution(self, nodes: Scope, probabilities: Floats) -> Distribution:
        graph = self.graph
        labels = graph.settings(nodes) if len(nodes) > 1 else graph.nodes[nodes[0]].levels
        by_label = dict(zip(labels, probabilities.tolist(), strict=True))
        return Distribution(", ".join(graph.named(nodes)), by_label)

    def exact(self, questions: Sequence[Scope]) -> list[Distribution]:
        """Answer either one joint question, or any number about single nodes."""
        if questions and len(questions[0]) > 1:
            scores, table = self.inference.joint(self.row(), questions[0])
            self.require_possible(scores[0])
            return [self._distribution(questions[0], table[0])]
        score, marginals = self.inference.marginals(self.row(), {node for (node,) in questions})
        self.require_possible(score)
        return [marginals[node] for (node,) in questions]

    def sampled(
        self, questions: Sequence[Scope], count: int, random: np.random.Generator
    ) -> list[Distribution]:
        """Answer the questions from the same `count` draws, by likelihood weighting."""
        model, threads = self.inference.model, self.inference.threads
        wanted = [node for nodes in questions for node in nodes]
        draws = LikelihoodWeighting(model, self.row().values, wanted, count, random, threads)
        answers = []
        for nodes in questions:
            if nodes[0] in self.graph.categories:
                probabilities, errors = draws.joint(nodes)
                answer = self._distribution(nodes, probabilities)
                answer.standard_error = dict(zip(answer, errors.tolist(), strict=True))
            else:
                answer = draws.numeric(nodes[0])
            answers.append(answer)
        return answers

    def most_probable(self) -> dict[str, Any]:
        """Find the most probable explanation, and give each missing node's value in it."""
        scores, values = self.inference.most_probable(self.row())
        self.require_possible(scores[0])
        result = {}
        for node in self.missing_nodes():
            column, (group, place) = self.graph.nodes[node], self.graph.location(node)
            cells = values[group] if column.is_text else values[group][:, place]
            is_label = group == CATEGORIES
            result[column.name] = (
                column.levels[cells[0] - 1] if is_label else decode(column, cells)[0]
            )
        return result
