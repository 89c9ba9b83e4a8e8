"""The exact solver against NIST, closed forms, numerical integration and simulation."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from conftest import REFERENCE
from numpy.testing import assert_allclose
from regression_cases import design, numbers, table
from scipy import sparse, stats
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from softcount import LinearGaussian, SoftcountError, SoftcountWarning
from softcount.families.priors import NormalInverseGamma
from softcount.models.fit import fit_of

DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Longley": 1, "Filip": 10}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
@pytest.mark.usefixtures("reference")
@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("name", DEGREES)
def test_nist(name, batches):
    rows = pl.read_csv(REFERENCE / "nist" / f"{name}.csv", infer_schema_length=None)
    certified = pl.read_csv(REFERENCE / "nist" / "certified.csv").filter(dataset=name)
    model = LinearGaussian(DEGREES[name], fit_intercept="NoInt" not in name)
    for batch in np.array_split(np.arange(len(rows)), batches):
        model.partial_fit(rows[batch], "y")
    digits, zero = 1e-6 if name == "Wampler5" else 1e-8, 1e-8 * (certified["value"][-2] == 0)
    found = numbers(model)[:-1]
    assert_allclose(found[:, 0], certified["value"][:-2], digits)
    assert_allclose(found[:, 1], certified["standard_deviation"][:-2], digits, zero)
    unbiased = model.sigma_ * np.sqrt(len(rows) / (len(rows) - len(found)))
    assert_allclose(
        [unbiased, fit_of(model).facts()["r_squared"]], certified["value"][-2:], digits, zero
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [1, 3])
def test_least_squares_with_its_errors_and_intervals(degree, intercept):
    frame = table(n_rows=301)
    model = LinearGaussian(degree, fit_intercept=intercept).fit(frame, "y")
    X, y = design(frame, degree, intercept)[:, 1 - intercept :], frame["y"].to_numpy()
    weights, (scatter,), *_ = np.linalg.lstsq(X, y)
    degrees_of_freedom = len(y) - X.shape[1]
    covariance = np.linalg.inv(X.T @ X) * scatter / degrees_of_freedom
    errors = np.sqrt(covariance.diagonal())
    found = numbers(model)[:-1]
    wanted = np.column_stack(
        [weights, errors, *stats.t.interval(0.95, degrees_of_freedom, weights, errors)]
    )
    assert_allclose(found[found[:, 1] > 0], wanted, 1e-7)
    assert model.sigma_ == pytest.approx(np.sqrt(scatter / len(y)))
    assert model.n_parameters_ == X.shape[1] + 1
    spreads = np.sqrt(scatter / degrees_of_freedom + (X @ covariance * X).sum(axis=1))
    assert_allclose(model.predict(frame, return_std=True), [X @ weights, spreads], 1e-8)
    ends = stats.t.interval(0.8, degrees_of_freedom, X @ weights, spreads)
    assert_allclose(model.predict_interval(frame, 0.8).T, ends, 1e-7)
    scores = stats.norm.logpdf(y, X @ weights, model.sigma_)
    assert_allclose(model.score_samples(frame), scores, 1e-9)
    assert model.log_likelihood_ == pytest.approx(scores.sum())
    assert model.bic(frame) == pytest.approx(fit_of(model).facts()["bic"])
    assert model.score(frame) == pytest.approx(1 - scatter / len(y) / y.var())


@pytest.mark.parametrize("estimate", ["ml", "map", "bayes"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [1, 3])
def test_ridge_is_scikit_learns(degree, intercept, estimate):
    frame, weights = table(), np.random.default_rng(0).uniform(0.5, 2, 120)
    model = LinearGaussian(degree, penalty=0.3, fit_intercept=intercept, estimate=estimate)
    model.fit(frame, "y", sample_weight=weights)
    peer = Ridge(0.3 * weights.sum(), fit_intercept=intercept, solver="svd")
    peer.fit(design(frame, degree, reference=False)[:, 1:], frame["y"], weights)
    assert_allclose([model.intercept_, *model.coef_], [peer.intercept_, *peer.coef_], 1e-8, 1e-11)


@pytest.mark.parametrize("penalty", [1e3, 1e-12])
def test_ridge_on_high_powers_of_years_equals_rational_arithmetic(penalty):
    years = np.arange(1990, 2020)
    y = np.sin(years / 4)
    X = np.array([[Fraction(int(year) ** power) for power in range(8)] for year in years])
    system = X.T @ np.column_stack([X, list(map(Fraction, y))])
    system[range(1, 8), range(1, 8)] += 30 * Fraction(penalty)
    for place in range(8):
        row = system[place] / system[place, place]
        system -= np.outer(system[:, place], row)
        system[place] = row
    model = LinearGaussian(7, penalty=penalty).fit(years[:, None], y)
    assert_allclose(model.predict(years[:, None]), (X @ system[:, -1]).astype(float), 0, 1e-8)


PRIOR = NormalInverseGamma([1.0, -0.5], [[0.5, 0.1], [0.1, 2.0]], 3, 2)


def test_the_posterior_and_evidence_equal_numerical_integration():
    x, y = np.array([-1, 0, 0.5, 1, 2, 2.5]), np.array([0.1, 1.2, 0.9, 2.5, 2.4, 4.0])
    model = LinearGaussian(estimate="bayes", prior={"y": PRIOR}).fit(x[:, None], y)
    axes = np.linspace(-7, 9, 161), np.linspace(-5, 6, 121), np.linspace(-3, 5, 41)
    first, slope, log_variance = np.meshgrid(*axes, indexing="ij", sparse=True)
    variance, off = np.exp(log_variance), (first - 1, slope + 0.5)
    distance = 0.5 * off[0] ** 2 + 0.2 * off[0] * off[1] + 2 * off[1] ** 2
    mass = np.sqrt(0.99) / (2 * np.pi) * np.exp(-distance / 2 / variance)
    mass = mass * stats.invgamma.pdf(variance, 3, scale=2) * np.prod([a[1] - a[0] for a in axes])
    for value, target in zip(x, y, strict=True):
        mass *= stats.norm.pdf(target, first + slope * value, np.sqrt(variance))
    assert model.log_evidence_ == pytest.approx(np.log(mass.sum()), abs=1e-6)
    mass /= mass.sum()
    posterior = model.posterior()
    assert list(posterior) == ["intercept(y)", "coefficient(y, x0)", "variance(y)"]
    for marginal, values in zip(posterior.values(), (first, slope, variance), strict=True):
        mean = (mass * values).sum()
        found = marginal.mean(), marginal.var()
        assert_allclose(found, [mean, (mass * (values - mean) ** 2).sum()], 1e-3)
    marginal = posterior["coefficient(y, x0)"]
    assert_allclose(numbers(model)[1, 1:], [marginal.std(), *marginal.interval(0.95)])
    new = stats.norm(first + 3 * slope, np.sqrt(variance))
    density = (mass * new.pdf(1.0)).sum()
    assert model.score_samples([[3]], [1.0])[0] == pytest.approx(np.log(density), abs=1e-5)
    assert (mass * new.cdf(model.predict_interval([[3]])[0, 1])).sum() == pytest.approx(0.975, 1e-5)
    mean, std = np.ravel(model.predict([[3]], return_std=True))
    assert std**2 == pytest.approx((mass * (variance + (new.mean() - mean) ** 2)).sum(), 1e-4)
    peak = np.unravel_index((mass / variance).argmax(), mass.shape)
    mode = LinearGaussian(estimate="map", prior=PRIOR).fit(x[:, None], y)
    found = mode.intercept_, mode.coef_[0], 2 * np.log(mode.sigma_)
    assert_allclose(found, [axis[place] for axis, place in zip(axes, peak, strict=True)], atol=0.11)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_evidence_is_a_multivariate_t(intercept):
    frame = table(n_rows=40)
    X = design(frame, 2, reference=False)[:, 1 - intercept :]
    prior = NormalInverseGamma(0.2, np.linspace(0.1, 3, X.shape[1]), 2.5, 4)
    model = LinearGaussian(2, estimate="bayes", prior=prior, fit_intercept=intercept)
    shape = 4 / 2.5 * (np.eye(40) + X / prior.precision @ X.T)
    wanted = stats.multivariate_t.logpdf(frame["y"].to_numpy(), 0.2 * X.sum(axis=1), shape, 5)
    assert model.fit(frame, "y").log_evidence_ == pytest.approx(wanted, 1e-9)


@pytest.mark.parametrize("estimate", ["ml", "bayes"])
def test_intervals_cover(estimate):
    """With little noise, which a prior scaled to the target's whole variance would swamp."""
    random, truth, covered, new = np.random.default_rng(0), np.array([3, 1, -2, 0.5, 0.01]), [], []
    for _ in range(150):
        X = random.normal(size=(60, 3))
        y = 3 + X @ truth[1:4] + random.normal(0, 0.01, 60)
        model = LinearGaussian(estimate=estimate).fit(X[:25], y[:25])
        low, high = numbers(model)[:, 2:].T
        covered.append((low < truth) & (truth < high))
        low, high = model.predict_interval(X[25:]).T
        new.append((low < y[25:]) & (y[25:] < high))
    assert 0.925 < np.mean(covered) < 0.97
    assert 0.93 < np.mean(new) < 0.965


