import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from softcount.kernels.beta import log_beta, maximize_beta

ALPHAS, BETAS = np.reshape(np.meshgrid(*[[0.003, 0.7, 5, 33, 2e3]] * 2), (2, -1))


def test_log_beta():
    assert_allclose(log_beta(ALPHAS, BETAS), special.betaln(ALPHAS, BETAS), 1e-11, 1e-11)
    # B(2, β) = 1 / β(β + 1)
    assert_allclose(log_beta(np.array([2.0]), np.array([1e12])), -np.log(1e24 + 1e12), 1e-15)


def test_maximize_beta_recovers_the_shapes_behind_mean_logs():
    expected = np.array([ALPHAS, BETAS])
    mean_logs = special.digamma(expected) - special.digamma(ALPHAS + BETAS)
    for free in [True, True], [True, False], [False, True]:
        is_free = np.tile(free, (len(ALPHAS), 1)).T.copy()
        shapes = np.where(is_free, 1.0, expected)
        maximize_beta(mean_logs, is_free, shapes)
        assert_allclose(shapes, expected, 1e-7)
