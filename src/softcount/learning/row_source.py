"""Independent rows, as a fit of a mixture or of naive Bayes sees them."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from softcount.arrays import Integers
from softcount.errors import SoftcountError, counted
from softcount.families.product import Statistics
from softcount.learning.fewer_rows import (
    collapsed,
    count_distinct,
    part_of_sample,
    subsample,
    subsample_size,
)
from softcount.learning.overview import joined
from softcount.learning.passes import Passes
from softcount.learning.plan import FitSettings
from softcount.learning.seeding import Seeder
from softcount.learning.stacks import stack_size
from softcount.learning.starts import InitializationSample
from softcount.models.inference import score_rows
from softcount.models.mixture import MixtureModel
from softcount.models.states import StateModel
from softcount.tables.encoding import Rows
from softcount.threads import SERIAL, Threads, spans


class RowSource:
    """See `fitting.Source`."""

    def __init__(
        self, blank: MixtureModel, rows: Rows, threads: Threads, row_name: Callable[[int], str]
    ) -> None:
        self.given, self.row_name = rows, row_name
        self.rows = collapsed(rows, blank.groups, blank.n_states)
        self.passes = _passes(blank, self.rows, threads)

    @property
    def identity(self) -> Rows:
        return self.given

    def sample(
        self, model: MixtureModel, size: int, share: float, random: np.random.Generator
    ) -> Rows:
        return part_of_sample(self.rows, size, share, random)

    @classmethod
    def of_samples(cls, model: MixtureModel, samples: Sequence[Rows], threads: Threads) -> Self:
        return cls(model, joined(samples), threads, str)

    def count(self, model: MixtureModel, labels: Integers | None) -> Statistics:
        return count_blocks(model, self.passes, labels)

    def field(self, model: MixtureModel, plan: FitSettings) -> InitializationSample:
        return _field(model, self.rows, self.passes, plan)

    def log_likelihood(self, model: MixtureModel) -> float:
        return self.passes.total(lambda block: float(model.posterior(block)[2]))

    def first_impossible(self, model: MixtureModel) -> str | None:
        scores = score_rows(model, self.given, self.passes.threads)
        ruled_out = np.flatnonzero(np.isinf(scores) & (self.given.weights > 0))
        return self.row_name(int(ruled_out[0])) if len(ruled_out) else None


def _passes(model: MixtureModel, rows: Rows, threads: Threads) -> Passes:
    pieces = spans(len(rows), model.block_size(rows))
    return Passes(list(threads.map(lambda span: model.block(rows[span]), pieces)), threads)


def count_blocks(model: StateModel, passes: Passes, labels: Integers | None) -> Statistics:
    ends = np.cumsum([len(block.weights) for block in passes.blocks])
    pieces = [None] * len(ends) if labels is None else np.split(labels, ends[:-1], axis=-1)
    blocks = [b._replace(labels=own) for b, own in zip(passes.blocks, pieces, strict=True)]
    return Passes(blocks, passes.threads).total(model.count)


def _field(
    model: MixtureModel, rows: Rows, passes: Passes, plan: FitSettings
) -> InitializationSample:
    size, all_rows = subsample_size(rows.cells_per_row, model.n_parameters(), model.n_states), rows
    if is_sample := len(rows) > 2 * size:
        rows = subsample(rows, size, plan.random)
        passes = _passes(model, rows, passes.threads)
    seeder, serial = Seeder(model, rows, plan.random), passes.on(SERIAL)
    too_few = seeder.n_distinct < model.n_states and rows.labels is None
    if too_few and (distinct := count_distinct(all_rows, model.n_states)) < model.n_states:
        raise SoftcountError(
            f"{counted(distinct, 'distinct row')} cannot make {model.n_states} groups. "
            "Ask for fewer components."
        )
    work = len(rows) * rows.cells_per_row * model.n_states
    return InitializationSample(
        passes,
        lambda stack, *how: count_blocks(stack, serial, seeder.states(*how)),
        model.pool(count_blocks(model, serial, np.zeros(len(rows), np.intp))),
        float(rows.weights.sum()),
        work,
        is_sample,
        stack_size(model, len(rows), work),
    )
