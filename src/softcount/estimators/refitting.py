"""A fitted estimator and the user's table, as the analysis layer needs them."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from softcount.analysis.dataset import without
from softcount.analysis.folds import kept_notices
from softcount.analysis.refits import ChainSample, NetworkSample, RowSample, Sample
from softcount.analysis.residuals import forecasts
from softcount.errors import SoftcountError, listing
from softcount.estimators import memory
from softcount.estimators.inputs import account
from softcount.estimators.sequence_inputs import SequenceInputs
from softcount.families.entries import Entry, keyed
from softcount.families.roles import Roles
from softcount.models.fit import StateFit
from softcount.models.hmm.pieces import Sequences
from softcount.models.network.labelled import NetworkFit
from softcount.tables.encoding import Rows
from softcount.tables.schema import match
from softcount.tables.table import Table


def encoded(
    model: Any, X: Any, sample_weight: Any = None, labels: Any = None, lengths: Any = None
) -> Rows | Sequences:
    """As a fit sees them: with their labels, and with no weight on rows that show nothing."""
    fitted = model._fitted
    with model._threads() as threads:
        if isinstance(fitted, NetworkFit):
            return fitted.training_rows(X, labels=labels, sample_weight=sample_weight)
        inputs = model._read(X, labels, sample_weight, lengths=lengths)
        table = match(inputs.table, fitted.columns, fitted.named, type(model).__name__)
        rows = model._rows(replace(inputs, table=table), threads)
        if rows.labels is not None and rows.labels.max() < 0:
            rows = replace(rows, labels=None)
        rows, _ = account(fitted.model.groups, rows, threads)
    return inputs.sequences(rows) if isinstance(inputs, SequenceInputs) else rows


def sample_of(
    model: Any, X: Any, sample_weight: Any = None, labels: Any = None, lengths: Any = None
) -> Sample:
    """The rows that the model was fitted to, and the model with its prior, which a file lacks."""
    fitted, record, table = model._fitted, model._record, Table(X)
    if not isinstance(fitted, StateFit | NetworkFit):
        raise SoftcountError("A bootstrap is for mixtures, naive Bayes, HMMs and networks.")
    if lengths is not None and not hasattr(model, "_timeline"):
        raise SoftcountError("lengths is for models of sequences.")
    if labels is None and getattr(fitted, "target", None) in table.places:
        labels = model._fitted.target
    roles = labels, sample_weight, *map(model.get_params().get, ("sequence", "time"))
    needed = {*model.columns_, *(own for own in roles if isinstance(own, str))}
    is_named = fitted.named and table.library is not None
    X = without(table, [name for name in table.places if is_named and name not in needed])
    with kept_notices():
        rows = encoded(model, X, sample_weight, labels, lengths)
        if isinstance(fitted, NetworkFit):
            primed = _primed_network(model, X, sample_weight, labels)
        else:
            primed = clone(model).set_params(max_iter=0, progress=False)
            order = {} if lengths is None else {"lengths": lengths}
            primed.fit(X, sample_weight=sample_weight, labels=labels, start=model, **order)
    again = primed._record
    is_alike = math.isclose(again.log_likelihood, record.log_likelihood, rel_tol=1e-7, abs_tol=1e-6)
    if not math.isclose(again.weight, record.weight) or not (is_alike or model.estimate == "bayes"):
        raise SoftcountError(
            "This needs the rows that the model was fitted to in one piece, with the same weights, "
            f"labels and sequences. These have weight {again.weight:,.6g} and log-likelihood "
            f"{again.log_likelihood:,.3f}, not {record.weight:,.6g} and "
            f"{record.log_likelihood:,.3f}."
        )
    if isinstance(rows, Sequences):
        return ChainSample(primed._fitted.model, rows)
    if isinstance(fitted, NetworkFit):
        return NetworkSample(primed._fitted.model, rows, memory.limit(model.memory))
    return RowSample(primed._fitted.model, rows)


def _primed_network(model: Any, X: Any, sample_weight: Any, labels: Any) -> Any:
    """A fit of no steps on the present graph, even if a search found it."""
    primed = copy.copy(model)
    primed._state = model.__softcount_primed__(X, sample_weight, labels, None)
    return primed


def predictors_of(model: Any) -> set[str]:
    """The columns that are only conditioned on."""
    return set(Roles.of(model._fitted.columns).conditioned)


def require_generative(model: Any, what: str) -> None:
    if predictors := predictors_of(model):
        raise SoftcountError(
            f"{what} needs a model of every column, and this one takes "
            f"{listing(sorted(predictors))} as given. Compare such models by BIC or held-out rows."
        )


def beginning_at(model: Any, X: Any, **order: Any) -> Callable[[int], Any]:
    """For a row of X, the HMM whose first step has that row's forecast."""
    fitted = model._fitted
    with model._threads() as threads:
        sequences, places = model._sequences(X, order.get("lengths"), threads)
        ahead = places.restored(forecasts(fitted.model, sequences, threads))

    def model_at(row: int) -> Any:
        initial = keyed([Entry("initial", None, None, ahead[row, :, None])])
        chain = replace(fitted.model.chain, held={}).with_entries(initial)
        begun = replace(fitted.model, families=(chain, *fitted.model.families[1:]))
        result = copy.copy(model)
        result._state = replace(fitted, model=begun)
        return result

    return model_at
