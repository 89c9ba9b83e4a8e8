"""Training beside validation error, as the data or the model grows."""

import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sklearn.base import clone

from softcount.analysis.evaluation import Scoring, error_of
from softcount.analysis.folds import Fold, average
from softcount.analysis.grids import Candidate, attempted, column_of
from softcount.analysis.protocols import Learner
from softcount.errors import SoftcountError, kept_notices

_Point = tuple[Learner, int | None]  # an estimator, and its training rows if they are not all

ERROR_COLUMNS = "training", "training_se", "validation", "validation_se"


def errors_by_size(
    learner: Learner, folds: Sequence[Fold], scoring: Scoring, sizes: Iterable[float] | float
) -> pl.DataFrame:
    """Tabulate the errors after learning from so many rows, or such fractions, of each fold."""
    most = min(len(fold.train) for fold in folds)
    listed = sizes if np.iterable(sizes) else [sizes]
    counts = sorted({_n_rows(size, most) for size in listed})
    if not counts:
        raise SoftcountError("sizes is empty. Give numbers of rows, or shares of them.")
    return _curve(pl.Series("rows", counts), [(learner, size) for size in counts], folds, scoring)


def errors_by_argument(
    learner: Learner, folds: Sequence[Fold], scoring: Scoring, candidates: Sequence[Candidate]
) -> pl.DataFrame:
    """Tabulate the errors at each value of the one argument that the candidates set."""
    name = next(iter(candidates[0]), None)
    if name is None or any(candidate.keys() != {name} for candidate in candidates):
        raise SoftcountError("A capacity curve follows one argument. For several, use select.")
    points = [(clone(learner).set_params(**candidate), None) for candidate in candidates]
    return _curve(column_of(name, candidates), points, folds, scoring)


def _n_rows(size: object, most: int) -> int:
    if isinstance(size, numbers.Integral) and not isinstance(size, bool) and 1 <= int(size) <= most:
        return int(size)
    if isinstance(size, float | np.floating) and 0 < size <= 1:
        return max(round(float(size) * most), 1)
    raise SoftcountError(
        f"A size is a share up to 1.0, or from 1 to the {most:,} training rows, not {size!r}."
    )


def _curve(
    along: pl.Series, points: Sequence[_Point], folds: Sequence[Fold], scoring: Scoring
) -> pl.DataFrame:
    def errors(point: _Point) -> dict[str, object]:
        learner, n_rows = point
        on_training, on_validation = [], []
        for fold in folds:
            rows = fold.training(n_rows)
            fitted = rows.train(clone(learner))
            on_training.append(error_of(fitted, rows, scoring))
            on_validation.append(error_of(fitted, fold.validation(), scoring))
        return dict(zip(ERROR_COLUMNS, average(on_training) + average(on_validation), strict=True))

    with kept_notices():
        results, notes = attempted(errors, points)
    lines = [results.get(place) or {"note": notes[place]} for place in range(len(points))]
    schema = dict.fromkeys(ERROR_COLUMNS, pl.Float64) | {"note": pl.String}
    return pl.DataFrame(lines, schema).insert_column(0, along)
