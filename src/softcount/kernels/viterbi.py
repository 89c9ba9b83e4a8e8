"""Paths of states: the Viterbi algorithm's backtracking, and draws from the chain.

Viterbi's forward pass is `log_forward_backward.log_forward`.
"""

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.kernels.lanes import kernel


@kernel
def backtrack(table: Floats, log_into: Floats, is_last: Flags, state: int, path: Integers) -> None:
    """path[row] = the first i that maximises table[i, row] + log_into[path[row + 1], i].

    A sequence's last row has no transition to add. `state` is that of the row after all of these.
    """
    states, length = table.shape
    later = np.uintp(state)
    for done in range(length):
        row, best, top = np.uintp(length - 1 - done), np.uintp(0), -np.inf
        for i in range(np.uintp(states)):
            value = table[i, row] + (0.0 if is_last[row] else log_into[later, i])
            best, top = (np.uintp(i) if value > top else best), max(value, top)
        path[row] = later = best


@kernel
def sample_forward(cumulative: Floats, is_first: Flags, uniforms: Floats, path: Integers) -> None:
    """Draw a path from the Markov chain, by inversion of one uniform number for each row.

    Line i of `cumulative` is the running sum of state i's transitions, and the last line is that
    of the initial probabilities.
    """
    states, state = cumulative.shape[1], 0
    for row in range(len(path)):
        line, state = (states if is_first[row] else state), 0
        while (
            state < states - 1
            and cumulative[line, state] <= uniforms[row] * cumulative[line, states - 1]
        ):
            state += 1
        path[row] = state
