"""impute, query, sample, explain and from_parameters, against the oracle and sums done by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, assert_same
from scipy import stats

from softcount import Mixture, NaiveBayes, SoftcountError, SoftcountWarning

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")

MODEL = Mixture.from_parameters(
    weights=[0.7, 0.3],
    means={"a": [0, 2], "b": [1, -1], "c": [5, 7]},
    covariances=[[[2, 1, 0.5], [1, 2, -1], [0.5, -1, 3]], np.diag([1, 4, 0.25])],
    probabilities={"colour": {"red": [0.8, 0.1], "blue": [0.2, 0.9]}},
    rates={"visits": [2, 9]},
)
ROW = {"a": 1.5, "b": None, "c": None, "colour": None, "visits": None}
ONE = pl.DataFrame([ROW])
SPAM = NaiveBayes.from_parameters(
    weights={"ham": 0.8, "spam": 0.2},
    words={"text": {"ham": {"hi": 0.9, "win": 0.1}, "spam": {"hi": 0.4, "win": 0.6}}},
    probabilities={"known": {"ham": {"yes": 0.75, "no": 0.25}, "spam": {"yes": 0.5, "no": 0.5}}},
)


def given_row():
    """Given ROW: the posterior, and the mean and covariance of (a, b, c)."""
    oracle = Oracle(MODEL)
    posterior = oracle.posterior(ONE)[0]
    means, matrices = map(np.array, zip(*(oracle.conditional(ROW, s) for s in (0, 1)), strict=True))
    apart = means - posterior @ means
    spread = np.tensordot(posterior, matrices, 1) + apart.T * posterior @ apart
    return posterior, posterior @ means, spread


def test_best_values_are_the_conditional_mean_and_mode():
    posterior, mean, _ = given_row()
    filled = MODEL.impute(ONE).row(0, named=True)
    assert_allclose([filled[name] for name in "abc"], mean, 1e-12)
    assert filled["colour"] == ("red" if posterior @ [0.8, 0.1] > 0.5 else "blue")
    assert filled["visits"] == round(posterior @ [2, 9])


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_best_values_under_every_pattern_of_gaps(penguins, covariance):
    model = Mixture(covariance=covariance, n_init=1).fit(penguins)
    oracle, random = Oracle(model), np.random.default_rng(0)
    table = pl.DataFrame(
        column.scatter(np.flatnonzero(random.random(len(column)) < 0.5), None)
        for column in penguins[::6]
    )
    expected = [
        posterior @ [oracle.conditional(row, state)[0] for state in oracle.states]
        for row, posterior in zip(table.to_dicts(), oracle.posterior(table), strict=True)
    ]
    assert_allclose(model.impute(table)[oracle.reals].to_numpy(), expected, 1e-10)


def test_draws_follow_the_joint_conditional_distribution():
    posterior, mean, spread = given_row()
    drawn = MODEL.impute(ONE[[0] * 40_000], draw=True)
    assert (drawn["a"] == 1.5).all()
    assert_allclose(drawn["a", "b", "c"].mean().row(0), mean, atol=0.04)
    assert_allclose(np.cov(drawn["a", "b", "c"].to_numpy().T), spread, atol=0.12)
    # Columns share the row's drawn state: red rows have the visits of the first state.
    red = posterior * [0.8, 0.1]
    assert (drawn["colour"] == "red").mean() == pytest.approx(red.sum(), abs=0.01)
    visits = drawn.filter(colour="red")["visits"].mean()
    assert visits == pytest.approx(red @ [2, 9] / red.sum(), abs=0.08)


def test_draws_follow_their_seed():
    for draw in (
        MODEL.sample,
        lambda random_state: MODEL.impute(ONE, True, random_state=random_state),
    ):
        assert draw(random_state=1).equals(draw(random_state=1))
        assert not draw(random_state=1).equals(draw(random_state=2))


CELLS = {"a": [1.5, None], "b": [None, 2], "c": [5.5, 6.5], "colour": ["red", None]}
CELLS |= {"visits": [None, 3], "note": ["kept", None]}


@pytest.mark.parametrize("draw", [False, True])
def test_impute_keeps_pandas_types_and_index(draw):
    types = {"a": "float32", "b": "Int64", "colour": "category", "visits": "Int16"}
    table = pd.DataFrame(CELLS, index=["p", "q"]).astype(types)
    before, filled = table.copy(), MODEL.impute(table, draw)
    pd.testing.assert_frame_equal(table, before)
    assert filled[list(types)].dtypes.map(str).to_dict() == types | {"b": "Float64"}
    assert filled.index.tolist() == ["p", "q"]
    assert filled.isna().sum().to_dict() == dict.fromkeys(CELLS, 0) | {"note": 1}
    expected = MODEL.impute(CELLS, draw)
    assert filled["colour"].tolist() == expected["colour"].to_list()
    assert_allclose(filled[["a", "b", "visits"]].astype(float), expected["a", "b", "visits"], 1e-6)


@pytest.mark.parametrize("draw", [False, True])
def test_impute_keeps_polars_and_arrow_types(draw):
    types = {"a": pl.Float32, "colour": pl.Enum(["red", "blue"]), "visits": pl.UInt8}
    table = pl.DataFrame(CELLS, schema_overrides=types)
    assert MODEL.impute(table, draw).schema == {**table.schema, "b": pl.Float64}
    arrow = MODEL.impute(pa.table(CELLS), draw)
    assert arrow.to_pydict() == MODEL.impute(CELLS, draw).to_dict(as_series=False)
    assert (arrow["b"].type, arrow["visits"].type) == (pa.float64(), pa.int64())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_impute_keeps_an_array_type(dtype):
    model = Mixture.from_parameters(weights=[1], means=[[0, 1]], covariances=[[[4, 2], [2, 3]]])
    values = np.array([[2, np.nan]], dtype)
    assert_allclose(model.impute(values), np.array([[2, 2]], dtype), strict=True)
    assert np.isnan(values[0, 1])


def test_impute_uses_and_fills_labels_and_leaves_text():
    table = {"text": ["win win", None], "known": ["no", None], "class": [None, "ham"]}
    assert SPAM.impute(table).rows() == [("win win", "no", "spam"), (None, "yes", "ham")]
    assert set(SPAM.impute(table, draw=True)["text"][1].split()) <= {"hi", "win"}


def test_an_unseen_level_counts_as_missing_with_one_notice():
    table = pl.DataFrame([ROW | {"colour": colour} for colour in ("pink", "grey", "pink", None)])
    with pytest.warns(SoftcountWarning, match="'grey', 'pink' in 'colour'") as notices:
        probabilities = MODEL.predict_proba(table)
    assert [notice.filename for notice in notices] == [__file__]
    assert_allclose(probabilities, [given_row()[0]] * 4)
    with pytest.warns(SoftcountWarning):
        assert MODEL.impute(table)["colour"][:3].to_list() == ["pink", "grey", "pink"]


def test_query():
    posterior, mean, spread = given_row()
    assert MODEL.query("group", ROW)[1] == pytest.approx(posterior[1])
    assert MODEL.query("colour", pd.Series(ROW))["red"] == pytest.approx(posterior @ [0.8, 0.1])
    assert MODEL.query("visits", ROW)[3] == pytest.approx(posterior @ stats.poisson.pmf(3, [2, 9]))
    answer = MODEL.query("b", ROW)
    assert (answer.mean, answer.std**2) == pytest.approx((mean[1], spread[1, 1]))
    parts = stats.norm([1.75, -1], np.sqrt([1.5, 4]))
    assert [posterior @ parts.cdf(end) for end in answer.interval(0.9)] == pytest.approx(
        [0.05, 0.95]
    )
    assert MODEL.query("visits", {"group": 1}).interval() == stats.poisson.interval(0.95, 9)
    assert SPAM.query("class", {"text": "WIN!"})["spam"] == pytest.approx(0.12 / (0.12 + 0.08))


@pytest.mark.parametrize(
    ("target", "given", "told"),
    [
        ("color", {}, "Did you mean 'colour'"),
        ("a", {"colour": "reed"}, "no level of 'colour' called 'reed'. Did you mean 'red'"),
        ("a", {"a": 1}, "both asked for and given"),
        ("a", {"b": "tall"}, "'b' should hold numbers, but the query has 'tall'"),
        ("a", {"b": [1, 2]}, "one value"),
        ("a", {"group": 2}, "no group called 2"),
    ],
)
def test_bad_queries(target, given, told):
    with pytest.raises(SoftcountError, match=told):
        MODEL.query(target, given)


def test_samples_follow_the_model():
    table, oracle = MODEL.sample(60_000, state_column="state"), Oracle(MODEL)
    for state, share, red, rate in (0, 0.7, 0.8, 2), (1, 0.3, 0.1, 9):
        members = table.filter(state=state)
        mean, matrix = oracle.gaussian(state)
        assert len(members) / len(table) == pytest.approx(share, abs=0.01)
        assert_allclose(members["a", "b", "c"].mean().row(0), mean, atol=0.06)
        assert_allclose(np.cov(members["a", "b", "c"].to_numpy().T), matrix, atol=0.15)
        assert (members["colour"] == "red").mean() == pytest.approx(red, abs=0.01)
        assert members["visits"].mean() == pytest.approx(rate, abs=0.1)
    words = SPAM.sample(5000).filter(pl.col("class") == "spam")["text"].str.join(" ").item().split()
    assert words.count("win") / len(words) == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_come_back_in_the_library_fitted_on(penguins, library):
    table = library(penguins.to_dict(as_series=False))
    model = NaiveBayes().fit(table, "species")
    for result in model.sample(3), model.parameters(), model.explain(table, 0):
        assert type(result) is type(table)
    expected = NaiveBayes().fit(penguins, "species")
    assert_array_equal(model.predict_proba(table), expected.predict_proba(penguins))


def test_explain():
    table = SPAM.explain({"text": "win hi win unheard", "known": "yes"})
    assert table["state"].to_list() == ["spam"] * 4 + ["ham"] * 4
    spam = table.filter(state="spam")
    assert spam["value"].to_list() == ["win", None, "hi", "yes"]
    assert_allclose(np.exp(spam["log_probability"]), [0.36, 0.2, 0.4, 0.5])
    assert_allclose(np.exp(spam["evidence"]), [36, 1 / 4, 4 / 9, 2 / 3])


def test_explain_adds_up_to_the_prediction(penguins):
    model = NaiveBayes().fit(penguins, "species")
    sums = model.explain(penguins, 8).group_by("state").agg(pl.sum("log_probability")).sort("state")
    assert_allclose(sums["log_probability"], Oracle(model).log_joints(penguins[8])[0])
    with pytest.raises(SoftcountError, match="one row"):
        model.explain(penguins)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_the_table_of_parameters_rebuilds_the_model(penguins, covariance, tmp_path):
    model = Mixture(covariance=covariance, n_init=1).fit(penguins)
    model.parameters().write_csv(tmp_path / "parameters.csv")
    for table in model.parameters(), tmp_path / "parameters.csv":
        again = Mixture.from_parameters(table)
        assert_same(again, model, 1e-14)
        assert (again.covariance, again.n_parameters_) == (covariance, model.n_parameters_)


def test_pandas_parameters_are_matched_by_label():
    model = NaiveBayes.from_parameters(
        weights=pd.Series({"p": 0.9, "q": 0.1}),
        means=pd.DataFrame({"size": {"q": 5.0, "p": 1.0}}),
        variances={"size": pd.Series({"q": 4.0, "p": 9.0})},
    )
    answer = model.query("size", {"class": "q"})
    assert (answer.mean, answer.std) == (5, 2)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"weights": [0.5, 0.6], "rates": [1, 2]}, "sum to 1"),
        ({"weights": [1], "rates": [1, 2]}, "one value for each"),
        ({"weights": [1], "rates": [-1]}, "not be negative"),
        ({"weights": [1], "means": [0]}, "needs a finite value"),
        ({"weights": [1], "means": [[0, 0]], "covariances": [[[1, 2], [2, 1]]]}, "definite"),
        ({"weights": [1], "probabilities": {"a": {"u": [0.5], "v": [0.4]}}}, "sum to 1"),
        ({"weights": [1], "mean": [0]}, "does not take 'mean'"),
        ({"rates": [1]}, "weights"),
    ],
)
def test_bad_parameters(given, told):
    with pytest.raises(SoftcountError, match=told):
        Mixture.from_parameters(**given)
