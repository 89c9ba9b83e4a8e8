"""The kinds for skewed, bounded, circular, ordered and binned columns, as users meet them.

The laws cover them in mixtures, naive Bayes and HMMs.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from independent import negative_binomial
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, numbers_of
from scipy import optimize, stats

from softcount import (
    HMM,
    BayesNet,
    Expert,
    Mixture,
    NaiveBayes,
    SoftcountError,
    SoftcountWarning,
    evaluate,
    load,
)
from softcount.cli.kinds import kinds_in
from softcount.families.suggestions import kinds_that_fit
from softcount.kinds import Angle, Binned, Count, Gamma, Ordinal, Real
from softcount.models.fit import fit_of
from softcount.report.views import view_of
from softcount.tables.kinds import BareKind, Support

MOODS = ["low", "fair", "high"]
KINDS = {
    "visits": "negative-binomial",
    "share": "proportion",
    "heading": "angle",
    "mood": "ordinal",
    "age": "binned",
}
FILES = Path(__file__).parents[1] / "formats" / "kind_files"


def drawn(n_rows=300):
    random, states = np.random.default_rng(0), np.arange(n_rows) // 15 % 2
    moods = np.array(MOODS)[np.digitize(random.logistic(3 * states), [0.5, 2.5])]
    table = pl.DataFrame(
        {
            "visits": random.negative_binomial(2, 0.4 - 0.39 * states),
            "share": random.beta(1 + 4 * states, 3),
            "heading": random.vonmises(np.pi - 2 * states, 4),
            "mood": pl.Series(moods, dtype=pl.Enum(MOODS)),
            "age": random.poisson(30 + 12 * states),
        }
    )
    gappy = [cells.scatter(random.integers(n_rows, size=25), None) for cells in table]
    return pl.DataFrame(gappy).with_columns(label=pl.Series(np.array(["a", "b"])[states]))


TABLE = drawn()
X = TABLE.drop("label")


def fitted(kind, values, **settings):
    return Mixture(1, columns={"x": kind}, **{"estimate": "ml"} | settings).fit({"x": values})


def part(model, name):
    return np.array([value for key, value in numbers_of(model).items() if key[0] == name])


# Negative binomial


@pytest.mark.parametrize(("mean", "size"), [(0.2, 0.3), (4, 2), (900, 30), (1e9, 0.1), (1e9, 50)])
def test_negative_binomial_is_scipys_maximum(mean, size):
    counts = np.random.default_rng(0).negative_binomial(size, size / (size + mean), 3000)
    model, mean = fitted("negative-binomial", counts), counts.mean()

    def logs(size):  # SciPy's own logpmf loses digits at large counts
        return np.log(stats.nbinom.pmf(counts, size, size / (size + mean)))

    best = optimize.minimize_scalar(lambda x: -logs(np.exp(x)).sum(), np.log([size, 1.1 * size]))
    assert part(model, "mean") == pytest.approx(mean, rel=1e-13)
    assert 1 / part(model, "dispersion") == pytest.approx(np.exp(best.x), rel=1e-5)
    expected = logs(1 / part(model, "dispersion"))
    assert_allclose(model.score_samples({"x": counts}), expected, 1e-10)


@pytest.mark.parametrize("mean", [3, 1e9])
def test_counts_that_are_not_overdispersed_are_poisson(mean):
    counts = np.random.default_rng(1).binomial(2 * int(mean), 0.5, 2000)
    model, poisson = fitted("negative-binomial", counts), stats.poisson(counts.mean())
    assert part(model, "dispersion") == 0
    masses = poisson.cdf(counts) - poisson.cdf(counts - 1)
    assert_allclose(np.exp(model.score_samples({"x": counts})), masses, 1e-5)
    assert model.query("x").interval() == poisson.interval(0.95)
    assert model.sample(2000)["x"].var() == pytest.approx(mean, rel=0.1)


def test_a_slight_dispersion_is_found_among_large_counts():
    random = np.random.default_rng(2)
    counts = random.poisson(random.gamma(1e9, 1, 2000))
    excess = (counts.var() - counts.mean()) / counts.mean() ** 2  # as they are all but Gaussian
    assert part(fitted("negative-binomial", counts), "dispersion") == pytest.approx(excess, 1e-3)


def test_a_mean_of_zero_rules_out_other_counts():
    model = Mixture.from_parameters(weights=[0.5, 0.5], means=[0, 500], dispersions=[0, 1])
    counts = np.arange(2000)
    expected = np.log(0.5) + np.array([negative_binomial(x, 500, 1) for x in counts])
    expected[0] = np.logaddexp(expected[0], np.log(0.5))
    assert_allclose(model.score_samples(counts[:, None]), expected, 1e-12)


# Proportions and angles


@pytest.mark.parametrize("shapes", [(0.3, 0.4), (2, 5), (400, 3), (3e3, 5e3)])
def test_proportion_is_scipys_fit(shapes):
    values = np.random.default_rng(0).beta(*shapes, 400)
    model, expected = fitted("proportion", values), stats.beta.fit(values, floc=0, fscale=1)[:2]
    assert_allclose([*part(model, "alpha"), *part(model, "beta")], expected, 1e-7)
    assert_allclose(
        model.score_samples({"x": values}), stats.beta.logpdf(values, *expected), 0, 1e-6
    )


def test_tiny_proportions_are_gamma():
    values = np.random.default_rng(0).gamma(2, 1e-12, 400)
    model, (shape, _, scale) = fitted("proportion", values), stats.gamma.fit(values, floc=0)
    assert_allclose([*part(model, "alpha"), *part(model, "beta")], [shape, 1 / scale], 1e-8)


@pytest.mark.parametrize("concentration", [0.05, 1, 8, 900, 1e5])
def test_angle_is_scipys_fit(concentration):
    values = np.random.default_rng(0).vonmises(3.1, concentration, 400)
    model, (kappa, direction, _) = fitted("angle", values), stats.vonmises.fit(values, fscale=1)
    assert_allclose([*part(model, "concentration"), *part(model, "direction")], [kappa, direction])
    expected = stats.vonmises.logpdf(values, kappa, direction)
    assert_allclose(model.score_samples({"x": values}), expected, 0, 1e-7)


@pytest.mark.parametrize(("kind", "centres"), [("proportion", [0.1, 0.8]), ("angle", [-2, 1])])
def test_the_prior_leaves_tight_states_their_widths(kind, centres):
    labels = np.arange(200) % 2
    values = np.random.default_rng(0).normal(np.take(centres, labels), 1e-3)
    model = NaiveBayes(columns=kind).fit({"x": values}, labels)
    for label in 0, 1:
        spread = values[labels == label].std()
        assert model.query("x", {"class": label}).std == pytest.approx(spread, rel=0.02)


def test_answers_about_an_angle_go_round_the_circle():
    parameters = {"directions": {"x": [3.0, -2.9]}, "concentrations": {"x": [20, 5]}}
    model = Mixture.from_parameters(weights=[0.5, 0.5], **parameters)
    draws, answer = model.sample(20_000)["x"].to_numpy(), model.query("x")
    assert abs(draws).max() <= np.pi
    assert answer.mean == pytest.approx(stats.circmean(draws, np.pi, -np.pi), abs=0.01)
    assert answer.std == pytest.approx(stats.circstd(draws), abs=0.01)
    assert model.impute({"x": [None]})["x"][0] == pytest.approx(answer.mean)
    low, high = answer.interval(0.8)
    assert ((draws > low) | (draws < high)).mean() == pytest.approx(0.8, abs=0.01)
    chain = HMM.from_parameters(initial=[1, 0], transitions=[[0.5, 0.5]] * 2, **parameters)
    forecast = chain.forecast({"x": [3.0]}, 1, interval=0.8)
    found = forecast.select("x", "x_std", "x_low", "x_high").row(0)
    assert_allclose(found, [answer.mean, answer.std, low, high])


def test_angles_come_back_in_the_turn_that_they_came_in():
    signed = np.random.default_rng(0).vonmises(0, 2, 200)
    assert fitted("angle", signed).sample(99)["x"].min() < 0
    for model in fitted("angle", signed % (2 * np.pi)), fitted(Angle(signed=False), signed):
        assert model.sample(99)["x"].is_between(0, 2 * np.pi).all()
        assert model.log_likelihood_ == pytest.approx(fitted("angle", signed).log_likelihood_)


def test_a_constant_angle_leaves_the_groups_to_other_columns():
    table = {"heading": [2.0] * 40, "x": np.r_[np.linspace(0, 1, 20), np.linspace(8, 9, 20)]}
    model = Mixture(2, columns={"heading": "angle"}, n_init=2).fit(table)
    assert model.query("heading").mean == pytest.approx(2)
    assert_allclose(np.sort(model.means_[:, 0]), [0.5, 8.5], atol=1e-6)


def test_a_bootstrap_does_not_see_the_cut():
    values = np.random.default_rng(0).vonmises(0, 4, 200)
    errors = []
    for x in values, values % (2 * np.pi) - np.pi:
        model = fitted("angle", x).bootstrap({"x": x}, 30, random_state=0)
        errors.append(model.parameters().filter(part="direction")["standard_error"].item())
    assert errors[1] == pytest.approx(errors[0], rel=0.5)


def test_opposite_directions_tell_little_if_the_angles_are_diffuse():
    model = Mixture.from_parameters(
        weights=[0.5, 0.5],
        directions={"turn": [0, 3.1]},
        concentrations={"turn": [0.2, 0.2]},
        rates={"calls": [3, 5]},
    )
    assert list(view_of(fit_of(model)).strengths) == ["calls", "turn"]


def test_extreme_shapes_stay_within_the_support():
    model = Mixture.from_parameters(weights=[1], alphas={"x": [1e-3]}, betas={"x": [1e-3]})
    values = np.array([*model.sample(200)["x"], *model.query("x").interval()])
    assert ((values > 0) & (values < 1)).all()


# Ordinal


def test_ordinal_classes_are_statsmodels_ordered_logit():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    rows = TABLE.select("mood", "label").drop_nulls()
    model = NaiveBayes(columns="ordinal", estimate="ml").fit(rows, "label")
    is_second = (rows["label"] == "b").to_numpy()
    peer = OrderedModel(rows["mood"].to_physical().to_numpy(), 1.0 * is_second, distr="logit")
    best = peer.fit(method="newton", disp=False).params
    first, second = part(model, "location")
    assert second - first == pytest.approx(best[0], abs=1e-5)
    thresholds = peer.transform_threshold_params(best)[1:-1]
    assert_allclose(part(model, "threshold")[:2] - first, thresholds, atol=1e-5)
    assert model.n_parameters_ == len(best) + 1


def test_the_order_comes_from_a_type_an_argument_or_numbers():
    cells = ["high"] * 4 + ["low"] * 4 + ["fair", None]
    ordered = pd.Categorical(cells, MOODS, ordered=True)
    sources = [
        ("ordinal", pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(MOODS))})),
        ("ordinal", pd.DataFrame({"x": ordered})),
        ("ordinal", {"x": ordered}),
        (Ordinal(levels=MOODS), {"x": cells}),
    ]
    for kind, table in sources:
        model = Mixture(1, columns=kind, estimate="ml").fit(table)
        assert list(model.query("x")) == MOODS
        assert model.query("x").mean == pytest.approx(2)
        assert list(model.impute(table)["x"])[-1] == "fair"
        assert list(Mixture(1, columns="ordinal").fit(model.sample(2)).query("x")) == MOODS
    model = fitted("ordinal", [10, 10, 2, 2, 4])
    assert model.query("x").mean == pytest.approx(5.6)
    assert model.impute({"x": [None]})["x"].item() == 4


def test_a_start_may_lack_a_level():
    start = fitted("ordinal", [1, 1, 2, 4])
    model = Mixture(1, columns="ordinal", estimate="ml").fit({"x": [1, 2, 3, 4]}, start=start)
    assert_allclose(list(model.query("x").probabilities.values()), 0.25)


def test_thresholds_are_written_once_and_can_be_fixed():
    settings = {"columns": {"mood": Ordinal(MOODS)}, "thresholds": {"mood": [-1, 1]}}
    model = Mixture.from_parameters(weights=[0.5, 0.5], locations={"mood": [0, 2]}, **settings)
    assert model.query("mood", {"group": 1})["high"] == pytest.approx(stats.logistic.sf(-1))
    model = fitted("ordinal", [1, 2, 3, 3, 3], fixed={"thresholds": {"x": [-1, 1]}})
    best = optimize.minimize_scalar(
        lambda at: -np.log(np.diff(stats.logistic.cdf([-np.inf, -1, 1, np.inf], at))) @ [1, 1, 3]
    )
    assert part(model, "location") == pytest.approx(best.x, abs=1e-6)
    assert model.n_parameters_ == 1
    with pytest.raises(SoftcountError, match="threshold of 'x' must rise"):
        Mixture.from_parameters(weights=[1], thresholds={"x": [1, -1]})


def test_an_expert_gives_an_ordinal_leaf_its_rows():
    kinds = {"mood": Ordinal(MOODS)}
    expert = BayesNet.from_parameters(thresholds={"mood": [-1, 1]}, columns=kinds)
    network = BayesNet("mood", columns=kinds, prior=Expert(expert, 6)).fit({"mood": ["high"] * 4})
    assert network.query("mood")["high"] == pytest.approx((6 * stats.logistic.sf(1) + 4) / 10)


def test_tied_leaves_answer_under_their_own_names():
    network = BayesNet("a; b", columns="ordinal", tied=[["a", "b"]]).fit({"a": [1, 2], "b": [2, 3]})
    assert list(network.marginals()) == list(network.marginals(method="sampling")) == ["a", "b"]


# Binned


def test_binned_is_a_histogram():
    values = np.random.default_rng(0).lognormal(size=400)
    model = fitted(Binned(4), values)
    answer = model.query("x")
    assert_allclose(list(answer.probabilities.values()), 0.25)
    edges = [float(label[1:].split(",")[0]) for label in answer] + [values.max()]
    peer = stats.rv_histogram(np.histogram(values, edges), density=False)
    inside = values[values < values.max()]
    assert_allclose(model.score_samples({"x": inside}), peer.logpdf(inside))
    assert_allclose([answer.mean, answer.std], [peer.mean(), peer.std()])
    assert_allclose(answer.interval(), peer.interval(0.95))
    assert stats.kstest(model.sample(2000)["x"], peer.cdf).pvalue > 0.01


def test_default_ranges_follow_a_long_tail_and_keep_a_heap():
    random = np.random.default_rng(0)
    values = (1000 + random.lognormal(7, 1.2, 5000)).round() * (random.random(5000) < 0.5)
    model = fitted("binned", values)
    assert model.query("x").mean == pytest.approx(values.mean(), rel=0.1)
    assert model.query("x")[0] == pytest.approx((values == 0).mean())
    assert model.sample(5)["x"].dtype == pl.Int64


def test_weights_place_the_edges_as_copies_do():
    values, weights = np.arange(60) / 7, np.arange(60) // 10 + 1
    weighted = Mixture(1, columns="binned").fit({"x": values}, sample_weight=weights)
    assert_same(weighted, Mixture(1, columns="binned").fit({"x": values.repeat(weights)}))


def test_later_rows_keep_the_first_ranges():
    model = fitted(Binned(2), [0.5, 1.5, 2.5, 3.5])
    again = Mixture(1, columns=Binned(2), estimate="ml").fit({"x": [-9.5, 3.25]}, start=model)
    assert again.query("x").probabilities == {"[0.5, 2)": 0.5, "[2, 3.5]": 0.5}
    assert model.partial_fit({"x": [7.5] * 4}).query("x")["[2, 3.5]"] == 0.75
    with pytest.raises(SoftcountError, match="with any arguments"):
        model.merge(fitted(Binned(2), [0.5, 9.5]))


def test_a_binned_node_is_a_parent_that_speaks_in_numbers():
    rows = TABLE.select("age", "label").drop_nulls()
    kinds = {"age": Binned(edges=[0, 35, 80])}
    network = BayesNet([("age", "label")], columns=kinds, estimate="ml").fit(rows)
    older = rows.filter(pl.col("age") >= 35)
    assert network.query("label", {"age": 41.5})["b"] == pytest.approx(
        (older["label"] == "b").mean()
    )
    expected = np.log(len(older) / len(rows) / 45)
    assert network.log_probability({"age": 50}) == pytest.approx(expected)
    assert network.sample(3, given={"age": 41.5})["age"].to_list() == [41.5] * 3
    assert network.impute({"age": [None], "label": ["b"]})["age"].item() == 57.5
    hits = ((rows["age"] >= 35) == (rows["label"] == "b")).mean()
    assert evaluate(network, rows, "age").metrics["accuracy"] == pytest.approx(hits)


def test_a_sample_keeps_the_numbers_of_a_binned_predictor():
    rows = TABLE.select("age", "share").drop_nulls()
    model = Mixture(1, columns={"age": "binned"}, regress={"share": ["age"]}).fit(rows)
    assert_array_equal(model.sample(given=rows.select("age"))["age"], rows["age"])


# All of them


def test_leaves_are_those_of_naive_bayes_and_a_search_finds_them():
    classes = NaiveBayes(columns=KINDS, estimate="ml").fit(TABLE, "label")
    network = BayesNet(search="hill-climb", columns=KINDS, estimate="ml", tol=1e-13).fit(TABLE)
    assert set(map(frozenset, network.edges_)) == {frozenset(("label", name)) for name in KINDS}
    assert network.n_parameters_ == classes.n_parameters_
    assert network.log_likelihood_ == pytest.approx(classes.log_likelihood_, rel=1e-9)
    assert_allclose(network.predict_proba(TABLE, "label"), classes.predict_proba(X), atol=1e-5)
    moods = list(classes.query("mood", {"label": "a"}).probabilities.values())
    assert_allclose(network.predict_proba(TABLE[:1], "mood")[0], moods, atol=1e-5)
    again = BayesNet.from_parameters(network.parameters(), columns=KINDS)
    assert_allclose(again.score_samples(TABLE), network.score_samples(TABLE))


def test_a_streamed_file_gives_the_fit_in_memory(tmp_path):
    table = pl.concat([TABLE] * 8).with_columns(weight=pl.int_range(pl.len()) % 3 + 1)
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=200)
    whole = NaiveBayes(columns=KINDS).fit(table, "label", sample_weight="weight")
    streamed = NaiveBayes(columns=KINDS, memory="60kB")
    assert_same(streamed.fit(tmp_path / "rows.parquet", "label", sample_weight="weight"), whole)


def test_starts_in_a_stack_take_the_paths_that_they_would_alone(monkeypatch):
    stacked = Mixture(2, columns=KINDS, n_init=4).fit(X)
    monkeypatch.setattr("softcount.families.product.Product.is_stackable", False)
    assert_same(stacked, Mixture(2, columns=KINDS, n_init=4).fit(X))


def test_bayes_keeps_point_estimates_and_says_so():
    named = "'visits', 'share', 'heading', 'mood'. The parameters that lack one are point"
    with pytest.warns(SoftcountWarning, match=named):
        model = NaiveBayes(columns=KINDS, estimate="bayes").fit(TABLE, "label")
    assert named in model.summary()
    at_mode = NaiveBayes(columns=KINDS).fit(TABLE, "label")
    for name in "dispersion", "alpha", "concentration", "location":
        assert_array_equal(part(model, name), part(at_mode, name))
    has_interval = model.parameters().filter(pl.col("low").is_not_null())
    assert set(has_interval["part"]) == {"weight", "probability"}


def test_the_report_tells_of_each_kind(tmp_path):
    model = Mixture(2, columns=KINDS, n_init=2).fit(X)
    model.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in "the direction of heading", "threshold low|fair", "dispersion", "alpha":
        assert words in page
    assert "high heading" not in page


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("count", [1, 2.5], "2.5 in row 2.*make the column 'gamma'"),
        ("negative-binomial", [1, -2], "-2 in row 2.*make the column 'real'"),
        ("proportion", [0.5, 1], "1 in row 2.*make the column .*'binned'"),
        ("proportion", [0.5, 45], "45 in row 2.*divide percentages by 100"),
        ("angle", [3, 270], "270 in row 2.*looks like degrees"),
        ("ordinal", ["b", "a"], r"order is not known.*Ordinal\(levels=.*--kind x=ordinal:"),
        (Ordinal(["a", "b"]), ["a", None, "c"], "'c' in row 3.*its levels are 'a', 'b'"),
        (Binned(edges=[0, 1]), [1, 1.5], "1.5 in row 2.*only from 0 to 1"),
        ("binned", [1.5, 1.5], "only the value 1.5"),
    ],
)
def test_a_cell_outside_the_support_is_named(kind, cells, message):
    with pytest.raises(SoftcountError, match=message):
        fitted(kind, cells)


def test_a_kind_that_wraps_the_refusing_one_is_suggested_before_a_tighter_one():
    kinds = [Real(), Count(), BareKind("zero+gamma", Support.NON_NEGATIVE)]
    assert kinds_that_fit(Gamma(), np.array([[0.0], [3.0]]), kinds) == ["zero+gamma"]
    assert kinds_that_fit(Count(), np.array([[0.0], [0.5]]), kinds) == ["zero+gamma"]
    assert kinds_that_fit(Gamma(), np.array([[0.0], [-0.5]]), kinds) == ["real"]


@pytest.mark.parametrize(
    ("kind", "argument"),
    [(Ordinal, "abc"), (Ordinal, [1, 1]), (Binned, 0), (Binned, [2, 1]), (Angle, "yes")],
)
def test_bad_arguments_are_refused(kind, argument):
    with pytest.raises(SoftcountError, match="must be"):
        kind(argument)


def test_the_shell_gives_arguments_after_a_colon():
    assert kinds_in(["binned:5"]) == Binned(5)
    assert kinds_in(['a=b=ordinal:<5,>=5,"no, never"', "c:d=binned:-inf,0.5,9", "e=angle"]) == {
        "a=b": Ordinal(["<5", ">=5", "no, never"]),
        "c:d": Binned(edges=[-np.inf, 0.5, 9]),
        "e": "angle",
    }


def test_the_shell_answers_in_numbers(command, tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "model.json"
    TABLE.select("mood", "age").write_csv(rows)
    kinds = "--kind mood=ordinal:low,fair,high --kind age=binned:3"
    command(f"fit mixture {rows} -k 2 --starts 1 {kinds} -o {model}")
    for target, name, value in ("mood", "age", 45), ("age", "mood", "low"):
        printed = json.loads(command(f"query {model} {target} --given {name}={value} --json").out)
        expected = load(model).query(target, {name: value})
        assert (printed["mean"], printed["probabilities"]) == (
            expected.mean,
            expected.probabilities,
        )


def test_a_version_1_file_scores_as_recorded():
    recorded = json.loads((FILES / "recorded.json").read_text())["v1-mixture-shaped"]
    model = load(FILES / "v1-mixture-shaped.json")
    assert_allclose(model.score_samples(FILES / "rows.csv"), recorded, 1e-12)


@pytest.mark.parametrize("library", ["polars", "pandas", "numpy"])
def test_draws_into_single_precision_stay_in_the_support(library):
    given = {"shapes": {"x0": [0.01]}, "scales": {"x0": [1]}}
    given |= {"alphas": {"x1": [1]}, "betas": {"x1": [0.02]}}
    model = Mixture.from_parameters(weights=[1], **given)
    empty = np.full((200, 2), np.nan, np.float32)
    empty[0] = 0.5
    table = pl.DataFrame(empty, ["x0", "x1"], nan_to_null=True)
    table = {"polars": table, "pandas": table.to_pandas(), "numpy": empty}[library]
    filled = np.asarray(model.impute(table, draw=True, random_state=0))
    assert filled.dtype == np.float32
    assert filled.min() > 0
    assert filled[:, 1].max() < 1
