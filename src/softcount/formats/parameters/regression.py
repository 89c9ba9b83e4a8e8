"""A regression specified by hand, as keywords or as a table of parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from softcount import checks
from softcount.errors import SoftcountError, counted
from softcount.formats.parameters.tidy import cells_of, parsed_levels
from softcount.formats.parameters.vocabulary import CATEGORICAL, GAUSSIAN
from softcount.models.regression.coefficients import power_labels
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Solution
from softcount.models.regression.terms import Terms
from softcount.tables.columns import Column, as_label, in_order
from softcount.tables.containers import by_label
from softcount.types import TableLike

KEYWORDS = ("coef", "intercept", "sigma", "target")


class SpecifiedRegression(NamedTuple):
    model: RegressionModel
    columns: tuple[Column, ...]
    named: bool
    target: str
    has_intercept: bool


def specified_regression(
    table: TableLike | None,
    keywords: Mapping[str, Any],
    names: Sequence[str] | None,
    degree: object,
) -> SpecifiedRegression:
    """Read a table of parameters, or else the `KEYWORDS`. `names` and `degree` lay out a list."""
    if table is not None:
        if keywords or names is not None:
            raise SoftcountError("Give a table of parameters or keywords, not both.")
        keywords = _keywords_of(table)
    coef = by_label(keywords.get("coef"))
    intercept = keywords.get("intercept")
    if isinstance(coef, list | tuple | np.ndarray):
        coef = _by_name(list(coef), names, checks.whole("degree", degree, 1))
    if not isinstance(coef, Mapping) or not coef:
        raise SoftcountError("from_parameters needs a table, or coef and sigma.")
    predictors = [_predictor(str(name), given) for name, given in coef.items()]
    model = _model_of(predictors, intercept, keywords.get("sigma"))
    target = str(keywords.get("target", "y"))
    if target in coef:
        raise SoftcountError(f"{target!r} is a predictor. Give the target another name.")
    columns = tuple(column for column, _ in predictors)
    named = any(column.name != f"x{place}" for place, column in enumerate(columns))
    return SpecifiedRegression(model, columns, named, target, intercept is not None)


def _keywords_of(table: TableLike) -> dict[str, Any]:
    cells, values = cells_of(table, "part", "column", "level")
    keywords: dict[str, Any] = {}
    by_column: dict[str, dict[Any, float]] = {}
    for part, column, level, value in zip(*cells, values.tolist(), strict=True):
        checks.one_of("part", part, ("intercept", "coefficient", "sigma"))
        name = "" if column is None else str(column)
        if part == "coefficient":
            entries, key = by_column.setdefault(name, {}), level
        else:
            entries, key = keywords, part
        if key in entries:
            raise SoftcountError(f"The table gives {(part, column, level)} twice.")
        entries[key] = value
        if part == "sigma" and name:
            keywords["target"] = name
    coef: dict[str, Any] = {}
    for name, by_level in by_column.items():
        powers = power_labels(len(by_level))
        if set(by_level) == set(powers):
            coef[name] = [by_level[power] for power in powers]
        else:
            levels = parsed_levels(name, list(by_level))
            coef[name] = dict(zip(levels, by_level.values(), strict=True))
    return keywords | {"coef": coef}


def _by_name(coef: list[Any], names: Sequence[str] | None, degree: int) -> dict[str, Any]:
    """Split a list that is laid out as `coef_` is."""
    if names is None:
        names = [f"x{place}" for place in range(len(coef) // degree)]
    if len(set(names)) * degree != len(coef):
        raise SoftcountError(
            f"coef has {counted(len(coef), 'number')}, and needs {degree} for each distinct name."
        )
    return {name: coef[place * degree : (place + 1) * degree] for place, name in enumerate(names)}


def _predictor(name: str, given: Any) -> tuple[Column, list[float]]:
    """Read a slope, a list of the powers' coefficients, or a dict by level."""
    column = Column(name, GAUSSIAN)
    given = by_label(given)
    if isinstance(given, Mapping):
        by_level = {as_label(level): value for level, value in given.items()}
        column = Column(name, CATEGORICAL, in_order(by_level))
        given = [by_level[level] for level in column.levels]
    what = f"A coefficient of {name!r}"
    values = [checks.number(what, value) for value in np.ravel(given).tolist()]
    if not values:
        raise SoftcountError(f"{name!r} needs a coefficient.")
    return column, values


def _model_of(
    predictors: Sequence[tuple[Column, list[float]]], intercept: object, sigma: object
) -> RegressionModel:
    degree = max((len(values) for column, values in predictors if column.is_numeric), default=1)
    terms = Terms.blank([column for column, _ in predictors], degree).unscaled()
    coefficients = np.zeros(terms.size)
    if intercept is not None:
        coefficients[0] = checks.number("intercept", intercept)
    for column, values in predictors:
        coefficients[terms.slots[column.name]][: len(values)] = values
    deviation = checks.number("sigma", sigma)
    if not 1e-150 <= deviation <= 1e150:
        raise SoftcountError(f"sigma must be positive, from 1e-150 to 1e150, not {sigma!r}.")
    # Each category has a reference level, unless the first one's stands in for the intercept.
    rank = terms.size - len(terms.categories)
    if intercept is None and not terms.categories:
        rank -= 1
    return RegressionModel(terms, Solution(coefficients, deviation**2, rank))
