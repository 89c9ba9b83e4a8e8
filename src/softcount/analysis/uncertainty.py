"""Standard errors and intervals of the parameters, by the bootstrap."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from softcount import checks
from softcount.analysis.identification import n_identified
from softcount.analysis.protocols import Resamplable
from softcount.analysis.replicates import MOST_REPLICATES, Refits, replicate, training_sample
from softcount.arrays import Flags, Floats
from softcount.errors import SoftcountError, counted, notice
from softcount.families.base import Family
from softcount.families.distribution import wrapped
from softcount.families.entries import Entry, keyed
from softcount.families.parameters import Axis, Domain, Parameter, Role
from softcount.families.statistics import Sums
from softcount.learning.stacks import stacked_models
from softcount.models.fit import ProductFit
from softcount.models.resampling import Method, Sample
from softcount.tables.table import Table
from softcount.types import LabelsLike, Lengths, RandomState, TableLike, WeightsLike

MOST_NUMBERS = 250_000_000  # in all refits together
ESTIMATE_GAIN = 1e-6  # below which a refit ends. A parameter one standard error off costs 0.5.
HALF_ROW = 0.5  # a soft count below this leaves an estimate on its boundary


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """The refits of a bootstrap. The model's `parameters()` holds the errors that they give.

    Attributes
    ----------
    method : {"rows", "sequences", "simulation"}
        What was resampled. With fewer than ten sequences, tables are simulated from the model.
    interval : float
        The probability that an interval holds.
    draws : ndarray of shape (refits, parameters)
        Each refit's estimates, in the order of the lines of `parameters()`.
    n_unconverged : int
        The number of refits that reached `max_iter`.
    n_unidentified : int
        The number of parameters beyond those that the data can identify.

    Examples
    --------
    >>> from softcount import Mixture
    >>> rows = {"coin": ["heads"] * 30 + ["tails"] * 20}
    >>> found = Mixture(1).fit(rows).bootstrap(rows, 20).uncertainty_
    >>> found.method, found.draws.shape
    ('rows', (20, 3))
    """

    method: Method
    interval: float
    draws: Floats
    _frame: pl.DataFrame
    n_unconverged: int
    n_unidentified: int

    @property
    def frame(self) -> pl.DataFrame:
        """The columns standard_error, low, high and boundary of `parameters()`, in Polars."""
        return self._frame

    def __repr__(self) -> str:
        is_simulated = self.method == "simulation"
        source = "simulated tables" if is_simulated else f"resamples of {self.method}"
        return (
            f"Standard errors and {100 * self.interval:g}% intervals from {len(self.draws):,} "
            f"{source}; {counted(int(self._frame['boundary'].sum()), 'estimate')} on the boundary."
        )


def bootstrap(
    estimator: Resamplable,
    X: TableLike | Table,
    n: int,
    interval: float = 0.95,
    sample_weight: WeightsLike | None = None,
    labels: LabelsLike | None = None,
    lengths: Lengths | None = None,
    random_state: RandomState = None,
) -> Uncertainty:
    """Refit an estimator to `n` resamples of its training rows, and give percentile intervals."""
    if isinstance(n, Sized):
        raise SoftcountError("n is the number of resamples. Give the classes as labels=.")
    n, interval = checks.whole("n", n, 2, MOST_REPLICATES), checks.interval(interval)
    fit = estimator.__softcount_fit__()
    sample = training_sample(estimator, X, sample_weight, labels, lengths)
    (entries,) = sample.matched_entries([sample.model], sample.model)
    _require_feasible(sample, n * sum(entry.values.size for entry in entries))

    def read(refits: Refits) -> tuple[list[Floats], int]:
        models = [run.point.model for run in refits.runs]
        estimates = map(_numbers, sample.matched_entries(models, stacked_models(models)))
        return list(estimates), sum(not run.converged for run in refits.runs)

    simulate = sample.method == "simulation"
    stacks = replicate(
        estimator, sample, n, random_state, read, least_gain=ESTIMATE_GAIN, simulate=simulate
    )
    draws = np.concatenate([estimates for estimates, _ in stacks])
    n_unconverged = sum(count for _, count in stacks)

    _unwrap_angles(draws, fit, sample, entries)

    tails = (1 - interval) / 2, (1 + interval) / 2
    low, high = np.quantile(draws, tails, axis=0, method="weibull")
    columns = {
        "standard_error": (draws - draws[0]).std(axis=0, ddof=1),  # exactly 0 if none differs
        "low": low,
        "high": high,
        "boundary": _on_boundary(fit, sample, entries),
    }
    identified = n_identified(fit, sample.has_labels)
    if identified < fit.n_parameters:
        notice(
            f"The data can identify only {identified:,} of the {fit.n_parameters:,} parameters, so "
            "other values fit as well and the standard errors are too small. Use fewer states."
        )
    if n_unconverged and estimator.get_params()["max_iter"] > 1:
        notice(f"{counted(n_unconverged, 'refit')} did not converge. Raise max_iter.")
    frame, n_unidentified = pl.DataFrame(columns), fit.n_parameters - identified
    return Uncertainty(sample.method, interval, draws, frame, n_unconverged, n_unidentified)


def _require_feasible(sample: Sample[Any], n_numbers: int) -> None:
    if n_numbers > MOST_NUMBERS:
        raise SoftcountError(
            f"The refits would hold {n_numbers:,} numbers, and the limit is {MOST_NUMBERS:,}. "
            "Use fewer."
        )
    if sample.method == "rows" and sample.size < 2:
        raise SoftcountError("A bootstrap needs two or more rows. Weights count as frequencies.")


def _numbers(entries: list[Entry]) -> Floats:
    return np.concatenate([entry.values.ravel() for entry in entries])


def _unwrap_angles(
    draws: Floats, fit: ProductFit, sample: Sample[Any], entries: list[Entry]
) -> None:
    """Move each draw of an angle to within half a turn of the estimate, in place."""
    angles = {
        (parameter.name, column.name)
        for family in fit.model.families
        for parameter in family.declarations
        for column in family.columns
        if parameter.domain is Domain.ANGLE
    }
    are_angles = [(entry.part, sample.holder(entry.column)) in angles for entry in entries]
    is_angle = np.repeat(are_angles, [entry.values.size for entry in entries])
    estimates = _numbers(entries)[is_angle]
    draws[:, is_angle] = estimates + wrapped(draws[:, is_angle] - estimates)


def _on_boundary(fit: ProductFit, sample: Sample[Any], entries: list[Entry]) -> Flags:
    """Mark the free estimates that lie on a bound of their domain, or whose state has collapsed."""
    assert fit.record
    assert fit.statistics
    declared: dict[tuple[str, str | None], tuple[Parameter, Flags]] = {}
    for family, statistics in zip(fit.model.families, fit.statistics.parts, strict=True):
        for parameter in (each for each in family.declarations if each.name in family.parameters):
            for entry in _near_bound(family, parameter, statistics):
                declared[entry.part, entry.column] = parameter, entry.values > 0
    fixed, flags = keyed(fit.fixed_entries()), []
    for entry in entries:
        key = entry.part, sample.holder(entry.column)
        parameter, is_on_boundary = declared[key]
        if parameter.role is Role.VARIANCE:
            is_on_boundary = is_on_boundary | sample.is_collapsed(entry, fit.record.collapsed)
        is_free = np.isnan(fixed[key].values) if key in fixed else True
        flags.append(is_on_boundary & is_free & sample.can_vary(parameter))
    return np.concatenate(flags, axis=None)


def _near_bound(family: Family, parameter: Parameter, statistics: Sums) -> list[Entry]:
    """Mark with 1 a parameter that is on its bound, or that less than half a row keeps from it."""
    if parameter.counted_by is None:
        is_on_bound = family.parameters[parameter.name] == parameter.domain.bounds[0]
        return family.entries({parameter.name: is_on_bound.astype(np.float64)})
    marked = []
    for entry in family.entries({parameter.name: statistics[parameter.counted_by]}):
        counts = entry.values
        is_near = counts < HALF_ROW
        if parameter.domain is Domain.SIMPLEX:
            axis = 0 if parameter.axis is Axis.NONE else 1  # along which it sums to 1
            is_near |= counts.sum(axis, keepdims=True) - counts < HALF_ROW
            is_near &= counts.shape[axis] > 1
        elif parameter.domain is Domain.PROBABILITY:
            trials = family.observed_rows(statistics)
            if trials is not None:
                is_near |= trials[:, None] - counts < HALF_ROW
        marked.append(entry._replace(values=is_near.astype(np.float64)))
    return marked
