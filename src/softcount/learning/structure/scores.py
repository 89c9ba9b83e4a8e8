"""One scorer for families of every kind. A graph's score is the sum over its families."""

import math
from collections.abc import Sequence
from functools import cached_property

from softcount.arrays import Floats
from softcount.learning.structure.categories import CategoryScores
from softcount.learning.structure.numeric import NumberScores
from softcount.learning.structure.problem import Nodes, Request, SearchRows
from softcount.learning.structure.rows import condensed
from softcount.threads import Threads


class Scores:
    """`criterion` is "bic", "bdeu" or "likelihood"."""

    def __init__(
        self, sample: SearchRows, criterion: str, sample_size: float, threads: Threads
    ) -> None:
        self.sample, self.threads = condensed(sample), threads
        total = float(self.sample.weights.sum())
        # Below one row in all, ln N would pay for parameters instead of charging for them.
        self.penalty = math.log(max(total, 1.0)) / 2 if criterion == "bic" else 0.0
        prior = sample_size if criterion == "bdeu" else 0.0
        self.tolerance = 1e-9 * (total + prior)  # scores this close differ by rounding
        self.categories = CategoryScores(self.sample, self.penalty, prior, threads)
        self.known: dict[tuple[int, Nodes], float] = {}

    @cached_property
    def numbers(self) -> NumberScores:
        return NumberScores(self.sample, self.penalty, self.threads)

    def family(self, child: int, parents: Nodes) -> float:
        """The family's score, up to a constant for each numeric child."""
        if (child, parents) not in self.known:
            self.known[child, parents] = self._part(child).family(child, parents)
        return self.known[child, parents]

    def additions(self, requests: Sequence[Request]) -> list[Floats]:
        """Each family's score with each of its candidates as one more parent, NaN if too large."""
        parts = [self._part(child) for child, _, _ in requests]
        answers = {
            part: iter(
                part.additions([r for r, p in zip(requests, parts, strict=True) if p is part])
            )
            for part in dict.fromkeys(parts)
        }
        return [next(answers[part]) for part in parts]

    def graph(self, parents: Sequence[Nodes]) -> float:
        numeric = [node for node, kind in enumerate(self.sample.kinds) if kind != "category"]
        families = [self.family(child, nodes) for child, nodes in enumerate(parents)]
        return math.fsum(families + [self.numbers.alone(node) for node in numeric])

    def _part(self, child: int) -> CategoryScores | NumberScores:
        return self.categories if self.sample.kinds[child] == "category" else self.numbers
