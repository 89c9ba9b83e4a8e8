"""`Hypotheses`: Bayesian learning over a finite set."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import BaseEstimator

from softcount.arrays import Floats, log
from softcount.errors import SoftcountError, counted, listing, unknown
from softcount.families.categorical.multinomial import ROUNDING
from softcount.learning import settings
from softcount.tables.columns import Index, as_label, is_gap
from softcount.tables.containers import is_pandas

TIE = 1e-12  # log probabilities this close, relative to their size, differ by rounding


class Outcomes:
    """Each hypothesis's probability of each of a few outcomes."""

    def __init__(self, rows: list[Any], names: list[Any]) -> None:
        tables = [
            row if isinstance(row, Mapping) else dict(enumerate(np.atleast_1d(row))) for row in rows
        ]
        tables = [{as_label(outcome): x for outcome, x in own.items()} for own in tables]
        self.labels = list(dict.fromkeys(outcome for own in tables for outcome in own))
        self.index = Index(self.labels)
        self.logs = np.array(
            [
                _log_shares(
                    [own.get(x, 0) for x in self.labels], f"The probabilities under {name!r}"
                )
                for own, name in zip(tables, names, strict=True)
            ]
        )

    def __call__(self, observations: list[Any]) -> Floats:
        """(observations, hypotheses)."""
        places = {label: self.index.find(as_label(label)) for label in dict.fromkeys(observations)}
        for label in (label for label, place in places.items() if place < 0):
            raise unknown("outcome", label, self.labels)
        return self.logs.T[[places[label] for label in observations]]


class Densities:
    """One SciPy distribution for each hypothesis."""

    labels = None

    def __init__(self, rows: list[Any], names: list[Any]) -> None:
        if not all(map(_is_distribution, rows)) or len(set(map(_is_discrete, rows))) > 1:
            raise SoftcountError(
                "The likelihoods must be all tables, all discrete distributions or all continuous "
                "ones."
            )
        self.functions = [row.logpmf if _is_discrete(row) else row.logpdf for row in rows]
        self.names = names

    def __call__(self, observations: list[Any]) -> Floats:
        try:
            values = np.array(observations, np.float64)
            with np.errstate(all="ignore"):
                logs = np.array([np.reshape(own(values), len(values)) for own in self.functions]).T
        except (TypeError, ValueError) as error:
            raise SoftcountError(
                f"These frozen distributions cannot score {listing(observations, 3)}. Give a list "
                "of numbers, or of vectors for multivariate ones."
            ) from error
        for row, place in np.argwhere(~(logs < np.inf))[:1]:
            raise SoftcountError(
                f"{self.names[place]!r} has no finite density at {observations[row]!r}. Check its "
                "parameters and the observation."
            )
        return logs


def _is_distribution(row: Any) -> bool:
    return hasattr(row, "logpdf") or hasattr(row, "logpmf")


def _is_discrete(distribution: Any) -> bool:
    """SciPy's newer distributions have both methods, and a mass of 0 if they are continuous."""
    if hasattr(distribution, "logpmf") and hasattr(distribution, "logpdf"):
        return bool(distribution.pmf(distribution.median()) > 0)
    return hasattr(distribution, "logpmf")


def _log_shares(given: Any, what: str) -> Floats:
    try:
        shares = np.array(given, np.float64)
    except (TypeError, ValueError):
        shares = np.array([np.nan])
    if shares.ndim != 1 or not (shares >= 0).all() or abs(shares.sum() - 1) > ROUNDING:
        raise SoftcountError(f"{what} must be numbers that are not negative and sum to 1.")
    return log(shares / shares.sum())


def _rows(likelihoods: Any) -> dict[Any, Any]:
    """By the hypothesis's name, or its position."""
    if is_pandas(likelihoods):
        return dict(
            likelihoods.to_dict("index") if likelihoods.ndim == 2 else likelihoods.to_dict()
        )
    if hasattr(likelihoods, "to_dicts") or hasattr(likelihoods, "to_pylist"):  # Polars or Arrow
        likelihoods = getattr(likelihoods, "to_dicts", None) or likelihoods.to_pylist
        return dict(enumerate(likelihoods()))
    if isinstance(likelihoods, Mapping):
        return dict(likelihoods)
    return dict(enumerate(likelihoods)) if np.iterable(likelihoods) else {}


