"""The commands that need a saved model and no table."""

import inspect
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import softcount
from softcount.cli.fit.common import print_model
from softcount.cli.options import Json, Model, Output, Seed, check_output, pairs
from softcount.cli.saved import loaded
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.families.distribution import Distribution

MOST_IN_ORDER = 10  # levels of an answer; more are listed with the likeliest first
FORMATS = ".bif, .xmlbif, .net, .xdsl, .dot or .json"
Given = Annotated[
    list[str] | None, typer.Option(metavar="COL=VALUE", help="What is known. Repeat for more.")
]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="A network's limit for exact answers, as 2GB.")
]


def query(
    model: Model,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET...",
            help="A column, or 'group' or 'state'. A network answers several jointly, and with "
            "none each node.",
        ),
    ] = None,
    given: Given = None,
    most_probable: Annotated[
        bool, typer.Option("--most-probable", help="A network's likeliest setting of all nodes.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(metavar="exact|sampling", help="How a network answers.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="The draws of --method sampling.")
    ] = None,
    memory: Memory = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Show the distribution of a column, given the values of others."""
    from softcount.estimators.summary import grid, printable

    estimator, findings = loaded(model, memory=memory), pairs(given, "--given", "COL=VALUE")
    is_network, targets = hasattr(estimator, "marginals"), targets or []
    if not is_network and (len(targets) != 1 or most_probable or method or samples):
        raise SoftcountError("Give one TARGET. Only a network answers other kinds of query.")
    if samples is not None and method != "sampling":
        raise SoftcountError("--samples needs --method sampling.")
    if most_probable:
        if targets or method == "sampling":
            raise SoftcountError("--most-probable is exact and sets every node. Give no TARGET.")
        best = estimator.most_probable(findings)
        lines = [[printable(name), printable(value)] for name, value in best.items()]
        print(json.dumps(best, indent=2, default=str) if as_json else grid(lines, 2))
        return
    how = _set(method=method, n_samples=samples, random_state=seed) if is_network else {}
    if targets:
        answers = [estimator.query(targets if targets[1:] else targets[0], findings, **how)]
    else:
        answers = list(estimator.marginals(findings, **how).values())
    if as_json:
        print(json.dumps(_facts(answers[0]) if targets else list(map(_facts, answers)), indent=2))
    else:
        print("\n\n".join(grid(_lines(answer), 2) for answer in answers))


def _set(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _text(label: Any) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _facts(answer: "Distribution") -> dict[str, Any]:
    error: Any = answer.standard_error
    if answer.probabilities:
        facts: dict[str, Any] = {"probabilities": {_text(x): answer[x] for x in answer}}
        error = error and {_text(label): own for label, own in error.items()}
    else:
        facts = {"mean": answer.mean, "std": answer.std, "interval": answer.interval()}
    return {"target": answer.name, **facts, **_set(standard_error=error)}


def _lines(answer: "Distribution") -> list[list[str]]:
    from softcount.estimators.summary import printable

    chances, name = answer.probabilities, printable(answer.name, 60)
    error: Any = answer.standard_error
    if chances:
        is_long = len(chances) > MOST_IN_ORDER
        labels = sorted(chances, key=lambda x: -chances[x]) if is_long else chances
        return [[name, "probability", *["standard error"] * bool(error)]] + [
            [printable(_text(x), 60), f"{chances[x]:#.4g}", *([f"{error[x]:.2g}"] if error else [])]
            for x in labels
        ]
    decimals = max(3 - math.floor(math.log10(answer.std or 1)), 0)
    numbers = answer.mean, answer.std, *answer.interval()
    mean, std, low, high = (f"{number:,.{decimals}f}" for number in numbers)
    lines = [[name, ""], ["mean", mean], ["sd", std], ["95% interval", f"{low} to {high}"]]
    return lines if error is None else [*lines, ["standard error of the mean", f"{error:.2g}"]]


def sample(
    model: Model,
    rows: Annotated[
        int, typer.Option("--rows", "-n", min=0, metavar="N", help="How many rows.")
    ] = 10,
    output: Output = None,
    seed: Seed = 0,
    state_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add each row's state under this name.")
    ] = None,
    sequences: Annotated[
        int | None, typer.Option(min=1, metavar="M", help="From an HMM, M sequences of N rows.")
    ] = None,
    given: Given = None,
    memory: Memory = None,
) -> None:
    """Draw new rows from the model."""
    from softcount.cli.sheets import emit
    from softcount.learning.progress import progress_bar

    estimator = loaded(model, output, memory=memory)
    if estimator._fitted.columns[0].is_matrix:
        raise SoftcountError("This model draws a sparse matrix, not a table. Sample it in Python.")
    options = _set(
        state_column=state_column,
        lengths=sequences and [rows] * sequences,
        given=pairs(given, "--given", "COL=VALUE") or None,
    )
    for name in options.keys() - inspect.signature(estimator.sample).parameters.keys():
        flag = {"state_column": "--state-column", "lengths": "--sequences"}.get(name, "--given")
        raise SoftcountError(f"{flag} does not apply to the {type(estimator).__name__} in {model}.")
    with progress_bar(True, "Sampling"):
        table = estimator.sample(rows * (sequences or 1), seed, **options)
    emit(table, output)


def show(
    model: Model,
    parameters: Annotated[
        bool, typer.Option("--parameters", help="Print every parameter, as CSV.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the parameters here."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Describe a saved model."""
    from softcount.cli.sheets import emit

    estimator = loaded(model, output)
    if parameters or output:
        emit(estimator.parameters(), output)
    else:
        print_model(estimator, as_json)


def convert(
    model: Model,
    output: Annotated[
        Path,
        typer.Argument(metavar="OUT", help=f"Ends in {FORMATS}."),
    ],
) -> None:
    """Write a network in another format."""
    from softcount.formats.networks import is_network_file

    check_output(output, model)
    if not hasattr(estimator := softcount.load(model), "edges_"):
        raise SoftcountError(f"Only a network has other formats, and {model} holds another model.")
    if not is_network_file(output) and output.suffix.lower() != ".json":
        raise SoftcountError(f"Cannot tell the format of {output}. End it in {FORMATS}.")
    estimator.save(output)


COMMANDS = query, sample, show, convert
