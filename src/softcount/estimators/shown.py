"""Plots and the report of a fitted model. What draws them is imported when first needed."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from softcount.errors import SoftcountError
from softcount.learning import settings


class Shown:
    """For every estimator that has a `Core`."""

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
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    @property
    def _repr_html_(self) -> Any:
        usual = super()._repr_html_  # type: ignore[misc]
        return self._brief if hasattr(self, "_state") else usual

    def _brief(self) -> str:
        from softcount.report.context import ReportContext
        from softcount.report.page import brief

        return brief(ReportContext(self))

    def _beliefs(self, asked: Any) -> Any:
        from softcount.estimators.beliefs import beliefs

        return beliefs(self, asked)
