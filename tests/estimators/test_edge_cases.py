"""Awkward data give the right answer or a clear error, in both models and under both estimates."""

import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle
from scipy import sparse
from scipy.special import logsumexp

from softcount import Mixture, NaiveBayes, SoftcountError, SoftcountWarning, load

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")

GROUP = (np.arange(100) >= 60).astype(int)  # the larger group comes first, as components do
NOISE = np.random.default_rng(0).normal(size=(100, 2))
POINTS = NOISE + 20 * GROUP[:, None]


@pytest.fixture(params=["ml", "map"])
def estimate(request):
    return request.param


@pytest.fixture(params=["full", "tied", "diag", "bayes"])
def make(request, estimate):
    """Makes a model. Mixtures ignore the y that every test passes."""
    if request.param == "bayes":
        return lambda **settings: NaiveBayes(estimate=estimate, **settings)
    usual = {"covariance": request.param, "estimate": estimate, "n_init": 2}
    return lambda **settings: Mixture(**usual | settings)


def moments(model):
    """Means and variances, each (states, real columns)."""
    oracle = Oracle(model)
    means, matrices = zip(*map(oracle.gaussian, oracle.states), strict=True)
    return np.array(means), np.array(matrices).diagonal(axis1=1, axis2=2)


def assert_finds_the_groups(model, values):
    """The groups' own moments. One pseudo-row among 40 moves a variance by up to 2.5%."""
    groups = [values[group == GROUP].astype(float) for group in (0, 1)]
    expected = np.array([group.var(axis=0) for group in groups])
    if getattr(model, "covariance", None) == "tied":
        expected = np.tile([0.6, 0.4] @ expected, (2, 1))
    means, variances = moments(model.fit(values, GROUP))
    assert_allclose((means - [g.mean(axis=0) for g in groups]) / np.sqrt(expected), 0, atol=1e-6)
    assert_allclose(variances, expected, 1e-6 if model.estimate == "ml" else 0.025)
    assert_array_equal(model.predict(values), GROUP)


@pytest.mark.parametrize(
    "values",
    [POINTS + 1e9, POINTS * [1, 1e-8], POINTS.astype(np.float32), NOISE + 1e7 * GROUP[:, None]],
    ids=["offset 1e9", "one column times 1e-8", "float32", "clusters 1e7 apart"],
)
def test_scales(make, values):
    assert_finds_the_groups(make(), values)


def test_groups_that_only_the_tiny_column_parts(make):
    assert_finds_the_groups(make(), np.column_stack([NOISE[:, 0], POINTS[:, 1] * 1e-8]))


@pytest.mark.parametrize(("cell", "told"), [(7.5, "Only one value"), (np.nan, "it is empty")])
def test_a_constant_or_empty_column_gives_no_evidence(make, cell, told):
    padded = np.column_stack([POINTS, np.full(100, cell)])
    with pytest.warns(SoftcountWarning, match=told):
        model = make().fit(padded, GROUP)
    plain = make().fit(POINTS, GROUP)
    padded[0, 2] = -3
    assert_allclose(model.score_samples(padded), plain.score_samples(POINTS), 1e-9)
    assert model.n_parameters_ == plain.n_parameters_


def test_an_empty_row(make):
    padded = np.vstack([POINTS, [np.nan, np.nan]])
    model, plain = make().fit(padded, [*GROUP, None]), make().fit(POINTS, GROUP)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, rel=1e-10)
    assert model.score_samples(padded)[-1] == pytest.approx(0, abs=1e-15)
    assert_allclose(model.predict_proba(padded)[-1], [0.6, 0.4], atol=1e-3)


def test_a_table_with_nothing_in_it(make):
    with pytest.raises(SoftcountError, match="No column is left"):
        make().fit(POINTS * np.nan, GROUP)
    with pytest.raises(SoftcountError, match="no rows"):
        make().fit(POINTS[:0], GROUP[:0])


@pytest.mark.parametrize("n_rows", [100, 40_000])
def test_identical_rows(estimate, n_rows):
    warnings.filterwarnings("ignore", "Only one value")
    table = pl.DataFrame({"size": [1.5] * n_rows, "colour": "red"})
    with pytest.raises(SoftcountError, match="1 distinct row cannot make 2 groups"):
        Mixture(estimate=estimate).fit(table)
    one = Mixture(1, estimate=estimate).fit(table)
    assert one.log_likelihood_ == 0
    assert one.sample(2).rows() == [(1.5, "red")] * 2
    bayes = NaiveBayes(estimate=estimate).fit(table, np.resize(GROUP, n_rows))
    assert_allclose(bayes.predict_proba(table[:1]), [[0.6, 0.4]])


@pytest.mark.parametrize(
    "table",
    [
        np.tile([[0.0, np.nan], [-0.0, -np.nan], [1.5, 2], [2.5, 3]], (5, 1)),
        {"colour": ["red", "green", "blue"] * 5},
        sparse.csr_array(np.tile([[1, 1], [1, 2], [2, 1]], (5, 1))),
    ],
    ids=["real", "category", "words"],
)
def test_more_components_than_distinct_rows(estimate, table):
    with pytest.raises(SoftcountError, match="3 distinct rows cannot make 4 groups"):
        Mixture(4, estimate=estimate).fit(table)


def test_rows_that_differ_only_in_their_word_counts(estimate):
    probabilities = np.array([[0.6, 0.2, 0.2], [0.2, 0.2, 0.6]])
    counts = np.random.default_rng(0).multinomial(200, probabilities[GROUP])
    assert counts.all()
    model = Mixture(estimate=estimate, n_init=2).fit(sparse.csr_array(counts))
    assert_array_equal(model.predict(sparse.csr_array(counts)), GROUP)


