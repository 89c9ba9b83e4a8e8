"""The part of a model file that is particular to models with one state per row."""

from collections.abc import Callable, Sequence
from typing import Any

from softcount.families.roles import Roles
from softcount.formats import envelope
from softcount.formats.document import StatesDocument
from softcount.formats.numbers import numbers_in, numbers_out
from softcount.formats.values import plain
from softcount.models.fit import MixtureFit, StateFit
from softcount.models.mixture import MixtureModel
from softcount.models.states import StateModel
from softcount.tables.columns import Column


def body(fitted: StateFit) -> dict[str, Any]:
    return {
        "covariance": fitted.covariance,
        "target": fitted.target,
        "states": plain(fitted.states),
        **numbers_out(fitted),
    }


def read(text: str) -> MixtureFit:
    return MixtureFit(**fields_in(StatesDocument.model_validate_json(text), MixtureModel.blank))


def fields_in(
    document: StatesDocument, blank: Callable[[Sequence[Column], int, str], StateModel]
) -> dict[str, Any]:
    """The fields of a `StateFit`, whose model has the layout that `blank` gives."""
    columns, states = envelope.columns_in(document), envelope.labels_in(document.states, "states")
    layout = blank(columns, len(states), document.covariance)
    roles = Roles.of(columns)
    envelope.require(not roles.covariates or document.model == "Mixture", "It has covariates.")
    envelope.require(not roles.regress or document.model != "NaiveBayes", "It has predictors.")
    model, statistics, record = numbers_in(document, layout, len(states))
    return {
        "model": model, "columns": columns, "named": document.named, "library": document.library,
        "statistics": statistics, "record": record, "covariance": document.covariance,
        "states": states, "target": document.target,
    }  # fmt: skip
