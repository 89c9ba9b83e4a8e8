"""The choice of hill climbing's next move. Matrices are indexed [child, parent].

The move (child, parent) deletes that arc if the graph has it. Otherwise it adds the arc, in
place of its opposite if there is one.
"""

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.kernels.lanes import kernel


@kernel
def _distant_ancestors(arcs: Flags) -> Flags:
    """[node, other]: whether a path of two or more arcs leads from the other to the node."""
    n_nodes = len(arcs)
    distant = np.zeros((n_nodes, n_nodes), np.bool_)
    path = np.zeros(n_nodes, np.intp)
    looked = np.zeros(n_nodes, np.intp)  # how many of a node's possible parents are dealt with
    for first in range(n_nodes):
        depth, path[0] = 0, first
        while depth >= 0:
            node = path[depth]
            parent = looked[node]
            while parent < n_nodes and not arcs[node, np.uintp(parent)]:
                parent += 1
            looked[node] = parent
            if parent == n_nodes:
                depth -= 1
            elif looked[parent] < n_nodes:
                depth += 1
                path[depth] = parent
            else:
                for other in range(n_nodes):
                    distant[node, other] |= distant[parent, other] | arcs[parent, other]
                looked[node] += 1
    return distant


@kernel
def best_move(
    gains: Floats, arcs: Flags, tabu: Integers, least: float, tolerance: float
) -> tuple[int, int]:
    """The move that gains most without closing a cycle, or (-1, -1) if none gains over `least`.

    `gains` is for adding or deleting one parent, and `tabu` lists the moves to leave out. Ties go
    to the last child, then the first parent.
    """
    distant = _distant_ancestors(arcs)
    best = -1, -1
    for child in range(len(arcs) - 1, -1, -1):
        for parent in range(len(arcs)):
            gain = gains[child, parent]
            if arcs[parent, child]:
                gain += gains[parent, child]
            if gain <= least or distant[parent, child]:
                continue
            free = True
            for place in range(len(tabu)):
                free &= tabu[place, 0] != child or tabu[place, 1] != parent
            if free:
                best, least = (child, parent), gain + tolerance
    return best
