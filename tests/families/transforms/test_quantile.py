"""The quantile kind keeps a column's own distribution, and its correlations."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from softcount import HMM, Mixture, SoftcountError, kinds, load
from softcount.families.transforms.sketch import MOST_CORNERS, Sketch


def shapes(n_rows=2000):
    random = np.random.default_rng(0)
    scores = 0.8 * random.normal(size=n_rows) + 0.6 * random.normal(size=(6, n_rows))
    return pl.DataFrame(
        {
            "skewed": np.exp(2 * scores[0]),
            "split": scores[1] + 20 * (scores[1] > 0.3),
            "debt": np.maximum(scores[2] - 0.4, 0) * 1000,
            "rating": np.clip(np.round(scores[3] + 3.5), 1, 5),
            "price": np.round(np.exp(scores[4]) * 4) / 4 + 0.99,
            "capped": np.minimum(np.round(50 + 20 * scores[5], 1), 70),
        }
    ).with_columns(pl.col("price").round(2))


TABLE = shapes()


@pytest.mark.parametrize("size", [1, 4])
def test_samples_have_the_real_marginals(size):
    model = Mixture(size, columns="quantile", n_init=2).fit(TABLE)
    drawn = model.sample(40_000, random_state=0)
    assert not len(model.collapsed_)
    for real in TABLE:
        cells = drawn[real.name]
        assert stats.ks_2samp(cells, real).statistic < 0.02
        assert real.min() <= cells.min() < cells.max() <= real.max()
        assert cells.mean() == pytest.approx(real.mean(), 0.1)
    assert (drawn["debt"] == 0).mean() == pytest.approx((TABLE["debt"] == 0).mean(), abs=0.01)
    assert set(drawn["rating"]) == {1, 2, 3, 4, 5}
    assert set(drawn["price"]) <= {round(0.99 + step / 4, 2) for step in range(1000)}
    assert drawn["split"].is_between(0.5, 20).mean() < 0.003
    real, made = (stats.spearmanr(table).statistic for table in (TABLE, drawn))
    assert abs(real - made).max() < 0.06


def test_the_density_of_a_continuous_column_integrates_to_one_in_its_units():
    table = TABLE.select("split")
    model = Mixture(2, columns="quantile", n_init=2).fit(table)
    grid = np.linspace(table["split"].min(), table["split"].max(), 100_001)
    densities = np.exp(model.score_samples({"split": grid}))
    assert np.trapezoid(densities, grid) == pytest.approx(1, abs=0.003)
    assert np.trapezoid(densities * grid, grid) == pytest.approx(model.query("split").mean, 0.02)
    stretched = Mixture(2, columns="quantile", n_init=2).fit(table * 1000)
    assert stretched.log_likelihood_ == pytest.approx(model.log_likelihood_ - 2000 * np.log(1000))


def test_one_state_of_ties_has_their_own_frequencies():
    table = TABLE.select("rating")
    model = Mixture(1, columns="quantile", estimate="ml").fit(table)
    shares = np.unique(table["rating"], return_counts=True)[1] / len(table)
    assert_allclose(np.exp(model.score_samples({"rating": [1, 2, 3, 4, 5]})), shares, 1e-10)
    answer = model.query("rating")
    assert_allclose([answer[level] for level in range(1, 6)], shares, 1e-10)
    assert_allclose([answer.mean, answer.std], [table["rating"].mean(), table["rating"].std(0)])
    assert model.n_parameters_ == 4


def test_ties_and_gaps_are_the_average_of_ties_broken_at_random():
    """The oracle is a Gaussian fitted to many copies of the rows, each with its ties spread out."""
    random, table = np.random.default_rng(0), TABLE[:60].select("rating", "debt", x="split")
    table = table.select(
        pl.when(pl.Series(random.random(60) > 0.2)).then(name) for name in table.columns
    )
    named = {"rating": "quantile", "debt": "quantile"}
    model = Mixture(1, columns=named, estimate="ml").fit(table)
    copies = pl.concat([table] * 1500)
    for name in named:
        cells, ranked = copies[name].to_numpy(), table[name].drop_nulls().sort().to_numpy()
        low, high = (np.searchsorted(ranked, cells, side) for side in ("left", "right"))
        spread = np.where(high - low > 1, random.random(len(cells)), 0.5)
        scores = stats.norm.ppf((low + spread * (high - low)) / len(ranked))
        copies = copies.with_columns(pl.Series(name, scores + 0 * cells))
    expected = Mixture(1, estimate="ml").fit(copies).parameters()["value"]
    assert_allclose(model.parameters()["value"], expected, 0.03, 0.03)


def test_answers_stay_within_what_the_column_has_shown():
    model = HMM(2, columns="quantile", n_init=1).fit(TABLE[:300])
    gappy = TABLE[:40].with_columns(rating=None, debt=None, skewed=pl.col("skewed") * 1e9)
    filled, forecast = model.impute(gappy), model.forecast(TABLE[:300], 2)
    assert np.isfinite(model.score_samples(gappy)).all()
    assert set(filled["rating"]) <= {1, 2, 3, 4, 5}
    assert filled["debt"].min() >= 0
    assert set(forecast["debt_low"]) == {0}
    assert set(forecast["capped_high"]) == {70}
    assert forecast["price_high"].round(2).equals(forecast["price_high"])


def test_weights_shape_the_sketch():
    table = pl.DataFrame({"x": [0.0, 1.5, 7.0], "n": [70, 20, 10]})
    model = Mixture(1, columns={"x": "quantile"}, estimate="ml").fit(table, sample_weight="n")
    assert_allclose(np.exp(model.score_samples(table)) * 0.5, [0.7, 0.2, 0.1])


def test_the_file_holds_a_bounded_sketch(tmp_path):
    random = np.random.default_rng(0)
    x = random.integers(400, size=50_000) + random.random(50_000) / 10  # needs 800 corners
    assert len(Sketch.of(np.sort(x), np.full(len(x), 50.0)).corners) == MOST_CORNERS
    model = Mixture(1, columns="quantile").fit({"x": x})
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 40_000
    assert load(tmp_path / "model.json").score({"x": x}) == model.score({"x": x})


@pytest.mark.parametrize(
    "values", [[3.5] * 4, [1e9, 1e9 + 0.01], [1e-8, 3e-8, 3e-8], [1 / 3, 2 / 3]]
)
@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
def test_a_few_values_at_any_scale(values):
    model = Mixture(1, columns="quantile").fit({"x": values})
    drawn = model.sample(50, random_state=0)["x"]
    assert min(values) <= drawn.min() <= model.query("x").mean <= drawn.max() <= max(values)
    assert np.isfinite(model.score_samples({"x": [*values, -1e50]})).all()


def test_parameters_need_the_sketch_beside_them():
    given = {"weights": [1], "score_means": {"x": [0]}, "score_variances": {"x": [1]}}
    with pytest.raises(SoftcountError, match="needs the sketch"):
        Mixture.from_parameters(**given)
    even = kinds.Quantile(corners=(0, 10), cumulative=(0, 1))
    assert_allclose(Mixture.from_parameters(**given, columns=even).query("x").interval(0.8), [1, 9])
    with pytest.raises(SoftcountError, match="rising corners"):
        kinds.Quantile(corners=(3, 1), cumulative=(0, 1))
