"""X, labels and weights, with the order of the rows; and an HMM's arguments about order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from softcount.arrays import Flags, Floats
from softcount.errors import SoftcountError, listing, notice, unknown
from softcount.estimators.inputs import Inputs
from softcount.learning import settings
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.inference import forward
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.pieces import Sequences
from softcount.tables.columns import Index, as_label
from softcount.tables.encoding import Rows
from softcount.tables.sequences import (
    Members,
    Order,
    Timeline,
    members_by_length,
    members_by_name,
    order_of,
)
from softcount.tables.table import Table
from softcount.tables.times import read_times, step_of
from softcount.threads import Threads


def timeline_of(sequence: Any, time: Any, time_step: Any) -> Timeline:
    for argument, name in ("sequence", sequence), ("time", time):
        if not (name is None or type(name) in (str, int)):
            raise SoftcountError(f"{argument} must be the name of one column, not {name!r}.")
    if sequence is not None and sequence == time:
        raise SoftcountError(f"sequence and time cannot both be the column {time!r}.")
    if time_step is not None and time is None:
        raise SoftcountError("time_step needs the name of a column in time=.")
    is_open = time_step is None or (isinstance(time_step, str) and time_step == "auto")
    sequence, time = (f"x{name}" if type(name) is int else name for name in (sequence, time))
    return Timeline(sequence, time, None if is_open else step_of(time_step), time_step is not None)


def allowed_of(allowed: Any, n_states: int) -> Flags | None:
    if allowed is None:
        return None
    if isinstance(allowed, str):
        ahead = np.arange(n_states) - np.arange(n_states)[:, None]
        named = {
            "left-to-right": ahead >= 0,
            "line": (ahead == 0) | (ahead == 1),
            "ring": ahead % n_states <= 1,
        }
        return np.asarray(named[settings.one_of("A name for allowed", allowed, tuple(named))])
    table = np.array(allowed, object)
    if table.shape != (n_states, n_states) or not all(x in (0, 1) for x in table.flat):
        raise SoftcountError(
            f"allowed must be a {n_states} × {n_states} table of True and False, with a row for "
            "each state that a move leaves."
        )
    if len(stuck := np.flatnonzero(~table.astype(bool).any(axis=1))):
        raise SoftcountError(
            f"allowed[{stuck[0]}] allows no move. To make that state final, allow it to stay."
        )
    return np.ascontiguousarray(table, bool)


def require_allowed_labels(layout: HMMFit, sequences: Sequences, threads: Threads) -> None:
    """Some allowed path must pass through the labels. The chain alone, with no columns, tells."""
    chain, rows = layout.model.chain, sequences.rows
    if chain.allowed is None or rows.labels is None:
        return
    even = {"initial": np.ones((chain.n_states, 1)), "transition": chain.allowed / chain.n_states}
    bare = HiddenMarkovModel((replace(chain, parameters=even),))
    labels = sequences._replace(rows=replace(rows, values=rows.values[:1]))
    if (scores := forward(bare, labels, threads).scores).min() == -np.inf:
        raise SoftcountError(
            f"No allowed moves lead to the label of {sequences.step_name(int(scores.argmin()))}. "
            f"Correct the labels, or `allowed`, whose states are in the order "
            f"{listing(layout.states)}."
        )


def announce_lengths_as_y(y: Any, n_rows: int) -> None:
    """Other libraries take the lengths second, where `y` is ignored."""
    if isinstance(y, list | tuple | np.ndarray) and 1 < len(y) < n_rows:
        given = np.array(y, object)
        if all(isinstance(x, int | np.integer) for x in given) and given.sum() == n_rows:
            notice("y is ignored. If it holds the sequences' lengths, pass it as lengths=.")


@dataclass(frozen=True)
class SequenceInputs(Inputs):
    """`table` also lacks the columns of sequences and times."""

    order: Order

    @classmethod
    def read(
        cls,
        X: Any,
        labels: Any,
        sample_weight: Any,
        timeline: Timeline,
        lengths: Any,
        is_known: bool,
        earlier: Callable[[pl.Series], pl.Series | None] = lambda _: None,
    ) -> Self:
        """`earlier` gives the times that the named sequences have reached before.

        A timeline that `is_known` from a fit can do without its columns in an array, or beside
        `lengths`.
        """
        table = Table(X)
        names = timeline.sequence, timeline.time
        table = table.named_like(filter(None, names))
        may_lack = is_known and (lengths is not None or table.library is None)
        for name in names:
            if name is not None and name not in table.places and not may_lack:
                hint = " For rows that are in order already, pass lengths=." * is_known
                raise SoftcountError(f"{unknown('column', name, table.places)}{hint}")
        sequence, time = (name if name in table.places else None for name in names)
        if sequence is None:
            members = members_by_length(lengths, table.n_rows)
        elif lengths is None:
            members = members_by_name(table, sequence)
        else:
            raise SoftcountError(f"Column {sequence!r} names the sequences, so leave out lengths.")
        inputs = Inputs.of(table, labels, _by_row(sample_weight, members, lengths is not None))
        if sample_weight is not None:
            _require_constant(inputs, members, table)
        view = inputs.table.with_places(table.places)
        members = members if view.rows is None else members.among(view.rows)
        times = None if time is None else read_times(view, time)
        order = order_of(members, times, timeline, view.row_names, earlier(members.names))
        places = {name: place for name, place in inputs.table.places.items() if name not in names}
        return cls(view.with_places(places), inputs.weights, inputs.labels, inputs.target, order)

    @property
    def timeline(self) -> Timeline:
        return self.order.timeline

    def sequences(self, rows: Rows) -> Sequences:
        """The encoded rows in order. A sequence in which `rows` has no weight keeps none."""
        order = self.order
        steps = order.arranged(replace(rows, weights=self.weights))
        if rows.weights is not self.weights:
            shown = order.steps_of(np.flatnonzero(rows.weights))
            is_shown = np.zeros(len(steps), bool)
            is_shown[shown] = True
            kept = np.logical_or.reduceat(is_shown, order.bounds[:-1])
            if not kept.all():
                steps = replace(steps, weights=steps.weights * kept.repeat(np.diff(order.bounds)))
        return Sequences(steps, order.bounds, order.step_name)


def _by_row(weights: Any, members: Members, has_lengths: bool) -> Any:
    """Weights may also come one per sequence: as a dict by name, or in the order of `lengths`."""
    if isinstance(weights, Mapping):
        index, given = Index(list(map(as_label, weights))), list(weights.values())
        names = list(map(as_label, members.names))
        if absent := [name for name in names if index.find(name) < 0]:
            raise SoftcountError(f"sample_weight has no weight for the sequence {listing(absent)}.")
        weights = [given[index.find(name)] for name in names]
    elif not has_lengths or np.shape(weights) != members.names.shape:
        return weights
    return np.asarray(weights)[members.codes]


def _require_constant(inputs: Inputs, members: Members, table: Table) -> None:
    weights: Floats = np.zeros(table.n_rows)
    weights[inputs.table.source_rows(slice(None))] = inputs.weights
    last = np.zeros(len(members.names))
    last[members.codes] = weights
    if (odd := weights != last[members.codes]).any():
        row = odd.argmax()
        name = listing([members.name(members.codes[row])])
        raise SoftcountError(
            f"Weights must be constant within a sequence, but {table.row_name(row)} has "
            f"{weights[row]:g} and another row of sequence {name} "
            f"has {last[members.codes[row]]:g}. To leave out one row, empty its cells."
        )
