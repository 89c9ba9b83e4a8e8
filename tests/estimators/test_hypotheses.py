"""`Hypotheses`, against the textbook's table and conjugate closed forms."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

from softcount import Hypotheses, SoftcountError

LIME, PRIOR = np.array([0, 0.25, 0.5, 0.75, 1]), [0.1, 0.2, 0.4, 0.2, 0.1]
COLUMNS = {"cherry": 1 - LIME, "lime": LIME}


def test_the_candy_example(example):
    found = example("candy_bags")
    probabilities = np.array(found["next_lime"]["bayes"])[[0, 1, 2, 3, 10]]
    assert_allclose(probabilities, [0.5, 0.65, 0.73077, 0.79605, 0.97303], 0, 5e-6)
    assert_allclose(found["bags"].path_[3], [0, 0.01316, 0.21053, 0.35526, 0.42105], 0, 5e-6)
    assert found["map_bags"][1:4] == ["50% lime", "75% lime", "100% lime"]
    assert found["next_lime"]["map"][3] == 1
    assert found["map_bags"] == found["shortest"]
    assert found["ml_bags"] == found["flat_map_bags"]
    assert found["simplest"] == ["small", "even", "a power of two"]


@pytest.mark.parametrize(
    ("likelihoods", "outcomes"),
    [
        (np.column_stack([1 - LIME, LIME]), [0, 1]),
        ([stats.bernoulli(share) for share in LIME], [0, 1]),
        (pd.DataFrame(COLUMNS), ["cherry", "lime"]),
        (pl.DataFrame(COLUMNS), ["cherry", "lime"]),
    ],
)
def test_every_form_and_order_of_updates_agrees(likelihoods, outcomes):
    cherry, lime = outcomes
    model = Hypotheses(likelihoods, PRIOR).update([lime, None, cherry]).update(lime)
    joint = PRIOR * LIME**2 * (1 - LIME)
    assert_allclose(model.posterior_, joint / joint.sum())
    assert_allclose(2**-model.description_length_, joint)
    assert model.log_evidence_ == pytest.approx(np.log(joint.sum()))
    assert_allclose(model.path_[1], model.path_[2])
    assert_allclose(model.predict_proba(outcomes, estimate="ml"), [0.25, 0.75])
    weighted = clone(model).fit(pl.Series([cherry, lime, cherry]), sample_weight=[1, 2, 0])
    assert_allclose(pickle.loads(pickle.dumps(weighted)).posterior_, model.posterior_)


def test_long_runs_stay_in_logs():
    values, means = np.random.default_rng(0).normal(0.5, 1, 50_000), np.array([0, 0.5, 0.501])
    model = Hypotheses([stats.norm(mean) for mean in means]).update(values)
    logs = -len(values) * (values.mean() - means) ** 2 / 2
    assert_allclose(model.posterior_, special.softmax(logs), 1e-7)
    assert model.predict_proba(1.0)[0] == pytest.approx(model.posterior_ @ stats.norm.pdf(1, means))
    assert model.update([-1e4] * 3).map_ == 0  # back from a probability that underflowed


def test_vectors():
    model = Hypotheses([stats.multivariate_normal([0, 0]), stats.multivariate_normal([1, 1])])
    assert_allclose(model.update([[1, 1]]).posterior_, special.softmax([-1, 0]))


def test_data_that_rules_out_everything_changes_nothing():
    model = Hypotheses({"sweet": {"cherry": 1}, "sour": {"lime": 1}})
    with pytest.raises(SoftcountError, match=r"observation 2 .*'cherry'"):
        model.update(["lime", "cherry"])
    with pytest.raises(SoftcountError, match="Did you mean 'lime'"):
        model.update("lme")
    assert_allclose(model.path_, [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("likelihoods", "prior", "told"),
    [
        ([], None, "one or more"),
        ([[0.5, 0.6]], None, "sum to 1"),
        ([[1], [1]], [1], "2 numbers"),
        ([[1], [1]], [2, -1], "not negative"),
        ({"a": [1]}, {"b": 1}, "'a', 'b'"),
        ([stats.norm(), stats.poisson(1)], None, "all discrete"),
    ],
)
def test_bad_input(likelihoods, prior, told):
    with pytest.raises(SoftcountError, match=told):
        Hypotheses(likelihoods, prior)
