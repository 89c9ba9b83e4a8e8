"""The lines of a summary in which each state is a column. Each has two headers, then its cells."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from softcount.arrays import Floats, log
from softcount.families.entries import Entry
from softcount.families.parameters import Role
from softcount.models.states.fit import StateFit
from softcount.report.parameters import (
    LinearFunction,
    entry_with,
    largest_slots,
    level_entry,
    linear_function,
    moments,
    noise_variance,
    other_entries,
)
from softcount.report.profiles import level_names
from softcount.report.terminal import MOST_COLUMNS, MOST_LEVELS, Line, printable
from softcount.tables.columns import Column

MOST_WORDS = 6


def headed(header: str, lines: Iterable[Line]) -> list[Line]:
    """Put the header before the first line, and a blank before the others."""
    return [["" if place else header, *line] for place, line in enumerate(lines)]


def percentages(probabilities: Floats) -> Line:
    return [f"{probability:.1%}" for probability in probabilities]


def column_lines(fit: StateFit, column: Column) -> list[Line]:
    if column.is_response:
        deviations = np.sqrt(noise_variance(fit, column.name).values[:, 0])
        lines = list(linear_lines(linear_function(fit, column.name)))
        lines.append(["residual sd", *(f"{deviation:,.4g}" for deviation in deviations)])
    elif column.is_categorical:
        lines = list(_level_lines(fit, column))
    elif column.is_text:
        lines = _word_lines(fit, column)
    else:
        lines = list(_number_lines(fit, column))
    return headed(printable(column.name), lines)


def linear_lines(function: LinearFunction) -> Iterator[Line]:
    intercepts, terms = function.intercept.values[:, 0], list(function.free_terms.items())
    yield ["intercept", *(f"{value:z,.5g}" for value in intercepts)]
    for slot, term in terms[:MOST_COLUMNS]:
        coefficients = function.coefficients.values[:, slot]
        yield [printable(term), *(f"{value:z,.4g}" for value in coefficients)]
    if len(terms) > MOST_COLUMNS:
        yield [f"({len(terms) - MOST_COLUMNS:,} more)", *[""] * len(intercepts)]


def _level_lines(fit: StateFit, column: Column) -> Iterator[Line]:
    table, names = level_entry(fit, column.name).values, level_names(column)
    listed = largest_slots(table, MOST_LEVELS)
    for level in listed[1:] if column.switch else listed:
        yield [printable(names[level]), *percentages(table[:, level])]
    if len(listed) < len(names):
        rest = np.delete(table, listed, 1).sum(axis=1)
        yield [f"({len(names) - len(listed):,} more)", *percentages(rest)]


def _word_lines(fit: StateFit, column: Column) -> list[Line]:
    """List the words that add most to each state's divergence from the whole."""
    table = level_entry(fit, column.name).values
    overall = fit.mixing_weights @ table
    divergences = table * (log(np.maximum(table, 1e-300)) - log(np.maximum(overall, 1e-300)))
    ranks = np.argsort(-divergences, axis=1)[:, :MOST_WORDS].T
    words = ([printable(column.levels[word], 16) for word in rank] for rank in ranks)
    return headed("telling words", words)


def _number_lines(fit: StateFit, column: Column) -> Iterator[Line]:
    """Give the mean and the standard deviation, and then the parameters that are neither."""
    family, place = fit.model.locate(column.name)
    mean, by_state = entry_with(fit, column.name, Role.MEAN), moments(family, place)
    if mean and len(family.declarations) == 1:  # it says all that there is to say
        yield _parameter_line(mean)
        return
    if by_state is not None:
        means, variances = by_state
        yield ["mean ± sd", *_measurements(means, np.sqrt(variances))]
    else:
        entries = [entry_with(fit, column.name, role) for role in (Role.MEAN, Role.VARIANCE)]
        yield from map(_parameter_line, filter(None, entries))
    for entry in other_entries(fit, column.name):
        if column.has_knots:
            yield [entry.part, *(f"{value:.4g}" for value in entry.values[:, 0])]
        else:
            yield _parameter_line(entry)


def _parameter_line(entry: Entry) -> Line:
    values = entry.values[:, 0]
    return [entry.part, *(f"{value:,.4g}" if value < 1e4 else f"{value:,.0f}" for value in values)]


def _measurements(means: Floats, deviations: Floats) -> Line:
    """Round to two digits of the least standard deviation that is not a collapse."""
    if not deviations.any():
        return [f"{mean:,.10g}" for mean in means]
    pairs = zip(means, deviations, strict=True)
    if abs(means).max() + deviations.max() <= 1e12:
        is_sound = (deviations > 0) & (deviations >= 1e-3 * np.median(deviations))
        decimals = 1 - math.floor(math.log10(deviations[is_sound].min()))
        if decimals <= 8:
            style = f"z,.{max(decimals, 0)}f"
            return [f"{mean:{style}} ± {deviation:{style}}" for mean, deviation in pairs]
    return [f"{mean:.5g} ± {deviation:.2g}" for mean, deviation in pairs]
