"""A table's columns become a regression's predictors, which are reals or categories."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import polars as pl

from softcount.errors import SoftcountError, listing, notice
from softcount.families.auto.choice import kept_plain
from softcount.families.columns import describe, infer_columns, named_kinds, undecided_names
from softcount.families.kinds import KindLike, kind_of
from softcount.families.registry import Real
from softcount.forks import require_threads
from softcount.tables.columns import Column, used
from softcount.tables.doubts import doubt_codes, doubt_identifiers
from softcount.tables.inference import CODE, IDENTIFIER, checkboxes
from softcount.tables.inputs import CELL, Inputs
from softcount.tables.kinds import IGNORED
from softcount.tables.table import Table
from softcount.types import KindsLike


def predictor_columns(inputs: Inputs, kinds: KindsLike | None) -> tuple[Column, ...]:
    """Describe the predictors. Numbers are real unless named otherwise, however few they are."""
    table = inputs.table
    weight = float(inputs.weights.sum())
    if isinstance(kinds, Mapping):
        if inputs.target in kinds:
            kind = kind_of(cast(KindLike, kinds[inputs.target]))
            _announce_unused_kind(Column(str(inputs.target), kind))
        kinds = {name: kind for name, kind in kinds.items() if name != inputs.target}
    named = [Column(name, kind) for name, kind in named_kinds(table, kinds).items()]
    unusable = [
        column.name
        for column in used(named)
        if not (column.is_gaussian or column.is_count or column.is_categorical)
    ]
    if unusable:
        raise SoftcountError(
            f"A predictor is 'real' or 'category', so give {listing(unusable)} one of those kinds "
            "or 'ignore'."
        )
    chosen = {column.name: Real() if column.is_count else column.kind for column in named}
    numeric = [name for name in table.places if name not in chosen and _holds_numbers(table, name)]
    doubtful = infer_columns(table, list(filter(IDENTIFIER.fullmatch, numeric)), weight)
    row_numbers = {name for name, column in doubtful.items() if column.is_ignored}
    inferred = row_numbers.union(checkboxes(table, numeric))
    reals = [name for name in numeric if name not in inferred]
    chosen |= dict.fromkeys(reals, Real())
    doubt_identifiers(table, reals)
    if inputs.labels and inputs.target:
        target = inputs.labels.with_places({inputs.target: inputs.labels.place(CELL)})
        doubt_codes(target, [inputs.target])
    undecided = undecided_names(table, kinds)
    columns = describe(table, chosen, None, weight, is_plain=True)
    columns = tuple(kept_plain(c) if c.name in undecided else c for c in columns)
    texts = [column.name for column in columns if column.is_text]
    if texts:
        notice(f"Ignored {listing(texts)}, as it holds text.")
    columns = tuple(
        Column(column.name, IGNORED, reason="it holds text") if column.is_text else column
        for column in columns
    )
    if not used(columns):
        raise SoftcountError("No predictor is left to learn from.")
    return columns


def _announce_unused_kind(target: Column) -> None:
    """A count is read as real throughout a regression, but another kind may seem to give a GLM."""
    if target.is_numeric and not (target.is_gaussian or target.is_count):
        notice(
            f"The kind {target.kind.name!r} has no effect on the target {target.name!r}, which is "
            "Gaussian about its line. For a skewed target, consider its logarithm."
        )


def _holds_numbers(table: Table, name: str) -> bool:
    if table.is_numeric(name):
        return True
    labels = table.labels(name)
    if labels.values.dtype == pl.Boolean or table.is_categorical(name):
        return table.library is None
    require_threads("Inferring the kinds of columns")
    is_code = labels.values.dtype == pl.String and labels.values.str.contains(CODE).any()
    return not is_code and not np.isnan(labels.numbers()).any()
