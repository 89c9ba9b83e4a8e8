import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kernels.cases import covariance_matrices, with_gaps
from softcount.arrays import read_only
from softcount.kernels.joint_gaussian import add_joint_normal, joint_moments, whiten

COLUMNS = [1, 2, 3, 7]  # whiteners go two columns at a time, and products three


def incomplete_rows(random, means, n_rows):
    """Give the kernels' values, gaps and fills, and the rows as each state completes them."""
    values = with_gaps(random.normal(means[0], 1, (n_rows, means.shape[1])), random)
    gaps = np.flatnonzero(np.isnan(values)).astype(np.int32)
    fills = random.normal(size=(len(gaps), len(means)))
    residuals = values - means[:, None]
    residuals[:, np.isnan(values)] = fills.T
    return (values, gaps, fills), residuals


@pytest.mark.parametrize("n_columns", COLUMNS)
def test_whiten(random, n_columns):
    covariances = covariance_matrices(random, 3, n_columns)
    whiteners, log_determinants = np.zeros_like(covariances), np.empty(3)
    least = whiten(covariances, whiteners, log_determinants)
    factors = np.linalg.cholesky(covariances)
    assert_allclose(whiteners, np.linalg.inv(factors), atol=1e-13)
    assert_allclose(log_determinants, np.linalg.slogdet(covariances)[1], atol=1e-13)
    assert_allclose(least, (factors.diagonal(0, 1, 2) ** 2 / covariances.diagonal(0, 1, 2)).min())


@pytest.mark.parametrize("matrix", [[[1, 1], [1, 1]], [[1, 2], [2, 1]], [[0, 0], [0, 1]]])
def test_whiten_tells_of_a_matrix_that_is_not_positive_definite(matrix):
    whiteners = np.zeros((1, 2, 2))
    assert whiten(np.array([matrix], float), whiteners, np.empty(1)) <= 0
    assert np.isfinite(whiteners).all()


@pytest.mark.parametrize("n_columns", COLUMNS)
def test_add_joint_normal(random, n_rows, n_columns):
    means = random.normal(1e9, 1, (3, n_columns))
    covariances = covariance_matrices(random, 3, n_columns)
    block, residuals = incomplete_rows(random, means, n_rows)
    normals = [stats.multivariate_normal(cov=covariance) for covariance in covariances]
    peaks = np.array([normal.logpdf(np.zeros(n_columns)) for normal in normals])
    padding = [(0, 0), (0, n_columns % 2), (0, n_columns % 2)]
    whiteners = np.pad(np.linalg.inv(np.linalg.cholesky(covariances)), padding)
    out = np.full((3, n_rows), -1.0)
    add_joint_normal(*block, means, whiteners, peaks, out)
    for state, normal in enumerate(normals):
        assert_allclose(out[state], normal.logpdf(residuals[state]) - 1, rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("n_columns", COLUMNS)
def test_joint_moments(random, n_rows, n_columns, offset):
    centres, weights = random.normal(offset, 1, (3, n_columns)), random.random((3, n_rows))
    block, residuals = incomplete_rows(random, centres, n_rows)
    (counts, means), scatters = np.empty((2, 3, n_columns)), np.empty((3, n_columns, n_columns))
    joint_moments(*block, centres, weights, counts, means, scatters)
    for state, weight in enumerate(weights):
        mean = np.average(residuals[state], axis=0, weights=weight)
        scatter = (residuals[state] - mean).T * weight @ (residuals[state] - mean)
        assert_allclose(counts[state], weight.sum(), rtol=1e-13)
        assert_allclose(means[state], centres[state] + mean, rtol=1e-15, atol=1e-13)
        assert_allclose(scatters[state], scatter, rtol=1e-12, atol=1e-11)


def test_joint_moments_keep_a_light_states_digits_far_from_the_other_rows(random, n_rows):
    values, weights = random.normal(size=(n_rows + 4, 1)), np.zeros((1, n_rows + 4))
    members = slice(n_rows // 2, n_rows // 2 + 3)
    values[members, 0], weights[0, members] = 1e12 + np.arange(3), 1e-30
    values.flags.writeable = False
    (centres, counts, means), scatters = np.zeros((3, 1, 1)), np.empty((1, 1, 1))
    no_gaps = np.empty(0, np.int32), np.empty((0, 0))
    joint_moments(values, *no_gaps, centres, weights, counts, means, scatters)
    assert_allclose([counts.item(), means.item(), scatters.item()], [3e-30, 1e12 + 1, 2e-30], 1e-13)


def test_the_moments_of_no_rows_read_no_cell():
    beyond = np.full((1, 2), 1e300)
    (counts, means), scatters = np.zeros((2, 1, 2)), np.empty((1, 2, 2))
    no_gaps = np.empty(0, np.int32), np.empty((0, 0))
    values, weights = read_only(beyond[:0]), np.empty((1, 0))
    joint_moments(values, *no_gaps, np.zeros((1, 2)), weights, counts, means, scatters)
    assert not np.concatenate([counts, means, scatters], axis=None).any()
