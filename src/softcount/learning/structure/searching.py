"""Structure search and scoring, in the caller's order of nodes."""

from dataclasses import replace

import numpy as np

from softcount.learning.structure.climbing import best_graph
from softcount.learning.structure.constraints import check_rules
from softcount.learning.structure.problem import Parents, Rules, SearchRows
from softcount.learning.structure.scores import Scores
from softcount.learning.structure.trees import best_tree
from softcount.threads import SERIAL, Threads


def search(
    sample: SearchRows,
    rules: Rules,
    start: Parents | None,
    threads: Threads,
    random: np.random.Generator,
) -> Parents:
    """The best graph found. Trees are exact, and ignore `start`, `random` and the criterion."""
    check_rules(sample, rules)
    # Ties and random choices go by position, so the search sees the nodes in order of name.
    order = sorted(range(len(sample.names)), key=lambda node: str(sample.names[node]))
    rank = {node: place for place, node in enumerate(order)}
    sample = SearchRows(
        tuple(sample.names[node] for node in order),
        tuple(sample.kinds[node] for node in order),
        tuple(sample.sizes[node] for node in order),
        tuple(sample.cells[node] for node in order),
        sample.weights,
    )
    rules = replace(
        rules,
        required=frozenset((rank[parent], rank[child]) for parent, child in rules.required),
        forbidden=frozenset((rank[parent], rank[child]) for parent, child in rules.forbidden),
        target=None if rules.target is None else rank[rules.target],
    )
    if rules.method == "hill-climb":
        scores = Scores(sample, rules.criterion, rules.sample_size, threads)
        first = [
            frozenset(rank[p] for p in start[node]) if start else frozenset() for node in order
        ]
        found = best_graph(scores, rules, first, random)
    else:
        found = best_tree(Scores(sample, "likelihood", 0.0, threads), rules)
    return tuple(tuple(sorted(order[p] for p in found[rank[node]])) for node in range(len(order)))


def score(sample: SearchRows, rules: Rules, parents: Parents) -> float:
    """BDeu's log marginal likelihood, or BIC as log L - p ln(N) / 2. Larger is better."""
    scores = Scores(sample, rules.criterion, rules.sample_size, SERIAL)
    return scores.graph([frozenset(nodes) for nodes in parents])


def removals(
    sample: SearchRows, rules: Rules, parents: Parents
) -> list[tuple[float, float, int, int]]:
    """Per arc that may go: the likelihood lost per penalty saved, that penalty, and its ends."""
    scorers = [
        Scores(sample, own, rules.sample_size, SERIAL) for own in (rules.criterion, "likelihood")
    ]
    found = []
    for child, own in enumerate(map(frozenset, parents)):
        for parent in (node for node in own if (node, child) not in rules.required):
            net, lost = (s.family(child, own) - s.family(child, own - {parent}) for s in scorers)
            if lost > net:
                found.append((lost / (lost - net), lost - net, parent, child))
    return sorted(found)
