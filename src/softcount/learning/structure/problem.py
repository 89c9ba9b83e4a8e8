"""What a structure search is given: complete rows, and the rules to keep."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from softcount.arrays import Floats, Integers

Parents: TypeAlias = tuple[tuple[int, ...], ...]  # per node, its parents' positions, ascending
Nodes: TypeAlias = frozenset[int]
Request: TypeAlias = tuple[int, Nodes, Integers]  # a child, its parents, and candidates for another

MOST_CELLS = 2**22  # no search proposes a family with a larger table


@dataclass(frozen=True)
class SearchRows:
    """Complete rows, stored by node."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # "category", "real" or "count"
    sizes: tuple[int, ...]  # a category's levels, of which some may not occur; 0 otherwise
    cells: tuple[NDArray[Any], ...]  # one value per row: unsigned codes from 0, or float64
    weights: Floats  # positive frequencies

    def table_size(self, child: int, parents: Nodes) -> float:
        """The family's cells. For a numeric child, these are its free parameters."""
        n_settings = math.prod(float(self.sizes[node] or 1) for node in parents)
        if self.kinds[child] != "real":
            return n_settings * (self.sizes[child] or 1)
        return n_settings * (2 + sum(self.kinds[node] == "real" for node in parents))


@dataclass(frozen=True)
class Rules:
    """How to search, and which graphs are allowed. Arcs are (parent, child)."""

    method: str  # "chow-liu", "tan" or "hill-climb"
    criterion: str = "bic"  # or "bdeu"
    sample_size: float = 1.0  # BDeu's equivalent sample size
    required: frozenset[tuple[int, int]] = frozenset()
    forbidden: frozenset[tuple[int, int]] = frozenset()
    max_parents: int | None = None
    target: int | None = None  # TAN's class; Chow-Liu's root if given
