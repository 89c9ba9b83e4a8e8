"""Kinds: their register, their arguments, and a new one's place in every part of the product."""

import json
import pickle
import re
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from exponential import Exponential, RateExponential
from numpy.testing import assert_allclose
from oracle import assert_same, numbers_of
from scipy import stats

from softcount import (
    HMM,
    BayesNet,
    Gamma,
    LinearGaussian,
    Mixture,
    NaiveBayes,
    SoftcountError,
    SoftcountWarning,
    kinds,
    load,
    select,
)
from softcount.families import Domain, Family, Kind, Parameter, Sums, Support, register
from softcount.families.kinds import registered_kinds
from softcount.models.fit import fit_of

pytestmark = pytest.mark.usefixtures("empty_register")


def waits(n_rows=400):
    """`wait` depends on `side` alone, and `noise` on nothing."""
    random = np.random.default_rng(0)
    side = np.arange(n_rows) // 40 % 2
    wait = pl.Series(random.exponential(np.where(side, 50, 1)))
    return pl.DataFrame(
        {
            "wait": wait.scatter(np.arange(3, n_rows, 25), None),
            "side": np.where(side, "slow", "fast"),
            "noise": random.choice(["a", "b"], n_rows),
        }
    )


TABLE = waits()


@pytest.fixture(params=["gamma", "Exponential", "RateExponential"])
def kind(request, users_families):
    return request.param


def mean_waits():
    return [TABLE.filter(side=side)["wait"].mean() for side in ("fast", "slow")]


# A kind that the other layers know nothing of


def test_a_network_leaf_is_naive_bayes(kind, tmp_path):
    settings = {"columns": {"wait": kind}, "estimate": "ml"}
    network = BayesNet("side -> wait, noise", **settings).fit(TABLE)
    classes = NaiveBayes(**settings).fit(TABLE, "side")
    assert network.log_likelihood_ == pytest.approx(classes.log_likelihood_, 1e-10)
    assert_allclose(
        network.predict_proba(TABLE.drop("side").with_columns(side=None), "side"),
        classes.predict_proba(TABLE),
        1e-8,
        1e-300,
    )
    means = [network.query("wait", {"side": side}).mean for side in ("fast", "slow")]
    assert_allclose(means, mean_waits(), 1e-9)
    network.save(tmp_path / "network.json")
    specified = BayesNet.from_parameters(network.parameters(), columns={"wait": kind})
    for again in load(tmp_path / "network.json"), specified:
        assert again.columns_["wait"] == kind
        assert_allclose(again.score_samples(TABLE), network.score_samples(TABLE), 1e-12)


def test_a_hidden_parent_is_a_mixture(kind):
    settings = {"columns": {"wait": kind}, "estimate": "ml", "tol": 1e-12, "n_init": 3}
    network = BayesNet("h -> wait", hidden={"h": 2}, **settings).fit(TABLE["wait"].to_frame())
    mixture = Mixture(2, **settings).fit(TABLE["wait"].to_frame())
    assert network.log_likelihood_ == pytest.approx(mixture.log_likelihood_, 1e-8)


@pytest.mark.parametrize("search", ["hill-climb", "chow-liu"])
def test_structure_search_finds_its_parent(kind, search):
    network = BayesNet(search=search, columns={"wait": kind}).fit(TABLE)
    assert [arc for arc in network.edges_ if "wait" in arc] == [("side", "wait")]


def test_selection_finds_the_number_of_groups(kind):
    model = Mixture(columns={"wait": kind, "side": "ignore"}, n_init=4)
    assert select(model, TABLE, {"n_components": [1, 2, 3]}).best_.n_components == 2


