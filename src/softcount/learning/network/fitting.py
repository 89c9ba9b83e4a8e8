"""From encoded rows to a fitted network: the prior, the start, and EM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import Integers
from softcount.errors import SoftcountError
from softcount.families.entries import keyed
from softcount.learning.concluding import concluded
from softcount.learning.em import EM, Run
from softcount.learning.fewer_rows import collapsed, part_of_sample, subsample, subsample_size
from softcount.learning.network.guesses import Guesser, overall_statistics, shown_statistics
from softcount.learning.network.priors import NetworkPrior, primed
from softcount.learning.overview import fingerprint, joined, scale_sample
from softcount.learning.passes import PartPasses, Passes, pairwise_sum
from softcount.learning.past import Past, e_step_with
from softcount.learning.plan import FitSettings
from softcount.learning.points import point_at
from softcount.learning.starts import InitializationSample, StartCounts, best_start
from softcount.models.network.graph import Graph
from softcount.models.network.inference import Engine, rows_of
from softcount.models.network.labelled import restated
from softcount.models.network.model import NetworkModel
from softcount.models.network.pieces import Divider, within
from softcount.tables.encoding import Rows
from softcount.tables.parts.base import Parts, Whole
from softcount.threads import Threads, one_blas_thread

TRACE = 0.01  # of the pooled statistics, which keeps every row possible at the start


class Named(NamedTuple):
    rows: Rows
    row_name: Callable[[int], str] = str


class Census(NamedTuple):
    n_rows: int
    n_cells: int
    weight: float
    shown: Integers  # by node, the parts in which some row shows it

    @classmethod
    def of(cls, graph: Graph, rows: Rows) -> "Census":
        shown = np.asarray(~graph.gaps(rows.values).all(axis=0), np.intp)
        return cls(len(rows), sum(own.size for own in rows.values), rows.weights.sum(), shown)


def _condensed(graph: Graph, named: Named) -> Rows:
    rows = collapsed(named.rows, graph.groups)
    return rows if rows.weights.all() else rows[np.flatnonzero(rows.weights)]


def _passes(model: NetworkModel, pruned: bool, memory: int, threads: Threads, rows: Rows) -> Passes:
    pieces = Divider(model.graph, model.graph.gaps(rows.values), memory).pieces(pruned=pruned)
    blocks = list(threads.map(lambda piece: model.block(piece, rows, True), pieces))
    return Passes(blocks, within(pieces, memory, threads))


def _unknown(passes: Passes) -> set[int]:
    return set[int]().union(*(block.circuit.pattern.unknown for block in passes.blocks))


def _impossible(model: NetworkModel, memory: int, threads: Threads, named: Named) -> list[str]:
    scores = Engine(model, memory, threads).scores(named.rows)
    rows = np.flatnonzero(np.isinf(scores) & (named.rows.weights > 0))
    return [named.row_name(int(row)) for row in rows[:1]]


@dataclass(frozen=True)
class Fitter:
    plan: FitSettings
    prior: NetworkPrior
    memory: int
    threads: Threads

    def learn(
        self, graph: Graph, parts: Parts[Named], past: Past | None = None
    ) -> tuple[Run[NetworkModel], StartCounts]:
        """Some row of each part has weight."""
        with one_blas_thread():
            run, tally = self._learn(NetworkModel.blank(graph), parts, past)
        if run.point.log_likelihood == -np.inf:
            rows = parts.total(partial(_impossible, run.point.model, self.memory, self.threads))
            raise SoftcountError(
                f"The given tables make {[*rows, 'a row'][0]} impossible. Give its values a "
                "probability above 0."
            )
        return run, tally

    def counted(self, blank: NetworkModel, past: Past) -> Run[NetworkModel]:
        """The network that earlier rows alone give."""
        none, counts = rows_of(blank.graph.blank(0)), past.statistics
        overall = overall_statistics(blank, none)
        model, _ = primed(
            blank, none, overall, self.plan.rule, self.prior, counts, counts, self.memory
        )
        model = model.with_entries(self.plan.fixed, hold=True).m_step(counts)
        point = concluded(point_at(model, counts, past.log_likelihood(model)), None, past)
        return Run(point, (point.objective,) * 2, converged=True)

    def _learn(
        self, blank: NetworkModel, parts: Parts[Named], past: Past | None
    ) -> tuple[Run[NetworkModel], StartCounts]:
        plan, graph, threads = self.plan, blank.graph, self.threads
        rows, earlier = parts.map(partial(_condensed, graph)), past.statistics if past else None
        passes = rows.map(partial(_passes, blank, plan.rule.averages, self.memory, threads)).kept()
        sums: Any = rows.total(
            lambda own: (
                shown_statistics(blank, own, threads),
                overall_statistics(blank, own),
                *Census.of(graph, own),
            ),
            pairwise_sum,
        )
        shown, overall, *counts = sums
        census, shown = Census(*counts), shown + earlier if earlier else shown
        model, pooled = primed(
            blank, scale_sample(rows), overall, plan.rule, self.prior, shown, earlier, self.memory
        )
        unknown = passes.total(_unknown, set.union)
        model = model.m_step(shown + pooled * TRACE if unknown else shown)
        for entries, hold in (plan.start, False), (plan.fixed, True):
            model = model.with_entries(entries, hold) if entries else model
        e_step, weight = partial(e_step_with, past, PartPasses(passes)), float(census.weight)
        em: EM[NetworkModel] = EM(
            e_step, plan.tol * weight, plan.accelerate, plan.report, plan.watch.stop
        )
        informed = graph.ancestors(np.flatnonzero(census.shown).tolist())
        latent = [n for n in graph.categories if n in graph.hidden or not census.shown[n]]
        latent = sorted(informed.intersection(latent))
        # An expert's tables already part the hidden states.
        has_starts = (latent and not self.prior.expert) or (unknown and (plan.n_init or 1) > 1)

        def first() -> tuple[Run[NetworkModel], StartCounts]:
            run = em.begin(model)
            if run.point.log_likelihood == -np.inf or not has_starts or plan.start or past:
                return run, StartCounts()
            field = self._field(model, rows, passes, census, latent)
            return best_start(model, field, em, pooled * (1 / weight), plan)

        checkpoint = plan.watch.checkpoint(
            lambda: (graph.nodes, graph.parents, fingerprint(parts.map(lambda own: own.rows)))
        )
        with plan.watch.listening():
            run, tally = em.finish(first, plan.max_iter, checkpoint)
        point = concluded(run.point, lambda own: PartPasses(passes).e_step(own)[1], past)
        return replace(run, point=point), tally

    def _field(
        self,
        model: NetworkModel,
        parts: Parts[Rows],
        all_passes: Parts[Passes],
        census: Census,
        latent: list[int],
    ) -> InitializationSample:
        states = max((model.graph.sizes[node] for node in latent), default=1)
        size = subsample_size(max(census.n_cells // census.n_rows, 1), model.n_parameters(), states)
        size, random = size * (census.n_rows > 2 * size), self.plan.random

        def draw(rows: Rows, seed: int) -> Rows:
            share = float(rows.weights.sum() / census.weight)
            return part_of_sample(rows, size, share, np.random.default_rng(seed))

        if isinstance(parts, Whole):
            rows = subsample(parts.part, size, random) if size else parts.part
        else:
            seeds = random.integers(2**63, size=len(parts)) if size else [0] * len(parts)
            rows = joined(parts.map(draw, seeds).gather(lambda own: own))
            rows = _condensed(model.graph, Named(rows))
        if isinstance(all_passes, Whole) and not size:
            passes = all_passes.part
        else:
            passes = _passes(model, self.plan.rule.averages, self.memory, self.threads, rows)
        work = sum(len(block.rows) * block.circuit.entries for block in passes.blocks) // 4
        guess = Guesser(model, rows, latent, random)
        alike = passes.e_step(model)[0]  # the model has yet to tell hidden states apart
        return InitializationSample(
            passes, guess, alike, float(rows.weights.sum()), work, bool(size)
        )


def largest_first(run: Run[NetworkModel], nodes: Sequence[int]) -> Run[NetworkModel]:
    """The run with the states of these hidden nodes renumbered by their shares."""
    model, statistics, *_ = run.point
    graph, columns = model.graph, list(model.graph.nodes)
    if any(family.stated for family in model.families):  # priors may give the states an identity
        return run
    for node in nodes:
        counts = model.tables.table(graph.ranks[node], statistics.parts[0]["count"])
        ranks = np.argsort(np.argsort(-counts.sum(axis=0), kind="stable"))
        columns[node] = replace(columns[node], levels=tuple(columns[node].levels[r] for r in ranks))
    renamed = replace(graph, nodes=tuple(columns))
    levels = {columns[node].name: columns[node].levels for node in nodes}
    parameters, sums = (
        keyed(
            entry._replace(levels=levels.get(str(entry.column), entry.levels))
            for entry in restated(entries, renamed, graph, "")
        )
        for entries in (model.entries(), model.entries(statistics))
    )
    statistics = model.statistics_from(sums)
    model = model.with_entries(parameters).predictive(statistics)
    return replace(run, point=run.point._replace(model=model, statistics=statistics))
