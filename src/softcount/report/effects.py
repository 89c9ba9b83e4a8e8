"""A regression's terms, on a scale on which they compare."""

from typing import NamedTuple

import numpy as np

from softcount.report.context import ReportContext
from softcount.report.wording import short


class Effect(NamedTuple):
    column: str
    level: str | None  # a category's, or a power such as ^2
    name: str
    value: float
    error: float  # this and the ends are NaN where unknown
    low: float
    high: float
    step: float  # of the term: a number's standard deviation, to its power

    @property
    def scaled(self) -> tuple[float, float, float]:
        return self.value * self.step, self.low * self.step, self.high * self.step

    @property
    def clarity(self) -> float:
        return abs(self.value) / self.error if self.error > 0 else abs(self.value * self.step)


def terms_of(subject: ReportContext) -> list[Effect]:
    """Every line of the table of parameters: the intercept first, and the noise last."""
    terms, found, steps = subject.fitted.model.terms, [], {}
    if subject.record and terms.reals:
        triangle = subject.fitted.statistics.with_target()
        for place, column in enumerate(terms.reals):  # below its first row, the terms are centred
            length = np.linalg.norm(triangle[1:, terms.slots[column.name].start])
            steps[column.name] = length / abs(triangle[0, 0]) * terms.scales[place]
    for line in subject.parameters.iter_rows(named=True):
        column, level, step = line["column"], line["level"], 1.0
        if line["part"] != "coefficient":
            column, name = "", "Intercept" if line["part"] == "intercept" else "Noise (sd)"
        elif subject.columns[column].levels:
            name = f"{short(column, 32)} = {short(level, 24)}"
        else:
            name = short(column) + (level or "")
            step = steps.get(column, 1.0) ** int(level[1:] if level else 1)
        numbers = np.array([line.get(x) for x in ("value", "standard_error", "low", "high")], float)
        value, error, low, high = numbers.tolist()
        found.append(Effect(column, level, name, value, error, low, high, step))
    return found


def effects_of(subject: ReportContext) -> list[Effect]:
    """The predictors' terms without the reference levels, the clearest first."""
    own = [term for term in terms_of(subject) if term.column and (term.value or term.error)]
    return sorted(own, key=lambda term: -term.clarity)
