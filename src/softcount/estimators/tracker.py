"""`Tracker`: where each sequence has got to, so that filtering can go on as rows arrive."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError
from softcount.estimators.sequence_inputs import SequenceInputs
from softcount.learning import settings
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.forecasting import column_ahead, states_ahead
from softcount.models.hmm.inference import forward, require_possible
from softcount.tables.columns import Label, as_label, used
from softcount.tables.containers import series_of
from softcount.tables.decoding import in_library
from softcount.tables.encoding import Rows, announce_unseen, encode
from softcount.tables.schema import match
from softcount.tables.times import later

MOST_FORECASTS = 500_000_000  # sequences × steps × states


class Position(NamedTuple):
    log_next: Floats  # in logs, since a state too unlikely for a float can still win later
    time: Any


class Tracker:
    """Follows sequences under a model, as `HMM.tracker()` makes it. It can be pickled.

    It keeps one prediction and one time per sequence, and no rows. A call that fails changes
    nothing. `scores` holds the log probability of each row of the last call, given all the earlier
    rows of its sequence.
    """

    def __init__(self, fitted: HMMFit, n_jobs: Any) -> None:
        self._fitted, self._n_jobs = fitted, n_jobs
        self._positions: dict[Label, Position] = {}
        self._time_type: Any = None
        self.scores: Floats = np.empty(0)

    def filter(self, X: Any, *, lengths: Any = None) -> Floats:
        """(rows, states), as `HMM.filter` would give for these rows after all the earlier ones.

        Sequences go on by name, or by their position in `lengths`. A new name begins a sequence.
        """
        return self._advance(X, lengths, keep=True)

    def _known(self, names: pl.Series) -> list[Position | None]:
        return [self._positions.get(as_label(name)) for name in names.to_list()]

    def _times(self, positions: list[Position | None]) -> pl.Series | None:
        if self._time_type is None:
            return None
        return pl.Series([own and own.time for own in positions], dtype=self._time_type)

    def _advance(self, X: Any, lengths: Any, keep: bool) -> Floats:
        fitted, model = self._fitted, self._fitted.model
        inputs = SequenceInputs.read(
            X, None, None, fitted.timeline, lengths, True, lambda n: self._times(self._known(n))
        )
        table, order = match(inputs.table, fitted.columns, fitted.named, "HMM"), inputs.order
        opening = np.full((model.n_states, len(order.names)), np.nan)
        for column, own in zip(opening.T, self._known(order.names), strict=True):
            column[:] = own.log_next if own else np.nan
        with settings.threads(self._n_jobs) as threads:
            values, unseen = encode(table, model.groups, threads)
            announce_unseen(unseen)
            sequences = inputs.sequences(Rows(values, inputs.weights))._replace(opening=opening)
            found = forward(model, sequences, threads, keep)
        require_possible(found.scores, sequences)
        times: Any = [None] * len(order.names)
        if order.last_times is not None:
            times, self._time_type = order.last_times.to_list(), order.last_times.dtype
        positions = map(Position, map(np.copy, found.ahead(model).T), times)
        self._positions.update(zip(map(as_label, order.names.to_list()), positions, strict=True))
        self._fitted = replace(
            fitted, timeline=order.timeline, library=table.library or fitted.library
        )
        self.scores = order.restored(found.scores)
        return order.restored(found.filtered) if keep else found.filtered

    def forecast(self, steps: int = 1, *, interval: float = 0.95) -> Any:
        """The table of `HMM.forecast`, for every sequence seen so far."""
        fitted, positions = self._fitted, list(self._positions.values())
        if not positions:
            raise SoftcountError("There is no row to forecast from.")
        most = MOST_FORECASTS // (len(positions) * fitted.model.n_states)
        steps = settings.whole("steps", steps, 1, most)
        timeline = fitted.timeline
        taken = {timeline.sequence, timeline.time, *(column.name for column in fitted.columns)}
        cells: dict[str, Any] = {}
        for name, is_own, values in self._columns(steps, settings.interval(interval)):
            while name in cells or (name in taken and not is_own):
                name += "_"
            cells[name] = values
        return in_library(pl.DataFrame(cells), fitted.library)

    def _columns(self, steps: int, interval: float) -> Iterator[tuple[str, bool, Any]]:
        """Each header, whether it is one of the user's, and the cells."""
        fitted, timeline = self._fitted, self._fitted.timeline
        positions = list(self._positions.values())
        owners, ahead = np.divmod(np.arange(len(positions) * steps), steps)
        names = series_of(list(self._positions)).gather(owners)
        yield timeline.sequence or "sequence", bool(timeline.sequence), names
        yield "step", False, ahead + 1
        if timeline.time and (times := self._times([*positions])) is not None:
            yield timeline.time, True, self._later(times.gather(owners), ahead + 1)
        chances = states_ahead(fitted.model, np.array([own.log_next for own in positions]), steps)
        yield fitted.state_name, False, series_of(fitted.states).gather(chances.argmax(axis=1))
        for state, own in zip(fitted.states, chances.T, strict=True):
            yield f"probability_{state}", False, own
        with settings.threads(self._n_jobs) as threads:
            for column in used(fitted.columns):
                for name, cells in column_ahead(fitted.model, column, chances, interval, threads):
                    yield name, name == column.name, cells

    def _later(self, times: pl.Series, counts: Integers) -> pl.Series:
        """Empty where no two rows have shown how long a step is."""
        step = self._fitted.timeline.step
        return later(times, step, counts) if step and step.suits(times) else times.clear(len(times))
