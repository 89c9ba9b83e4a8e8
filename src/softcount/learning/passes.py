"""Passes over blocks. The blocks and the order of their sum never depend on threads."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self, TypeVar

from softcount.families.product import Statistics
from softcount.tables.parts.base import Parts
from softcount.threads import Threads

Total = TypeVar("Total")


def pairwise_sum(one: Any, other: Any) -> Any:
    return tuple(map(operator.add, one, other))


@dataclass(frozen=True)
class Passes:
    """Over blocks in memory."""

    blocks: Sequence[Any]
    threads: Threads

    def total(self, visit: Callable[[Any], Total]) -> Total:
        return reduce(operator.add, self.threads.map(visit, self.blocks))

    def visits(self, model: Any) -> Iterator[tuple[Statistics, float]]:
        """Each block's E-step."""
        return self.threads.map(model.e_step, self.blocks)

    def e_step(self, model: Any) -> tuple[Statistics, float]:
        return reduce(pairwise_sum, self.visits(model))

    def on(self, threads: Threads) -> Self:
        return replace(self, threads=threads)


@dataclass(frozen=True)
class PartPasses:
    """Over the blocks of every part, each part where it lives."""

    parts: Parts[Passes]

    def total(self, visit: Callable[[Any], Total]) -> Total:
        return self.parts.total(lambda passes: passes.total(visit))

    def e_step(self, model: Any) -> tuple[Statistics, float]:
        return self.parts.total(lambda passes: passes.e_step(model), pairwise_sum)
