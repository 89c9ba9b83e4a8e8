"""Regions of real nodes whose lines have a posterior, as plain equations for the one kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from softcount.arrays import Floats, Values, read_only
from softcount.families.gaussian.bayesian_regression import StudentLine
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.kernels.regions import HALF_LOG_TAU, Equations, integrate
from softcount.models.network.graph import CATEGORIES, REALS
from softcount.models.network.plan import Likelihood
from softcount.models.network.tree import whole_numbers


class Extended:
    """A region's equations, which can be replaced and added to."""

    def __init__(self, region: Likelihood, values: Sequence[Values], n_sums: int) -> None:
        self.plan, self.n_sums, self.values = region.equations, n_sums, values[REALS]
        self.nodes: list[tuple[int, int, int, int]] = []
        self.columns: list[int] = []
        self.lines: list[Floats] = []
        self.owners: list[int] = []
        self.n_lines = 0

    def add(self, owner: int, lines: Floats, is_own: bool = True) -> None:
        """An equation in a node's parents: for the node itself, or for a shown column of zeros."""
        first, last, _, sums = self.plan.nodes[owner]
        columns = self.plan.columns[first:last].tolist()
        if not is_own:  # its statistics go to spare room
            columns[-1], sums = self.values.shape[1], self.n_sums
            self.n_sums += len(lines) * (1 + len(columns) + len(columns) ** 2)
        start = len(self.columns)
        self.nodes.append((start, start + len(columns), self.n_lines, sums))
        self.columns += columns
        self.lines.append(lines)
        self.owners.append(owner)
        self.n_lines += lines.size

    def run(self, offsets: Any, by_setting: Floats, sums: Floats, moments: Floats) -> None:
        columns = np.array(self.columns, np.intp)
        maps = self.plan.maps[self.owners]
        plan = Equations(whole_numbers(self.nodes, 4), columns, np.unique(columns), maps)
        values = read_only(np.column_stack([self.values, np.zeros(len(self.values))]))
        roomy = np.append(sums, np.zeros(self.n_sums - len(sums))) if len(sums) else sums
        lines = np.concatenate(self.lines, axis=None)
        integrate(plan, lines, values, offsets[self.owners], by_setting, roomy, moments)
        sums[:] = roomy[: len(sums)]


def integrate_variational(
    families: Sequence[LinearGaussianFamily],
    region: Likelihood,
    values: Sequence[Values],
    *outputs: Any,
) -> None:
    """Under E log p. Each direction of a line's `Doubt` is a further equation."""
    extended = Extended(region, values, len(outputs[1]))
    for at, family in enumerate(families):
        doubt, lines = family.jensen_gap, family.lines.copy()
        lines[:, -1:] += doubt.base if doubt else 0.0
        extended.add(at, lines)
        ones = np.ones((family.n_states, 1))
        for root in doubt.roots.swapaxes(0, 1) if doubt else ():
            intercepts = -(root * doubt.centres).sum(axis=1, keepdims=True)
            extended.add(at, np.hstack([root, intercepts, ones, -HALF_LOG_TAU * ones]), False)
    extended.run(region.offsets(values[CATEGORIES]), *outputs)


def integrate_predictive(
    families: Sequence[LinearGaussianFamily],
    region: Likelihood,
    values: Sequence[Values],
    *outputs: Any,
) -> None:
    """A node that is shown with its parents scores by its t, and the kernel gets a void line."""
    extended, offsets = Extended(region, values, 0), region.offsets(values[CATEGORIES])
    scores = np.zeros_like(outputs[0])
    for at, (node, family) in enumerate(zip(region.nodes, families, strict=True)):
        void = np.zeros_like(family.lines)
        void[:, -1] = -HALF_LOG_TAU
        extended.add(at, np.vstack([family.lines, void]))
        if isinstance(family, StudentLine):
            cells = region.graph.cells(values, node)
            rows = np.flatnonzero(~np.isnan(cells.sum(axis=1)))
            steps, settings = np.unique(region.maps[at], return_inverse=True)
            logs = [family.log_predictive(cells[rows], offsets[at, rows] + step) for step in steps]
            scores[:, rows] += np.array(logs)[settings]
            offsets[at, rows] += family.n_states
    extended.run(offsets, *outputs)
    np.add(outputs[0], scores, out=outputs[0])
