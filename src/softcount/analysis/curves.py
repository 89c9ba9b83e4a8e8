"""Training beside validation error, as the data or the model grows."""

import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sklearn.base import clone

from softcount.analysis.evaluation import Scoring, error_of
from softcount.analysis.folds import Fold, average, kept_notices
from softcount.analysis.grids import FAILURES, Candidate, column_of, require_any_success
from softcount.analysis.protocols import Learner
from softcount.errors import SoftcountError

SCHEMA = pl.Schema(
    {
        "training": pl.Float64,
        "training_se": pl.Float64,
        "validation": pl.Float64,
        "validation_se": pl.Float64,
        "note": pl.String,
    }
)

Errors = dict[str, float | None]  # by column


def errors_by_size(
    learner: Learner, folds: Sequence[Fold], scoring: Scoring, sizes: Iterable[float] | float
) -> pl.DataFrame:
    """Tabulate the errors after learning from so many rows, or such fractions, of each fold."""
    most = min(len(fold.train) for fold in folds)
    listed = sizes if np.iterable(sizes) else [sizes]
    counts = sorted({_n_rows(size, most) for size in listed})
    if not counts:
        raise SoftcountError("sizes is empty. Give numbers of rows, or shares of them.")
    outcomes = [_errors(learner, folds, scoring, count) for count in counts]
    return _table(pl.Series("rows", counts), outcomes)


def errors_by_argument(
    learner: Learner, folds: Sequence[Fold], scoring: Scoring, candidates: Sequence[Candidate]
) -> pl.DataFrame:
    """Tabulate the errors at each value of the one argument that the candidates set."""
    name = next(iter(candidates[0]), None)
    if name is None or any(candidate.keys() != {name} for candidate in candidates):
        raise SoftcountError("A capacity curve follows one argument. For several, use select.")
    outcomes = [
        _errors(clone(learner).set_params(**candidate), folds, scoring) for candidate in candidates
    ]
    return _table(column_of(name, candidates), outcomes)


def _n_rows(size: object, most: int) -> int:
    if isinstance(size, numbers.Integral) and not isinstance(size, bool) and 1 <= int(size) <= most:
        return int(size)
    if isinstance(size, float | np.floating) and 0 < size <= 1:
        return max(round(float(size) * most), 1)
    raise SoftcountError(
        f"A size is a share up to 1.0, or from 1 to the {most:,} training rows, not {size!r}."
    )


def _errors(
    learner: Learner, folds: Sequence[Fold], scoring: Scoring, n_rows: int | None = None
) -> Errors | Exception:
    on_training, on_validation = [], []
    try:
        with kept_notices():
            for fold in folds:
                rows = fold.training(n_rows)
                fitted = rows.train(clone(learner))
                on_training.append(error_of(fitted, rows, scoring))
                on_validation.append(error_of(fitted, fold.validation(), scoring))
    except FAILURES as failure:
        return failure
    training, validation = average(on_training), average(on_validation)
    return {
        "training": training.mean,
        "training_se": training.standard_error,
        "validation": validation.mean,
        "validation_se": validation.standard_error,
    }


def _table(along: pl.Series, outcomes: Sequence[Errors | Exception]) -> pl.DataFrame:
    require_any_success(outcomes)
    lines = [
        {"note": f"failed: {outcome}"} if isinstance(outcome, Exception) else outcome
        for outcome in outcomes
    ]
    return pl.DataFrame(lines, SCHEMA).insert_column(0, along)
