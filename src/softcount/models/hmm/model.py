"""The product of a chain and the columns' families, and all that a fitted HMM knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.families.product import Statistics, families_for
from softcount.models.hmm.chain import ChainCounts, MarkovChain
from softcount.models.mixture import MixtureModel
from softcount.models.states import StateModel, state_weights
from softcount.models.weights import MixingWeights
from softcount.tables.columns import Column

SIDE_BY_SIDE = 8  # pieces that the kernels take at once, on the widest machines


class HiddenMarkovModel(StateModel):
    @classmethod
    def blank(
        cls, columns: Sequence[Column], n_states: int, covariance: str, allowed: Flags | None
    ) -> Self:
        """A model with its layout but no parameters."""
        chain = MarkovChain(
            (), n_states, allowed=None if allowed is None or allowed.all() else allowed
        )
        return cls((chain, *families_for(columns, n_states, covariance)))

    @property
    def chain(self) -> MarkovChain:
        assert isinstance(self.families[0], MarkovChain)
        return self.families[0]

    @property
    def shares(self) -> Floats:
        return self.chain.stationary

    @property
    def is_symmetric(self) -> bool:
        return self.chain.allowed is None and super().is_symmetric

    def shares_given(self, statistics: Statistics | None) -> Floats:
        """Of the steps that were counted; without any, of those in the long run."""
        if statistics is None:
            return self.shares
        return np.asarray(state_weights(statistics) / state_weights(statistics).sum())

    def piece_size(self) -> int:
        """The most steps that a recursion takes in one go, so that its tables stay in cache."""
        cells = 1 if self.counts_exactly else sum(map(len, self.groups))  # see `block_size`
        size = min(32_000 // self.n_states, 500_000 // (cells * max(self.n_states, 8)))
        return min(max(size, 250), 8_000)

    def one_step(self) -> MixtureModel:
        """The mixture that a single row follows in the long run."""
        shares = MixingWeights((), self.n_states, {"weight": self.shares[:, None]})
        return MixtureModel((shares, *self.families[1:]))


def with_chain(statistics: Statistics, first: Floats, moves: Floats) -> Statistics:
    """The columns' statistics under these counts of the chain."""
    return replace(statistics, parts=(ChainCounts.of(first, moves), *statistics.parts[1:]))
