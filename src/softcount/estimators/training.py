"""The learning half of the estimators: from the user's arguments to a `StateFit`."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from softcount.errors import SoftcountError, listing, notice
from softcount.estimators import conditioning, given, merging
from softcount.estimators.core import Core
from softcount.estimators.inputs import Inputs, account
from softcount.estimators.opening import opened
from softcount.estimators.runs import watch_of
from softcount.families.columns import describe, extend
from softcount.families.entries import Entry, keyed
from softcount.families.parameters import Parameter
from softcount.families.roles import Roles
from softcount.formats.vocabulary import Vocabulary
from softcount.learning.fit import (
    Outcome,
    RowCounts,
    announce_end,
    fit,
    merge,
)
from softcount.learning.passes import Past
from softcount.learning.progress import Report, progress_bar
from softcount.learning.settings import FitSettings, remaining
from softcount.models.fit import StateFit
from softcount.models.logit import LogitWeights
from softcount.models.source import Source
from softcount.models.weights import MixingWeights
from softcount.tables.columns import Column, Index, Label, used
from softcount.tables.encoding import Rows, encode
from softcount.tables.schema import announce_lookalikes, match
from softcount.tables.sequences import Timeline
from softcount.threads import Threads

State = TypeVar("State", bound=StateFit)


class Training(Core[State]):
    """A subclass says where its states come from."""

    _is_classifier: ClassVar[bool]
    _noun: ClassVar[str]  # for a state, in messages
    _latent: ClassVar[tuple[Parameter, ...]] = MixingWeights.declarations

    @classmethod
    def _vocabulary(cls) -> Vocabulary:
        return Vocabulary.of_states(cls._latent, regressions=not cls._is_classifier)

    @abstractmethod
    def _states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        """The states, from the data's labels and the states of a start or of earlier batches."""

    @abstractmethod
    def _layout(
        self,
        columns: tuple[Column, ...],
        states: tuple[Label, ...],
        target: str | None,
        named: bool,
        library: str | None,
    ) -> State:
        """What will be learned, with no parameters yet."""

    @abstractmethod
    def _source(self, layout: State, inputs: Inputs, rows: Rows, threads: Threads) -> Source[Any]:
        """A part's encoded rows, ready for EM."""

    def _order(self, **options: Any) -> Timeline | None:
        """How rows make sequences, if they do."""
        return None

    def _read(self, X: Any, labels: Any, sample_weight: Any, **options: Any) -> Inputs:
        return Inputs.of(X, labels, sample_weight)

    def _covariance(self) -> str:
        return "diag"

    def _roles(self, known: Collection[str]) -> Roles:
        return Roles({}, [])

    def _threshold(self) -> float | None:
        return None

    def _given_shares(self, states: Sequence[Label]) -> list[Entry]:
        return []

    def _fit(
        self,
        X: Any,
        labels: Any,
        sample_weight: Any,
        start: Any,
        declared: Sequence[Label] = (),
        **options: Any,
    ) -> None:
        if start is not None and not isinstance(start, Training):
            raise SoftcountError("start must be a fitted model, or one made by from_parameters.")
        reading = opened(
            self, self._read, X, labels, sample_weight, self._order(**options), **options
        )
        with progress_bar(self.progress, "Reading") as report, reading as inputs:
            inputs = inputs.without_target().present()
            table, kinds = inputs.table, self.columns
            if isinstance(kinds, Mapping):
                taken = set(inputs.roles()) - set(table.places)
                kinds = {name: kind for name, kind in kinds.items() if name not in taken}
            before = start._fitted.states if start else ()
            states = self._states([*inputs.distinct_labels(), *declared], before)
            announce_lookalikes({inputs.target or "labels": states})
            begin: list[Entry] = []
            roles = self._roles([*table.places, *filter(None, inputs.roles())])
            if busy := [name for name in roles.names if name not in table.places]:
                raise SoftcountError(
                    f"{listing(busy)} holds the labels, sequences or times. To use it in regress "
                    "or covariates too, add a copy under another name."
                )
            if start:
                begin, kinds = given.adopt(start._fitted, table, kinds, roles, type(self).__name__)
                begin = given.restated(begin, before, states) if self._is_classifier else begin
            kinds = conditioning.kinds_for(roles, table, kinds)
            columns = describe(table, kinds, self._threshold(), float(inputs.weights.sum()))
            columns = roles.cast(columns)
            held = given.held(
                self.fixed, begin, states, columns, self._covariance(), self._vocabulary()
            )
            columns = given.widened(columns, begin + held)
            target = inputs.target or ("class" if self._is_classifier else None)
            layout = self._layout(columns, states, target, table.library is not None, table.library)
            self._learn(layout, inputs, begin, held, None, report)

    def _fit_more(
        self,
        X: Any,
        labels: Any,
        sample_weight: Any,
        declared: Sequence[Label] = (),
        forget: float = 0.0,
        **options: Any,
    ) -> None:
        left = remaining(forget)
        if not hasattr(self, "_state"):
            self._fit(X, labels, sample_weight, None, declared, **options)
            return
        old = self._to_go_on_from()
        reading = opened(
            self, self._read, X, labels, sample_weight, self._order(**options), **options
        )
        with progress_bar(self.progress, "Reading") as report, reading as inputs:
            table = match(inputs.table, old.columns, old.named, type(self).__name__)
            if not table.n_rows:
                return
            states = self._states([*inputs.distinct_labels(), *declared], old.states)
            if not self._is_classifier and states != old.states:
                raise SoftcountError(
                    f"Labels must be among the model's states, {listing(old.states)}."
                )
            total = float(inputs.weights.sum())
            columns = extend(old.columns, table, self.columns, total, True, merging.constants(old))
            columns = merging.without_late_joint(old, columns)
            held = given.restated(old.fixed_entries(), old.states, states)
            layout = self._layout(columns, states, old.target, old.named, old.library)
            self._learn(layout, replace(inputs, table=table), [], held, old, report, left)

    def _to_go_on_from(self) -> State:
        old = self._fitted_with_statistics()
        if old.covariance != self._covariance():
            raise SoftcountError(
                f"This model was fitted with covariance={old.covariance!r}. Fit it anew."
            )
        if not self._roles(self.columns_).agree_with(Roles.of(old.columns)):
            raise SoftcountError(
                "This model was fitted with other regress or covariates. Fit it anew."
            )
        return old

    def merge(self, other: Self) -> Self:
        """Add the statistics of a model that was fitted to other rows, in place.

        Where nothing was hidden, the result is that of one fit to all the rows, under this
        model's settings. Hidden states can be merged only if labels named them in both fits.
        """
        name = type(self).__name__
        if not isinstance(other, Training) or other._noun != self._noun:
            raise SoftcountError(f"A {name} merges only with another, not {type(other).__name__}.")
        old, new = self._to_go_on_from(), other._fitted_with_statistics()
        columns, states = merging.joined_columns(old, new), old.states
        if self._is_classifier:
            states = self._states(new.states, old.states)
        elif (labels := merging.named_states(old, new, self._noun)) is not None:
            states = self._states(labels, ())
        layout = self._layout(columns, states, old.target, old.named, old.library)
        held = given.restated(old.fixed_entries(), old.states, states) + self._given_shares(states)
        plan = replace(self._plan(len(states), None), fixed=keyed(held))
        names = [column.name for column in used(columns)]
        outcome = merge(layout.model, plan, _past(old, layout), _past(new, layout), names)
        if outcome.record.log_likelihood == -np.inf:
            raise SoftcountError(
                "What this model holds fixed or does not allow rules out the other's rows."
            )
        self._state = replace(
            old,
            model=outcome.model,
            columns=columns,
            states=states,
            statistics=outcome.statistics,
            record=outcome.record,
        )
        self._announce(outcome, replace(plan, max_iter=0))
        return self

    def _learn(
        self,
        layout: State,
        inputs: Inputs,
        start: list[Entry],
        held: list[Entry],
        old: State | None,
        report: Report | None,
        left: float = 1.0,
    ) -> None:
        blank, states = layout.model, layout.states
        fixed = keyed(held + self._given_shares(states))
        plan = replace(self._plan(len(states), report), start=keyed(start), fixed=fixed)
        plan = replace(plan, watch=watch_of(self, start, old is None))
        if inputs.timeline:
            layout = replace(layout, timeline=inputs.timeline)  # type: ignore[call-arg]
        with self._threads() as threads:
            parts = inputs.parts()
            encoded = parts.map(
                partial(self._counted_source, layout, inputs.has_labels, threads)
            ).kept()
            each, sizes = zip(*encoded.gather(lambda x: (x[1], len(x[0].rows))), strict=True)
            parts.release()
            counts = sum(each[1:], each[0])
            if not old and not counts.weight:
                raise SoftcountError("No row shows anything to learn from.")
            sources = encoded.map(lambda own: own[0]).only(sizes)
            past = _past(old, layout).faded(left) if old else None
            if self._is_classifier:
                counts = replace(counts, labels=frozenset())
            outcome = fit(blank, sources, plan, threads, counts, past)
        self._state = replace(
            layout, model=outcome.model, statistics=outcome.statistics, record=outcome.record
        )
        self._announce(outcome, plan)

    def _counted_source(
        self, layout: State, has_labels: bool, threads: Threads, inputs: Inputs
    ) -> tuple[Source[Any], RowCounts]:
        blank = layout.model
        values, _ = encode(inputs.table, blank.groups, threads)
        labels = inputs.label_codes(layout.states)[0] if has_labels else None
        conditioning.require_given(
            blank, rows := Rows(values, inputs.weights, labels), inputs.table
        )
        inputs.table.release()
        rows, empty_cells = account(blank.groups, rows, threads)
        return self._source(layout, inputs, rows, threads), RowCounts.of(rows, empty_cells)

    def _announce(self, outcome: Outcome[Any], plan: FitSettings) -> None:
        record = outcome.record

        def named(places: Sequence[int]) -> str:
            states = listing(self._state.states[place] for place in places)
            return f"{self._noun.capitalize()} {states}"

        is_ml = not plan.rule.pseudo_rows
        if record.collapsed and (is_ml or not self._is_classifier):
            support = "a floor, so the likelihood means little" if is_ml else "the prior alone"
            remedy = "estimate='map'" if is_ml else "another column kind"
            notice(
                f"{named(record.collapsed)} collapsed: its rows do not vary in some direction, "
                f"as when they are too few, tied or collinear. That variance rests on {support}. "
                f"Consider {remedy}{'' if self._is_classifier else f' or fewer {self._noun}s'}."
            )
        if record.emptied and not self._is_classifier:
            notice(
                f"{named(record.emptied)} is empty: no row belongs to it. Use fewer {self._noun}s."
            )
        shares, statistics = self._state.model.families[0], self._state.statistics
        if (
            isinstance(shares, LogitWeights)
            and statistics
            and shares.is_separated(statistics.parts[0])
        ):
            notice(
                "The covariates rule some component in or out for some rows, so the shares' "
                "coefficients have no finite estimate: their size means little. Consider "
                "estimate='map'."
            )
        announce_end(outcome, plan)


def _past(old: StateFit, layout: StateFit) -> Past:
    assert old.statistics
    entries = given.restated(old.model.entries(old.statistics), old.states, layout.states)
    assert old.record
    record = replace(old.record, labelled=_labelled(layout.states, old))
    return Past(layout.model.statistics_from(keyed(entries)), old.offset(), record)


def _labelled(states: Sequence[Label], *earlier: StateFit) -> tuple[int, ...]:
    labels = [own.states[place] for own in earlier if own.record for place in own.record.labelled]
    return tuple(sorted(set(map(Index(states).find, labels))))
