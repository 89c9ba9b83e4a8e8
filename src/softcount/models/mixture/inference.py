"""What a fitted mixture or naive Bayes model says about encoded rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, Values, log
from softcount.models.mixture.model import MixtureModel
from softcount.models.states.model import StateModel
from softcount.tables.encoding import Rows, stack
from softcount.threads import Threads, spans


class Inferred(NamedTuple):
    span: slice
    posterior: Floats  # (states, rows); the mixing weights, or the label, for an impossible row
    scores: Floats


def infer(model: MixtureModel, rows: Rows, threads: Threads) -> Iterator[Inferred]:
    """Infer the states block after block, in order. The rows' weights play no part."""

    def visit(span: slice) -> Inferred:
        block = model.block(rows[span])
        posterior, scores, total = model.posterior(
            block._replace(weights=np.ones(len(block.weights)))
        )
        if total == -np.inf:
            prior = model.mixing_weights_by_row(rows[span])
            for row in np.flatnonzero(scores == -np.inf):
                known = -1 if block.labels is None else block.labels[row]
                posterior[:, row] = (
                    prior[:, row] if known < 0 else np.arange(model.n_states) == known
                )
        return Inferred(span, posterior, scores)

    return threads.map(visit, spans(len(rows), model.block_size(rows)))


def score_rows(model: MixtureModel, rows: Rows, threads: Threads) -> Floats:
    result = np.empty(len(rows))
    for span, _, scores in infer(model, rows, threads):
        result[span] = scores
    return result


def log_posterior(model: MixtureModel, rows: Rows, threads: Threads) -> tuple[Floats, int]:
    """Compute (rows, states) logs, exact where the posterior underflows; count impossible rows."""
    result, impossible = np.empty((len(rows), model.n_states)), 0
    for span, posterior, scores in infer(model, rows, threads):
        joint = model.log_probability(model.prepare(rows[span].values), len(scores))
        possible = scores > -np.inf
        result[span] = np.where(possible, joint - np.where(possible, scores, 0), log(posterior)).T
        impossible += int((~possible).sum())
    return result, impossible


def draw_states(posterior: Floats, random: np.random.Generator) -> Integers:
    ends = np.cumsum(posterior, axis=0)
    return np.asarray((ends <= random.random(ends.shape[1]) * ends[-1]).sum(axis=0))


def complete(
    model: StateModel, rows: Rows, inferred: Iterable[Inferred], random: np.random.Generator | None
) -> tuple[list[Values], Integers, int]:
    """Fill the rows' gaps, and give their states and the number of impossible rows too.

    With `random`, a row's state and gaps are one joint draw. Otherwise each is its own best value.
    """
    pieces, states, impossible = [], np.empty(len(rows), np.intp), 0
    for span, posterior, scores in inferred:
        pairs = model.emission_inputs(rows[span].values)
        if random:
            states[span] = draw_states(posterior, random)
            pieces.append([family.draw(values, states[span], random) for family, values in pairs])
        else:
            states[span] = posterior.argmax(axis=0)
            pieces.append([family.fill(values, posterior) for family, values in pairs])
        impossible += int(np.isinf(scores).sum())
    return [stack(group) for group in zip(*pieces, strict=True)], states, impossible


def draw_rows(
    model: StateModel, rows: Rows, states: Integers, random: np.random.Generator
) -> list[Values]:
    """Draw each emission's cells from the states, for rows that show only their predictors."""
    pairs = model.emission_inputs(rows.values)
    return [family.draw(values, states, random) for family, values in pairs]
