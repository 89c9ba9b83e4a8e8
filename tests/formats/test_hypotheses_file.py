"""Hypotheses in a model file."""

import datetime
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from softcount import Hypotheses, SoftcountError, load

FILE = Path(__file__).parent / "model_files" / "v1-hypotheses.json"
BAGS = [{"cherry": 1.0, "lime": 0.0}, {"cherry": 0.5, "lime": 0.5}, {"cherry": 0.1, "lime": 0.9}]
DAY = datetime.date(2024, 1, 31)
POINTS = [[0.2, 0.8], [0.6, 0.4]]

CASES = {
    "dicts": (BAGS, ["lime", None, "cherry"]),
    "named": ({("a", 1): BAGS[1], DAY: BAGS[2]}, ["lime"]),
    "array": (np.array(POINTS), [0, 1, 1]),
    "fractions": ([[Fraction(1, 3), Fraction(2, 3)], [0.5, 0.5]], [1]),
    "pandas": (pd.DataFrame(BAGS, index=list("abc")), ["cherry"]),
    "polars": (pl.DataFrame(BAGS), ["lime"]),
    "continuous": ([stats.norm(0, scale=2), stats.gamma(2, 0.1, 3), stats.cauchy()], [0.5, 2]),
    "unbounded": ([stats.truncnorm(0, np.inf), stats.truncnorm(-np.inf, 3)], [0.5, 2]),
    "singular": ([stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True)], [[1, 1]]),
    "discrete": ({"few": stats.poisson(mu=1), "many": stats.binom(5, 0.5, 1)}, [0, 3]),
    "vectors": ([stats.multivariate_normal([0, 1]), stats.multivariate_t([0, 1], df=3)], POINTS),
    "simplex": ([stats.dirichlet([1, 2]), stats.dirichlet([3, 1])], [0.2]),
    "counts": ([stats.multinomial(3, point) for point in POINTS], [[1, 2], [0, 3]]),
    "newer": ([stats.Normal(), stats.Normal(mu=1, sigma=2), stats.Uniform(a=0, b=3)], [0.5]),
}


@pytest.mark.parametrize("name", CASES)
def test_loaded_hypotheses_go_on_as_the_saved_ones_do(name, tmp_path):
    likelihoods, observations = CASES[name]
    model = Hypotheses(likelihoods).update(observations)
    model.save(tmp_path / "model.json")
    again = load(tmp_path / "model.json")
    assert again.hypotheses_ == model.hypotheses_
    assert_array_equal(again.update(observations).path_, model.update(observations).path_)


def test_the_version_1_file_has_the_posterior_of_bayes_rule():
    rates, prior = np.array([0.5, 2.0]), np.array([0.3, 0.7])
    joint = np.append(prior * np.exp(-2 * rates) * rates**4, 0)  # after the counts 1 and 3
    assert_allclose(load(FILE).posterior_, joint / joint.sum())


class Flat:
    def logpdf(self, values):
        return np.zeros(len(values))


class Renamed(stats.rv_continuous):
    def _pdf(self, values):
        return np.ones_like(values)


@pytest.mark.parametrize(
    "likelihoods",
    [[Flat()], [Renamed(a=0, b=1, name="norm")()], {frozenset("a"): [1.0], object(): [1.0]}],
    ids=["unknown", "impostor", "names"],
)
def test_what_a_file_cannot_hold_is_not_saved(likelihoods, tmp_path):
    with pytest.raises(SoftcountError, match="use pickle"):
        Hypotheses(likelihoods).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"poisson"', '"describe"', "distribution 'describe' is unknown"),
        ('"log_likelihoods": [', '"log_likelihoods": [[0.0], ', "a number for each hypothesis"),
        ('"log_likelihoods": [', '"log_likelihoods": [[null, null, null], ', "ruled out"),
    ],
)
def test_a_changed_file_is_refused(old, new, told, tmp_path):
    text = json.dumps(json.loads(FILE.read_bytes()))
    (tmp_path / "model.json").write_text(text.replace(old, new))
    with pytest.raises(SoftcountError, match=f"is damaged.*{told}"):
        load(tmp_path / "model.json")
