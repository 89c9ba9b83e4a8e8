"""What a fitted model can say about its own fit. The analysis is imported when first needed."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from softcount.errors import SoftcountError
from softcount.estimators.base import Estimator, FitType, Unrecorded
from softcount.estimators.findings import findings_in, name_for
from softcount.estimators.marginals import NEEDS_BAYES
from softcount.estimators.numbered import Numbered
from softcount.learning import settings
from softcount.learning.progress import progress_bar
from softcount.tables.columns import used
from softcount.tables.decoding import in_library

if TYPE_CHECKING:
    from softcount.analysis.replicates import Replicates
    from softcount.analysis.uncertainty import Uncertainty


class EMEstimator(Estimator[FitType]):
    """For the estimators that EM fits from many starts, and so can refit to other rows."""

    @property
    def starts_(self) -> dict[str, int]:
        """How many starts were `tried` and `finished`, and how many of those are `at_best`."""
        record = self._record
        return {
            "tried": record.starts_tried,
            "finished": record.starts_finished,
            "at_best": record.starts_at_best,
        }

    @contextmanager
    def _replicates(self, count: int, random_state: Any) -> Iterator["Replicates"]:
        from softcount.analysis.replicates import Replicates

        if count and self._fitted.model.averages:
            raise SoftcountError(
                "Refits are for estimate='ml' and 'map'. Under 'bayes', parameters() already has "
                "intervals, and log_evidence_ compares models."
            )
        with progress_bar(self.progress, "Refits") as report, self._threads() as threads:
            plan = self._plan(self._fitted.model.n_states, report)
            yield Replicates(count, replace(plan, random=self._generator(random_state)), threads)

    def _encoded(self, X: Any, **arguments: Any) -> Any:
        from softcount.estimators.refitting import encoded

        return encoded(self, X, **arguments)

    # Uncertainty

    def bootstrap(
        self,
        X: Any,
        n: int = 200,
        *,
        interval: float = 0.95,
        sample_weight: Any = None,
        labels: Any = None,
        lengths: Any = None,
        random_state: Any = None,
    ) -> Self:
        """Refit to `n` resamples of the training rows, so that `parameters()` has errors.

        X, `sample_weight`, `labels` (the classes, in naive Bayes) and `lengths` are those of the
        fit. An HMM resamples whole sequences, or simulates them if there are fewer than ten.
        """
        from softcount.analysis.uncertainty import bootstrap
        from softcount.estimators.refitting import sample_of

        if hasattr(n, "__len__"):
            raise SoftcountError("n is the number of resamples. Give the classes as labels=.")
        n, interval = settings.whole("n", n, 2, 1_000_000), settings.interval(interval)
        fitted, sample = self._fitted, sample_of(self, X, sample_weight, labels, lengths)
        with self._replicates(n, random_state) as replicates:
            self._errors = fitted, bootstrap(fitted, sample, replicates, interval)
        return self

    @property
    def uncertainty_(self) -> "Uncertainty":
        """What `bootstrap` found. Any further fit drops it."""
        fitted, found = getattr(self, "_errors", (None, None))
        if found is None or fitted is not self._fitted:
            raise Unrecorded("This fit has no standard errors yet. Call bootstrap first.")
        return self._errors[1]

    def _with_errors(self, parameters: pl.DataFrame) -> pl.DataFrame:
        """The table of parameters, with standard_error, low, high and boundary if known."""
        if not hasattr(self, "uncertainty_"):
            return parameters
        return parameters.with_columns(self.uncertainty_._frame)

    def _ratio_test(
        self, larger: Any, X: Any, count: int, random_state: Any, **arguments: Any
    ) -> dict[str, float]:
        """This model against a fit with more states, for the table of `select`."""
        from softcount.analysis.replicates import ratio_test
        from softcount.estimators.refitting import sample_of

        if arguments.get("labels") is not None:
            raise SoftcountError("The likelihood-ratio test is for fits without labels.")
        gain = max(larger.log_likelihood_ - self.log_likelihood_, 0.0)
        sample: Any = sample_of(self, X, **arguments)
        with larger._replicates(count, random_state) as replicates:
            p_value = ratio_test(sample, larger._fitted.model, gain, replicates)
        return {"likelihood_ratio": 2 * gain, "p_value": p_value}

    # Diagnostics

    def informative(self, target: Any = None, given: Mapping[str, Any] | None = None) -> Any:
        """The columns by how much each would tell about a category, beyond what is `given`.

        `bits` is the mutual information, and `share` its part of the target's entropy. The target
        defaults to the class or state, and in a network to its `target`.
        """
        from softcount.analysis.information import informative

        fitted: Any = self._fitted
        graph = getattr(fitted, "graph", None)
        if target is None:
            target = graph.names[self._target(None)] if graph else fitted.state_name
        answer = self.query(target, given)
        if isinstance(target, list | tuple) or not answer.probabilities:
            raise SoftcountError(f"informative needs one category as its target, not {target!r}.")
        known = findings_in(given, lambda key: name_for(key, fitted.named))
        closed = {answer.name, *known, *(graph.named(graph.hidden) if graph else ())}
        names = [c.name for c in used(fitted.columns) if c.name not in closed and c.kind != "text"]

        def answers(level: Any) -> Any:
            case = known | {answer.name: level}
            return self.marginals(case) if graph else {own: self.query(own, case) for own in names}

        return in_library(informative(answer, answers, names), fitted.library)

    # Parameters

    @abstractmethod
    def _table_of(self, model: Any) -> pl.DataFrame:
        """The tidy table of a model with the fitted one's layout."""

    def parameters(self, interval: float = 0.95) -> Any:
        """A tidy table with the columns part, state, column, level and value.

        Under estimate="bayes" the value is the posterior's mean. Then standard_error is its
        standard deviation, and low and high are the ends of its central `interval`.
        """
        model, interval = self._fitted.model, settings.interval(interval)
        table = self._with_errors(self._table_of(model))
        if model.averages:
            table = table.with_columns(Numbered(model, self._table_of).errors(interval))
        return in_library(table, self._fitted.library)

    @property
    def log_evidence_(self) -> float:
        """log p(the training rows), averaged over the prior; a lower bound if any was hidden."""
        if (evidence := self._fitted.log_evidence) is None:
            raise Unrecorded(NEEDS_BAYES)
        return evidence

    def posterior(self) -> Mapping[str, Any]:
        """Each parameter's marginal, as a frozen SciPy distribution.

        Keys read as "P(wrapper=red | flavor=lime)", "mean(height | group=0)" or "P(class=spam)".
        """
        fitted = self._fitted
        if not fitted.model.averages:
            raise SoftcountError(NEEDS_BAYES)
        return Numbered(fitted.model, self._table_of).by_key(getattr(fitted, "state_name", None))

    def _at_parameters(self) -> Self:
        if not (fitted := self._fitted).model.averages or fitted.statistics is None:
            return self
        plain = copy(self)
        plain._state = replace(fitted, model=fitted.model.at_mean(fitted.statistics))
        return plain

    def _facts(self) -> dict[str, Any]:
        evidence = self._fitted.log_evidence
        return super()._facts() | ({} if evidence is None else {"log_evidence": evidence})
