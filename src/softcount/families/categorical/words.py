"""A bag of words. Its probability is that of its words in one order, given how many there are."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, Values, ratio, read_only
from softcount.families.base import CellEvidence
from softcount.families.categorical.multinomial import Multinomial, pick
from softcount.families.distribution import Distribution
from softcount.families.parameters import Axis, Domain, Parameter
from softcount.families.statistics import Sums
from softcount.kernels.categorical import add_words, count_words
from softcount.kernels.tiles import states_last, zeros_states_last

Bags = tuple[Any, Any, Floats]  # a CSR matrix's row bounds, word numbers and counts

WORD = Parameter("word", Domain.SIMPLEX, "words", Axis.LEVEL, counted_by="count")
LENGTH = Parameter("length", keyword="words", default=10.0)


def bags_of(values: Values) -> Bags:
    bounds, words = values.indptr.astype(np.int64), values.indices.astype(np.int32, copy=False)
    return bounds, read_only(words), read_only(values.data)


def word_totals(bags: Bags, weights: Floats, n_words: int) -> Floats:
    table = zeros_states_last(n_words, len(weights))
    count_words(*bags, weights, table)
    return np.ascontiguousarray(table[:, : len(weights)].T)


def word_coordinates(values: Values, weights: Floats) -> Values:
    """√count times inverse document frequency, with each text scaled to length 1.

    A word in every text keeps a little weight, since its counts may be all that differs.
    """
    present = (values > 0).astype(np.float64)
    rarity = 0.1 + np.log(ratio(weights.sum(), weights @ present, 1.0))
    scaled = values.sqrt() @ sparse.diags_array(rarity)
    return sparse.diags_array(ratio(1.0, np.sqrt(scaled.power(2).sum(axis=1)), 0.0)) @ scaled


class Words(Multinomial):
    """`length`, the mean number of words in a text that has any, serves only to draw new texts."""

    table_part = "word"
    declarations = (WORD, LENGTH)
    statistic_parts = ("count", "texts")
    stackable = True

    @cached_property
    def _table(self) -> Floats:
        return states_last(self.logs)

    def prepare(self, values: Values) -> Bags:
        return bags_of(values)

    def add_log_probability(self, block: Bags, out: Floats) -> None:
        add_words(*block, self._table, out)

    def statistics(self, block: Bags, weights: Floats) -> Sums:
        texts = weights.sum(axis=1, where=np.diff(block[0]) > 0, keepdims=True)
        return Sums({"count": word_totals(block, weights, self.bounds[-1]), "texts": texts})

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        words = statistics["count"] - self.prior["count"] if self.prior else statistics["count"]
        length = ratio(words.sum(axis=1, keepdims=True), statistics["texts"])
        if not self.parameters:  # a matrix of counts may have no words at all
            even = {"word": np.full_like(words, 1 / words.shape[1]), "length": np.ones_like(length)}
            if np.isnan(length).any():
                return even
        return {**super().estimate(statistics), "length": length}

    def observed_rows(self, statistics: Sums) -> Floats:
        return statistics["texts"][:, 0]

    def cells_per_row(self, pooled: Sums) -> float:
        return float(ratio(pooled["count"].sum(), pooled["texts"].sum(), 1.0))

    def coordinates(self, values: Values, weights: Floats) -> Values:
        return word_coordinates(values, weights)

    def fill(self, values: Values, posterior: Floats) -> Values:
        """No one text is best, so gaps stay."""
        return values

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        gaps = np.flatnonzero(np.diff(values.indptr) == 0)
        extra = np.maximum(self.parameters["length"][states[gaps], 0] - 1, 0)
        rows = gaps.repeat(1 + random.poisson(extra))
        words = pick(self.parameters["word"], states[rows], random)
        return values + sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=values.shape)

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        """The distribution of any one word of the text."""
        (column,), probabilities = self.columns, posterior @ self.parameters["word"]
        return Distribution(
            column.name, dict(zip(column.levels, probabilities.tolist(), strict=True))
        )

    def explain(self, values: Values) -> list[CellEvidence]:
        (column,) = self.columns
        return [
            CellEvidence(column.name, column.levels[word], count * self.logs[:, word])
            for word, count in zip(values.indices, values.data, strict=True)
        ]
