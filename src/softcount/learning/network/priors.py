"""A network's prior, as pseudo-statistics, and its estimates from all rows put together."""

import operator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import LAST_DIGITS, Floats
from softcount.errors import SoftcountError, listing, notice, unknown
from softcount.families import user_priors
from softcount.families.base import Family, PriorRule
from softcount.families.entries import Entry, keyed
from softcount.families.product import Statistics
from softcount.families.statistics import Sums
from softcount.models.network.graph import Graph
from softcount.models.network.inference import Engine, rows_of
from softcount.models.network.labelled import restated
from softcount.models.network.model import NetworkModel
from softcount.models.network.pieces import Divider
from softcount.tables.encoding import Rows, stack
from softcount.threads import SERIAL

FAINT = 1e-6  # of the weak prior, which keeps an expert's proper where it expects no rows


class NetworkPrior(NamedTuple):
    """`sample_size` pseudo-rows: spread evenly over each table, or drawn from an expert."""

    sample_size: float = 1.0
    expert: NetworkModel | None = None
    typed: Any = None  # as the user gave them; they take the place of the pseudo-rows


def primed(
    blank: NetworkModel,
    rows: Rows,
    overall: Statistics,
    rule: PriorRule,
    prior: NetworkPrior,
    shown: Statistics,
    past: Statistics | None,
    memory: int,
) -> tuple[NetworkModel, Statistics]:
    """The model with its prior, estimated as if no node had category parents; and those statistics.

    `rows` are a `scale_sample`, and `overall` the `overall_statistics` of all the rows.
    `shown` are the statistics of the rows that show each table's nodes, past ones included.
    """
    blank = _with_typed(blank, prior.typed)
    graph, tables = blank.graph, blank.tables
    expected = _expected(graph, prior, memory)
    cells = np.diff(tables.starts)
    even = (1 / cells).repeat(cells)[None]
    counts = even * prior.sample_size if rule.smoothing is None else rule.smoothing + 0 * even
    for rank, column in enumerate(tables.columns):
        if (own := expected.get(graph.places[column.name])) is not None:
            table = tables.table(rank, counts)
            table[:] = np.maximum(own["count"], FAINT * table * rule.averages)
    tables = replace(tables, prior=Sums({"count": counts}) if rule.pseudo_rows else None)
    pooled = [Sums({"count": even * (overall.parts[0]["count"][0] or 1)})]
    families: list[Family] = [
        user_priors.primed(user_priors.under(rule, tables), pooled[0], None, None)
    ]
    for node in graph.other_representatives:
        place, nodes = blank.place(node), graph.sharing[node]
        family, values = blank.families[place], stack([graph.cells(rows.values, n) for n in nodes])
        own = family.pool(overall.parts[place])
        own = own + family.pool(past.parts[place]) if past else own
        is_known = not any(graph.hidden.intersection(graph.parents[other]) for other in nodes)
        # A prior would give a constant a variance by setting, and so make it evidence.
        is_bare = node in graph.reals and _is_constant(own, values[:, -1])
        is_bare = not rule.averages if node in expected else is_bare and not family.stated
        pseudo_rows = 0.0 if is_bare else rule.pseudo_rows / family.n_states
        family = family if is_bare else user_priors.under(rule, family)
        family = family.with_prior(rule._replace(pseudo_rows=pseudo_rows), own)
        seen = own, shown.parts[place] if is_known else None, values
        family = user_priors.primed(family.with_scale(*seen, SERIAL), *seen)
        families.append(_with_expert(family, expected[node]) if node in expected else family)
        pooled.append(own)
    statistics = Statistics(tuple(pooled))
    return replace(blank, families=tuple(families)).m_step(statistics), statistics


def _with_typed(blank: NetworkModel, typed: Any) -> NetworkModel:
    if typed is None:
        return blank
    graph, priors = blank.graph, dict[str, Any]()
    for name, own in user_priors.by_column(blank.families, typed).items():
        if name not in graph.places:
            raise unknown("node for a prior called", name, graph.places)
        if (
            priors.setdefault(leader := graph.names[graph.representatives[graph.places[name]]], own)
            != own
        ):
            raise SoftcountError(f"{name!r} is tied to {leader!r}, so they take one prior.")
    return replace(blank, families=user_priors.with_stated(blank.families, priors))


