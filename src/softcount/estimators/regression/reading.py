"""A regression's X, y and weights: their kinds, and their encoded rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from softcount.errors import SoftcountError, listing, notice
from softcount.estimators.inputs import CELL, Inputs
from softcount.families.columns import describe, named_kinds
from softcount.models.regression.fit import RegressionFit
from softcount.models.regression.terms import MOST_TERMS, Terms
from softcount.tables.columns import Column, used
from softcount.tables.encoding import Rows, Unseen, encode
from softcount.tables.inference import CODE, IDENTIFIER, infer_kinds
from softcount.tables.schema import match
from softcount.tables.table import Table
from softcount.threads import Threads

MOST_DENSE = 1 << 28  # cells


def dense(X: Any) -> Table:
    table = Table(X)
    if not table.is_sparse:
        return table
    if table.width > MOST_TERMS or table.width * table.n_rows > MOST_DENSE:
        raise SoftcountError(
            f"A sparse matrix is made dense, so it may have {MOST_TERMS:,} columns and "
            f"{MOST_DENSE:,} cells at most. Use fewer columns, or give the rows to partial_fit."
        )
    return Table(table.matrix.toarray())


def first_inputs(X: Any, y: Any, sample_weight: Any) -> Inputs:
    if y is None:
        raise SoftcountError(
            "LinearGaussian requires y to be passed, but the target y is None. Give its values, "
            "or the name of its column."
        )
    return Inputs.of(dense(X), y, sample_weight)


def with_target(inputs: Inputs) -> Inputs:
    """With a `target` name that no predictor has."""
    inputs = inputs.without_target().present()
    target = inputs.target or "y"
    while target in inputs.table.places:
        target += "_"
    return replace(inputs, target=target)


def later_inputs(fitted: RegressionFit, X: Any, y: Any = None, sample_weight: Any = None) -> Inputs:
    """Without y, the target's own column serves, if X has it."""
    table = dense(X).named_like([fitted.target, *(column.name for column in fitted.columns)])
    if y is None and table.library and fitted.target in table.places:
        y = fitted.target
    inputs = Inputs.of(table, y, sample_weight)
    return replace(
        inputs, table=match(inputs.table, fitted.columns, fitted.named, "LinearGaussian")
    )


def require_target(fitted: RegressionFit, inputs: Inputs) -> Inputs:
    if inputs.labels is None:
        raise SoftcountError(
            f"This needs the target, but there is no column {fitted.target!r} and no y."
        )
    return inputs


def predictors(inputs: Inputs, kinds: Any) -> tuple[Column, ...]:
    """Numbers are real unless the user says otherwise, however few their values."""
    table, total = inputs.table, float(inputs.weights.sum())
    if isinstance(kinds, Mapping):
        kinds = {name: kind for name, kind in kinds.items() if name != inputs.target}
    named = named_kinds(table, kinds)
    if odd := [
        n for n, kind in named.items() if kind not in ("real", "count", "category", "ignore")
    ]:
        raise SoftcountError(
            f"A predictor is 'real' or 'category', so give {listing(odd)} one of those kinds or "
            "'ignore'."
        )
    named = {name: "real" if kind == "count" else kind for name, kind in named.items()}
    numeric = [name for name in table.places if name not in named and _is_numbers(table, name)]
    verdicts = infer_kinds(table, [name for name in numeric if IDENTIFIER.fullmatch(name)], total)
    named |= {name: "real" for name in numeric if verdicts.get(name, ("real",))[0] != "ignore"}
    columns = describe(table, named, None, total)
    if texts := [column.name for column in columns if column.kind == "text"]:
        notice(f"Ignored {listing(texts)}, as it holds text.")
        columns = tuple(
            Column(c.name, "ignore", reason="it holds text") if c.name in texts else c
            for c in columns
        )
    if not used(columns):
        raise SoftcountError("No predictor is left to learn from.")
    return columns


def _is_numbers(table: Table, name: str) -> bool:
    if table.is_numeric(name):
        return True
    labels = table.labels(name)
    if labels.values.dtype == pl.Boolean or table.is_categorical(name):
        return table.library is None
    is_code = labels.values.dtype == pl.String and labels.values.str.contains(CODE).any()
    return not is_code and not np.isnan(labels.numbers()).any()


def constants(fitted: RegressionFit) -> dict[str, float]:
    """The values of the predictors that have had only one."""
    terms = fitted.model.terms
    return {
        c.name: float(low) for c, low in zip(terms.reals, terms.low, strict=False) if c.constant
    }


def joined(columns: Sequence[Column], others: Sequence[Column]) -> tuple[Column, ...]:
    """The columns with the levels of another model's."""
    theirs = {column.name: column for column in used(others)}
    kinds = [{(column.name, column.kind) for column in used(own)} for own in (columns, others)]
    if odd := sorted({name for name, _ in kinds[0] ^ kinds[1]}):
        raise SoftcountError(
            f"The two models must have the same predictors, of the same kinds, and differ in "
            f"{listing(odd)}."
        )
    return tuple(
        replace(c, levels=c.index.joined(other.levels)) if (other := theirs.get(c.name)) else c
        for c in columns
    )


def encoded(inputs: Inputs, terms: Terms, target: str, threads: Threads) -> tuple[Rows, Unseen]:
    """Rows of three groups: the reals, the categories and the target."""
    values, unseen = encode(inputs.table, [terms.reals, terms.categories], threads)
    targets = np.full((inputs.table.n_rows, 1), np.nan)
    if inputs.labels is not None:
        single = inputs.labels.with_places({target: inputs.labels.place(CELL)})
        (targets,), _ = encode(single, [[Column(target, "real")]], threads)
    codes = values[1] if terms.categories else np.empty((len(targets), 0), np.uint8)
    return Rows((values[0], codes, targets), inputs.weights), unseen
