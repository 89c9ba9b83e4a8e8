"""What can be shown of a column in each state, found from its family's declarations alone."""

from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.families.base import Family
from softcount.families.entries import Entry
from softcount.families.parameters import Axis, Role
from softcount.models.states.fit import StateFit
from softcount.tables.columns import Column


class LinearFunction(NamedTuple):
    """A response's regression in each state, or the log odds of the states."""

    intercept: Entry
    coefficients: Entry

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


def part_with(family: Family, role: Role) -> str | None:
    """Name the family's parameter that has this role."""
    return next((declared.name for declared in family.declarations if declared.role is role), None)


def entry_with(fit: StateFit, name: str | None, role: Role) -> Entry | None:
    """Find a column's parameter that has this role, or for None that of the states."""
    family = fit.model.latent if name is None else fit.model.locate(name)[0]
    part = part_with(family, role)
    return None if part is None else fit.entries[part, name]


def linear_function(fit: StateFit, response: str | None) -> LinearFunction:
    """Give a response's regression, or for None the log odds of the states."""
    intercept = entry_with(fit, response, Role.INTERCEPT)
    coefficients = entry_with(fit, response, Role.COEFFICIENT)
    assert intercept
    assert coefficients
    return LinearFunction(intercept, coefficients)


def noise_variance(fit: StateFit, response: str) -> Entry:
    variance = entry_with(fit, response, Role.VARIANCE)
    assert variance
    return variance


def level_entry(fit: StateFit, name: str) -> Entry:
    """Give the probabilities of a category's levels, or of a text's words."""
    declarations = fit.model.locate(name)[0].declarations
    part = next(declared.name for declared in declarations if declared.axis is Axis.LEVEL)
    return fit.entries[part, name]


def other_entries(fit: StateFit, name: str) -> list[Entry]:
    """List a column's parameters that are one number a state, and neither mean nor variance."""
    declarations = fit.model.locate(name)[0].declarations
    entries = [fit.entries[each.name, name] for each in declarations if each.role is Role.OTHER]
    return [entry for entry in entries if entry.levels is None]


def shape_entries(fit: StateFit, column: Column) -> list[Entry]:
    """List the parameters that give a parametric column its shape, as a gamma's two do."""
    if not column.is_numeric or column.has_knots or not column.is_plain:
        return []
    return other_entries(fit, column.name)


def moments(family: Family, place: int) -> tuple[Floats, Floats] | None:
    """Give a numeric column's mean and variance by state, unless its family cannot say."""
    try:
        return family.moments(place)
    except NotImplementedError:
        return None


def has_distribution(family: Family, place: int) -> bool:
    try:
        family.distribution(place, np.arange(1))
    except NotImplementedError:
        return False
    return True


def largest_slots(values: Floats, most: int) -> Integers:
    """Find in order the slots of a (states, slots) array that are largest in some state."""
    return np.sort(np.argsort(-abs(values).max(axis=0), kind="stable")[:most])
