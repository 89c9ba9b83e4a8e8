"""A regression: how much it explains, and what each predictor does."""

import math
from collections.abc import Iterator
from functools import partial

from scipy.special import ndtri

from softcount.report.blocks import Block, Cell, Findings, Grid, optional, picture
from softcount.report.context import ReportContext
from softcount.report.effects import Effect, effects_of, terms_of
from softcount.report.wording import joined, number, percent, several, short

MOST_LINES = 500
MANY = 20  # terms


def findings(subject: ReportContext) -> Findings:
    model, fitted, target = subject.model, subject.fitted, short(subject.fitted.target)
    method = "Bayesian" if subject.is_bayesian else "Ridge" if fitted.rule.penalty else "Linear"
    found, degree = (
        Findings(f"{method} regression", f"Predicting {target}"),
        fitted.model.terms.degree,
    )
    names = [short(name) for name in subject.columns]
    source = joined(names) if len(names) < 4 else several(len(names), "predictor")
    source += f" (with powers up to {degree})" * (degree > 1)
    if subject.record:
        explained = model._facts()["r_squared"]
        found.sentences.append(
            f"Across {several(subject.record.n_rows, 'row')}, {source} "
            f"account{'s' * (len(names) == 1)} for {percent(explained, 1)} of the variation in "
            f"{target}{'' if fitted.rule.intercept else ' about zero'}."
        )
        found.figures.append((percent(explained, 1), "of variation explained"))
    else:
        found.sentences.append(f"The model predicts {target} from {source}.")
    found.figures.append((number(model.sigma_), "noise (sd)"))
    effects = [
        own for own in effects_of(subject) if degree == 1 or subject.columns[own.column].levels
    ]
    clear = [own for own in effects if not own.low <= 0 <= own.high]
    lead = "With the other predictors held still, " if len(names) > 1 else "On average, "
    # Among many terms some seem clear by chance, and a level needs another to be set against.
    least = -ndtri(0.025 / len(effects)) if len(effects) > MANY else 0
    told = [
        own
        for own in clear[:MANY]
        if (own.clarity >= least or math.isnan(own.error))
        and (own.level is None or _reference(subject, own))
    ]
    for place, effect in enumerate(told[:3]):
        found.sentences.append(_effect(subject, effect, "It" if place else f"{lead}{target}"))
    if unclear := [
        short(n)
        for n in dict.fromkeys(own.column for own in effects)
        if n not in {own.column for own in clear}
    ]:
        found.sentences.append(f"The rows show no clear effect of {joined(unclear, 5, 'or')}.")
    if fitted.model.solution.aliased:
        found.cautions.append(
            "Some predictors are combinations of others, so their effects cannot be told apart."
        )
    return found


def _reference(subject: ReportContext, effect: Effect) -> str | None:
    own = (term for term in terms_of(subject) if term.column == effect.column)
    return next((short(term.level) for term in own if not (term.value or term.error)), None)


def _effect(subject: ReportContext, effect: Effect, lead: str) -> str:
    sign = math.copysign(1, effect.value)
    size, *ends = (number(sign * x, effect.error) for x in (effect.value, effect.low, effect.high))
    told = f"{lead} is {size} {'higher' if sign > 0 else 'lower'} "
    if effect.level is None:
        told += f"for each further unit of {effect.name}"
    else:
        told += f"where {short(effect.column)} is {short(effect.level)} than where it is "
        told += str(_reference(subject, effect))
    return told + f" (95% interval {' to '.join(ends[:: int(sign)])})" * all(ends) + "."


def overview(subject: ReportContext) -> Iterator[Block]:
    yield from picture(subject, None)


def estimates(subject: ReportContext) -> Iterator[Block]:
    yield from tables(subject)
    if len(subject.columns) > 1 and subject.has_truth:
        yield from optional("The plot of bands", partial(picture, subject, "bands"))
    yield from optional("The prior and posterior", partial(picture, subject, "posterior"))


def tables(subject: ReportContext) -> Iterator[Block]:
    every = terms_of(subject)
    if len(every) > 30:
        every.sort(key=lambda own: -own.clarity if own.column else -math.inf)
    rows: list[list[str | Cell]] = []
    for own in every[:MOST_LINES]:
        ends = [number(x, own.error) for x in (own.low, own.high)]
        cells = [number(own.value, own.error), number(own.error), " to ".join(ends) * all(ends)]
        rows.append([own.name, *(["reference", "", ""] if own.value == own.error == 0 else cells)])
    kind = "credible" if subject.is_bayesian else "confidence"
    headers = ["Term", "Estimate", "Standard error", f"95% {kind} interval"]
    size = 4 if any(line[3] for line in rows) else 2
    caption = "The clearest terms come first." * (len(every) > 30)
    caption += f" {len(every) - MOST_LINES:,} more are in parameters()." * (len(every) > MOST_LINES)
    yield Grid("Coefficients", headers[:size], [line[:size] for line in rows], caption)


def checks(subject: ReportContext) -> Iterator[Block]:
    if subject.has_truth:
        yield from picture(subject, "residuals")
