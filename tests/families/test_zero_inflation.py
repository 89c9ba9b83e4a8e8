"""The zero-inflated kinds, against SciPy's densities and direct maximisation."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from softcount import HMM, BayesNet, Mixture, NaiveBayes, SoftcountWarning, load

INNER = {  # by kind, a distribution from two numbers that may have any sign
    "zero+count": lambda a, b: stats.poisson(np.exp(a)),
    "zero+negative-binomial": lambda a, b: stats.nbinom(np.exp(a), special.expit(b - 1.5)),
    "zero+gamma": lambda a, b: stats.gamma(np.exp(a), scale=np.exp(b)),
    "zero+lognormal": lambda a, b: stats.lognorm(np.exp(b - 1), scale=np.exp(a)),
}


def drawn(kind, a=0.7, inflation=0.3, size=600):
    random = np.random.default_rng(0)
    return INNER[kind](a, 0.5).rvs(size, random_state=random) * (random.random(size) > inflation)


def log_probabilities(x, inner, inflation):
    if hasattr(inner, "pmf"):
        return np.log(inflation * (x == 0) + (1 - inflation) * inner.pmf(x))
    return np.log(np.where(x == 0, inflation, (1 - inflation) * inner.pdf(x)))


@pytest.mark.parametrize("kind", INNER)
def test_one_state_is_the_direct_maximum(kind):
    x = drawn(kind)

    def logs(p):
        return log_probabilities(x, INNER[kind](*p[:2]), special.expit(p[2]))

    best = optimize.minimize(lambda p: -logs(p).sum(), [0.7, 0.5, -1], jac="3-point").x
    model = Mixture(1, columns=kind, estimate="ml", tol=1e-13).fit({"x": x})
    assert_allclose(model.score_samples({"x": x}), logs(best), 1e-4)
    assert model.n_parameters_ == (2 if kind == "zero+count" else 3)
    inner, rest, answer = INNER[kind](*best[:2]), special.expit(-best[2]), model.query("x")
    assert answer.mean == pytest.approx(rest * inner.mean(), 1e-4)
    assert answer.std**2 + answer.mean**2 == pytest.approx(rest * inner.moment(2), 1e-4)
    assert answer.interval(0.9) == (0, pytest.approx(inner.isf(0.05 / rest), 1e-4))
    assert answer[0] == pytest.approx(np.exp(logs(best)[x == 0][0]), 1e-4)
    sample = model.sample(20_000, random_state=0)["x"]
    assert (sample == 0).mean() == pytest.approx((x == 0).mean(), abs=0.01)
    assert sample.min() == 0


def test_counts_with_too_few_zeros_have_no_inflation():
    x = drawn("zero+count", inflation=0)
    x[:30] += 1
    model, plain = (
        Mixture(1, columns=k, estimate="ml").fit({"x": x}) for k in ("zero+count", "count")
    )
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-5)


@pytest.mark.parametrize("kind", INNER)
def test_a_class_without_zeros_rules_them_out_and_a_leaf_agrees(kind):
    x = np.append(drawn(kind, size=100), drawn(kind, 2.5, 0, 100) + 1)
    table = pl.DataFrame({"x": x, "side": ["a"] * 100 + ["b"] * 100})
    settings = {"columns": {"x": kind}, "estimate": "ml", "tol": 1e-12}
    classes = NaiveBayes(**settings).fit(table, "side")
    assert classes.predict_proba({"x": [0]})[0, 0] > 0.999
    network = BayesNet(search="hill-climb", **settings).fit(table)
    assert network.log_likelihood_ == pytest.approx(classes.log_likelihood_, abs=1e-5)


def test_amounts_above_zero_keep_their_correlations_and_their_posterior():
    random = np.random.default_rng(0)
    age, is_zero = random.normal(size=300), random.random(300) < 0.4
    logs = pl.DataFrame({"age": age, "debt": np.where(is_zero, np.nan, random.normal(age, 0.5))})
    table = logs.with_columns(pl.col("debt").exp().fill_nan(0))
    with pytest.warns(SoftcountWarning, match="covariance of 'debt'. "):
        model = Mixture(1, columns={"debt": "zero+lognormal"}, estimate="bayes").fit(table)
    found, plain = model.parameters(), Mixture(1, estimate="bayes").fit(logs)
    for name in "value", "standard_error":
        assert_allclose(found[name][:-1], plain.parameters()[name], 1e-5)
    assert found["value"][-1] == pytest.approx(is_zero.mean(), abs=0.005)
    assert found["standard_error"][-1] is None
    assert model.query("debt", {"age": 1}).mean > 5 * model.query("debt", {"age": -1}).mean
    assert model.query("age", {"debt": 0}).mean == pytest.approx(plain.query("age").mean, 1e-4)


@pytest.mark.parametrize("kind", INNER)
def test_forecasts_and_residuals_respect_the_heap(kind):
    table = {"x": np.append(drawn(kind, size=150), drawn(kind, 2.0, 0.2, 150))}
    model = HMM(2, columns=kind, n_init=2).fit(table)
    assert set(model.forecast(table, 3)["x_low"]) == {0}
    residuals = model.pseudo_residuals(table)["x"]
    assert abs(residuals.mean()) < 0.15
    assert 0.8 < residuals.std() < 1.1


@pytest.mark.parametrize("kind", INNER)
def test_a_response_is_the_direct_maximum(kind):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    y = INNER[kind](1.0, 0.5).rvs(300, random_state=random) * (random.random(300) > 0.3)
    y = y * np.exp(x / 2) if y.dtype.kind == "f" else y

    def logs(p):
        mean, size = np.exp(p[0] + p[1] * x), np.exp(p[2])
        inner = {
            "zero+count": stats.poisson(mean),
            "zero+negative-binomial": stats.nbinom(size, size / (size + mean)),
            "zero+gamma": stats.gamma(size, scale=mean / size),
            "zero+lognormal": stats.lognorm(size, scale=mean),
        }[kind]
        return log_probabilities(y, inner, special.expit(p[3]))

    best = optimize.minimize(lambda p: -logs(p).sum(), [1, 0, 0, -1], jac="3-point").x
    table = pl.DataFrame({"x": [*x, None], "y": [*map(float, y), 0.0]})
    model = Mixture(1, regress={"y": ["x"]}, columns={"y": kind}, estimate="ml", tol=1e-13)
    with pytest.warns(SoftcountWarning, match="1 row"):
        model.fit(table)
    assert model.log_likelihood_ == pytest.approx(logs(best).sum(), abs=1e-6)
    rows = table[:300].with_columns(y=None)
    assert model.impute(rows)["y"].min() > 0
    assert (model.impute(rows, draw=True)["y"] == 0).mean() > 0.2
    again = Mixture.from_parameters(model.parameters(), columns={"y": kind})
    assert again.query("y", {"x": 1}).mean == pytest.approx(model.query("y", {"x": 1}).mean)


@pytest.mark.parametrize("kind", ["lognormal", "zero+lognormal"])
def test_a_saved_response_may_have_negative_means(kind, tmp_path):
    x = np.linspace(-9, -1, 40)
    table = {"x": x, "y": np.exp(x + np.random.default_rng(0).normal(size=40))}
    model = Mixture(1, regress={"y": ["x"]}, columns={"y": kind}).fit(table)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(table) == pytest.approx(model.score(table))


@pytest.mark.parametrize("kind", ["lognormal", *INNER])
def test_a_response_that_lacks_its_predictor_adds_nothing_to_the_score(kind):
    y = drawn(kind, size=60) if kind in INNER else drawn("zero+lognormal", inflation=0, size=60)
    table = {"x": np.linspace(0, 1, 60), "y": y}
    model = Mixture(1, regress={"y": ["x"]}, columns={"y": kind}).fit(table)
    with pytest.warns(SoftcountWarning, match="Left out 'y'"):
        scores = model.score_samples({"x": [np.nan, np.nan], "y": [3, 50]})
    assert_allclose(scores, 0, atol=1e-12)


def test_huge_rates_have_intervals():
    given = {"weights": [1], "rates": {"x": [1e12]}}
    plain = Mixture.from_parameters(**given).query("x").interval()
    assert_allclose(plain, stats.norm(1e12, 1e6).interval(0.95), rtol=0, atol=2)
    inflated = Mixture(1, columns={"x": "zero+count"}).fit({"x": [0, 1e12, 1e12]})
    assert inflated.query("x").interval()[0] == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_response_of_large_counts_has_its_share_of_zeros_for_inflation(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=120)
    y = 10**6 * random.negative_binomial(2, special.expit(-x / 2)) * (random.random(120) < 0.7)
    kinds = {"y": "zero+negative-binomial"}
    model = Mixture(1, regress={"y": ["x"]}, columns=kinds, estimate="ml").fit({"x": x, "y": y})
    assert model.query("y", {"x": 0})[0] == pytest.approx((y == 0).mean(), abs=1e-4)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 5))]
)
def test_elk_reach_movehmms_optimum(reference, seed):
    columns = {"step": "zero+gamma", "angle": "angle"}
    elk = reference("elk")
    model = HMM(2, sequence=elk.columns[0], columns=columns, estimate="ml", random_state=seed)
    model.fit(elk.select(elk.columns[0], *columns))
    assert model.log_likelihood_ == pytest.approx(-1892.9745, abs=1e-3)
    numbers = model.parameters().filter(column="step")
    means = numbers.filter(part="shape")["value"] * numbers.filter(part="scale")["value"]
    assert_allclose(means.sort(), [0.374, 3.248], atol=1e-3)
