"""The options that the `fit` commands share, and how they are parsed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from softcount.cli.options import Json, Seed, Test, Weights, pairs
from softcount.cli.scaling import Scaling
from softcount.errors import SoftcountError

Grid = dict[str, Sequence[Any]]

StateCounts = Annotated[
    str,
    typer.Option(
        "-k",
        metavar="K",
        help="The number of groups or states, or several to choose among, as 1:8 or 2,4,8.",
    ),
]
Covariance = Annotated[
    str,
    typer.Option(metavar="TYPE", help="full, diag, tied or spherical, or several as full,tied."),
]
KnownStates = Annotated[
    str | None,
    typer.Option(
        "--labels", "--target", metavar="COL", help="A column of known states, with gaps."
    ),
]
Regress = Annotated[
    list[str] | None,
    typer.Option(
        metavar="Y=X1,X2", help="Regress a column on others, in each state. Repeat for more."
    ),
]
Covariates = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL", help="A column that the groups' shares depend on. Repeat for more."
    ),
]


@dataclass(frozen=True)
class CommonOptions(Scaling):
    """The options of every model."""

    context: typer.Context
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None
    kind: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=KIND"),  # its help is written when it is shown
    ] = None
    weights: Weights = None
    seed: Seed = 0
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Threads; all cores by default.")
    ] = None
    as_json: Json = False
    test: Test = None
    bootstrap: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Give standard errors, from N refits.")
    ] = None
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Write the findings as one HTML page.")
    ] = None


@dataclass(frozen=True)
class EMFlags:
    """The options of the models that EM fits."""

    estimate: Annotated[
        str,
        typer.Option(
            metavar="ml|map|bayes",
            help="Maximum likelihood, with a weak prior, or averaging over the posterior.",
        ),
    ] = "map"
    smoothing: Annotated[
        float | None, typer.Option(metavar="K", help="Laplace's k for categories and words.")
    ] = None
    start: Annotated[Path | None, typer.Option(metavar="MODEL", help="Begin EM at this model.")] = (
        None
    )
    fixed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Hold a column, or a part such as means, as it is in --start."
        ),
    ] = None
    starts: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many starts to try.")
    ] = None
    max_iter: Annotated[int, typer.Option(min=0, metavar="N", help="The most EM steps.")] = 1000
    tol: Annotated[
        float, typer.Option(min=0, metavar="GAIN", help="Stop below this gain per row.")
    ] = 1e-10


@dataclass(frozen=True)
class SelectionOptions:
    """The options of the commands that can choose among several candidates."""

    criterion: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Choose by bic (the default), aic, adjusted_bic, caic, icl, evidence or cv.",
        ),
    ] = None
    folds: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Choose by cross-validation in N folds.")
    ] = None
    validation: Annotated[
        str | None, typer.Option(metavar="FILE", help="Choose by the score of these rows.")
    ] = None
    ratio_test: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Test each K against the one before, on N simulated tables."
        ),
    ] = 0


def counts(text: str, flag: str = "-k") -> Sequence[int]:
    """Parse 3, or 1:8 with both ends, or 2,4,8."""
    text = text.replace(" ", "")
    if re.fullmatch(r"\d{1,9}(:\d{1,9}|(,\d{1,9})*)", text):
        listed = [int(item) for item in re.split("[:,]", text)]
        values = range(listed[0], listed[1] + 1) if ":" in text else listed
        if values and min(listed) > 0:
            return values
    raise SoftcountError(f"{flag} takes whole numbers from 1, as 3, 1:8 or 2,4,8, not {text!r}.")


def numbers(text: str, flag: str) -> list[float]:
    """Parse 0.1, or 0.1,1,10."""
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise SoftcountError(f"{flag} takes numbers, as 0.1 or 0.1,1,10, not {text!r}.") from None


def state_grid(argument: str, n_states: str, covariance: str) -> Grid:
    """Parse -k and --covariance, for a model whose `argument` counts its hidden states."""
    covariances = [name.strip() for name in covariance.split(",")]
    return {argument: counts(n_states), "covariance": covariances}


def regressions(items: list[str] | None) -> dict[str, list[str]] | None:
    """Parse the --regress options into the argument `regress`."""
    result = {}
    for response, listed in pairs(items, "--regress", "Y=X1,X2").items():
        predictors = [name.strip() for name in listed.split(",")]
        if not response.strip() or not all(predictors):
            raise SoftcountError(f"--regress takes Y=X1,X2, not {f'{response}={listed}'!r}.")
        result[response.strip()] = predictors
    return result or None
