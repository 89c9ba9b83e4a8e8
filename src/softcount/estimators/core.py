"""What every estimator shares: its record of a fit, its settings for EM, and its criteria."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted, listing, notice
from softcount.estimators.runs import Counts
from softcount.estimators.shown import Shown
from softcount.learning import settings
from softcount.learning.em import Report, Run
from softcount.learning.plan import FitSettings
from softcount.learning.starts import StartCounts
from softcount.models.fit import Fit, Record
from softcount.tables.decoding import in_library
from softcount.threads import Threads

if TYPE_CHECKING:
    from softcount.analysis.dataset import Dataset

State = TypeVar("State", bound=Fit)


class NotFitted(SoftcountError, NotFittedError):  # type: ignore[misc]
    pass


class Unrecorded(SoftcountError, AttributeError):
    pass


class Core(Shown, BaseEstimator, ABC, Generic[State]):  # type: ignore[misc]
    """All that is learned lies in `_state`, so nothing changes unless a fit succeeds."""

    _default_smoothing: ClassVar[float | None] = None
    _default_starts: ClassVar[int | None] = None
    _state: State

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    @property
    def _fitted(self) -> State:
        if not hasattr(self, "_state"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _fitted_with_statistics(self) -> State:
        if self._fitted.statistics is None:
            raise SoftcountError(
                "This model was written from parameters, so it has no statistics to add to. "
                "Use fit(X, start=model)."
            )
        return self._fitted

    @classmethod
    def _take_written(cls, given: dict[str, Any], keywords: Collection[str]) -> dict[str, Any]:
        """For `from_parameters`: remove its own keywords, which leaves the class's arguments."""
        written = {key: given.pop(key) for key in keywords if key in given}
        if strange := set(given) - set(cls._get_param_names()):
            raise SoftcountError(
                f"from_parameters does not take {listing(sorted(strange))}. It takes "
                f"{listing(keywords)}, and the arguments of {cls.__name__}."
            )
        return written

    def _threads(self) -> Threads:
        return settings.threads(self.n_jobs)

    def _generator(self, random_state: Any) -> np.random.Generator:
        return settings.generator(self.random_state if random_state is None else random_state)

    def _plan(self, n_states: int, report: Report | None) -> FitSettings:
        n_init = None if self.n_init is None else settings.whole("n_init", self.n_init, 1)
        return FitSettings(
            settings.prior_rule(self.estimate, self.smoothing, self._default_smoothing, n_states),
            n_init or self._default_starts,
            settings.whole("max_iter", self.max_iter, 0),
            settings.number("tol", self.tol, 0),
            bool(self.accelerate),
            settings.generator(self.random_state),
            report,
        )

    # Results

    @property
    def columns_(self) -> dict[str, str]:
        """Each column's kind."""
        return {column.name: column.kind.name for column in self._fitted.columns}

    @property
    def n_features_in_(self) -> int:
        columns = self._fitted.columns
        return len(columns[0].levels if columns[0].is_matrix else columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self._fitted.named:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(list(self.columns_), object)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters. Those held fixed do not count."""
        return self._fitted.model.n_parameters()

    @property
    def _record(self) -> Record:
        if self._fitted.record is None:
            raise Unrecorded(
                "This model was written from parameters, so it has no record of a fit."
            )
        return self._fitted.record

    @property
    def log_likelihood_(self) -> float:
        """The training rows' total, at the returned parameters, without the prior."""
        return self._record.log_likelihood

    @property
    def history_(self) -> Floats:
        """The objective, prior included, at the start and after each step."""
        return np.array(self._record.history)

    @property
    def n_iter_(self) -> int:
        return len(self._record.history) - 1

    @property
    def converged_(self) -> bool:
        return self._record.converged

    def _facts(self) -> dict[str, Any]:
        """What the command line prints as JSON."""
        facts = {
            "model": type(self).__name__,
            "columns": self.columns_,
            "n_parameters": self.n_parameters_,
        }
        if record := self._fitted.record:
            facts |= {
                "n_rows": record.n_rows,
                "empty_cells": record.empty_cells,
                "log_likelihood": record.log_likelihood,
                "bic": self._fitted.bic(),
                "aic": 2 * self.n_parameters_ - 2 * record.log_likelihood,
                "converged": record.converged,
                "n_iter": self.n_iter_,
            }
        return facts

    # Criteria

    @abstractmethod
    def _totals(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, float]:
        """The log-likelihood, the weight of the rows that show anything, and that of all rows."""

    def _at_parameters(self) -> Self:
        """The model that criteria judge: one that does not average over a posterior."""
        return self

    def _bic(self, log_likelihood: float, weight: float) -> float:
        return self.n_parameters_ * float(np.log(weight)) - 2 * log_likelihood

    def bic(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """-2 log L + p ln N, with N the total weight of the rows that show anything."""
        return self._bic(*self._at_parameters()._totals(X, y, sample_weight)[:2])

    def aic(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """-2 log L + 2p."""
        return 2 * self.n_parameters_ - 2 * self._at_parameters()._totals(X, y, sample_weight)[0]

    # Diagnostics

    def unusual(
        self, X: Any, n: int = 10, *, cells: int = 3, y: Any = None, lengths: Any = None
    ) -> Any:
        """The `n` least likely rows, each with its most surprising `cells`, as a table.

        `row` is the position in X. A cell's `surprise` is the log probability that its row would
        gain with the `expected` value in its place. `y` is for a regression.
        """
        from softcount.analysis.dataset import Dataset
        from softcount.analysis.unusual import unusual
        from softcount.estimators.refitting import predictors_of

        n, cells = settings.whole("n", n, 1), settings.whole("cells", cells, 1)
        data = Dataset.of(self, X, y, lengths=lengths, is_fitted=True, classify=False)
        of_rows, of_cells = self._judges(data)
        frame = unusual(of_rows, data, n, cells, predictors_of(self), of_cells)
        return in_library(frame, data.library or self._fitted.library)

    def _judges(self, data: "Dataset") -> tuple[Any, Callable[[int], Any] | None]:
        """The model that ranks the rows; and by row, if it differs, the one for its cells."""
        return self, None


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
