"""The commands that apply a saved model to a table."""

import json
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.options import Interval, Keep, Model, Output, Seed, Weights
from softcount.cli.saved import loaded
from softcount.cli.scaling import Memory
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    import polars as pl

    from softcount.cli.sheets import Sheet

Work = Callable[["Sheet", Any], "pl.DataFrame"]  # from the cells, and the same as a model's X


def _results(
    estimator: Any, data: Data, output: Path | None, stage: str, works: Sequence[Work]
) -> "pl.DataFrame | Iterator[pl.DataFrame]":
    """The rows that each work makes of the table: together, or for a large one part by part."""
    import polars as pl

    from softcount.cli.sheets import Sheet
    from softcount.estimators.by_parts import streamed
    from softcount.estimators.pieces import is_apart
    from softcount.learning.progress import progress_bar

    def in_parts() -> Iterator[pl.DataFrame]:
        done = 0
        with progress_bar(output is not None, stage) as report:
            for work in works:
                for frame in streamed(estimator, file, partial(on_part, work)):
                    yield frame
                    done += len(frame)
                    if report:
                        report("Rows done:", done, None)

    def on_part(work: Work, table: Any) -> pl.DataFrame:
        return work(Sheet(table.file, output), table)

    if is_apart(estimator, file := data.source_for(estimator)):
        return in_parts()
    with progress_bar(True, stage):
        sheet = Sheet(file, output)
        return pl.concat(work(sheet, file) for work in works)


def predict(
    model: Model,
    data: Data,
    output: Output = None,
    keep: Keep = None,
    target: Annotated[
        str | None, typer.Option(metavar="NODE", help="In a network, the node to predict.")
    ] = None,
    memory: Memory = None,
) -> None:
    """Add each row's likeliest class, group or state, with probabilities."""
    from softcount.cli.sheets import emit

    estimator = loaded(model, output, data.path, memory=memory)
    if target is not None and "target" not in estimator.get_params():
        raise SoftcountError(f"--target is for networks, and {model} holds another model.")
    if target is not None:
        estimator.set_params(target=target)

    def work(sheet: "Sheet", X: Any) -> "pl.DataFrame":
        return sheet.beside(estimator._predictions(X), keep)

    emit(_results(estimator, data, output, "Predicting", [work]), output)


def score(
    model: Model,
    data: Data,
    output: Output = None,
    keep: Keep = None,
    weights: Weights = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the totals as JSON, not the rows.")
    ] = False,
    memory: Memory = None,
) -> None:
    """Add each row's log probability."""
    import polars as pl

    from softcount.cli.sheets import emit
    from softcount.estimators.inputs import Inputs

    estimator, sums = loaded(model, output, data.path, memory=memory), defaultdict[str, float](int)
    target = isinstance(estimator, softcount.NaiveBayes) and estimator._fitted.state_name
    has_rows = output or not as_json

    def work(sheet: "Sheet", X: Any) -> pl.DataFrame:
        scores, weighted = estimator.score_samples(X), Inputs.of(X, None, weights)
        sums["n_rows"] += len(scores)
        sums["total"] += (weighted.weights * scores[weighted.table.source_rows(slice(None))]).sum()
        if target in (names := sheet.file.names) and sheet.values[:, names.index(target)].count():
            own = sheet.values[:, names.index(weights)] if weights else None
            hits, labelled = estimator._hits(X, target, own)
            sums["hits"], sums["labelled"] = sums["hits"] + hits, sums["labelled"] + labelled
        results = {"log_probability": scores}
        return sheet.beside(results, keep) if has_rows else pl.DataFrame(results)

    rows = _results(estimator, data, output, "Scoring", [work])
    if has_rows:
        emit(rows, output)
    else:
        deque(rows, maxlen=0)
    totals = {"n_rows": sums["n_rows"], "log_likelihood": (total := float(sums["total"]))}
    totals |= {"accuracy": sums["hits"] / sums["labelled"]} if sums["labelled"] else {}
    if as_json:
        print(
            json.dumps(
                {name: x if math.isfinite(x) else None for name, x in totals.items()}, indent=2
            )
        )
    else:
        accuracy = f", accuracy {totals['accuracy']:.2%}" if "accuracy" in totals else ""
        print(f"Log-likelihood {total:,.3f}{accuracy}.", file=sys.stderr)


def unusual(
    model: Model,
    data: Data,
    rows: Annotated[
        int, typer.Option("--rows", "-n", min=1, metavar="N", help="How many rows.")
    ] = 10,
    output: Output = None,
    keep: Keep = None,
) -> None:
    """List the least likely rows, each with its most surprising cell."""
    from softcount.cli.sheets import add_columns, emit
    from softcount.learning.progress import progress_bar

    estimator = loaded(model, output, data.path)
    with progress_bar(True, "Scoring"):
        sheet = data.opened(output, estimator)
        found = estimator.unusual(sheet.file, rows, cells=1).to_dict()
    places = found.pop("row")
    emit(add_columns(sheet.beside({}, keep)[places], {"row_number": places + 1, **found}), output)


def impute(
    model: Model,
    data: Data,
    output: Output = None,
    draw: Annotated[
        bool, typer.Option("--draw", help="Fill with a random draw, not the best value.")
    ] = False,
    draws: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="M", help="Stack M drawn copies, numbered in a column 'imputation'."
        ),
    ] = None,
    seed: Seed = 0,
    memory: Memory = None,
) -> None:
    """Fill the empty cells."""
    import numpy as np

    from softcount.cli.sheets import add_columns, emit

    estimator, random = loaded(model, output, data.path, memory=memory), np.random.default_rng(seed)

    def work(number: int, sheet: "Sheet", X: Any) -> "pl.DataFrame":
        table = sheet.filled(estimator.impute(X, draw or bool(draws), random_state=random))
        return add_columns(table, {"imputation": np.full(len(table), number)}) if draws else table

    works = [partial(work, number) for number in range(1, (draws or 1) + 1)]
    emit(_results(estimator, data, output, "Imputing", works), output)


def forecast(
    model: Model,
    data: Data,
    steps: Annotated[
        int, typer.Option("--steps", "-n", min=1, metavar="N", help="How far ahead.")
    ] = 1,
    interval: Interval = 0.95,
    output: Output = None,
) -> None:
    """Forecast the states and columns that follow each sequence, under an HMM."""
    from softcount.cli.sheets import emit
    from softcount.learning.progress import progress_bar

    if not hasattr(estimator := loaded(model, output, data.path), "forecast"):
        raise SoftcountError(f"Only an HMM forecasts, and {model} holds another model.")
    with progress_bar(True, "Forecasting"):
        table = estimator.forecast(data.source_for(estimator), steps, interval=interval)
    emit(table, output)


COMMANDS = predict, score, unusual, impute, forecast
