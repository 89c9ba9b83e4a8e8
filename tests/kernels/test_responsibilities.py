import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from softcount.arrays import read_only
from softcount.kernels.responsibilities import normalize


@pytest.mark.parametrize(("n_models", "n_weightings"), [(1, 1), (3, 1), (3, 3)])
def test_normalize(random, n_rows, n_states, n_models, n_weightings):
    joint = random.normal(-2000, 5, (n_models, n_states, n_rows))
    weights = read_only(random.random((n_weightings, n_rows)))
    stack, scores, totals = joint.copy(), np.empty((n_models, n_rows)), np.ones(n_models)
    normalize(stack.reshape(-1, n_rows), weights, scores, totals)
    assert_allclose(stack, weights[:, None] * softmax(joint, axis=1), rtol=1e-13)
    assert_allclose(scores, logsumexp(joint, axis=1), rtol=1e-14)
    assert_allclose(totals, 1 + (weights * scores).sum(axis=1), rtol=1e-13)


@pytest.mark.parametrize(("weight", "total"), [(0.0, -6.0), (1.0, -np.inf)])
def test_an_impossible_row_gets_zeros(weight, total):
    joint = np.array([[-np.inf, -np.inf], [-np.inf, -3.0]])
    scores, totals = np.empty((1, 2)), np.zeros(1)
    normalize(joint, read_only(np.array([[weight, 2.0]])), scores, totals)
    assert_array_equal(joint, [[0, 0], [0, 2]])
    assert_array_equal(scores, [[-np.inf, -3]])
    assert totals == total
