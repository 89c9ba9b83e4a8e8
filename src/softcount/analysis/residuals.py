"""An HMM's forecast pseudo-residuals."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import logsumexp, ndtri_exp

from softcount.arrays import Floats, log
from softcount.errors import SoftcountError
from softcount.families.base import Family
from softcount.models.hmm.inference import forward
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.pieces import Sequences
from softcount.threads import Threads, spans


def forecasts(model: HiddenMarkovModel, sequences: Sequences, threads: Threads) -> Floats:
    """(steps, states): the probabilities given the earlier steps. After an impossible one, none."""
    filtered = np.nan_to_num(forward(model, sequences, threads, keep=True).filtered)
    result = np.roll(filtered, 1, axis=0) @ model.chain.transitions
    result[sequences.bounds[:-1]] = model.chain.initial
    return result


def pseudo_residuals(
    model: HiddenMarkovModel, sequences: Sequences, threads: Threads
) -> pl.DataFrame:
    """By step and numeric column: Φ⁻¹ of the forecast's probability of a lower value."""
    logs, result = log(forecasts(model, sequences, threads)), {}
    for family, values in zip(model.families, sequences.rows.values, strict=True):
        for place, column in enumerate(family.columns):
            if not column.levels and not column.constant:
                work = partial(_scores, family, place, values[:, place], logs)
                pieces = threads.map(work, spans(len(logs), 1 + 100_000 // model.n_states))
                result[column.name] = np.concatenate([np.empty(0), *pieces])
    if not result:
        raise SoftcountError("Pseudo-residuals need a real or count column, and there is none.")
    return pl.DataFrame(result, nan_to_null=True)


def _scores(family: Family, place: int, cells: Floats, logs: Floats, span: slice) -> Floats:
    """From the nearer tail, in logs. A count has half its own probability in each tail."""
    law, values = family.distribution(place, np.arange(family.n_states)), cells[span, None]
    if hasattr(law, "pmf"):
        half = law.logpmf(values) - np.log(2)
        with np.errstate(invalid="ignore"):  # gaps
            tails = np.logaddexp([law.logcdf(values - 1), law.logsf(values)], half)
    else:
        tails = np.array([law.logcdf(values), law.logsf(values)])
    below, above = np.minimum(logsumexp(tails + logs[span], axis=2), 0)
    return np.asarray(np.where(below < above, ndtri_exp(below), -ndtri_exp(above)))
