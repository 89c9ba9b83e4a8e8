"""A sparse matrix of on/off cells, where a word that is absent is evidence too."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, Values, log, ratio
from softcount.errors import SoftcountError
from softcount.families.base import CellEvidence, Family, PriorRule, weighted_logs
from softcount.families.categorical.dirichlet import DirichletTable
from softcount.families.categorical.words import Bags, bags_of, word_coordinates, word_totals
from softcount.families.distribution import Distribution
from softcount.families.parameters import Axis, Domain, Parameter
from softcount.families.posterior import Marginal, Posterior, Priors, by_state
from softcount.families.priors import Beta
from softcount.families.statistics import Sums
from softcount.kernels.categorical import add_words
from softcount.kernels.tiles import states_last
from softcount.threads import spans

PRESENCE = Parameter("presence", Domain.PROBABILITY, "words", Axis.LEVEL, counted_by="count")


class Presence(Family):
    """log p = Σ log (1 - p) over all words + Σ log p / (1 - p) over those present."""

    declarations = (PRESENCE,)
    statistic_parts = ("count", "texts")
    signed_statistics = ()
    stackable = True
    can_overshoot = False

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        probabilities = self.parameters["presence"]
        return log(probabilities) - self.jensen_gap, log(1 - probabilities) - self.jensen_gap

    @cached_property
    def _terms(self) -> tuple[Floats, Floats, Floats | None]:
        """The two sums' terms. Words with p = 1 would give ∞ - ∞, so they are counted instead."""
        on, off = self._logs
        certain = np.isinf(off)
        off = np.where(certain, 0.0, off)
        required = states_last(certain * 1.0) if certain.any() else None
        return off.sum(axis=1, keepdims=True), states_last(on - off), required

    def prepare(self, values: Values) -> Bags:
        return bags_of(values)

    def add_log_probability(self, block: Bags, out: Floats) -> None:
        all_absent, odds, required = self._terms
        out += all_absent
        add_words(*block, odds, out)
        if required is not None:
            present = np.zeros_like(out)
            add_words(*block, required, present)
            out[present < required.sum(axis=0)[: self.n_states, None]] = -np.inf

    def statistics(self, block: Bags, weights: Floats) -> Sums:
        count = word_totals(block, weights, len(self.columns[0].levels))
        return Sums({"count": count, "texts": weights.sum(axis=1, keepdims=True)})

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        return {"presence": np.minimum(ratio(statistics["count"], statistics["texts"]), 1.0)}

    def expected_log_probability(self, statistics: Sums) -> Floats:
        absent = statistics["texts"] - statistics["count"]
        on, off = self._logs
        return weighted_logs(statistics["count"], on) + weighted_logs(absent, off)

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        each = rule.pseudo_rows / 2 if rule.smoothing is None else rule.smoothing
        count, texts = np.full_like(pooled["count"], each), np.full_like(pooled["texts"], 2 * each)
        return replace(self, prior=Sums({"count": count, "texts": texts}) if each else None)

    def observed_rows(self, statistics: Sums) -> Floats:
        return statistics["texts"][:, 0]

    def coordinates(self, values: Values, weights: Floats) -> Values:
        return word_coordinates(values, weights)

    def fill(self, values: Values, posterior: Floats) -> Values:
        return values

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        """Such rows have no gaps, so this only ever draws whole rows."""
        probabilities, pieces = self.parameters["presence"], [values[:0]]
        for span in spans(len(states), max(1, (1 << 20) // probabilities.shape[1])):
            chosen = probabilities[states[span]]
            pieces.append(sparse.csr_array(random.random(chosen.shape) < chosen, dtype=np.float64))
        return sparse.vstack(pieces, format="csr")

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        raise SoftcountError("Each on/off word has its own probability: see parameters().")

    def explain(self, values: Values) -> list[CellEvidence]:
        (column,), (on, off) = self.columns, self._logs
        present = [CellEvidence(column.name, int(word), on[:, word]) for word in values.indices]
        return [
            *present,
            CellEvidence(column.name, "absent", np.delete(off, values.indices, 1).sum(1)),
        ]


def _on_and_off(sums: Sums) -> Floats:
    return np.stack([sums["count"], np.maximum(sums["texts"] - sums["count"], 0)], axis=-1)


class BetaPosterior(Posterior[Presence]):
    """A beta distribution for each word in each state."""

    takes = (Beta,)
    flat: ClassVar[Mapping[str, float]] = {"texts": 2.0}

    def arranged(self, priors: Priors) -> dict[str, Floats]:
        family = self.family
        ((name, given),) = priors.items()
        on, off = np.array([[(x.a, x.b)] for x in by_state(given, family.n_states, name)]).T
        return {"count": on.T * np.ones(family.width("count")), "texts": (on + off).T}

    @cached_property
    def _table(self) -> DirichletTable:
        fixed, probabilities = (
            self.is_fixed("presence"),
            self.fixed_or("presence", self.prior["count"]),
        )
        return DirichletTable(
            _on_and_off(self.prior),
            _on_and_off(self.counted),
            np.full(fixed.size, 2),
            np.stack([fixed, fixed], axis=-1),
            np.stack([probabilities, 1 - probabilities], axis=-1),
        )

    def log_evidence(self) -> float:
        return self._table.log_evidence()

    def mean(self) -> dict[str, Floats]:
        return {"presence": self._table.mean()[..., 0].copy()}

    def expected_logs(self) -> tuple[dict[str, Floats], Floats]:
        on, off = np.moveaxis(self._table.variational(), -1, 0)
        probabilities = self.fixed_or("presence", np.minimum(on / (on + off), 1 - 2.0**-53))
        return {"presence": probabilities}, -np.log(on + off)

    def marginals(self, part: str) -> list[Marginal]:
        where, name, arguments = self._table.marginal()
        return [Marginal(where[..., 0], name, {key: x[..., 0] for key, x in arguments.items()})]


Presence.conjugate = BetaPosterior
