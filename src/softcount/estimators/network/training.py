"""The learning half of `BayesNet`: from the user's arguments to a fitted `NetworkFit`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.filesize import decimal

import softcount
from softcount.errors import SoftcountError, counted, listing, notice, unknown
from softcount.estimators import memory
from softcount.estimators.core import Core
from softcount.estimators.inputs import Inputs, account
from softcount.estimators.network import nodes, priors
from softcount.estimators.network.declared import Declared, namer, rules_of
from softcount.estimators.opening import opened
from softcount.estimators.runs import watch_of
from softcount.families.entries import Entry, keyed
from softcount.formats.keywords import fixed_node_entries
from softcount.learning.fit import RowCounts, announce_end, merge
from softcount.learning.network import structural_em
from softcount.learning.network.fitting import Fitter, Named, largest_first
from softcount.learning.passes import Past
from softcount.learning.progress import Report, progress_bar
from softcount.learning.settings import remaining
from softcount.models.network.graph import CATEGORIES, Graph
from softcount.models.network.labelled import (
    NetworkFit,
    all_entries,
    for_representatives,
    node_entries,
    restated,
    unseen_settings,
)
from softcount.models.network.model import NetworkModel
from softcount.tables.encoding import Rows
from softcount.tables.parts.base import Parts
from softcount.tables.parts.opening import Budget
from softcount.tables.subsampling import joined
from softcount.threads import SERIAL, Threads


class Training(Core[NetworkFit]):
    def _declared(self, named: bool) -> Declared:
        return Declared.of(self.structure, self.hidden, self.states, self.tied, namer(named))

    def _fit(self, X: Any, labels: Any, sample_weight: Any, start: Any) -> None:
        start = softcount.load(start) if isinstance(start, str | os.PathLike) else start
        if start is not None and not isinstance(start, Training):
            raise SoftcountError("start must be a network that has its tables, or a file of one.")
        self._check_search(start)
        prior = priors.checked(self.prior, self.estimate, self.smoothing)
        reading = opened(self, Inputs.of, X, labels, sample_weight)
        with progress_bar(self.progress, "Reading") as report, reading as inputs:
            table, total = inputs.present().table, float(inputs.weights.sum())
            if table.is_sparse:
                raise SoftcountError("A network takes a dense table, not a sparse matrix.")
            declared = self._declared(named := table.library is not None)
            begin = start._fitted if start else None
            others = (
                begin and begin.model,
                prior.expert,
                declared.source and declared.source.model,
            )
            before = [model.graph for model in others if isinstance(model, NetworkModel)]
            graph, columns = nodes.describe(
                table, declared, self.columns, total, before, self.search is not None
            )
            layout = NetworkFit(NetworkModel.blank(graph), columns, named, table.library)
            held = _held(self.fixed, begin or declared.source, graph, named)
            self._learn(layout, declared, inputs, _adopted(begin, graph), held, None, report)

    def _check_search(self, start: Any) -> None:
        if self.search is None:
            if self.structure is None:
                raise SoftcountError(
                    "Give a structure, such as 'a -> b, c', or find one with search='hill-climb'."
                )
            idle = {name: getattr(self, name) for name in ("required", "forbidden", "max_parents")}
            if given := [name for name, value in idle.items() if value is not None]:
                raise SoftcountError(f"{given[0]} guides a search, so it needs search= as well.")
        elif any(own is not None for own in (start, self.fixed, self.tied)):
            raise SoftcountError(
                "A search changes the tables, so it takes no start, fixed or tied."
            )

    def _fit_more(self, X: Any, labels: Any, sample_weight: Any, forget: float = 0.0) -> None:
        left = remaining(forget)
        if not hasattr(self, "_state"):
            self._fit(X, labels, sample_weight, None)
            return
        old = self._fitted_with_statistics()
        reading = opened(self, Inputs.of, X, labels, sample_weight)
        with progress_bar(self.progress, "Reading") as report, reading as inputs:
            inputs = replace(inputs, table=nodes.matched(inputs.table, old))
            if not inputs.table.n_rows:
                return
            declared = Declared.like(old.graph, self._closed(old))
            graph, columns = nodes.extended(inputs.table, declared, old)
            layout = NetworkFit(NetworkModel.blank(graph), columns, old.named, old.library)
            held = restated(old.fixed_entries(), old.graph, graph, "")
            self._learn(layout, declared, inputs, [], held, old, report, left)

    def _merge(self, other: Any) -> None:
        if not isinstance(other, Training):
            raise SoftcountError("A network merges only with another fitted network.")
        old, new = self._fitted_with_statistics(), other._fitted_with_statistics()
        assert old.record
        assert new.record
        if old.graph.hidden or new.graph.hidden:
            raise SoftcountError(
                "Hidden states that were learned apart need not mean the same, so these networks "
                "cannot merge. Use partial_fit."
            )
        if odd := sorted(_layout(old.graph) ^ _layout(new.graph)):
            raise SoftcountError(
                f"Networks to merge need the same nodes, kinds, parents and ties, but differ at "
                f"{odd[0][0]!r}."
            )
        graph, columns = nodes.united(Declared.like(old.graph, self._closed(old)), old, new.graph)
        blank, held = NetworkModel.blank(graph), restated(old.fixed_entries(), old.graph, graph, "")
        plan = replace(self._plan(1, None), fixed=keyed(held))
        prior = priors.checked(self.prior, self.estimate, self.smoothing)
        fitter = Fitter(plan, prior, memory.limit(self.memory), SERIAL)
        model, statistics, record, _ = merge(
            fitter.specification(graph),
            plan,
            _past(old, blank),
            _past(new, blank),
            old.record.empty_cells,
        )
        self._state = NetworkFit(model, columns, old.named, old.library, statistics, record)

    def _closed(self, old: NetworkFit) -> set[str]:
        """The nodes whose states were declared, and which therefore take no new level."""
        given = self.states if isinstance(self.states, Mapping) else ()
        return set(map(namer(old.named), given))

    def _learn(
        self,
        layout: NetworkFit,
        declared: Declared,
        inputs: Inputs,
        start: list[Entry],
        held: list[Entry],
        old: NetworkFit | None,
        report: Report | None,
        left: float = 1.0,
    ) -> None:
        graph, prior = layout.graph, priors.checked(self.prior, self.estimate, self.smoothing)
        plan = replace(self._plan(1, report), start=keyed(start), fixed=keyed(held))
        plan = replace(plan, watch=watch_of(self, start, old is None))
        with self._threads() as threads:
            encoded = (parts := inputs.parts()).map(partial(_encoded, graph, threads)).kept()
            each = encoded.gather(lambda own: own[1])
            parts.release()
            if not (counts := sum(each[1:], each[0])).weight:
                if old:
                    return
                raise SoftcountError("No row shows anything to learn from.")
            shown = encoded.map(lambda own: own[0]).only([own.weight for own in each])
            fitter = Fitter(plan, prior, memory.limit(self.memory), threads)
            empty_cells = {n: x for n, x in counts.empty_cells.items() if n not in declared.hidden}
            counts = replace(counts, empty_cells=empty_cells)
            if self.search is None or old:
                past = _past(old, layout.model).faded(left) if old else None
                outcome = fitter.learn(graph, shown, counts, past)
            else:
                given, rows = self.get_params(deep=False), _in_memory(shown, fitter.memory)
                rules = rules_of(given, graph, prior.sample_size, namer(layout.named))
                with plan.watch.listening():
                    outcome = structural_em.search(
                        fitter, graph, rules, rows, counts, bool(declared.parents)
                    )
        numbered = [graph.places[name] for name, size in declared.hidden.items() if size]
        if numbered and not (start or held or declared.tied or prior.expert or inputs.labels):
            outcome = largest_first(outcome, numbered)
        self._state = replace(
            layout, model=outcome.model, statistics=outcome.statistics, record=outcome.record
        )
        _announce(self._state, plan.rule.pseudo_rows > 0)
        announce_end(outcome, plan)


def _layout(graph: Graph) -> set[tuple[str, ...]]:
    """What two networks' statistics must agree in, to add."""
    return {
        (node.name, node.kind, graph.names[graph.representatives[at]], *sorted(graph.named(own)))
        for at, (node, own) in enumerate(zip(graph.nodes, graph.parents, strict=True))
    }


