"""The recursions over one batch: scaled, and again in logs for the pieces where that is unsafe.

A message is (states, pieces of the batch), or (states, 1) for all of them, in logs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, log, ranges
from softcount.kernels.forward_backward import forward_backward
from softcount.kernels.log_forward_backward import log_backward, log_forward
from softcount.models.hmm.pieces import Batch, of_pieces
from softcount.threads import spans

if TYPE_CHECKING:
    from softcount.models.hmm.model import HiddenMarkovModel

NOTHING = np.empty((0, 0))
LEAST_LOG = -740.0  # its exponential is still above 0, which marks a state as reachable


class Filtered(NamedTuple):
    probabilities: Floats  # (states, steps)
    scores: Floats
    leaving: Floats  # the log probabilities at each piece's last step


class Smoothed(NamedTuple):
    weights: Floats  # (states, steps): the sequence's weight × the posterior
    scores: Floats  # (models, steps)
    transition_counts: Floats
    onward: Floats  # the log prediction for the step that follows a piece, if one does


def _scaled(
    logs: Floats,
    starts: Integers,
    lengths: Integers,
    transitions: Floats,
    entering: Floats,
    following: Floats = NOTHING,
    weights: Floats = NOTHING,
) -> tuple[Floats, Floats, Floats, Integers]:
    """Overwrite `logs`, and give the scores, counts, onward and reached of the kernel.

    Scores and reached have a line for each model of a stack.
    """
    models = spans(*transitions.shape)
    scores, counts = np.empty((len(models), logs.shape[1])), np.zeros_like(transitions)
    onward = np.zeros((len(logs), len(starts)))
    reached = np.empty((len(models), len(starts)), starts.dtype)
    first = np.where(entering > -np.inf, np.exp(np.maximum(entering, LEAST_LOG)), 0.0)
    for place, states in enumerate(models):
        forward_backward(
            logs[states], starts, lengths, transitions[states], first[states], following[states],
            weights, scores[place : place + 1], counts[states], onward[states], reached[place],
        )  # fmt: skip
    return scores, counts, onward, reached


def log_into(transitions: Floats) -> Floats:
    """Take the logs of the transitions, so that [j, i] is that from i to j."""
    return log(np.ascontiguousarray(transitions.T))


def predicted(leaving: Floats, log_transitions: Floats, add: np.ufunc = np.logaddexp) -> Floats:
    """Move (states, pieces) log probabilities one step on."""
    result = np.full(leaving.shape, -np.inf)
    with np.errstate(invalid="ignore"):  # an M-step that overshot gives NaN, which EM then damps
        for logs, onward in zip(leaving, log_transitions, strict=True):
            add(result, logs + onward[:, None], out=result)
    return result


def filter_batch(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, backward: bool = False
) -> Filtered:
    """Compute p(state | the steps so far). `backward` runs the transposed chain from the ends."""
    starts, lengths, transitions = batch.starts, batch.lengths, model.chain.transitions
    if backward:
        starts, transitions = len(batch.block.weights) - starts - lengths, transitions.T.copy()

    def evidence() -> Floats:
        logs = model.state_log_likelihoods(batch.block)
        return logs[:, ::-1].copy() if backward else logs

    probabilities = evidence()
    (scores,), _, _, (reached,) = _scaled(probabilities, starts, lengths, transitions, entering)
    leaving = log(probabilities.take(starts + np.maximum(reached, 1) - 1, axis=1))
    redo = np.flatnonzero(reached < lengths)
    if len(redo):
        starts, lengths, reached = starts[redo], lengths[redo], reached[redo]
        logs, exact = evidence(), np.empty((1, len(scores)))
        log_forward(
            logs, starts, lengths, log_into(transitions), of_pieces(entering, redo), False, exact
        )
        # The safe steps stay as they are, so a later row never alters an earlier one's rounding.
        steps = ranges(starts + reached, lengths - reached)
        probabilities[:, steps], scores[steps] = np.exp(logs[:, steps]), exact[0, steps]
        leaving[:, redo] = logs[:, starts + lengths - 1]
    return Filtered(probabilities, scores, leaving)


def smooth_batch(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, following: Floats
) -> Smoothed:
    """Compute p(state | the whole sequence), and the expected transition counts.

    `following` is the posterior of the step after each piece, or zeros at a sequence's end.
    """
    probabilities, transitions = model.state_log_likelihoods(batch.block), model.chain.transitions
    scores, counts, onward, reached = _scaled(
        probabilities, batch.starts, batch.lengths, transitions, entering, following, batch.weights
    )
    onward = np.log(onward, out=np.full(onward.shape, -np.inf), where=onward > 0)
    unsafe, size = reached < batch.lengths, transitions.shape[1]
    evidence = model.state_log_likelihoods(batch.block) if unsafe.any() else NOTHING
    for place in np.flatnonzero(unsafe.any(axis=1)):
        states, redo = slice(place * size, (place + 1) * size), np.flatnonzero(unsafe[place])
        runs, into = (batch.starts[redo], batch.lengths[redo]), log_into(transitions[states])
        logs, exact = evidence[states], np.empty((1, scores.shape[1]))
        log_forward(logs, *runs, into, of_pieces(entering[states], redo), False, exact)
        onward[states, redo] = predicted(logs[:, runs[0] + runs[1] - 1], into.T)
        after, weights = of_pieces(following[states], redo), of_pieces(batch.weights, redo)
        log_backward(logs, *runs, into, after, weights, counts[states])
        steps = ranges(*runs)
        probabilities[states, steps], scores[place, steps] = logs[:, steps], exact[0, steps]
    return Smoothed(probabilities, scores, counts, onward)


def log_table(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, best_only: bool
) -> Filtered:
    """Filter in logs, or with `best_only` score the best path into each state, as Viterbi does."""
    logs, into = model.state_log_likelihoods(batch.block), log_into(model.chain.transitions)
    scores = np.empty((1, logs.shape[1]))
    log_forward(logs, batch.starts, batch.lengths, into, entering, best_only, scores)
    return Filtered(logs, scores[0], logs.take(batch.starts + batch.lengths - 1, axis=1))
