"""The model that a command works with: opening its file, and printing it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import softcount
from softcount.cli.options import check_output
from softcount.cli.scaling import set_memory

if TYPE_CHECKING:
    from softcount.analysis.uncertainty import Uncertainty
    from softcount.estimators.base import Estimator
    from softcount.models.fit import Fit
    from softcount.report.results import Evaluation, Selection

MOST_PARAMETERS = 500  # lines of their table, in text


@dataclass(frozen=True)
class SavedModel:
    """An estimator that gives Polars tables, whatever it was fitted on."""

    estimator: "Estimator[Any]"

    @property
    def fit(self) -> "Fit":
        fit: Fit = self.estimator.__softcount_fit__()
        return fit


def open_model(
    path: Path, output: Path | None = None, data: str | None = None, memory: str | None = None
) -> SavedModel:
    """Open a model file, after checking the `output` to which a table will go."""
    check_output(output, path, data)
    from softcount.tables.writing import check_format

    if output:
        check_format(output)
    model = SavedModel(load_estimator(path))
    set_memory(model.estimator, memory)
    model.estimator.__softcount_chosen__(replace(model.fit, library=None), None)
    return model


def load_estimator(path: Path | str) -> "Estimator[Any]":
    """Load a model of a table, which is all that the commands work with."""
    from softcount.estimators.base import Estimator

    model = softcount.load(path)
    if not isinstance(model, Estimator):
        raise softcount.SoftcountError(
            f"{path} holds {type(model).__name__}, which no command takes. Open it in Python."
        )
    return model


def print_model(
    estimator: "Estimator[Any]",
    as_json: bool,
    selection: "Selection[Any] | None" = None,
    uncertainty: "Uncertainty | None" = None,
    test: "Evaluation | None" = None,
) -> None:
    """Print a model, with any selection that led to it, its bootstrap and its held-out test."""
    from softcount.analysis.printing import json_ready, text_of

    if as_json:
        facts = estimator.__softcount_fit__().facts()
        if selection is not None:
            facts["selection"] = selection.facts()
        if test is not None:
            facts["test"] = test.facts()
        if uncertainty is not None:
            facts["parameters"] = json_ready(estimator.parameters())
        print(json.dumps(facts, indent=2, default=str))
        return
    errors = None if uncertainty is None else text_of(estimator.parameters(), MOST_PARAMETERS)
    parts = selection, estimator.summary(), uncertainty, errors, test
    print("\n\n".join(str(part) for part in parts if part is not None))
