"""What two models that were fitted apart must have in common, and what they have together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softcount.errors import SoftcountError, listing, notice
from softcount.families.entries import Entry
from softcount.families.roles import Conditioned, Response, Roles, terms_of
from softcount.models.fit import StateFit
from softcount.models.states import state_weights
from softcount.tables.columns import Column, Label, Switch, in_order, used
from softcount.tables.inference import EMPTY


def named_states(one: StateFit, other: StateFit, noun: str) -> list[Label] | None:
    """The labels that gave the states an identity. None if the states agree as they stand."""
    labels: set[Label] = set()
    most_nameless = 0
    for fitted in one, other:
        assert fitted.record
        assert fitted.statistics
        labels.update(fitted.states[place] for place in fitted.record.labelled)
        rest = np.delete(state_weights(fitted.statistics), fitted.record.labelled)
        most_nameless = max(most_nameless, len(rest) if rest.any() else 0)
    if most_nameless <= 1 and set(one.states) == set(other.states):
        return None  # a single state without a label is the one that is left
    if most_nameless:
        raise SoftcountError(
            f"These models cannot be merged: their {noun}s are hidden, so one model's first {noun} "
            f"need not be the other's. Fit both with labels for every {noun}, or use partial_fit."
        )
    return list(in_order(labels))


def joined_columns(one: StateFit, other: StateFit) -> tuple[Column, ...]:
    """The first model's columns, with the levels and words of both."""
    roles = Roles.of(one.columns)
    if one.covariance != other.covariance or not roles.agree_with(Roles.of(other.columns)):
        raise SoftcountError(
            "To be merged, models need the same covariance, regress and covariates."
        )
    if roles.covariates:
        raise SoftcountError(
            "Models with covariates cannot be merged, since no statistics sum up a logit exactly. "
            "Use partial_fit, or fit all the rows together."
        )
    own, theirs = ({column.name: column for column in f.columns} for f in (one, other))
    pairs = (own, theirs), (theirs, own)
    if odd := [c.name for a, b in pairs for c in used(a.values()) if c.name not in b]:
        raise SoftcountError(
            f"Only one of the models has {listing(odd)}. Fit both to the same columns."
        )
    return tuple(_joined(c, theirs.get(c.name, c), one, other) for c in one.columns)


def _joined(own: Column, theirs: Column, one: StateFit, other: StateFit) -> Column:
    name = own.name
    if EMPTY in (own.reason, theirs.reason):
        column = theirs if own.reason == EMPTY else own
        if _is_joint(column, one):
            raise SoftcountError(
                f"Column {name!r} is empty in one model's rows, so it has no covariances to add. "
                "Use covariance='diag', or fit all the rows together."
            )
        return column
    if own.kind != theirs.kind or own.family != theirs.family:
        raise SoftcountError(
            f"Column {name!r} is {own.kind!r} in one model and {theirs.kind!r} in the other. Name "
            "its kind in columns= for both."
        )
    forms = [
        (c.is_matrix and len(c.levels), c.switch and c.switch.threshold) for c in (own, theirs)
    ]
    if forms[0] != forms[1]:
        raise SoftcountError(f"The models differ in the width or the binarize of {name!r}.")
    if own.switch and theirs.switch:
        off, on = min(own.switch.off, theirs.switch.off), max(own.switch.on, theirs.switch.on)
        return replace(own, switch=Switch(own.switch.threshold, off, on))
    if own.is_matrix:
        return own
    constant = own.constant and theirs.constant and _value(one, name) == _value(other, name)
    result = replace(own, levels=own.index.joined(theirs.levels), constant=constant)
    if isinstance(own, Conditioned) and not set(terms_of(theirs)) <= set(terms_of(result)):
        raise SoftcountError(f"The models spell the levels of {name!r} differently.")
    return result


def _is_joint(column: Column, fitted: StateFit) -> bool:
    is_plain = column.kind == "real" and not isinstance(column, Conditioned | Response)
    return is_plain and fitted.covariance in ("full", "tied")


def without_late_joint(old: StateFit, columns: Sequence[Column]) -> tuple[Column, ...]:
    """A column that was empty so far cannot join jointly Gaussian ones, whose rows count whole."""
    if not any(_is_joint(column, old) for column in old.columns):
        return tuple(columns)
    pairs = list(zip(old.columns, columns, strict=True))
    if late := [new.name for was, new in pairs if was.reason == EMPTY and _is_joint(new, old)]:
        notice(
            f"Ignored {listing(late)}, as it was empty in the first batch, whose covariances with "
            "it are unknown. Fit anew: to all the rows, or with covariance='diag'."
        )
    return tuple(was if was.name in late else new for was, new in pairs)


def constants(fitted: StateFit) -> dict[str, float]:
    """The values of the columns that have had only one."""
    return {c.name: _value(fitted, c.name) for c in fitted.columns if c.constant}


def _value(fitted: StateFit, name: str) -> float:
    """That of a constant column, which may be a predictor: its mean where most was counted."""
    counted = {(e.part, e.column): e for e in fitted.model.entries(fitted.statistics)}
    mean: Entry = next(
        entry
        for (part, column), entry in counted.items()
        if part == "mean" and name in (entry.levels or [str(column)])
    )
    state = counted["count", mean.column].values[:, 0].argmax()
    return float(mean.values[state, list(mean.levels or [name]).index(name)])
