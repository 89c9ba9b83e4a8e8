"""`softcount update`."""

import inspect
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from softcount.cli.data import Data
from softcount.cli.options import Json, ModelPath, Weights, check_model_output, check_output, option
from softcount.cli.saved import load_estimator
from softcount.cli.scaling import Memory, Scaling, Scheduler
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.estimators.base import Estimator
    from softcount.tables.reading import File


def update(
    model: ModelPath,
    data: Data,
    output: Annotated[
        Path | None, option("MODEL", "Save here, and leave MODEL as it is.", "--output", "-o")
    ] = None,
    target: Annotated[
        str | None, option("COL", "The labels' column, if its name is new.", "--target", "--labels")
    ] = None,
    weights: Weights = None,
    forget: Annotated[
        float, option("SHARE", "The share of their weight that earlier rows lose.")
    ] = 0.0,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Add more rows to a saved model, or merge into it another model, given as DATA."""
    check_output(output, data.path)
    check_model_output(output or model)
    from softcount.cli.printing import print_model

    estimator = load_estimator(model)
    settings = estimator.get_params(deep=False)
    if _is_model(data.path):
        if target or weights or forget or scheduler:
            raise SoftcountError(
                f"{data.path} is a model, and --target, --weights, --forget and --scheduler are "
                "for rows."
            )
        if Path(data.path).expanduser().samefile(model.expanduser()):
            raise SoftcountError("Merging a model with itself would count every row twice.")
        estimator.merge(load_estimator(data.path))
    else:
        source = data.file_for(estimator.__softcount_fit__())
        Scaling(memory=memory, scheduler=scheduler).prepare(estimator, source)
        if "progress" in settings:
            estimator.set_params(progress=True)
        arguments = _arguments(estimator, source, target, forget)
        estimator.partial_fit(source, sample_weight=weights, **arguments)
    estimator.set_params(**settings).save(output or model)
    print_model(estimator, as_json)


def _is_model(path: str) -> bool:
    """Tell a model file from rows, which may come as JSON too."""
    file = Path(path).expanduser()
    if not file.is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        return bool(re.search(rb'\{\s*"format":\s*"softcount"', stream.read(100)))


def _arguments(
    estimator: "Estimator[Any]", source: "File", target: str | None, forget: float
) -> dict[str, Any]:
    """Give `partial_fit` the labels or responses, and `forget`, under the names that it takes."""
    from softcount.tables.columns import renamed

    accepted = inspect.signature(estimator.partial_fit).parameters
    if "forget" not in accepted:
        if forget or target:
            raise SoftcountError("A density or an outlier detector takes no --forget or --target.")
        return {}
    fit = estimator.__softcount_fit__()
    if target is None and not fit.predicts_any_column:
        names = renamed(source.sources[0].header.names, source.expected)
        if fit.target in names or fit.task == "classification":
            target = fit.target
    return {"labels" if "labels" in accepted else "y": target, "forget": forget}
