"""What `Fit` writes once, on a model of a few lines that gives only the four steps."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy import stats

from softcount import HMM, Mixture, NaiveBayes, SoftcountError, SoftcountWarning
from softcount.families.distribution import Distribution, mixture_of
from softcount.models.fit import Completion, Fit, fit_of
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows, blank
from softcount.tables.kinds import LABELS, NUMBERS
from softcount.tables.resources import Resources

HEIGHT, COIN = Column("height", NUMBERS), Column("coin", LABELS, ("heads", "tails"))
STREAMED = Resources(memory="10kB")


@dataclass(frozen=True, eq=False)
class IndependentFit(Fit):
    """A height that is normal about 5, and a coin that shows tails three times in four."""

    n_parameters = 2
    groups = ((HEIGHT,), (COIN,))

    def row_scores(self, encoded):
        heights, codes = (values[:, 0] for values in encoded.rows.values)
        return np.nan_to_num(stats.norm.logpdf(heights, 5)) + np.log([1, 0.25, 0.75])[codes]

    def filled(self, rows, random):
        heights, codes = rows.values
        new_heights = random.normal(5, size=heights.shape) if random else 5
        new_codes = 1 + (random.random(codes.shape) < 0.75) if random else 2
        heights = np.where(np.isnan(heights), new_heights, heights)
        return Rows((heights, np.where(codes == 0, new_codes, codes)), rows.weights)

    def complete(self, encoded, wanted, random):
        positions = np.flatnonzero(np.any(list(wanted.values()), axis=0))
        return Completion(positions, self.filled(encoded.rows[positions], random))

    def conditional(self, target, findings):
        self.evidence(findings)
        if target == "coin":
            return Distribution(target, {"heads": 0.25, "tails": 0.75})
        return mixture_of(target, np.ones(1), stats.norm([5.0]))

    def draw(self, n, given, random):
        empty = Rows(tuple(blank(group, n) for group in self.groups), np.ones(n))
        return self.filled(empty, random)


FIT = IndependentFit(None, (HEIGHT, COIN), named=True, library="polars")
TABLE = pl.DataFrame(
    {
        "coin": ["heads", None, "tails", None],
        "note": ["a", None, "c", "d"],
        "height": [4.0, 6.0, None, None],
    }
)
SCORES = np.array([stats.norm.logpdf(1) + np.log(0.25), stats.norm.logpdf(1), np.log(0.75), 0])


def test_columns_are_found_by_name_and_scored():
    np.testing.assert_allclose(FIT.score_samples(TABLE), SCORES)


def test_a_row_that_is_all_missing_counts_in_the_mean_but_not_in_bic():
    weights = np.array([1, 2, 3, 4])
    likelihood = FIT.likelihood(TABLE, sample_weight=weights)
    assert likelihood.mean == pytest.approx(weights @ SCORES / 10)
    assert likelihood.bic(2) == pytest.approx(2 * np.log(6) - 2 * weights @ SCORES)
    with pytest.raises(SoftcountError, match="No row shows anything to score"):
        FIT.likelihood(TABLE[3:])


def test_impute_fills_the_models_gaps_and_nothing_else():
    assert FIT.impute(TABLE).to_dict(as_series=False) == {
        "coin": ["heads", "tails", "tails", "tails"],
        "note": ["a", None, "c", "d"],
        "height": [4.0, 6.0, 5.0, 5.0],
    }


def test_an_unknown_level_is_kept_by_impute_and_refused_by_query():
    with pytest.warns(SoftcountWarning, match="'edge' in 'coin'"):
        filled = FIT.impute({"coin": ["edge", None], "height": [None, 1.0]})
    assert filled.rows() == [("edge", 5.0), ("tails", 1.0)]
    with pytest.raises(SoftcountError, match="no level of 'coin' called 'edge'"):
        FIT.query("height", {"coin": "edge"})


def test_query_checks_its_question():
    assert FIT.query("coin", {"height": 3})["tails"] == 0.75
    assert FIT.query("height", {"height": None}).mean == 5
    with pytest.raises(SoftcountError, match="both asked for and given"):
        FIT.query("coin", {"coin": "heads"})
    with pytest.raises(SoftcountError, match="Did you mean 'height'"):
        FIT.query("hieght")


def test_sample_decodes_the_draws():
    drawn = FIT.sample(4000, np.random.default_rng(0))
    assert drawn.columns == ["height", "coin"]
    assert drawn["height"].mean() == pytest.approx(5, abs=0.06)
    assert (drawn["coin"] == "tails").mean() == pytest.approx(0.75, abs=0.03)


def test_a_streamed_table_gets_the_same_answers_and_fresh_draws_in_each_part():
    lazy = pl.concat([TABLE] * 1000, rechunk=True).lazy()
    np.testing.assert_allclose(FIT.using(STREAMED).score_samples(lazy), np.tile(SCORES, 1000))
    totals = FIT.using(STREAMED).likelihood(lazy)
    assert totals == pytest.approx((1000 * SCORES.sum(), 3000, 4000))
    filled = FIT.using(STREAMED).impute(lazy, random=np.random.default_rng(0))
    assert filled["height"].n_unique() == 2 + 2000


@pytest.mark.parametrize("estimator", [Mixture(1), NaiveBayes(), HMM(1)], ids=repr)
def test_fit_of_needs_a_fitted_estimator_and_tells_a_classifier(estimator):
    with pytest.raises(SoftcountError, match="not fitted yet"):
        fit_of(estimator)
    fit = fit_of(estimator.fit({"height": [1.5, 2.5, 4.5, 6.0]}, [0, 0, 1, 1]))
    assert fit.model_name == type(estimator).__name__
    assert (fit.task == "classification") == isinstance(estimator, NaiveBayes)
