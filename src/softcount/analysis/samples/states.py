"""Samples of models with one state per row, from which new tables can also be simulated."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import softmax

from softcount.analysis.samples.base import Sample, distinct, merged, ranks_of, reweighted
from softcount.arrays import Flags, Floats, Integers, Values, ranges, read_only
from softcount.errors import SoftcountError
from softcount.families.entries import Entry
from softcount.families.parameters import Axis, Parameter
from softcount.learning.stacks import stack_size, unstacked
from softcount.models.fit import Record
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.sampling import sample_prior_path
from softcount.models.mixture.inference import draw_rows, draw_states
from softcount.models.mixture.model import MixtureModel
from softcount.models.source import Passes
from softcount.models.states.model import Block, StateModel
from softcount.tables.encoding import Rows, blank, gaps_in
from softcount.tables.sequences import Sequences
from softcount.threads import SERIAL

StateModelType = TypeVar("StateModelType", bound=StateModel)

FEWEST_SEQUENCES = 10  # to resample; fewer say too little about how sequences vary
MOST_SIMULATED = 20_000_000  # rows
START_BLUR = 0.01  # the part of the pooled counts that moves a start's probabilities off 0


class StateSample(Sample[StateModelType]):
    @property
    def data(self) -> Rows | Sequences:
        """The units, as the model's `source` takes them."""
        return self.rows

    def start(self) -> StateModelType:
        """Give the model with its categories' probabilities off 0, which EM could never leave."""
        statistics, _ = self.passes(self.weights).e_step(self.model)
        families = []
        for family, counts in zip(self.model.families, statistics.parts, strict=True):
            if any(column.is_categorical and column.is_plain for column in family.columns):
                family = family.m_step(counts + family.pool(counts) * START_BLUR)
            families.append(family)
        return replace(self.model, families=tuple(families))

    def is_collapsed(self, entry: Entry, record: Record) -> Flags:
        flags = np.zeros(entry.values.shape, bool)
        flags[list(record.collapsed)] = True
        return flags

    # Matching states

    def matched_entries(self, refits: StateModelType) -> list[list[Entry]]:
        models = unstacked(refits)
        if self.model.is_symmetric and not self.has_labels and len(self._matching_rows):
            for place, posterior in enumerate(self._posteriors(refits)):
                order = self._matched_order(self._reference, posterior)
                if (order != np.arange(len(order))).any():
                    models[place] = models[place].reordered(order)
        return [model.entries() for model in models]

    def _posteriors(self, stack: StateModelType) -> Floats:
        """Compute (models, states, rows) responsibilities, taking each matching row by itself."""
        n_rows = len(self._matching_rows)
        logs = np.maximum(stack.log_probability(self._matching_blocks, n_rows), -1e300)
        return np.asarray(softmax(logs.reshape(stack.n_models, -1, n_rows), axis=1))

    @cached_property
    def _matching_blocks(self) -> tuple[Any, ...]:
        return self.model.prepare(self._matching_rows.values)

    @cached_property
    def _reference(self) -> Floats:
        return np.asarray(self._posteriors(self.model)[0])

    # Simulating

    def _copies(self, lengths: Integers | int = 1) -> Integers:
        """List each unit as often as its weight says. Fractions are carried on to the next unit."""
        n_rows = (self.weights * lengths).sum()
        if n_rows > MOST_SIMULATED or not self.size:
            raise SoftcountError(
                f"Each simulated table would have {n_rows:,.0f} rows, and the limit is "
                f"{MOST_SIMULATED:,}."
            )
        counts = np.diff(np.round(np.cumsum(self.weights)), prepend=0).astype(np.intp)
        return np.arange(len(counts)).repeat(counts)

    def _drawn(self, states: Integers, template: Rows, random: np.random.Generator) -> Rows:
        """Draw rows from their states, with the template's gaps, predictors and covariates."""
        given = tuple(
            values if group and group[0].is_conditioned else blank(group, len(states))
            for group, values in zip(self.model.groups, template.values, strict=True)
        )
        emitted = draw_rows(self.model, replace(template, values=given), states, random)
        values = tuple(map(_with_gaps_of, template.values, [template.values[0], *emitted]))
        labels = None if template.labels is None else np.where(template.labels < 0, -1, states)
        return Rows(values, np.ones(len(states)), labels)


