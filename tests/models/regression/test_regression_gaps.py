"""Regression with empty predictors, against independent sums and integrals."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from regression_cases import assert_alike, numbers, table
from scipy import integrate, optimize, stats

from softcount import LinearGaussian, Mixture, SoftcountError, SoftcountWarning


def test_gaps_among_reals_give_the_joint_gaussians_regression():
    frame = table(gaps=0.2).drop("g")
    model = LinearGaussian(tol=0, max_iter=80).fit(frame, "y")
    joint = Mixture(1, estimate="ml", tol=0, max_iter=80, accelerate=False).fit(frame)
    (mean,), (covariance,) = joint.means_, joint.covariances_
    slopes = np.linalg.solve(covariance[:2, :2], covariance[:2, 2])
    assert_allclose([*model.coef_, model.intercept_], [*slopes, mean[2] - slopes @ mean[:2]], 1e-8)
    blind = frame.with_columns(y=pl.lit(None, pl.Float64))
    wanted = joint.score_samples(frame) - joint.score_samples(blind)
    assert_allclose(model.score_samples(frame), wanted, 0, 1e-8)
    assert_allclose(model.impute(frame), joint.impute(frame), 0, 1e-8)
    assert_allclose(model.predict(frame), joint.impute(blind)["y"], 0, 1e-8)
    for target, given in ("y", {"a": 1}), ("a", {"y": 3}), ("b", {}):
        assert_allclose(
            *(fitted.query(target, given).interval() for fitted in (model, joint)), 1e-7
        )


def test_empty_categories_and_reals_maximise_the_stated_likelihood():
    frame = table(gaps=0.2).drop("b")
    a, y = frame["a"].to_numpy()[:, None], frame["y"].to_numpy()[:, None]
    allowed = np.array([[cell in (None, level) for level in "pqr"] for cell in frame["g"]])

    def surprise(values):
        probabilities = np.exp([0, *values[:2]]) / np.exp([0, *values[:2]]).sum()
        means, spread, levels, slope, noise = values[2:5], values[5], values[6:9], *values[9:]
        filled, total = (
            np.where(np.isnan(a), means, a),
            np.hypot(noise, np.isnan(a) * slope * spread),
        )
        cells = stats.norm.pdf(a, means, spread), stats.norm.pdf(y, levels + slope * filled, total)
        return -np.log(
            (allowed * probabilities * np.nan_to_num(cells, nan=1).prod(axis=0)).sum(axis=1)
        ).sum()

    best = optimize.minimize(surprise, [0, 0, 0, 1, 2, 1, -1, 0, -2, 0.5, 1.5])
    model = LinearGaussian().fit(frame, "y")
    assert model.history_[-1] == pytest.approx(-best.fun, abs=1e-6)
    found = [*(model.intercept_ + model.coef_[1:]), model.coef_[0], model.sigma_]
    assert_allclose(found, best.x[6:], 0, 1e-4)


def test_an_empty_real_under_powers_is_integrated_out():
    random = np.random.default_rng(0)
    x = random.normal(1, 1, 200)
    y = x**2 + random.normal(0, 0.5, 200)
    model = LinearGaussian(2).fit(x[:, None], y)
    curve, prior = (
        np.polynomial.Polynomial([model.intercept_, *model.coef_]),
        stats.norm(x.mean(), x.std()),
    )
    grid = np.linspace(-8, 10, 20_001)
    joint = prior.pdf(grid) * stats.norm.pdf(2.0, curve(grid), model.sigma_)
    density = integrate.simpson(joint, x=grid)
    assert model.score_samples([[np.nan]], [2.0])[0] == pytest.approx(np.log(density), abs=1e-8)
    assert model.predict([[np.nan]])[0] == pytest.approx(prior.expect(curve), 1e-8)
    assert model.query("x0", {"y": 2.0}).mean == pytest.approx(joint @ grid / joint.sum(), 1e-7)
    x[::3] = np.nan
    incomplete = LinearGaussian(2).fit(x[:, None], y)
    assert (np.diff(incomplete.history_) > -1e-6).all()
    assert_allclose(incomplete.coef_, [0, 1], atol=0.1)


def test_intervals_cover_with_gaps():
    truth, covered = np.array([1, 1, 0, 2, -1, -0.5]), []
    for seed in range(40):
        model = LinearGaussian(tol=1e-5).fit(table(seed, 200, 0.2), "y")
        low, high = numbers(model)[:-1, 2:].T
        covered.append(((low < truth) & (truth < high))[[0, 1, 3, 4, 5]])
    assert 0.91 < np.mean(covered) < 0.99
    new = table(99, 2000, 0.3).drop_nulls("y")
    low, high = model.predict_interval(new).T
    assert 0.92 < new["y"].is_between(pl.Series(low), pl.Series(high)).mean() < 0.98


def test_an_unseen_level_is_a_gap():
    frame = table()
    model = LinearGaussian().fit(frame, "y")
    with pytest.warns(SoftcountWarning, match="'new' in 'g'"):
        found = model.predict(frame.with_columns(g=pl.lit("new")))
    assert_allclose(found, model.predict(frame.with_columns(g=None)))
    levels = model.query("g", {"a": 1, "b": 5})
    each = [model.query("y", {"a": 1, "b": 5, "g": level}).mean * levels[level] for level in "pqr"]
    assert model.query("y", {"a": 1, "b": 5}).mean == pytest.approx(sum(each))


def test_collinear_columns_are_named_despite_gaps():
    frame = table().with_columns(c=pl.when(pl.col("b") > 3).then(2 * pl.col("a")))
    with pytest.warns(SoftcountWarning, match="Collinear predictors: 'a', 'c'"):
        model = LinearGaussian().fit(frame, "y")
    assert_allclose(
        model.predict(frame), LinearGaussian().fit(table(), "y").predict(frame), 0, 1e-4
    )


def sparse_rows(degree):
    random = np.random.default_rng(0)
    levels = {name: random.choice(4, 300, p=[0.6, 0.2, 0.15, 0.05]) for name in "abcd"}
    x = random.normal(size=300) + 0.5 * levels["a"]
    frame = pl.DataFrame(levels | {"x": x, "y": levels["b"] + x**degree + random.normal(size=300)})
    rows = frame.head(2).with_columns(pl.lit(None, pl.Int64).alias(name) for name in "abcd")
    return frame, rows.with_columns(x=pl.Series([0.5, None]))


@pytest.mark.parametrize("degree", [1, 2])
def test_a_sample_of_completions_agrees_with_all_of_them(degree, monkeypatch):
    frame, rows = sparse_rows(degree)
    model = LinearGaussian(degree, columns=dict.fromkeys("abcd", "category")).fit(frame, "y")
    exact = model.predict(rows), model.score_samples(rows), model.impute(rows)["x"]
    monkeypatch.setattr("softcount.models.regression.model.MOST_COMPLETIONS", 200)
    sampled = model.predict(rows), model.score_samples(rows), model.impute(rows)["x"]
    assert_allclose(sampled, exact, 0, 0.02)
    assert not np.array_equal(sampled, exact)


@pytest.mark.parametrize("degree", [1, 2])
def test_one_sparse_row_stops_nothing(degree):
    random = np.random.default_rng(0)
    cells = {f"q{at}": random.choice(list("abcde"), 200).tolist() for at in range(9)}
    cells |= {f"x{at}": random.normal(size=200).tolist() for at in range(5)}
    frame = pl.DataFrame(cells).with_columns(y=pl.col("x0") + random.normal(size=200))
    frame = pl.concat([frame, frame.head(1).select("q0", "y")], how="diagonal")
    model, others = (LinearGaussian(degree).fit(rows, "y") for rows in (frame, frame[:-1]))
    assert model.converged_
    assert_allclose(model.predict(frame), others.predict(frame), 0, 0.1)
    assert model.query("y").mean == pytest.approx(frame["y"].mean(), abs=0.01)


@pytest.mark.parametrize("degree", [1, 2])
def test_draws_follow_the_model(degree):
    model = LinearGaussian(degree).fit(table(), "y")
    drawn = model.sample(20_000)
    again = LinearGaussian(degree).fit(drawn, "y")
    assert (abs(numbers(again)[:, 0] - numbers(model)[:, 0]) <= 4 * numbers(again)[:, 1]).all()
    given = {"b": 5.0, "y": 1.0}
    rows = pl.DataFrame({"a": [None] * 1000, "g": [None] * 1000} | given)
    filled, real = model.impute(rows, draw=True), model.query("a", given)
    assert_allclose([filled["a"].mean(), filled["a"].std()], [real.mean, real.std], atol=0.1)
    assert (filled["g"] == "q").mean() == pytest.approx(model.query("g", given)["q"], abs=0.05)


def test_a_later_batch_may_order_its_columns_otherwise_but_needs_them_all():
    frame = table(3)
    first, later = frame[:50], frame[50:].select("y", "b", "g", "a")
    online = LinearGaussian().fit(first, "y").partial_fit(later, "y")
    merged = LinearGaussian().fit(first, "y").merge(LinearGaussian().fit(later, "y"))
    for model in online, merged:
        assert_alike(model, LinearGaussian().fit(frame, "y"))
        assert model.summary().startswith("Read 120 rows")
    with pytest.raises(SoftcountError, match="differ in 'b'"):
        merged.merge(LinearGaussian().fit(frame.drop("b"), "y"))
