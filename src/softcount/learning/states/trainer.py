"""From a blueprint and rows to the fit of a model that has one state per row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from softcount.errors import SoftcountError, listing, notice
from softcount.families.columns import describe, extend
from softcount.families.entries import Entry, keyed
from softcount.families.roles import Roles
from softcount.formats.parameters.states import SpecifiedStates
from softcount.formats.parameters.vocabulary import Vocabulary
from softcount.learning import fit as driver
from softcount.learning.fit import Outcome, RowCounts
from softcount.learning.passes import Past
from softcount.learning.settings import FitSettings
from softcount.learning.states import given, merging
from softcount.learning.states.roles import kinds_in_roles, roles_from
from softcount.learning.trainer import EMOptions, Trained
from softcount.models.source import Source
from softcount.models.states.blueprint import Blueprint, StateFitType, TableInfo
from softcount.models.states.conditioning import require_given
from softcount.models.states.fit import StateFit
from softcount.tables.columns import Index, Label
from softcount.tables.encoding import Rows, encode
from softcount.tables.inputs import Inputs, count_gaps
from softcount.tables.schema import announce_lookalikes, match
from softcount.threads import Threads
from softcount.types import KindsLike


@dataclass(frozen=True)
class StateTrainer(Generic[StateFitType]):
    """Settles the states, the columns and the given parameters, and hands them to the driver."""

    blueprint: Blueprint[StateFitType]
    options: EMOptions

    def fit(self, inputs: Inputs, start: StateFit | None) -> Trained[StateFitType]:
        """Learn from these rows alone, beginning at the parameters of any `start`."""
        blueprint, inputs = self.blueprint, inputs.without_target().present()
        table, vocabulary = inputs.table, vocabulary_of(type(blueprint))
        states = blueprint.states(inputs.distinct_labels(), start.states if start else ())
        announce_lookalikes({inputs.target or "labels": states})
        roles, kinds = self._roles_in(inputs), self._kinds_in(inputs)

        initial: list[Entry] = []
        if start:
            initial, kinds = given.adopted(start, table, kinds, roles, blueprint.model_name)
            if blueprint.is_classifier:
                initial = given.for_states(initial, start, states)
        kinds, weight = kinds_in_roles(roles, table, kinds), float(inputs.weights.sum())
        columns = roles.cast(describe(table, kinds, blueprint.threshold, weight))
        fixed = given.fixed_parameters(
            blueprint.fixed, initial, states, columns, blueprint.covariance, vocabulary
        )
        columns = given.with_levels_of(columns, initial + fixed, vocabulary)

        target = inputs.target or blueprint.default_target
        info = TableInfo(target, table.library is not None, table.library, inputs.timeline)
        layout = blueprint.layout(columns, states, info)
        settings = self._settings(states, fixed)
        settings = replace(settings, start=keyed(initial), watch=self.options.watch(initial))
        return self._learn(layout, inputs, settings, None)

    def partial_fit(self, inputs: Inputs, old: StateFitType, kept: float) -> Trained[StateFitType]:
        """Learn from these rows and from those of `old`, whose weights are multiplied by `kept`."""
        blueprint = self.blueprint
        self._require_same_arguments(old)
        table = match(inputs.table, old.columns, old.named, blueprint.model_name)
        if not table.n_rows:
            return Trained(old)
        states = blueprint.states(inputs.distinct_labels(), old.states)
        if not blueprint.is_classifier and states != old.states:
            raise SoftcountError(f"Labels must be among the model's states, {listing(old.states)}.")
        weight, constants = float(inputs.weights.sum()), merging.constant_values(old)
        columns = extend(old.columns, table, blueprint.kinds, weight, True, constants)
        columns = merging.without_late_gaussians(old, columns)

        info = TableInfo(old.target, old.named, old.library, inputs.timeline)
        layout = blueprint.layout(columns, states, info)
        settings = self._settings(states, given.for_states(old.fixed_entries(), old, states))
        past = _past(old, layout).faded(kept)
        return self._learn(layout, replace(inputs, table=table), settings, past)

    def merge(self, old: StateFitType, other: StateFitType) -> Trained[StateFitType]:
        """Learn from the statistics of two fits."""
        blueprint = self.blueprint
        self._require_same_arguments(old)
        columns = merging.joined_columns(old, other)
        if blueprint.is_classifier:
            states = blueprint.states(other.states, old.states)
        else:
            labels = merging.labelled_states(old, other, blueprint.noun)
            states = old.states if labels is None else blueprint.states(labels, ())

        info = TableInfo(old.target, old.named, old.library, old.timeline)
        layout = blueprint.layout(columns, states, info)
        settings = self._settings(states, given.for_states(old.fixed_entries(), old, states))
        names = [column.name for column in columns if not column.is_ignored]
        pasts = _past(old, layout), _past(other, layout)
        outcome = driver.merge(layout.model, settings, *pasts, names)
        if outcome.record.log_likelihood == -np.inf:
            raise SoftcountError(
                "What this model holds fixed or does not allow rules out the other's rows."
            )
        return self._trained(layout, outcome, replace(settings, max_iter=0))

    # Arguments

    def _kinds_in(self, inputs: Inputs) -> KindsLike | None:
        """A kind for the column of labels, sequences or times is passed over."""
        kinds = self.blueprint.kinds
        if not isinstance(kinds, Mapping):
            return kinds
        taken_out = set(inputs.roles()) - set(inputs.table.places)
        return {name: kind for name, kind in kinds.items() if name not in taken_out}

    def _roles_in(self, inputs: Inputs) -> Roles:
        names = inputs.table.places
        roles = _roles_among(self.blueprint, [*names, *filter(None, inputs.roles())])
        taken_out = [name for name in roles.names if name not in names]
        if taken_out:
            raise SoftcountError(
                f"{listing(taken_out)} holds the labels, sequences or times. To use it in regress "
                "or covariates too, add a copy under another name."
            )
        return roles

    def _require_same_arguments(self, old: StateFitType) -> None:
        if old.covariance != self.blueprint.covariance:
            raise SoftcountError(
                f"This model was fitted with covariance={old.covariance!r}. Fit it anew."
            )
        roles = _roles_among(self.blueprint, [column.name for column in old.columns])
        if not roles.agree_with(Roles.of(old.columns)):
            raise SoftcountError(
                "This model was fitted with other regress or covariates. Fit it anew."
            )

    def _settings(self, states: Sequence[Label], fixed: list[Entry]) -> FitSettings:
        vocabulary = vocabulary_of(type(self.blueprint))
        fixed = fixed + given.class_prior_entries(self.blueprint.class_prior, states, vocabulary)
        return replace(self.options.settings(len(states)), fixed=keyed(fixed))

    # EM

    def _learn(
        self, layout: StateFitType, inputs: Inputs, settings: FitSettings, past: Past | None
    ) -> Trained[StateFitType]:
        with self.options.resources.threads() as threads:
            parts = inputs.parts()
            encode_part = partial(_encoded, self.blueprint, layout, inputs.has_labels, threads)
            encoded = parts.map(encode_part).kept()
            by_part = encoded.gather(lambda pair: (len(pair[0].rows), pair[1]))
            parts.release()
            sizes, (first, *others) = zip(*by_part, strict=True)
            counts = sum(others, first)
            if not past and not counts.weight:
                raise SoftcountError("No row shows anything to learn from.")
            if self.blueprint.is_classifier:  # its states are not hidden, so none needs naming
                counts = replace(counts, labels=frozenset())
            sources = encoded.map(lambda pair: pair[0]).only(sizes)
            outcome = driver.fit(layout.model, sources, settings, threads, counts, past)
        return self._trained(layout, outcome, settings)

    def _trained(
        self, layout: StateFitType, outcome: Outcome[Any], settings: FitSettings
    ) -> Trained[StateFitType]:
        fit = replace(
            layout, model=outcome.model, statistics=outcome.statistics, record=outcome.record
        )
        return Trained(fit, partial(self._announce, fit, outcome, settings))

    def _announce(self, fit: StateFitType, outcome: Outcome[Any], settings: FitSettings) -> None:
        record, noun = outcome.record, self.blueprint.noun
        is_hidden, is_ml = not self.blueprint.is_classifier, not settings.rule.pseudo_rows

        def named(places: Sequence[int]) -> str:
            return f"{noun.capitalize()} {listing(fit.states[place] for place in places)}"

        if record.collapsed and (is_ml or is_hidden):
            support = "a floor, so the likelihood means little" if is_ml else "the prior alone"
            remedy = "estimate='map'" if is_ml else "another column kind"
            if is_hidden:
                remedy += f" or fewer {noun}s"
            notice(
                f"{named(record.collapsed)} collapsed: its rows do not vary in some direction, "
                f"as when they are too few, tied or collinear. That variance rests on {support}. "
                f"Consider {remedy}."
            )
        # Variational Bayes is meant to empty the states that it does not need.
        if record.emptied and is_hidden and not settings.rule.keeps_posterior:
            notice(f"{named(record.emptied)} is empty: no row belongs to it. Use fewer {noun}s.")
        self.blueprint.announce(fit)
        driver.announce_end(outcome, settings)


def vocabulary_of(blueprint: type[Blueprint[Any]]) -> Vocabulary:
    """Give the parameters that a user can name in this class of model."""
    return Vocabulary.of_states(blueprint.latent, regressions=not blueprint.is_classifier)


def specified_fit(blueprint: Blueprint[StateFitType], specified: SpecifiedStates) -> StateFitType:
    """Make the fit of a model whose parameters were specified by hand."""
    columns = specified.columns
    roles = _roles_among(blueprint, [column.name for column in columns])
    if not roles.agree_with(Roles.of(columns)):
        raise SoftcountError(
            f"The coefficients do not suit this {blueprint.model_name}'s arguments."
        )
    info = TableInfo(blueprint.default_target, specified.named)
    blank = blueprint.blank(columns, specified.states, info)
    return replace(blank, model=blank.model.with_entries(keyed(specified.entries)))


def _roles_among(blueprint: Blueprint[Any], names: Collection[str]) -> Roles:
    return roles_from(blueprint.regress, blueprint.covariates, names)


def _encoded(
    blueprint: Blueprint[StateFitType],
    layout: StateFitType,
    has_labels: bool,
    threads: Threads,
    inputs: Inputs,
) -> tuple[Source[Any], RowCounts]:
    """Encode and count one part of a table. This may run on a worker."""
    groups = layout.model.groups
    values, _ = encode(inputs.table, groups, threads)
    labels = inputs.label_codes(layout.states)[0] if has_labels else None
    rows = Rows(values, inputs.weights, labels)
    require_given(layout.model, rows, inputs.table)
    inputs.table.release()
    rows, empty_cells = count_gaps(groups, rows, threads)
    return blueprint.source(layout, inputs, rows, threads), RowCounts.of(rows, empty_cells)


def _past(old: StateFit, layout: StateFit) -> Past:
    """Carry an earlier fit's rows over to a layout that may have more levels and states."""
    assert old.statistics
    assert old.record
    entries = given.for_states(old.model.entries(old.statistics), old, layout.states)
    index = Index(layout.states)
    labelled = sorted({index.find(old.states[place]) for place in old.record.labelled})
    record = replace(old.record, labelled=tuple(labelled))
    return Past(layout.model.statistics_from(keyed(entries)), old.offset(), record)
