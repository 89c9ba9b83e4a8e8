"""The predictions that an evaluation judges: those of a fit, or of any scikit-learn estimator."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from scipy.special import ndtri

from softcount.analysis.dataset import Dataset
from softcount.analysis.protocols import Learner, Refittable, traits_of
from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.models.fit import Fit, fit_of
from softcount.tables.columns import Label, as_label
from softcount.tables.table import Table
from softcount.types import TableLike


class PredictedClasses(NamedTuple):
    classes: Sequence[Label]
    probabilities: Floats | None  # (rows, classes)
    labels: Any = None  # one for each row, from a classifier that has no probabilities


class PredictedValues(NamedTuple):
    means: Floats
    bounds: Floats | None  # (2, rows): the ends of the intervals
    scores: Floats | None  # the log densities of the true values


class Predictor(Protocol):
    @property
    def is_normalized(self) -> bool: ...

    def scores(self, data: Dataset) -> Floats:
        """Compute each row's log probability."""

    def classes(self, data: Dataset) -> PredictedClasses: ...

    def values(self, data: Dataset, truth: Floats, interval: float) -> PredictedValues: ...


class ClassifyingFit(Protocol):
    """A fit whose task is classification."""

    @property
    def states(self) -> Sequence[Label]: ...

    def predict_proba(self, X: TableLike | Table) -> Floats: ...


class NodePredictingFit(Protocol):
    """A fit that predicts any of its categories from the rest of a row."""

    def predict_proba(self, X: TableLike | Table, *, target: str) -> Floats: ...


class RegressingFit(Protocol):
    """A fit whose task is regression."""

    def predict(self, X: TableLike | Table) -> Floats: ...

    def predict_interval(self, X: TableLike | Table, *, probability: float) -> Floats: ...


@dataclass(frozen=True)
class FitPredictor:
    fit: Fit

    @property
    def is_normalized(self) -> bool:
        return self.fit.is_normalized

    def scores(self, data: Dataset) -> Floats:
        return self.fit.score_samples(data.source, lengths=data.lengths)

    def classes(self, data: Dataset) -> PredictedClasses:
        X = data.source
        if data.node is None:
            classifier = cast(ClassifyingFit, self.fit)
            probabilities = classifier.predict_proba(X)
            return PredictedClasses(classifier.states, probabilities)
        probabilities = cast(NodePredictingFit, self.fit).predict_proba(X, target=data.node)
        levels = {column.name: column.levels for column in self.fit.columns}
        return PredictedClasses(levels[data.node], probabilities)

    def values(self, data: Dataset, truth: Floats, interval: float) -> PredictedValues:
        regression, X = cast(RegressingFit, self.fit), data.source
        return PredictedValues(
            regression.predict(X),
            regression.predict_interval(X, probability=interval).T,
            self.fit.score_samples(X, labels=truth),
        )


@dataclass(frozen=True)
class ForeignPredictor:
    """An estimator from elsewhere, whose optional methods can only be found by looking."""

    estimator: Any

    @property
    def is_normalized(self) -> bool:
        return traits_of(self.estimator).is_normalised

    def scores(self, data: Dataset) -> Floats:
        if not hasattr(self.estimator, "score_samples"):
            name = type(self.estimator).__name__
            raise SoftcountError(f"{name} neither predicts nor scores rows.")
        return np.asarray(self.estimator.score_samples(data.source, **data.keywords("lengths")))

    def classes(self, data: Dataset) -> PredictedClasses:
        estimator, X = self.estimator, data.source
        if data.node is not None:
            probabilities = estimator.predict_proba(X, data.node)
            return PredictedClasses(estimator.states_[data.node], probabilities)
        if hasattr(estimator, "predict_proba"):
            probabilities, labels = estimator.predict_proba(X), None
        else:
            probabilities, labels = None, estimator.predict(X)
        return PredictedClasses(list(map(as_label, estimator.classes_)), probabilities, labels)

    def values(self, data: Dataset, truth: Floats, interval: float) -> PredictedValues:
        estimator, X = self.estimator, data.source
        while hasattr(estimator, "steps"):  # a pipeline passes on neither intervals nor scores of y
            if len(estimator) > 1:
                X = estimator[:-1].transform(X)
            estimator = estimator[-1]
        if hasattr(estimator, "predict_interval"):
            means, bounds = estimator.predict(X), estimator.predict_interval(X, interval).T
        elif _takes(estimator, "predict", "return_std"):
            means, deviations = estimator.predict(X, return_std=True)
            bounds = means + np.outer([-1, 1], ndtri((1 + interval) / 2) * deviations)
        else:
            means, bounds = estimator.predict(X), None
        can_score = _takes(estimator, "score_samples", "y")
        return PredictedValues(
            means, bounds, estimator.score_samples(X, truth) if can_score else None
        )


def _takes(estimator: object, method: str, argument: str) -> bool:
    function = getattr(estimator, method, None)
    return function is not None and argument in inspect.signature(function).parameters


def predictor_of(learner: Learner) -> Predictor:
    """Judge our estimators by their fits, but ask a subclass, which may override a method."""
    if isinstance(learner, Refittable) and type(learner).__module__.startswith("softcount."):
        return FitPredictor(fit_of(learner))
    return ForeignPredictor(learner)
