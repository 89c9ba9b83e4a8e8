"""Chow-Liu trees and tree-augmented naive Bayes.

Kinds and constraints give arcs a direction, so this is Edmonds' optimum branching rather than a
spanning tree. Where every arc may point either way, the two agree.
"""

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.learning.structure.rows import Candidates, Nodes
from softcount.learning.structure.rules import SearchRules, allowed_arcs, required_parents
from softcount.learning.structure.scores import Scores


def best_tree(scores: Scores, rules: SearchRules) -> list[Nodes]:
    """Find the likeliest forest among those with the fewest roots."""
    allowed = allowed_arcs(scores.rows, rules)
    required = required_parents(scores.rows, rules)
    n_nodes = len(required)
    if rules.target is not None:
        allowed[rules.target] = False
    if rules.class_node is not None:
        allowed[:, rules.class_node] = False
    gains = np.full((n_nodes, n_nodes + 1), -np.inf)  # the last parent stands for having none
    requests = []
    for child, nodes in enumerate(required):
        branch = list(nodes - {rules.class_node})
        gains[child, branch or n_nodes] = 0.0
        if not branch and len(nodes) != rules.max_parents:
            requests.append(Candidates(child, nodes, np.flatnonzero(allowed[child])))
    for request, by_parent in zip(requests, scores.gains(requests), strict=True):
        gains[request.child, :n_nodes] = by_parent
    chosen = _optimum_branching(gains, scores.tolerance)
    return [nodes | ({chosen[child]} - {n_nodes}) for child, nodes in enumerate(required)]


def _optimum_branching(gains: Floats, tolerance: float) -> list[int]:
    """Choose each node's parent from gains[child, parent], overwriting them. Ties go to the first.

    Every group of nodes takes its best arc from outside. Groups that then form a cycle merge, and
    an arc into the merged group is worth its gain less that of the arc it would displace.
    """
    root = len(gains)
    group = np.arange(root + 1)  # a group goes by its first node, whose row of gains it uses
    heads = np.repeat(group[:root, None], root + 1, axis=1)  # the node that each arc enters
    taken: list[tuple[int, int, Flags]] = []  # parent, child, and the group that took the arc
    rooted = {root}
    for first in range(root):
        path = [int(group[first])]
        while path[-1] not in rooted:
            last = path[-1]
            incoming = gains[last]
            best = incoming[:root].max()
            parent = int((incoming >= best - tolerance).argmax()) if best > -np.inf else root
            incoming -= incoming[parent]
            taken.append((parent, int(heads[last, parent]), group == last))
            source = int(group[parent])
            if source not in path:
                path.append(source)
                continue
            cycle = sorted(path[path.index(source) :])
            rows = (gains[cycle] >= gains[cycle].max(axis=0) - tolerance).argmax(axis=0)
            entries = np.array(cycle)[rows], np.arange(root + 1)
            gains[cycle[0]], heads[cycle[0]] = gains[entries], heads[entries]
            group[np.isin(group, cycle)] = cycle[0]
            gains[cycle[0], group == cycle[0]] = -np.inf
            path[path.index(source) :] = cycle[:1]
        rooted.update(path)
    chosen = np.full(root + 1, -1)
    for parent, child, members in reversed(taken):
        if (chosen[members] < 0).all():  # else an arc into a larger group has displaced it
            chosen[child] = parent
    return [int(parent) for parent in chosen[:root]]
