"""A junction tree's flat schedule, run with one row in each lane.

`work` is (entries, lanes), and holds every factor, clique and message. A clique's separator is
its leading variables, so a message sums consecutive runs of entries.

No factor exceeds 1 and nothing is rescaled, so whatever underflows is negligible beside a total
above SAFE. The caller redoes the other rows in logs.
"""

from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.lanes import exp, if_above, kernel, log, put, take, zeros

SAFE = 1e-200
SUM, LOG_SUM, LOG_MAX = range(3)


class Schedule(NamedTuple):
    """Slots are positions in `work`. Each table below has one line of whole numbers per item."""

    # slot, size, first cell, map, first term, last term, node or -1, its levels, its marginal
    tables: Integers
    terms: Integers  # a node that every row observes, and its stride in a table
    likelihoods: Integers  # slot, size, first line in the array of likelihoods
    # slot, size, run, message slot, chunk, first input, last input, and three bounds in `members`
    cliques: Integers
    # slot, size, high map, low map: entry h·chunk + l of a clique meets high[h] + low[l]
    inputs: Integers
    members: Integers  # node, levels
    maps: Integers


class Evidence(NamedTuple):
    cells: Floats  # all tables, flat: probabilities under SUM, and otherwise their logs
    codes: Integers  # (rows, nodes)
    likelihoods: Floats  # (lines, rows), in logs
    chosen: Integers  # the rows to visit


@kernel
def _enter_tables(
    lanes: Any, schedule: Schedule, evidence: Evidence, rows: Integers, mode: int, work: Floats
) -> None:
    """Each table's entries at the row's observed nodes, less those that its finding excludes."""
    zero, spare = zeros(lanes), len(work) - 1
    never = zero + (0.0 if mode == SUM else -np.inf)
    tables, maps, cells = schedule.tables, schedule.maps, evidence.cells
    for line in range(len(tables)):
        slot, size, first, at = tables[line, 0], tables[line, 1], tables[line, 2], tables[line, 3]
        if tables[line, 4] == tables[line, 5]:
            for entry in range(size):
                cell = cells[np.uintp(first + maps[np.uintp(at + entry)])]
                put(work, slot + entry, zero + cell)
        else:
            for lane in range(len(lanes)):
                base = first + _offset(schedule, line, evidence.codes, rows[lane])
                for entry in range(size):
                    cell = cells[np.uintp(base + maps[np.uintp(at + entry)])]
                    work[np.uintp(slot + entry), lane] = cell
        node, levels = tables[line, 6], tables[line, 7]
        if node >= 0:
            for lane in range(len(lanes)):
                work[np.uintp(spare), lane] = evidence.codes[np.uintp(rows[lane]), np.uintp(node)]
            code = take(work, spare, lanes)
            for level in range(levels):
                mismatch = code * (code - (level + 1.0))  # 0 if the cell is empty or is this level
                mismatch *= mismatch
                for entry in range(slot + level, slot + size, levels):
                    put(work, entry, if_above(mismatch, 0.0, never, take(work, entry, lanes)))


@kernel
def _offset(schedule: Schedule, line: int, codes: Integers, row: int) -> int:
    result = 0
    for term in range(schedule.tables[line, 4], schedule.tables[line, 5]):
        node, stride = schedule.terms[np.uintp(term), 0], schedule.terms[np.uintp(term), 1]
        result += (codes[np.uintp(row), np.uintp(node)] - 1) * stride
    return result


@kernel
def _enter_likelihoods(
    lanes: Any, schedule: Schedule, evidence: Evidence, rows: Integers, mode: int, work: Floats
) -> Any:
    """Each likelihood over its largest entry. Returns the sum of those entries' logs."""
    shift = zeros(lanes)
    for line in range(len(schedule.likelihoods)):
        slot, size = schedule.likelihoods[line, 0], schedule.likelihoods[line, 1]
        for entry in range(size):
            source = np.uintp(schedule.likelihoods[line, 2] + entry)
            for lane in range(len(lanes)):
                work[np.uintp(slot + entry), lane] = evidence.likelihoods[
                    source, np.uintp(rows[lane])
                ]
        top = _largest(lanes, work, slot, size)
        top = if_above(top, -np.inf, top, 0.0)
        shift += top
        for entry in range(slot, slot + size):
            value = take(work, entry, lanes) - top
            put(work, entry, exp(value) if mode == SUM else value)
    return shift


@kernel
def _largest(lanes: Any, work: Floats, first: int, size: int) -> Any:
    top = take(work, first, lanes)
    for entry in range(first + 1, first + size):
        value = take(work, entry, lanes)
        top = if_above(value, top, value, top)
    return top