@pytest.mark.parametrize("estimate", ["ml", "map", "bayes"])
def test_predictions_are_surest_among_the_data(estimate):
    random = np.random.default_rng(0)
    x = random.uniform(80, 100, 30)
    model = LinearGaussian(estimate=estimate).fit(x[:, None], 2 * x + random.normal(size=30))
    near, far = model.predict([[90], [0]], return_std=True)[1]
    assert far > 2 * near


def test_the_evidence_prefers_the_true_degree():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (60, 1))
    y = 2 * x[:, 0] ** 2 + random.normal(0, 0.2, 60)
    models = [LinearGaussian(degree, estimate="bayes").fit(x, y) for degree in range(1, 8)]
    assert np.argmax([model.log_evidence_ for model in models]) == 1


def test_collinear_columns_are_named_and_predict_as_before():
    frame = table().with_columns(free=pl.col("b").sin())
    more = frame.with_columns(c=pl.col("a") + 0.1 * pl.col("b"))
    with pytest.warns(SoftcountWarning, match="Collinear predictors: 'a', 'b', 'c'"):
        model = LinearGaussian().fit(more, "y")
    plain = LinearGaussian().fit(frame, "y")
    assert_allclose(model.predict(more, True), plain.predict(frame, True), 1e-9)
    assert model.n_parameters_ == plain.n_parameters_
    errors = [m.parameters().filter(column="free")["standard_error"] for m in (model, plain)]
    assert_allclose(*errors)
    assert model.parameters().filter(column="c")["standard_error"][0] is None


