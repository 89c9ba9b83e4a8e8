"""Stretches of the sequences that stand for all of them, for starts to compete on."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from softcount.arrays import Integers, ranges
from softcount.learning.fewer_rows import subsample
from softcount.models.hmm.chain import MarkovChain
from softcount.models.hmm.pieces import Sequences
from softcount.tables.encoding import Rows

WINDOW = 125  # steps
FEWEST_WINDOWS = 32


def excerpts(
    sequences: Sequences,
    chain: MarkovChain,
    size: int,
    random: np.random.Generator,
    share: float = 1.0,
) -> Sequences:
    """About `size` steps, in windows drawn by weight. One from the middle may open in any state.

    Where the chain cannot return, no window would show its course. Then whole sequences are drawn,
    and long ones are thinned. A part of a table draws its `share` of them.
    """
    rows, bounds = sequences.rows, sequences.bounds
    starts, lengths = bounds[:-1], np.diff(bounds)
    if connected_components(chain.open_moves, connection="strong")[0] == 1:
        counts = -(-lengths // WINDOW)
        starts = starts.repeat(counts) + WINDOW * ranges(np.zeros_like(counts), counts)
        lengths = np.diff(starts, append=len(rows))
    most = max(size // FEWEST_WINDOWS, WINDOW, 20 * chain.n_states)
    strides = -(-lengths // most)
    kept = -(-lengths // strides)
    # One row for each window lets the rule for sampling rows choose among them.
    labels = None if rows.labels is None else np.maximum.reduceat(rows.labels, starts)
    windows = Rows((np.arange(len(starts)),), rows.weights[starts], labels)
    if len(windows) > (wanted := share * max(int(size / kept.mean()), FEWEST_WINDOWS)):
        windows = subsample(windows, wanted, random)
    chosen: Integers = windows.values[0]
    starts, strides, kept = starts[chosen], strides[chosen], kept[chosen]
    steps = starts.repeat(kept) + strides.repeat(kept) * ranges(np.zeros_like(kept), kept)
    opening = np.where(np.isin(starts, bounds), np.nan, -np.log(chain.n_states))
    return Sequences(
        replace(rows[steps], weights=windows.weights.repeat(kept)),
        np.append(0, kept.cumsum()),
        opening=np.tile(opening, (chain.n_states, 1)),
    )
