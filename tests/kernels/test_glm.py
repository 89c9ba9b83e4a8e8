import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln
from scipy.stats import poisson

from softcount.arrays import read_only
from softcount.kernels.glm import add_poisson_regression, sum_poisson_regression, sum_products


@pytest.mark.parametrize("n_terms", [1, 4, 5])
def test_weighted_products(random, n_rows, n_terms):
    terms, weights = (read_only(random.normal(size=(size, n_rows))) for size in (n_terms, 3))
    found = np.zeros((3, n_terms, n_terms))
    sum_products(terms, weights, found)
    assert_allclose(found, np.einsum("sr,ar,br->sab", weights, terms, terms), 1e-12, 1e-12)


def test_poisson_regression(random, n_rows):
    terms, coefficients = read_only(random.normal(size=(4, n_rows))), random.normal(size=(3, 4))
    counts, weights = read_only(random.poisson(3, (1, n_rows)) * 1.0), random.random((3, n_rows))
    means, logs = np.exp(coefficients @ terms), np.ones((3, n_rows))
    add_poisson_regression(terms, counts, read_only(gammaln(counts + 1)), coefficients, logs)
    assert_allclose(logs, 1 + poisson.logpmf(counts, means), 1e-12, 1e-12)
    gradients, curvatures = np.zeros((3, 4)), np.zeros((3, 4, 4))
    sum_poisson_regression(terms, counts, coefficients, read_only(weights), gradients, curvatures)
    assert_allclose(gradients, (weights * (counts - means)) @ terms.T, 1e-11, 1e-11)
    expected = np.einsum("sr,ar,br->sab", weights * means, terms, terms)
    assert_allclose(curvatures, expected, 1e-11, 1e-11)


def test_a_mean_beyond_any_float_leaves_no_nan():
    terms, counts = read_only(np.array([[1e4, -1e4, 1.0]])), read_only(np.array([[2.0, 2.0, 1.0]]))
    logs, gradients, curvatures = np.zeros((1, 3)), np.zeros((1, 1)), np.zeros((1, 1, 1))
    add_poisson_regression(terms, counts, counts, np.ones((1, 1)), logs)
    assert logs[0, 0] < -1e300
    assert logs[0, 1] == -2e4 - 2
    weights = read_only(np.array([[0.0, 0.0, 1.0]]))
    sum_poisson_regression(terms, counts, np.ones((1, 1)), weights, gradients, curvatures)
    assert_allclose([gradients[0, 0], curvatures[0, 0, 0]], [1 - np.e, np.e])
