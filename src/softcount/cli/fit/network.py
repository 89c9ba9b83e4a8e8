"""`softcount fit network`."""

import re
from typing import Annotated, Any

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


def network(
    *,
    data: Data,
    structure: Annotated[
        str | None,
        typer.Option(metavar="ARCS|FILE", help='As "a -> b, c; b -> d", or a file that has them.'),
    ] = None,
    hidden: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=K|A,B", help="A node without a column. Repeat for more."),
    ] = None,
    states: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=A,B", help="All a node's levels, which the data may lack."),
    ] = None,
    tied: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Nodes that share one table.")
    ] = None,
    search: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD", help="hill-climb (the default without --structure), chow-liu or tan."
        ),
    ] = None,
    criterion: Annotated[
        str, typer.Option(metavar="bic|bdeu", help="What the search maximises.")
    ] = "bic",
    required: Annotated[
        str | None, typer.Option(metavar="ARCS", help="Arcs that the search must keep.")
    ] = None,
    forbidden: Annotated[
        str | None, typer.Option(metavar="ARCS", help="Arcs that the search must not add.")
    ] = None,
    max_parents: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most parents that a search gives.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NODE", help="The node to predict, and the class of tan.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="COL", help="Known states of the hidden node, with gaps.")
    ] = None,
    expert: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A network to use as the prior.")
    ] = None,
    sample_size: Annotated[
        float | None,
        typer.Option(metavar="N", help="The prior's worth in rows: the expert's, or else BDeu's."),
    ] = None,
    common: CommonOptions,
    em: EMFlags,
) -> None:
    """Learn a Bayesian network's tables, and if need be its arcs."""
    prior: softcount.BDeu | softcount.Expert | None = None
    if sample_size is not None:
        prior = softcount.BDeu(sample_size)
    if expert:
        prior = softcount.Expert(
            softcount.load(expert), 1.0 if sample_size is None else sample_size
        )
    hidden_nodes = {
        node: int(text) if text.isdecimal() else _levels(text)
        for node, text in pairs(hidden, "--hidden", "NODE=K or NODE=A,B").items()
    }
    levels = {node: _levels(text) for node, text in pairs(states, "--states", "NODE=A,B").items()}
    model = softcount.BayesNet(
        structure,
        hidden=hidden_nodes or None,
        states=levels or None,
        tied=[_listed(group) for group in tied or ()] or None,
        required=required,
        forbidden=forbidden,
        max_parents=max_parents,
        target=target,
        prior=prior,
    )
    model.set_params(search=search or (None if structure else "hill-climb"), criterion=criterion)
    fit_by_em(model, data, labels, common, em)


def _levels(text: str) -> list[Any]:
    """Parse levels. Whole numbers stay numbers, as they are in a column of them."""
    items = _listed(text)
    is_numeric = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", item) for item in items)
    return list(map(int, items)) if is_numeric else items


def _listed(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",")]
    if len(items) < 2 or not all(items):
        raise SoftcountError(f"Give two or more names with commas between them, not {text!r}.")
    return items
