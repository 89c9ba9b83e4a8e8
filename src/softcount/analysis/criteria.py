"""What a fit says for itself: information criteria, and how sharply its states divide the rows."""

import math
from typing import Any, NamedTuple

from softcount.analysis.dataset import Dataset
from softcount.analysis.identification import n_identified
from softcount.analysis.protocols import Learner, Refittable
from softcount.models.fit import Fit, ProductFit, fit_of
from softcount.models.states.fit import StateFit

NOT_CONVERGED = "not converged"
COLLAPSED = "collapsed"
EMPTY_STATE = "empty state"
NOT_IDENTIFIED = "not identified"


class Assessment(NamedTuple):
    criteria: dict[str, Any]  # by column of the table of candidates
    troubles: list[str]


def assess(learner: Learner, data: Dataset) -> Assessment:
    """Gather the criteria that a fitted estimator has on its training rows, and what went wrong."""
    if isinstance(learner, Refittable):
        fit = fit_of(learner)
        if fit.record is not None:
            return Assessment(_criteria(fit, data), _troubles(fit, data))
    return _by_convention(learner, data)


def _criteria(fit: Fit, data: Dataset) -> dict[str, Any]:
    assert fit.record
    criteria: dict[str, Any] = {
        "log_likelihood": fit.record.log_likelihood,
        "n_parameters": fit.n_parameters,
        "aic": fit.aic(),
        "bic": fit.bic(),
    }
    if isinstance(fit, StateFit) and data.task == "likelihood":
        criteria |= _criteria_of_hidden_states(fit, data)
    if fit.log_evidence is not None:
        criteria["log_evidence"] = float(fit.log_evidence)
    return criteria


def _criteria_of_hidden_states(fit: StateFit, data: Dataset) -> dict[str, Any]:
    record = fit.record
    assert record
    rows = fit.training_rows(
        data.X, labels=data.labels, sample_weight=data.weights, lengths=data.lengths
    )
    entropy = fit.posterior_entropy(rows)
    most_entropy = record.weight * math.log(len(fit.states))
    adjusted_penalty = fit.n_parameters * math.log((record.weight + 2) / 24)
    return {
        "adjusted_bic": adjusted_penalty - 2 * record.log_likelihood,
        "caic": fit.bic() + fit.n_parameters,
        "icl": fit.bic() + 2 * entropy,
        "entropy": 1 - entropy / most_entropy if most_entropy else None,
        "smallest_class": float(fit.mixing_weights.min()),
        "starts_at_best": record.starts_at_best,
    }


def _troubles(fit: Fit, data: Dataset) -> list[str]:
    assert fit.record
    is_unidentified = (
        isinstance(fit, ProductFit)
        and data.task == "likelihood"
        and n_identified(fit, has_labels=data.labels is not None) < fit.n_parameters
    )
    applies = {
        NOT_CONVERGED: not fit.record.converged,
        COLLAPSED: bool(fit.record.collapsed),
        EMPTY_STATE: bool(fit.record.emptied),
        NOT_IDENTIFIED: is_unidentified,
    }
    return [trouble for trouble in applies if applies[trouble]]


def _by_convention(estimator: Any, data: Dataset) -> Assessment:
    """Ask an estimator that keeps no record for whichever of the usual attributes it has."""
    criteria = {
        name: getattr(estimator, f"{name}_")
        for name in ("log_likelihood", "n_parameters")
        if hasattr(estimator, f"{name}_")
    }
    rows = [data.X] if data.y is None else [data.X, data.y]
    for name in "aic", "bic":
        if hasattr(estimator, name):
            criterion = getattr(estimator, name)(*rows, **data.keywords("sample_weight"))
            criteria[name] = float(criterion)
    if hasattr(estimator, "log_evidence_"):
        criteria["log_evidence"] = float(estimator.log_evidence_)
    return Assessment(criteria, [] if getattr(estimator, "converged_", True) else [NOT_CONVERGED])