@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"estimate": "map"}, {"estimate": "bayes"}, {"penalty": 1}, {"solver": "sgd"}]
)
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.0]], [2.0]),
        ([[0.0], [0.0]], [0.0, 0.0]),
        ([[1.0], [2.0], [3.0]], [5.0, 5.0, 5.0]),
        ([[1.0, 7], [2.0, 7], [3.0, 7]], [2.0, 4.0, 6.0]),
        ([[1e90, 1e-90], [2e90, 5e-90], [4e90, 2e-90], [0, 0]], [1e-80, 3e-80, 2e-80, 0]),
    ],
)
def test_degenerate_tables_give_no_nan(X, y, options, intercept, tmp_path):
    model = LinearGaussian(fit_intercept=intercept, **options).fit(X, y)
    results = [*model.predict(X, True), model.predict_interval(X), model.score_samples(X, y)]
    results += [model.coef_, model.log_likelihood_, model.sample(2).to_numpy()]
    assert not any(np.isnan(result).any() for result in results)
    assert "nan" not in model.summary()
    model.save(tmp_path / "model.json")


def test_kinds():
    frame = pl.DataFrame(
        {
            "id": range(40),
            "rooms": np.arange(40) % 3,
            "typed": (np.arange(40) % 7).astype(str),
            "flag": np.arange(40) % 2 == 0,
            "note": [f"some words about row {row}" for row in range(40)],
        }
    )
    y = np.sin(np.arange(40))
    with pytest.warns(SoftcountWarning, match="Ignored"):
        kinds = LinearGaussian().fit(frame, y).columns_
    assert list(kinds.values()) == ["ignore", "real", "real", "category", "ignore"]
    assert len(LinearGaussian(columns="category").fit(frame[["rooms"]], y).coef_) == 3
    values = frame[["id", "rooms"]].to_numpy()
    fits = [LinearGaussian().fit(rows, y).coef_ for rows in (values, sparse.csr_array(values))]
    assert_allclose(*fits)


@pytest.mark.parametrize(
    ("options", "target", "told"),
    [
        ({"degree": 0}, "y", "degree"),
        ({"penalty": -1}, "y", "penalty"),
        ({"solver": "newton"}, "y", "solver"),
        ({"prior": PRIOR}, "y", "needs estimate"),
        ({"prior": PRIOR, "estimate": "bayes"}, "y", "6 coefficients"),
        ({"prior": {"a": PRIOR}, "estimate": "bayes"}, "y", "under 'y'"),
        ({"prior": PRIOR, "estimate": "map", "penalty": 1}, "y", "one or the other"),
        ({"estimate": "bayes", "solver": "gd"}, "y", "solver='exact'"),
        ({"columns": {"g": "text"}}, "y", "'g'"),
        ({}, "g", "Column 'g' should hold numbers"),
        ({}, None, "requires y"),
        ({}, [None] * 120, "No row has a target"),
    ],
)
def test_bad_input(options, target, told):
    with pytest.raises(SoftcountError, match=told):
        LinearGaussian(**options).fit(table(), target)


@pytest.mark.parametrize(
    "given", [{"shape": 0}, {"scale": "x"}, {"mean": np.nan}, {"precision": [[1, 2], [2, 1]]}]
)
def test_bad_priors(given):
    with pytest.raises(SoftcountError, match=next(iter(given))):
        NormalInverseGamma(**given)


@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
@parametrize_with_checks([LinearGaussian(), LinearGaussian(estimate="bayes")])
def test_estimator_contract(estimator, check):
    check(estimator)
