"""A table's family: the product of its columns' families."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from softcount.arrays import Floats, Integers, Totals, Values
from softcount.errors import SoftcountError
from softcount.families.base import Family, PriorRule
from softcount.families.entries import Entries, Entry
from softcount.families.gaussian.real import COVARIANCES as COVARIANCES  # SHIM
from softcount.families.gaussian.regression import RegressionFamily, Unmodelled
from softcount.families.kinds import Kind
from softcount.families.parameters import Parameter
from softcount.families.roles import Design
from softcount.families.statistics import Sums
from softcount.families.user_priors import primed, under
from softcount.tables.columns import Column, used
from softcount.threads import Threads

MOST_PARAMETERS = 200_000_000


def families_for(columns: Sequence[Column], n_states: int, covariance: str) -> list[Family]:
    """Group the columns into families that have no parameters yet."""
    groups: dict[Hashable, list[Column]] = {}
    for column in used(columns):
        if not column.is_response:
            assert isinstance(column.kind, Kind)
            group = (
                "conditioned" if column.is_conditioned else column.kind.group(column, covariance)
            )
            groups.setdefault((column.kind, column.is_conditioned, group), []).append(column)
    families = [_family_of(tuple(group), n_states, covariance) for group in groups.values()]
    for column in columns:
        if column.is_response:
            design, tied = Design(columns, column.predictors), covariance == "tied"
            families.append(RegressionFamily((column,), n_states, shared=tied, predictors=design))
    size = n_states * sum(
        family.width(part) for family in families for part in family.parameter_parts
    )
    if size > MOST_PARAMETERS:
        raise SoftcountError(
            f"This model would hold {size:,} numbers, and the limit is {MOST_PARAMETERS:,}. Use "
            "fewer states, columns or levels, or covariance='diag'."
        )
    return families


def _family_of(columns: tuple[Column, ...], n_states: int, covariance: str) -> Family:
    kind = columns[0].kind
    assert isinstance(kind, Kind)
    if columns[0].is_conditioned:
        return Unmodelled(columns, n_states)
    return kind.family(columns, n_states, covariance)


@dataclass(frozen=True)
class Statistics:
    """One family's statistics after another."""

    parts: tuple[Sums, ...]

    def __add__(self, other: Self) -> Self:
        return type(self)(tuple(a + b for a, b in zip(self.parts, other.parts, strict=True)))

    def __mul__(self, factor: Floats | float) -> Self:
        return type(self)(tuple(part * factor for part in self.parts))

    def taken(self, states: Integers) -> Self:
        return type(self)(tuple(part.taken(states) for part in self.parts))

    def reordered(self, order: Integers) -> Self:
        return type(self)(tuple(part.reordered(order) for part in self.parts))

    def kept_near(self, safe: Self) -> Self:
        return type(self)(
            tuple(a.kept_near(b) for a, b in zip(self.parts, safe.parts, strict=True))
        )