@pytest.mark.parametrize("kind", [Mixture, NaiveBayes])
def test_a_class_of_one_row(kind, estimate):
    warnings.filterwarnings("ignore", ".*collapsed")
    values, labels = np.vstack([NOISE, [30, 30]]), ["many"] * 100 + ["one"]
    model = kind(estimate=estimate).fit(values, labels=labels)
    means, variances = moments(model)
    assert_allclose(means, [NOISE.mean(axis=0), [30, 30]])
    assert (variances > 0).all()
    assert model.predict(values).tolist() == labels
    if estimate == "map":  # it is lent the other class's width, and so claims its neighbourhood
        assert model.predict([[29, 31]]) == ["one"]


def test_an_outlier_at_a_million_sigma(make):
    warnings.filterwarnings("ignore", ".*collapsed")
    far = pl.DataFrame({"x0": [1e6], "x1": [0.0]})
    model = make().fit(POINTS, GROUP)
    assert_allclose(model.score_samples(far), Oracle(model).scores(far), 1e-10)
    assert_allclose(model.predict_proba(far), Oracle(model).posterior(far))
    if isinstance(model, Mixture):
        model.set_params(n_components=3, n_init=None)
    values = np.vstack([POINTS, far.to_numpy()])
    means, _ = moments(model.fit(values, [*GROUP, 2]))
    assert_allclose(means[0], POINTS[:60].mean(axis=0), atol=1e-6)  # in units of σ
    assert_array_equal(model.predict(values), [*GROUP, 2])


@pytest.mark.parametrize("kind", [Mixture, NaiveBayes])
def test_five_thousand_binary_items(kind, estimate):
    items = (np.random.default_rng(0).random((100, 5000)) < 0.4 + 0.2 * GROUP[:, None]) * 1
    model = kind(columns="category", estimate=estimate, n_init=1).fit(items, GROUP)
    extra = 0 if estimate == "ml" else 1 if kind is NaiveBayes else 0.25
    counts = np.array([60, 40]) + (0.5 if (kind, estimate) == (Mixture, "map") else 0)
    on = [(items[g == GROUP].sum(0) + extra) / ((g == GROUP).sum() + 2 * extra) for g in (0, 1)]
    joint = items @ np.log(on).T + (1 - items) @ np.log1p(-np.array(on)).T
    expected = logsumexp(joint + np.log(counts / counts.sum()), axis=1)
    assert_allclose(model.score_samples(items), expected, 1e-10)
    assert_array_equal(model.predict(items), GROUP)


@pytest.mark.parametrize(
    ("weights", "told"),
    [
        (np.zeros(100), "All weights are zero"),
        (np.r_[1, -1, np.ones(98)], "not negative, but row 2 .* has -1"),
        (np.r_[1, np.inf, np.ones(98)], "row 2 .* has inf"),
        (np.r_[1, np.nan, np.ones(98)], "row 2 .* has none"),
        (np.ones(99), "X has 100 rows"),
    ],
)
def test_bad_weights(make, weights, told):
    with pytest.raises(SoftcountError, match=told):
        make().fit(POINTS, GROUP, sample_weight=weights)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("real", np.inf), ("real", -np.inf), *(("count", x) for x in (np.inf, -1, 2.5, 1e19))],
)
def test_bad_cells_are_named(make, kind, cell):
    good = np.random.default_rng(0).poisson(50 + 100 * GROUP)[:, None] * 1.0
    bad = good.copy()
    bad[6] = cell
    model = make(columns=kind).fit(good, GROUP)
    before = model.log_likelihood_
    for verb in model.predict, model.impute, lambda values: model.fit(values, GROUP):
        with pytest.raises(SoftcountError, match=r"Column 'x0' has \S+ in row 7"):
            verb(bad)
    assert model.log_likelihood_ == before


def test_a_collapse_is_reported(estimate):
    values = np.vstack([NOISE, np.full((10, 2), 9.0)])
    with pytest.warns(SoftcountWarning, match="Component 1 collapsed"):
        model = Mixture(estimate=estimate, n_init=1).fit(values)
    assert (model.collapsed_, model.empty_) == ([1], [])
    assert_allclose(model.means_, [NOISE.mean(axis=0), [9, 9]])
    assert "Collapsed: 1." in model.summary()


def test_an_empty_component_is_reported(estimate):
    start = Mixture.from_parameters(
        weights=[0.5, 0.5], means=[[0, 0], [1e3, 1e3]], covariances=[np.eye(2)] * 2
    )
    with pytest.warns(SoftcountWarning, match="Component 1 is empty"):
        model = Mixture(estimate=estimate).fit(NOISE, start=start)
    assert (model.collapsed_, model.empty_) == ([], [1])
    assert_allclose(model.means_, [NOISE.mean(axis=0), [1e3, 1e3]])
    assert "Empty: 1." in model.summary()


def test_starts_that_agree_to_the_last_bit_are_counted_and_saved(tmp_path):
    Mixture().fit(POINTS).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.starts_ == {"tried": 40, "finished": 8, "at_best": 8}
    assert "8 reached this value" in Mixture().fit(POINTS).summary()


def test_running_out_of_steps_is_reported():
    with pytest.warns(SoftcountWarning, match="did not converge in 2 steps"):
        model = Mixture(max_iter=2, n_init=1).fit(NOISE)
    assert (model.converged_, model.n_iter_) == (False, 2)


def test_a_pandas_row_or_a_table_of_held_values_is_named_as_such(penguins):
    frame = penguins.to_pandas()
    model = Mixture(2, n_init=1).fit(frame)
    with pytest.raises(SoftcountError, match=r"Use X.iloc\[\[0\]\]"):
        model.predict(frame.iloc[0])
    with pytest.raises(SoftcountError, match="not a table"):
        Mixture(2, fixed=model.parameters()).fit(frame)
