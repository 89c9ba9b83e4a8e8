"""A regression written by hand, as keywords or as a table of parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, counted
from softcount.formats.tidy import cells_of, parsed_levels
from softcount.learning import settings
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Solution
from softcount.models.regression.terms import Terms
from softcount.tables.columns import Column, as_label, in_order
from softcount.tables.containers import by_label


def keywords_of(data: Any) -> dict[str, Any]:
    """The table that `table` gives, as the keywords of `from_parameters`."""
    cells, values = cells_of(data, ("part", "column", "level"))
    found: dict[str, Any] = {}
    by_column: dict[str, Any] = {}
    for part, column, level, value in zip(*cells, values.tolist(), strict=True):
        settings.one_of("part", part, ("intercept", "coefficient", "sigma"))
        name = "" if column is None else str(column)
        own, key = (
            (by_column.setdefault(name, {}), level) if part == "coefficient" else (found, part)
        )
        if key in own:
            raise SoftcountError(f"The table gives {(part, column, level)} twice.")
        own[key] = value
        found |= {"target": name} if part == "sigma" and name else {}
    coef: dict[str, Any] = {}
    for name, own in by_column.items():
        powers: list[Any] = [None, *(f"^{power}" for power in range(2, len(own) + 1))]
        if set(own) == set(powers):
            coef[name] = [own[power] for power in powers]
        else:
            levels = parsed_levels(name, list(own))
            coef[name] = dict(zip(levels, own.values(), strict=True))
    return found | {"coef": coef}


def model_of(coef: Any, intercept: Any, sigma: Any) -> tuple[tuple[Column, ...], RegressionModel]:
    """`coef` maps a column to a slope, a list of its powers' coefficients, or a dict by level."""
    if not isinstance(coef, Mapping) or not coef:
        raise SoftcountError("from_parameters needs a table, or coef and sigma.")
    columns, values = [], {}
    for key, given in coef.items():
        name, own = str(key), by_label(given)
        levels: Sequence[Any] = ()
        if isinstance(own, Mapping):
            own = {as_label(level): value for level, value in own.items()}
            levels = in_order(own)
            own = [own[level] for level in levels]
        values[name] = [
            settings.number(f"A coefficient of {name!r}", x) for x in np.ravel(own).tolist()
        ]
        if not values[name]:
            raise SoftcountError(f"{name!r} needs a coefficient.")
        columns.append(Column(name, "category" if levels else "real", levels))
    degree = max([1, *(len(values[column.name]) for column in columns if not column.levels)])
    terms = Terms.blank(columns, degree)
    terms = replace(terms, low=-np.ones_like(terms.low), high=np.ones_like(terms.low))
    weights = np.zeros(terms.size)
    weights[0] = 0.0 if intercept is None else settings.number("intercept", intercept)
    for name, own in values.items():
        weights[terms.slots[name]][: len(own)] = own
    if not 1e-150 <= settings.number("sigma", sigma) <= 1e150:
        raise SoftcountError(f"sigma must be positive, from 1e-150 to 1e150, not {sigma!r}.")
    rank = terms.size - len(terms.categories) - (intercept is None and not terms.categories)
    return tuple(columns), RegressionModel(terms, Solution(weights, float(sigma) ** 2, rank))


def by_name(coef: Any, names: Sequence[str] | None, degree: int) -> dict[str, Any]:
    """A list laid out as `coef_` is."""
    names = [f"x{place}" for place in range(len(coef) // degree)] if names is None else names
    if len(set(names)) * degree != len(coef):
        raise SoftcountError(
            f"coef has {counted(len(coef), 'number')}, and needs {degree} for each distinct name."
        )
    return {name: coef[place * degree :][:degree] for place, name in enumerate(names)}
