"""Structure search on rows with gaps: complete them under the present network, search, refit.

The expected counts of a family that the network lacks come from exact joint draws of each row's
gaps. Every round draws with the same seed, so that the rounds settle.
"""

from dataclasses import replace

import numpy as np

from softcount.arrays import Flags
from softcount.families.entries import keyed
from softcount.learning.fit import Outcome, RowCounts
from softcount.learning.network.fitting import Fitter, Named
from softcount.learning.structure import search as structure
from softcount.learning.structure.rows import SearchRows
from softcount.learning.structure.rules import SearchRules
from softcount.models.network.graph import Graph
from softcount.models.network.inference import Engine
from softcount.models.network.model import NetworkModel
from softcount.tables.encoding import Rows, stack
from softcount.tables.parts.base import Whole

MOST_ROUNDS = 30
MOST_DRAWS = 20  # per incomplete row
ENOUGH_ROWS = 100_000  # drawn in all, which more draws would hardly improve on
LEAST_GAIN = 0.5  # in the score, for another round
STEPS_PER_ROUND = 10
WEAK = 10  # an arc that gains less than this many times its penalty, on completed rows
MOST_NEEDED = 8  # weak arcs that prove needed, before pruning stops


def search(
    fitter: Fitter,
    first: Graph,
    rules: SearchRules,
    rows: Rows,
    counts: RowCounts,
    is_given: bool,
) -> Outcome[NetworkModel]:
    """`first` is the graph to begin at: the user's if it `is_given`, or else one without arcs."""
    plan, threads, seed = fitter.plan, fitter.threads, int(fitter.plan.random.integers(2**63))
    rows = rows if rows.weights.all() else rows[np.flatnonzero(rows.weights)]

    def best(sample: SearchRows, start: Graph | None) -> Graph:
        parents = tuple(tuple(sorted(own)) for own in start.parents) if start else None
        found = structure.search(sample, rules, parents, threads, np.random.default_rng(seed))
        return replace(first, parents=found)

    incomplete = np.asarray(first.gaps(rows.values).any(axis=1))
    if not incomplete.any():
        graph = best(_sample(first, rows), first if is_given else None)
        return fitter.learn(graph, Whole(Named(rows)), counts)
    # Between rounds the weak prior keeps every completion possible.
    rule = plan.rule if plan.rule.pseudo_rows else plan.rule._replace(pseudo_rows=1.0)
    quiet = replace(
        fitter, plan=replace(plan, rule=rule, report=None, watch=plan.watch.without_checkpoint())
    )
    model = _learned(quiet, first, rows).model
    quiet = replace(quiet, plan=replace(quiet.plan, max_iter=STEPS_PER_ROUND, n_init=1))
    for done in range(MOST_ROUNDS):
        if plan.report:
            plan.report("Rounds of search", done, None)
        filled = _completed(Engine(model, fitter.memory, threads), rows, incomplete, seed)
        sample = _sample(first, filled)
        graph = best(sample, model.graph if done or is_given else None)
        before, after = (structure.score(sample, rules, g.parents) for g in (model.graph, graph))
        if plan.watch.stop.is_set() or (done and not after - before > LEAST_GAIN):
            break
        model = _refitted(quiet, graph, filled, rows).model
    if rules.method == "hill-climb":
        model = _pruned(quiet, model, rules, rows, filled)
    return _starting(fitter, model).learn(model.graph, Whole(Named(rows)), counts)


def _learned(fitter: Fitter, graph: Graph, rows: Rows) -> Outcome[NetworkModel]:
    return fitter.learn(graph, Whole(Named(rows)), RowCounts.of(rows, {}))


def _refitted(fitter: Fitter, graph: Graph, filled: Rows, rows: Rows) -> Outcome[NetworkModel]:
    counted = _learned(fitter, replace(graph, hidden=frozenset()), filled).model
    return _learned(_starting(fitter, counted), graph, rows)


def _pruned(
    fitter: Fitter, model: NetworkModel, rules: SearchRules, rows: Rows, filled: Rows
) -> NetworkModel:
    """Completions drawn from an arc support that arc. So weak ones are tried on the real rows."""
    best, sample = _refitted(fitter, model.graph, filled, rows), _sample(model.graph, filled)
    needed: set[tuple[int, int]] = set()
    while len(needed) < MOST_NEEDED and not fitter.plan.watch.stop.is_set():
        graph = best.model.graph
        arcs = [
            own for own in structure.removals(sample, rules, graph.parents) if own[2:] not in needed
        ]
        if not arcs or arcs[0][0] > WEAK:
            break
        _, saved, parent, child = arcs[0]
        parents = list(graph.parents)
        parents[child] = tuple(node for node in parents[child] if node != parent)
        trial = _refitted(fitter, replace(graph, parents=tuple(parents)), filled, rows)
        if trial.record.log_likelihood + saved > best.record.log_likelihood:
            best = trial
        else:
            needed.add((parent, child))
    return best.model


def _starting(fitter: Fitter, model: NetworkModel) -> Fitter:
    return replace(fitter, plan=replace(fitter.plan, start=keyed(model.entries())))


def _completed(engine: Engine, rows: Rows, incomplete: Flags, seed: int) -> Rows:
    whole, gappy = rows[np.flatnonzero(~incomplete)], rows[np.flatnonzero(incomplete)]
    count = min(max(ENOUGH_ROWS // len(gappy), 1), MOST_DRAWS)
    _, drawn = engine.draw(gappy, np.random.default_rng(seed), count)
    values = tuple(stack(pair) for pair in zip(whole.values, drawn, strict=True))
    return Rows(values, np.append(whole.weights, gappy.weights.repeat(count) / count))


def _sample(graph: Graph, rows: Rows) -> SearchRows:
    by_column = [np.ascontiguousarray(own.T) for own in rows.values]
    cells = (*(by_column[0] - 1), *(line for own in by_column[1:] for line in own))
    return SearchRows(graph.nodes, cells, np.array(rows.weights))
