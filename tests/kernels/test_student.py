import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kernels.cases import with_gaps
from kernels.test_independent import assert_adds
from softcount.kernels.student import add_student, add_tails, reweigh, student_sums


@pytest.mark.parametrize("degrees", [0.5, 5, 1e12])
def test_add_student(random, n_rows, n_states, degrees):
    values = with_gaps(random.standard_cauchy((n_rows, 3)), random)
    means, scales = random.normal(size=(n_states, 3)), random.uniform(1, 2, (n_states, 3))
    student, powers = stats.t(degrees, means, scales), np.full(means.shape, (degrees + 1) / 2)
    parameters = means, 1 / (degrees * scales**2), powers, student.logpdf(means)
    assert_adds(add_student, values, parameters, student.logpdf(values[:, None]))


def test_student_sums(random, n_rows, n_states):
    values = with_gaps(random.standard_cauchy((n_rows, 3)), random)
    means, curvatures = random.normal(size=(n_states, 3)), random.uniform(1, 2, (n_states, 3))
    weights, sums = random.random((n_states, n_rows)), np.zeros((5, n_states, 3))
    degrees = random.uniform(1, 9, means.shape)
    student_sums(values, weights, means, curvatures, degrees, sums)
    residuals = values[:, None] - means
    spread = 1 + curvatures * residuals**2
    terms = [spread / spread, 1 / spread, residuals / spread, residuals**2 / spread]
    terms.append(1 - (1 + 1 / degrees) / spread - np.log(spread))
    assert_allclose(sums, np.nansum(terms * weights.T[..., None], axis=1), 1e-12, 1e-12)


def test_add_tails_and_reweigh(random, n_rows, n_states):
    distances, weights = random.exponential(size=(2, n_states, n_rows)) ** 3
    sizes, degrees = random.integers(4, size=(1, n_rows)) * 1.0, random.uniform(0.5, 30, n_states)
    nu, out, pulls = degrees[:, None], np.ones_like(distances), np.zeros(n_states)
    halves = -distances / 2
    add_tails(halves, sizes, degrees, out)
    assert_allclose(out, 1 - (nu + sizes) / 2 * np.log1p(distances / nu), 1e-12, 1e-14)
    reweigh(halves, sizes, degrees, weights, pulls)
    assert_allclose(halves, weights * (nu + sizes) / (nu + distances), 1e-12)
    expected = 1 - (nu + sizes) / (nu + distances) - np.log1p(distances / nu)
    assert_allclose(pulls, (weights * expected).sum(axis=1), 1e-12, 1e-14)
