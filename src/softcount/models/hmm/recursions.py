"""The recursions over one batch: scaled, and again in logs for the pieces where that is unsafe.

A message is (states, pieces of the batch), or (states, 1) for all of them, in logs.
"""

from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, log, ranges
from softcount.kernels.log_chain import log_backward, log_forward
from softcount.kernels.scaled_chain import forward_backward
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.pieces import Batch
from softcount.threads import spans

NOTHING = np.empty((0, 0))
LEAST_LOG = -740.0  # its exponential is still above 0, which marks a state as reachable


class Filtered(NamedTuple):
    probabilities: Floats  # (states, steps)
    scores: Floats
    leaving: Floats  # the log probabilities at each piece's last step


class Smoothed(NamedTuple):
    weights: Floats  # (states, steps): the sequence's weight × the posterior
    scores: Floats  # (models, steps)
    moves: Floats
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
    """Overwrites `logs`, and gives the scores, moves, onward and reached of `forward_backward`.

    Scores and reached have a line for each model of a stack.
    """
    models = spans(*transitions.shape)
    scores, moves = np.empty((len(models), logs.shape[1])), np.zeros_like(transitions)
    onward = np.zeros((len(logs), len(starts)))
    reached = np.empty((len(models), len(starts)), starts.dtype)
    first = np.where(entering > -np.inf, np.exp(np.maximum(entering, LEAST_LOG)), 0.0)
    for at, own in enumerate(models):
        forward_backward(
            logs[own], starts, lengths, transitions[own], first[own], following[own], weights,
            scores[at : at + 1], moves[own], onward[own], reached[at],
        )  # fmt: skip
    return scores, moves, onward, reached


def _some(message: Floats, pieces: Integers) -> Floats:
    return message if message.shape[1] == 1 else message.take(pieces, axis=1)


def log_into(transitions: Floats) -> Floats:
    """[j, i] is the log transition from i to j."""
    return log(np.ascontiguousarray(transitions.T))


def predicted(leaving: Floats, log_transitions: Floats, add: np.ufunc = np.logaddexp) -> Floats:
    """(states, pieces), one step on, in logs."""
    result = np.full(leaving.shape, -np.inf)
    for own, moves in zip(leaving, log_transitions, strict=True):
        add(result, own + moves[:, None], out=result)
    return result


def filter_batch(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, backward: bool = False
) -> Filtered:
    """p(state | the steps so far). `backward` runs the transposed chain from each piece's end."""
    starts, lengths, transitions = batch.starts, batch.lengths, model.chain.transitions
    if backward:
        starts, transitions = len(batch.block.weights) - starts - lengths, transitions.T.copy()

    def evidence() -> Floats:
        logs = model.log_evidence(batch.block)
        return logs[:, ::-1].copy() if backward else logs

    chances = evidence()
    (scores,), _, _, (reached,) = _scaled(chances, starts, lengths, transitions, entering)
    leaving = log(chances.take(starts + np.maximum(reached, 1) - 1, axis=1))
    if len(redo := np.flatnonzero(reached < lengths)):
        starts, lengths, reached = starts[redo], lengths[redo], reached[redo]
        logs, exact = evidence(), np.empty((1, len(scores)))
        log_forward(
            logs, starts, lengths, log_into(transitions), _some(entering, redo), False, exact
        )
        # The safe steps stay as they are, so a later row never alters an earlier one's rounding.
        steps = ranges(starts + reached, lengths - reached)
        chances[:, steps], scores[steps] = np.exp(logs[:, steps]), exact[0, steps]
        leaving[:, redo] = logs[:, starts + lengths - 1]
    return Filtered(chances, scores, leaving)


def smooth_batch(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, following: Floats
) -> Smoothed:
    """`following` is the posterior of the step after each piece, or zeros at a sequence's end."""
    chances, transitions = model.log_evidence(batch.block), model.chain.transitions
    scores, moves, onward, reached = _scaled(
        chances, batch.starts, batch.lengths, transitions, entering, following, batch.weights
    )
    onward = np.log(onward, out=np.full(onward.shape, -np.inf), where=onward > 0)
    unsafe, size = reached < batch.lengths, transitions.shape[1]
    evidence = model.log_evidence(batch.block) if unsafe.any() else NOTHING
    for at in np.flatnonzero(unsafe.any(axis=1)):
        own, redo = slice(at * size, (at + 1) * size), np.flatnonzero(unsafe[at])
        runs, into = (batch.starts[redo], batch.lengths[redo]), log_into(transitions[own])
        logs, exact = evidence[own], np.empty((1, scores.shape[1]))
        log_forward(logs, *runs, into, _some(entering[own], redo), False, exact)
        onward[own, redo] = predicted(logs[:, runs[0] + runs[1] - 1], into.T)
        after, weights = _some(following[own], redo), _some(batch.weights, redo)
        log_backward(logs, *runs, into, after, weights, moves[own])
        steps = ranges(*runs)
        chances[own, steps], scores[at, steps] = logs[:, steps], exact[0, steps]
    return Smoothed(chances, scores, moves, onward)


def log_table(
    model: HiddenMarkovModel, batch: Batch, entering: Floats, best_only: bool
) -> Filtered:
    """Log filtered probabilities, or with `best_only` those of the best path into each state."""
    logs, into = model.log_evidence(batch.block), log_into(model.chain.transitions)
    scores = np.empty((1, logs.shape[1]))
    log_forward(logs, batch.starts, batch.lengths, into, entering, best_only, scores)
    return Filtered(logs, scores[0], logs.take(batch.starts + batch.lengths - 1, axis=1))
