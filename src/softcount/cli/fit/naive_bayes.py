"""`softcount fit naive-bayes`."""

from typing import Annotated

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import (
    CommonOptions,
    EMFlags,
)
from softcount.cli.fit.steps import fit_by_em
from softcount.cli.options import pairs
from softcount.errors import SoftcountError


def naive_bayes(
    *,
    data: Data,
    target: Annotated[
        str,
        typer.Option(
            "--target", "--labels", metavar="COL", help="The column to predict. It may have gaps."
        ),
    ],
    binarize: Annotated[
        float | None,
        typer.Option(metavar="LIMIT", help="Numbers are on above this and off otherwise."),
    ] = None,
    class_prior: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=SHARE", help="A class's share. Repeat for each class."),
    ] = None,
    common: CommonOptions,
    em: EMFlags,
) -> None:
    """Learn to predict one column from the others."""
    given = pairs(class_prior, "--class-prior", "CLASS=SHARE", last=True)
    try:
        weights = {label: float(text) for label, text in given.items()}
    except ValueError as error:
        raise SoftcountError("--class-prior takes CLASS=SHARE, as in spam=0.2.") from error
    model = softcount.NaiveBayes(binarize=binarize, class_prior=weights or None)
    fit_by_em(model, data, target, common, em)
