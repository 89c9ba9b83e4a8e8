"""What models share whose rows each have one state, wherever the states come from."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.product import Product, Statistics
from softcount.kernels.tiles import TILE
from softcount.tables.encoding import Rows

IN_CACHE = 1 << 17  # numbers
AT_MOST = 1 << 21  # numbers in any one working array


class Block(NamedTuple):
    parts: tuple[Any, ...]
    weights: Floats  # (rows,), or for a stack of refits (models, rows)
    labels: Integers | None  # (rows,), or to count for a stack (models, rows)


class StateModel(Product, ABC):
    """A first family that says where the states come from, times the columns' families."""

    @property
    @abstractmethod
    def shares(self) -> Floats:
        """Each state's probability, for a row about which nothing is known."""

    def shares_given(self, statistics: Statistics | None) -> Floats:
        """The shares by which to rank and describe the states, after counting these rows."""
        return self.shares

    @property
    def is_symmetric(self) -> bool:
        """Whether the states could swap places, as far as the layout and the priors go."""
        states = np.arange(self.n_states)
        orders = np.roll(states, 1), np.append(states[1::-1], states[2:])  # these yield any order
        return all(
            np.array_equal(own, family.stated[part], equal_nan=True)
            for family in self.families
            if family.stated
            for order in orders
            for part, own in family.statistics_type(family.stated).reordered(order).parts.items()
        )

    @property
    def counts_exactly(self) -> bool:
        """Whether known states leave nothing hidden. Gaps among joint columns would be,
        and shares that depend on covariates take steps to find.
        """
        is_joint = any(isinstance(family, JointGaussian) for family in self.families)
        return not is_joint and not self.families[0].design

    def block_size(self, rows: Rows) -> int:
        """Rows per block: states × rows stays in cache, yet outweighs the statistics it makes."""
        slots = sum(f.width(part) for f in self.families for part in f.statistic_parts)
        cells, states = rows.cells_per_row, self.n_states
        size = max(min(IN_CACHE // states, 4 * IN_CACHE // cells), 8 * slots // cells)
        # Among joint columns, every gap holds a fill for every state.
        widest = max(states, cells) if self.counts_exactly else cells * max(states, 8)
        widest += states * sum(len(f.design.terms) for f in self.families if f.design)
        size = min(size, 32_768, AT_MOST // widest)
        return TILE * (size // TILE | 1)

    def block(self, rows: Rows) -> Block:
        return Block(self.prepare(rows.values), rows.weights, rows.labels)

    def log_evidence(self, block: Block) -> Floats:
        """(states, rows): the families' log probabilities, and -inf against a label."""
        logs = self.log_probability(block.parts, block.weights.shape[-1])
        if block.labels is not None:
            others = block.labels != self._own_states()
            logs[(block.labels >= 0) & others] = -np.inf
        return logs

    def count(self, block: Block) -> Statistics:
        """Hard counts of the labelled rows. With no labels at all, of all rows as one state."""
        if block.labels is None:
            return self.statistics(block.parts, np.array(block.weights)[None])
        states = self._own_states().reshape(self.n_models, -1, 1)
        members = (block.labels[..., None, :] == states).reshape(self.n_states, -1)
        return self.statistics(block.parts, members * block.weights)

    def _own_states(self) -> Integers:
        """(states, 1): each state's place in its own model."""
        return np.arange(self.n_states)[:, None] % (self.n_states // self.n_models)


def state_weights(statistics: Statistics) -> Floats:
    """The weight of rows that each state holds."""
    return statistics.parts[0]["rows"][:, 0]