@dataclass(frozen=True, eq=False)
class Product:
    """Each method is the `Family` method of that name, over all the families."""

    families: tuple[Family, ...]

    @property
    def n_states(self) -> int:
        return self.families[0].n_states

    @property
    def n_models(self) -> int:
        return self.families[0].n_models

    @property
    def is_stackable(self) -> bool:
        return all(
            own.stackable and not (own.held or own.stated or own.conjugate) for own in self.families
        )

    def by_model(self, terms: Iterable[Floats | float]) -> Totals:
        """The sum of the families' terms, which in a stack are by state, or 0."""
        if self.n_models == 1:
            return float(sum(own.sum() if isinstance(own, np.ndarray) else own for own in terms))
        by_state = np.zeros(self.n_states)
        for own in terms:
            if not isinstance(own, np.ndarray) and own:
                raise SoftcountError("A stackable family gives expected_log_probability by state.")
            by_state += own
        return by_state.reshape(self.n_models, -1).sum(axis=1)

    @property
    def groups(self) -> list[tuple[Column, ...]]:
        return [family.columns for family in self.families]

    def locate(self, column: str) -> tuple[Family, int]:
        """The family that models a column, and the column's place in it."""
        return self._homes[column]

    @cached_property
    def _homes(self) -> dict[str, tuple[Family, int]]:
        return {
            column.name: (family, place)
            for family in self.families
            for place, column in enumerate(family.columns)
            if place >= family.n_predictors
        }

    def declaration(self, part: str, column: str | None) -> Parameter:
        """The declaration behind an entry. One with no column belongs to the states."""
        family = self.families[0] if column is None else self.locate(column)[0]
        return next(parameter for parameter in family.declarations if parameter.name == part)

    def _each(self, change: Callable[..., Family], *arguments: Iterable[Any]) -> Self:
        return replace(self, families=tuple(map(change, self.families, *arguments)))

    def inputs(self, values: Sequence[Values]) -> Sequence[Values]:
        """What each family reads: its own columns, after the terms of any that it is given."""
        if not any(isinstance(family, Unmodelled) for family in self.families):
            return values
        pairs = list(zip(self.families, values, strict=True))
        cells = {
            column.name: own[:, place]
            for family, own in pairs
            if isinstance(family, Unmodelled)
            for place, column in enumerate(family.columns)
        }
        return [f.design.matrix(cells, own) if f.design else own for f, own in pairs]

    def prepare(self, values: Sequence[Values]) -> tuple[Any, ...]:
        pairs = zip(self.families, self.inputs(values), strict=True)
        return tuple(family.prepare(own) for family, own in pairs)

    def log_probability(self, blocks: Sequence[Any], n_rows: int) -> Floats:
        out = np.zeros((self.n_states, n_rows))
        for family, block in zip(self.families, blocks, strict=True):
            family.add_log_probability(block, out)
        return out

    def statistics(self, blocks: Sequence[Any], weights: Floats) -> Statistics:
        pairs = zip(self.families, blocks, strict=True)
        return Statistics(tuple(family.statistics(block, weights) for family, block in pairs))

    def m_step(self, statistics: Statistics) -> Self:
        return self._each(lambda family, own: family.m_step(own), statistics.parts)

    def damped_steps(self, statistics: Statistics) -> Iterator[Self]:
        """Only the first family, which gives the states, can overshoot."""
        for first in self.families[0].damped_steps(statistics.parts[0]):
            yield replace(self, families=(first, *self.m_step(statistics).families[1:]))

    def expected_log_probability(self, statistics: Statistics) -> Totals:
        pairs = zip(self.families, statistics.parts, strict=True)
        return self.by_model(family.expected_log_probability(own) for family, own in pairs)

    def pool(self, statistics: Statistics) -> Statistics:
        pairs = zip(self.families, statistics.parts, strict=True)
        return Statistics(tuple(family.pool(own) for family, own in pairs))

    def with_prior(self, rule: PriorRule, pooled: Statistics) -> Self:
        return self._each(
            lambda family, own: under(rule, family).with_prior(rule, own), pooled.parts
        )

    def with_scale(
        self,
        pooled: Statistics,
        known: Statistics | None,
        values: Sequence[Values],
        threads: Threads,
    ) -> Self:
        by_state = known.parts if known else [None] * len(self.families)
        return self._each(
            lambda family, *own: primed(family.with_scale(*own, threads), *own),
            pooled.parts,
            by_state,
            self.inputs(values),
        )

    def reordered(self, order: Integers) -> Self:
        return self._each(lambda family: family.reordered(order))

    def log_prior(self, statistics: Statistics) -> Totals:
        """What the objective adds to the log-likelihood of the E-step that gave the statistics.

        Where a posterior is kept, that makes it the bound at prior + statistics: the parameters'
        share of the log-likelihood gives way to its average over the prior.
        """
        return self.by_model(
            family.conjugate(family, own).log_evidence()
            - np.sum(family.expected_log_probability(own))
            if family.conjugate
            else family.log_prior()
            for family, own in zip(self.families, statistics.parts, strict=True)
        )

    @property
    def averages(self) -> bool:
        """Whether it keeps a posterior."""
        return self.families[0].conjugate is not None

    def at_mean(self, statistics: Statistics) -> Self:
        """With plain families at the posterior's means."""
        return self._each(
            lambda f, own: f.conjugate(f, own).at_mean() if f.conjugate else f, statistics.parts
        )

    def predictive(self, statistics: Statistics) -> Self:
        """With families that average over the posterior."""
        return self._each(
            lambda f, own: f.conjugate(f, own).predictive() if f.conjugate else f, statistics.parts
        )

    def degenerate_log_likelihood(self, statistics: Statistics) -> Floats:
        pairs = zip(self.families, statistics.parts, strict=True)
        return np.asarray(
            np.sum([family.degenerate_log_likelihood(own) for family, own in pairs], axis=0)
        )

    def n_parameters(self) -> int:
        return sum(family.n_parameters() for family in self.families)

    def entries(self, statistics: Statistics | None = None) -> list[Entry]:
        """The parameters, or the statistics given, under their labels."""
        parts = (
            [own.parts for own in statistics.parts]
            if statistics
            else [f.parameters for f in self.families]
        )
        pairs = zip(self.families, parts, strict=True)
        return [entry for family, own in pairs for entry in family.entries(own)]

    def statistics_from(self, entries: Entries) -> Statistics:
        return Statistics(tuple(family.statistics_from(entries) for family in self.families))

    def with_entries(self, entries: Entries, hold: bool = False) -> Self:
        points = self._each(lambda f: f.posterior().at_mean() if f.counted else f)
        return points._each(lambda family: family.with_entries(entries, hold))
