"""The chain's recursions in logs, on the runs of `kernels.runs`. Slower, but nothing underflows."""

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.kernels.lanes import WIDTH, exp, if_above, kernel, load, log, splat, store, total
from softcount.kernels.runs import LENGTH, gather, gather_runs, place, scatter
from softcount.kernels.tiles import scratch


@kernel
def log_forward(
    logs: Floats,
    starts: Integers,
    lengths: Integers,
    into: Floats,
    entering: Floats,
    best_only: bool,
    scores: Floats,
) -> None:
    """Turn log p(row | state) into log filtered probabilities, and fill in `scores` (1, rows).

    into[j, i] is the log transition from i to j. `entering` is the log prediction for a run's first
    row, with a column for each run or one for all. With `best_only` a maximum takes the place of
    each sum, as Viterbi has it. From an impossible row on, everything is -inf.
    """
    states, size = len(into), np.uintp(len(into))
    table, step_scores = scratch(lengths[0] * states, WIDTH), scratch(lengths[0], WIDTH)
    ahead, spans = scratch(states, WIDTH), scratch(3, WIDTH)
    for first in range(0, len(starts), WIDTH):
        steps = lengths[first]
        place(starts, lengths, first, spans)
        gather(table, logs, spans, steps)
        gather_runs(ahead, entering, first)
        for step in range(steps):
            base = np.uintp(step * states)
            # The row's top comes off first, so that an outlier costs the prediction no digits.
            top = peak = splat(-np.inf)
            for i in range(size):
                value = load(table, (base + i, 0))
                top = if_above(value, top, value, top)
            top = if_above(top, -np.inf, top, 0.0)
            for i in range(size):
                value = (load(table, (base + i, 0)) - top) + load(ahead, (i, 0))
                store(table, (base + i, 0), value)
                peak = if_above(value, peak, value, peak)
            rest = splat(0.0)
            if not best_only:
                for i in range(size):
                    rest += exp(load(table, (base + i, 0)) - peak)
                rest = if_above(rest, 0.0, log(rest), 0.0)
            store(step_scores, (step, 0), top + peak + rest)
            peak = if_above(peak, -np.inf, peak, 0.0)
            for i in range(size):
                store(table, (base + i, 0), (load(table, (base + i, 0)) - peak) - rest)
            for j in range(size):
                top, mass = splat(-np.inf), splat(0.0)
                for i in range(size):
                    value = load(table, (base + i, 0)) + into[j, i]
                    top = if_above(value, top, value, top)
                if not best_only:
                    for i in range(size):
                        if into[j, i] > -np.inf:
                            mass += exp(load(table, (base + i, 0)) + into[j, i] - top)
                    top += if_above(mass, 0.0, log(mass), 0.0)
                store(ahead, (j, 0), top)
        scatter(table, logs, spans, steps)
        scatter(step_scores, scores, spans, steps)


@kernel
def log_backward(
    filtered: Floats,
    starts: Integers,
    lengths: Integers,
    into: Floats,
    following: Floats,
    weights: Floats,
    moves: Floats,
) -> None:
    """Turn log filtered probabilities into weight × smoothed, and add the expected moves.

    The next row's posterior flows back along p(i | j) ∝ filtered[i] × transition[i, j].
    `following` and `weights` are as in `forward_backward`.
    """
    states, size = len(into), np.uintp(len(into))
    table, spans = scratch(lengths[0] * states, WIDTH), scratch(3, WIDTH)
    later, now, terms = scratch(states, WIDTH), scratch(states, WIDTH), scratch(states, WIDTH)
    beyond, spare = scratch(states, WIDTH), scratch(1, WIDTH)
    flows = scratch(states * states, WIDTH)
    for first in range(0, len(starts), WIDTH):
        steps = lengths[first]
        place(starts, lengths, first, spans)
        gather(table, filtered, spans, steps)
        length, goes_on = load(spans, (LENGTH, 0)), splat(0.0)
        gather_runs(spare, weights, first)
        gather_runs(beyond, following, first)
        for j in range(size):
            goes_on = if_above(load(beyond, (j, 0)), 0.0, 1.0, goes_on)
        for step in range(steps - 1, -1, -1):
            base, then = np.uintp(step * states), np.float64(step + 1)
            # A lane's weight at its last step, and 0 at every other.
            last = if_above(length, then, 0.0, if_above(then, length, 0.0, load(spare, (0, 0))))
            for i in range(size):
                store(
                    now, (i, 0), if_above(goes_on, 0.0, 0.0, last * exp(load(table, (base + i, 0))))
                )
            for j in range(size):
                top, mass = splat(-np.inf), splat(0.0)
                for i in range(size):
                    value = load(table, (base + i, 0)) + into[j, i]
                    top = if_above(value, top, value, top)
                for i in range(size):
                    if into[j, i] > -np.inf:
                        term = exp(load(table, (base + i, 0)) + into[j, i] - top)
                        store(terms, (i, 0), term)
                        mass += term
                share = if_above(length, then, load(later, (j, 0)), last * load(beyond, (j, 0)))
                share = if_above(mass, 0.0, share / mass, 0.0)
                for i in range(size):
                    if into[j, i] > -np.inf:
                        flow, pair = share * load(terms, (i, 0)), (i * size + j, 0)
                        store(now, (i, 0), load(now, (i, 0)) + flow)
                        store(flows, pair, load(flows, pair) + flow)
            for i in range(size):
                store(later, (i, 0), load(now, (i, 0)))
                store(table, (base + i, 0), load(now, (i, 0)))
        scatter(table, filtered, spans, steps)
    for i in range(states):
        for j in range(states):
            moves[i, j] += total(load(flows, (i * states + j, 0)))


@kernel
def backtrack(table: Floats, into: Floats, is_last: Flags, state: int, path: Integers) -> None:
    """path[row] = the i that maximises table[i, row] + into[path[row + 1], i]; the first, if tied.

    A sequence's last row has no transition to add. `state` is that of the row after all of these.
    """
    states, length = table.shape
    later = np.uintp(state)
    for done in range(length):
        row, best, top = np.uintp(length - 1 - done), np.uintp(0), -np.inf
        for i in range(np.uintp(states)):
            value = table[i, row] + (0.0 if is_last[row] else into[later, i])
            best, top = (np.uintp(i) if value > top else best), max(value, top)
        path[row] = later = best


@kernel
def sample_forward(ends: Floats, is_first: Flags, chances: Floats, path: Integers) -> None:
    """Draw a path by uniform `chances`. Line i of `ends` is the running sum of state i's
    transitions, and the last line is that of the initial probabilities.
    """
    states, state = ends.shape[1], 0
    for row in range(len(path)):
        line, state = (states if is_first[row] else state), 0
        while state < states - 1 and ends[line, state] <= chances[row] * ends[line, states - 1]:
            state += 1
        path[row] = state
