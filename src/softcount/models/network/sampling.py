"""Drawing nodes from their parents, and weighing such draws by the evidence."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from softcount.arrays import Floats, Integers, Values
from softcount.errors import SoftcountError, notice
from softcount.families.distribution import Distribution
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.models.network.graph import CATEGORIES, Graph, shown_in
from softcount.models.network.model import NetworkModel
from softcount.tables.encoding import stack
from softcount.threads import Threads, spans

BATCH = 25_000
FEW_EFFECTIVE = 100  # draws, below which the standard error itself is not to be trusted


def settings_in(graph: Graph, codes: Integers, nodes: Sequence[int]) -> Integers:
    """Each row's setting of these categories, which it must show."""
    result = np.zeros(len(codes), np.intp)
    for node, stride in graph.strides(nodes).items():
        result += (codes[:, node] - np.intp(1)) * stride
    return result


def copies(values: Sequence[Values], count: int) -> list[Values]:
    """Each row `count` times."""
    return [own[np.arange(own.shape[0]).repeat(count)] for own in values]


def forward(
    model: NetworkModel, values: list[Values], nodes: Collection[int], random: np.random.Generator
) -> None:
    """Fill the gaps of these nodes, in place, each with a draw given its parents."""
    graph, gappy = model.graph, np.asarray(model.graph.gaps(values).any(axis=0))
    for node in (node for node in graph.order if node in nodes and gappy[node]):
        states = settings_in(graph, values[CATEGORIES], graph.discrete_parents(node))
        drawn = model.family(node).draw(graph.cells(values, node), states, random)
        group, place = graph.home(node)
        if node < graph.reals.stop:
            values[group][:, place] = drawn[:, -1]
        else:
            values[group] = drawn


class PointMasses:
    """Drawn numbers, with the methods of a SciPy distribution that `Distribution` uses."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def mean(self) -> Floats:
        return self.values

    def var(self) -> float:
        return 0.0

    def ppf(self, _: float) -> Floats:
        return self.values

    def cdf(self, limit: float) -> Any:
        return self.values <= limit


class Weighted:
    """Likelihood weighting: draws that keep one row's findings, weighted by their probability."""

    def __init__(
        self,
        model: NetworkModel,
        row: Sequence[Values],
        wanted: Collection[int],
        count: int,
        random: np.random.Generator,
        threads: Threads,
    ) -> None:
        self.model, graph = model, model.graph
        shown = shown_in(graph.gaps(row))
        needed, batches = graph.ancestors([*shown, *wanted]), spans(count, BATCH)

        def draw(batch: tuple[slice, np.random.Generator]) -> list[Values]:
            values = copies(row, batch[0].stop - batch[0].start)
            forward(model, values, needed, batch[1])
            logs = np.zeros(len(values[CATEGORIES]))
            return [*values, sum((self._logs(row, values, node) for node in shown), logs)[:, None]]

        drawn = threads.map(draw, list(zip(batches, random.spawn(len(batches)), strict=True)))
        *self.values, logs = map(stack, zip(*drawn, strict=True))
        if logs.max() == -np.inf:
            raise SoftcountError(
                f"None of {count:,} draws allows the evidence: it is impossible, or too rare for "
                "sampling. Use method='exact', or raise n_samples."
            )
        weights = np.exp(logs[:, 0] - logs.max())
        self.weights = weights / weights.sum()
        if shown and (effective := 1 / (self.weights**2).sum()) < FEW_EFFECTIVE:
            notice(
                f"The evidence is so unlikely that {count:,} draws are worth about "
                f"{effective:.0f}. Do not trust the answer or its standard error; raise n_samples."
            )

    def _logs(self, row: Sequence[Values], values: Sequence[Values], node: int) -> Floats:
        graph, family = self.model.graph, self.model.family(node)
        states = settings_in(graph, values[CATEGORIES], graph.discrete_parents(node))
        if isinstance(family, LinearGaussianFamily):
            cells = graph.cells(values, node)
            return np.asarray(family.given_predictors(cells, states).logpdf(cells[:, -1]))
        logs = np.zeros((family.n_states, 1))
        family.add_log_probability(family.prepare(graph.cells(row, node)), logs)
        return np.asarray(logs[states, 0])

    def joint(self, nodes: Sequence[int]) -> tuple[Floats, Floats]:
        """The probability of each setting of some categories, and its standard error."""
        graph = self.model.graph
        settings = settings_in(graph, self.values[CATEGORIES], nodes)
        shares, squares = (
            np.bincount(settings, own, graph.size_of(nodes)).astype(float)
            for own in (self.weights, self.weights**2)
        )
        # Σ w² (indicator - share)², over the draws with the setting and those without.
        variances = squares * (1 - shares) ** 2 + (squares.sum() - squares) * shares**2
        return shares, np.sqrt(np.maximum(variances, 0))

    def numeric(self, node: int) -> Distribution:
        graph, family = self.model.graph, self.model.family(node)
        cells = graph.cells(self.values, node)
        if graph.nodes[node].kind == "text":
            raise SoftcountError("A text node can be queried only with method='exact'.")
        if node in graph.reals:
            means = cells[:, -1]
            answer = Distribution._mixture(graph.names[node], self.weights, PointMasses(means))
        else:
            states = settings_in(graph, self.values[CATEGORIES], graph.discrete_parents(node))
            means = family.distribution(0, states).mean()
            answer = family.query(cells, 0, self.joint(graph.discrete_parents(node))[0])
        answer.standard_error = float(np.linalg.norm(self.weights * (means - answer.mean)))
        return answer
