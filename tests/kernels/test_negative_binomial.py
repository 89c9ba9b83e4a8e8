import numpy as np
import pytest
from independent import best_negative_binomial, negative_binomial
from numpy.testing import assert_allclose

from softcount.kernels.negative_binomial import (
    DEGREE,
    NODES,
    PANELS,
    SMALL,
    TO_NODES,
    add_chebyshev,
    best_dispersions,
    tabulate,
)
from softcount.kernels.tiles import states_last, zeros_states_last


def test_tabulate(random, n_states):
    large, bounds = np.array([32.0, 700, 40]), np.array([0, 2, 2, 3])
    means = random.choice([1e-3, 2, 35, 1e4], (n_states, 3))
    dispersions = random.choice([0, 1e-12, 0.02, 0.04, 30], (n_states, 3))
    table = zeros_states_last(3 * (SMALL + 1) + 3, n_states)
    tabulate(large, bounds, states_last(means), states_last(dispersions), table)
    expected = []
    for column, of_column in enumerate(np.split(large, bounds[1:-1])):
        pairs = list(zip(means[:, column], dispersions[:, column], strict=True))
        expected.append(np.zeros(n_states))
        for x in [*range(SMALL), *of_column]:
            expected.append([negative_binomial(x, *pair) for pair in pairs])
    assert_allclose(table[:, :n_states], expected, 1e-12, 1e-13)


@pytest.mark.parametrize("function", [np.ones_like, np.log, np.sqrt, lambda x: x * np.log(x + 50)])
def test_the_nodes_sum_a_smooth_function_as_the_counts_do(random, n_states, function):
    large = np.array([32, 33, 511, 512, 513, 77_777, 1e9, 2.0**53])
    for count in large:
        weights = zeros_states_last(SMALL + 2, n_states)
        weights[-1, :n_states] = random.random(n_states)
        sums = zeros_states_last(PANELS * DEGREE, n_states)
        add_chebyshev(np.array([count]), np.array([0, 1]), weights, sums)
        by_node = (TO_NODES.T @ sums.reshape(PANELS, DEGREE, -1)).reshape(sums.shape)
        assert_allclose(function(NODES[SMALL:]) @ by_node, function(count) * weights[-1], 1e-12)


def test_best_dispersions(random):
    histograms = np.zeros((5, len(NODES)))
    histograms[:4, :SMALL] = random.random((4, SMALL))
    histograms[1, 0], histograms[2, 3:] = 500, 0
    histograms[3] *= 1e-300
    counts = NODES[:SMALL]
    expected = [best_negative_binomial(counts, row / row.sum()) for row in histograms[:4, :SMALL]]
    means, dispersions = np.transpose([*expected, (np.nan, np.nan)]).copy()
    assert_allclose(best_dispersions(histograms, means), dispersions, 1e-11)
