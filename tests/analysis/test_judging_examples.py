"""The worked examples of classifiers, curves and the Gaussian mixture."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")


@pytest.fixture(autouse=True)
def no_arguments(monkeypatch):
    monkeypatch.setattr("sys.argv", ["example"])


def test_spam(example):
    found = example("spam")
    assert sorted(found["model"].columns_.values()) == ["category", "category", "text"]
    assert found["result"].accuracy > 0.85
    assert set(found["evidence"]["column"]) == {"text", "capitals", "known_sender", None}
    assert expit(found["evidence"]["evidence"].sum()) == pytest.approx(found["chance"])
    assert found["chance"] > 0.99


def test_digits(example):
    found = example("digits")
    assert found["ruled_out"]["maximum likelihood"] > found["ruled_out"]["smoothing"] == 0
    assert found["errors"]["pixels and shapes"] < found["errors"]["pixels"]
    assert found["best"].smoothing < 100
    assert found["result"].accuracy > 0.85
    ring = np.ones((3, 3), bool) ^ np.pad([[True]], 1)
    assert found["shape_of"](ring) == {"components": 1, "loops": 1, "aspect": "wide"}
    assert Path("digits.png").exists()


def test_restaurant(example):
    found = example("restaurant")
    bayes, tree = (curve.table_["validation"] for curve in found["curves"].values())
    assert bayes[0] > 0.2 > bayes[-2] > bayes[-1] - 0.01 > tree[-1] + 0.02
    assert found["n_parameters"] == 2 * 6 + 1
    assert found["accuracy"]["boosted"] > found["accuracy"]["alone"] + 0.005


def test_gaussian_mixture(example):
    found = example("gaussian_mixture")
    model = found["model"]
    assert (np.diff(model.history_) > 0).all()
    assert 0 < model.log_likelihood_ - found["true_log_likelihood"] < model.n_parameters_
    assert found["network"].log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-5)
    assert found["network"].n_parameters_ == model.n_parameters_
