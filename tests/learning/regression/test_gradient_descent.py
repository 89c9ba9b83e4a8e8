"""The gradient solvers, `gradient_descent`, and the examples that use regression."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import table
from sklearn.linear_model import LogisticRegression

from softcount import LinearGaussian, SoftcountError, SoftcountWarning, gradient_descent

SOLVERS = pytest.mark.parametrize("solver", ["gd", "minibatch", "sgd"])
UNSCALED = table(n_rows=1000).with_columns(pl.col("a") * 1e-3, pl.col("b") * 1e4, pl.col("y") + 50)


@pytest.mark.filterwarnings("error::softcount.SoftcountWarning")
@SOLVERS
@pytest.mark.parametrize(
    "options", [{}, {"penalty": 0.1}, {"fit_intercept": False}, {"degree": 2, "penalty": 1e-3}]
)
def test_the_default_step_reaches_the_closed_form_on_unscaled_sorted_rows(solver, options):
    frame, weights = UNSCALED.sort("y"), np.random.default_rng(0).integers(1, 4, 1000)
    exact = LinearGaussian(**options).fit(frame, "y", sample_weight=weights)
    model = LinearGaussian(solver=solver, **options).fit(frame, "y", sample_weight=weights)
    assert_allclose(model.predict(frame), exact.predict(frame), 0, 1e-5 if solver == "gd" else 0.03)
    mse = np.average((model.predict(frame) - frame["y"].to_numpy()) ** 2, weights=weights)
    assert model.history_[-1] == pytest.approx(mse + model.penalty * model.coef_ @ model.coef_)
    assert model.converged_


def test_a_batch_of_all_rows_takes_the_textbooks_steps():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 3))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), random.normal(size=50)
    weights = np.zeros(3)
    for _ in range(5):
        weights -= 0.1 * 2 * (X @ weights - y) @ X / 50
    for solver in "gd", "minibatch":
        model = LinearGaussian(solver=solver, learning_rate=0.1, max_iter=5, tol=0).fit(X, y)
        assert_allclose(model.coef_, weights, 1e-10)


@SOLVERS
def test_divergence_is_an_error_and_slowness_a_notice(solver):
    with pytest.raises(SoftcountError, match=r"diverged.*learning_rate=3"):
        LinearGaussian(solver=solver, learning_rate=3).fit(UNSCALED, "y")
    with pytest.warns(SoftcountWarning, match="did not converge in 3 epochs"):
        model = LinearGaussian(solver=solver, learning_rate=1e-6, max_iter=3).fit(UNSCALED, "y")
    assert (model.converged_, model.n_iter_) == (False, 3)
    with pytest.raises(SoftcountError, match="empty cells in 'a'"):
        LinearGaussian(solver=solver).fit(table(gaps=0.1), "y")


@SOLVERS
def test_partial_fit_goes_on_from_where_it_was(solver):
    model, exact = LinearGaussian(solver=solver, batch_size=16), LinearGaussian().fit(UNSCALED, "y")
    model.partial_fit(UNSCALED.filter(pl.col("g") != "p"), "y")
    for _ in range(10):
        for batch in UNSCALED.iter_slices(250):
            model.partial_fit(batch)
    assert model.score(UNSCALED) > exact.score(UNSCALED) - 0.005


@SOLVERS
def test_rows_without_a_target_are_passed_over(solver):
    frame = UNSCALED.with_columns(y=pl.when(pl.col("b") > 4e4).then("y"))
    model, exact = (LinearGaussian(solver=name).fit(frame, "y") for name in (solver, "exact"))
    assert_allclose(model.predict(frame), exact.predict(frame), 0, 0.03)


def test_a_start_is_where_descent_begins():
    exact = LinearGaussian(2).fit(table(1), "y")
    model = LinearGaussian(2, solver="sgd", max_iter=0).fit(table(2), "y", start=exact)
    assert_allclose(model.coef_, exact.coef_, 1e-8)


def test_the_seed_decides_and_the_threads_do_not():
    frame = table(n_rows=50_000)
    first, same, other = (
        LinearGaussian(solver="sgd", max_iter=1, tol=0, **options).fit(frame, "y").coef_
        for options in ({"n_jobs": 1}, {"n_jobs": 3}, {"random_state": 1})
    )
    assert_array_equal(first, same)
    assert 0 < abs(first - other).max() < 0.05


def logistic(weights, X, y):
    return np.logaddexp(0, -y * (X @ weights))


def logistic_gradient(weights, X, y):
    return -(y / (1 + np.exp(y * (X @ weights))))[:, None] * X


@pytest.mark.parametrize("gradient", [logistic_gradient, None])
@pytest.mark.parametrize("batch_size", [None, 50])
def test_any_loss(gradient, batch_size):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2)) * [1, 3 if batch_size else 100]
    y = np.sign(X[:, 0] + random.logistic(size=200))
    peer = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-12).fit(X, y)
    found = gradient_descent(logistic, [0, 0], X, y, gradient=gradient, batch_size=batch_size)
    assert_allclose(found.parameters_, peer.coef_[0], 0, 0.02 if batch_size else 1e-4)
    assert found.converged_
    assert (np.diff(found.history_) <= 0).all()


def test_gradient_descent_refuses():
    with pytest.raises(SoftcountError, match="diverged"):
        gradient_descent(lambda w: w @ w, [1.0], learning_rate=1.1)
    with pytest.raises(SoftcountError, match="not finite"):
        gradient_descent(lambda w, x: (w - x) ** 2, 0, [1, np.nan])
    with pytest.raises(SoftcountError, match="same number of rows"):
        gradient_descent(logistic, [0], [[1], [2]], [1])
    with pytest.raises(SoftcountError, match="shape"):
        gradient_descent(lambda w: w @ w, [1, 2], gradient=lambda w: 0)


def test_the_linear_gaussian_example(example):
    for ways in example("linear_gaussian")["results"].values():
        for way, weights in ways.items():
            assert_allclose(weights, ways["LinearGaussian"], 1e-4 if "search" in way else 1e-10)


def test_the_polynomials_example(example):
    found = example("polynomials")
    for models in found["shown"]:
        training, held_out = np.transpose([found["errors"](model) for model in models.values()])
        assert (np.diff(training) < 0).all()
        assert 1.5 * held_out[1] < min(held_out[0], held_out[2])
    assert Path("polynomials.png").exists()


def test_the_gradient_descent_example(example):
    found = example("gradient_descent")
    exact = np.append(found["exact"].intercept_, found["exact"].coef_)
    for model in found["fits"].values():
        assert_allclose(model.coef_, exact[1:], 0, 0.01)
    assert_allclose(found["analytic"].history_, found["numerical"].history_, 1e-8)
    assert_allclose(found["analytic"].parameters_, exact, 0, 1e-4)
    small, right, large = found["curves"].values()
    assert 2 * right[-1] < small[-1] < small[0] < large[-1]
    assert "diverged" in str(found["refusal"])