def _with_gaps_of(template: Values, values: Values) -> Values:
    if not sparse.issparse(values):
        return read_only(np.asarray(np.where(gaps_in(template), template, values)))
    bags = sparse.csr_array(values.multiply(~gaps_in(template)))
    bags.eliminate_zeros()
    return bags


class RowSample(StateSample[MixtureModel]):
    def __init__(self, model: MixtureModel, rows: Rows) -> None:
        self.model, self.rows = model, distinct(rows)
        self.weights = self.rows.weights
        self.stack_size = stack_size(model, len(self.rows), self.work)

    def passes(self, weights: Floats) -> Passes:
        drawn = np.flatnonzero(weights)
        return self.model.source(reweighted(self.rows, drawn, weights[drawn]), SERIAL).passes

    def stack_passes(self, weights: Floats) -> Passes:
        if self.stack_size == 1:
            return super().stack_passes(weights)
        return Passes([self._block._replace(weights=weights)], SERIAL)

    @cached_property
    def _block(self) -> Block:
        return self.model.block(self.rows)

    def simulated(self, random: np.random.Generator) -> Self:
        model, template = self.model, self.rows[self._copies()]
        if model.latent.design:
            states = draw_states(model.mixing_weights_by_row(template), random)
        else:
            states = random.choice(model.n_states, len(template), p=model.mixing_weights)
        return type(self)(model, self._drawn(states, template, random))


class SequenceSample(StateSample[HiddenMarkovModel]):
    def __init__(self, model: HiddenMarkovModel, sequences: Sequences) -> None:
        rows, bounds = sequences.rows, sequences.bounds
        keys = [ranks.tobytes() for ranks in np.split(ranks_of(rows), bounds[1:-1])]
        _, sequence_ranks = np.unique(np.array(keys, object), return_inverse=True)
        kept, self.weights = merged(sequence_ranks, rows.weights[bounds[:-1]])
        self.model, self.lengths = model, np.diff(bounds)[kept]
        steps = ranges(bounds[kept], self.lengths)
        self.rows = reweighted(rows, steps, self.weights.repeat(self.lengths))
        are_too_few = self.weights.sum() < FEWEST_SEQUENCES or len(kept) == 1
        self.method = "simulation" if are_too_few else "sequences"

    @property
    def data(self) -> Sequences:
        return Sequences(self.rows, np.append(0, self.lengths.cumsum()))

    def _steps(self, units: Integers) -> tuple[Integers, Integers]:
        """Give the steps of these sequences, and the bounds between them."""
        starts, lengths = (self.lengths.cumsum() - self.lengths)[units], self.lengths[units]
        return ranges(starts, lengths), np.append(0, lengths.cumsum())

    def passes(self, weights: Floats) -> Passes:
        drawn = np.flatnonzero(weights)
        steps, bounds = self._steps(drawn)
        rows = reweighted(self.rows, steps, weights[drawn].repeat(np.diff(bounds)))
        return self.model.source(Sequences(rows, bounds), SERIAL).passes

    def can_vary(self, parameter: Parameter) -> Flags | bool:
        if parameter.axis is not Axis.STATE:
            return True
        allowed = self.model.chain.open_moves
        return np.asarray(allowed & (allowed.sum(axis=1, keepdims=True) > 1))

    def simulated(self, random: np.random.Generator) -> Self:
        steps, bounds = self._steps(self._copies(self.lengths))
        states = sample_prior_path(self.model, np.diff(bounds), random)
        rows = self._drawn(states, self.rows[steps], random)
        return type(self)(self.model, Sequences(rows, bounds))
