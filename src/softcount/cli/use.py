"""The commands that apply a saved model to a table."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from softcount.cli.data import Data
from softcount.cli.options import Interval, Keep, ModelPath, Output, Seed, Weights
from softcount.cli.saved import SavedModel, open_model
from softcount.cli.scaling import Memory
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    import polars as pl

    from softcount import HMM
    from softcount.cli.sheets import Sheet
    from softcount.models.mixture.fit import NaiveBayesFit

Work = Callable[["Sheet", Any], "pl.DataFrame"]  # from the cells, and the same as a model's X


def _results(
    saved: SavedModel, data: Data, output: Path | None, stage: str, works: Sequence[Work]
) -> "pl.DataFrame | Iterator[pl.DataFrame]":
    """Give the rows that each work makes of the table: together, or if it is large in parts."""
    import polars as pl

    from softcount.cli.sheets import Sheet
    from softcount.learning.progress import progress_bar
    from softcount.tables.parts.methods import streamed
    from softcount.tables.parts.pieces import is_in_parts

    file = data.source_for(saved.fit)

    def in_parts() -> Iterator[pl.DataFrame]:
        done = 0
        with progress_bar(output is not None, stage) as report:
            for work in works:
                for frame in streamed(
                    file, partial(on_part, work), saved.fit.timeline, saved.fit.resources
                ):
                    yield frame
                    done += len(frame)
                    if report:
                        report("Rows done:", done, None)

    def on_part(work: Work, table: Any) -> pl.DataFrame:
        return work(Sheet(table.file, output), table)

    if is_in_parts(file, saved.fit.resources):
        return in_parts()
    with progress_bar(True, stage):
        sheet = Sheet(file, output)
        return pl.concat(work(sheet, file) for work in works)


def predict(
    model: ModelPath,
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

    saved = open_model(model, output, data.path, memory)
    if target is not None:
        if not saved.fit.predicts_any_column:
            raise SoftcountError(f"--target is for networks, and {model} holds another model.")
        saved.estimator.set_params(target=target)

    def work(sheet: "Sheet", X: Any) -> "pl.DataFrame":
        return sheet.beside(saved.fit.predictions(X), keep)

    emit(_results(saved, data, output, "Predicting", [work]), output)


@dataclass
class _Totals:
    """Sums over the parts of a table that have been scored."""

    n_rows: int = 0
    log_likelihood: float = 0.0
    correct_weight: float = 0.0
    labelled_weight: float = 0.0

    def add_hits(self, saved: SavedModel, sheet: "Sheet", X: Any, weights: str | None) -> None:
        """Count a classifier's hits, if the rows have their classes."""
        fit, names = cast("NaiveBayesFit", saved.fit), sheet.file.names
        if fit.state_name not in names or not sheet.values[:, names.index(fit.state_name)].count():
            return
        row_weights = sheet.values[:, names.index(weights)] if weights else None
        hits = fit.hits(X, labels=fit.state_name, sample_weight=row_weights)
        self.correct_weight += hits.correct_weight
        self.labelled_weight += hits.observed_weight

    def as_json(self) -> str:
        total = self.log_likelihood if math.isfinite(self.log_likelihood) else None
        facts: dict[str, float | None] = {"n_rows": self.n_rows, "log_likelihood": total}
        if self.labelled_weight:
            facts["accuracy"] = self.correct_weight / self.labelled_weight
        return json.dumps(facts, indent=2)

    def __str__(self) -> str:
        text = f"Log-likelihood {self.log_likelihood:,.3f}"
        if self.labelled_weight:
            text += f", accuracy {self.correct_weight / self.labelled_weight:.2%}"
        return f"{text}."


def score(
    model: ModelPath,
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
    from softcount.tables.inputs import Inputs

    saved, totals = open_model(model, output, data.path, memory), _Totals()
    writes_rows = output is not None or not as_json

    def work(sheet: "Sheet", X: Any) -> pl.DataFrame:
        scores, inputs = saved.estimator.score_samples(X), Inputs.of(X, None, weights)
        weighted_scores = inputs.weights * scores[inputs.table.source_rows(slice(None))]
        totals.n_rows += len(scores)
        totals.log_likelihood += float(weighted_scores.sum())
        if saved.fit.task == "classification":
            totals.add_hits(saved, sheet, X, weights)
        results = {"log_probability": scores}
        return sheet.beside(results, keep) if writes_rows else pl.DataFrame(results)

    rows = _results(saved, data, output, "Scoring", [work])
    if writes_rows:
        emit(rows, output)
    else:
        for _ in rows:  # parts are scored as they are asked for
            pass
    if as_json:
        print(totals.as_json())
    else:
        print(totals, file=sys.stderr)


def unusual(
    model: ModelPath,
    data: Data,
    rows: Annotated[
        int, typer.Option("--rows", "-n", min=1, metavar="N", help="How many rows.")
    ] = 10,
    output: Output = None,
    keep: Keep = None,
) -> None:
    """List the least likely rows, each with its most surprising cell."""
    from softcount.cli.sheets import Sheet, add_columns, emit
    from softcount.learning.progress import progress_bar

    saved = open_model(model, output, data.path)
    with progress_bar(True, "Scoring"):
        sheet = Sheet(data.source_for(saved.fit), output)
        results = saved.estimator.unusual(sheet.file, rows, cells=1).to_dict()
    positions = results.pop("row")
    table = sheet.beside({}, keep)[positions]
    emit(add_columns(table, {"row_number": positions + 1, **results}), output)


def impute(
    model: ModelPath,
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

    saved, random = open_model(model, output, data.path, memory), np.random.default_rng(seed)

    def work(number: int, sheet: "Sheet", X: Any) -> "pl.DataFrame":
        imputed = saved.estimator.impute(X, draw or bool(draws), random_state=random)
        table = sheet.filled(cast("pl.DataFrame", imputed))
        return add_columns(table, {"imputation": np.full(len(table), number)}) if draws else table

    works = [partial(work, number) for number in range(1, (draws or 1) + 1)]
    emit(_results(saved, data, output, "Imputing", works), output)


def forecast(
    model: ModelPath,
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

    saved = open_model(model, output, data.path)
    if saved.fit.timeline is None:
        raise SoftcountError(f"Only an HMM forecasts, and {model} holds another model.")
    with progress_bar(True, "Forecasting"):
        source = data.source_for(saved.fit)
        table = cast("HMM", saved.estimator).forecast(source, steps, interval=interval)
    emit(cast("pl.DataFrame", table), output)


COMMANDS = predict, score, unusual, impute, forecast
