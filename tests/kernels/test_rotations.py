import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kernels.cases import covariance_matrices
from softcount.kernels.rotations import rotate_to_common_axes


def rotated(matrices, power=0.0):
    turned, axes = matrices[None].copy(), np.eye(matrices.shape[-1])[None]
    weights = matrices.diagonal(axis1=1, axis2=2).prod(axis=1)[None] ** power
    rotate_to_common_axes(turned, weights, power, 100, axes)
    return turned[0], axes[0]


@pytest.mark.parametrize("scales", [np.ones(4), np.array([1e-8, 1e6, 1, 1e3])])
def test_one_matrix_ends_with_its_eigenvalues_at_any_scale(random, scales):
    (plain,) = covariance_matrices(random, 1, 4)
    matrix = plain * np.outer(scales, scales)
    (turned,), axes = rotated(matrix[None])
    assert_allclose(axes @ axes.T, np.eye(4), atol=1e-14)
    assert_allclose(axes * turned.diagonal() @ axes.T, matrix, 1e-10)
    assert turned.diagonal().prod() == pytest.approx(np.linalg.det(plain) * scales.prod() ** 2)


def test_equal_variances_are_no_obstacle():
    (turned,), _ = rotated(np.array([[[1, 0.5], [0.5, 1]]]))
    assert_allclose(np.sort(turned, axis=None), [0, 0, 0.5, 1.5], atol=1e-15)


@pytest.mark.parametrize("power", [0.0, 0.25])
def test_common_axes_are_found(random, power):
    axes, variances = stats.ortho_group.rvs(4, random_state=random), random.uniform(1, 9, (3, 4))
    turned, _ = rotated(axes * variances[:, None] @ axes.T, power)
    assert_allclose(np.sort(turned.diagonal(axis1=1, axis2=2)), np.sort(variances), 1e-10)
