"""The verbs and results that the density estimators share."""

import sys
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted, listing, notice, unknown
from softcount.estimators.core import Core
from softcount.estimators.density import reading
from softcount.estimators.findings import QueryRow, column_for, question, together
from softcount.estimators.inputs import Inputs
from softcount.estimators.summary import MOST_COLUMNS, Summary, data_account, grid, printable
from softcount.families.columns import extend
from softcount.families.distribution import Distribution
from softcount.learning import settings
from softcount.models.density.fit import DensityFit
from softcount.models.density.points import Points
from softcount.models.fit import Record
from softcount.tables.columns import Column, used
from softcount.tables.decoding import in_library, with_cells
from softcount.tables.encoding import announce_unseen
from softcount.tables.schema import match
from softcount.tables.table import Table
from softcount.threads import SERIAL, Threads

MOST_PAIRS = 1_000_000_000  # of rows, for a summary; beyond this it scores only some rows


class DensityEstimator(Core[Any]):
    """A subclass chooses how to smooth the rows, which are all that is learned besides."""

    _kind: ClassVar[str]
    _kinds: ClassVar[tuple[str, ...]]  # of columns
    _is_unnormalised: ClassVar[bool] = False
    _state: DensityFit[Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    @abstractmethod
    def _smooth(
        self, points: Points, columns: tuple[Column, ...], named: bool, threads: Threads
    ) -> Any:
        """The model of these rows."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _parameters(self) -> list[tuple[str, str | None, float]]:
        """The part, column and value of each."""

    # Learning

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Keep the rows of a table, an array or a file. `sample_weight` may name a column of X."""
        inputs = reading.dense(X, sample_weight).present()
        columns = reading.columns_for(inputs, self.columns, self._kinds, self._kind)
        self._learn(inputs.table, inputs.weights, columns, None)
        return self

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Add more rows, with any new levels. The result is that of one fit to all the rows."""
        if not hasattr(self, "_state"):
            return self.fit(X, sample_weight=sample_weight)
        inputs = self._inputs(X, sample_weight)
        if inputs.table.n_rows:
            columns = extend(self._state.columns, inputs.table, None, 0.0, wake=False)
            self._learn(inputs.table, inputs.weights, columns, self._state)
        return self

    def merge(self, other: Self) -> Self:
        """Add the rows of another model, in place."""
        if not isinstance(other, type(self)):
            raise SoftcountError(f"A {self._kind} merges only with another.")
        own, points = self._fitted.model.points, other._fitted.model.points
        kinds = [{(c.name, c.kind) for c in each.columns} for each in (own, points)]
        if odd := sorted({name for name, _ in kinds[0] ^ kinds[1]}):
            raise SoftcountError(
                f"To merge, models need the same columns and kinds: see {listing(odd)}."
            )
        table = reading.frame_of(points.columns, points.values)
        return self.partial_fit(table, sample_weight=points.weights)

    def _learn(
        self,
        table: Table,
        weights: Floats,
        columns: tuple[Column, ...],
        old: DensityFit[Any] | None,
    ) -> None:
        named, library = (old.named, old.library) if old else (bool(table.library), table.library)
        with self._threads() as threads:
            points = reading.points_of(table, weights, used(columns), threads)
            points = reading.joined(old.model.points, points) if old else points
            model = self._smooth(points, columns, named, threads)
        self._state = DensityFit(model, columns, named, library)

    # Scoring

    def _inputs(self, X: Any, sample_weight: Any = None) -> Inputs:
        fitted, inputs = self._fitted, reading.dense(X, sample_weight)
        table = match(inputs.table, fitted.columns, fitted.named, self._kind)
        return Inputs(table, inputs.weights, None, None)

    def _cells(self, table: Table, threads: Threads) -> Floats:
        values, unseen = reading.cells_of(table, used(self._fitted.columns), threads)
        announce_unseen(unseen)
        return values

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """The log density of what each row shows."""
        with self._threads() as threads:
            rows = self._cells(self._inputs(X).table, threads)
            return np.asarray(self._fitted.model.log_density(rows, threads))

    def _totals(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, float]:
        inputs = self._inputs(X, sample_weight)
        with self._threads() as threads:
            rows, weights = self._cells(inputs.table, threads), inputs.weights
            if not (weight := weights[~np.isnan(rows).all(axis=1)].sum()):
                raise SoftcountError("No row shows anything to score.")
            scores = self._fitted.model.log_density(rows, threads)
        return float((weights * scores).sum()), float(weight), float(weights.sum())

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        total, _, weight = self._totals(X, y, sample_weight)
        return total / weight

    def _predictions(self, X: Any) -> dict[str, Any]:
        raise SoftcountError("A density has no classes to predict. Use score, impute or query.")

    # Filling in, asking and drawing

    def impute(self, X: Any, draw: bool = False, *, random_state: Any = None) -> Any:
        """A copy of X with each empty cell's mean, or likeliest level, given the rest of its row.

        With `draw`, a row's gaps are one joint random draw.
        """
        table, columns = self._inputs(X).table, used(self._fitted.columns)
        random = self._generator(random_state) if draw else None
        with self._threads() as threads:
            rows = self._cells(table, threads)
            filled, impossible = self._fitted.model.fill(rows, random, threads)
        if impossible:
            notice(
                f"The model gives density 0 to {counted(impossible, 'row')}; such rows are filled "
                "as if they showed nothing."
            )
        changes = {}
        for column, before, after in zip(columns, rows.T, filled.T, strict=True):
            # A level that is unknown to the model is not empty.
            empty = table.labels(column.name).codes == 0 if column.levels else np.isnan(before)
            if empty.any():
                changes[column.name] = np.flatnonzero(empty), reading.decoded(column, after[empty])
        return with_cells(table, changes)

    def query(self, target: Any, given: Mapping[Any, Any] | None = None) -> Distribution:
        """The distribution of a column, given the values of others."""
        fitted = self._fitted
        model, columns, layout = fitted.model, used(fitted.columns), (fitted.columns, fitted.named)
        name, known = question(target, given, lambda key: column_for(key, *layout))
        place = reading.place_of(name, *layout)
        findings = QueryRow({column.name: [known.get(column.name)] for column in columns})
        row, unseen = reading.cells_of(findings, columns, SERIAL)
        for column in (column for column in columns if column.name in unseen):
            raise unknown(f"level of {column.name!r} called", known[column.name], column.levels)
        found = next(found for some, found in model.donors(row, place, SERIAL) if len(some))
        if found.n_impossible:
            raise SoftcountError(f"The model gives density 0 to {together(known)}.")
        cells = model.points.distinct.values[found.points[0], place]
        if columns[place].is_numeric:
            answer = model.real_distribution(place, cells, found.probabilities[0])
            return Distribution._mixture(name, np.ones(1), answer)
        answer = model.level_probabilities(place, cells, found.probabilities[0])
        return Distribution(name, dict(zip(columns[place].levels, answer.tolist(), strict=True)))

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """A table of `n` new rows."""
        fitted, random = self._fitted, self._generator(random_state)
        with self._threads() as threads:
            rows = fitted.model.sample(settings.whole("n", n, 0), random, threads)
        return in_library(reading.frame_of(used(fitted.columns), rows), fitted.library)

    # Results

    def _rows_to_score(self) -> int:
        size = len(self._fitted.model.points.distinct.counts)
        return min(max(MOST_PAIRS // size, 1000), size)

    def _own_fit(self, most: int) -> tuple[float, float]:
        fitted: DensityFit[Any] = self._fitted
        with self._threads() as threads:
            return fitted.own_fit(most, threads)

    def _record_from(self, most: int) -> Record:
        points, total = self._fitted.model.points, self._own_fit(most)[0]
        empty = np.isnan(points.values).sum(axis=0).tolist()
        by_name = {column.name: own for column, own in zip(points.columns, empty, strict=True)}
        return Record(len(points.values), points.weight, by_name, total, (total,), True, 1, 1, 1)

    @property
    def _record(self) -> Record:
        """Exact, and so as dear as scoring all the rows."""
        return self._record_from(sys.maxsize)

    @property
    def n_parameters_(self) -> int:
        """The effective number: the sum of each row's share in its own density."""
        return max(round(self._own_fit(self._rows_to_score())[1]), 1)

    @property
    def n_iter_(self) -> int:
        """Nothing is iterated."""
        return int(not self.converged_)

    @property
    def converged_(self) -> bool:
        return bool(self._fitted)

    def _facts(self) -> dict[str, Any]:
        record = self._record_from(scored := self._rows_to_score())
        return {
            "model": self._kind,
            "columns": self.columns_,
            "n_parameters": self.n_parameters_,
            "n_rows": record.n_rows,
            "empty_cells": record.empty_cells,
            "log_likelihood": record.log_likelihood,
            "log_likelihood_is_exact": scored == len(self._fitted.model.points.distinct.counts),
            "bic": self._bic(record.log_likelihood, record.weight),
            "aic": 2 * self.n_parameters_ - 2 * record.log_likelihood,
            "converged": True,
        }

    def parameters(self) -> Any:
        """A tidy table with the columns part, state, column, level and value."""
        rows = [(part, None, column, None, value) for part, column, value in self._parameters()]
        schema = dict.fromkeys(("part", "state", "column", "level"), pl.String) | {
            "value": pl.Float64
        }
        return in_library(pl.DataFrame(rows, schema, orient="row"), self._fitted.library)

    def summary(self) -> Summary:
        """What was read, how well it is fitted, and how each column is smoothed, as text."""
        facts, record = self._facts(), self._record_from(scored := self._rows_to_score())
        fit = f"{self._title()}, about {counted(self.n_parameters_, 'effective parameter')}.\n"
        fit += f"Log-likelihood {record.log_likelihood:,.3f}, BIC {facts['bic']:,.3f}"
        fit += "." if facts["log_likelihood_is_exact"] else f", estimated from {scored:,} rows."
        found = {(column, part): x for part, column, x in self._parameters() if column is not None}
        names, parts = (list(dict.fromkeys(own)) for own in zip(*found, strict=True))
        lines = [["column", *parts]] + [
            [
                printable(name),
                *(f"{found[name, p]:.4g}" if (name, p) in found else "" for p in parts),
            ]
            for name in names[:MOST_COLUMNS]
        ]
        return Summary(
            "\n\n".join([data_account(self._fitted.outline(record)), fit, grid(lines, 1)])
        )
