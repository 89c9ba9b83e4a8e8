"""Graphs are searched for and scored here, in the caller's order of nodes."""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from softcount.learning.structure.chow_liu import best_tree
from softcount.learning.structure.hill_climbing import best_graph
from softcount.learning.structure.rows import Nodes, SearchRows
from softcount.learning.structure.rules import SearchRules, check_rules
from softcount.learning.structure.scores import Scores
from softcount.threads import SERIAL, Threads

ParentSets: TypeAlias = tuple[tuple[int, ...], ...]  # per node, its parents' positions, ascending


def search(
    rows: SearchRows,
    rules: SearchRules,
    start: ParentSets | None,
    threads: Threads,
    random: np.random.Generator,
) -> ParentSets:
    """Find the best graph. Trees are exact, and ignore `start`, `random` and the criterion."""
    check_rules(rows, rules)
    # Ties and random choices go by position, so the search sees the nodes in order of name.
    order = sorted(range(len(rows.names)), key=lambda node: str(rows.names[node]))
    rank = {node: place for place, node in enumerate(order)}
    rows = rows.reordered(order)
    rules = replace(
        rules,
        required=frozenset((rank[parent], rank[child]) for parent, child in rules.required),
        forbidden=frozenset((rank[parent], rank[child]) for parent, child in rules.forbidden),
        target=None if rules.target is None else rank[rules.target],
    )
    if rules.is_tree:
        found = best_tree(Scores(rows, "likelihood", 0.0, threads), rules)
    else:
        first: list[Nodes] = [frozenset()] * len(order)
        if start:
            first = [frozenset(rank[parent] for parent in start[node]) for node in order]
        scores = Scores(rows, rules.criterion, rules.sample_size, threads)
        found = best_graph(scores, rules, first, random)
    by_node = [found[rank[node]] for node in range(len(order))]
    return tuple(tuple(sorted(order[parent] for parent in parents)) for parents in by_node)


def score(rows: SearchRows, rules: SearchRules, parents: ParentSets) -> float:
    """Return BDeu's log marginal likelihood, or BIC as log L - p ln(N) / 2. Larger is better."""
    scores = Scores(rows, rules.criterion, rules.sample_size, SERIAL)
    return scores.graph([frozenset(nodes) for nodes in parents])


class Removal(NamedTuple):
    strength: float  # the log-likelihood that would be lost, per unit of the penalty
    penalty: float  # that would be saved
    parent: int
    child: int


def removals(rows: SearchRows, rules: SearchRules, parents: ParentSets) -> list[Removal]:
    """List the arcs that may be removed, the weakest first."""
    penalized = Scores(rows, rules.criterion, rules.sample_size, SERIAL)
    likelihood = Scores(rows, "likelihood", rules.sample_size, SERIAL)
    found = []
    for child, nodes in enumerate(map(frozenset, parents)):
        for parent in nodes:
            if (parent, child) in rules.required:
                continue
            net = penalized.family(child, nodes) - penalized.family(child, nodes - {parent})
            lost = likelihood.family(child, nodes) - likelihood.family(child, nodes - {parent})
            if lost > net:
                found.append(Removal(lost / (lost - net), lost - net, parent, child))
    return sorted(found)