@pytest.mark.parametrize("model", [Mixture, HMM])
def test_a_streamed_file_gives_the_fit_in_memory(kind, model, tmp_path):
    table = waits(4000).with_columns(unit=pl.int_range(pl.len()) // 100)
    table.write_parquet(tmp_path / "waits.parquet")
    settings = {"columns": {"wait": kind}, "n_init": 1, "max_iter": 4, "tol": 0}
    settings |= {"sequence": "unit"} if model is HMM else {}
    start = model(2, **settings).fit(table)
    streamed = model(2, memory="100kB", **settings).fit(tmp_path / "waits.parquet", start=start)
    assert_same(streamed, model(2, **settings).fit(table, start=start))


def test_the_bootstrap_gives_its_errors(kind):
    table = TABLE.select("wait", "side")
    model = NaiveBayes(columns={"wait": kind}, estimate="ml").fit(table, "side")
    found = model.bootstrap(table, n=300, labels="side").parameters().filter(column="wait")
    # The information of 192 exponential rows. For the gamma, with ψ′(1) - 1 = π² / 6 - 1:
    spare = np.pi**2 / 6 - 1
    factors = np.sqrt([1 / spare] * 2 + [1 + 1 / spare] * 2) if kind == "gamma" else np.ones(2)
    found = found.sort("part", descending=True)
    assert_allclose(found["standard_error"] / found["value"], factors / np.sqrt(192), 0.3)
    assert (found["low"] > 0).all()


def test_fixed_names_its_parameters(kind):
    keyword, part = ("rates", "rate") if kind == "RateExponential" else ("scales", "scale")
    model = Mixture(2, columns={"wait": kind}, fixed={keyword: {"wait": [2, None]}}, n_init=2)
    assert numbers_of(model.fit(TABLE))[part, 0, "wait", None] == 2
    free = Mixture(2, columns={"wait": kind}, n_init=1).fit(TABLE)
    assert model.n_parameters_ == free.n_parameters_ - 1


def test_the_summary_the_plot_and_the_report_show_it(kind, tmp_path):
    model = NaiveBayes(columns={"wait": kind}, estimate="ml").fit(TABLE, "side")
    model.report(tmp_path / "report.html", TABLE)
    page = re.sub(r"(?s)<svg.*?</svg>", "", (tmp_path / "report.html").read_text("utf-8"))
    mean = mean_waits()[1]
    in_summary = 1 / mean if kind == "RateExponential" else mean  # a lone parameter stands there
    for text, expected in (model.summary(), in_summary), (page, mean):
        numbers = np.array(re.findall(r"\d+\.\d+", text), float)
        assert kind in text
        assert np.isclose(numbers, expected, rtol=2e-3).any()
    assert model.plot(columns=["wait"]).has_data()


def test_the_shell_takes_its_name(command):
    TABLE.write_csv("waits.csv")
    line = "fit naive-bayes waits.csv --target side --kind wait=gamma -o model.json --json"
    assert json.loads(command(line).out)["columns"]["wait"] == "gamma"
    answer = json.loads(command("query model.json wait --given side=slow --json").out)
    assert answer["mean"] == pytest.approx(mean_waits()[1])


def test_only_its_file_and_the_registry_know_the_gamma_kind():
    source = ROOT / "src" / "softcount"
    knows = re.compile(r"GammaFamily|families\.gamma|name (=|==) .gamma.")
    found = [path.name for path in source.rglob("*.py") if knows.search(path.read_text("utf-8"))]
    assert sorted(found) == ["gamma.py", "registry.py", "zero_inflation.py"]  # which wraps it


# The register


@pytest.mark.parametrize("given", ["count", kinds.Count, kinds.Count()])
def test_a_name_a_class_and_an_instance_mean_the_same(given, tmp_path):
    model = Mixture(1, columns={"n": given}).fit({"n": [0, 3, 1, 4]})
    model.save(tmp_path / "model.json")
    assert model.columns_ == load(tmp_path / "model.json").columns_ == {"n": "count"}


def test_columns_decide_the_kind_of_a_parameter_that_another_kind_has_too():
    columns = {"wait": RateExponential}
    model = Mixture(2, columns=columns, n_init=2).fit(TABLE["wait"].to_frame())
    again = Mixture.from_parameters(model.parameters(), columns=columns)
    assert again.columns_ == {"wait": "RateExponential"}
    assert_allclose(again.score_samples(TABLE), model.score_samples(TABLE), 1e-12)
    register(RateExponential)
    assert Mixture.from_parameters(weights=[1], rates={"n": [2]}).columns_ == {"n": "count"}


def test_saving_and_loading_say_to_register(tmp_path, monkeypatch):
    model, path = Mixture(1, columns=Exponential).fit({"x": [1.0, 3.0]}), tmp_path / "model.json"
    with pytest.raises(SoftcountError, match="register"):
        model.save(path)
    with monkeypatch.context() as patch:
        patch.setattr("softcount.families.kinds._KINDS", registered_kinds())
        assert register(Exponential, "waiting") is Exponential
        model.save(path)
        assert load(path).columns_ == {"x": "waiting"}
    with pytest.raises(SoftcountError, match=r"'waiting'.*register"):
        load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Exponential, "count"), "'count' is built in"),
        ((Exponential, "ignore"), "'ignore' is built in"),
        ((Exponential, " "), "some text"),
        (("waiting", Exponential), "and then any name"),
        ((int,), "a Kind or a Family class, not int"),
        ((kinds.Count, "events"), "has the name 'count'"),
    ],
)
def test_bad_registrations_are_refused(arguments, message):
    with pytest.raises(SoftcountError, match=message):
        register(*arguments)


