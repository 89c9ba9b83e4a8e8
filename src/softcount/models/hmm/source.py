"""Sequences, as a fit of an HMM sees them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.families.product import Statistics
from softcount.models.hmm.forward_backward import forward
from softcount.models.hmm.initialization import ChainInitializer, count_transitions, excerpts
from softcount.models.hmm.pieces import Pieces
from softcount.models.source import InitializationSample
from softcount.models.states.model import StateSource
from softcount.tables.encoding import Rows
from softcount.tables.sequences import Sequences
from softcount.tables.subsampling import subsample_size
from softcount.threads import SERIAL, Threads

if TYPE_CHECKING:
    from softcount.models.hmm.model import HiddenMarkovModel


class ChainSource(StateSource["HiddenMarkovModel"]):
    passes: Pieces

    def __init__(self, blank: HiddenMarkovModel, sequences: Sequences, threads: Threads) -> None:
        self.sequences, self.row_name = sequences, sequences.step_name
        self.given = sequences.rows
        self.passes = Pieces(blank, sequences, threads)

    @property
    def identity(self) -> Rows:
        is_first = np.zeros((len(self.rows), 1))
        is_first[self.sequences.bounds[:-1]] = 1
        return replace(self.rows, values=(*self.rows.values, is_first))

    def sample(
        self,
        model: HiddenMarkovModel,
        size: int | None,
        fraction: float,
        random: np.random.Generator,
    ) -> Sequences:
        if size is None:
            return Sequences(self.rows, self.sequences.bounds)
        if not fraction:
            return Sequences(self.rows[np.arange(0)], np.zeros(1, np.intp))
        some = excerpts(self.sequences, model.chain, size, random, fraction)
        weights = some.rows.weights * (size * fraction / (some.rows.weights.sum() or 1))
        return some._replace(rows=replace(some.rows, weights=weights))

    def count(
        self, model: HiddenMarkovModel, labels: Integers | None, threads: Threads
    ) -> Statistics:
        emissions = super().count(model, labels, threads)
        paths = [None] if labels is None else np.atleast_2d(labels)  # one per model of a stack
        n_states = model.n_states // len(paths)
        counts = [count_transitions(self.sequences, path, n_states) for path in paths]
        return model.with_chain_counts(emissions, *map(np.concatenate, zip(*counts, strict=True)))

    def initialization_sample(
        self, model: HiddenMarkovModel, random: np.random.Generator
    ) -> InitializationSample:
        source, rows = self, self.rows
        size = subsample_size(len(rows), rows.cells_per_row, model.n_parameters(), model.n_states)
        if size is not None:
            some = excerpts(self.sequences, model.chain, size, random)
            source, rows = ChainSource(model, some, self.passes.threads), some.rows
        initializer = ChainInitializer(model, model.chain.allowed, source.sequences, random)
        return InitializationSample(
            source.passes,
            guess=lambda stack, *how: source.count(stack, initializer.states(*how), SERIAL),
            pooled=model.pool(source.count(model, np.zeros(len(rows), np.intp), SERIAL)),
            n_rows=len(rows),
            weight=float(rows.weights.sum()),
            work=len(rows) * (rows.cells_per_row + model.n_states) * model.n_states,
            is_subsample=size is not None,
            takes_stacks=bool(source.passes.is_last.all()) and source.sequences.opening is None,
        )

    def scores(self, model: HiddenMarkovModel) -> Floats:
        return forward(model, self.sequences, self.passes.threads).scores
