"""The verbs and results that `Mixture` and `NaiveBayes` share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softcount.arrays import Floats, Integers
from softcount.estimators import answers
from softcount.estimators.by_parts import by_parts
from softcount.estimators.described import Described
from softcount.estimators.inputs import Inputs
from softcount.families.categorical.multinomial import pick
from softcount.families.distribution import Distribution
from softcount.learning import settings
from softcount.models.inference import infer, log_posterior, score_rows
from softcount.models.mixture import MixtureModel
from softcount.models.mixture_fit import MixtureFit, NaiveBayesFit
from softcount.models.row_source import RowSource
from softcount.tables.columns import Column, Label
from softcount.tables.encoding import Rows
from softcount.threads import Threads


class RowwiseEstimator(Described[MixtureFit]):
    def _bare_layout(
        self,
        columns: tuple[Column, ...],
        states: tuple[Label, ...],
        target: str | None,
        named: bool,
        library: str | None,
    ) -> MixtureFit:
        covariance = self._covariance()
        blank = MixtureModel.blank(columns, len(states), covariance, self._is_classifier)
        return (NaiveBayesFit if self._is_classifier else MixtureFit)(
            blank, columns, named, library, covariance=covariance, states=states, target=target
        )

    def _source(
        self, layout: MixtureFit, inputs: Inputs, rows: Rows, threads: Threads
    ) -> RowSource:
        return RowSource(layout.model, rows, threads, inputs.table.row_names)

    # Scores and predictions

    def _scores(self, inputs: Inputs, rows: Rows, threads: Threads) -> Floats:
        return score_rows(self._fitted.model, rows, threads)

    def _posterior(self, inputs: Inputs, best_only: bool) -> NDArray[Any]:
        model, n_rows, impossible = self._fitted.model, inputs.table.n_rows, 0
        result = np.empty(n_rows, np.intp) if best_only else np.empty((n_rows, model.n_states))
        with self._threads() as threads:
            for span, posterior, scores in infer(model, self._rows(inputs, threads), threads):
                result[span] = posterior.argmax(axis=0) if best_only else posterior.T
                impossible += int(np.isinf(scores).sum())
        answers.announce_impossible(impossible)
        return result

    @by_parts
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable state."""
        best = self._posterior(self._inputs(X), best_only=True)
        return np.asarray(self._labels[best])

    @by_parts
    def predict_proba(self, X: Any) -> Floats:
        """(rows, states): the probability of each state, given what the row shows."""
        return self._posterior(self._inputs(X), best_only=False)

    def _predictions(self, X: Any) -> dict[str, Any]:
        chances = self.predict_proba(X)
        return answers.predictions(self._fitted.states, chances.argmax(axis=1), chances)

    @by_parts
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, finite even where that underflows."""
        with self._threads() as threads:
            rows = self._rows(self._inputs(X), threads)
            result, impossible = log_posterior(self._fitted.model, rows, threads)
        answers.announce_impossible(impossible)
        return result

    @by_parts
    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """The log probability of what each row shows; in naive Bayes, with its label if given."""
        with self._threads() as threads:
            return score_rows(self._fitted.model, self._rows(self._inputs(X, y), threads), threads)

    # Filling in, asking and drawing

    @by_parts
    def impute(self, X: Any, draw: bool = False, *, random_state: Any = None) -> Any:
        """A copy of X with its empty cells filled, given the rest of each row.

        The best value is the most probable level, or the mean (rounded, for a count). With
        `draw`, a row's gaps are one joint random draw; vary `random_state` for multiple
        imputation. If X has the column of labels, they count as evidence and are filled too.
        """
        fitted, inputs = self._fitted, self._inputs(X)
        random = self._generator(random_state) if draw else None
        with self._threads() as threads:
            return answers.impute(
                fitted,
                inputs.table,
                lambda rows, some: infer(fitted.model, rows[some], threads),
                random,
                threads,
            )

    def query(self, target: str, given: Mapping[str, Any] | None = None) -> Distribution:
        """The distribution of a column, or of the state, given the values of others."""
        return answers.query(self._fitted, target, given)

    def sample(
        self, n: int = 1, random_state: Any = None, *, state_column: str | None = None
    ) -> Any:
        """A table of `n` new rows. `state_column` names a further column for their states.

        A model fitted with named labels, as naive Bayes always is, adds that column by itself.
        A model of a matrix of word counts gives such a matrix.
        """
        fitted, random = self._fitted, self._generator(random_state)
        states = self._draw_states(settings.whole("n", n, 0), random)
        return answers.sample(fitted, states, random, state_column)

    def _draw_states(self, n: int, random: np.random.Generator) -> Integers:
        return pick(self._fitted.shares[None], np.zeros(n, np.intp), random)
