"""partial_fit, forgetting, and `softcount update`."""

import numpy as np
import polars as pl
import pytest
from scaling_cases import awkward, values_of
from sklearn.base import clone

from softcount import (
    HMM,
    BayesNet,
    LinearGaussian,
    Mixture,
    NaiveBayes,
    SoftcountError,
    SoftcountWarning,
    load,
)
from softcount.models.fit import fit_of

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
TABLE = awkward(1200).select("x", "z", "shade", "note", "label").drop_nulls()
COMPLETE = {
    "bayes": (NaiveBayes(columns={"note": "text"}), {"labels": "label"}),
    "posterior": (NaiveBayes(columns={"note": "text"}, estimate="bayes"), {"labels": "label"}),
    "network": (BayesNet("label -> shade, x; x -> z", estimate="ml"), {}),
    "regression": (LinearGaussian(columns={"note": "ignore"}), {"y": "z"}),
}


@pytest.mark.parametrize("name", COMPLETE)
def test_forgetting_is_weighting_and_batches_may_be_streamed(name):
    model, arguments = COMPLETE[name]
    online = clone(model).set_params(memory="50kB")
    for start in 0, 300, 600:
        batch = TABLE[start : start + 300 if start < 600 else None]
        online.partial_fit(batch.lazy(), forget=0.5, **arguments)
    weights = np.repeat([0.25, 0.5, 1], [300, 300, len(TABLE) - 600])
    expected = clone(model).fit(TABLE, sample_weight=weights, **arguments)
    np.testing.assert_allclose(values_of(online), values_of(expected), 1e-8, 1e-9)
    assert fit_of(online).facts()["bic"] == pytest.approx(fit_of(expected).facts()["bic"], 1e-9)
    assert online.history_[-1] == pytest.approx(expected.history_[-1], 1e-9)
    with pytest.raises(SoftcountError, match="forget must be"):
        online.partial_fit(TABLE, forget=1, **arguments)


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (NaiveBayes(estimate="ml"), {"labels": "label"}),
        (Mixture(1, estimate="ml", columns={"label": "ignore"}), {}),
        (LinearGaussian(columns={"label": "ignore"}), {"y": "x"}),
    ],
    ids=["bayes", "mixture", "regression"],
)
@pytest.mark.parametrize("second", [1.5, 2.5])
def test_batches_that_each_hold_a_constant(model, arguments, second):
    table = TABLE.select("x", "z", "label")[:200].with_columns(dose=np.repeat([1.5, second], 100))
    online = clone(model).fit(table[:100], **arguments).partial_fit(table[100:], **arguments)
    expected = clone(model).fit(table, **arguments)
    assert fit_of(online).columns == fit_of(expected).columns
    np.testing.assert_allclose(values_of(online), values_of(expected), 1e-8, 1e-9)
    assert online.log_likelihood_ == pytest.approx(expected.log_likelihood_, 1e-9)


@pytest.mark.parametrize("model", [Mixture(), BayesNet("x -> z"), LinearGaussian()])
def test_forget_is_checked_from_the_first_batch(model):
    with pytest.raises(SoftcountError, match="forget must be"):
        model.partial_fit(TABLE, forget=7)


def _with_late_columns():
    """Two clear groups, in two batches. The first shows only `x`."""
    random = np.random.default_rng(0)
    group = random.integers(2, size=200)
    cells = {"x": random.normal(12 * group), "y": random.normal(5 * group)}
    cells |= {"n": random.poisson(1 + 6 * group), "side": np.array(["l", "r"])[group]}
    table = pl.DataFrame(cells).with_columns(group=group)
    first = table[:100].with_columns(table.select("y", "n", "side").clear(100))
    return first, table[100:]


@pytest.mark.parametrize("make", [Mixture, HMM])
@pytest.mark.parametrize("labels", [None, "group"])
def test_columns_that_were_empty_are_learned_once_they_show(make, labels):
    kinds = {"n": "count", "y": "real"} | ({} if labels else {"group": "ignore"})
    model = make(2, covariance="diag", estimate="ml", n_init=2, columns=kinds)
    first, second = _with_late_columns()
    online = clone(model).fit(first, labels=labels).partial_fit(second, labels=labels)
    lengths = {"lengths": [100, 100]} if make is HMM else {}
    expected = model.fit(pl.concat([first, second]), labels=labels, start=online, **lengths)
    assert online.columns_ == expected.columns_
    np.testing.assert_allclose(values_of(online), values_of(expected), 1e-6, 1e-9)
    assert online.log_likelihood_ == pytest.approx(expected.log_likelihood_, 1e-9)


