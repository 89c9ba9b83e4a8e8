"""The `kernel` column kind in naive Bayes, mixtures and HMMs."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softcount import HMM, BayesNet, KernelDensity, Mixture, NaiveBayes, SoftcountError, load
from softcount.tables.knots import MOST_KNOTS


def humps(rows=300, seed=0):
    """Two classes with the same mean and variance in x."""
    random = np.random.default_rng(seed)
    label = random.integers(2, size=rows)
    split = random.choice([-1, 1], rows) + 0.1 * random.normal(size=rows)
    x, z = np.where(label, split, random.normal(size=rows)), random.poisson(3 + label) / 2
    x[random.random(rows) < 0.1] = np.nan
    return pl.DataFrame({"x": x, "z": z, "label": np.array(["flat", "split"])[label]})


def bayes(**settings):
    return NaiveBayes(columns={"x": "kernel", "z": "kernel"}, **settings)


def test_adult(reference):
    train, test = (reference(f"adult_{part}").drop_nulls() for part in ("train", "test"))
    kinds = {name: "kernel" for name, dtype in train.schema.items() if dtype.is_numeric()}
    model = NaiveBayes(columns=kinds).fit(train, train.columns[-1])
    assert (len(train), len(test), len(kinds)) == (30_162, 15_060, 6)
    assert 1 - model.score(test) <= 0.15


def test_each_class_is_a_kernel_density():
    rows, asked = humps().drop("z"), pl.DataFrame({"x": [-1.0, 0.2, 300.0, None]})
    model = NaiveBayes(columns="kernel", estimate="ml").fit(rows, "label")
    for label in model.classes_:
        members = rows.filter(label=label).drop("label")
        expected = KernelDensity("sheather-jones").fit(members).score_samples(asked)
        assert_allclose(
            model.score_samples(asked, [label] * 4), expected + np.log(len(members) / 300)
        )


def test_weights_batches_and_units():
    rows, weights = humps(), np.arange(300) % 4
    copies = rows[np.arange(300).repeat(weights)]
    whole, pieces = bayes().fit(copies, "label"), bayes()
    for piece in copies.sort("label").iter_slices(100):
        pieces.partial_fit(piece, "label")
    for other in pieces, bayes().fit(rows, "label", sample_weight=weights):
        assert_allclose(other.score_samples(rows), whole.score_samples(rows), 1e-9)
        assert other.log_likelihood_ == pytest.approx(whole.log_likelihood_)
    moved = pl.col("x") * 1e-8, pl.col("z") * 20 + 1e6
    other = bayes().fit(copies.with_columns(*moved), "label")
    assert_allclose(other.predict_proba(rows.with_columns(*moved)), whole.predict_proba(rows), 1e-6)


def test_very_many_values_are_binned_finely():
    rows, asked = humps(12_000).drop("z"), pl.DataFrame({"x": np.linspace(-2.5, 2.5, 41)})
    whole = NaiveBayes(columns="kernel", estimate="ml").fit(rows, "label")
    pieces = NaiveBayes(columns="kernel", estimate="ml")
    for piece in rows.iter_slices(1000):
        pieces.partial_fit(piece, "label")
    flat = rows.filter(label="flat").drop("label")
    exact = KernelDensity("sheather-jones").fit(flat).score_samples(asked)
    for model in whole, pieces:
        assert len(model._fitted.columns[0].levels) < 1.25 * MOST_KNOTS
        found = model.score_samples(asked, ["flat"] * 41) - np.log(len(flat) / len(rows))
        assert_allclose(found, exact, atol=2e-3)


def test_files_and_parameter_tables(tmp_path):
    rows, path = humps(), tmp_path / "model.json"
    model = bayes().fit(rows, "label")
    model.save(path)
    assert_array_equal(load(path).score_samples(rows), model.score_samples(rows))
    assert load(path).partial_fit(rows, "label").summary().startswith("Read 600 rows")
    written = NaiveBayes.from_parameters(model.parameters())
    assert_allclose(written.score_samples(rows), model.score_samples(rows))
    assert "bandwidth" in model.summary()
    document = json.loads(path.read_text())
    document["columns"][0]["levels"].reverse()
    path.write_text(json.dumps(document))
    with pytest.raises(SoftcountError, match="ascending numbers"):
        load(path)


def test_explain_impute_query_and_sample():
    rows = humps(1000)
    model, row = bayes().fit(rows, "label"), {"x": [0.05], "z": [2.0]}
    told = model.explain(row).filter(state="split")
    assert told["log_probability"].sum() == pytest.approx(model.score_samples(row, ["split"])[0])
    assert (told["column"][0], told["value"][0]) == ("x", "0.05")
    answer = model.query("z", {"label": "split"})
    assert answer.mean == pytest.approx(rows.filter(label="split")["z"].mean(), abs=0.01)
    gap = pl.DataFrame({"x": [None], "z": [None], "label": "split"})
    assert model.impute(gap)["z"][0] == pytest.approx(answer.mean)
    drawn = model.sample(2000).filter(label="split")["x"].abs()
    assert drawn.is_between(0.6, 1.4).mean() > 0.97


def test_missing_labels():
    rows = humps(600)
    labels = [label if at % 3 == 0 else None for at, label in enumerate(rows["label"])]
    model = bayes().fit(rows.drop("label"), labels)
    assert model.converged_
    assert (np.diff(model.history_) >= 0).all()
    assert model.history_[-1] > model.history_[0]
    assert model.score(rows, "label") > 0.75 > NaiveBayes().fit(rows, "label").score(rows)


def test_mixtures_and_chains_find_skewed_states():
    random, states = np.random.default_rng(0), np.arange(240) // 40 % 3 == 0
    values = random.exponential(size=(240, 3)) + 3 * states[:, None]
    chain = HMM(2, columns="kernel", n_init=1).fit(values)
    for model in Mixture(2, columns="kernel", n_init=1).fit(values), chain:
        assert (model.predict(values) == states).mean() > 0.97
    ahead = chain.forecast(values, 2)
    assert ((ahead["x0_low"] < ahead["x0"]) & (ahead["x0"] < ahead["x0_high"])).all()


def test_refusals():
    with pytest.raises(SoftcountError, match="'x' has inf in row 2"):
        NaiveBayes(columns="kernel").fit({"x": [1.0, np.inf]}, [0, 1])
    with pytest.raises(SoftcountError, match="no kernel nodes"):
        BayesNet("label -> x", columns={"x": "kernel"}).fit(humps().drop("z"))
