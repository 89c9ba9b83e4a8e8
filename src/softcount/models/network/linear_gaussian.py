"""Conditional linear-Gaussian blocks whose coefficients have a posterior.

Both the variational expectation and the posterior predictive are written as plain equations, so
the kernel that integrates point estimates serves them too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers, Values, read_only
from softcount.families.gaussian.bayesian_regression import LinearStudent
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.kernels.linear_gaussian import HALF_LOG_TAU, Equations, integrate
from softcount.models.network.graph import REALS
from softcount.models.network.junction_tree import index_array
from softcount.models.network.plan import LikelihoodFactor


class Integrals(NamedTuple):
    """The kernel fills those of these arrays that are not empty."""

    by_setting: Floats = np.empty((0, 0))  # log-likelihoods, or with `sums` the weights to count
    sums: Floats = np.empty(0)
    moments: Floats = np.empty((0, 0, 0, 0))


class _EquationSystem:
    """A block's equations are collected here, so that they can be replaced and added to."""

    def __init__(self, block: LikelihoodFactor, values: Sequence[Values], n_sums: int) -> None:
        self.original, self.n_sums, self.values = block.equations, n_sums, values[REALS]
        self.records: list[tuple[int, int, int, int]] = []
        self.columns: list[int] = []
        self.parameters: list[Floats] = []
        self.owners: list[int] = []
        self.n_parameters = 0

    def add(self, owner: int, parameters: Floats, is_auxiliary: bool = False) -> None:
        """Add an equation in a node's parents. An auxiliary one has an observed response of 0."""
        first, last, _, first_sum = self.original.nodes[owner]
        columns = self.original.columns[first:last].tolist()
        if is_auxiliary:  # its statistics go to spare room
            columns[-1], first_sum = self.values.shape[1], self.n_sums
            self.n_sums += len(parameters) * (1 + len(columns) + len(columns) ** 2)
        start = len(self.columns)
        self.records.append((start, start + len(columns), self.n_parameters, first_sum))
        self.columns += columns
        self.parameters.append(parameters)
        self.owners.append(owner)
        self.n_parameters += parameters.size

    def integrate(self, offsets: Integers, out: Integrals) -> None:
        columns = np.array(self.columns, np.intp)
        maps = self.original.maps[self.owners]
        equations = Equations(index_array(self.records, 4), columns, np.unique(columns), maps)
        values = read_only(np.column_stack([self.values, np.zeros(len(self.values))]))
        by_setting, sums, moments = out
        roomy = np.append(sums, np.zeros(self.n_sums - len(sums))) if len(sums) else sums
        parameters = np.concatenate(self.parameters, axis=None)
        integrate(equations, parameters, values, offsets[self.owners], by_setting, roomy, moments)
        sums[:] = roomy[: len(sums)]


def integrate_variational(
    families: Sequence[LinearGaussianFamily],
    block: LikelihoodFactor,
    values: Sequence[Values],
    out: Integrals,
) -> None:
    """Integrate under E log p. Each direction of a predictive variance is a further equation."""
    system = _EquationSystem(block, values, len(out.sums))
    for at, family in enumerate(families):
        gap = family.jensen_gap
        parameters = family.equations.copy()
        if not gap:
            system.add(at, parameters)
            continue
        parameters[:, -1:] += gap.base
        system.add(at, parameters)
        ones = np.ones((family.n_states, 1))
        for root in gap.roots.swapaxes(0, 1):
            intercepts = -(root * gap.centres).sum(axis=1, keepdims=True)
            penalty = np.hstack([root, intercepts, ones, -HALF_LOG_TAU * ones])
            system.add(at, penalty, is_auxiliary=True)
    system.integrate(block.offsets(values), out)


def integrate_predictive(
    families: Sequence[LinearGaussianFamily],
    block: LikelihoodFactor,
    values: Sequence[Values],
    out: Integrals,
) -> None:
    """Score by its Student t each node that is observed with its parents, and integrate the rest.

    The kernel is sent to further states for those rows, whose equations add 0.
    """
    system = _EquationSystem(block, values, 0)
    offsets = block.offsets(values)
    scores = np.zeros_like(out.by_setting)
    for at, (node, family) in enumerate(zip(block.nodes, families, strict=True)):
        neutral = np.zeros_like(family.equations)
        neutral[:, -1] = -HALF_LOG_TAU
        system.add(at, np.vstack([family.equations, neutral]))
        if isinstance(family, LinearStudent):
            cells = block.graph.cells(values, node)
            rows = np.flatnonzero(~np.isnan(cells.sum(axis=1)))
            steps, settings = np.unique(block.maps[at], return_inverse=True)
            logs = [family.log_predictive(cells[rows], offsets[at, rows] + step) for step in steps]
            scores[:, rows] += np.array(logs)[settings]
            offsets[at, rows] += family.n_states
    system.integrate(offsets, out)
    np.add(out.by_setting, scores, out=out.by_setting)