def _with_expert(family: Family, expected: Sums) -> Family:
    """Two more rows of freedom make a variance's prior mean the expert's."""
    if not (family.conjugate and family.prior):
        return replace(family, prior=expected)
    more: Any = {"extra_rows": expected["count"][:, :1] + 2} if "scatter" in expected.parts else {}
    return replace(family, prior=expected + family.prior * FAINT, **more)


def _is_constant(pooled: Sums, cells: Floats) -> bool:
    count, mean, scatter = (pooled[part][0, -1] for part in ("count", "mean", "scatter"))
    is_flat = count > 1 and scatter <= count * (LAST_DIGITS * mean) ** 2
    return bool(is_flat and len(np.unique(cells[~np.isnan(cells)])) <= 1)


def _expected(graph: Graph, prior: NetworkPrior, memory: int) -> dict[int, Sums]:
    """By table, the statistics that the expert expects of `sample_size` rows."""
    if (expert := prior.expert) is None:
        return {}
    if expert.averages:  # it speaks through its mean parameters, as it does from a model file
        expert = NetworkModel.blank(expert.graph).with_entries(keyed(expert.entries()))
    engine, blank, found = Engine(expert, memory), NetworkModel.blank(graph), {}
    known = expert.graph.places
    lacking = {
        leader
        for node, leader in enumerate(graph.representatives)
        if not all(name in known for name in _family_names(graph, node))
    }
    if strangers := graph.named(
        n for n, leader in enumerate(graph.representatives) if leader in lacking
    ):
        if len(strangers) == len(graph.nodes):
            raise SoftcountError(
                f"The expert's network has none of the nodes {listing(strangers)}."
            )
        notice(f"The expert lacks {listing(strangers)}, or a parent; these get the weak prior.")
    for leader in graph.sharing.keys() - lacking:
        if leader in graph.categories:
            tables = (_joint(engine, graph, node) for node in graph.sharing[leader])
            own = Sums({"count": reduce(operator.add, tables)})
        else:
            own = blank.family(leader).statistics_from(keyed(_numeric(engine, graph, leader)))
        found[leader] = own * prior.sample_size
    return found


def _family_names(graph: Graph, node: int) -> list[str]:
    return graph.named((*graph.parents[node], node))


def _joint(engine: Engine, graph: Graph, node: int) -> Floats:
    """(settings, levels): the expert's joint distribution, whatever its own arcs."""
    expert, names = engine.model.graph, _family_names(graph, node)
    nodes = tuple(expert.places[name] for name in names)
    if odd := [expert.names[own] for own in nodes if own not in expert.categories]:
        raise SoftcountError(f"{listing(odd)} must be a category in the expert's network too.")
    table = engine.joint(rows_of(expert.blank(1)), nodes)[1][0]
    table = np.pad(table.reshape([expert.sizes[own] for own in nodes]), (0, 1))  # for new levels
    places = [
        [expert.nodes[own].index.find(level) for level in graph.nodes[graph.places[name]].levels]
        for own, name in zip(nodes, names, strict=True)
    ]
    return table[np.ix_(*places)].reshape(-1, graph.sizes[node])


def _numeric(engine: Engine, graph: Graph, node: int) -> list[Entry]:
    """The expert's expected statistics of one empty row."""
    model, name = engine.model, graph.names[node]
    expert, row = model.graph, rows_of(model.graph.blank(1))
    own = expert.places[name]
    is_tied = len(graph.sharing[node]) + len(expert.sharing[expert.representatives[own]]) > 2
    if is_tied or graph.nodes[node].kind not in ("real", "count"):
        raise SoftcountError(
            f"An expert is a prior for categories, and for real and count nodes that are not tied; "
            f"not for {name!r}."
        )
    family = model.family(own)
    if own in expert.reals:
        (piece,) = Divider(expert, expert.gaps(row.values), engine.memory, [own]).pieces()
        parts = model.e_step(model.block(piece, row, True))[0].parts[model.place(own)].parts
    else:
        switches = expert.discrete_parents(own)
        shares = engine.joint(row, switches)[1].T if switches else np.ones((1, 1))
        parts = {"count": shares, "total": shares * family.parameters.get("rate", 0.0)}
    return restated(family.entries(parts), expert, graph, "the expert's network")
