"""What each column will show, given the probabilities of the states to come."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.families.base import Family
from softcount.families.categorical.category import Categorical
from softcount.families.distribution import moments_of, quantiles_of
from softcount.families.gaussian.regression import NO_FORECAST
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.tables.columns import Column
from softcount.tables.decoding import decode
from softcount.threads import Threads, spans

MOST_LEVELS = 20  # a category with more gets the probability of its likeliest level alone
MOST_WORDS = 5
AT_ONCE = 1 << 18  # numbers

Cells = Iterator[tuple[str, Any]]


def states_ahead(model: HiddenMarkovModel, log_next: Floats, steps: int) -> Floats:
    """(sequences × steps, states), from the (sequences, states) log prediction of the first."""
    result = np.empty((len(log_next), steps, model.n_states))
    result[:, 0] = np.exp(log_next)
    for step in range(1, steps):
        result[:, step] = result[:, step - 1] @ model.chain.transitions
    return np.asarray(result / result.sum(axis=2, keepdims=True)).reshape(-1, model.n_states)


def column_ahead(
    model: HiddenMarkovModel, column: Column, chances: Floats, interval: float, threads: Threads
) -> Cells:
    """The forecast's headers and cells for one column. `chances` is (rows, states)."""
    if any(family.design for family in model.families):
        raise SoftcountError(NO_FORECAST)
    family = next(family for family in model.families if column in family.columns)
    place = family.columns.index(column)
    if isinstance(family, Categorical):
        return _levels(column, family.table(place), chances)
    if column.kind == "text":
        return _words(column, family.parameters[family.parameter_parts[0]], chances)
    return _numbers(family, place, chances, interval, threads)


def _rows(chances: Floats, width: int) -> list[slice]:
    return spans(len(chances), max(AT_ONCE // width, 1))


def _levels(column: Column, table: Floats, chances: Floats) -> Cells:
    best = np.empty(len(chances), np.intp)
    for span in _rows(chances, table.shape[1]):
        best[span] = (chances[span] @ table).argmax(axis=1)
    yield column.name, decode(column, best + 1)
    if len(column.levels) > MOST_LEVELS:
        yield f"{column.name}_probability", (chances * table.T[best]).sum(axis=1)
    else:
        for level, own in zip(column.levels, table.T, strict=True):
            yield f"{column.name}_probability_{level}", chances @ own


def _words(column: Column, table: Floats, chances: Floats) -> Cells:
    texts = [
        " ".join(str(column.levels[word]) for word in words)
        for span in _rows(chances, table.shape[1])
        for words in np.argsort(-chances[span] @ table, axis=1, kind="stable")[:, :MOST_WORDS]
    ]
    yield column.name, pl.Series(texts, dtype=pl.String)


def _numbers(
    family: Family, place: int, chances: Floats, interval: float, threads: Threads
) -> Cells:
    column = family.columns[place]
    results = np.zeros((4, len(chances)))
    if column.constant:
        results[[0, 2, 3]] = family.parameters["mean"][0, place]
    else:
        components = family.distribution(place, np.arange(family.n_states))
        means, variances = moments_of(components)

        def visit(span: slice) -> None:
            own = chances[span]
            mean = means[0] + own @ (means - means[0])
            squares = np.where(own > 0, variances + (means - mean[:, None]) ** 2, 0.0)
            spread = np.sqrt((own * squares).sum(axis=1))
            ends = (_quantile(components, own, (1 + side * interval) / 2) for side in (-1, 1))
            results[:, span] = mean, spread, *ends

        threads.run(visit, _rows(chances, 4 * family.n_states))
    for suffix, cells in zip(("", "_std", "_low", "_high"), results, strict=True):
        yield column.name + suffix, cells


def _quantile(components: Any, chances: Floats, share: float) -> Floats:
    """Each row's mixture has its quantile between its components' own. Bisect all rows at once."""
    ends, whole = quantiles_of(components, share), hasattr(components, "pmf")
    close = (
        1.0 if whole else 1e-10 * np.sqrt(np.nan_to_num(moments_of(components)[1].min(), posinf=0))
    )
    low, high = np.full(len(chances), ends.min() - whole), np.full(len(chances), ends.max())
    while True:
        middle = (low + high) // 2 if whole else (low + high) / 2
        if not ((high - low > close) & (low < middle) & (middle < high)).any():
            return high
        below = (chances * components.cdf(middle[:, None])).sum(axis=1) < share
        low, high = np.where(below, middle, low), np.where(below, high, middle)
