"""Published and independently computed answers. docs/development.md credits the tables."""

import numpy as np
import polars as pl
import pytest

from softcount import Mixture, NaiveBayes

IRIS = {
    "full": (-379.9146, -214.3547, -180.1858),
    "tied": (-379.9146, -296.4476, -256.3547),
    "diag": (-741.0175, -386.1853, -307.1808),
    "spherical": (-889.5161, -478.5591, -384.3168),
}
CLASSES = {
    "carcinoma": {2: -317.2568, 3: -293.705, 4: -289.2858},
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "gss82": {2: -2783.268, 3: -2754.545, 4: -2746.621},
}
OPTIMA = [
    ("faithful", 2, 3, "tied", -1126.316),
    ("faithful", 2, 2, "full", -1130.264),
    ("airquality", 4, 1, "full", -2326.6974),
    ("election", 12, 3, "full", -21311.536),
    *(("iris", 4, k, kind, x) for kind, best in IRIS.items() for k, x in enumerate(best, 1)),
    *((name, 7, k, "full", x) for name, best in CLASSES.items() for k, x in best.items()),
]
# mclust stops short of this optimum; scikit-learn confirms it below.
HIGHER = {("iris", 3, "diag"): -306.8605}


@pytest.mark.filterwarnings("error", "ignore:Taken as Gaussian, though strongly skewed")
@pytest.mark.parametrize(("name", "width", "k", "covariance", "published"), OPTIMA)
@pytest.mark.slow
def test_default_starts_reach_the_optimum_on_ten_seeds(
    reference, name, width, k, covariance, published
):
    table = reference(name)[:, :width]
    for seed in range(10):
        model = Mixture(k, covariance=covariance, estimate="ml", random_state=seed).fit(table)
        assert model.log_likelihood_ > published - 0.0006  # half the last published digit
        assert model.log_likelihood_ < HIGHER.get((name, k, covariance), published) + 0.003


def test_the_higher_iris_optimum_is_one_for_scikit_learn_too(reference):
    from sklearn.mixture import GaussianMixture

    table = reference("iris")[:, :4].to_numpy()
    ours = Mixture(3, covariance="diag", estimate="ml").fit(table)
    start = {"weights_init": ours.weights_, "means_init": ours.means_}
    peer = GaussianMixture(
        3,
        covariance_type="diag",
        reg_covar=0,
        tol=1e-12,
        precisions_init=1 / ours.covariances_,
        **start,
    )
    assert peer.fit(table).score(table) * 150 == pytest.approx(-306.8605, abs=1e-4)
    assert ours.weights_.min() > 0.25


def test_election_on_complete_rows(reference):
    table = reference("election")[:, :12].drop_nulls()
    assert len(table) == 1311
    for seed in range(10):
        model = Mixture(3, estimate="ml", random_state=seed).fit(table)
        assert model.log_likelihood_ == pytest.approx(-16714.66, abs=0.005)


def test_parameter_counts_and_criteria(reference):
    table = reference("carcinoma")
    model = Mixture(3, estimate="ml").fit(table)
    assert model.n_parameters_ == 23
    assert model.aic(table) == pytest.approx(633.41, abs=0.005)
    assert model.bic(table) == pytest.approx(697.1357, abs=5e-4)
    assert Mixture(3, covariance="tied").fit(reference("faithful")).n_parameters_ == 11


def test_airquality_means(reference):
    model = Mixture(1, estimate="ml").fit(reference("airquality")[:, :4])
    assert model.means_[0] == pytest.approx([41.8712, 184.8468, 9.9575, 77.8824], abs=1e-4)


def test_house_votes(reference):
    table = reference("house_votes_84")
    for seed in range(10):
        model = NaiveBayes(estimate="ml", random_state=seed).fit(table, "party")
        assert (model.predict(table) == table["party"].to_numpy()).sum() == 393


def held_out_accuracy(model, table, target):
    is_test = pl.Series(np.arange(len(table)) % 5 == 0)
    return model.fit(table.filter(~is_test), target).score(table.filter(is_test), target)


def test_sms_spam(reference):
    assert held_out_accuracy(NaiveBayes(), reference("sms_spam"), "label") >= 0.98


def test_mnist(reference):
    table = reference("mnist_5k")
    model = NaiveBayes(binarize=127.5, smoothing=1)
    assert held_out_accuracy(model, table, table.columns[-1]) == pytest.approx(0.843)


def test_tables_that_are_easy_to_misread(reference):
    assert "None" in reference("restaurant")["Patrons"]
    model = NaiveBayes().fit(reference("soybean"), "Class")
    assert set(model.columns_.values()) == {"category"}
    assert "2,337 empty cells" in model.summary()


def test_two_bags_of_candy():
    """Russell and Norvig, Artificial Intelligence: A Modern Approach, 4th edition, chapter 20."""
    table = {
        "flavor": ["cherry"] * 4 + ["lime"] * 4,
        "wrapper": ["red", "red", "green", "green"] * 2,
        "holes": [1, 0] * 4,
        "count": [273, 93, 104, 90, 79, 100, 94, 167],
    }
    levels = {"flavor": ("cherry", "lime"), "wrapper": ("red", "green"), "holes": (1, 0)}
    start = Mixture.from_parameters(
        weights=[0.6, 0.4],
        probabilities={
            name: {yes: [0.6, 0.4], no: [0.4, 0.6]} for name, (yes, no) in levels.items()
        },
    )
    one, ten = (
        Mixture(estimate="ml", max_iter=steps, tol=0, accelerate=False).fit(
            table, sample_weight="count", start=start
        )
        for steps in (1, 10)
    )
    found = [
        one.query(name, {"group": bag})[labels[0]]
        for bag in (0, 1)
        for name, labels in levels.items()
    ]
    assert one.weights_[0] == pytest.approx(0.6124, abs=5e-5)
    assert found == pytest.approx([0.6684, 0.6483, 0.6558, 0.3887, 0.3817, 0.3827], abs=5e-5)
    assert ten.history_[[0, 1, 10]] == pytest.approx([-2044.260, -2021.026, -1982.018], abs=5e-4)