# A kind with arguments


class BinomialFamily(Family):
    declarations = (Parameter("success", Domain.PROBABILITY, keyword="successes"),)
    statistic_parts = ("count", "total")

    @property
    def trials(self):
        return self.columns[0].kind.trials

    def add_log_probability(self, block, out):
        logs = stats.binom.logpmf(block, self.trials, self.parameters["success"][:, None])
        out += np.where(np.isnan(block), 0, logs).sum(axis=2)

    statistics = Exponential.statistics

    def estimate(self, statistics: Sums):
        return {"success": statistics["total"] / statistics["count"] / self.trials}

    def expected_log_probability(self, statistics):
        p, total = self.parameters["success"], statistics["total"]
        return (
            total * np.log(p) + (self.trials * statistics["count"] - total) * np.log1p(-p)
        ).sum()

    def distribution(self, place, states):
        return stats.binom(self.trials, self.parameters["success"][states, place])


@dataclass(frozen=True)
class Binomial(Kind):
    trials: int = 1

    name = "binomial"
    support = Support.COUNT
    families = (BinomialFamily,)

    def invalid_cells(self, values):
        invalid, _ = super().invalid_cells(values)
        return invalid | (values > self.trials), f"A score is a whole number up to {self.trials}"


def test_a_kind_takes_arguments_checks_its_cells_and_saves_both(tmp_path):
    register(Binomial)
    scores = {"quiz": [1, 4, 5, None], "exam": [12, 20, 7, 9]}
    model = Mixture(1, columns={"quiz": Binomial(5), "exam": Binomial(20)}).fit(scores)
    model.save(tmp_path / "model.json")
    again = load(tmp_path / "model.json")
    assert again.get_params() == model.get_params()
    expected = stats.binom.logpmf(2, 5, 2 / 3) + stats.binom.logpmf(10, 20, 0.6)
    assert again.score_samples({"quiz": [2], "exam": [10]})[0] == pytest.approx(expected)
    assert again.impute(pl.DataFrame(scores))["quiz"].to_list() == [1, 4, 5, 3]
    with pytest.raises(SoftcountError, match=r"'quiz' has 6 in row 1.*up to 5"):
        again.score_samples({"quiz": [6], "exam": [10]})
    with pytest.raises(SoftcountError, match="success of 'quiz' must lie between 0 and 1"):
        Mixture.from_parameters(weights=[1], successes={"quiz": [2]}, columns=Binomial(5))


def test_declared_probabilities_must_sum_to_one():
    class Portions(Exponential):
        declarations = (Parameter("scale", Domain.SIMPLEX),)

    def specified(*scales):
        return Mixture.from_parameters(weights=[0.5, 0.5], scales={"x": scales}, columns=Portions)

    assert specified(0.3333, 0.6666).query("x", {"group": 0}).mean == pytest.approx(1 / 3)
    with pytest.raises(SoftcountError, match="scale of 'x' must not be negative, and must sum"):
        specified(0.3, 0.6)


def test_merging_tells_kinds_apart_by_their_arguments():
    one, other = (NaiveBayes(columns=Binomial(n)).fit({"x": [1, 2]}, [0, 1]) for n in (5, 9))
    with pytest.raises(SoftcountError, match=r"Binomial\(trials=5\) in one .*\(trials=9\) in"):
        one.merge(other)


@dataclass(frozen=True)
class Bounded(Kind):
    bounds: object = (0.0, 1.0)

    name = "bounded"
    support = Support.NON_NEGATIVE
    families = (Exponential,)


