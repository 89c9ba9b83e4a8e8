"""What tells the states apart: each level's share and each number's mean, state by state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import Floats, Integers, log, ratio
from softcount.families.base import Family
from softcount.families.entries import arrange
from softcount.families.roles import Conditioned, Response
from softcount.report.context import ReportContext
from softcount.report.wording import number, percent, short
from softcount.tables.columns import Column

MOST_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Profile:
    column: str
    level: str | None  # None for a number
    values: Floats
    variances: Floats  # within each state
    shares: Floats  # of the states
    source: tuple[str, int] | None  # the part and slot of the parameters that hold the values
    is_implied: bool = False  # as the first of two levels is by the second

    def label(self, most: int = 48) -> str:
        column = short(self.column, most)
        return column if self.level is None else f"{column} = {short(self.level, most * 2 // 3)}"

    def text(self, value: float) -> str:
        return percent(value) if self.level is not None else number(value, self.spread)

    @cached_property
    def overall(self) -> float:
        return float(self.shares @ self.values)

    @cached_property
    def spread(self) -> float:
        return float(np.sqrt(self.shares @ (self.variances + (self.values - self.overall) ** 2)))

    @cached_property
    def scores(self) -> Floats:
        """Each state's distance from the whole, in standard deviations."""
        varies = self.spread > 1e-12 * abs(self.overall)
        return (self.values - self.overall) / self.spread if varies else 0 * self.values

    @cached_property
    def strength(self) -> float:
        """The share of the variance that lies between the states."""
        return float(self.shares @ self.scores**2)

    @cached_property
    def elsewhere(self) -> Floats:
        """For each state, the value in all the others together."""
        others = self.shares * (1 - np.eye(len(self.shares)))
        return ratio(others @ self.values, others.sum(axis=1), self.overall)

    @cached_property
    def contrasts(self) -> Floats:
        """Of each state with the others, from -1 to 1, so that shares and numbers compare."""
        gaps = self.values - self.elsewhere
        return gaps if self.level is not None else np.tanh(gaps * self.scores.any() / self._reach)

    @property
    def _reach(self) -> float:
        return 2 * self.spread or 1.0


def traits_of(subject: ReportContext) -> list[Profile]:
    columns = [c for c in subject.columns.values() if not isinstance(c, Conditioned | Response)]
    return [trait for column in columns for trait in _traits(subject, column)]


def _traits(subject: ReportContext, column: Column) -> Iterator[Profile]:
    entries, shares, name = subject.entries, subject.fitted.shares, column.name

    def part(own: str) -> Floats:
        return arrange(entries, own, [(name, None)], len(shares))[:, 0]

    if column.kind == "real":
        variances = np.fmax(part("variance"), part("covariance"))
        yield Profile(name, None, part("mean"), variances, shares, ("mean", 0))
    elif column.kind == "count":
        yield Profile(name, None, part("rate"), part("rate"), shares, ("rate", 0))
    elif column.kind == "category":
        table = entries["probability", name].values
        levels = ("off", "on") if column.switch else column.levels
        for at in np.sort(np.argsort(-table.max(axis=0), kind="stable")[:MOST_LEVELS]):
            own, is_implied = table[:, at], len(levels) == 2 and at == 0
            source = "probability", at
            yield Profile(name, str(levels[at]), own, own * (1 - own), shares, source, is_implied)
    elif column.kind != "text" and (law := law_of(subject, name)) is not None:
        yield Profile(name, None, law.mean(), law.var(), shares, None)


def law_of(subject: ReportContext, name: str) -> Any:
    """A numeric column's distribution in each state, if its family has one."""
    for family in subject.fitted.model.families:
        for place, column in enumerate(family.columns):
            if column.name == name and type(family).distribution is not Family.distribution:
                return family.distribution(place, np.arange(family.n_states))
    return None


def strongest(traits: list[Profile]) -> list[str]:
    """The columns, those that tell the states apart best first."""
    ranked = sorted(traits, key=lambda trait: -trait.strength)
    return list(dict.fromkeys(trait.column for trait in ranked))


def leading(traits: list[Profile], most: int) -> list[Profile]:
    """Those of the strongest columns, as far as they fit whole, in the table's order."""
    shown, kept, count = [trait for trait in traits if not trait.is_implied], set[str](), 0
    for name in strongest(shown)[:most]:
        if (count := count + sum(trait.column == name for trait in shown)) > most and kept:
            break
        kept.add(name)
    return [trait for trait in shown if trait.column in kept]


def telling_words(subject: ReportContext, column: Column, most: int) -> tuple[Integers, Floats]:
    """(states, most): the words that add most to a state's divergence from the other states, and
    how many times likelier each is there."""
    table = subject.entries["presence" if column.switch else "word", column.name].values
    others = subject.fitted.shares * (1 - np.eye(len(table)))
    if len(table) == 1:
        elsewhere = np.full_like(table, table.mean())
    else:
        elsewhere = ratio(others, others.sum(axis=1, keepdims=True), 0.0) @ table
    logs = log(np.maximum(table, 1e-12)) - log(np.maximum(elsewhere, 1e-12))
    words = np.argsort(-table * logs, axis=1, kind="stable")[:, :most]
    return words, np.exp(np.take_along_axis(logs, words, axis=1))
