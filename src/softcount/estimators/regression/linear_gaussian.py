"""`LinearGaussian`: least squares, ridge and Bayesian regression on a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from softcount.arrays import Floats
from softcount.errors import SoftcountError, notice
from softcount.estimators.by_parts import by_parts, summed
from softcount.estimators.core import Unrecorded
from softcount.estimators.marginals import NEEDS_BAYES
from softcount.estimators.regression import answers, reading, views, written
from softcount.estimators.regression.training import Training
from softcount.estimators.summary import Summary
from softcount.families.distribution import Distribution
from softcount.families.statistics import Moments
from softcount.formats.document import Document, to_document
from softcount.learning import settings
from softcount.models.regression import inference
from softcount.models.regression.model import RegressionModel
from softcount.tables.containers import by_label
from softcount.tables.decoding import in_library
from softcount.tables.encoding import Rows, announce_unseen
from softcount.threads import one_blas_thread, spans

NO_TARGET = "No row has a target to score against."


class LinearGaussian(RegressorMixin, Training):  # type: ignore[misc]
    """A target that is Gaussian about a linear function of real and category columns.

    Parameters
    ----------
    degree : each real predictor enters with its powers up to this one.
    penalty : ridge's λ, in MSE + λ wᵀw. The intercept is not penalised.
    fit_intercept : whether there is an intercept.
    columns : a dict of column to kind, or one kind for all. Numbers are real unless named here.
    estimate : "ml", "map", or "bayes" to keep the posterior and predict by averaging over it.
    prior : a `NormalInverseGamma`, for "map" and "bayes"; None for a weak one, scaled to the data.
    solver : "exact", or gradient descent: "gd", "minibatch" or "sgd".
    batch_size : the rows in a step of "minibatch".
    learning_rate : a constant step, on standardised predictors; None to choose and adapt it.
    max_iter, tol : the most epochs or EM steps, and when they end; None for the solver's own.
    random_state : the seed of the rows' order in descent, and the default seed of draws.
    n_jobs : the number of threads; None for all cores. It never changes the result.
    memory, checkpoint : a budget such as "2GB", and a file for EM to resume from.
    progress : whether to show a progress bar on long fits.
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        penalty: float = 0.0,
        fit_intercept: bool = True,
        columns: Any = None,
        estimate: str = "ml",
        prior: Any = None,
        solver: str = "exact",
        batch_size: int = 256,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        checkpoint: Any = None,
        progress: bool = False,
    ) -> None:
        self.degree = degree
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.columns = columns
        self.estimate = estimate
        self.prior = prior
        self.solver = solver
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # Predictions and scores

    def _rows(self, X: Any, y: Any = None, sample_weight: Any = None, scored: bool = False) -> Rows:
        fitted = self._fitted
        inputs = reading.later_inputs(fitted, X, y, sample_weight)
        inputs = reading.require_target(fitted, inputs) if scored else replace(inputs, labels=None)
        with self._threads() as threads:
            rows, unseen = reading.encoded(inputs, fitted.model.terms, fitted.target, threads)
        announce_unseen(unseen)
        return rows

    def _each(self, work: Callable[..., Floats], rows: Rows, *arguments: Any) -> Floats:
        model: RegressionModel = self._fitted.model
        size = max(model.terms.block_size // 16, 512)

        def visit(span: slice) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                return work(model, rows[span], *arguments)

        with self._threads() as threads, one_blas_thread():
            result = np.concatenate(
                list(threads.map(visit, spans(len(rows), size) or [slice(0, 0)]))
            )
        if len(lost := np.argwhere(np.isnan(result))):
            raise SoftcountError(
                f"Row {lost[0, 0] + 1:,} (counting from 1) lies so far from the training rows that "
                "its prediction overflows. Correct it."
            )
        return result

    @by_parts
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The target's mean given each row's predictors; with `return_std`, also its spread.

        The spread counts the noise, the coefficients' uncertainty and any empty predictors.
        """
        means = self._each(inference.predict, rows := self._rows(X))
        return (means, self._each(inference.deviations, rows)) if return_std else means

    @by_parts
    def predict_interval(self, X: Any, interval: float = 0.95) -> Floats:
        """(rows, 2): the central interval that holds a new target with this probability."""
        return self._each(inference.intervals, self._rows(X), settings.interval(interval))

    def _predictions(self, X: Any) -> dict[str, Any]:
        low, high = self._each(inference.intervals, rows := self._rows(X), 0.95).T
        means, spreads = (
            self._each(work, rows) for work in (inference.predict, inference.deviations)
        )
        return {"prediction": means, "std": spreads, "low": low, "high": high}

    @by_parts
    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """log p(target | predictors), and 0 for an empty target. X may hold the target."""
        table = reading.dense(X)
        is_bare = y is None and table.library is None  # as scikit-learn's pipelines call this
        rows = self._rows(table, y, scored=not is_bare)
        if is_bare:
            notice("Without y no row shows a target, so every score is 0.")
        return self._each(inference.scores, rows, self._fitted.rule.estimate == "bayes")

    def _answered(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        rows = self._rows(X, y, sample_weight, scored=True)
        shown = ~np.isnan(rows.values[2][:, 0])
        return rows if shown.all() else rows[shown]

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """R², over the rows that have a target."""
        missed, _, moments = self._squares(X, y, sample_weight)
        total = moments["scatter"].item()
        return float(1 - missed / total if total else not missed)

    @summed(NO_TARGET)
    def _squares(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, Moments]:
        """Of the residuals; the weight; and the targets' moments."""
        rows = self._answered(X, y, sample_weight)
        targets, weights = rows.values[2][:, 0], rows.weights
        missed = float(weights @ (targets - self._each(inference.predict, rows)) ** 2)
        weight, first = float(weights.sum()), targets[:1].sum()
        centre = weights @ (targets := targets - first) / (weight or 1)
        sums = {
            "count": weight,
            "mean": first + centre,
            "scatter": weights @ (targets - centre) ** 2,
        }
        return missed, weight, Moments({part: np.full((1, 1), x) for part, x in sums.items()})

    @summed(NO_TARGET)
    def _totals(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, float]:
        rows = self._answered(X, y, sample_weight)
        weight = float(rows.weights.sum())
        return float(rows.weights @ self._each(inference.scores, rows, False)), weight, weight

    # Filling in, asking and drawing

    @by_parts
    def impute(self, X: Any, draw: bool = False, *, random_state: Any = None) -> Any:
        """A copy of X with its empty cells filled, given the rest of each row.

        If X has the target's column, it counts as evidence and is filled too. With `draw`, a row's
        gaps are one joint random draw.
        """
        return answers.impute(self._fitted, X, self._generator(random_state) if draw else None)

    def query(self, target: str, given: Mapping[str, Any] | None = None) -> Distribution:
        """The distribution of the target, or of a predictor, given the values of other columns."""
        return answers.query(self._fitted, target, given)

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """A table of `n` new rows: predictors from their own model, and the target given them."""
        return answers.sample(
            self._fitted, settings.whole("n", n, 0), self._generator(random_state)
        )

    # Results

    @property
    def coef_(self) -> Floats:
        """Column by column: one for each power of a real, and for each level of a category."""
        return self._fitted.coefficients.values[self._fitted.model.terms.order]

    @property
    def intercept_(self) -> float:
        return float(self._fitted.coefficients.values[0])

    @property
    def sigma_(self) -> float:
        """The noise's standard deviation. Without a prior, its square is the MSE: over N."""
        return float(np.sqrt(self._fitted.model.solution.variance))

    @property
    def log_evidence_(self) -> float:
        """log p(the training targets | their predictors), averaged over the prior."""
        if (evidence := self._fitted.model.solution.log_evidence) is None:
            raise Unrecorded(NEEDS_BAYES)
        return float(evidence)

    def posterior(self) -> Mapping[str, Any]:
        """Each parameter's marginal, as a frozen SciPy distribution.

        For a target y, the keys read as "intercept(y)", "coefficient(y, x)" and "variance(y)".
        """
        if self._fitted.model.solution.log_evidence is None:
            raise SoftcountError(NEEDS_BAYES)
        return self._fitted.coefficients.marginals()

    def parameters(self, interval: float = 0.95) -> Any:
        """A tidy table: part, state, column, level, value, standard_error, low and high."""
        return in_library(
            self._fitted.coefficients.table(settings.interval(interval)), self._fitted.library
        )

    def summary(self) -> Summary:
        """What was read, how the fit went, and the coefficients, as text."""
        return views.summarize(self._fitted)

    def _facts(self) -> dict[str, Any]:
        fitted = self._fitted
        names = fitted.coefficients.names
        texts = [names[slot].text for slot in fitted.model.terms.order]
        facts = super()._facts() | {
            "target": fitted.target,
            "intercept": self.intercept_,
            "coefficients": dict(zip(texts, self.coef_.tolist(), strict=True)),
            "sigma": self.sigma_,
        }
        facts |= {"r_squared": fitted.r_squared()} if fitted.record else {}
        return facts | (
            {"log_evidence": self.log_evidence_} if hasattr(self, "log_evidence_") else {}
        )

    # Parameters in and out

    def _document(self) -> Document:
        """The prior is among the fit's own keys."""
        settings = self.get_params(deep=False) | {"prior": None}
        return to_document("LinearGaussian", settings, self._fitted)

    def _restore(self, document: Document) -> None:
        super()._restore(document)
        self.prior = self._state.rule.prior

    @classmethod
    def from_parameters(
        cls, table: Any = None, *, names: Sequence[str] | None = None, **given: Any
    ) -> Self:
        """A model from the table that `parameters()` gives, or from keywords.

        The keywords are `coef`, `sigma`, and optionally `intercept` and the `target`'s name. `coef`
        is a list of slopes, which `names` may name, or a dict from a column to its slope, a list of
        its powers' coefficients, or a dict by level. Any other keyword is an argument of the class.
        """
        own = cls._take_written(given, ("coef", "intercept", "sigma", "target"))
        if table is not None and (own or names is not None):
            raise SoftcountError("Give a table of parameters or keywords, not both.")
        own = own if table is None else written.keywords_of(table)
        coef, intercept = by_label(own.get("coef")), own.get("intercept")
        if isinstance(coef, list | tuple | np.ndarray):
            coef = written.by_name(coef, names, settings.whole("degree", given.get("degree", 1), 1))
        columns, model = written.model_of(coef, intercept, own.get("sigma"))
        if (target := str(own.get("target", "y"))) in coef:
            raise SoftcountError(f"{target!r} is a predictor. Give the target another name.")
        estimator = cls(**given)
        estimator.degree, estimator.fit_intercept = model.terms.degree, intercept is not None
        named = any(column.name != f"x{place}" for place, column in enumerate(columns))
        layout = estimator._layout(columns, target, named, None)
        estimator._state = replace(layout, model=model)
        return estimator
