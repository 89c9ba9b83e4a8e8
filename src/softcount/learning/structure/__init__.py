"""Finding a network's graph from complete rows."""

from softcount.learning.structure.problem import Parents, Rules, SearchRows
from softcount.learning.structure.searching import removals, score, search

__all__ = ["Parents", "Rules", "SearchRows", "removals", "score", "search"]
