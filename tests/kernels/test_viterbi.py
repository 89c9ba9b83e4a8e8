import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softcount.kernels.viterbi import backtrack, sample_forward


@pytest.mark.parametrize("goes_on", [False, True])
def test_backtrack_takes_the_first_of_the_best(random, n_states, goes_on):
    table = -1.0 * random.integers(0, 4, (n_states, 50))  # whole numbers, so that there are ties
    log_into = random.choice([0, -1, -2, -np.inf], (n_states, n_states))
    is_last, path = random.random(50) < 0.2, np.empty(50, np.intp)
    is_last[-1] = not goes_on
    backtrack(table, log_into, is_last, n_states - 1, path)
    later = np.append(path[1:], n_states - 1)
    assert_array_equal(path, (table + np.where(is_last, 0, log_into[later].T)).argmax(axis=0))


def test_sample_forward_inverts_the_distribution_function(random, n_states):
    cumulative = random.dirichlet(np.ones(n_states), n_states + 1).cumsum(axis=1)
    is_first, uniforms, path = random.random(200) < 0.2, random.random(200), np.empty(200, np.intp)
    is_first[0] = True
    sample_forward(cumulative, is_first, uniforms, path)
    earlier = np.where(is_first, n_states, np.roll(path, 1))
    assert_array_equal(path, (cumulative[earlier] <= uniforms[:, None]).sum(axis=1))
