"""Encoded rows, ready to be fitted again and again under new weights, from the fitted start."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from softcount.arrays import Floats, Integers, ranges, read_only
from softcount.errors import SoftcountError
from softcount.families.entries import Entry
from softcount.families.roles import Conditioned
from softcount.learning.stacks import stack_size, unstacked
from softcount.models.hmm.inference import sample_prior_path
from softcount.models.hmm.pieces import Sequences
from softcount.models.hmm.source import ChainSource
from softcount.models.inference import draw_rows, draw_states
from softcount.models.network.graph import CATEGORIES
from softcount.models.network.inference import Engine
from softcount.models.network.labelled import node_entries
from softcount.models.network.model import NetworkModel
from softcount.models.network.pieces import Divider, within
from softcount.models.row_source import RowSource
from softcount.models.source import Passes
from softcount.models.states import Block
from softcount.tables.encoding import Rows, blank, gaps_in
from softcount.threads import SERIAL, Threads

PROBE = 2_000  # rows by which the states of two fits are matched
FEWEST_SEQUENCES = 10  # to resample; fewer say too little about how sequences vary
MOST_SIMULATED = 20_000_000  # rows


def ranks_of(rows: Rows) -> Integers:
    """Each row's place among the distinct rows, sorted. Bags of words go by a projection."""
    keys = [np.zeros(len(rows)) if rows.labels is None else rows.labels]
    for values in rows.values:
        if sparse.issparse(values):
            keys.append(values.sorted_indices() @ np.random.default_rng(0).random(values.shape[1]))
        else:
            keys += list(np.nan_to_num(values, nan=np.inf).T)
    order, is_new = np.lexsort(keys), np.zeros(len(rows), bool)
    for key in keys:
        is_new[1:] |= (own := key[order])[1:] != own[:-1]
    ranks = np.empty(len(rows), np.intp)
    ranks[order] = np.cumsum(is_new)
    return ranks


def _merged(ranks: Integers, weights: Floats) -> tuple[Integers, Floats]:
    """One unit of each rank that has any weight, and that weight."""
    firsts, totals = np.unique(ranks, return_index=True)[1], np.bincount(ranks, weights)
    return firsts[totals > 0], totals[totals > 0].astype(np.float64)


def _taken(rows: Rows, places: Any, weights: Floats) -> Rows:
    some = rows[places]
    values = tuple(own if sparse.issparse(own) else read_only(own) for own in some.values)
    return Rows(values, weights, some.labels)


def distinct(rows: Rows) -> Rows:
    """So that neither the order of rows nor weights in place of copies changes a resample."""
    return _taken(rows, *_merged(ranks_of(rows), rows.weights))


