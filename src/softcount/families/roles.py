"""Columns that others depend on, and the terms that they bring to a linear function."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softcount.arrays import Flags, Floats, Values
from softcount.errors import SoftcountError, listing
from softcount.tables.columns import Column, Label

MOST_TERMS = 250


class Roles(NamedTuple):
    regress: Mapping[str, Sequence[str]]
    covariates: Sequence[str]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Roles":
        return cls(
            {c.name: list(c.predictors) for c in columns if c.is_response},
            [c.name for c in columns if c.is_covariate],
        )

    @property
    def conditioned(self) -> list[str]:
        predictors = [name for names in self.regress.values() for name in names]
        return list(dict.fromkeys([*predictors, *self.covariates]))

    @property
    def names(self) -> list[str]:
        return [*self.regress, *self.conditioned]

    def agree_with(self, other: "Roles") -> bool:
        one, two = ({y: set(x) for y, x in roles.regress.items()} for roles in (self, other))
        return one == two and set(self.covariates) == set(other.covariates)

    def cast(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Put the columns in these roles, which their kinds must suit."""
        conditioned, result = self.conditioned, {column.name: column for column in columns}
        both = [name for name in conditioned if name in self.regress]
        if both:
            raise SoftcountError(
                f"{listing(both)} cannot be both a response and a predictor or covariate. For "
                "chains of regressions, use BayesNet."
            )
        for name in self.names:
            column = result.get(name)
            if column is None:
                raise SoftcountError(f"There is no column {name!r}.")
            _require_suitable(column, name in self.regress)
            if name in self.regress:
                predictors = tuple(self.regress[name])
                result[name] = replace(
                    _plain(column), is_response=True, predictors=predictors, constant=False
                )
            else:
                is_covariate = name in self.covariates
                result[name] = replace(
                    _plain(column), is_conditioned=True, is_covariate=is_covariate
                )
        if all(c.is_ignored or c.name in conditioned for c in columns):
            raise SoftcountError("Every column is a covariate, so none is left to learn from.")
        return tuple(result.values())


def _plain(column: Column) -> Column:
    return replace(
        column, predictors=(), is_response=False, is_conditioned=False, is_covariate=False
    )


def _require_suitable(column: Column, is_response: bool) -> None:
    role = "response" if is_response else "predictor or covariate"
    if column.switch or not (column.is_numeric or column.is_categorical):
        why = f", as {column.reason}" if column.reason else ""
        raise SoftcountError(
            f"A {role} must hold numbers or categories, but the kind of {column.name!r} is "
            f"{column.kind.name!r}{why}."
        )
    if "=" in column.name:
        raise SoftcountError(f"Rename {column.name!r}: the name of a {role} cannot hold '='.")


def term_of(name: str, level: Label | None) -> str:
    return name if level is None else f"{name}={level}"


def terms_of(column: Column) -> list[str]:
    return [term_of(column.name, level) for level in column.levels] or [column.name]


def levels_in(terms: Iterable[Label]) -> dict[str, list[str]]:
    """Find each column that the terms speak of, with its levels if it is a category."""
    found: dict[str, list[str]] = {}
    for name, sign, level in (str(term).partition("=") for term in terms):
        levels = found.setdefault(name, [])
        if sign:
            levels.append(level)
    return found


class Design:
    """A number is one term. A category has one for each level, 1 in the rows that have it.

    With every level among the terms, statistics keep their meaning when a new level sorts first.
    """

    def __init__(self, columns: Sequence[Column], names: Sequence[str]) -> None:
        by_name = {column.name: column for column in columns}
        self.columns = tuple(by_name[name] for name in names)
        sizes = [len(column.levels) or 1 for column in self.columns]
        if sum(sizes) > MOST_TERMS:
            raise SoftcountError(
                f"The numbers and levels of {listing(names)} make {sum(sizes):,} terms, and the "
                f"limit is {MOST_TERMS}. Use fewer columns, or merge rare levels."
            )
        self.terms = tuple(term for column in self.columns for term in terms_of(column))
        starts = np.cumsum([0, *sizes]).tolist()
        self.spans = [slice(*pair) for pair in pairwise(starts)]
        self.categories = [s for s, c in zip(self.spans, self.columns, strict=True) if c.levels]
        self.is_number: Flags = np.repeat([not column.levels for column in self.columns], sizes)
        # A constant and a first level have the coefficient 0.
        self.is_free: Flags = np.repeat([not column.constant for column in self.columns], sizes)
        self.is_free[[span.start for span in self.categories]] = False

    def matrix(self, cells: Mapping[str, Values], modelled: Values) -> Floats:
        """Lay out (rows, terms), with NaN for gaps, and then the `modelled` columns."""
        result = np.empty((len(modelled), len(self.terms) + modelled.shape[1]))
        result[:, len(self.terms) :] = modelled
        for column, span in zip(self.columns, self.spans, strict=True):
            values = cells[column.name][:, None]
            if column.levels:
                levels = np.arange(1, len(column.levels) + 1)
                values = np.where(values > 0, values == levels, np.nan)
            result[:, span] = values
        return result

    def from_first_levels(self, intercepts: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Take each category's first level into the intercept, which leaves the functions alone."""
        coefficients = coefficients.copy()
        for span in self.categories:
            first = coefficients[:, span.start, None].copy()
            intercepts = intercepts + first
            coefficients[:, span] -= first
        return intercepts, coefficients


def or_zeros(coefficients: Floats) -> Floats:
    """In a state that has some of its coefficients, those left out are 0."""
    has_none = np.isnan(coefficients).all(axis=1, keepdims=True)
    return np.where(has_none, np.nan, np.nan_to_num(coefficients))