def test_a_late_column_that_cannot_join_a_full_covariance_is_named():
    first, second = (batch.drop("group") for batch in _with_late_columns())
    model = Mixture(2, n_init=1, columns={"n": "count"}).fit(first)
    with pytest.warns(SoftcountWarning, match="Ignored 'y', as it was empty in the first batch"):
        model.partial_fit(second)
    assert (model.columns_["y"], model.columns_["side"]) == ("ignore", "category")
    alone = Mixture(2, n_init=1).fit(first.with_columns(x=None, n=first["x"] > 6))
    assert alone.partial_fit(second.with_columns(n=second["x"] > 6)).means_.shape == (2, 2)


def _batch(random, centre, n=300):
    return {"x": random.normal(centre + 4 * (random.random(n) < 0.3))}


def test_one_step_for_each_batch_is_stepwise_em():
    """s ← (1 - forget) s + the batch's soft counts, beside the same in NumPy."""

    def soft_sums(x, sums):
        means = sums[1] / sums[0]
        variances = sums[2] / sums[0] - means**2
        soft = sums[0] * np.exp(-0.5 * (x - means) ** 2 / variances) / np.sqrt(variances)
        soft /= soft.sum(axis=1, keepdims=True)
        return np.array([(soft * x**power).sum(axis=0) for power in range(3)])

    random = np.random.default_rng(0)
    model = Mixture(2, estimate="ml", covariance="diag").fit(_batch(random, 0))
    weights, means, variances = model.weights_, model.means_[:, 0], model.covariances_[:, 0]
    sums = 300 * weights * np.array([[1, 1], means, variances + means**2])
    model.set_params(max_iter=1)
    for _ in range(5):
        x = _batch(random, 0.5)["x"][:, None]
        model.partial_fit({"x": x[:, 0]}, forget=0.2)
        step = 0.8 * sums + soft_sums(x, sums)
        sums = 0.8 * sums + soft_sums(x, step)  # the counts that are kept are the newest
        # Each batch begins with a hundredth of a row more, which keeps new levels possible.
        np.testing.assert_allclose(model.means_[:, 0], step[1] / step[0], atol=2e-4)


@pytest.mark.parametrize("model", [Mixture(2, n_init=3), HMM(2, n_init=3)], ids=["mixture", "hmm"])
def test_forgetting_follows_a_drift(model):
    ends = []
    for forget in 0, 0.3:
        random, online = np.random.default_rng(1), clone(model)
        for centre in np.minimum(np.arange(35) / 10, 1):
            online.partial_fit(_batch(random, centre, 1000), forget=forget)
        ends.append(abs(online.means_[:, 0] - [1, 5]).max())
    assert ends[1] < 0.1 < ends[0]


@pytest.mark.parametrize(
    "fit",
    [
        "naive-bayes {} --target label --kind note=text",
        "regression {} --target z --kind note=ignore",
        "network {} --structure 'label -> shade'",
    ],
)
def test_update_adds_rows_or_a_model(fit, command):
    for name, rows in {"all": TABLE, "one": TABLE[:500], "two": TABLE[500:]}.items():
        rows.write_csv(f"{name}.csv")
        command(f"fit {fit.format(name + '.csv')} -o {name}.json")
    command("update one.json two.json -o merged.json")
    assert "twice" in command("update one.json one.json", 2).err
    command("update one.json two.csv --memory 20kB")
    for name in "one", "merged":
        np.testing.assert_allclose(
            values_of(load(f"{name}.json")), values_of(load("all.json")), 1e-8
        )
    assert load("one.json").get_params() == load("all.json").get_params()
    pl.DataFrame({"other": [1]}).write_csv("odd.csv")
    command("update one.json odd.csv", 2)
    assert fit_of(load("one.json")).facts()["n_rows"] == len(TABLE)


def test_a_fit_and_its_errors_outlast_other_resources_but_not_more_rows():
    tosses = {"side": ["heads", "tails"] * 20}
    model = Mixture(1).fit(tosses).bootstrap(tosses, n=5).set_params(n_jobs=1)
    assert fit_of(model).resources.n_jobs == 1
    assert fit_of(model) is fit_of(model)  # so what it caches is computed once
    assert "standard_error" in model.parameters().columns
    assert "standard_error" not in model.partial_fit(tosses).parameters().columns
