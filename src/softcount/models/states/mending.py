"""Mending cells under a model with one state per row, where only their own family takes part."""

import numpy as np
from scipy.special import logsumexp, softmax

from softcount.arrays import Floats, Values
from softcount.families.mending import Mended
from softcount.models.mending import (
    CELLS_AT_ONCE,
    Surprises,
    emptied,
    gains_of,
    keep_mended,
    refilled,
)
from softcount.models.states.model import StateModel
from softcount.tables.encoding import Rows, gaps_in
from softcount.threads import spans

LEAST_SUBTRACTED = -1e7  # a cell's part cannot be taken out of a lower log probability


def surprises(model: StateModel, rows: Rows, log_priors: Floats) -> Surprises:
    """Mend each observed cell, given the (states, rows) log probabilities of the states."""
    terms = [log_priors, *(_logs(model, at, rows.values) for at in range(1, len(model.families)))]
    before = np.cumsum(terms, axis=0)
    after = np.cumsum([np.zeros_like(log_priors), *terms[::-1]], axis=0)[::-1]
    joint, scores = before[-1], logsumexp(before[-1], axis=0)
    expected = [values.copy() for values in rows.values]
    gains = [np.zeros(gaps_in(values).shape) for values in rows.values]
    for at, family in enumerate(model.families):
        if not at or family.columns[0].is_conditioned:
            continue
        values = rows.values[at]
        is_safe = (terms[at].min(axis=0) > LEAST_SUBTRACTED) & (scores > LEAST_SUBTRACTED)
        safe = np.flatnonzero(is_safe)
        closed = family.mended(values[safe], joint[:, safe]) if len(safe) else None
        if closed:
            expected[at][safe], gains[at][safe] = closed.values, closed.scores - scores[safe, None]
        rest = np.flatnonzero(~is_safe) if closed else np.arange(len(rows))
        if len(rest):
            others = (before[at - 1] + after[at + 1])[:, rest]
            tried = _by_trial(model, at, rows[rest], others, log_priors[:, rest])
            gains[at][rest] = gains_of(tried.scores, scores[rest, None])
            if not family.columns[0].is_text:
                expected[at][rest] = tried.values
        gains[at][gaps_in(values)] = 0
    return Surprises(expected, np.hstack(gains))


def _logs(model: StateModel, at: int, values: tuple[Values, ...]) -> Floats:
    family, cells = model.families[at], model.inputs(values)[at]
    logs = np.zeros((model.n_states, cells.shape[0]))
    family.add_log_probability(family.prepare(cells), logs)
    return logs


def _by_trial(model: StateModel, at: int, rows: Rows, others: Floats, log_priors: Floats) -> Mended:
    """Mend the cells of one family, given the log probability of each state and all the others."""
    family, is_observed = model.families[at], ~gaps_in(rows.values[at])
    result = Mended(rows.values[at].copy(), np.full(is_observed.shape, -np.inf))
    owners, all_places = np.nonzero(is_observed)
    for span in spans(len(owners), max(CELLS_AT_ONCE // (rows.cells_per_row * model.n_states), 1)):
        some, places = owners[span], all_places[span]
        values = list(rows[some].values)
        values[at] = emptied(values[at], places)
        rest = others[:, some] + _logs(model, at, tuple(values))
        rest = np.where(rest.max(axis=0) > -np.inf, rest, np.maximum(log_priors[:, some], -1e300))
        filled = family.fill(model.inputs(values)[at], softmax(rest, axis=0))
        values[at] = refilled(values[at], filled, places)
        logs = others[:, some] + _logs(model, at, tuple(values))
        result.scores[some, places] = logsumexp(logs, axis=0)
        keep_mended(result.values, values[at], some, places)
    return result