@kernel
def _multiply(lanes: Any, schedule: Schedule, line: int, mode: int, work: Floats) -> None:
    """A clique as the product of its inputs, a chunk that stays in cache at a time."""
    cliques, inputs, maps = schedule.cliques, schedule.inputs, schedule.maps
    slot, size, chunk = cliques[line, 0], cliques[line, 1], cliques[line, 4]
    first, last = cliques[line, 5], cliques[line, 6]
    for high in range(size // chunk):
        here = slot + high * chunk
        if first == last:
            for low in range(chunk):
                put(work, here + low, zeros(lanes) + (1.0 if mode == SUM else 0.0))
        for source in range(first, last):
            base, at = (
                inputs[source, 0] + maps[np.uintp(inputs[source, 2] + high)],
                inputs[source, 3],
            )
            for low in range(chunk):
                value = take(work, base + maps[np.uintp(at + low)], lanes)
                if source > first:
                    before = take(work, here + low, lanes)
                    value = before * value if mode == SUM else before + value
                put(work, here + low, value)


@kernel
def _collect(
    lanes: Any, schedule: Schedule, evidence: Evidence, start: int, mode: int, work: Floats,
    rows: Integers, scores: Floats,
) -> None:  # fmt: skip
    """The upward pass for the chosen rows from `start` on, which it lists in `rows`.

    In every mode it leaves each run proportional to its probabilities. A row's score is its log
    probability, or NaN if it needs logs.
    """
    for lane in range(len(lanes)):
        rows[lane] = evidence.chosen[min(start + lane, len(evidence.chosen) - 1)]
    _enter_tables(lanes, schedule, evidence, rows, mode, work)
    shift = _enter_likelihoods(lanes, schedule, evidence, rows, mode, work)
    cliques, total = schedule.cliques, zeros(lanes)
    for line in range(len(cliques)):
        _multiply(lanes, schedule, line, mode, work)
        slot, run, message = cliques[line, 0], cliques[line, 2], cliques[line, 3]
        for setting in range(cliques[line, 1] // run):
            first, total = slot + setting * run, zeros(lanes)
            if mode == SUM:
                for entry in range(first, first + run):
                    total += take(work, entry, lanes)
            else:
                top = _largest(lanes, work, first, run)
                for entry in range(first, first + run):
                    value = exp(take(work, entry, lanes) - top)
                    put(work, entry, value)
                    total += value
                total = top + log(if_above(total, 1.0, total, 1.0)) if mode == LOG_SUM else top
            put(work, message + setting, total)
    if mode == SUM:  # the root comes last, and its message is the total
        total = if_above(total, SAFE, log(total), np.nan)
    put(work, len(work) - 1, total + shift)
    for lane in range(len(lanes)):
        scores[rows[lane]] = work[len(work) - 1, lane]


@kernel
def _distribute(lanes: Any, schedule: Schedule, work: Floats) -> None:
    """The downward pass: every slot becomes its posterior times the root's message."""
    cliques, inputs, maps = schedule.cliques, schedule.inputs, schedule.maps
    for line in range(len(cliques) - 1, -1, -1):
        slot, size, run = cliques[line, 0], cliques[line, 1], cliques[line, 2]
        message, chunk = cliques[line, 3], cliques[line, 4]
        for setting in range(size // run):
            first, total = slot + setting * run, zeros(lanes)
            for entry in range(first, first + run):
                total += take(work, entry, lanes)
            factor = if_above(total, 0.0, take(work, message + setting, lanes) / total, 0.0)
            for entry in range(first, first + run):
                put(work, entry, take(work, entry, lanes) * factor)
        for source in range(cliques[line, 5], cliques[line, 6]):
            for entry in range(inputs[source, 0], inputs[source, 0] + inputs[source, 1]):
                put(work, entry, zeros(lanes))
        for high in range(size // chunk):
            here = slot + high * chunk
            for source in range(cliques[line, 5], cliques[line, 6]):
                base, at = (
                    inputs[source, 0] + maps[np.uintp(inputs[source, 2] + high)],
                    inputs[source, 3],
                )
                for low in range(chunk):
                    entry = base + maps[np.uintp(at + low)]
                    put(work, entry, take(work, entry, lanes) + take(work, here + low, lanes))


@kernel
def propagate(
    lanes: Any, schedule: Schedule, evidence: Evidence, mode: int, work: Floats, scores: Floats,
    weights: Floats, counts: Floats, marginals: Floats, posteriors: Floats,
) -> None:  # fmt: skip
    """Write the chosen rows' scores. Unless `weights` is empty, also their posteriors.

    `counts`, laid out as the tables, gains weight × posterior; `posteriors`, laid out as the
    likelihoods, gets the same; `marginals` (levels, rows) gets each unknown node's. The first
    and the last may be empty. A row with no finite score gives nothing.
    """
    width, spare = len(lanes), len(work) - 1
    tables, maps = schedule.tables, schedule.maps
    rows, row_weights = np.empty(width, np.intp), np.empty(width)
    counted = tables[-1, 0] + tables[-1, 1] if len(tables) and len(counts) else 0
    sums = np.zeros((counted, width))  # of the tables that are alike in all rows
    for start in range(0, len(evidence.chosen), width):
        _collect(lanes, schedule, evidence, start, mode, work, rows, scores)
        if not len(weights):
            continue
        used = min(width, len(evidence.chosen) - start)
        for lane in range(width):
            is_possible = lane < used and scores[rows[lane]] > -np.inf
            work[schedule.cliques[-1, 3], lane] = 1.0 if is_possible else 0.0
            row_weights[lane] = weights[rows[lane]]
        _distribute(lanes, schedule, work)
        weight = take(row_weights, 0, lanes)
        for line in range(len(tables) if len(counts) else 0):
            slot, size, at = tables[line, 0], tables[line, 1], tables[line, 3]
            if tables[line, 4] == tables[line, 5]:
                for entry in range(slot, slot + size):
                    put(sums, entry, take(sums, entry, lanes) + weight * take(work, entry, lanes))
                continue
            for lane in range(used):
                base = tables[line, 2] + _offset(schedule, line, evidence.codes, rows[lane])
                for entry in range(size):
                    cell = np.uintp(base + maps[np.uintp(at + entry)])
                    counts[cell] += row_weights[lane] * work[np.uintp(slot + entry), lane]
        for line in range(len(tables) if len(marginals) else 0):
            slot, size, levels = tables[line, 0], tables[line, 1], tables[line, 7]
            for level in range(levels):
                total = zeros(lanes)
                for entry in range(slot + level, slot + size, levels):
                    total += take(work, entry, lanes)
                put(work, spare, total)
                for lane in range(used):
                    marginals[tables[line, 8] + level, rows[lane]] = work[spare, lane]
        for line in range(len(schedule.likelihoods)):
            slot, first = schedule.likelihoods[line, 0], schedule.likelihoods[line, 2]
            for entry in range(schedule.likelihoods[line, 1]):
                for lane in range(used):
                    value = row_weights[lane] * work[np.uintp(slot + entry), lane]
                    posteriors[np.uintp(first + entry), np.uintp(rows[lane])] = value
    for line in range(len(tables) if counted else 0):
        for entry in range(tables[line, 1]):
            cell = tables[line, 2] + maps[tables[line, 3] + entry]
            for lane in range(width):
                counts[cell] += sums[tables[line, 0] + entry, lane]


@kernel
def choose(
    lanes: Any, schedule: Schedule, evidence: Evidence, mode: int, work: Floats, scores: Floats,
    uniforms: Floats, codes: Integers,
) -> None:  # fmt: skip
    """Fill in the unknown nodes of `codes` (rows, copies, nodes), for the rows with a score.

    Under LOG_MAX with their most probable levels, and otherwise with a draw that the uniform
    numbers `uniforms` (rows, copies, cliques) decide.
    """
    cliques, members, rows = schedule.cliques, schedule.members, np.empty(len(lanes), np.intp)
    for start in range(0, len(evidence.chosen), len(lanes)):
        _collect(lanes, schedule, evidence, start, mode, work, rows, scores)
        for lane in range(min(len(lanes), len(evidence.chosen) - start)):
            row = rows[lane]
            for copy in range(codes.shape[1] if scores[row] > -np.inf else 0):
                for line in range(len(cliques) - 1, -1, -1):
                    setting, run = 0, cliques[line, 2]
                    for at in range(cliques[line, 7], cliques[line, 8]):
                        setting = setting * members[at, 1] + codes[row, copy, members[at, 0]] - 1
                    uniform = -1.0 if mode == LOG_MAX else uniforms[row, copy, line]
                    picked = _pick(work, cliques[line, 0] + setting * run, run, lane, uniform)
                    for at in range(cliques[line, 9] - 1, cliques[line, 8] - 1, -1):
                        codes[row, copy, members[at, 0]] = picked % members[at, 1] + 1
                        picked //= members[at, 1]


@kernel
def _pick(work: Floats, first: int, run: int, lane: int, uniform: float) -> int:
    """The entry at this quantile of a run, or for a negative `uniform` its largest."""
    total, best = 0.0, 0
    for entry in range(run):
        total += work[first + entry, lane]
        if work[first + entry, lane] > work[first + best, lane]:
            best = entry
    left = uniform * total
    for entry in range(run if uniform >= 0 else 0):
        left -= work[first + entry, lane]
        if left < 0:
            return entry
    return best
