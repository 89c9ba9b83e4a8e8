"""`NaiveBayes`: a classifier whose columns are independent given the class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from softcount.errors import SoftcountError, listing
from softcount.estimators import answers
from softcount.estimators.by_parts import summed
from softcount.estimators.rowwise import RowwiseEstimator
from softcount.families.entries import Entry
from softcount.formats.keywords import state_entries
from softcount.learning import settings
from softcount.tables.columns import Index, Label, as_label
from softcount.tables.containers import is_dict
from softcount.tables.decoding import in_library
from softcount.threads import SERIAL


class NaiveBayes(ClassifierMixin, RowwiseEstimator):  # type: ignore[misc]
    """Naive Bayes over real, category, count and text columns, with gaps in cells and labels.

    Parameters
    ----------
    columns : a dict of column to kind, or one kind for all. Others are inferred from their values.
    estimate : "map" smooths the estimates; "ml" is plain maximum likelihood; "bayes" keeps the
        posterior and averages over it.
    smoothing : Laplace's k for categories and words; None for 1, except under "ml".
    prior : a dict from column, or "weights", to a typed prior such as `Dirichlet`.
    binarize : numeric columns that `columns` does not name become on (above this) or off.
    class_prior : the classes' shares, as a dict or in the order of `classes_`; None to learn them.
    fixed : parameters to hold: a dict of values, or a list of names to take from `start`.
    n_init : for missing labels, a number of random starts; None to begin at the labelled rows.
    max_iter, tol, accelerate, random_state, n_jobs, memory, checkpoint, progress : as in `Mixture`.
    """

    _is_classifier, _kind, _noun = True, "NaiveBayes", "class"
    _default_smoothing = 1.0
    _default_starts = 0

    def __init__(
        self,
        *,
        columns: Any = None,
        estimate: str = "map",
        smoothing: float | None = None,
        prior: Any = None,
        binarize: float | None = None,
        class_prior: Any = None,
        fixed: Any = None,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-10,
        accelerate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        checkpoint: Any = None,
        progress: bool = False,
    ) -> None:
        self.columns = columns
        self.estimate = estimate
        self.smoothing = smoothing
        self.prior = prior
        self.binarize = binarize
        self.class_prior = class_prior
        self.fixed = fixed
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        start: Any = None,
    ) -> Self:
        """Learn from a table, an array, a sparse matrix of word counts, or a file.

        `y`, also called `labels`, holds the classes; rows with none are learned from by EM. It and
        `sample_weight` may name a column of X. `start` is a model whose parameters begin EM.
        """
        self._fit(X, _either(y, labels), sample_weight, start)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        forget: float = 0.0,
    ) -> Self:
        """Add more rows, with any new levels, words and classes. Exact if they all have labels.

        `classes` declares classes ahead of their rows, which only `class_prior` needs. `forget` is
        the share of their weight that the earlier rows lose first.
        """
        declared = [] if classes is None else list(map(as_label, classes))
        self._fit_more(X, _either(y, labels), sample_weight, declared, forget)
        return self

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The accuracy, over the rows that have a label."""
        hits, weight = self._hits(X, self._fitted.state_name if y is None else y, sample_weight)
        return hits / weight

    @summed("No row has a label to score against.")
    def _hits(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float]:
        """The weight of the rows that are classed rightly, and of all that have a label."""
        inputs = self._inputs(X, y, sample_weight)
        states = self._fitted.states
        known = Index(states)
        strangers = [label for label in inputs.distinct_labels() if known.find(label) < 0]
        truth, _ = inputs.label_codes([*states, *strangers])
        if truth is None or not (truth >= 0).any():
            return 0.0, 0.0
        best = self._posterior(replace(inputs, labels=None), best_only=True)
        weights = inputs.weights * (truth >= 0)
        return float((weights * (best == truth)).sum()), float(weights.sum())

    def explain(self, X: Any, row: int | None = None) -> Any:
        """The evidence that each cell or word of one row gave, as a table.

        X is one row (a dict will do), or a table of which `row` is the position. For each `state`,
        `log_probability` sums to the log probability of the row with that class, and `evidence`
        sums to the log odds of that class `against` its strongest rival. The line without a
        column is the prior. The predicted class and the strongest evidence come first.
        """
        if isinstance(X, str) and len(self._fitted.columns) == 1 and row is None:
            X = [X]
        elif hasattr(X, "to_dict") and np.ndim(X) == 1 and len(self._fitted.columns) > 1:
            X = X.to_dict()  # a row of a pandas frame
        elif isinstance(X, np.ndarray) and X.ndim == 1 and row is None:
            X = X[None]
        inputs = self._inputs(X)
        n_rows = inputs.table.n_rows
        if not n_rows or (row is None and n_rows > 1):
            raise SoftcountError(
                f"explain takes one row, and X has {n_rows:,}. Choose one with row=."
            )
        place = settings.whole("row", row or 0, 0, n_rows - 1)
        table = inputs.table.where(np.arange(n_rows) == place)
        rows = self._rows(replace(inputs, table=table, weights=np.ones(1)), SERIAL)
        library = None if is_dict(X) else table.library
        return in_library(answers.explain(self._fitted, rows), library or self._fitted.library)

    def _title(self) -> str:
        size = len(self._fitted.states)
        return f"Naive Bayes with {size} class{'es' * (size > 1)}"

    def _threshold(self) -> float | None:
        return None if self.binarize is None else settings.number("binarize", self.binarize)

    def _states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        if not (states := Index(before).joined(dict.fromkeys(labels))):
            raise SoftcountError(
                "NaiveBayes requires y to be passed, but the target y is None or all empty. To "
                "find groups without labels, use Mixture."
            )
        return states

    def _given_shares(self, states: Sequence[Label]) -> list[Entry]:
        if self.class_prior is None:
            return []
        (entry,) = state_entries({"weights": self.class_prior}, self._vocabulary(), states)
        shares = entry.values[:, 0]
        if not (shares > 0).all() or abs(shares.sum() - 1) > 1e-3:
            raise SoftcountError(
                f"class_prior needs a positive share for each of {listing(states)}, and they "
                "must sum to 1."
            )
        return [entry]

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of the columns of `predict_proba`."""
        return self._labels


def _either(y: Any, labels: Any) -> Any:
    if y is not None and labels is not None:
        raise SoftcountError("Give the classes as y or as labels, not both.")
    return labels if y is None else y
