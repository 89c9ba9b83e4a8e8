import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernels.cases import with_gaps
from softcount.arrays import read_only
from softcount.kernels.lanes import WIDTH
from softcount.kernels.regression import (
    TILE,
    expand_terms,
    gradient_steps,
    update_qr,
    widen_ranges,
)

SIZES = [2, 3]  # the levels of two categories


def random_codes(random, n_rows):
    """Give codes, with 0 for a gap, and their indicators."""
    codes = random.integers(0, np.add(SIZES, 1), (n_rows, 2), np.int32)
    indicators = [np.eye(size + 1)[codes[:, place], 1:] for place, size in enumerate(SIZES)]
    return read_only(codes), np.hstack(indicators)


def first_slots(n_powers):
    return np.cumsum([1 + n_powers, *SIZES])


@pytest.mark.parametrize("n_columns", [1, 3, WIDTH + 1])
def test_widen_ranges(random, n_rows, n_columns):
    values = with_gaps(random.normal(size=(n_rows, n_columns)), random)
    low, high = np.full(n_columns, 0.5), np.full(n_columns, 1.0)
    assert widen_ranges(values, low, high) == np.isnan(values).sum()
    assert_array_equal(low, np.fmin.reduce(values, initial=0.5))
    assert_array_equal(high, np.fmax.reduce(values, initial=1.0))


@pytest.mark.parametrize("n_rows", [1, WIDTH + 1, TILE, 2 * TILE + WIDTH + 3])
@pytest.mark.parametrize(("n_reals", "degree"), [(0, 1), (1, 1), (2, 1), (3, 3)])
def test_update_qr(random, n_rows, n_reals, degree):
    cells = with_gaps(random.normal(5, 2, (n_rows, n_reals + 1)), random)  # the target is last
    codes, indicators = random_codes(random, n_rows)
    weights = read_only(random.random(n_rows))
    centres, gains = random.normal(5, 1, n_reals + 1), random.uniform(0.2, 0.5, n_reals + 1)
    z = np.nan_to_num((cells - centres) * gains)
    powers = (z[:, :-1, None] ** np.arange(1, degree + 1)).reshape(n_rows, n_reals * degree)
    terms = np.column_stack([np.ones(n_rows), powers, indicators, z[:, -1]])

    rows = read_only(cells[:, :-1]), codes, read_only(cells[:, -1:]), weights
    triangle = np.zeros((terms.shape[1], terms.shape[1]))
    for n_passes in 1, 2:
        update_qr(*rows, centres, gains, first_slots(n_reals * degree), degree, triangle)
        assert_array_equal(triangle, np.triu(triangle))
        assert_allclose(triangle.T @ triangle, n_passes * terms.T * weights @ terms, atol=1e-10)


@pytest.mark.parametrize("degree", [1, 3])
def test_expand_terms(random, degree):
    reals, picked = read_only(random.normal(size=(30, 3))), random.permutation(30)[:20]
    codes, indicators = random_codes(random, 20)
    centres, gains, leads = random.uniform(0.5, 2, (3, 3))
    z = (reals[picked] - centres) * gains
    powers = ((z + leads)[..., None] * z[..., None] ** np.arange(degree)).reshape(20, -1)
    terms = np.column_stack([np.ones(20), powers, indicators, np.zeros((20, 2))])  # with padding
    (shifts, factors), out = random.normal(size=(2, terms.shape[1])), np.full_like(terms, np.nan)
    layout = first_slots(3 * degree), degree
    expand_terms(reals, codes, picked, centres, gains, leads, *layout, shifts, factors, out)
    assert_allclose(out, (terms - shifts) * factors, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("reach", [np.inf, 0.05])
@pytest.mark.parametrize("is_diagonal", [True, False])
@pytest.mark.parametrize(("size", "batch_size"), [(WIDTH, 1), (3 * WIDTH, 7)])
def test_gradient_steps(random, size, batch_size, is_diagonal, reach):
    features, targets = random.normal(size=(30, size)), random.normal(size=30)
    weights, order, (anchor, start) = random.random(30), random.permutation(30), features[:2] / 3
    penalty = np.diag(random.random(size)) if is_diagonal else features.T @ features / 100
    point, total, rate = start, np.zeros(size), 2 * 0.02 / batch_size
    for batch in np.split(order, range(batch_size, 30, batch_size)):
        x = features[batch]
        lengths = np.minimum(rate * weights[batch], reach / (x * x).sum(axis=1))
        shrinkage = rate * len(batch) * (penalty @ point - anchor)
        point = point - lengths * (x @ point - targets[batch]) @ x - shrinkage
        total += len(batch) * point

    state = np.vstack([start, np.zeros((2, size))])
    penalty = np.array([penalty.diagonal()]) if is_diagonal else penalty
    rows = features, targets, weights, order
    gradient_steps(*rows, batch_size, 0.02, reach, penalty, anchor[None], state)
    assert_allclose(state[:2], [point, total], atol=1e-12)