class Hypotheses(BaseEstimator):  # type: ignore[misc]
    """A finite set of hypotheses about independent observations, and the belief in each.

    Parameters
    ----------
    likelihoods : a list with an entry per hypothesis, or a dict by name. The entries are all dicts
        from outcome to probability, all lists of the probabilities of 0, 1, 2…, or all frozen SciPy
        distributions. A table with a row per hypothesis and a column per outcome will do too.
    prior : the hypotheses' probabilities, as a list or a dict by name; None for equal ones.
    """

    def __init__(self, likelihoods: Any, prior: Any = None) -> None:
        self.likelihoods = likelihoods
        self.prior = prior
        self._reset()

    def _reset(self) -> None:
        rows = _rows(self.likelihoods)
        names, entries = list(rows), list(rows.values())
        if not names:
            raise SoftcountError("likelihoods needs an entry for each of one or more hypotheses.")
        is_scipy = any(map(_is_distribution, entries))
        prior = self.prior.to_dict() if is_pandas(self.prior) else self.prior
        if isinstance(prior, Mapping):
            if odd := set(prior) ^ set(names):
                raise SoftcountError(
                    f"prior and likelihoods differ in {listing(sorted(odd, key=str))}."
                )
            prior = [prior[name] for name in names]
        logs = _log_shares([1 / len(names)] * len(names) if prior is None else prior, "The prior")
        if len(logs) != len(names):
            raise SoftcountError(
                f"The prior needs {counted(len(names), 'number')}, one for each hypothesis."
            )
        self._score = (Densities if is_scipy else Outcomes)(entries, names)
        self._names, self._log_prior = names, logs
        self._totals = [np.zeros((1, len(names)))]  # the log-likelihoods so far, batch by batch

    def set_params(self, **params: Any) -> Self:
        """Change the likelihoods or the prior, which forgets all observations."""
        super().set_params(**params)
        self._reset()
        return self

    def _logs(self, observations: Any) -> tuple[list[Any], Floats]:
        """An empty observation has probability 1 under every hypothesis."""
        if isinstance(observations, Mapping):
            raise SoftcountError("Give one observation or a list of them, not a dict.")
        if hasattr(observations, "shape") and observations.shape[1:] == (1,):
            observations = np.asarray(observations)[:, 0]
        if hasattr(observations, "shape"):
            observations = np.asarray(observations).tolist()
        is_many = np.iterable(observations) and not isinstance(observations, str)
        every = list(observations) if is_many else [observations]
        every = [tuple(x) if isinstance(x, list | np.ndarray) else x for x in every]
        logs = np.zeros((len(every), len(self._names)))
        if shown := [place for place, x in enumerate(every) if not is_gap(x)]:
            logs[shown] = self._score([every[place] for place in shown])
        return every, logs

    def update(self, observations: Any, *, sample_weight: Any = None) -> Self:
        """Take in one observation, or a list of them in order. A weight counts as repeats."""
        every, logs = self._logs(observations)
        weights = _weights(sample_weight, len(every))[:, None]
        logs = np.where(weights > 0, logs, 0) * weights
        totals = np.cumsum(np.vstack([self._totals[-1][-1], logs]), axis=0)[1:]
        for place in np.flatnonzero((totals + self._log_prior == -np.inf).all(axis=1))[:1]:
            raise SoftcountError(
                f"Every hypothesis is ruled out once observation {place + 1:,} (counting from 1), "
                f"{every[place]!r}, is seen. Correct it, or add a hypothesis that allows the data."
            )
        if len(totals):
            self._totals.append(totals)
        return self

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Start again from the prior, and take in these observations."""
        fresh = type(self)(self.likelihoods, self.prior).update(X, sample_weight=sample_weight)
        self.__dict__.update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """`update`, under scikit-learn's name."""
        return self.update(X, sample_weight=sample_weight)

    # Beliefs

    @property
    def hypotheses_(self) -> list[Any]:
        """Their names, or positions, in the order of every result."""
        return list(self._names)

    @property
    def outcomes_(self) -> list[Any]:
        """A table's outcomes, in the order of `predict_proba`."""
        if self._score.labels is None:
            raise AttributeError("Distributions have no list of outcomes.")
        return list(self._score.labels)

    @property
    def _joint(self) -> Floats:
        return np.asarray(self._totals[-1][-1] + self._log_prior)

    @property
    def posterior_(self) -> Floats:
        """Each hypothesis's probability, given the observations so far."""
        return np.exp(_normalized(self._joint))

    @property
    def path_(self) -> Floats:
        """(1 + observations, hypotheses): the prior, then the posterior after each observation."""
        return np.exp(_normalized(np.vstack(self._totals) + self._log_prior))

    @property
    def log_evidence_(self) -> float:
        """The log probability of the observations, averaged over the prior."""
        return float(logsumexp(self._joint))

    @property
    def description_length_(self) -> Floats:
        """In bits, each hypothesis plus the data given it. The MAP hypothesis has the shortest."""
        return np.asarray(0 - self._joint / np.log(2))

    @property
    def map_(self) -> Any:
        """The most probable hypothesis; the first of any that tie."""
        return self._names[self._best("map")]

    @property
    def ml_(self) -> Any:
        """The hypothesis with the highest likelihood; the first of any that tie."""
        return self._names[self._best("ml")]

    def _best(self, estimate: str) -> int:
        logs = self._joint if estimate == "map" else self._totals[-1][-1]
        return int(np.argmax(logs >= logs.max() - TIE * abs(logs.max())))

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw the "path" of the beliefs, or the prior beside the "posterior"; return the axes."""
        from softcount.report.results import plot

        return plot(self, kind, ax)

    # Predictions

    def score_samples(self, X: Any, y: Any = None, *, estimate: str = "bayes") -> Floats:
        """The log probability, or density, of each of these as the next observation."""
        logs = self._logs(X)[1]
        if settings.one_of("estimate", estimate, ("bayes", "map", "ml")) == "bayes":
            return np.asarray(logsumexp(logs + _normalized(self._joint), axis=1))
        return logs[:, self._best(estimate)]

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        if not (weights := _weights(sample_weight, len(scores := self.score_samples(X)))).any():
            raise SoftcountError("There is no observation to score.")
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def predict_proba(self, X: Any = None, *, estimate: str = "bayes") -> Floats:
        """The probability of each outcome in X coming next; without X, of all a table's outcomes.

        "bayes" averages over the posterior, and "map" and "ml" trust one hypothesis.
        """
        if X is None and (X := self._score.labels) is None:
            raise SoftcountError("Say which values to predict, as in predict_proba([0, 1, 2]).")
        return np.exp(self.score_samples(X, estimate=estimate))


def _weights(given: Any, size: int) -> Floats:
    if given is None:
        return np.ones(size)
    weights = [settings.number("A weight", x, 0) for x in np.ravel(given).tolist()]
    if len(weights) != size:
        raise SoftcountError(f"Give one weight for each of {counted(size, 'observation')}.")
    return np.array(weights)


def _normalized(logs: Floats) -> Floats:
    logs = logs - logs.max(axis=-1, keepdims=True)
    return np.asarray(logs - logsumexp(logs, axis=-1, keepdims=True))
