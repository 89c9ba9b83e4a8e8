"""One state in a few sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from softcount.models.states.fit import StateFit
from softcount.report.parameters import LinearFunction, is_level, linear_function
from softcount.report.profiles import Profile, telling_words
from softcount.report.wording import joined, number, paragraph, short
from softcount.tables.columns import Column

if TYPE_CHECKING:
    from softcount.report.views.states import StateView

NOTABLE = 0.1  # the least contrast that is worth a word


def portrait(view: StateView[StateFit], state: int) -> str:
    fit = view.fit
    sentences = [_distinction(view.profiles, state, most=4 if len(fit.states) < 7 else 2)]
    if view.roles.covariates:
        sentences.append(_covariates(linear_function(fit, None), state))
    texts = [column for column in view.columns.values() if column.is_text]
    sentences += [_words(fit, column, state) for column in texts[:2]]
    for response in list(view.roles.regress)[:2]:
        sentences.append(_slopes(response, linear_function(fit, response), state))
    return paragraph([*sentences, *view.state_notes(state)]) or "Nothing sets it apart."


def _distinction(profiles: Sequence[Profile], state: int, most: int) -> str:
    """Name the columns in which the state stands out."""

    def contrast(profile: Profile) -> float:
        """A level counts where it is commoner than elsewhere, which reads better than its lack."""
        value = float(profile.contrasts[state])
        return abs(value) if profile.is_number else value

    if not profiles:
        return ""
    best: dict[str, Profile] = {}
    for profile in sorted(profiles, key=contrast, reverse=True):
        if contrast(profile) >= NOTABLE and len(best) < most:
            best.setdefault(profile.column, profile)
    if best:
        return f"Stands out for {joined(_comparisons(list(best.values()), state))}."
    strongest = max(profiles, key=lambda profile: profile.strength)
    return f"Near the average in {strongest.label()} ({strongest.text(strongest.means[state])})."


def _comparisons(profiles: Sequence[Profile], state: int) -> Iterator[str]:
    for place, profile in enumerate(profiles):
        here, elsewhere, name = profile.means[state], profile.elsewhere[state], profile.label()
        if profile.is_number:
            name = f"high {name}" if here > elsewhere else f"low {name}"
        where = "" if place else " elsewhere"
        yield f"{name} ({profile.text(here)} against {profile.text(elsewhere)}{where})"


def _covariates(log_odds: LinearFunction, state: int) -> str:
    """Name the terms that favour this state more than any other, or less."""
    causes = []
    for term, slopes in zip(log_odds.terms, log_odds.coefficients.values.T, strict=True):
        if not np.ptp(slopes):
            continue
        if slopes[state] == slopes.max():
            causes.append(short(term) if is_level(term) else f"higher {short(term)}")
        elif slopes[state] == slopes.min() and not is_level(term):
            causes.append(f"lower {short(term)}")
    return f"Likelier with {joined(causes, 3)}." if causes else ""


def _words(fit: StateFit, column: Column, state: int) -> str:
    words, ratios = telling_words(fit, column.name, 6)
    quoted = [f"“{short(column.levels[word], 24)}”" for word in words[state, ratios[state] > 1.2]]
    return f"Its most telling words in {short(column.name)} are {joined(quoted)}." if quoted else ""


def _slopes(response: str, regression: LinearFunction, state: int) -> str:
    changes = [
        f"{number(slope)} {'for' if is_level(term) else 'per unit of'} {short(term)}"
        for term, slope in zip(regression.terms, regression.coefficients.values[state], strict=True)
        if slope
    ]
    return f"Here {short(response)} changes by {joined(changes, 3)}." if changes else ""
