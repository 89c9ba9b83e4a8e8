"""The states' shares, as a family over no columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from softcount.arrays import Floats, Integers, Values, log, ratio
from softcount.errors import SoftcountError
from softcount.families.base import Family, PriorRule, weighted_logs
from softcount.families.categorical.multinomial import ROUNDING
from softcount.families.entries import Slot
from softcount.families.parameters import Domain, Parameter
from softcount.families.statistics import Sums

WEIGHT = Parameter("weight", Domain.SIMPLEX, counted_by="rows")


@dataclass(frozen=True, eq=False)
class MixingWeights(Family):
    plain: bool = False  # relative frequencies, unless a posterior is kept

    declarations = (WEIGHT,)
    statistic_parts = ("rows",)
    signed_statistics = ()
    stackable = True

    def slots(self, part: str) -> list[Slot]:
        return [(None, None)]

    @cached_property
    def logs(self) -> Floats:
        return log(self.parameters["weight"])

    def add_log_probability(self, block: Values, out: Floats) -> None:
        out += self.logs

    def statistics(self, block: Values, weights: Floats) -> Sums:
        return Sums({"rows": weights.sum(axis=1, keepdims=True)})

    def tables(self) -> dict[str, tuple[str, Integers]]:
        return {"weight": ("rows", np.array([self.n_states]))}

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        """Free shares divide what the held ones leave."""
        rows, left = statistics["rows"], 1.0
        if (held := self.held.get("weight")) is not None:
            rows, left = rows * ~held, max(1 - self.parameters["weight"][held].sum(), 0.0)
        return {"weight": left * ratio(rows, self.model_totals(rows))}

    def expected_log_probability(self, statistics: Sums) -> Floats:
        return weighted_logs(statistics["rows"], self.logs)

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        prior = Sums({"rows": np.full((self.n_states, 1), rule.pseudo_rows)})
        is_bare = not rule.pseudo_rows or (self.plain and not rule.averages)
        return replace(self, prior=None if is_bare else prior)

    def n_parameters(self) -> int:
        return max(super().n_parameters() - 1, 0)

    def checked(self) -> Self:
        shares, free = self.parameters["weight"], self.free("weight")
        if "weight" in self.held and free.any():
            shares = np.where(free, (1 - shares[~free].sum()) / free.sum(), shares)
        miss = abs(shares.sum() - 1)
        if miss > ROUNDING or (shares < 0).any():
            raise SoftcountError("The states' weights must not be negative, and must sum to 1.")
        return replace(
            self, parameters={"weight": shares / shares.sum() if miss > 1e-12 else shares}
        )
