"""Complete data: posteriors, evidence and predictions against integration and SciPy."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse, stats

from softcount import HMM, BayesNet, Mixture, NaiveBayes
from softcount.families import Beta, Dirichlet, Gamma, NormalInverseGamma, NormalInverseWishart

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")

NIG = NormalInverseGamma(0.5, 0.3, 2.0, 1.5)
NIW = NormalInverseWishart([0.5, -1], 0.3, 4.5, [[2, 0.5], [0.5, 1]])
LINE = NormalInverseGamma([0.2, 1, -1], [[1, 0.2, 0.1], [0.2, 2, 0], [0.1, 0, 0.5]], 2.0, 1.5)
KINDS = {"x": "real", "y": "real", "n": "count", "c": "category"}
COUNTS = {"n": Gamma(2, 0.5), "c": Dirichlet({"a": 0.5, "b": 2})}


def table(n, seed=0):
    random = np.random.default_rng(seed)
    state, x = np.arange(n) % 2, random.normal(size=n)
    return pl.DataFrame(
        {
            "x": x + state,
            "y": 2 * x + random.normal(size=n),
            "n": random.poisson(2 + 3 * state),
            "c": np.array(["a", "b"])[np.arange(n) // 2 % 2],
            "state": state,
        }
    )


def alone(cells, kind, prior, estimate="bayes", **settings):
    model = Mixture(1, columns=kind, prior={"x": prior}, estimate=estimate, **settings)
    return model.fit({"x": cells})


def check_row(model, part, posterior):
    row = model.parameters(0.9).filter(part=part).row(0, named=True)
    expected = posterior.mean(), posterior.std(), *posterior.interval(0.9)
    assert_allclose([row[name] for name in ("value", "standard_error", "low", "high")], expected)


@pytest.mark.parametrize(
    ("kind", "prior", "density", "likelihood", "cells", "top", "part"),
    [
        ("category", Beta(3, 2), stats.beta(3, 2), stats.bernoulli, [1, 0, 1, 1], 1, "probability"),
        ("count", Gamma(2, 0.5), stats.gamma(2, scale=2), stats.poisson, [3, 0, 7], 60, "rate"),
    ],
)
def test_one_parameter_against_integration(kind, prior, density, likelihood, cells, top, part):
    def joint(theta, more=()):
        return density.pdf(theta) * likelihood.pmf([*cells, *more], theta).prod()

    def mass(end=top, more=()):
        return integrate.quad(joint, 0, end, (more,), epsabs=0, epsrel=1e-11)[0]

    model, evidence = alone(cells, kind, prior), mass()
    assert model.log_evidence_ == pytest.approx(np.log(evidence), rel=1e-9)
    probability = mass(more=[1]) / evidence
    assert np.exp(model.score_samples({"x": [1]})[0]) == pytest.approx(probability)
    assert model.query("x")[1] == pytest.approx(probability)
    row = model.parameters().filter(part=part).row(-1, named=True)
    assert_allclose([mass(row["low"]) / evidence, mass(row["high"]) / evidence], [0.025, 0.975])
    assert model.log_likelihood_ == pytest.approx(likelihood.logpmf(cells, row["value"]).sum())
    mode = optimize.minimize_scalar(lambda t: -np.log(joint(t)), bounds=(1e-3, top - 1e-3)).x
    assert alone(cells, kind, prior, "map").parameters()["value"][-1] == pytest.approx(mode, 1e-4)


def normal_joint(cells, mean, variance):
    logs = stats.invgamma.logpdf(variance, 2, scale=1.5)
    logs = logs + stats.norm.logpdf(mean, 0.5, np.sqrt(variance / 0.3))
    return logs + sum(stats.norm.logpdf(x, mean, np.sqrt(variance)) for x in cells)


@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_a_gaussian_against_integration(covariance):
    cells, means, logs = [1.2, -0.4, 2.5, 0.9, 1.7], np.arange(-30, 30, 0.05), np.arange(-5, 9, 0.1)
    variances = np.exp(logs)[:, None]
    grid = np.exp(normal_joint(cells, means, variances)) * variances * 0.05 * 0.1
    model, posterior = alone(cells, "real", NIG, covariance=covariance), grid / grid.sum()
    assert model.log_evidence_ == pytest.approx(np.log(grid.sum()), rel=1e-8)
    for key, values in ("mean(x | group=0)", means), ("variance(x | group=0)", variances):
        found, mean = model.posterior()[key], (posterior * values).sum()
        spread = np.sqrt((posterior * (values - mean) ** 2).sum())
        assert_allclose([found.mean(), found.std()], [mean, spread], 1e-4)
    check_row(model, "mean", model.posterior()["mean(x | group=0)"])
    density = (posterior * stats.norm.pdf(6, means, np.sqrt(variances))).sum()
    assert model.score_samples({"x": [6.0]})[0] == pytest.approx(np.log(density))
    mode = optimize.minimize(lambda p: -normal_joint(cells, p[0], np.exp(p[1])), [0, 0]).x
    found = alone(cells, "real", NIG, "map", covariance=covariance).parameters()["value"][1:]
    assert_allclose(found, [mode[0], np.exp(mode[1])], 1e-5)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_held_mean_or_variance_is_certain(covariance):
    cells = np.array([1.2, -0.4, 2.5, 0.9])
    model = alone(cells, "real", NIG, covariance=covariance, fixed={"variances": {"x": [2.0]}})
    expected = stats.multivariate_normal(np.full(4, 0.5), 2 * (np.eye(4) + 1 / 0.3))
    assert model.log_evidence_ == pytest.approx(expected.logpdf(cells))
    centre = (0.15 + cells.sum()) / 4.3
    check_row(model, "mean", stats.norm(centre, np.sqrt(2 / 4.3)))
    predictive = stats.norm(centre, np.sqrt(2 + 2 / 4.3))
    assert_allclose(model.score_samples({"x": cells}), predictive.logpdf(cells))
    assert model.parameters()["standard_error"][-1] == 0
    model = alone(cells, "real", NIG, covariance=covariance, fixed={"means": {"x": [1.0]}})
    expected = stats.multivariate_t(np.ones(4), 0.75 * np.eye(4), 4)
    assert model.log_evidence_ == pytest.approx(expected.logpdf(cells))
    assert list(model.posterior()) == ["variance(x | group=0)"]


SEQUENTIAL = {
    "full": ({"covariance": "full"}, {("y", "x"): NIW, **COUNTS}),
    "tied": ({"covariance": "tied"}, {("x", "y"): NIW, **COUNTS}),
    "diag": ({"covariance": "diag"}, {"x": NIG, "y": [NIG, NormalInverseGamma()], **COUNTS}),
    "spherical": ({"covariance": "spherical"}, {("x", "y"): NIG, **COUNTS}),
    "regress": ({"regress": {"y": ["x", "c"]}}, {"y": LINE, "n": Gamma()}),
    "regress-tied": (
        {"regress": {"y": ["x", "c"]}, "covariance": "tied"},
        {"y": LINE, "n": Gamma()},
    ),
}


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_the_evidence_is_the_product_of_the_predictions(name):
    settings, prior = SEQUENTIAL[name]
    rows, prior = table(9), prior | {"weights": Dirichlet([2, 0.7])}
    model = Mixture(2, estimate="bayes", columns=KINDS, prior=prior, **settings)
    total = model.fit(rows[:4], labels="state").log_evidence_
    for row in rows[4:].iter_slices(1):
        cells = row.drop("state")
        total += model.score_samples(cells)[0] + model.predict_log_proba(cells)[0, row["state"][0]]
        assert model.partial_fit(row, labels="state").log_evidence_ == pytest.approx(total, 1e-11)
    whole = Mixture(**model.get_params()).fit(rows, labels="state")
    assert whole.log_evidence_ == pytest.approx(total, rel=1e-11)
    assert whole.log_likelihood_ == pytest.approx(model.log_likelihood_, rel=1e-11)


def test_joint_columns_predict_a_multivariate_t():
    cells = table(8).select("x", "y").to_numpy()
    model, offset = Mixture(1, estimate="bayes", prior=NIW).fit(cells), cells.mean(0) - NIW.mean
    mean = NIW.mean + offset * 8 / 8.3
    psi = NIW.scale + 7 * np.cov(cells.T) + 0.3 * 8 / 8.3 * np.outer(offset, offset)
    shape = psi * 9.3 / 8.3 / 11.5
    joint, first = (
        stats.multivariate_t(mean, shape, 11.5),
        stats.t(11.5, mean[0], shape[0, 0] ** 0.5),
    )
    far = np.array([[0.3, 1], [40, -1e5]])
    assert_allclose(model.score_samples(far), joint.logpdf(far))
    assert_allclose(model.score_samples([[4, np.nan], [np.nan] * 2]), [first.logpdf(4), 0])
    answer = model.query(1, {0: 4.0})
    low, high = answer.interval(0.9)
    assert integrate.quad(lambda y: joint.pdf([4, y]), low, high)[0] == pytest.approx(
        0.9 * first.pdf(4)
    )
    gaps = np.array([[4, np.nan]])
    assert model.impute(gaps)[0, 1] == pytest.approx(answer.mean)
    # The rows of one call share their parameters, so the predictive is that of separate calls.
    draws = [model.impute(gaps, True, random_state=seed)[0, 1] for seed in range(600)]
    given = stats.t(12.5, answer.mean, (high - low) / 2 / stats.t.ppf(0.95, 12.5))
    assert stats.kstest(draws, given.cdf).pvalue > 0.01
    assert stats.kstest(model.sample(40_000)["x0"], first.cdf).pvalue > 0.01
    drawn = stats.invwishart(12.5, psi).rvs(100_000, random_state=0).reshape(-1, 4)
    found = model.parameters().filter(part="covariance")
    assert_allclose(found["value"], psi.ravel() / 9.5)
    assert_allclose(found["standard_error"], drawn.std(axis=0), 0.03)
    assert_allclose(Mixture(1, prior=NIW).fit(cells).covariances_[0], psi / (12.5 + 2 + 2))


def test_a_line_against_the_normal_equations():
    rows = table(12).select("x", "c", "y")
    design, y = np.column_stack([np.ones(12), rows["x"], rows["c"] == "b"]), rows["y"].to_numpy()
    spread = np.eye(12) + design @ np.linalg.inv(LINE.precision) @ design.T
    evidence = stats.multivariate_t(design @ LINE.mean, 0.75 * spread, 4).logpdf(y)
    precision, miss = LINE.precision + design.T @ design, y - design @ LINE.mean
    mean = np.linalg.solve(precision, np.dot(LINE.precision, LINE.mean) + design.T @ y)
    psi = 3 + miss @ np.linalg.solve(spread, miss)
    model = Mixture(1, regress={"y": ["x", "c"]}, prior={"y": LINE}, estimate="bayes").fit(rows)
    assert model.log_evidence_ == pytest.approx(evidence)
    scales = np.sqrt(psi / 16 * np.linalg.inv(precision).diagonal())
    check_row(model, "intercept", stats.t(16, mean[0], scales[0]))
    check_row(model, "coefficient", stats.t(16, mean[1], scales[1]))
    check_row(model, "variance", stats.invgamma(8, scale=psi / 2))
    mode = model.set_params(estimate="map").fit(rows).parameters()["value"][1:]
    assert_allclose(mode, [*mean[:2], 0, mean[2], psi / (16 + 2 + 3)], atol=1e-12)


@pytest.mark.parametrize("binarize", [None, 0.0])
def test_words_are_counted_one_by_one(binarize):
    counts, classes = np.random.default_rng(0).poisson(0.8, (10, 4)), np.arange(10) % 2
    seen, met, total = np.zeros((2, 4)), np.zeros(2), 0.0
    for row, label in zip(counts, classes, strict=True):
        total += np.log((met[label] + 0.5) / (met.sum() + 1))
        if binarize is None:
            for word in np.arange(4).repeat(row):
                total += np.log((seen[label, word] + 0.3) / (seen[label].sum() + 1.2))
                seen[label, word] += 1
        else:
            total += stats.bernoulli.logpmf(row > 0, (seen[label] + 0.3) / (met[label] + 0.6)).sum()
            seen[label] += row > 0
        met[label] += 1
    for settings in (
        {"smoothing": 0.3},
        {"prior": Beta(0.3, 0.3) if binarize == 0 else Dirichlet(0.3)},
    ):
        model = NaiveBayes(estimate="bayes", binarize=binarize, **settings)
        assert model.fit(sparse.csr_array(counts), classes).log_evidence_ == pytest.approx(total)
    smoothed = NaiveBayes(binarize=binarize, smoothing=0.3).fit(sparse.csr_array(counts), classes)
    assert_allclose(model.parameters()["value"], smoothed.parameters()["value"])


def test_a_labelled_chain_is_counted_move_by_move():
    states, counts = [0, 0, 1, 1, 1, 2, 2], np.array([[4.0, 1, 0], [0, 4, 1], [0, 0, 4]])
    prior = {"transitions": Dirichlet(1 + 3 * np.eye(3)), "initial": Dirichlet([3, 1, 1])}
    model = HMM(3, allowed="line", estimate="bayes", prior=prior, columns="category")
    total = np.log(3 / 5)
    for before, after in pairwise(states):
        total += np.log(counts[before, after] / counts[before].sum())
        counts[before, after] += 1
    assert model.fit({"c": ["a"] * 7}, labels=states).log_evidence_ == pytest.approx(total)
    assert_allclose(model.transitions_, counts / counts.sum(axis=1, keepdims=True))
    assert model.posterior()["P(next=1 | state=0)"].args == (2, 5)
    assert model.posterior()["P(first state=0)"].args == (4, 2)
    model.set_params(estimate="map").fit({"c": ["a"] * 7}, labels=states)
    assert_allclose(model.transitions_[0], [0.8, 0.2, 0])


def test_a_network_predicts_its_own_evidence_and_leaves_out_empty_leaves():
    rows = table(14).with_columns(
        y=pl.when(pl.int_range(14) % 5 < 4).then("y"), c=pl.when(pl.int_range(14) % 6 < 5).then("c")
    )
    prior = {"x": NIG, "y": NormalInverseGamma([0, 1], [1, 2]), "state": Beta(2, 3), **COUNTS}
    model = BayesNet(
        "state -> x, y, n, c; x -> y", estimate="bayes", prior=prior,
        columns=KINDS | {"state": "category"},
    )  # fmt: skip
    total = model.fit(rows[:4]).log_evidence_
    for at in range(4, 14):
        total += model.score_samples(rows)[at]  # among rows with gaps
        assert model.partial_fit(rows[at]).log_evidence_ == pytest.approx(total, rel=1e-11)
    assert model.fit(rows).log_evidence_ == pytest.approx(total, rel=1e-11)
    given = {"x": 3.0, "c": "a"}
    mass = integrate.quad(
        lambda y: model.probability(given | {"y": y}), *model.query("y", given).interval(0.9)
    )[0]
    assert mass == pytest.approx(0.9 * model.probability(given))


def test_intervals_cover_the_truth():
    """300 classes of 40 rows are 300 experiments under the default priors."""
    random, size = np.random.default_rng(0), 300 * 40
    rows = {
        "x": random.normal(5, 2, size),
        "n": random.poisson(3, size),
        "c": random.random(size) < 0.3,
    }
    model = NaiveBayes(estimate="bayes", columns={"n": "count"}).fit(rows, np.arange(size) % 300)
    found = model.parameters().filter(pl.col("level").ne_missing("False"))
    for part, truth in {"mean": 5, "variance": 4, "rate": 3, "probability": 0.3}.items():
        rows = found.filter(part=part)
        assert len(rows) == 300
        assert 0.91 <= ((rows["low"] < truth) & (truth < rows["high"])).mean() <= 0.98
