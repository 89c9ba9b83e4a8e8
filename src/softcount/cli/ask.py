"""The commands that need a saved model and no table."""

import inspect
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from softcount.cli.options import Json, ModelPath, Output, Seed, check_output, pairs, without_none
from softcount.cli.saved import load_estimator, open_model, print_model
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    import polars as pl

    from softcount import BayesNet, Distribution

MOST_IN_ORDER = 10  # levels of an answer; more are listed with the likeliest first
SAMPLING_FLAGS = {"state_column": "--state-column", "lengths": "--sequences", "given": "--given"}
FORMATS = ".bif, .xmlbif, .net, .xdsl, .dot or .json"
Given = Annotated[
    list[str] | None, typer.Option(metavar="COL=VALUE", help="What is known. Repeat for more.")
]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="A network's limit for exact answers, as 2GB.")
]


def query(
    model: ModelPath,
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
    saved, findings = open_model(model, memory=memory), pairs(given, "--given", "COL=VALUE")
    targets = targets or []
    is_network = saved.fit.predicts_any_column
    if not is_network and (len(targets) != 1 or most_probable or method or samples):
        raise SoftcountError("Give one TARGET. Only a network answers other kinds of query.")
    if samples is not None and method != "sampling":
        raise SoftcountError("--samples needs --method sampling.")
    if not is_network:
        _print_answers(saved.estimator.query(targets[0], findings), as_json)
        return
    network = cast("BayesNet", saved.estimator)
    options = without_none(method=method, n_samples=samples, random_state=seed)
    if most_probable:
        if targets or method == "sampling":
            raise SoftcountError("--most-probable is exact and sets every node. Give no TARGET.")
        _print_setting(network.most_probable(findings), as_json)
    elif targets:
        asked = targets if len(targets) > 1 else targets[0]
        _print_answers(network.query(asked, findings, **options), as_json)
    else:
        _print_answers(list(network.marginals(findings, **options).values()), as_json)


def _print_setting(setting: dict[str, Any], as_json: bool) -> None:
    from softcount.report.terminal import grid, printable

    lines = [[printable(name), printable(value)] for name, value in setting.items()]
    print(json.dumps(setting, indent=2, default=str) if as_json else grid(lines, 2))


def _print_answers(answers: "Distribution | list[Distribution]", as_json: bool) -> None:
    from softcount.report.terminal import grid

    if as_json:
        facts = list(map(_facts, answers)) if isinstance(answers, list) else _facts(answers)
        print(json.dumps(facts, indent=2))
        return
    tables = [
        grid(_level_lines(answer) if answer.probabilities else _number_lines(answer), 2)
        for answer in (answers if isinstance(answers, list) else [answers])
    ]
    print("\n\n".join(tables))


def _text(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _facts(answer: "Distribution") -> dict[str, Any]:
    facts: dict[str, Any] = {"target": answer.name}
    errors: Any = answer.standard_error
    if answer.probabilities:
        facts["probabilities"] = {_text(label): answer[label] for label in answer}
        if errors:
            errors = {_text(label): error for label, error in errors.items()}
    else:
        facts |= {"mean": answer.mean, "std": answer.std, "interval": answer.interval()}
    return facts | without_none(standard_error=errors)


def _level_lines(answer: "Distribution") -> list[list[str]]:
    from softcount.report.terminal import printable

    probabilities, labels = answer.probabilities, list(answer.probabilities)
    errors: Any = answer.standard_error
    if len(labels) > MOST_IN_ORDER:
        labels.sort(key=lambda label: -probabilities[label])
    header = [printable(answer.name, 60), "probability"]
    lines = [[printable(_text(label), 60), f"{probabilities[label]:#.4g}"] for label in labels]
    if errors:
        header.append("standard error")
        for line, label in zip(lines, labels, strict=True):
            line.append(f"{errors[label]:.2g}")
    return [header, *lines]


def _number_lines(answer: "Distribution") -> list[list[str]]:
    from softcount.report.terminal import printable

    decimals = max(3 - math.floor(math.log10(answer.std or 1)), 0)
    numbers = answer.mean, answer.std, *answer.interval()
    mean, deviation, low, high = (f"{number:,.{decimals}f}" for number in numbers)
    lines = [
        [printable(answer.name, 60), ""],
        ["mean", mean],
        ["sd", deviation],
        ["95% interval", f"{low} to {high}"],
    ]
    if answer.standard_error is not None:
        lines.append(["standard error of the mean", f"{answer.standard_error:.2g}"])
    return lines


def sample(
    model: ModelPath,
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

    saved = open_model(model, output, memory=memory)
    estimator = saved.estimator
    if saved.fit.columns[0].is_matrix:
        raise SoftcountError("This model draws a sparse matrix, not a table. Sample it in Python.")
    options = without_none(
        state_column=state_column,
        lengths=[rows] * sequences if sequences else None,
        given=pairs(given, "--given", "COL=VALUE") or None,
    )
    accepted = inspect.signature(estimator.sample).parameters
    for name in options:
        if name not in accepted:
            raise SoftcountError(
                f"{SAMPLING_FLAGS[name]} does not apply to the {saved.fit.model_name} in {model}."
            )
    with progress_bar(True, "Sampling"):
        table = estimator.sample(rows * (sequences or 1), seed, **options)
    emit(cast("pl.DataFrame", table), output)


def show(
    model: ModelPath,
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

    estimator = open_model(model, output).estimator
    if parameters or output:
        emit(cast("pl.DataFrame", estimator.parameters()), output)
    else:
        print_model(estimator, as_json)


def convert(
    model: ModelPath,
    output: Annotated[
        Path,
        typer.Argument(metavar="OUT", help=f"Ends in {FORMATS}."),
    ],
) -> None:
    """Write a network in another format."""
    from softcount.formats.networks import is_network_file

    check_output(output, model)
    estimator = load_estimator(model)
    if not estimator.__softcount_fit__().predicts_any_column:
        raise SoftcountError(f"Only a network has other formats, and {model} holds another model.")
    if not is_network_file(output) and output.suffix.lower() != ".json":
        raise SoftcountError(f"Cannot tell the format of {output}. End it in {FORMATS}.")
    estimator.save(output)


COMMANDS = query, sample, show, convert
