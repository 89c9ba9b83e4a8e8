"""The kernel family by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from softcount import KernelDensity
from softcount.families.kernel.family import KernelFamily
from softcount.tables.columns import Column


def test_each_state_is_the_kernel_density_of_its_weighted_rows():
    random = np.random.default_rng(0)
    values, weights = random.gamma(2, size=(200, 1)), random.uniform(1, 1.4, (2, 200))
    weights[1, values[:, 0] < 1] = 0
    family = KernelFamily((Column("x", "kernel", tuple(np.unique(values))),), 2)
    family = family.m_step(family.statistics(family.prepare(values), weights))
    asked, out = np.array([[0.5], [3], [np.nan], [-400], [3]]), np.zeros((2, 5))
    family.add_log_probability(family.prepare(asked), out)
    for state, state_weights in enumerate(weights):
        alone = KernelDensity("sheather-jones").fit(values, sample_weight=state_weights)
        assert_allclose(out[state], alone.score_samples(asked), 1e-9)
        answer = family.query(asked, 0, np.eye(2)[state])
        assert answer.std == pytest.approx(alone.query(0).std)
        drawn = family.draw(np.full((2000, 1), np.nan), np.full(2000, state), random)
        assert stats.ks_2samp(drawn[:, 0], alone.sample(2000)["x0"]).pvalue > 1e-3


def test_a_value_between_levels_is_shared_between_them():
    family = KernelFamily((Column("x", "kernel", (0, 1, 5)),), 1)
    block = family.prepare(np.array([[2], [np.nan], [5], [0.5]]))
    counts = family.statistics(block, np.array([[4.0, 9, 1, 2]]))["count"]
    assert_allclose(counts, [[1, 4, 2]])


def test_a_heap_among_continuous_values_does_not_collapse_the_bandwidth():
    values = np.append(np.zeros(900), np.random.default_rng(0).normal(5, 1, 300))[:, None]
    family = KernelFamily((Column("x", "kernel", tuple(np.unique(values))),), 2)
    members = np.array([np.arange(1200) % 3 == 0, np.arange(1200) % 3 > 0], np.float64)
    family = family.m_step(family.statistics(family.prepare(values), members))
    first, second = family.parameters["bandwidth"][:, 0]
    assert 0.1 < first == second < 1


def test_large_weights_on_continuous_values_do_not_collapse_the_bandwidth():
    values = np.random.default_rng(0).normal(size=(300, 1))
    family = KernelFamily((Column("x", "kernel", tuple(np.unique(values))),), 1)
    family = family.m_step(family.statistics(family.prepare(values), np.full((1, 300), 1e3)))
    assert family.parameters["bandwidth"][0, 0] > 0.1