class Sample(ABC):
    """A model and its units, rows or whole sequences, each with its weight."""

    model: Any
    rows: Rows
    weights: Floats
    is_too_few = False  # to resample, so that tables must be simulated
    stack_size = 1

    @abstractmethod
    def passes(self, weights: Floats) -> Passes: ...

    def stack_passes(self, weights: Floats) -> Passes:
        """For a stack of refits, each under its own line of weights."""
        return self.passes(*weights)

    @abstractmethod
    def entries(self, refits: Any) -> list[list[Entry]]:
        """Each of a stack's tables of parameters, with hidden states matched to the model's."""

    @property
    def has_labels(self) -> bool:
        return self.rows.labels is not None

    @property
    def work(self) -> int:
        """Of one pass, in cells × states."""
        return int(len(self.rows) * self.rows.cells_per_row * self.model.n_states)

    def affordable(self, threads: Threads) -> Threads:
        """As many as memory allows to refit side by side."""
        return threads

    @property
    def size(self) -> int:
        """How many units the weights stand for."""
        if not 0.5 < (total := float(self.weights.sum())) < 1e18:
            raise SoftcountError(f"Weights are frequencies, but these sum to {total:g}.")
        return round(total)

    def resampled(self, random: np.random.Generator) -> Floats:
        total = self.weights.sum()
        return np.asarray(random.multinomial(self.size, self.weights / total) * (total / self.size))

    @cached_property
    def _probe(self) -> Rows:
        if any(family.held for family in self.model.families):  # held values name the states
            return self.rows[0:0]
        return self.rows[np.arange(0, len(self.rows), 1 + len(self.rows) // PROBE)]

    def _order(self, reference: Floats, own: Floats) -> Integers:
        """Of a refit's states, so that its (states, rows) posterior is nearest the reference."""
        agreement = (reference * self._probe.weights) @ np.nan_to_num(own).T
        return np.asarray(linear_sum_assignment(agreement, maximize=True)[1])


class StateSample(Sample):
    """Of a model with one state per row, from which new tables can also be drawn."""

    @abstractmethod
    def source(self, model: Any) -> RowSource | ChainSource: ...

    @abstractmethod
    def simulated(self, random: np.random.Generator) -> Self:
        """A table drawn from the model, with the shape and the gaps of this one."""

    def _copies(self, lengths: Any = 1) -> Integers:
        """Each unit as often as its weight says. Fractions are carried on to the next unit."""
        if (total := (self.weights * lengths).sum()) > MOST_SIMULATED or not self.size:
            raise SoftcountError(
                f"Each simulated table would have {total:,.0f} rows, and the limit is "
                f"{MOST_SIMULATED:,}."
            )
        counts = np.diff(np.round(np.cumsum(self.weights)), prepend=0).astype(np.intp)
        return np.arange(len(counts)).repeat(counts)

    def _drawn(self, states: Integers, like: Integers, random: np.random.Generator) -> Rows:
        """Predictors and covariates stay as they are."""
        template, values, groups = self.rows[like], [], self.model.groups
        given = tuple(
            old if group and isinstance(group[0], Conditioned) else blank(group, len(states))
            for group, old in zip(groups, template.values, strict=True)
        )
        drawn = draw_rows(self.model, replace(template, values=given), states, random)
        for own, old in zip([template.values[0], *drawn], template.values, strict=True):
            if sparse.issparse(own):
                own = sparse.csr_array(own.multiply(~gaps_in(old)))
                own.eliminate_zeros()
                values.append(own)
            else:
                values.append(read_only(np.where(gaps_in(old), old, own)))
        labels = None if template.labels is None else np.where(template.labels < 0, -1, states)
        return Rows(tuple(values), np.ones(len(states)), labels)

    def _beliefs(self, model: Any) -> Floats:
        """(models, states, rows)."""
        logs = model.log_probability(self._probe_parts, len(self._probe))
        by_model = np.maximum(logs, -1e300).reshape(model.n_models, -1, len(self._probe))
        return np.asarray(softmax(by_model, axis=1))

    @cached_property
    def _probe_parts(self) -> Any:
        return self.model.prepare(self._probe.values)

    @cached_property
    def _reference(self) -> Floats:
        return np.asarray(self._beliefs(self.model)[0])

    def entries(self, refits: Any) -> list[list[Entry]]:
        models = unstacked(refits)
        if self.model.is_symmetric and not self.has_labels and len(self._probe):
            for at, beliefs in enumerate(self._beliefs(refits)):
                if (order := self._order(self._reference, beliefs).tolist()) != sorted(order):
                    models[at] = models[at].reordered(np.array(order))
        return [model.entries() for model in models]


class RowSample(StateSample):
    def __init__(self, model: Any, rows: Rows) -> None:
        self.model, self.rows = model, distinct(rows)
        self.weights = self.rows.weights
        self.stack_size = stack_size(model, len(self.rows), self.work)

    def source(self, model: Any) -> RowSource:
        return RowSource(model, self.rows, SERIAL, str)

    def passes(self, weights: Floats) -> Passes:
        rows = _taken(self.rows, kept := np.flatnonzero(weights), weights[kept])
        return RowSource(self.model, rows, SERIAL, str).passes

    @cached_property
    def _block(self) -> Block:
        block: Block = self.model.block(self.rows)
        return block

    def stack_passes(self, weights: Floats) -> Passes:
        if self.stack_size == 1:
            return super().stack_passes(weights)
        return Passes([self._block._replace(weights=weights)], SERIAL)

    def simulated(self, random: np.random.Generator) -> Self:
        like = self._copies()
        if self.model.families[0].design:
            states = draw_states(self.model.prior_shares(self.rows[like]), random)
        else:
            states = random.choice(self.model.n_states, len(like), p=self.model.shares)
        return type(self)(self.model, self._drawn(states, like, random))


class ChainSample(StateSample):
    def __init__(self, model: Any, sequences: Sequences) -> None:
        rows, bounds = sequences.rows, sequences.bounds
        keys = [own.tobytes() for own in np.split(ranks_of(rows), bounds[1:-1])]
        ranks = np.unique(np.array(keys, object), return_inverse=True)[1]
        kept, self.weights = _merged(ranks, rows.weights[bounds[:-1]])
        self.model, self.lengths = model, np.diff(bounds)[kept]
        steps = ranges(bounds[kept], self.lengths)
        self.rows = _taken(rows, steps, self.weights.repeat(self.lengths))
        self.is_too_few = self.weights.sum() < FEWEST_SEQUENCES or len(kept) == 1

    def _steps(self, units: Integers) -> tuple[Integers, Integers]:
        """The steps of these sequences, and the bounds between them."""
        starts, lengths = (self.lengths.cumsum() - self.lengths)[units], self.lengths[units]
        return ranges(starts, lengths), np.append(0, lengths.cumsum())

    def source(self, model: Any) -> ChainSource:
        return ChainSource(model, Sequences(self.rows, np.append(0, self.lengths.cumsum())), SERIAL)

    def passes(self, weights: Floats) -> Passes:
        steps, bounds = self._steps(kept := np.flatnonzero(weights))
        rows = _taken(self.rows, steps, weights[kept].repeat(np.diff(bounds)))
        return ChainSource(self.model, Sequences(rows, bounds), SERIAL).passes

    def simulated(self, random: np.random.Generator) -> Self:
        steps, bounds = self._steps(self._copies(self.lengths))
        states = sample_prior_path(self.model, np.diff(bounds), random)
        return type(self)(self.model, Sequences(self._drawn(states, steps, random), bounds))


class NetworkSample(Sample):
    """The junction trees are compiled once, for all refits."""

    def __init__(self, model: NetworkModel, rows: Rows, memory: int) -> None:
        self.model, self.rows, self.memory = model, distinct(rows), memory
        self.weights, graph = self.rows.weights, model.graph
        self.pieces = Divider(graph, graph.gaps(self.rows.values), memory).pieces()

    def passes(self, weights: Floats) -> Passes:
        rows = replace(self.rows, weights=weights)
        # Rows that were not drawn are left out, since a refit may make them impossible.
        pieces = (own._replace(rows=own.rows[weights[own.rows] > 0]) for own in self.pieces)
        return Passes(
            [self.model.block(own, rows, True) for own in pieces if len(own.rows)], SERIAL
        )

    @property
    def work(self) -> int:
        return sum(len(own.rows) * own.circuit.entries for own in self.pieces) // 4

    def affordable(self, threads: Threads) -> Threads:
        return within(self.pieces, self.memory, threads)

    @property
    def has_labels(self) -> bool:
        return bool(self.rows.values[CATEGORIES][:, sorted(self.model.graph.hidden)].any())

    def _beliefs(self, model: NetworkModel, node: int) -> Floats:
        return Engine(model, self.memory).joint(self._probe, (node,))[1].T

    @cached_property
    def _references(self) -> dict[int, Floats]:
        """Of the hidden nodes whose states could swap places."""
        graph, codes = self.model.graph, self.rows.values[CATEGORIES]
        return {
            node: self._beliefs(self.model, node)
            for node in graph.hidden
            if node in graph.categories and len(self._probe) and not codes[:, node].any()
            if graph.representatives.count(graph.representatives[node]) == 1
        }

    def entries(self, refits: NetworkModel) -> list[list[Entry]]:
        refit, graph, result = refits, refits.graph, []  # networks share no stack
        orders = {
            node: self._order(reference, self._beliefs(refit, node))
            for node, reference in self._references.items()
        }
        for node in graph.listed:
            axes: Sequence[int] = (*graph.discrete_parents(node), node)
            for entry in node_entries(refit, node):
                values = entry.values.reshape(*(graph.sizes[own] for own in axes[:-1]), -1)
                for axis, own in enumerate(axes):
                    values = values.take(orders[own], axis) if own in orders else values
                result.append(entry._replace(values=values.reshape(entry.values.shape)))
        return [result]
