"""Every type of covariance: against direct maximisation, published optima and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import FactorAnalysis

from softcount import HMM, Mixture, SoftcountError, SoftcountWarning, load

IRIS = load_iris().data
MCLUST = {  # its log-likelihoods and numbers of parameters for three groups of irises
    "EII": (-401.802, 15), "VII": (-384.314, 17), "EEI": (-361.426, 18), "VEI": (-339.469, 20),
    "EVI": (-338.789, 24), "VVI": (-307.178, 26), "EEE": (-256.354, 24), "VEE": (-237.560, 26),
    "EVE": (-258.105, 30), "VVE": (-238.060, 32), "EEV": (-231.176, 36), "VEV": (-186.073, 38),
    "EVV": (-222.784, 42), "VVV": (-180.185, 44),
}  # fmt: skip
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def matrices_of(model):
    values, (n_states, size) = model.covariances_, model.means_.shape
    if values.ndim == 3 or model.covariance in ("tied", "EEE"):
        return np.broadcast_to(values, (n_states, size, size))
    return values.reshape(n_states, -1, 1) * np.eye(size)


def assert_obeys(code, matrices):
    sizes = np.linalg.eigvalsh(matrices) if code[2] == "V" else None
    if sizes is None:
        axes = np.linalg.eigh(matrices[0])[1] if code[2] == "E" else np.eye(len(matrices[0]))
        turned = axes.T @ matrices @ axes
        sizes = turned.diagonal(axis1=1, axis2=2)
        assert_allclose(turned, sizes[..., None] * np.eye(len(axes)), atol=1e-9)
    volumes = stats.gmean(sizes, axis=1, keepdims=True)
    for letter, values in zip(code, (volumes, sizes / volumes), strict=False):
        if letter != "V":
            assert_allclose(values, (values[0] if letter == "E" else 1) + 0 * values, 1e-8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("code", MCLUST)
def test_irises_reach_mclusts_optimum_or_a_higher_one(code, seed):
    model = Mixture(3, covariance=code, estimate="ml", random_state=seed).fit(IRIS)
    assert model.log_likelihood_ > MCLUST[code][0] - 1e-3
    assert model.n_parameters_ == MCLUST[code][1]
    assert model.weights_.min() > 0.2
    assert_obeys(code, matrices_of(model))
    groups = zip(model.weights_, model.means_, matrices_of(model), strict=True)
    densities = sum(w * stats.multivariate_normal.pdf(IRIS, mean, cov) for w, mean, cov in groups)
    assert model.log_likelihood_ == pytest.approx(np.log(densities).sum(), 1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_mplus_profiles_of_pisa_and_mclusts_banknotes(reference, seed):
    settings = {"estimate": "ml", "random_state": seed}
    for size, expected in enumerate([-1996.513, -1952.978, -1889.426, -1870.913], 2):
        model = Mixture(size, covariance="tied-diag", **settings).fit(reference("pisa"))
        assert model.log_likelihood_ == pytest.approx(expected, abs=1e-3)
        assert model.n_parameters_ == 5 * size + 3
    model = Mixture(3, covariance="VVE", **settings).fit(reference("banknote").drop("truth"))
    assert model.log_likelihood_ > -663.382
    assert (model.n_parameters_, len(model.collapsed_)) == (53, 0)


def two_groups(gaps):
    random = np.random.default_rng(1)
    labels = np.arange(50) % 2
    X = np.einsum("ri,rij->rj", random.normal(size=(50, 3)), random.normal(size=(2, 3, 3))[labels])
    X[:, 1:][random.random((50, 2)) < gaps] = np.nan
    return X, labels


@pytest.mark.parametrize("code", MCLUST)
def test_with_gaps_the_fit_is_a_maximum_of_the_likelihood(code):
    """A general optimiser, free to move within the constraint, finds nothing better nearby."""
    X, labels = two_groups(0.25)
    model = Mixture(2, covariance=code, estimate="ml", tol=1e-13).fit(X, labels=labels)
    matrices = matrices_of(model)
    assert_obeys(code, matrices)
    axes = np.linalg.eigh(matrices[[0, int(code[2] == "V")]])[1]
    axes = np.array([np.eye(3)] * 2) if code[2] == "I" else axes
    sizes = (axes.mT @ matrices @ axes).diagonal(axis1=1, axis2=2)
    masks, patterns = np.unique(~np.isnan(X), axis=0, return_inverse=True)

    def log_likelihood(steps):
        total, (shifts, *parts) = 50 * np.log(0.5), steps.reshape(4, 2, 3)
        volumes, shapes, turns = (
            {"V": part, "E": part[[0, 0]], "I": 0 * part}[letter]
            for letter, part in zip(code, parts, strict=True)
        )
        for state in 0, 1:
            turned = linalg.expm(np.cross(np.eye(3), turns[state])) @ axes[state]
            factors = np.exp(volumes[state, 0] + shapes[state] - shapes[state].mean())
            matrix = turned * sizes[state] * factors @ turned.T
            for pattern, seen in enumerate(masks):
                rows = (X - model.means_[state] - shifts[state])[:, seen]
                rows, part = rows[(patterns == pattern) & (labels == state)], matrix[seen][:, seen]
                total -= len(rows) * np.linalg.slogdet(2 * np.pi * part)[1] / 2
                total -= (rows @ np.linalg.inv(part) * rows).sum() / 2
        return total

    assert model.log_likelihood_ == pytest.approx(log_likelihood(np.zeros(24)), 1e-10)
    assert abs(optimize.approx_fprime(np.zeros(24), log_likelihood, 1e-8)).max() < 2e-3


@pytest.mark.parametrize("n_factors", [1, 2])
def test_one_factor_analyser_is_scikit_learns_in_any_units(n_factors):
    wine = stats.zscore(load_wine().data)
    peer = FactorAnalysis(n_factors, tol=1e-10, svd_method="lapack").fit(wine)
    units = np.geomspace(1e-8, 1e8, 13)
    model = Mixture(1, covariance=f"factor-{n_factors}", estimate="ml").fit(wine * units)
    assert model.log_likelihood_ == pytest.approx(peer.score(wine) * len(wine), abs=1e-5)
    assert_allclose(
        model.covariances_[0] / np.outer(units, units), peer.get_covariance(), atol=1e-3
    )
    uniqueness = model.parameters().filter(part="uniqueness")["value"]
    assert_allclose(uniqueness / units**2, peer.noise_variance_, atol=1e-3)
    assert model.n_parameters_ == [39, 51][n_factors - 1]


def test_factors_serve_where_columns_outnumber_rows_and_have_gaps():
    random = np.random.default_rng(0)
    groups, loadings = np.arange(50) % 2, random.normal(size=(2, 2, 40))
    X = np.einsum("rq,rqc->rc", random.normal(size=(50, 2)), loadings[groups])
    X += 3 * groups[:, None] + 0.3 * random.normal(size=X.shape)
    gappy = np.where(random.random(X.shape) < 0.05, np.nan, X)
    model = Mixture(2, covariance="factor-2", n_init=2).fit(gappy)
    assert abs(np.corrcoef(model.predict(gappy), groups)[0, 1]) == pytest.approx(1)
    assert not len(model.collapsed_)
    assert (model.impute(gappy) - X)[np.isnan(gappy)].std() < 0.4


@pytest.mark.parametrize("covariance", ["VEI", "VEE", "VVE", "EEV", "factor-1"])
def test_a_start_is_moved_onto_the_constraint_and_a_file_keeps_every_digit(covariance, tmp_path):
    start = Mixture(3, n_init=3).fit(IRIS)
    model = Mixture(3, covariance=covariance).fit(IRIS, start=start)
    assert model.converged_
    assert model.history_[-1] > model.history_[0]
    if covariance in MCLUST:
        assert_obeys(covariance, matrices_of(model))
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").parameters().equals(model.parameters())


def test_a_constraint_can_hold_open_a_group_that_would_collapse():
    X, labels = two_groups(0)
    X[labels == 1, 0] = 4.0
    assert not len(Mixture(2, covariance="VEI", estimate="ml").fit(X, labels=labels).collapsed_)
    for covariance in "EVI", "EVV":
        with pytest.warns(SoftcountWarning, match="Component 1 collapsed"):
            Mixture(2, covariance=covariance, estimate="ml").fit(X, labels=labels)


@pytest.mark.parametrize("covariance", ["tied-diag", "tied-spherical"])
def test_tied_variances_keep_a_posterior_and_others_say_that_they_do_not(covariance):
    X, labels = np.tile(IRIS, (20, 1)), np.tile(load_iris().target, 20)
    model = Mixture(3, covariance=covariance, estimate="bayes").fit(X, labels=labels)
    best = Mixture(3, covariance=covariance, estimate="ml").fit(X, labels=labels)
    assert_allclose(model.covariances_, best.covariances_, 0.01)
    variances = model.parameters().filter(part="variance")
    n_cells = 3000 * (4 if covariance == "tied-spherical" else 1)
    assert_allclose(variances["standard_error"] / variances["value"], (2 / n_cells) ** 0.5, 0.01)
    with pytest.warns(SoftcountWarning, match="no conjugate prior"):
        HMM(2, covariance="VEV", estimate="bayes", n_init=1).fit(IRIS)


@pytest.mark.parametrize("name", ["factor", "factor-0", "factor-Q", "vev", "EIV", 3])
def test_an_unknown_covariance_lists_the_known(name):
    with pytest.raises(SoftcountError, match=r"'tied-diag'.*'VEV'.*'factor-3'"):
        Mixture(covariance=name).fit(IRIS)


def test_constrained_variances_are_fixed_all_together():
    fixed = {"variances": {"x0": [1, None]}}
    with pytest.raises(SoftcountError, match="all together"):
        Mixture(2, covariance="VEI", fixed=fixed).fit(IRIS)
    with pytest.raises(SoftcountError, match="shared by all states"):
        Mixture(2, covariance="tied-diag", fixed=fixed).fit(IRIS)


def test_too_many_correlated_columns_are_refused_at_once():
    with pytest.raises(SoftcountError, match=r"5,000 columns.*covariance='diag'"):
        Mixture(2).fit(np.random.default_rng(0).normal(size=(10, 5000)))
