"""What tells the states apart: each level's probability and each number's mean, by state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcount.arrays import Floats, Integers, log, ratio
from softcount.families.entries import Entry
from softcount.families.parameters import Role
from softcount.models.states.fit import StateFit
from softcount.report.parameters import entry_with, largest_slots, level_entry, moments
from softcount.report.wording import number, percent, short
from softcount.tables.columns import Column, Label, used

MOST_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean by state of a numeric column, or of the indicator of a level."""

    column: str
    level: str | None  # None for a number
    means: Floats
    variances: Floats  # within each state
    mixing_weights: Floats
    entry: Entry | None  # the parameter that holds the means, if one does
    slot: int = 0
    is_implied: bool = False  # as the first of two levels is by the second

    @property
    def is_number(self) -> bool:
        return self.level is None

    def label(self, most: int = 48) -> str:
        column = short(self.column, most)
        return column if self.is_number else f"{column} = {short(self.level, most * 2 // 3)}"

    def text(self, value: float) -> str:
        return number(value, self.deviation) if self.is_number else percent(value)

    @cached_property
    def overall(self) -> float:
        return float(self.mixing_weights @ self.means)

    @cached_property
    def deviation(self) -> float:
        """The standard deviation over all the states."""
        squares = self.variances + (self.means - self.overall) ** 2
        return float(np.sqrt(self.mixing_weights @ np.where(self.mixing_weights > 0, squares, 0)))

    @cached_property
    def z_scores(self) -> Floats:
        """Each state's distance from the overall mean, in standard deviations."""
        if self.deviation <= 1e-12 * abs(self.overall):
            return np.zeros_like(self.means)
        return (self.means - self.overall) / self.deviation

    @cached_property
    def strength(self) -> float:
        """The part of the variance that lies between the states, which is η²."""
        return float(self.mixing_weights @ self.z_scores**2)

    @cached_property
    def elsewhere(self) -> Floats:
        """For each state, the mean in all the others together."""
        others = _other_weights(self.mixing_weights)
        return ratio(others @ self.means, others.sum(axis=1), self.overall)

    @cached_property
    def contrasts(self) -> Floats:
        """Each state against the others, from -1 to 1, so that levels and numbers compare."""
        differences = self.means - self.elsewhere
        if not self.is_number:
            return differences
        if not self.z_scores.any():
            return np.zeros_like(differences)
        return np.tanh(differences / (2 * self.deviation))


def _other_weights(mixing_weights: Floats) -> Floats:
    """Give a (states, states) array whose rows hold the weights of all the other states."""
    return mixing_weights * (1 - np.eye(len(mixing_weights)))


def level_names(column: Column) -> Sequence[Label]:
    return ("off", "on") if column.switch else column.levels


def profiles_of(fit: StateFit) -> list[Profile]:
    columns = [column for column in used(fit.columns) if column.is_plain]
    return [profile for column in columns for profile in _profiles(fit, column)]


def _profiles(fit: StateFit, column: Column) -> Iterator[Profile]:
    name, weights = column.name, fit.mixing_weights
    if column.is_categorical:
        entry, levels = level_entry(fit, name), level_names(column)
        for slot in largest_slots(entry.values, MOST_LEVELS):
            means, is_implied = entry.values[:, slot], len(levels) == 2 and slot == 0
            variances = means * (1 - means)
            yield Profile(
                name, str(levels[slot]), means, variances, weights, entry, slot, is_implied
            )
    elif column.is_numeric:
        by_state = moments(*fit.model.locate(name))
        if by_state is not None:
            yield Profile(name, None, *by_state, weights, entry_with(fit, name, Role.MEAN))


def column_strengths(profiles: Sequence[Profile]) -> dict[str, float]:
    """Give each column the strength of its best profile. The strongest come first."""
    strengths: dict[str, float] = {}
    for profile in sorted(profiles, key=lambda profile: -profile.strength):
        strengths.setdefault(profile.column, profile.strength)
    return strengths


def leading(profiles: Sequence[Profile], most: int) -> list[Profile]:
    """Keep the profiles of the strongest columns, as far as they fit whole, in their order."""
    profiles = [profile for profile in profiles if not profile.is_implied]
    kept, count = set[str](), 0
    for name in list(column_strengths(profiles))[:most]:
        count += sum(profile.column == name for profile in profiles)
        if count > most and kept:
            break
        kept.add(name)
    return [profile for profile in profiles if profile.column in kept]


def telling_words(fit: StateFit, name: str, most: int) -> tuple[Integers, Floats]:
    """Find the words that add most to each state's divergence from the other states.

    Returns (states, most) arrays of the words' places, and of how many times likelier each is.
    """
    table = level_entry(fit, name).values
    if len(table) == 1:
        elsewhere = np.full_like(table, table.mean())
    else:
        others = _other_weights(fit.mixing_weights)
        elsewhere = ratio(others, others.sum(axis=1, keepdims=True), 0.0) @ table
    log_ratios = log(np.maximum(table, 1e-12)) - log(np.maximum(elsewhere, 1e-12))
    words = np.argsort(-table * log_ratios, axis=1, kind="stable")[:, :most]
    return words, np.exp(np.take_along_axis(log_ratios, words, axis=1))
