"""Imputing, querying and sampling under a regression, in the user's own labels."""

from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from softcount.errors import SoftcountError, unknown
from softcount.estimators.findings import QueryRow, column_for, question
from softcount.estimators.inputs import CELL, Inputs
from softcount.estimators.regression import reading
from softcount.families.distribution import Distribution
from softcount.models.regression import inference
from softcount.models.regression.fit import RegressionFit
from softcount.models.regression.model import RegressionModel
from softcount.tables.columns import Column, used
from softcount.tables.decoding import decode, in_library, with_cells
from softcount.tables.encoding import Rows, announce_unseen, gaps_in, stack
from softcount.threads import SERIAL, spans


def _cells(fitted: RegressionFit) -> list[tuple[Column, int, int]]:
    """Each column, with its group in encoded rows and its place in the group."""
    terms = fitted.model.terms
    groups = terms.reals, terms.categories, [Column(fitted.target, "real")]
    return [(c, group, place) for group, own in enumerate(groups) for place, c in enumerate(own)]


def _completed(model: RegressionModel, rows: Rows, random: np.random.Generator | None) -> list[Any]:
    pieces = spans(len(rows), model.terms.block_size) or [slice(0, 0)]
    filled = [inference.complete(model, rows[span], random).values for span in pieces]
    return [stack(group) for group in zip(*filled, strict=True)]


def impute(fitted: RegressionFit, X: Any, random: np.random.Generator | None) -> Any:
    whole = reading.dense(X)
    inputs = reading.later_inputs(fitted, whole)
    rows, unseen = reading.encoded(inputs, fitted.model.terms, fitted.target, SERIAL)
    announce_unseen(unseen)
    table, gaps = inputs.table, [gaps_in(own) for own in rows.values]
    if inputs.labels is None:
        gaps[2][:] = False
    else:
        table = table.with_places({**table.places, fitted.target: whole.place(fitted.target)})
    incomplete = np.flatnonzero(np.hstack(gaps).any(axis=1))
    filled, changes = _completed(fitted.model, rows[incomplete], random), {}
    for column, group, place in _cells(fitted):
        empty = gaps[group][incomplete, place]
        if column.name in unseen:  # unknown to the model, yet not empty
            empty = empty & (table.labels(column.name).codes[incomplete] == 0)
        if empty.any():
            changes[column.name] = incomplete[empty], decode(column, filled[group][empty, place])
    return with_cells(table, changes)


def sample(fitted: RegressionFit, n_rows: int, random: np.random.Generator) -> Any:
    model, terms = fitted.model, fitted.model.terms
    if not model.factors:
        raise SoftcountError(
            "This model was written from parameters, so it cannot draw predictors. To draw targets "
            f"for given rows, use impute(X, draw=True) with an empty column {fitted.target!r}."
        )
    codes = model.predictors.draw_codes(n_rows, random)
    values = np.full((n_rows, len(terms.reals)), np.nan), codes, np.full((n_rows, 1), np.nan)
    filled = _completed(model, Rows(values, np.ones(n_rows)), random)
    cells = {c.name: decode(c, filled[group][:, place]) for c, group, place in _cells(fitted)}
    names = [*(column.name for column in used(fitted.columns)), fitted.target]
    return in_library(pl.DataFrame({name: cells[name] for name in names}), fitted.library)


def query(fitted: RegressionFit, target: Any, given: Any) -> Distribution:
    model, cells = fitted.model, {own[0].name: own for own in _cells(fitted)}
    target, given = question(
        target, given, lambda key: column_for(key, fitted.columns, fitted.named, fitted.target)
    )
    table = QueryRow({name: [given.get(name)] for name in cells})
    answer = table.with_places({CELL: table.place(fitted.target)})
    inputs = Inputs(table, np.ones(1), answer, fitted.target)
    rows, unseen = reading.encoded(inputs, model.terms, fitted.target, SERIAL)
    for name in unseen:
        raise unknown(f"level of {name!r} called", given[name], cells[name][0].levels)
    if target == fitted.target:
        (own,) = inference.predictive(model, rows, fitted.rule.estimate == "bayes")
        return Distribution._mixture(target, own.probabilities, own.components())
    ((_, before),) = model.completions(rows, with_target=fitted.target in given, fine=True)
    found, (column, _, place) = model.condition(before, rows.values[2][:, 0]), cells[target]
    shares = found.probabilities
    if column.levels:
        chances = np.bincount(found.codes[:, place] - 1, shares, len(column.levels))
        return Distribution(target, dict(zip(column.levels, chances.tolist(), strict=True)))
    spreads = np.linalg.norm(found.roots[:, place], axis=1)
    spreads = np.maximum(spreads, 1e-15 * model.terms.scales[place])  # a grid point has none
    return Distribution._mixture(target, shares, stats.norm(found.reals[:, place], spreads))
