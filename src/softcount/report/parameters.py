"""What can be shown of a column's parameters, found from its family's declarations alone."""

from functools import cached_property
from typing import Self

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.families.base import Family
from softcount.families.entries import Entries, Entry
from softcount.families.parameters import Role
from softcount.models.states.fit import StateFit


class ColumnParameters:
    """Each entry has a row for each state, or for each setting of a node's discrete parents."""

    def __init__(self, family: Family, place: int, name: str | None, entries: Entries) -> None:
        self.family, self.place = family, place
        declared = [each for each in family.declarations if (each.name, name) in entries]
        self.entries = [(each.role, entries[each.name, name]) for each in declared]
        self.by_role = dict(self.entries)

    @classmethod
    def of(cls, fit: StateFit, name: str | None) -> Self:
        """Find a column's parameters, or for None those by which the states arise."""
        family, place = (fit.model.latent, 0) if name is None else fit.model.locate(name)
        return cls(family, place, name, fit.entries)

    @property
    def probabilities(self) -> Entry:
        """The probabilities of a category's levels, or of a text's words."""
        return next(entry for _, entry in self.entries if entry.levels is not None)

    # A numeric column

    @cached_property
    def moments(self) -> tuple[Floats, Floats] | None:
        """The means and the variances, unless the family cannot say."""
        try:
            return self.family.mean_and_variance(self.place)
        except NotImplementedError:
            return None

    @property
    def has_distribution(self) -> bool:
        try:
            self.family.distribution(self.place, np.arange(1))
        except NotImplementedError:
            return False
        return True

    @property
    def beyond_moments(self) -> list[Entry]:
        """The parameters that add to what `moments` tells, as a gamma's do. A lone one does not."""
        numbers = [(role, entry) for role, entry in self.entries if entry.levels is None]
        if self.moments is None:
            return [entry for _, entry in numbers]
        return [entry for role, entry in numbers if role is Role.OTHER and len(self.entries) > 1]

    # A linear function: a response's regression, or the log odds of the states

    @property
    def intercept(self) -> Entry:
        return self.by_role[Role.INTERCEPT]

    @property
    def coefficients(self) -> Entry:
        return self.by_role[Role.COEFFICIENT]

    @property
    def terms(self) -> list[str]:
        return list(map(str, self.coefficients.levels or ()))

    @property
    def free_terms(self) -> dict[int, str]:
        """The terms by slot, without the reference levels, whose coefficients are 0."""
        pairs = enumerate(zip(self.terms, self.coefficients.values.T, strict=True))
        return {slot: term for slot, (term, values) in pairs if values.any() or not is_level(term)}


def is_level(term: str) -> bool:
    """Whether a term indicates a category's level, and is not a number."""
    return "=" in term


def largest_slots(values: Floats, most: int) -> Integers:
    """Find in order the slots of a (states, slots) array that are largest in some state."""
    return np.sort(np.argsort(-abs(values).max(axis=0), kind="stable")[:most])
