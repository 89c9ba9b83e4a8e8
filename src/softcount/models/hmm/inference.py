"""What an HMM says about encoded sequences. Results are by step."""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, Totals, log
from softcount.errors import SoftcountError
from softcount.families.product import Statistics
from softcount.kernels.log_chain import backtrack, sample_forward
from softcount.models.hmm.messages import Messages, Recursion, with_messages
from softcount.models.hmm.model import HiddenMarkovModel, with_chain
from softcount.models.hmm.pieces import Batch, Pieces, Sequences
from softcount.models.hmm.recursions import log_into, log_table, predicted
from softcount.threads import Threads


class Forward(NamedTuple):
    filtered: Floats  # (steps, states), if asked for
    scores: Floats
    leaving: Floats  # (states, sequences): the log probabilities at each one's last step

    def ahead(self, model: HiddenMarkovModel) -> Floats:
        """The log prediction for the step after each sequence."""
        return predicted(self.leaving, log(model.chain.transitions))


def require_possible(scores: Floats, sequences: Sequences) -> None:
    if len(scores) and scores.min() == -np.inf:
        raise SoftcountError(
            f"The model gives probability 0 to {sequences.step_name(int(scores.argmin()))}: no "
            "state that can be reached there can show that row. Correct or empty the row, or fit "
            "with estimate='map', which avoids probabilities of 0."
        )


def forward(
    model: HiddenMarkovModel, sequences: Sequences, threads: Threads, keep: bool = False
) -> Forward:
    """Each step's log probability given the earlier ones, and with `keep` its filtered states."""
    pieces, steps = Pieces(model, sequences, threads, steady=True), len(sequences.rows)

    def work(messages: Messages) -> Forward:
        filtered, scores = np.empty((steps * keep, model.n_states)), np.empty(steps)
        leaving = np.empty((model.n_states, len(pieces)))

        def visit(batch: Batch) -> None:
            found = messages.forward(batch)
            scores[batch.span], leaving[:, batch.pieces] = found.scores, found.leaving
            if keep:
                filtered[batch.span] = found.probabilities.T

        threads.run(visit, pieces.batches)
        return Forward(filtered, scores, leaving[:, pieces.is_last])

    return with_messages(work, model, pieces, threads)


def e_step(model: HiddenMarkovModel, pieces: Pieces, threads: Threads) -> tuple[Statistics, Totals]:
    """The E-step: soft counts and the log-likelihood. A stack needs sequences of one piece each."""

    def work(messages: Messages) -> tuple[Statistics, Totals]:
        def count(batch: Batch) -> tuple[Statistics, Totals]:
            found = messages.smoothed(batch)
            first = found.weights.take(batch.openings, axis=1).sum(axis=1)
            statistics = model.statistics(batch.block.parts, found.weights)
            totals = (found.scores * batch.block.weights).sum(axis=1)
            total = totals if len(totals) > 1 else float(totals[0])
            return with_chain(statistics, first, found.moves), total

        return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), threads.map(count, pieces.batches))

    return with_messages(work, model, pieces, threads, smoothing=True)


def _smoothing(
    model: HiddenMarkovModel, sequences: Sequences, threads: Threads, keep: bool
) -> tuple[Floats, Floats]:
    """The weighted moves that the posterior expects, and with `keep` weight × the posterior."""
    pieces, steps = Pieces(model, sequences, threads), len(sequences.rows)

    def work(messages: Messages) -> tuple[Floats, Floats]:
        result, scores = np.empty((steps * keep, model.n_states)), np.empty(steps)

        def visit(batch: Batch) -> Floats:
            found = messages.smoothed(batch)
            scores[batch.span] = found.scores[0]
            if keep:
                result[batch.span] = found.weights.T
            return found.moves

        moves = sum(threads.map(visit, pieces.batches), np.zeros((model.n_states,) * 2))
        require_possible(scores, sequences)
        return moves, result

    return with_messages(work, model, pieces, threads, smoothing=True)


def smooth(model: HiddenMarkovModel, sequences: Sequences, threads: Threads) -> Floats:
    """(steps, states): the posterior given the whole sequence. Weights play no part."""
    rows = replace(sequences.rows, weights=np.broadcast_to(1.0, len(sequences.rows)))
    return _smoothing(model, sequences._replace(rows=rows), threads, keep=True)[1]


def expected_moves(model: HiddenMarkovModel, sequences: Sequences, threads: Threads) -> Floats:
    """(from, to): the weighted number of moves that the posterior expects."""
    return _smoothing(model, sequences, threads, keep=False)[0]


def paths(
    model: HiddenMarkovModel,
    sequences: Sequences,
    threads: Threads,
    random: np.random.Generator | None = None,
    n: int = 1,
) -> Integers:
    """(n, steps): draws from the posterior of the paths, or without `random` the best path.

    Both walk back from the end. Gumbel noise on the logs turns each best choice into a draw.
    """
    pieces, steps = Pieces(model, sequences, threads), len(sequences.rows)
    into, batches = log_into(model.chain.transitions), pieces.batches[::-1]
    is_last = np.zeros(steps, bool)
    is_last[sequences.bounds[1:] - 1] = True

    def work(messages: Messages) -> Integers:
        result, scores = np.zeros((n, steps + 1), np.intp), np.empty(steps)
        for batch, found in zip(batches, threads.map(messages.forward, batches), strict=True):
            span, table = batch.span, found.probabilities
            scores[span] = found.scores
            for path in result:
                noisy = table if random is None else table + random.gumbel(size=table.shape)
                backtrack(noisy, into, is_last[span], path[span.stop], path[span])
        require_possible(scores, sequences)
        return result[:, :steps]

    run = partial(log_table, model, best_only=random is None)
    recursion = Recursion(run, into.T, np.maximum if random is None else np.logaddexp)
    return with_messages(work, model, pieces, threads, recursion)


def sample_prior_path(
    model: HiddenMarkovModel, lengths: Integers, random: np.random.Generator
) -> Integers:
    """The states of new sequences, end to end."""
    ends = np.vstack([model.chain.transitions, model.chain.initial]).cumsum(axis=1)
    path, is_first = np.empty(lengths.sum(), np.intp), np.zeros(lengths.sum(), bool)
    is_first[lengths.cumsum() - lengths] = True
    sample_forward(ends, is_first, random.random(len(path)), path)
    return path
