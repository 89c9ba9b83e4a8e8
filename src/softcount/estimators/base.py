"""What every estimator shares: its record of a fit, its settings for EM, and its criteria."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing
from softcount.estimators.loading import model_name
from softcount.formats import model_file
from softcount.formats.document import Document, from_document, to_document
from softcount.learning import settings
from softcount.learning.progress import Report
from softcount.learning.settings import FitSettings
from softcount.models.fit import Fit, Record
from softcount.tables.decoding import in_library
from softcount.threads import Threads
from softcount.types import PathLike

if TYPE_CHECKING:
    from softcount.analysis.dataset import Dataset

FitType = TypeVar("FitType", bound=Fit)


class NotFitted(SoftcountError, NotFittedError):  # type: ignore[misc]
    pass


class Unrecorded(SoftcountError, AttributeError):
    pass


class Estimator(BaseEstimator, ABC, Generic[FitType]):  # type: ignore[misc]
    """All that is learned lies in `_state`, so nothing changes unless a fit succeeds."""

    _default_smoothing: ClassVar[float | None] = None
    _default_starts: ClassVar[int | None] = None
    _state: FitType

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __softcount_fit__(self) -> FitType:
        return self._fitted

    @property
    def _fitted(self) -> FitType:
        if not hasattr(self, "_state"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _fitted_with_statistics(self) -> FitType:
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

    # The model file

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `softcount.load`: whole or not at all."""
        model_file.write(path, self._document())

    def _document(self) -> Document:
        return to_document(model_name(self), self.get_params(deep=False), self._fitted)

    def _restore(self, document: Document) -> None:
        self._state = cast(FitType, from_document(document))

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

    # Plots and reports

    def plot(
        self,
        kind: Any = None,
        X: Any = None,
        y: Any = None,
        *,
        ax: Any = None,
        columns: Any = None,
        sample_weight: Any = None,
        lengths: Any = None,
    ) -> Any:
        """Draw the most useful picture of this model, or the `kind` named, and return its axes.

        X adds rows to the picture, and may come first: `plot(X)`. `columns` chooses what to show,
        and `ax` is the Matplotlib axes to draw on. See docs/reports.md for the kinds.
        """
        from softcount.report.context import ReportContext
        from softcount.report.results import plot

        if kind is not None and (not isinstance(kind, str) or Path(kind).suffix):
            kind, X, y = None, kind, y if X is None else X
        subject = ReportContext.of(self, X, y, sample_weight=sample_weight, lengths=lengths)
        return plot(subject, kind, ax, columns)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        *,
        test: Any = None,
        title: str | None = None,
        refits: int | None = None,
        sample_weight: Any = None,
        labels: Any = None,
        lengths: Any = None,
    ) -> None:
        """Write one HTML file with the findings, data, choice of model, estimates and diagnostics.

        X, `y`, `sample_weight`, `labels` and `lengths` are best those of the fit. `test` holds
        held-out rows, as X or (X, y), or the result of `evaluate`. `refits` is the number of
        bootstrap refits for intervals and tests; None makes 99 if the model and table are small.
        """
        arguments = {"y": y, "sample_weight": sample_weight, "labels": labels, "lengths": lengths}
        self._report(path, X, arguments, test, title, refits)

    def _report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        arguments: dict[str, Any],
        test: Any = None,
        title: str | None = None,
        refits: int | None = None,
        command: str | None = None,
    ) -> None:
        from softcount.analysis.evaluation import Evaluation, evaluate
        from softcount.report import page
        from softcount.report.context import ReportContext
        from softcount.report.results import as_python

        if not isinstance(path, str | os.PathLike):
            raise SoftcountError("The page's path comes first, as in report('page.html', X).")
        source = os.fspath(X) if isinstance(X, str | os.PathLike) else None
        if source and Path(path).expanduser().resolve() == Path(source).expanduser().resolve():
            raise SoftcountError(f"{source} holds the rows. Write the page to another file.")
        if refits is not None and settings.whole("refits", refits, 0, 1_000_000) == 1:
            raise SoftcountError("An interval takes 2 refits or more. For none, give refits=0.")
        if test is not None and not isinstance(test, Evaluation):
            names: Any = {
                n: x for n, x in arguments.items() if isinstance(x, str) and n != "labels"
            }
            parts: dict[str, Any] = dict(
                zip(("X", "y"), test if isinstance(test, tuple) else [test], strict=False)
            )
            test = evaluate(self, **names | parts)
        named = {name: as_python(name, own) for name, own in arguments.items() if own is not None}
        subject = replace(ReportContext.of(self, X, **arguments), test=test, named=named)
        page.write(subject, path, source, title, refits, command)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A fitted model shows its findings, and any other scikit-learn's list of arguments."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    @property
    def _repr_html_(self) -> Any:
        usual = super()._repr_html_
        return self._brief if hasattr(self, "_state") else usual

    def _brief(self) -> str:
        from softcount.report.context import ReportContext
        from softcount.report.page import brief

        return brief(ReportContext(self))

    def _beliefs(self, asked: Any) -> Any:
        from softcount.estimators.beliefs import beliefs

        return beliefs(self, asked)