def test_a_file_keeps_an_infinite_argument_and_refuses_one_that_it_would_lose(tmp_path):
    register(Bounded)
    path, rows = tmp_path / "model.json", {"x": [1.0, 3.0]}
    Mixture(1, columns=Bounded((-np.inf, np.inf))).fit(rows).save(path)
    again = load(path)
    assert again.columns == fit_of(again).columns[0].kind == Bounded((-np.inf, np.inf))
    model = Mixture(1, columns=Bounded(abs)).fit(rows)
    with pytest.raises(SoftcountError, match="cannot hold the arguments of the kind of 'x'"):
        model.save(path)
    assert fit_of(pickle.loads(pickle.dumps(model))).columns[0].kind == Bounded(abs)


# Names that could mislead


@pytest.mark.parametrize("name", ["Wait", 0])
def test_a_slip_in_columns_does_not_silently_give_another_kind(name):
    with pytest.warns(SoftcountWarning, match="not 'wait', which is therefore of kind 'count'"):
        Mixture.from_parameters(weights=[1], rates={"wait": [2]}, columns={name: RateExponential})


@pytest.mark.filterwarnings("error")
def test_a_position_in_columns_is_no_slip():
    rates = {"x0": [2], "x1": [3]}
    model = Mixture.from_parameters(weights=[1], rates=rates, columns={0: RateExponential})
    assert model.columns_ == {"x0": "RateExponential", "x1": "count"}


class Geometric(Family):
    """Its parameter has the name of a category's, but no levels."""

    declarations = (Parameter("probability", Domain.PROBABILITY),)
    statistic_parts = ("count", "total")
    support = Support.COUNT
    statistics = Exponential.statistics

    def add_log_probability(self, block, out):
        out += stats.geom.logpmf(block.T, self.parameters["probability"])

    def estimate(self, statistics):
        return {"probability": statistics["count"] / statistics["total"]}

    def expected_log_probability(self, statistics):
        p, count = self.parameters["probability"], statistics["count"]
        return (count * np.log(p) + (statistics["total"] - count) * np.log1p(-p)).sum()


def test_a_keyword_is_the_plural_of_the_name():
    assert [Parameter(name).keyword for name in ("delay", "density")] == ["delays", "densities"]
    columns, rows = {"tries": Geometric}, {"tries": [1, 4]}
    network = BayesNet.from_parameters(probabilities={"tries": 0.1}, columns=columns)
    for model in (
        network,
        Mixture.from_parameters(weights=[1], probabilities={"tries": [0.1]}, columns=columns),
        Mixture(1, fixed={"probabilities": {"tries": [0.1]}}, columns=columns).fit(rows),
    ):
        assert_allclose(model.score_samples(rows), stats.geom.logpmf([1, 4], 0.1))
    with pytest.raises(SoftcountError, match="needs levels, or else its kind in columns="):
        BayesNet.from_parameters(network.parameters())


def test_the_gamma_prior_is_no_kind():
    with pytest.raises(SoftcountError, match="Did you mean 'gamma'"):
        Mixture(1, columns=Gamma).fit({"x": [1.0, 3.0]})


def test_a_regression_says_that_its_target_stays_gaussian():
    with pytest.warns(SoftcountWarning, match="'gamma' has no effect on the target 'wait'"):
        LinearGaussian(columns={"wait": "gamma"}).fit(TABLE.drop_nulls(), "wait")


def test_a_summary_keeps_the_digits_of_a_state_with_small_values():
    random = np.random.default_rng(0)
    small, large = random.gamma(5, 0.04, 300), random.gamma(2, 3000, 300)
    model = NaiveBayes(columns="gamma").fit({"x": np.append(small, large)}, [0] * 300 + [1] * 300)
    assert re.search(rf"{small.mean():.3g} ± 0\.0[89]\d +{large.mean():,.0f} ±", model.summary())


def test_a_page_reproduces_a_family_by_the_name_of_its_class(tmp_path):
    rows, path = {"x": [1.0, 3.0, 4.0]}, tmp_path / "report.html"
    Mixture(1, columns=Exponential).fit(rows).report(path, rows, refits=0)
    assert "columns=Exponential" in path.read_text("utf-8")
