"""The commands that judge a saved model on a table."""

import json
from pathlib import Path
from typing import Annotated

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.options import (
    Interval,
    Json,
    ModelPath,
    Test,
    Truth,
    Weights,
    check_output,
    command_of,
)
from softcount.cli.saved import load_estimator
from softcount.errors import SoftcountError


def evaluate(
    model: ModelPath,
    data: Data,
    target: Truth = None,
    weights: Weights = None,
    interval: Interval = 0.95,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the metrics as a table, or all as .json."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Judge a model on held-out rows: accuracy, errors or log-likelihood."""
    check_output(output, model, data.path)
    import polars as pl

    from softcount.cli.sheets import emit
    from softcount.files import replacing

    evaluation = softcount.evaluate(
        load_estimator(model), data.source(), target, sample_weight=weights, interval=interval
    )
    if target is not None and evaluation.task == "likelihood":
        raise SoftcountError(f"{model} predicts no column, so leave out --target.")
    facts = json.dumps(evaluation.facts(), indent=2, default=str)
    if output and output.suffix == ".json":
        with replacing(output) as stream:
            stream.write(f"{facts}\n".encode())
    elif output:
        emit(pl.DataFrame([{"n_rows": evaluation.n_rows, **evaluation.metrics}]), output)
    print(facts if as_json else evaluation)


def report(
    *,
    context: typer.Context,
    model: ModelPath,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PAGE.html", help="Write the page here.")
    ],
    target: Truth = None,
    weights: Weights = None,
    test: Test = None,
    bootstrap: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Refits for intervals; 99 if the table is small."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Write a model's findings, estimates and diagnostics as one HTML page."""
    from softcount.report.page import write_report

    check_output(output, model, data.path, test)
    write_report(
        load_estimator(model).__softcount_view__(),
        output,
        data.source(),
        {"y": target, "sample_weight": weights},
        data.other_source(test),
        title,
        bootstrap,
        command_of(context),
    )


COMMANDS = evaluate, report
