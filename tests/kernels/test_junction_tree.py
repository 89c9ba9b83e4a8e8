"""A schedule written by hand, against sums over the joint table.

The network is a → b → c and d → b, with a likelihood on c. Every row observes d. The clique (b, c)
sends its message to the root (a, b).
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softcount.arrays import log, ratio
from softcount.kernels.junction_tree import (
    LOG_MAX,
    LOG_SUM,
    SUM,
    Evidence,
    Schedule,
    choose,
    propagate,
)
from softcount.kernels.lanes import WIDTH

N_ROWS, N_SLOTS = 4 * WIDTH + 3, 33
SCHEDULE = Schedule(
    tables=np.array(
        [[0, 2, 0, 0, 0, 0, 0, 2, 0], [2, 6, 2, 0, 0, 1, 1, 3, 2], [8, 6, 14, 0, 1, 1, 2, 2, 5]]
    ),
    terms=np.array([[3, 6]]),
    likelihoods=np.array([[14, 2, 0]]),
    cliques=np.array([[20, 6, 2, 16, 2, 0, 2, 0, 1, 2], [26, 6, 6, 19, 3, 2, 5, 2, 2, 4]]),
    inputs=np.array([[8, 6, 11, 0], [14, 2, 6, 0], [0, 2, 0, 6], [2, 6, 9, 0], [16, 3, 6, 0]]),
    members=np.array([[1, 3], [2, 2], [0, 2], [1, 3]]),
    maps=np.array([0, 1, 2, 3, 4, 5, 0, 0, 0, 0, 3, 0, 2, 4]),
)

pytestmark = pytest.mark.parametrize("lanes", [1, 2 * WIDTH])


class Network:
    """Row 1 is impossible. `joint` is (rows, a, b, c)."""

    def __init__(self, random):
        cpts = [random.dirichlet(np.ones(n), shape) for n, shape in [(2, ()), (3, (2, 2)), (2, 3)]]
        self.cells = np.concatenate(cpts, axis=None)
        self.codes = random.integers([0, 0, 0, 1], [3, 4, 3, 3], (N_ROWS, 4), np.int32)
        self.codes[::3, :3] = 0
        self.likelihoods = random.normal(-20, 1, (2, N_ROWS))
        self.likelihoods[:, 1] = -np.inf
        a, b, c = (
            np.vstack([np.ones(size), np.eye(size)])[self.codes[:, node]]
            for node, size in enumerate([2, 3, 2])
        )
        factors = a * cpts[0], b, cpts[1][self.codes[:, 3] - 1], cpts[2], c
        self.joint = np.einsum("ra,rb,rab,bc,rc,cr->rabc", *factors, np.exp(self.likelihoods))
        self.totals = self.joint.sum(axis=(1, 2, 3))

    def run(self, kernel, lanes, mode, *outputs):
        cells = self.cells if mode == SUM else log(self.cells)
        evidence = Evidence(cells, self.codes, self.likelihoods, np.arange(N_ROWS))
        work, scores = np.empty((N_SLOTS, lanes)), np.empty(N_ROWS)
        kernel((0,) * lanes, SCHEDULE, evidence, mode, work, scores, *outputs)
        return scores


@pytest.mark.parametrize("mode", [SUM, LOG_SUM])
def test_propagate(random, lanes, mode):
    network, weights = Network(random), random.uniform(0.5, 2, N_ROWS)
    counts, marginals, posteriors = np.ones(20), np.zeros((7, N_ROWS)), np.zeros((2, N_ROWS))
    scores = network.run(propagate, lanes, mode, weights, counts, marginals, posteriors)

    expected_scores = log(network.totals)
    expected_scores[1] = np.nan if mode == SUM else -np.inf
    assert_allclose(scores, expected_scores, rtol=1e-14)
    posterior = ratio(network.joint, network.totals[:, None, None, None], 0.0)
    by_node = [np.einsum(f"rabc->{node}r", posterior) for node in "abc"]
    assert_allclose(marginals, np.vstack(by_node), rtol=1e-12)
    assert_allclose(posteriors, weights * by_node[2], rtol=1e-12)
    d = np.eye(2)[network.codes[:, 3] - 1]
    by_cpt = [np.einsum(f"r,rd,rabc->{cpt}", weights, d, posterior) for cpt in ("a", "dab", "bc")]
    assert_allclose(counts, 1 + np.concatenate(by_cpt, axis=None), rtol=1e-12)


def test_rows_that_underflow_are_left_to_logs(random, lanes):
    network = Network(random)
    network.cells[:2] *= 1e-250
    outputs = np.empty(0), np.empty(0), np.empty((0, 0)), np.empty((0, 0))
    assert np.isnan(network.run(propagate, lanes, SUM, *outputs)).all()
    scores = network.run(propagate, lanes, LOG_SUM, *outputs)
    assert_allclose(scores, log(network.totals) + np.log(1e-250), rtol=1e-14)


def test_choose_finds_the_most_probable_levels(random, lanes):
    network = Network(random)
    codes, joint = network.codes[:, None].copy(), network.joint.reshape(N_ROWS, -1)
    scores = network.run(choose, lanes, LOG_MAX, np.empty((N_ROWS, 1, 2)), codes)
    expected = 1 + np.column_stack(np.unravel_index(joint.argmax(axis=1), (2, 3, 2)))
    expected[1] = network.codes[1, :3]
    assert_allclose(scores, log(joint.max(axis=1)), rtol=1e-14)
    assert_array_equal(codes[:, 0, :3], expected)


@pytest.mark.parametrize("mode", [SUM, LOG_SUM])
def test_choose_draws_each_clique_by_inversion(random, lanes, mode):
    def quantile(masses, uniform):
        return np.searchsorted(masses.cumsum(), uniform * masses.sum(), side="right")

    network, uniforms = Network(random), random.random((N_ROWS, 3, 2))
    codes = network.codes[:, None].repeat(3, axis=1)
    expected = codes.copy()
    network.run(choose, lanes, mode, uniforms, codes)
    for row in np.flatnonzero(network.totals):
        for copy, (for_leaf, for_root) in enumerate(uniforms[row]):
            a, b = divmod(quantile(network.joint[row].sum(axis=2), for_root), 3)
            c = quantile(network.joint[row, a, b], for_leaf)
            expected[row, copy, :3] = a + 1, b + 1, c + 1
    assert_array_equal(codes, expected)
