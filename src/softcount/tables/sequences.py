"""Putting a table's rows in order, sequence by sequence, and results back in the table's order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from softcount.arrays import Flags, Floats, Integers, Values, read_only
from softcount.errors import SoftcountError, counted, listing, notice
from softcount.tables.columns import Label, as_label
from softcount.tables.encoding import Rows
from softcount.tables.table import Table
from softcount.tables.times import Step, gaps, usual_step

MOST_SKIPPED = 50_000_000  # steps, each of which takes the memory of a row
EVEN = 0.01  # gaps this near the step are the step
JITTER = 0.25  # of a step: what rounding to whole steps passes over in silence
UNITS = "Dates and times take a unit, as in '1d' or '15m', and numbers take none."


@dataclass(frozen=True)
class Timeline:
    """How a model reads the order of rows."""

    sequence: str | None = None
    time: str | None = None
    step: Step | None = None  # as given, or else the usual gap in the first table that had any
    fills: bool = False  # whether skipped steps are empty rows


class Sequences(NamedTuple):
    """Encoded steps, one sequence after another. A step's weight is that of its sequence."""

    rows: Rows
    bounds: Integers  # sequence s is the steps from bounds[s] to bounds[s + 1]
    step_name: Callable[[int], str] = "step {}".format
    # (states, sequences): the log prediction for the first step of one that goes on from earlier
    # steps, and NaN for one that begins at the initial probabilities.
    opening: Floats | None = None


class Members(NamedTuple):
    """Which sequence each row belongs to."""

    codes: Integers
    names: pl.Series  # ascending; positions, where no column names the sequences

    def name(self, code: Any) -> Label:
        return as_label(self.names[int(code)])

    def among(self, rows: Integers) -> "Members":
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        return Members(codes, self.names.gather(kept))


def checked_lengths(lengths: Any, n_rows: int | None) -> Integers:
    """The lengths of sequences that have `n_rows` in all, if that is known. None stands for one."""
    if lengths is None:
        return np.array([n_rows] if n_rows else [], np.intp)
    try:
        sizes = np.asarray(lengths, np.float64)
    except (TypeError, ValueError):
        sizes = np.array(np.nan)
    if sizes.ndim != 1 or not ((sizes >= 1) & (sizes < 2**53) & (np.floor(sizes) == sizes)).all():
        raise SoftcountError("lengths must be a list of whole numbers, each 1 or more.")
    if n_rows is not None and sizes.sum() != n_rows:
        raise SoftcountError(
            f"lengths sum to {sizes.sum():,.0f}, not to the {counted(n_rows, 'row')}."
        )
    return sizes.astype(np.intp)


def members_by_length(lengths: Any, n_rows: int) -> Members:
    sizes = checked_lengths(lengths, n_rows)
    codes = np.arange(len(sizes), dtype=np.int32)
    return Members(codes.repeat(sizes), pl.Series(codes, dtype=pl.Int64))


def members_by_name(table: Table, name: str) -> Members:
    codes, values = table.labels(name)
    if not codes.all():
        raise SoftcountError(
            f"Column {name!r} names the sequences, but is empty in "
            f"{table.row_name(codes.argmin())}. Fill the cell or drop the row."
        )
    order, ranks = values.arg_sort().to_numpy(), np.empty(len(values) + 1, np.int32)
    ranks[order + 1] = np.arange(len(order))
    return Members(ranks[codes], values.gather(order))


@dataclass(frozen=True)
class Order:
    """Where the table's rows lie among the steps of the sequences."""

    names: pl.Series
    bounds: Integers  # sequence s is the steps from bounds[s] to bounds[s + 1]
    steps: Integers | None  # each row's step; None if the rows are the steps already
    last_times: pl.Series | None
    timeline: Timeline
    row_name: Callable[[int], str]

    def arranged(self, rows: Rows) -> Rows:
        """The rows as steps, with empty ones where steps were skipped."""
        if self.steps is None:
            return rows
        sources = np.full(self.bounds[-1], -1)
        sources[self.steps] = np.arange(len(self.steps))
        skipped = sources < 0
        return Rows(
            tuple(_taken(values, sources, skipped) for values in rows.values),
            rows.weights[sources[self.bounds[1:] - 1]].repeat(np.diff(self.bounds)),
            None if rows.labels is None else np.where(skipped, -1, rows.labels[sources]),
        )

    def steps_of(self, rows: Integers) -> Integers:
        return rows if self.steps is None else self.steps[rows]

    def restored(self, by_step: NDArray[Any]) -> NDArray[Any]:
        return by_step if self.steps is None else by_step[self.steps]

    def step_name(self, step: int) -> str:
        sequence = int(np.searchsorted(self.bounds, step, "right")) - 1
        told = f"step {step - self.bounds[sequence] + 1:,}"
        if len(self.names) > 1 or self.timeline.sequence:
            told += f" of sequence {listing([as_label(self.names[sequence])])}"
        rows = [step] if self.steps is None else np.flatnonzero(self.steps == step)
        return f"{told} in {self.row_name(rows[0])}" if len(rows) else told


