"""The kernels' own exp and log against NumPy's."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal, assert_array_max_ulp

from softcount.kernels.lanes import WIDTH, exp, load, log, store


@njit
def both(values, exponentials, logarithms):
    for place in range(0, values.shape[1], WIDTH):
        store(exponentials, (0, place), exp(load(values, (0, place))))
        store(logarithms, (0, place), log(load(values, (0, place))))


def computed(values):
    padded = np.resize(np.array(values, float), (1, WIDTH * len(values)))
    results = np.empty((2, *padded.shape))
    both(padded, *results)
    return results[:, 0, : len(values)]


@pytest.mark.parametrize("ends", [(-707.9, 709), (-1, 1), (-1e-9, 1e-9)])
def test_exp(ends):
    values = np.linspace(*ends, 20_001)
    assert_array_max_ulp(computed(values)[0], np.exp(values), 2)


def test_exp_at_the_ends():
    assert_array_equal(computed([0, -708.1, -1e300, -np.inf, np.nan])[0], [1, 0, 0, 0, 0])


@pytest.mark.parametrize("ends", [(1e-307, 1e308), (0.5, 2), (1 - 1e-9, 1 + 1e-9), (1, 1)])
def test_log(ends):
    values = np.geomspace(*ends, 20_001)
    assert_array_max_ulp(computed(values)[1], np.log(values), 4)
