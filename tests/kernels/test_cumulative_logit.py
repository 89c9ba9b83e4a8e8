import numpy as np
import pytest
from independent import best_ordinal, ordinal_masses
from numpy.testing import assert_allclose

from softcount.kernels.cumulative_logit import maximize_logits


def maximized(counts):
    """Give the thresholds and locations from a poor start, with the first threshold held."""
    increments, locations = np.ones((1, counts.shape[1] - 1)), np.zeros((1, len(counts)))
    is_free = np.ones(locations.shape, bool)
    maximize_logits(counts[None] / counts.sum(), increments, locations, is_free, np.array([1]))
    return increments[0].cumsum(), locations[0]


@pytest.mark.parametrize("n_levels", [2, 3, 9])
def test_maximize_logits(random, n_states, n_levels):
    counts = 0.1 + random.random((n_states, n_levels))
    (thresholds, locations), expected = maximized(counts), best_ordinal(counts)
    centre = np.average(locations, weights=counts.sum(axis=1))
    assert_allclose(np.append(thresholds, locations) - centre, np.hstack(expected), atol=1e-10)


def test_sparse_tables_meet_the_likelihood_equations(random):
    """At the optimum no small move gains, even with empty levels and states that never overlap."""
    for _ in range(40):
        shape = random.integers(2, 7, 2)
        counts = random.random(shape) ** 8 * (random.random(shape) < 0.4) + 1e-20
        counts = counts / counts.sum() + 1e-12
        thresholds, locations = maximized(counts)

        def total(thresholds, locations, counts=counts):
            masses = [ordinal_masses(thresholds, location) for location in locations]
            return (counts * np.log(np.maximum(masses, 1e-300))).sum() / counts.sum()

        best = total(thresholds, locations)
        for size in 1e-4, 1e-2, 1:
            gaps = np.diff(thresholds, prepend=0) * np.exp(size * random.normal(size=shape[1] - 1))
            moved = locations + size * random.normal(size=shape[0])
            assert total(gaps.cumsum(), moved) <= best + 1e-9