def _taken(values: Values, sources: Integers, skipped: Flags) -> Values:
    if sparse.issparse(values):
        empty = sparse.csr_array((1, values.shape[1]))
        return sparse.vstack([values, empty], format="csr")[sources]
    result = values.take(sources, axis=0)
    result[skipped] = np.nan if values.dtype.kind == "f" else 0
    return read_only(result)


def order_of(
    members: Members,
    times: pl.Series | None,
    timeline: Timeline,
    row_name: Callable[[int], str],
    earlier: pl.Series | None = None,
) -> Order:
    """`earlier` holds, per sequence, the time that it had reached before this table, if any."""
    codes, sources = members.codes, None
    goes_on = codes[1:] == codes[:-1]
    in_order = bool((codes[1:] >= codes[:-1]).all())
    if in_order and times is not None:
        in_order = (times[1:] > times[:-1]).filter(goes_on).all()
    if not in_order:
        keys = pl.DataFrame({"code": codes} | ({} if times is None else {"time": times}))
        sources = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_numpy()[:, 0]
        codes, times = codes[sources], None if times is None else times.gather(sources)
    bounds = np.searchsorted(codes, np.arange(len(members.names) + 1, dtype=codes.dtype))
    steps, last_times = None, None
    if times is not None and len(times):
        last_times = times.gather(bounds[1:] - 1)

        def place(at: int) -> str:
            return row_name(at if sources is None else sources[at])

        strides, timeline = _strides(times, bounds, timeline, earlier, place)
        if strides is not None:
            steps = np.cumsum(strides) - 1
            bounds = np.append(0, steps[bounds[1:] - 1] + 1)
    if sources is not None:
        places, steps = np.arange(len(codes)) if steps is None else steps, np.empty(len(codes), int)
        steps[sources] = places
    return Order(members.names, bounds, steps, last_times, timeline, row_name)


def _strides(
    times: pl.Series,
    bounds: Integers,
    timeline: Timeline,
    earlier: pl.Series | None,
    row_name: Callable[[int], str],
) -> tuple[Integers | None, Timeline]:
    """How many steps each sorted row lies after the one before, unless all are 1; and the step."""
    name, step, total = timeline.time, timeline.step, len(times)
    earlier = times.clear(len(bounds) - 1) if earlier is None else earlier
    try:
        both = pl.concat(
            [pl.DataFrame({"t": own}) for own in (times, earlier)], how="vertical_relaxed"
        )["t"]
        is_alike = times.dtype.is_numeric() == earlier.dtype.is_numeric()
    except pl.exceptions.PolarsError:
        is_alike = False
    if not is_alike or (timeline.fills and step and not step.suits(times)):
        raise SoftcountError(
            f"Column {name!r} holds times such as {times[0]}, which do not suit "
            + (f"a time_step of {step}. {UNITS}" if is_alike else "those of the earlier rows.")
        )
    previous = np.arange(total) - 1
    previous[bounds[:-1]] = total + np.arange(len(earlier))
    before = both.gather(previous)
    rows = np.flatnonzero(has_one := before.is_not_null())
    before, after = before.filter(has_one), both[:total].filter(has_one)
    if not len(rows):
        return None, timeline

    def blame(bad: Flags) -> str:
        at = int(bad.argmax())
        return f"Column {name!r} goes from {before[at]} to {after[at]} in {row_name(rows[at])}"

    if (repeated := (after <= before).to_numpy()).any():
        raise SoftcountError(
            f"{blame(repeated)}, but times must not repeat or go back within a sequence. Merge or "
            "drop such rows, or name the column that tells their sequences apart in sequence=."
        )
    if not (step and step.suits(after)):
        step = usual_step(before, after, shortest=timeline.fills)
    timeline, counts = replace(timeline, step=step), gaps(before, after, step.unit) / step.size
    if not timeline.fills:
        if (uneven := abs(counts - 1) > EVEN).any():
            notice(
                f"Time steps are uneven: {counted(uneven.sum(), 'gap')} not of the usual {step}. "
                f"{blame(uneven)}. Each row counts as one step; to treat skipped steps as empty "
                "rows, set time_step to their length or to 'auto'."
            )
        return None, timeline
    whole = np.floor(counts + 0.5)
    if not whole.all():
        raise SoftcountError(
            f"{blame(whole == 0)}, which is less than the time step of {step}. Give a shorter "
            "time_step, or merge such rows."
        )
    if (skipped := whole.sum() - len(whole)) > MOST_SKIPPED:
        raise SoftcountError(
            f"A time step of {step} would add {skipped:,.0f} empty rows, and the limit is "
            f"{MOST_SKIPPED:,}. {blame(whole == whole.max())}. Give a longer time_step, or begin a "
            "new sequence after a long break."
        )
    if (off := abs(counts - whole) > JITTER).any():
        notice(
            f"Rounded {counted(off.sum(), 'gap')} to a whole number of steps of {step}. "
            f"{blame(off)}."
        )
    strides = np.ones(total, np.intp)
    strides[rows] = whole
    return (strides if skipped else None), timeline
