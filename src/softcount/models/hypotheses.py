"""A finite set of hypotheses: each one's likelihood, and the posterior after each observation."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from softcount.arrays import Flags, Floats, log
from softcount.errors import SoftcountError, counted, listing, unknown
from softcount.families.parameters import ROUNDING
from softcount.tables.columns import Index, Label, as_label, is_gap

TIE = 1e-12  # log probabilities this close, relative to their size, differ by rounding


def is_distribution(value: object) -> bool:
    """Whether it gives log probabilities as SciPy's distributions do."""
    return hasattr(value, "logpdf") or hasattr(value, "logpmf")


def _is_discrete(distribution: Any) -> bool:
    """SciPy's newer distributions have both methods, and a mass of 0 if they are continuous."""
    if hasattr(distribution, "logpmf") and hasattr(distribution, "logpdf"):
        return bool(distribution.pmf(distribution.median()) > 0)
    return hasattr(distribution, "logpmf")


def _log_probabilities(given: Any, what: str) -> Floats:
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not (values >= 0).all() or abs(values.sum() - 1) > ROUNDING:
        raise SoftcountError(f"{what} must be numbers that are not negative and sum to 1.")
    return log(values / values.sum())


class TabularLikelihoods:
    """Each hypothesis's probability of each of a few outcomes."""

    def __init__(self, rows: Mapping[Hashable, Any]) -> None:
        tables = {}
        for name, row in rows.items():
            pairs = row.items() if isinstance(row, Mapping) else enumerate(np.atleast_1d(row))
            tables[name] = {as_label(outcome): probability for outcome, probability in pairs}
        self.outcomes = list(dict.fromkeys(key for table in tables.values() for key in table))
        self.index = Index(self.outcomes)
        logs = [
            _log_probabilities(
                [table.get(outcome, 0) for outcome in self.outcomes],
                f"The probabilities under {name!r}",
            )
            for name, table in tables.items()
        ]
        self.logs: Floats = np.transpose(logs)

    def log_likelihoods(self, observations: Sequence[Any]) -> Floats:
        places = {label: self.index.find(as_label(label)) for label in dict.fromkeys(observations)}
        for label, place in places.items():
            if place < 0:
                raise unknown("outcome", label, self.outcomes)
        return self.logs[[places[label] for label in observations]]


class DistributionLikelihoods:
    """One SciPy distribution for each hypothesis."""

    outcomes: list[Label] | None = None

    def __init__(self, rows: Mapping[Hashable, Any]) -> None:
        given = list(rows.values())
        if not all(map(is_distribution, given)) or len(set(map(_is_discrete, given))) > 1:
            raise SoftcountError(
                "The likelihoods must be all tables, all discrete distributions or all continuous "
                "ones."
            )
        self.functions = [row.logpmf if _is_discrete(row) else row.logpdf for row in given]
        self.names = list(rows)

    def log_likelihoods(self, observations: Sequence[Any]) -> Floats:
        try:
            values = np.array(observations, np.float64)
            with np.errstate(all="ignore"):
                rows = [np.reshape(function(values), len(values)) for function in self.functions]
        except (TypeError, ValueError) as error:
            raise SoftcountError(
                f"These frozen distributions cannot score {listing(observations, 3)}. Give a list "
                "of numbers, or of vectors for multivariate ones."
            ) from error
        logs: Floats = np.transpose(rows)
        faults = np.argwhere(~(logs < np.inf))
        if len(faults):
            observation, hypothesis = faults[0]
            raise SoftcountError(
                f"{self.names[hypothesis]!r} has no finite density at "
                f"{observations[observation]!r}. Check its parameters and the observation."
            )
        return logs


@dataclass(frozen=True, eq=False)
class HypothesisModel:
    """Hypotheses about independent observations, with their prior."""

    names: tuple[Hashable, ...]
    likelihoods: TabularLikelihoods | DistributionLikelihoods
    log_prior: Floats

    @classmethod
    def of(cls, rows: Mapping[Hashable, Any], prior: Any) -> Self:
        """Check each hypothesis's table or distribution, and a prior by name or in their order."""
        if not rows:
            raise SoftcountError("likelihoods needs an entry for each of one or more hypotheses.")
        if prior is None:
            prior = [1 / len(rows)] * len(rows)
        elif isinstance(prior, Mapping):
            unmatched = sorted(set(prior) ^ set(rows), key=str)
            if unmatched:
                raise SoftcountError(f"prior and likelihoods differ in {listing(unmatched)}.")
            prior = [prior[name] for name in rows]
        log_prior = _log_probabilities(prior, "The prior")
        if len(log_prior) != len(rows):
            raise SoftcountError(
                f"The prior needs {counted(len(rows), 'number')}, one for each hypothesis."
            )
        if any(map(is_distribution, rows.values())):
            return cls(tuple(rows), DistributionLikelihoods(rows), log_prior)
        return cls(tuple(rows), TabularLikelihoods(rows), log_prior)

    def log_likelihoods(self, observations: Sequence[Any]) -> Floats:
        """(observations, hypotheses). A missing observation has probability 1 under them all."""
        logs = np.zeros((len(observations), len(self.names)))
        observed = [place for place, value in enumerate(observations) if not is_gap(value)]
        if observed:
            logs[observed] = self.likelihoods.log_likelihoods([observations[at] for at in observed])
        return logs

    def running_totals(
        self, before: Floats, observations: Sequence[Any], weights: Floats
    ) -> Floats:
        """(observations, hypotheses): the log-likelihoods `before`, and then each observation's."""
        logs = np.where(weights[:, None] > 0, self.log_likelihoods(observations), 0)
        totals = np.cumsum(np.vstack([before, logs * weights[:, None]]), axis=0)[1:]
        is_impossible = self.rules_out_all(totals)
        if is_impossible.any():
            place = int(is_impossible.argmax())
            raise SoftcountError(
                f"Every hypothesis is ruled out once observation {place + 1:,} (counting from 1), "
                f"{observations[place]!r}, is seen. Correct it, or add a hypothesis that allows "
                "the data."
            )
        return totals

    def rules_out_all(self, totals: Floats) -> Flags:
        return np.asarray((totals + self.log_prior == -np.inf).all(axis=-1))

    def log_posterior(self, totals: Floats) -> Floats:
        """Normalise prior × likelihood along the last axis, from its greatest to keep digits."""
        logs = totals + self.log_prior
        logs = logs - logs.max(axis=-1, keepdims=True)
        return np.asarray(logs - logsumexp(logs, axis=-1, keepdims=True))


def first_best(logs: Floats) -> int:
    """Find the first of the greatest, to within rounding."""
    return int(np.argmax(logs >= logs.max() - TIE * abs(logs.max())))
