"""`softcount fit regression`."""

from typing import Annotated

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import (
    CommonOptions,
    Grid,
    SelectionOptions,
    counts,
    numbers,
)
from softcount.cli.fit.steps import fit


def regression(
    *,
    data: Data,
    target: Annotated[
        str, typer.Option(metavar="COL", help="The numbers to predict. They may have gaps.")
    ],
    degree: Annotated[
        str,
        typer.Option(
            metavar="N",
            help="The highest power of each real predictor, or several to choose among, as 1:8.",
        ),
    ] = "1",
    penalty: Annotated[
        str,
        typer.Option(
            metavar="LAMBDA", help="Ridge: minimise MSE + LAMBDA * w'w. Or several, as 0,0.1,1."
        ),
    ] = "0",
    intercept: Annotated[bool, typer.Option(help="Whether there is an intercept.")] = True,
    estimate: Annotated[
        str,
        typer.Option(
            metavar="ml|map|bayes",
            help="Maximum likelihood, with a weak prior, or with the whole posterior.",
        ),
    ] = "ml",
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="exact, or gradient descent: gd, minibatch or sgd.")
    ] = "exact",
    batch_size: Annotated[int, typer.Option(metavar="N", help="The rows in a mini-batch.")] = 256,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="STEP", help="A constant step; adapted by default.")
    ] = None,
    max_iter: Annotated[
        int | None, typer.Option(metavar="N", help="The most epochs, or EM steps.")
    ] = None,
    tol: Annotated[
        float | None, typer.Option(metavar="GAIN", help="Stop when less than this is left to gain.")
    ] = None,
    common: CommonOptions,
    selecting: SelectionOptions,
) -> None:
    """Learn to predict a column of numbers from the others."""
    model = softcount.LinearGaussian(
        fit_intercept=intercept,
        batch_size=batch_size,
        learning_rate=learning_rate,
        max_iter=max_iter,
        tol=tol,
    )
    model.set_params(estimate=estimate, solver=solver)
    grid: Grid = {"degree": counts(degree, "--degree"), "penalty": numbers(penalty, "--penalty")}
    fit(model, data, common, grid, selecting, y=target)
