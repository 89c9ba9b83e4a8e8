"""A network gives the fitting driver its source of blocks, its prior and its starts."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, pairwise_sum
from softcount.families.product import Statistics
from softcount.models.network.graph import Graph
from softcount.models.network.inference import ExactInference
from softcount.models.network.initialization import (
    HiddenNodeInitializer,
    observed_statistics,
    overall_statistics,
)
from softcount.models.network.model import NetworkModel
from softcount.models.network.plan import RowGrouper, threads_within
from softcount.models.network.priors import NetworkPrior, PriorData, with_prior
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

    def scores(self, model: NetworkModel) -> Floats:
        return ExactInference(model, self.memory, self.threads).scores(self.given)


def _condensed(graph: Graph, rows: Rows) -> Rows:
    rows = collapsed(rows, graph.groups)
    return rows if rows.weights.all() else rows[np.flatnonzero(rows.weights)]


class _NetworkTotals(NamedTuple):
    observed: Statistics  # of the rows that observe all of a table's nodes
    overall: Statistics
    n_rows: int
    n_cells: int
    weight: float
    observing_parts: Integers  # by node, the number of parts in which some row observes it

    @staticmethod
    def of(source: NetworkSource) -> "_NetworkTotals":
        blank, rows = source.blank, source.rows
        return _NetworkTotals(
            observed_statistics(blank, rows, source.threads),
            overall_statistics(blank, rows),
            len(rows),
            sum(values.size for values in rows.values),
            float(rows.weights.sum()),
            np.asarray(~blank.graph.gaps(rows.values).all(axis=0), np.intp),
        )


def _unknown_nodes(passes: Passes) -> set[int]:
    return set[int]().union(*(block.plan.unknown for block in passes.blocks))


@dataclass(frozen=True)
class NetworkSpecification:
    """This is a network before it has parameters; see `models.source.Specification`."""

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
        rows = scale_sample(sources.map(lambda source: source.rows))
        data = PriorData(rows, totals.overall, observed, past)
        model, pooled = with_prior(self.blank, data, assumptions.rule, self.prior, self.memory)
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
        no_rows = self.blank.graph.empty_rows(0)
        data = PriorData(no_rows, overall_statistics(self.blank, no_rows), statistics, statistics)
        model, _ = with_prior(self.blank, data, assumptions.rule, self.prior, self.memory)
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
            guess=HiddenNodeInitializer(model, rows, latent, random),
            pooled=passes.e_step(model)[0],  # the model has yet to tell hidden states apart
            n_rows=len(rows),
            weight=float(rows.weights.sum()),
            work=sum(len(block.rows) * block.plan.entries for block in passes.blocks) // 4,
            is_subsample=size is not None,
            takes_stacks=False,
        )
