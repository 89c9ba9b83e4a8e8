"""Independent rows, as a fit of a mixture or of naive Bayes sees them."""

from typing import TYPE_CHECKING

import numpy as np

from softcount.arrays import Integers
from softcount.errors import SoftcountError, counted
from softcount.families.product import Statistics
from softcount.models.kmeans import KMeansInitializer
from softcount.models.source import InitializationSample, Passes, RowName
from softcount.models.states.model import StateModel, StateSource
from softcount.tables.encoding import Rows
from softcount.tables.subsampling import (
    collapsed,
    count_distinct,
    part_of_subsample,
    subsample,
    subsample_size,
)
from softcount.threads import SERIAL, Threads, spans

if TYPE_CHECKING:
    from softcount.models.mixture.model import MixtureModel


class RowSource(StateSource["MixtureModel"]):
    def __init__(
        self, blank: "MixtureModel", rows: Rows, threads: Threads, row_name: RowName
    ) -> None:
        self.given, self.row_name = rows, row_name
        self._rows = collapsed(rows, blank.groups, blank.n_states)
        self.passes = _passes(blank, self.rows, threads)

    @property
    def rows(self) -> Rows:
        return self._rows

    @property
    def identity(self) -> Rows:
        return self.given

    def sample(
        self, model: "MixtureModel", size: int | None, fraction: float, random: np.random.Generator
    ) -> Rows:
        return part_of_subsample(self.rows, size, fraction, random)

    def count(self, model: "MixtureModel", labels: Integers | None) -> Statistics:
        return model.count_blocks(self.passes, labels)

    def initialization_sample(
        self, model: "MixtureModel", random: np.random.Generator
    ) -> InitializationSample:
        rows, passes = self.rows, self.passes
        size = subsample_size(len(rows), rows.cells_per_row, model.n_parameters(), model.n_states)
        if size is not None:
            rows = subsample(rows, size, random)
            passes = _passes(model, rows, passes.threads)
        initializer, serial = KMeansInitializer(model, rows, random), passes.on(SERIAL)
        if initializer.n_distinct < model.n_states and rows.labels is None:
            self._require_distinct_rows(model.n_states)
        return InitializationSample(
            passes,
            guess=lambda stack, *how: stack.count_blocks(serial, initializer.states(*how)),
            pooled=model.pool(model.count_blocks(serial, np.zeros(len(rows), np.intp))),
            n_rows=len(rows),
            weight=float(rows.weights.sum()),
            work=len(rows) * rows.cells_per_row * model.n_states,
            is_subsample=size is not None,
            takes_stacks=True,
        )

    def _require_distinct_rows(self, n_states: int) -> None:
        n_distinct = count_distinct(self.rows, n_states)
        if n_distinct < n_states:
            raise SoftcountError(
                f"{counted(n_distinct, 'distinct row')} cannot make {n_states} groups. "
                "Ask for fewer components."
            )

    def first_impossible(self, model: "MixtureModel") -> str | None:
        for span in spans(len(self.given), model.block_size(self.given)):
            rows = self.given[span]
            _, scores, _ = model.posterior(model.block(rows))
            ruled_out = np.flatnonzero(np.isinf(scores) & (rows.weights > 0))
            if len(ruled_out):
                return self.row_name(span.start + int(ruled_out[0]))
        return None


def _passes(model: StateModel, rows: Rows, threads: Threads) -> Passes:
    cuts = spans(len(rows), model.block_size(rows))
    return Passes(list(threads.map(lambda span: model.block(rows[span]), cuts)), threads)
