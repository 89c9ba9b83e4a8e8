"""Priors, fixed parameters, labels, starts and batches, against sums done by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, assert_same, numbers_of
from scipy import optimize, stats

from softcount import Mixture, NaiveBayes, SoftcountError, SoftcountWarning

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")

GROUP = (np.arange(200) >= 140).astype(int)
POINTS = np.random.default_rng(0).normal(size=(200, 2)) + 2.5 * GROUP[:, None]
FRUIT = {"colour": ["red", "red", "red", "green", "yellow"], "fruit": ["apple"] * 4 + ["banana"]}


@pytest.mark.parametrize(
    ("settings", "red"), [({}, 4 / 7), ({"smoothing": 0.5}, 3.5 / 5.5), ({"estimate": "ml"}, 3 / 4)]
)
def test_laplace_smooths_tables_and_not_shares(settings, red):
    model = NaiveBayes(**settings).fit(FRUIT, "fruit")
    assert model.query("colour", {"fruit": "apple"})["red"] == pytest.approx(red)
    assert model.query("fruit")["apple"] == pytest.approx(0.8)


def test_the_weak_prior_is_one_row_shared_among_states():
    table = FRUIT | {"seeds": [4, 5, 6, 5, 0], "size": [1.0, 2.0, 3.0, 6.0, 9.5]}
    with pytest.warns(SoftcountWarning, match="'banana' collapsed"):
        model = Mixture(columns={"seeds": "count"}, covariance="diag").fit(table, labels="fruit")
    numbers = numbers_of(model)
    assert numbers["weight", "apple", None, None] == pytest.approx(4.5 / 6)
    assert numbers["probability", "apple", "colour", "red"] == pytest.approx((3 + 0.5 / 3) / 4.5)
    assert numbers["rate", "banana", "seeds", None] == pytest.approx(0.5 / (1 + 0.5 / 3.5))
    assert numbers["variance", "banana", "size", None] == pytest.approx(0.5 * 3.5 / 1.5)


@pytest.mark.parametrize(
    "class_prior",
    [[0.3, 0.7], {"banana": 0.7, "apple": 0.3}, pd.Series({"banana": 0.7, "apple": 0.3})],
)
def test_class_prior(class_prior):
    model = NaiveBayes(class_prior=class_prior).fit(FRUIT, "fruit")
    joint = np.array([0.3 * 4 / 7, 0.7 * 1 / 4])
    assert_allclose(model.predict_proba({"colour": ["red"]})[0], joint / joint.sum())
    assert model.n_parameters_ == 4


def test_held_means_leave_the_rest_at_their_optimum():
    values = POINTS[:, :1]
    model = Mixture(estimate="ml", fixed={"means": [0, 3], "variances": [1, 1]}).fit(values)
    densities = stats.norm.pdf(values, [0, 3])
    best = optimize.minimize_scalar(lambda p: -np.log(densities @ [p, 1 - p]).sum(), bounds=(0, 1))
    assert_array_equal(model.means_, [[0], [3]])
    assert model.weights_[0] == pytest.approx(best.x, abs=1e-5)
    assert (model.n_parameters_, model.log_likelihood_) == pytest.approx((1, -best.fun))


def test_a_free_mean_beside_a_held_one_is_a_regression():
    model = Mixture(1, estimate="ml", fixed={"means": {"x0": [0.0]}}, tol=1e-14).fit(POINTS)
    assert_allclose(model.means_, [[0, stats.linregress(*POINTS.T).intercept]], atol=1e-6)


def test_names_in_fixed_are_held_as_in_the_start():
    start = Mixture.from_parameters(
        weights=[0.2, 0.8], means=[[0, 0], [2, 2]], covariances=[np.eye(2)] * 2
    )
    model = Mixture(fixed=["weights", "covariances"]).fit(POINTS, start=start)
    assert_array_equal(model.weights_, [0.2, 0.8])
    assert_array_equal(model.covariances_, [np.eye(2)] * 2)
    soft = model.predict_proba(POINTS)
    assert_allclose(model.means_, soft.T @ POINTS / soft.sum(axis=0)[:, None], atol=1e-4)
    assert_array_equal(model.partial_fit(POINTS + 1).weights_, [0.2, 0.8])


def test_a_start_begins_em_and_keeps_its_order():
    start = Mixture.from_parameters(
        weights=[0.5, 0.5], means=[[3, 3], [0, 0]], variances=np.ones((2, 2))
    )
    model = Mixture(estimate="ml").fit(POINTS, start=start)
    assert model.history_[0] == pytest.approx(start.score_samples(POINTS).sum())
    assert model.starts_["tried"] == 1
    assert_allclose(model.weights_, Mixture(estimate="ml").fit(POINTS).weights_[::-1], 1e-4)


@pytest.mark.parametrize("kind", [Mixture, NaiveBayes])
def test_a_few_labels_name_the_groups_and_the_other_rows_count(kind):
    labels = [["low", "high"][g] if row % 20 == 0 else None for row, g in enumerate(GROUP)]
    table = pl.DataFrame(POINTS, ["a", "b"])
    model = kind(estimate="ml", tol=1e-14).fit(table.with_columns(y=pl.Series(labels)), labels="y")
    covariance = "full" if kind is Mixture else "diag"
    assert_same(model, Oracle(model).step(table, np.ones(200), labels, covariance), 1e-5)
    assert model.predict({"a": [-1, 4], "b": [-1, 4]}).tolist() == ["low", "high"]


def test_labels_and_weights_are_never_evidence():
    table = pd.DataFrame(FRUIT | {"n": [1, 2, 1, 3, 2]})
    for labels in "fruit", table["fruit"], table[["fruit"]], pl.from_pandas(table)[["fruit"]]:
        model = NaiveBayes(columns={"fruit": "category"}).fit(table, labels, sample_weight="n")
        assert model.columns_ == {"colour": "category"}
        assert model.query("fruit")["banana"] == pytest.approx(2 / 9)
    with pytest.raises(SoftcountError, match="Column 'colour' should hold numbers"):
        NaiveBayes().fit(table, "fruit", sample_weight="colour")


@pytest.mark.parametrize(
    ("spam", "ham", "asked"),
    [
        ("Выиграй деньги сейчас", "увидимся завтра дома", "ДЕНЬГИ!"),
        ("免费赢取现金", "明天见面吧", "现金"),
        ("無料でお金をゲット", "明日会いましょう", "ｹﾞｯﾄ"),
        ("ฟรีเงินสด", "เจอกันพรุ่งนี้", "เงินสด"),
        ("मुफ़्त पैसे जीतें", "कल मिलते हैं", "पैसे"),
        ("اربح المال الآن", "أراك غدا هناك", "المال"),
        ("caf\u00e9 offert ici", "on se voit", "CAFE\u0301"),
        ("win 💰 now", "see you soon", "💰💰"),
    ],
)
def test_text_in_any_script(spam, ham, asked):
    model = NaiveBayes(columns="text").fit([spam, ham], ["spam", "ham"])
    assert model.predict_proba([asked])[0, 1] > 0.66
    assert_allclose(model.predict_proba([None]), [[0.5, 0.5]])


def test_batches_bring_new_levels_words_and_classes():
    table = pl.DataFrame(
        {
            "colour": ["red", "red", "green", "blue", None, "red"],
            "text": ["a b", "b", "c a", "d d", "a", None],
            "size": [1.0, 2.0, 4.0, 3.5, 8.0, 9.5],
            "y": ["m", "m", "z", "z", "a", "a"],
        }
    )
    kinds = {"colour": "category", "text": "text", "size": "real"}
    model = NaiveBayes(columns=kinds)
    for batch in table.iter_slices(2):
        model.partial_fit(batch, "y")
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert numbers_of(model)["word", "m", "text", "d"] == pytest.approx(1 / (3 + 4))
    assert numbers_of(model)["probability", "m", "colour", "blue"] == pytest.approx(1 / (2 + 3))
    assert_same(model, NaiveBayes(columns=kinds).fit(table, "y"))


def test_a_mixture_keeps_the_soft_counts_of_earlier_batches():
    first, second = POINTS[::2], POINTS[1::2] + 0.5
    model = Mixture(estimate="ml", tol=1e-14, n_init=2).fit(first)
    earlier = model.predict_proba(first)
    soft = np.vstack([earlier, model.partial_fit(second).predict_proba(second)])
    expected = soft.T @ np.vstack([first, second]) / soft.sum(axis=0)[:, None]
    assert_allclose(model.means_, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "arguments", "told"),
    [
        (Mixture(estimate="mode"), {}, "one of 'ml', 'map'"),
        (Mixture(estimate="ml", smoothing=1), {}, "needs estimate='map'"),
        (Mixture(0), {}, "n_components must be a whole number"),
        (Mixture(fixed=["means"]), {}, "Pass a start"),
        (Mixture(fixed={"weights": [1, 0]}), {"labels": GROUP}, "make row 141 .* impossible"),
        (Mixture(), {"labels": np.arange(200) % 3}, "do not fit 2 components"),
        (Mixture(), {"start": "model.json"}, "start must be a fitted model"),
        (NaiveBayes(), {}, "requires y"),
        (NaiveBayes(), {"y": POINTS[:, 0]}, "continuous"),
        (NaiveBayes(class_prior=[0.5, 0.6]), {"y": GROUP}, "sum to 1"),
    ],
)
def test_bad_arguments(model, arguments, told):
    with pytest.raises(SoftcountError, match=told):
        model.fit(POINTS, **arguments)
