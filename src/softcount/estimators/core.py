# SHIM: import from estimators.base.
from collections import Counter
from typing import Any

from softcount.errors import counted, notice
from softcount.estimators.base import Estimator as Core
from softcount.estimators.base import Unrecorded
from softcount.estimators.runs import Counts
from softcount.learning.em import Run
from softcount.learning.plan import FitSettings
from softcount.learning.starts import StartCounts
from softcount.models.fit import Record

__all__ = ["Core", "Unrecorded", "announce_unconverged", "record_of"]


def record_of(
    run: Run[Any], tally: StartCounts, counts: Counts, old: Record | None, left: float
) -> Record:
    """The record of a fit to these rows, after those of the `old` record.

    `left` is the share of their weight that those keep.
    """
    n_rows, weight, empties = counts.n_rows, counts.weight, Counter(counts.empty_cells)
    if old:
        n_rows, weight = n_rows + old.n_rows, weight + left * old.weight
        empties.update({name: old.empty_cells.get(name, old.n_rows) for name in counts.empty_cells})
    log_likelihood = run.point.log_likelihood
    return Record(n_rows, weight, dict(empties), log_likelihood, run.history, run.converged, *tally)


def announce_unconverged(record: Record, plan: FitSettings) -> None:
    if not record.converged and plan.tol and plan.max_iter:
        notice(f"EM did not converge in {counted(plan.max_iter, 'step')}. Raise max_iter or tol.")
