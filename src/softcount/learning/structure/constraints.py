"""Which graphs the rules allow, and the errors for rules that allow none."""

import math
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from softcount.arrays import Flags
from softcount.errors import SoftcountError, listing, unknown
from softcount.learning.structure.problem import Nodes, Rules, SearchRows

METHODS = "chow-liu", "tan", "hill-climb"
CRITERIA = "bic", "bdeu"
PARENT_KINDS = {"category": ("category",), "real": ("category", "real"), "count": ("category",)}


def allowed_arcs(sample: SearchRows, rules: Rules) -> Flags:
    """allowed[child, parent], by kind and by the forbidden arcs."""
    by_kind = {kind: np.isin(sample.kinds, PARENT_KINDS[kind]) for kind in set(sample.kinds)}
    allowed = np.array([by_kind[kind] for kind in sample.kinds])
    np.fill_diagonal(allowed, False)
    for parent, child in rules.forbidden:
        allowed[child, parent] = False
    return allowed


def required_parents(sample: SearchRows, rules: Rules) -> list[Nodes]:
    """Per node. In TAN the class is one of them, unless that arc is forbidden."""
    parents: list[set[int]] = [set() for _ in sample.names]
    for parent, child in rules.required:
        parents[child].add(parent)
    if rules.method == "tan" and rules.target is not None:
        for child, nodes in enumerate(parents):
            if child != rules.target and (rules.target, child) not in rules.forbidden:
                nodes.add(rules.target)
    return [frozenset(nodes) for nodes in parents]


def descends(parents: Sequence[Nodes], nodes: Iterable[int], ancestor: int) -> bool:
    """Whether one of `nodes` is the ancestor or lies below it."""
    seen = front = set(nodes)
    while front and ancestor not in front:
        front = {parent for node in front for parent in parents[node]} - seen
        seen |= front
    return bool(front)


def _check_criterion(sample: SearchRows, rules: Rules) -> None:
    if rules.criterion not in CRITERIA:
        raise unknown("search criterion", rules.criterion, CRITERIA)
    if rules.criterion != "bdeu":
        return
    if not 0 < rules.sample_size < math.inf:
        raise SoftcountError(
            f"BDeu's equivalent sample size must be positive, not {rules.sample_size!r}."
        )
    numeric = [name for name, k in zip(sample.names, sample.kinds, strict=True) if k != "category"]
    if numeric:
        raise SoftcountError(
            f"BDeu scores only categories, not the numbers in {listing(numeric)}. "
            "Use the criterion 'bic', or make them categories."
        )


def _check_kinds(sample: SearchRows, arcs: Iterable[tuple[int, int]]) -> None:
    for parent, child in arcs:
        if sample.kinds[parent] not in PARENT_KINDS[sample.kinds[child]]:
            raise SoftcountError(
                f"The arc {_path(sample, parent, child)} is not possible: a {sample.kinds[child]} "
                f"node cannot have a {sample.kinds[parent]} parent. Reverse or drop the arc, or "
                f"make {sample.names[parent]!r} a category."
            )


def check_rules(sample: SearchRows, rules: Rules) -> None:
    """Refuse rules that no graph can satisfy."""
    if rules.method not in METHODS:
        raise unknown("search method", rules.method, METHODS)
    _check_criterion(sample, rules)
    if rules.max_parents is not None and rules.max_parents < 0:
        raise SoftcountError(f"max_parents must be 0 or more, not {rules.max_parents}.")
    if both := rules.required & rules.forbidden:
        raise SoftcountError(
            f"The arc {_path(sample, *min(both))} is both required and forbidden. Drop one rule."
        )
    _check_kinds(sample, sorted(rules.required))
    if rules.method != "hill-climb":
        _check_tree(sample, rules)
    required = required_parents(sample, rules)
    try:
        TopologicalSorter(dict(enumerate(required))).prepare()
    except CycleError as error:
        raise SoftcountError(
            f"The required arcs make a cycle, {_path(sample, *error.args[1])}. Drop one of them."
        ) from None
    for name, nodes in zip(sample.names, required, strict=True):
        if rules.max_parents is not None and len(nodes) > rules.max_parents:
            raise SoftcountError(
                f"{name!r} must have {_names(sample, nodes)} for parents, but max_parents is "
                f"{rules.max_parents}. Raise it, or require fewer arcs."
            )


def _check_tree(sample: SearchRows, rules: Rules) -> None:
    target, augmented = rules.target, rules.method == "tan"
    if augmented and target is None:
        raise SoftcountError("Tree-augmented naive Bayes needs a target. Name the class column.")
    if augmented and target is not None and sample.kinds[target] != "category":
        raise SoftcountError(
            f"The class {sample.names[target]!r} is a {sample.kinds[target]} column, and "
            "tree-augmented naive Bayes needs a category. Make it one, or choose another target."
        )
    for child, nodes in enumerate(required_parents(sample, rules)):
        if child == target and nodes:
            raise SoftcountError(
                f"{sample.names[child]!r} is the root, so it cannot have the required parents "
                f"{_names(sample, nodes)}. Drop those arcs, or use 'hill-climb'."
            )
        if len(branches := nodes - {target} if augmented else nodes) > 1:
            raise SoftcountError(
                f"A tree gives {sample.names[child]!r} one parent, but {_names(sample, branches)} "
                "are required. Keep one, or use 'hill-climb'."
            )


def _names(sample: SearchRows, nodes: Nodes) -> str:
    return listing(sample.names[node] for node in sorted(nodes))


def _path(sample: SearchRows, *nodes: int) -> str:
    return " -> ".join(repr(sample.names[node]) for node in nodes)
