"""`evaluate`, on every task and on foreign estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softcount import (
    HMM,
    LinearGaussian,
    Mixture,
    NaiveBayes,
    NeighborDensity,
    SoftcountError,
    SoftcountWarning,
    evaluate,
)


def test_a_classifier_with_gaps_in_its_labels(penguins):
    model, test = NaiveBayes().fit(penguins[::2], "sex"), penguins[1::2]
    with pytest.warns(SoftcountWarning, match="without a true value"):
        found = pickle.loads(pickle.dumps(evaluate(model, test)))
    known = test.drop_nulls("sex")
    male, probability = (known["sex"] == "male").to_numpy(), model.predict_proba(known)[:, 1]
    assert found.n_rows == len(known)
    assert (
        found.accuracy == found["accuracy"] == pytest.approx(((probability > 0.5) == male).mean())
    )
    assert found.log_loss == pytest.approx(
        -np.log(np.where(male, probability, 1 - probability)).mean()
    )
    assert found.confusion.row(0) == ("female", *np.bincount(probability[~male] > 0.5))
    expected = calibration_curve(male, probability, n_bins=10)
    assert_allclose(found.calibration["observed", "predicted"].to_numpy().T, expected)


def test_weights_are_copies_and_a_new_class_is_an_error(penguins):
    model = NaiveBayes().fit(penguins.remove(species="Gentoo"), "species")
    counts = np.arange(len(penguins)) % 3
    frame = pd.DataFrame(penguins.to_dict(as_series=False)).assign(n=counts)
    with pytest.warns(SoftcountWarning, match="never met the class 'Gentoo'"):
        weighted = evaluate(model, frame, sample_weight="n")
    with pytest.warns(SoftcountWarning):
        copies = evaluate(model, penguins[np.arange(len(penguins)).repeat(counts)])
    assert weighted.metrics == pytest.approx(copies.metrics)
    assert weighted.confusion["actual"].tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    assert 0.55 < weighted.accuracy < 1 - 124 / 344 + 0.01


def test_a_regression_and_its_intervals():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    y = X @ [1, 2] + 3 * random.normal(size=6000)
    model = BayesianRidge().fit(X[:2000], y[:2000])
    found = evaluate(model, X[2000:], y[2000:], interval=0.8)
    assert found.coverage == pytest.approx(0.8, abs=0.02)
    assert found.rmse == pytest.approx(np.sqrt(np.mean((model.predict(X) - y)[2000:] ** 2)))
    assert found.r2 == pytest.approx(model.score(X[2000:], y[2000:]))
    with pytest.raises(SoftcountError, match="Give the true values"):
        evaluate(model, X)
    with pytest.raises(SoftcountError, match="6,000 rows, but y has 5"):
        evaluate(model, X, y[:5])


def test_models_within_pipelines_and_searches():
    random = np.random.default_rng(0)
    X = random.normal(5, 3, size=(40, 2))
    y = X @ [1, 2] + random.normal(size=40)
    expected = evaluate(LinearGaussian().fit(X, y), X, y).metrics
    for steps in [StandardScaler(), LinearGaussian()], [make_pipeline(LinearGaussian())]:
        assert evaluate(make_pipeline(*steps).fit(X, y), X, y).metrics == pytest.approx(expected)
    search = GridSearchCV(LinearGaussian(), {"degree": [1]}, cv=2).fit(X, y)
    assert evaluate(search, X, y).rmse == pytest.approx(expected["rmse"])
    with pytest.warns(SoftcountWarning, match="does not integrate to 1"):
        evaluate(make_pipeline(StandardScaler(), NeighborDensity(4)).fit(X), X)


def test_likelihoods(penguins):
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=30), "s": np.arange(30) % 3})
    model, weights = HMM(sequence="s", n_init=1).fit(table), {0: 2, 1: 0, 2: 1}
    found = evaluate(model, table, sample_weight=weights)
    assert found.log_loss == pytest.approx(-model.score(table, sample_weight=weights))
    model = Mixture(1).fit(penguins[::2])
    total = model.score_samples(penguins[1::2]).sum()
    assert evaluate(model, penguins[1::2]).log_likelihood == pytest.approx(total)


def test_names_cannot_steer_a_terminal():
    table = pl.DataFrame(
        {"x": [0.0, 0.5, 5.0, 5.5], "y": ["\x1b[2J", "\x1b[2J", "actual", "actual"]}
    )
    found = evaluate(NaiveBayes().fit(table, "y"), table)
    assert "\x1b" not in repr(found)
    assert found.confusion.columns == ["actual", "\x1b[2J", "actual_"]
    table = table.with_columns(y=pl.Series(["5\xa0€", "5\xa0€", "a\nb", "a\nb"]))
    header = repr(evaluate(NaiveBayes().fit(table, "y"), table)).split("class:\n")[1].split("\n")[0]
    assert header == "actual  5\xa0€  a\\nb"
