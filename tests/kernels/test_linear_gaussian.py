"""A block of four nodes with two states each, against the joint Gaussian that it stands for."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from softcount.arrays import read_only
from softcount.kernels.linear_gaussian import Equations, integrate

FAMILIES = [[0], [0, 1], [0, 2], [1, 2, 3]]  # each node's parents, then itself
MAPS = np.array([[0, 1], [0, 0], [1, 0], [0, 0]])  # nodes 0 and 2 have an unknown discrete parent
MISSING = np.array(list(itertools.product([False, True], repeat=4)))  # a row for each pattern
NO_SUMS, NO_MOMENTS = np.empty(0), np.empty((0, 0, 0, 0))


class Block:
    """`means`, `covariances` and `scores` are the expected posteriors, by setting and row."""

    def __init__(self, random):
        self.values = read_only(np.where(MISSING, np.nan, random.normal(size=MISSING.shape)))
        self.offsets = random.integers(0, 2, (4, 16)) * (MAPS.sum(axis=1, keepdims=True) == 0)
        self.states = self.offsets.T + MAPS.T[:, None]
        self.coefficients = [random.normal(size=(2, len(family) - 1)) for family in FAMILIES]
        self.intercepts, self.deviations = random.uniform(0.5, 2, (2, 4, 2))
        self.means, self.covariances = np.empty((2, 16, 4)), np.empty((2, 16, 4, 4))
        self.scores = np.zeros((2, 16))
        for setting, row in np.ndindex(2, 16):
            self.condition(setting, row)

    def condition(self, setting, row):
        states, observed, arcs = self.states[setting, row], ~MISSING[row], np.zeros((4, 4))
        for node, family in enumerate(FAMILIES):
            arcs[node, family[:-1]] = self.coefficients[node][states[node]]
        effects = np.linalg.inv(np.eye(4) - arcs)
        mean = effects @ self.intercepts[range(4), states]
        covariance = effects * self.deviations[range(4), states] ** 2 @ effects.T
        residuals, among = (self.values[row] - mean)[observed], covariance[observed][:, observed]
        slopes = np.linalg.solve(among, covariance[observed]).T
        self.means[setting, row] = mean + slopes @ residuals
        self.covariances[setting, row] = covariance - slopes @ covariance[observed]
        if observed.any():
            self.scores[setting, row] = stats.multivariate_normal(cov=among).logpdf(residuals)

    def integrate(self, by_setting, sums, moments):
        sizes = np.array([len(family) for family in FAMILIES])
        lengths = np.column_stack([sizes, 2 * (sizes + 2), 2 * (1 + sizes + sizes**2)])
        firsts = lengths.cumsum(axis=0) - lengths
        nodes = np.column_stack([firsts[:, 0], sizes.cumsum(), firsts[:, 1:]])
        equations = Equations(nodes, np.concatenate(FAMILIES), np.arange(4), MAPS)
        by_node = zip(self.coefficients, self.intercepts, self.deviations, strict=True)
        parameters = [np.column_stack([b, a, 1 / sd, np.log(sd)]) for b, a, sd in by_node]
        flat = np.concatenate(parameters, axis=None)
        integrate(equations, flat, self.values, self.offsets, by_setting, sums, moments)


@pytest.fixture
def block(random):
    return Block(random)


def test_scores(block):
    scores = np.empty((2, 16))
    block.integrate(scores, NO_SUMS, NO_MOMENTS)
    assert_allclose(scores, block.scores, atol=1e-12)


def test_means_and_variances(block):
    moments = np.zeros((2, 4, 2, 16))
    block.integrate(np.empty((0, 0)), NO_SUMS, moments)
    means, variances = np.moveaxis(moments, 1, -1)
    assert_allclose(means, block.means, atol=1e-12)
    assert_allclose(variances, block.covariances.diagonal(0, 2, 3), atol=1e-12)


def test_noise_moves_the_means_by_a_root_of_the_covariance(block):
    covariances = np.zeros_like(block.covariances)
    for node in range(4):
        moments = np.zeros((2, 4, 2, 16))
        moments[0, node] = 1
        block.integrate(np.empty((0, 0)), NO_SUMS, moments)
        steps = np.moveaxis(moments[0], 0, -1) - block.means
        covariances += steps[..., None] * steps[..., None, :]
    assert_allclose(covariances, block.covariances, atol=1e-12)


def test_expected_statistics(random, block):
    weights = random.random((2, 16)) * (random.random((2, 16)) < 0.8)
    expected = []
    for family, state in itertools.product(FAMILIES, range(2)):
        weight = (weights * (block.states[..., family[-1]] == state)).ravel()
        means = block.means.reshape(-1, 4)[:, family]
        scatter = np.tensordot(weight, block.covariances.reshape(-1, 4, 4), 1)[family][:, family]
        scatter += weight.sum() * np.cov(means.T, aweights=weight, ddof=0)
        expected += [weight.sum(), *np.average(means, 0, weight), *np.tril(scatter).flat]
    by_setting, sums = weights.copy(), np.zeros(len(expected))
    block.integrate(by_setting, sums, NO_MOMENTS)
    assert_allclose(sums, expected, atol=1e-11)
    assert_allclose(by_setting, weights * block.scores, atol=1e-12)
