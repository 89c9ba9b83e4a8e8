"""Imputing, querying, sampling and explaining, in the user's own labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats, Integers, log
from softcount.errors import SoftcountError, counted, listing, notice, unknown
from softcount.estimators.findings import QueryRow, column_for, question, together
from softcount.estimators.inputs import cell_gaps
from softcount.families.base import CellEvidence
from softcount.families.distribution import Distribution
from softcount.families.roles import Conditioned, Roles
from softcount.models import inference
from softcount.models.conditioning import require_given, rows_to_draw
from softcount.models.fit import MixtureFit, StateFit
from softcount.tables.columns import Column, Index, Label, as_label, used
from softcount.tables.containers import series_of
from softcount.tables.decoding import decode, in_library, with_cells
from softcount.tables.encoding import Rows, announce_unseen, blank, encode
from softcount.tables.table import Table
from softcount.threads import SERIAL, Threads


def announce_impossible(count: int) -> None:
    if count:
        notice(
            f"The model gives probability 0 to {counted(count, 'row')} in every state; such rows "
            "get the prior shares. estimate='map' avoids probabilities of 0."
        )


def predictions(states: Sequence[Label], best: Integers, chances: Floats) -> dict[str, Any]:
    """The columns that the command line adds to the rows."""
    named = {f"probability_{state}": own for state, own in zip(states, chances.T, strict=True)}
    return {"prediction": series_of(states).gather(best), **named}


def impute(
    fitted: StateFit,
    table: Table,
    believe: Callable[[Rows, Integers], Iterable[inference.Inferred]],
    random: np.random.Generator | None,
    threads: Threads,
) -> Any:
    """`believe` gives the posterior states of some of the encoded rows."""
    model = fitted.model
    has_labels = fitted.target is not None and fitted.state_name in table.places
    label_group = [Column(fitted.state_name, "category", fitted.states)] if has_labels else []
    (*values, codes), unseen = encode(table, [*model.groups, label_group], threads)
    if fitted.columns[0].is_matrix:
        return table.matrix.copy() if table.library is None else with_cells(table, {})
    labels = codes[:, 0].astype(np.intp) - 1 if has_labels else None
    rows = Rows(tuple(values), np.broadcast_to(1.0, table.n_rows), labels)
    require_given(model, rows, table)
    announce_unseen(unseen)
    gaps = cell_gaps(model.groups, rows)
    gaps = gaps if labels is None else np.column_stack([gaps, labels < 0])
    if not len(incomplete := np.flatnonzero(gaps.any(axis=1))):
        return with_cells(table, {})
    beliefs = believe(rows, incomplete)
    filled, states, impossible = inference.complete(model, rows[incomplete], beliefs, random)
    announce_impossible(impossible)
    groups = zip([*model.groups[1:], label_group], [*filled, states[:, None] + 1], strict=True)
    cells = [(group, place, own) for group, own in groups for place in range(len(group))]
    changes, unfilled = {}, []
    for (group, place, own), empty in zip(cells, gaps[incomplete].T, strict=True):
        column = group[place]
        if isinstance(column, Conditioned):
            unfilled += [column.name] if empty.any() else []
            continue
        if column.name in unseen or column.kind == "text":  # unknown to the model, yet not empty
            empty = empty & (table.labels(column.name).codes[incomplete] == 0)
        if empty.any() and (random or column.kind != "text"):
            changes[column.name] = (
                incomplete[empty],
                decode(column, own[empty] if column.kind == "text" else own[empty, place]),
            )
    if unfilled:
        notice(
            f"The gaps in {listing(unfilled)} stay empty, as do responses that rest on them: a "
            "predictor or covariate has no model to fill it from."
        )
    return with_cells(table, changes)


def sample(
    fitted: StateFit,
    states: Integers,
    random: np.random.Generator,
    state_column: str | None,
    front: Mapping[str, pl.Series] | None = None,
    given: Rows | None = None,
) -> Any:
    """A row from each of these states, after the columns in `front`. See `rows_to_draw`."""
    given = rows_to_draw(fitted, None, len(states)) if given is None else given
    values = inference.draw_rows(fitted.model, given, states, random)
    if fitted.columns[0].is_matrix:
        return values[0]
    cells = {
        column.name: decode(column, own if column.kind == "text" else own[:, place])
        for group, own in zip(fitted.model.groups[1:], values, strict=True)
        for place, column in enumerate(group)
    }
    cells = {**(front or {}), **{c.name: cells[c.name] for c in used(fitted.columns)}}
    if name := state_column or (fitted.target and fitted.state_name):
        if name in cells:
            raise SoftcountError(f"The model already has a column {name!r}. Choose another name.")
        cells[name] = series_of(fitted.states).gather(states)
    return in_library(pl.DataFrame(cells), fitted.library)


def query(fitted: MixtureFit, target: Any, given: Any) -> Distribution:
    model, state = fitted.model, fitted.state_name
    aliases = {"state", "class", "component", "group"} - {c.name for c in fitted.columns}

    def resolve(key: Any) -> str:
        return (
            state if str(key) in aliases else column_for(key, fitted.columns, fitted.named, state)
        )

    target, given = question(target, given, resolve)
    if fitted.columns[0].is_matrix and set(given) - {state}:
        raise SoftcountError("Give word counts to predict_proba as a matrix, not to query.")
    _require_conditions(Roles.of(fitted.columns), target, given)
    rows = _evidence(fitted, given)
    _, posterior, scores = next(inference.infer(model, rows, SERIAL))
    if scores[0] == -np.inf:
        raise SoftcountError(f"The model gives probability 0 to {_cause(fitted, given)}.")
    for family, values in zip(model.families, model.inputs(rows.values), strict=True):
        for place, column in enumerate(family.columns):
            if column.name == target:
                return family.query(values, place, posterior[:, 0])
    return Distribution(state, dict(zip(fitted.states, posterior[:, 0].tolist(), strict=True)))


def _require_conditions(roles: Roles, target: str, given: Mapping[str, Any]) -> None:
    if target in roles.conditioned:
        raise SoftcountError(f"{target!r} is only conditioned on, so it has no distribution.")
    predictors = [x for y, own in roles.regress.items() if y in (target, *given) for x in own]
    if absent := [x for x in dict.fromkeys([*roles.covariates, *predictors]) if x not in given]:
        raise SoftcountError(f"The answer depends on {listing(absent)}. Give a value for each.")


def _evidence(fitted: MixtureFit, given: Mapping[str, Any]) -> Rows:
    """One encoded row. A misspelt level is an error here: it would change the question."""
    labels = None
    if (state := fitted.state_name) in given:
        labels = np.array([Index(fitted.states).find(as_label(given[state]))])
        if labels[0] < 0:
            raise unknown(f"{state} called", given[state], fitted.states)
    columns = {column.name: column for column in used(fitted.columns)}
    if fitted.columns[0].is_matrix:
        return Rows(tuple(blank(group, 1) for group in fitted.model.groups), np.ones(1), labels)
    values, unseen = encode(
        QueryRow({name: [given.get(name)] for name in columns}), fitted.model.groups, SERIAL
    )
    for name in unseen:
        raise unknown(f"level of {name!r} called", given[name], columns[name].levels)
    return Rows(values, np.ones(1), labels)


def _cause(fitted: MixtureFit, given: Mapping[str, Any]) -> str:
    """A set of findings that is impossible, and from which none can be dropped."""
    needed, conditioned = dict(given), Roles.of(fitted.columns).conditioned
    for name in [name for name in given if name not in conditioned]:
        rest = {other: value for other, value in needed.items() if other != name}
        if inference.score_rows(fitted.model, _evidence(fitted, rest), SERIAL)[0] == -np.inf:
            needed = rest
    return together(needed)


def explain(fitted: MixtureFit, row: Rows) -> pl.DataFrame:
    """The most probable state first, and within each state the strongest evidence first."""
    model = fitted.model
    found = [CellEvidence(None, None, log(model.shares))]
    for family, values in zip(model.families[1:], row.values[1:], strict=True):
        found += family.explain(values)
    logs = np.array([evidence.log_probability for evidence in found])  # (findings, states)
    ranking = np.argsort(-logs.sum(axis=0), kind="stable")
    columns = pl.Series([evidence.column for evidence in found], dtype=pl.String)
    cells = pl.Series(
        [None if e.value is None else str(as_label(e.value)) for e in found], dtype=pl.String
    )
    states, pieces = series_of(fitted.states), []
    for state in ranking:
        rival = ranking[min(1, len(ranking) - 1)] if state == ranking[0] else ranking[0]
        odds = _difference(logs[:, state], logs[:, rival])
        order = np.argsort(-abs(odds), kind="stable")
        piece = {
            "state": states.gather(np.full(len(order), state)),
            "against": states.gather(np.full(len(order), rival)),
            "column": columns.gather(order),
            "value": cells.gather(order),
            "log_probability": logs[order, state],
            "evidence": odds[order],
        }
        pieces.append(pl.DataFrame(piece))
    return pl.concat(pieces)


def _difference(own: Floats, rival: Floats) -> Floats:
    """A finding that rules out both states favours neither."""
    return np.subtract(own, rival, out=np.zeros_like(own), where=own != rival)
