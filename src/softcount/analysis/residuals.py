"""Forecast pseudo-residuals of a model of sequences."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import logsumexp, ndtri_exp

from softcount.arrays import Floats, log
from softcount.errors import SoftcountError, listing
from softcount.families.base import Family
from softcount.families.distribution import is_discrete
from softcount.models.fit import Fit
from softcount.models.hmm.fit import HMMFit, in_sequence
from softcount.models.hmm.forward_backward import forward, require_possible
from softcount.tables.columns import Column
from softcount.tables.table import Table
from softcount.threads import spans
from softcount.types import Lengths, TableLike

AT_ONCE = 100_000  # steps × states


def require_generative(fit: Fit, check: str) -> None:
    """Refuse a check of the whole table's distribution if some columns have none."""
    given = sorted(column.name for column in fit.columns if column.is_conditioned)
    if given:
        raise SoftcountError(
            f"{check} needs a model of every column, and this one takes {listing(given)} as given. "
            "Compare such models by BIC or held-out rows."
        )


def pseudo_residuals(
    fit: HMMFit, X: TableLike | Table, lengths: Lengths | None = None
) -> pl.DataFrame:
    """Give for each numeric cell Φ⁻¹ of its forecast's probability of a lower value."""
    require_generative(fit, "pseudo_residuals")
    sequences, order = in_sequence(fit.encode(X, lengths=lengths))
    model, residuals = fit.model, {}
    with fit.resources.threads() as threads:
        require_possible(forward(model, sequences, threads).scores, sequences)
        log_forecasts = log(fit.state_forecasts(sequences, threads))
        blocks = spans(len(log_forecasts), 1 + AT_ONCE // model.n_states)
        for family, values in zip(model.families, sequences.rows.values, strict=True):
            for place, column in enumerate(family.columns):
                if _has_forecast(family, column):
                    work = partial(_normal_scores, family, place, values[:, place], log_forecasts)
                    scores = np.concatenate([np.empty(0), *threads.map(work, blocks)])
                    residuals[column.name] = order.restored(scores)
    if not residuals:
        raise SoftcountError("Pseudo-residuals need a real or count column, and there is none.")
    return pl.DataFrame(residuals, nan_to_null=True)


def _has_forecast(family: Family, column: Column) -> bool:
    """Tell whether a column has a parametric distribution function, which a user's may lack."""
    has_distribution = type(family).distribution is not Family.distribution
    return has_distribution and column.is_numeric and not (column.has_knots or column.constant)


def _normal_scores(
    family: Family, place: int, cells: Floats, log_forecasts: Floats, span: slice
) -> Floats:
    """Work in logs, from the nearer tail. A count or a heap has half its mass in each tail."""
    components, values = family.distribution(place, np.arange(family.n_states)), cells[span, None]
    if is_discrete(components):
        half = components.logpmf(values) - np.log(2)
        with np.errstate(invalid="ignore"):  # gaps
            tails = np.logaddexp([components.logcdf(values - 1), components.logsf(values)], half)
    else:
        before = np.nextafter(values, -np.inf)  # which differs in probability at a heap
        with np.errstate(invalid="ignore"):
            lower = np.logaddexp(components.logcdf(before), components.logcdf(values))
            upper = np.logaddexp(components.logsf(before), components.logsf(values))
        tails = np.array([lower, upper]) - np.log(2)
    below, above = np.minimum(logsumexp(tails + log_forecasts[span], axis=2), 0)
    return np.asarray(np.where(below < above, ndtri_exp(below), -ndtri_exp(above)))