def _encoded(graph: Graph, threads: Threads, inputs: Inputs) -> tuple[Named, RowCounts]:
    rows, empty_cells = account(graph.groups, _rows(inputs, graph, threads), threads)
    return Named(rows, inputs.table.row_names), RowCounts.of(rows, empty_cells)


def _in_memory(parts: Parts[Named], memory: int) -> Rows:
    """A search counts in too many ways for passes, so it takes the encoded rows together."""
    pieces, size = [], 0
    for rows, _ in parts:
        size += sum(own.data.nbytes for own in rows.values) + rows.weights.nbytes
        if len(parts) > 1 and not Budget(memory).holds(size):
            raise SoftcountError(
                "A structure search holds the encoded rows in memory, and these need more than "
                f"{decimal(memory)}. Raise memory, or search on a sample and fit its edges_ to all."
            )
        pieces.append(rows)
    return joined(pieces)


def _rows(inputs: Inputs, graph: Graph, threads: Threads) -> Rows:
    rows, _ = nodes.encoded(inputs.table, graph, threads)
    inputs.table.release()
    if inputs.labels is not None:
        if len(graph.hidden) != 1:
            raise SoftcountError(
                "labels are for a network with one hidden node. Put other known values in the "
                "node's own column, with gaps."
            )
        column = graph.nodes[node := min(graph.hidden)]
        labels, strangers = inputs.label_codes(column.levels)
        if strangers or labels is None:
            raise SoftcountError(
                f"The labels {listing(sorted(strangers, key=str))} are not states of "
                f"{column.name!r}. List its states in hidden=."
            )
        rows.values[CATEGORIES][:, node] = labels + 1
    return replace(rows, weights=inputs.weights)


