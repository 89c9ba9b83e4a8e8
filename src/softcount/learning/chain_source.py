"""Sequences, as a fit of an HMM sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from softcount.arrays import Integers
from softcount.families.product import Statistics
from softcount.learning.chain_guesses import Guesser, hard_counts
from softcount.learning.excerpts import excerpts
from softcount.learning.fewer_rows import subsample_size
from softcount.learning.overview import joined
from softcount.learning.passes import Passes
from softcount.learning.plan import FitSettings
from softcount.learning.row_source import count_blocks
from softcount.learning.stacks import stack_size
from softcount.learning.starts import InitializationSample
from softcount.models.hmm.inference import e_step, forward
from softcount.models.hmm.model import HiddenMarkovModel, with_chain
from softcount.models.hmm.pieces import Pieces, Sequences
from softcount.tables.encoding import Rows
from softcount.threads import SERIAL, Threads


@dataclass(frozen=True)
class ChainPasses(Passes):
    """The blocks of a long sequence hear from each other, so all of them make one visit."""

    pieces: Pieces

    def visits(self, model: Any) -> Iterator[tuple[Statistics, float]]:
        yield e_step(model, self.pieces, self.threads)


class ChainSource:
    """See `fitting.Source`."""

    def __init__(self, blank: HiddenMarkovModel, sequences: Sequences, threads: Threads) -> None:
        self.sequences, self.rows = sequences, sequences.rows
        self.pieces = pieces = Pieces(blank, sequences, threads)
        self.passes: Passes = ChainPasses([b.block for b in pieces.batches], threads, pieces)

    @property
    def identity(self) -> Rows:
        opens = np.zeros((len(self.rows), 1))
        opens[self.sequences.bounds[:-1]] = 1
        return replace(self.rows, values=(*self.rows.values, opens))

    def sample(
        self, model: HiddenMarkovModel, size: int, share: float, random: np.random.Generator
    ) -> Sequences:
        if not size:
            return Sequences(self.rows, self.sequences.bounds)
        if not share:
            return Sequences(self.rows[np.arange(0)], np.zeros(1, np.intp))
        some = excerpts(self.sequences, model.chain, size, random, share)
        weights = some.rows.weights * (size * share / (some.rows.weights.sum() or 1))
        return some._replace(rows=replace(some.rows, weights=weights))

    @classmethod
    def of_samples(
        cls, model: HiddenMarkovModel, samples: Sequence[Sequences], threads: Threads
    ) -> Self:
        lengths = np.concatenate([np.diff(own.bounds) for own in samples])
        openings = [own.opening for own in samples if own.opening is not None]
        sequences = Sequences(
            joined([own.rows for own in samples]),
            np.append(0, lengths.cumsum()),
            opening=np.hstack(openings) if openings else None,
        )
        return cls(model, sequences, threads)

    def count(
        self, model: HiddenMarkovModel, labels: Integers | None, threads: Threads | None = None
    ) -> Statistics:
        columns = count_blocks(model, self.passes.on(threads or self.passes.threads), labels)
        lines = [None] if labels is None else np.atleast_2d(labels)
        counts = [hard_counts(self.sequences, own, model.n_states // len(lines)) for own in lines]
        return with_chain(columns, *map(np.concatenate, zip(*counts, strict=True)))

    def field(self, model: HiddenMarkovModel, plan: FitSettings) -> InitializationSample:
        size = subsample_size(self.rows.cells_per_row, model.n_parameters(), model.n_states)
        source = self
        if is_sample := len(self.rows) > 2 * size:
            some = excerpts(self.sequences, model.chain, size, plan.random)
            source = ChainSource(model, some, self.passes.threads)
        guesser, rows = Guesser(model, source.sequences, plan.random), source.rows
        work = len(rows) * (rows.cells_per_row + model.n_states) * model.n_states
        is_uncut = source.pieces.is_last.all() and source.sequences.opening is None
        return InitializationSample(
            source.passes,
            lambda stack, *how: source.count(stack, guesser.states(*how), SERIAL),
            model.pool(source.count(model, np.zeros(len(rows), np.intp))),
            float(rows.weights.sum()),
            work,
            is_sample,
            stack_size(model, len(rows), work) if is_uncut else 1,
        )

    def log_likelihood(self, model: HiddenMarkovModel) -> float:
        scores = forward(model, self.sequences, self.passes.threads).scores
        return float((scores * self.rows.weights).sum())

    def first_impossible(self, model: HiddenMarkovModel) -> str | None:
        scores = forward(model, self.sequences, self.passes.threads).scores
        return self.sequences.step_name(int(scores.argmin())) if scores.min() == -np.inf else None
