"""The estimator contract, and agreement with scikit-learn's own models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import mixture, naive_bayes
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_classifier_data_not_an_array,
    parametrize_with_checks,
)

from softcount import Mixture, NaiveBayes

IRIS, SPECIES = load_iris(return_X_y=True)

NO_CLASSIFIER = "the check reads the classifier tags of anything that has predict_proba"
EXCEPTIONS = {
    Mixture: {
        "check_estimator_sparse_array": NO_CLASSIFIER,
        "check_estimator_sparse_matrix": NO_CLASSIFIER,
    },
    NaiveBayes: {
        "check_classifier_data_not_an_array": (
            "a few small whole numbers are categories in a dataframe, and real in an array"
        )
    },
}


@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
@parametrize_with_checks(
    [Mixture(n_init=3), NaiveBayes()], expected_failed_checks=lambda model: EXCEPTIONS[type(model)]
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_a_dataframe_equals_an_array_once_its_kinds_are_named():
    check_classifier_data_not_an_array("NaiveBayes", NaiveBayes(columns="real"))


@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_mixture_takes_every_sparse_format(layout, container):
    counts = getattr(sparse, f"{layout}_{container}")(COUNTS)
    dense = Mixture(n_init=1, max_iter=3, tol=0, columns="text").fit(COUNTS)
    model = Mixture(n_init=1, max_iter=3, tol=0).fit(counts)
    assert_allclose(model.predict_proba(counts), dense.predict_proba(COUNTS), 1e-12)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(("columns", "k"), [(1, 2), (3, 3), (7, 11), (12, 2)])
def test_gaussian_steps_from_the_same_start(covariance, columns, k):
    random = np.random.default_rng(0)
    values = random.normal(size=(1501, columns)) + 2 * random.integers(2, size=(1501, columns))
    weights, means = np.full(k, 1 / k), values[:k]
    unit = {
        "full": np.tile(np.eye(columns), (k, 1, 1)),
        "tied": np.eye(columns),
        "diag": np.ones((k, columns)),
        "spherical": np.ones(k),
    }[covariance]
    start = Mixture.from_parameters(
        weights=weights, means=means, covariances=unit, covariance=covariance
    )
    ours = Mixture(k, covariance=covariance, estimate="ml", max_iter=5, tol=0, accelerate=False)
    ours.fit(values, start=start)
    peer = mixture.GaussianMixture(
        k, covariance_type=covariance, max_iter=5, tol=0, reg_covar=0,
        weights_init=weights, means_init=means, precisions_init=unit,
    )  # fmt: skip
    with pytest.warns(Warning, match="converge"):
        peer.fit(values)
    for name in "weights_", "means_", "covariances_":
        assert_allclose(getattr(ours, name), getattr(peer, name), 1e-9, 1e-12, strict=True)
    assert ours.bic(values) == pytest.approx(peer.bic(values), rel=1e-12)
    assert (ours.n_iter_, ours.converged_) == (5, False)


COUNTS = np.random.default_rng(0).poisson(0.3 + 0.4 * (np.arange(30) % 3 == SPECIES[:, None]))
PAIRS = {
    "real": ({"estimate": "ml"}, naive_bayes.GaussianNB(var_smoothing=0), IRIS),
    "category": (
        {"columns": "category", "smoothing": 0.5},
        naive_bayes.CategoricalNB(alpha=0.5),
        np.minimum(COUNTS, 2),
    ),
    "sparse": ({}, naive_bayes.MultinomialNB(), sparse.csc_matrix(COUNTS)),
    "tf-idf": (
        {"smoothing": 2},
        naive_bayes.MultinomialNB(alpha=2),
        sparse.coo_array(COUNTS * 0.37),
    ),
    "dense counts": ({"columns": "text"}, naive_bayes.MultinomialNB(), COUNTS),
    "pixels": ({"binarize": 3.0}, naive_bayes.BernoulliNB(binarize=3.0), IRIS),
    "sparse pixels": (
        {"binarize": 1},
        naive_bayes.BernoulliNB(binarize=1),
        sparse.csr_array(COUNTS),
    ),
    "priors": (
        {"class_prior": [0.7, 0.2, 0.1]},
        naive_bayes.MultinomialNB(class_prior=[0.7, 0.2, 0.1]),
        sparse.csr_array(COUNTS),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_naive_bayes_agrees(name):
    settings, peer, values = PAIRS[name]
    weights = np.random.default_rng(1).uniform(0.5, 2, 150)
    ours = NaiveBayes(**settings).fit(values, SPECIES, sample_weight=weights)
    peer.fit(values, SPECIES, sample_weight=weights)
    assert_allclose(ours.predict_log_proba(values), peer.predict_log_proba(values), 1e-9, 1e-12)
    assert ours.score(values, SPECIES, sample_weight=weights) == pytest.approx(
        peer.score(values, SPECIES, weights)
    )


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), Mixture(n_init=3))
    order = np.random.default_rng(0).permutation(150)
    search = GridSearchCV(pipeline, {"mixture__n_components": [1, 2]}, cv=3).fit(
        IRIS[order], SPECIES[order]
    )
    assert search.best_params_ == {"mixture__n_components": 2}