def _adopted(start: NetworkFit | None, graph: Graph) -> list[Entry]:
    if start is None:
        return []
    if not (entries := restated(all_entries(start.model), start.graph, graph, "the start")):
        raise SoftcountError(f"The start has none of the nodes {listing(graph.names)}.")
    return for_representatives(entries, graph)


def _held(fixed: Any, start: NetworkFit | None, graph: Graph, named: bool) -> list[Entry]:
    """`fixed` as entries: a dict gives the values, and a list names nodes of the start."""
    if fixed is None:
        return []
    if isinstance(fixed, Mapping):
        return for_representatives(fixed_node_entries(fixed, graph), graph)
    is_list = np.iterable(fixed) and not isinstance(fixed, str)
    names = list(map(namer(named), fixed if is_list else [fixed]))
    if start is None and names:
        raise SoftcountError(
            f"fixed={names!r} takes its tables from fit(start=...). Pass a start, or give the "
            "values, as in fixed={'rain': {'yes': 0.2, 'no': 0.8}}."
        )
    entries: list[Entry] = []
    for name in names:
        assert start
        if name not in graph.places or name not in start.graph.places:
            raise unknown("node to hold called", name, graph.places.keys() & start.graph.places)
        own = node_entries(start.model, start.graph.places[name])
        entries += restated(own, start.graph, graph, "the start")
    return for_representatives(entries, graph)


def _past(old: NetworkFit, blank: NetworkModel) -> Past:
    assert old.statistics
    entries = restated(old.model.entries(old.statistics), old.graph, blank.graph, "")
    assert old.record
    return Past(blank.statistics_from(keyed(entries)), old.offset(), old.record)


def _announce(network: NetworkFit, has_prior: bool) -> None:
    assert network.record
    graph = network.graph
    if unseen := unseen_settings(network):
        notice(
            f"The rows never show {counted(sum(map(len, unseen.values())), 'setting')} of the "
            f"parents of {listing(graph.named(unseen))}. What the tables say there is a guess; "
            "see unseen_."
        )
    if flat := graph.named(graph.listed[at] for at in network.record.collapsed):
        support = "the prior or a floor" if has_prior else "a floor, so the likelihood means little"
        notice(
            f"{listing(flat)} collapsed: given some setting of its parents it does not vary, as "
            f"when rows are too few, constant or collinear. That variance rests on {support}."
        )
