"""What a network gives the fitting driver: its source of blocks, its prior and its starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from softcount.arrays import Integers, pairwise_sum
from softcount.families.entries import keyed
from softcount.families.product import Statistics
from softcount.learning.fit import Outcome, RowCounts, fit
from softcount.learning.network.guesses import Guesser, overall_statistics, shown_statistics
from softcount.learning.network.priors import NetworkPrior, primed
from softcount.learning.passes import Past
from softcount.learning.settings import FitSettings
from softcount.models.network.entries import transferred
from softcount.models.network.graph import Graph
from softcount.models.network.inference import ExactInference
from softcount.models.network.model import NetworkModel
from softcount.models.network.patterns import RowGrouper, threads_within
from softcount.models.source import (
    Assumptions,
    Initialization,
    InitializationSample,
    Passes,
    RowName,
    Source,
    samples_of_parts,
)
from softcount.tables.encoding import Rows
from softcount.tables.parts.base import Parts, Whole
from softcount.tables.subsampling import (
    collapsed,
    joined,
    part_of_subsample,
    scale_sample,
    subsample,
    subsample_size,
)
from softcount.threads import Threads

TRACE = 0.01  # of the pooled statistics, which keeps every row possible at the start


@dataclass(eq=False)
class NetworkSource(Source[NetworkModel]):
    """Its blocks are made when first needed, so that a stored part does not hold its rows twice."""

    blank: NetworkModel
    given: Rows
    threads: Threads
    row_name: RowName
    memory: int
    pruned: bool  # whether inference leaves out barren nodes, as variational Bayes must

    @property
    def identity(self) -> Rows:
        return self.given

    @cached_property
    def rows(self) -> Rows:
        return _condensed(self.blank.graph, self.given)

    @cached_property
    def passes(self) -> Passes:
        return self.passes_over(self.rows)

    def passes_over(self, rows: Rows) -> Passes:
        graph = self.blank.graph
        groups = RowGrouper(graph, graph.gaps(rows.values), self.memory).groups(pruned=self.pruned)
        blocks = list(self.threads.map(lambda group: self.blank.block(group, rows, True), groups))
        return Passes(blocks, threads_within(groups, self.memory, self.threads))

    def sample(
        self, model: NetworkModel, size: int | None, fraction: float, random: np.random.Generator
    ) -> Rows:
        return part_of_subsample(self.rows, size, fraction, random)

    def first_impossible(self, model: NetworkModel) -> str | None:
        scores = ExactInference(model, self.memory, self.threads).scores(self.given)
        ruled_out = np.flatnonzero(np.isinf(scores) & (self.given.weights > 0))
        return self.row_name(int(ruled_out[0])) if len(ruled_out) else None


def _condensed(graph: Graph, rows: Rows) -> Rows:
    rows = collapsed(rows, graph.groups)
    return rows if rows.weights.all() else rows[np.flatnonzero(rows.weights)]


class _NetworkTotals(NamedTuple):
    observed: Statistics  # of the rows that show all of a table's nodes
    overall: Statistics
    n_rows: int
    n_cells: int
    weight: float
    observing_parts: Integers  # by node, the number of parts in which some row shows it

    @staticmethod
    def of(source: NetworkSource) -> "_NetworkTotals":
        blank, rows = source.blank, source.rows
        return _NetworkTotals(
            shown_statistics(blank, rows, source.threads),
            overall_statistics(blank, rows),
            len(rows),
            sum(values.size for values in rows.values),
            float(rows.weights.sum()),
            np.asarray(~blank.graph.gaps(rows.values).all(axis=0), np.intp),
        )


def _unknown_nodes(passes: Passes) -> set[int]:
    return set[int]().union(*(block.plan.pattern.unknown for block in passes.blocks))


@dataclass(frozen=True)
class NetworkSpecification:
    """A network before it has parameters; see `models.source.Specification`."""

    blank: NetworkModel
    prior: NetworkPrior
    memory: int
    keeps_posterior: bool

    def source(self, data: Rows, threads: Threads, row_name: RowName = str) -> NetworkSource:
        """Lay out encoded rows, of which some have weight, for the passes of a fit."""
        return NetworkSource(self.blank, data, threads, row_name, self.memory, self.keeps_posterior)

    def initialize(
        self,
        sources: Parts[NetworkSource],
        assumptions: Assumptions,
        past: Statistics | None,
        threads: Threads,
    ) -> Initialization[NetworkModel]:
        passes = sources.map(lambda source: source.passes).kept()
        totals = _NetworkTotals(*sources.total(_NetworkTotals.of, pairwise_sum))
        observed = totals.observed + past if past else totals.observed
        rows, rule = scale_sample(sources.map(lambda source: source.rows)), assumptions.rule
        model, pooled = primed(
            self.blank, rows, totals.overall, rule, self.prior, observed, past, self.memory
        )
        unknown = passes.total(_unknown_nodes, set.union)
        model = model.m_step(observed + pooled * TRACE if unknown else observed)
        model = assumptions.imposed_on(model)

        latent = self._latent_nodes(totals)
        # An expert's tables already part the hidden states.
        needs_starts = latent and not self.prior.expert
        wants_starts = unknown and (assumptions.n_init or 1) > 1
        draw_sample = None
        if (needs_starts or wants_starts) and not (assumptions.start or past):
            log_likelihood = passes.total(lambda part: part.log_likelihood(model))
            if log_likelihood != -np.inf:
                draw_sample = partial(self._sample, model, sources, totals, latent, threads)
        return Initialization(model, passes, pooled, totals.weight, draw_sample)

    def estimate_from(self, statistics: Statistics, assumptions: Assumptions) -> NetworkModel:
        blank, rule = self.blank, assumptions.rule
        no_rows = blank.graph.empty_rows(0)
        overall = overall_statistics(blank, no_rows)
        model, _ = primed(
            blank, no_rows, overall, rule, self.prior, statistics, statistics, self.memory
        )
        return model.with_entries(assumptions.fixed, hold=True).m_step(statistics)

    def _latent_nodes(self, totals: _NetworkTotals) -> list[int]:
        """List the categories that are hidden or never observed, but lie above an observed node."""
        graph, is_observed = self.blank.graph, totals.observing_parts > 0
        informed = graph.ancestors(np.flatnonzero(is_observed).tolist())
        latent = [
            node for node in graph.categories if node in graph.hidden or not is_observed[node]
        ]
        return sorted(informed.intersection(latent))

    def _sample(
        self,
        model: NetworkModel,
        sources: Parts[NetworkSource],
        totals: _NetworkTotals,
        latent: list[int],
        threads: Threads,
        random: np.random.Generator,
    ) -> InitializationSample:
        n_states = max((model.graph.sizes[node] for node in latent), default=1)
        cells_per_row = max(totals.n_cells // totals.n_rows, 1)
        size = subsample_size(totals.n_rows, cells_per_row, model.n_parameters(), n_states)
        if not isinstance(sources, Whole):
            samples = samples_of_parts(model, sources, size, totals.weight, random)
            source = self.source(joined(samples), threads)
            rows, passes = source.rows, source.passes
        elif size is None:
            rows, passes = sources.part.rows, sources.part.passes
        else:
            rows = subsample(sources.part.rows, size, random)
            passes = sources.part.passes_over(rows)
        return InitializationSample(
            passes,
            guess=Guesser(model, rows, latent, random),
            pooled=passes.e_step(model)[0],  # the model has yet to tell hidden states apart
            n_rows=len(rows),
            weight=float(rows.weights.sum()),
            work=sum(len(block.rows) * block.plan.entries for block in passes.blocks) // 4,
            is_subsample=size is not None,
            takes_stacks=False,
        )


def largest_first(outcome: Outcome[NetworkModel], nodes: Sequence[int]) -> Outcome[NetworkModel]:
    """Renumber the states of these hidden nodes by their weight of rows."""
    model, statistics = outcome.model, outcome.statistics
    graph, columns = model.graph, list(model.graph.nodes)
    if any(family.user_prior for family in model.families):  # it may give the states an identity
        return outcome
    for node in nodes:
        counts = model.cell_counts(statistics, node)
        ranks = np.argsort(np.argsort(-counts.sum(axis=0), kind="stable"))
        old_levels = columns[node].levels
        columns[node] = replace(columns[node], levels=tuple(old_levels[rank] for rank in ranks))
    renamed = replace(graph, nodes=tuple(columns))
    levels = {columns[node].name: columns[node].levels for node in nodes}
    parameters, sums = (
        keyed(
            entry._replace(levels=levels.get(str(entry.column), entry.levels))
            for entry in transferred(entries, renamed, graph, "")
        )
        for entries in (model.entries(), model.entries(statistics))
    )
    statistics = model.statistics_from(sums)
    model = model.with_entries(parameters).predictive(statistics)
    return outcome._replace(model=model, statistics=statistics)


class Named(NamedTuple):
    rows: Rows
    row_name: RowName = str


@dataclass(frozen=True)
class Fitter:
    """Fits networks of any graph under the same settings, as a structure search must."""

    plan: FitSettings
    prior: NetworkPrior
    memory: int
    threads: Threads

    def specification(self, graph: Graph) -> NetworkSpecification:
        blank = NetworkModel.blank(graph)
        return NetworkSpecification(blank, self.prior, self.memory, self.plan.rule.keeps_posterior)

    def learn(
        self, graph: Graph, parts: Parts[Named], counts: RowCounts, past: Past | None = None
    ) -> Outcome[NetworkModel]:
        specification, threads = self.specification(graph), self.threads
        sources = parts.map(lambda part: specification.source(part.rows, threads, part.row_name))
        return fit(specification, sources, self.plan, threads, counts, past)
