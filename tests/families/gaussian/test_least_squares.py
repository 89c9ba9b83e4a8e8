"""Every route to least squares, against NumPy's solution from the rows themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softcount.families.gaussian import least_squares
from softcount.families.statistics import Moments

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3)) * [1, 1e-3, 1e3] + [5, 0, -2e3]
Y = 2 + X @ [1, 300, 0.002] + RANDOM.normal(size=40)
DESIGN = np.column_stack([np.ones(40), X])
EXPECTED, (SQUARES,), *_ = np.linalg.lstsq(DESIGN, Y)
NO_PRIOR = np.empty((0, 4)), np.empty(0)


def moments_of(*columns):
    values = np.column_stack(columns)
    centred = values - values.mean(axis=0)
    return Moments(
        {
            "count": np.full((1, values.shape[1]), float(len(values))),
            "mean": values.mean(axis=0)[None],
            "scatter": (centred.T @ centred).reshape(1, -1),
        }
    )


def test_moments_give_the_line_and_its_residuals():
    moments = moments_of(X, Y)
    intercepts, coefficients = least_squares.regress(moments)
    assert_allclose(np.append(intercepts, coefficients), EXPECTED, 1e-9)
    shifted = least_squares.residual_squares(moments, intercepts + 1, coefficients)
    assert shifted.item() == pytest.approx(SQUARES + 40)


def test_collinear_predictors_share_their_effect_and_a_constant_has_none():
    x = X[:, 0]
    _, coefficients = least_squares.regress(moments_of(x, 2 * x, np.full(40, 7.0), 3 * x))
    assert_allclose(coefficients[0], [1.5, 0.75, 0], atol=1e-10)


def test_cholesky_uses_only_the_free_predictors():
    is_free = np.array([False, True, True, True])
    solution = least_squares.regress_by_cholesky(moments_of(X[:, 0] ** 2, X, Y), is_free)
    scatter, whitener = 39 * np.cov(X.T), solution.whiteners[0][:, 1:]
    assert_allclose(solution.coefficients[0], [0, *EXPECTED[1:]], 1e-9)
    assert_allclose(whitener.T @ whitener, np.linalg.inv(scatter), 1e-9)
    assert solution.residual_squares.item() == pytest.approx(SQUARES)
    assert solution.log_determinants.item() == pytest.approx(np.linalg.slogdet(scatter)[1])


def test_the_sweep_passes_over_a_predictor_that_the_others_determine():
    scatter = least_squares.scatter_matrices(moments_of(X, X[:, 0] + X[:, 1], Y))
    squares = scatter.diagonal(axis1=1, axis2=2)
    residuals, floors = least_squares.sweep(squares, scatter[:, :4].copy(), 1e-10 * squares, 4)
    assert residuals[0, -1] == pytest.approx(SQUARES)
    assert (residuals[0] <= floors[0]).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("penalty", [0.0, 3.0])
def test_a_triangular_factor_stands_for_its_rows(penalty):
    triangle = least_squares.triangular_factor(np.column_stack([DESIGN, Y]))
    design, response = triangle[:, :-1], triangle[:, -1]
    prior = (np.sqrt(penalty) * np.eye(4), np.zeros(4)) if penalty else NO_PRIOR
    spaces = least_squares.subspaces(design, 1e-13, 0.0)
    coefficients, root, half_log = least_squares.solve_by_qr(design, response, spaces, *prior)
    precision = DESIGN.T @ DESIGN + penalty * np.eye(4)
    assert_allclose(coefficients, np.linalg.solve(precision, DESIGN.T @ Y), 1e-8)
    assert_allclose(root @ root.T, np.linalg.inv(precision), 1e-8)
    assert 2 * half_log == pytest.approx(np.linalg.slogdet(precision)[1])


def test_without_full_rank_the_solution_is_shortest_in_standard_units():
    design = np.column_stack([X[:, 0], 10 * X[:, 0], X[:, 1], np.zeros(40)])
    response = 4 * X[:, 0] + X[:, 1]
    spaces = least_squares.subspaces(design, 1e-13, 0.0)
    by_qr = least_squares.solve_by_qr(design, response, spaces, *NO_PRIOR).coefficients
    by_svd = least_squares.solve_by_svd(design, response[:, None], 1e-11)[:, 0]
    assert spaces.rank == 2
    assert_allclose([by_qr, by_svd], [[2, 0.2, 1, 0]] * 2, atol=1e-9)
