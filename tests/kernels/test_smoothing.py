import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernels.cases import with_gaps
from softcount.arrays import log, read_only
from softcount.kernels.lanes import STRIP
from softcount.kernels.smoothing import (
    GAUSSIAN,
    LEVELS,
    PARABOLIC,
    RUN,
    TRIANGULAR,
    bin_linearly,
    log_sums,
    log_terms,
)

N_POINTS, N_QUERIES = 3 * RUN + 5, 2 * STRIP
BANDWIDTH, REDRAW = 0.4, 0.3
MIRRORS = np.array([[-1.0, 0.0], [-1.0, 40.0]])  # the bounds are 0 and 20
SHAPES = {
    (GAUSSIAN, 0): lambda u: -0.5 * u * u,
    (PARABOLIC, 0): lambda u: log(1.0 * (abs(u) < 1)),
    (PARABOLIC, 2): lambda u: 2 * log(np.maximum(1 - u * u, 0)),
    (TRIANGULAR, 1): lambda u: log(np.maximum(1 - abs(u), 0)),
}


@pytest.fixture(params=SHAPES, ids=["gaussian", "tophat", "biweight", "triangular"])
def shape(request):
    return request.param


@pytest.fixture(params=[0, 2], ids=["unbounded", "reflected"])
def case(request, random, shape):
    """Give the kernels' arguments for two real columns and a category, and the expected terms."""
    n_mirrors = request.param

    def rows(count):
        reals = np.sort(random.uniform(0, 20, count)), with_gaps(random.random(count), random)
        return np.array([*reals, with_gaps(random.integers(1, 4, count), random)])

    points, cells, logs = rows(N_POINTS), rows(N_QUERIES), np.log(random.random(N_POINTS))
    if_lacking, if_same = np.where(np.isnan(cells), 0, -random.random((2, *cells.shape)))
    queries = np.stack([cells, if_lacking, if_same], axis=1).reshape(9, -1)
    real = shape[0], 1 / BANDWIDTH, shape[1], 0, n_mirrors
    forms = np.array([real, real, (LEVELS, np.log(REDRAW), 0, 0, 0)])

    x, centres = cells[:, :, None], points[:, None]
    images = [centres, *(sign * centres + shift for sign, shift in MIRRORS[:n_mirrors])]
    factors = np.logaddexp.reduce(SHAPES[shape](np.nan_to_num(x - images) / BANDWIDTH))
    if_other = if_lacking[2, :, None] + np.log(REDRAW)
    factors[2] = np.where(x[2] == centres[2], if_same[2, :, None], if_other)
    factors = np.where(np.isnan(centres), if_lacking[..., None], factors)
    terms = logs + factors.sum(axis=0, where=~np.isnan(x))
    return (points, logs, forms, MIRRORS, queries), terms


def test_log_terms(case):
    arguments, terms = case
    out = np.empty((N_QUERIES - 3, N_POINTS))
    log_terms(*arguments, out)
    assert_allclose(out, terms[:-3], rtol=1e-11)


@pytest.mark.parametrize("leave_out", [False, True])
def test_log_sums(case, leave_out):
    arguments, terms = case
    (points, logs), starts = arguments[:2], np.arange(0, N_POINTS, RUN)
    ends = [end.reduceat(points[0], starts) for end in (np.minimum, np.maximum)]
    runs = np.column_stack([*ends, np.logaddexp.reduceat(logs, starts) + 2 * np.log(3)])
    without = terms.argmax(axis=1) if leave_out else np.full(N_QUERIES, -1)
    terms[np.arange(N_POINTS) == without[:, None]] = -np.inf
    out = np.empty((1, N_QUERIES))
    log_sums(*arguments, runs, without, out)
    assert_allclose(out[0], np.logaddexp.reduce(terms, axis=1), atol=1e-11)


@pytest.mark.parametrize("n_rows", [1, RUN, 2 * RUN + 3])
@pytest.mark.parametrize("lattice", [(6,), (4, 5), (3, 5, 4)])
def test_bin_linearly(random, n_rows, lattice):
    lattice = np.array(lattice)
    places = with_gaps(random.uniform(-0.3, lattice - 0.7, (n_rows, len(lattice))), random, 0.05)
    (origins, scales), weights = random.uniform(1, 2, (2, len(lattice))), random.random(n_rows)
    out = np.ones(lattice.prod() + 2)
    bin_linearly(
        read_only(origins + places / scales), read_only(weights), origins, scales, lattice, out
    )
    inside = ((places >= 0) & (places < lattice - 1)).all(axis=1)
    distances = abs(places[inside, None] - list(np.ndindex(*lattice)))
    assert_allclose(out[:-2], 1 + weights[inside] @ np.maximum(1 - distances, 0).prod(axis=2))
