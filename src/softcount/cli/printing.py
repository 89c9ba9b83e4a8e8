"""Models and their answers, printed as text or as JSON."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from softcount.analysis.printing import json_ready, text_of
from softcount.estimators.base import Estimator
from softcount.families.distribution import Distribution
from softcount.models.fit import fit_of
from softcount.report.terminal import grid, printable

if TYPE_CHECKING:
    from softcount.analysis.uncertainty import Uncertainty
    from softcount.report.results import Evaluation, Selection

MOST_PARAMETERS = 500  # lines of their table, in text
MOST_IN_ORDER = 10  # levels of an answer; more are listed with the likeliest first


def print_model(
    estimator: Estimator[Any],
    as_json: bool,
    selection: Selection[Any] | None = None,
    uncertainty: Uncertainty | None = None,
    test: Evaluation | None = None,
) -> None:
    """Print a model, with any selection that led to it, its bootstrap and its held-out test."""
    if as_json:
        facts = fit_of(estimator).facts()
        if selection is not None:
            facts["selection"] = selection.__softcount_facts__()
        if test is not None:
            facts["test"] = test.__softcount_facts__()
        if uncertainty is not None:
            facts["parameters"] = json_ready(estimator.parameters())
        print(json.dumps(facts, indent=2, default=str))
        return
    errors = None if uncertainty is None else text_of(estimator.parameters(), MOST_PARAMETERS)
    parts = selection, estimator.summary(), uncertainty, errors, test
    print("\n\n".join(str(part) for part in parts if part is not None))


def print_setting(setting: dict[str, Any], as_json: bool) -> None:
    lines = [[printable(name), printable(value)] for name, value in setting.items()]
    print(json.dumps(setting, indent=2, default=str) if as_json else grid(lines, 2))


def print_answers(answers: Distribution | list[Distribution], as_json: bool) -> None:
    if as_json:
        facts = list(map(_facts, answers)) if isinstance(answers, list) else _facts(answers)
        print(json.dumps(facts, indent=2))
        return
    tables = []
    for answer in answers if isinstance(answers, list) else [answers]:
        if answer.probabilities:
            tables.append(grid(_level_lines(answer), 2))
        if _has_numbers(answer):
            tables.append(grid(_number_lines(answer), 2))
        elif _has_order(answer):
            tables[-1] += f"\nThe mean is {answer.mean:,.4g}."
    print("\n\n".join(tables))


def _has_numbers(answer: Distribution) -> bool:
    from softcount.families.distribution import components_of

    return components_of(answer)[1] is not None


def _has_order(answer: Distribution) -> bool:
    from softcount.families.distribution import has_order

    return has_order(answer)


def _text(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _facts(answer: Distribution) -> dict[str, Any]:
    facts: dict[str, Any] = {"target": answer.name}
    errors: Any = answer.standard_error
    if answer.probabilities:
        facts["probabilities"] = {_text(label): answer[label] for label in answer}
        if errors:
            errors = {_text(label): error for label, error in errors.items()}
    if _has_order(answer):
        facts["mean"] = answer.mean
    if _has_numbers(answer):
        facts |= {"mean": answer.mean, "std": answer.std, "interval": answer.interval()}
    return facts if errors is None else facts | {"standard_error": errors}


def _level_lines(answer: Distribution) -> list[list[str]]:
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


def _number_lines(answer: Distribution) -> list[list[str]]:
    decimals = max(3 - math.floor(math.log10(answer.std or 1)), 0)
    numbers = answer.mean, answer.std, *answer.interval()
    mean, deviation, low, high = (f"{number:,.{decimals}f}" for number in numbers)
    lines = [
        [printable(answer.name, 60), ""],
        ["mean", mean],
        ["sd", deviation],
        ["95% interval", f"{low} to {high}"],
    ]
    if isinstance(answer.standard_error, float):
        lines.append(["standard error of the mean", f"{answer.standard_error:.2g}"])
    return lines
