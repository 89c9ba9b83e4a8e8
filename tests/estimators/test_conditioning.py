"""Regressions inside mixtures and HMMs, and shares that depend on covariates."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import Oracle, assert_same, numbers_of
from scipy import optimize, stats
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

from softcount import HMM, Mixture, SoftcountError, SoftcountWarning, load
from softcount.cli.main import run

FILES = Path(__file__).parents[1] / "formats" / "model_files"
REGRESS = {"y": ["x", "shop"]}
REGRESSIONS = {
    "intercepts": {"y": [1, -1]},
    "coefficients": {"y": {"x": [2, -2], "shop": {"a": [0, 0], "b": [3, 1]}}},
    "variances": {"y": [0.25, 1]},
}
LOGITS = {"share_intercepts": [0, -0.5], "share_coefficients": {"age": [0, 1.5]}}
MIXTURE = Mixture.from_parameters(weights=[0.6, 0.4], **REGRESSIONS, **LOGITS)
CHAIN = HMM.from_parameters(initial=[0.7, 0.3], transitions=[[0.9, 0.1], [0.2, 0.8]], **REGRESSIONS)


def conditions(n):
    random = np.random.default_rng(5)
    x, age = random.normal(size=(2, n))
    return pl.DataFrame({"x": x, "shop": random.choice(["a", "b"], n), "age": age})


def values(model, part, level=None):
    return np.array([x for key, x in numbers_of(model).items() if key[::3] == (part, level)])


def assert_rising(model):
    assert (np.diff(model.history_) >= -1e-12 * abs(model.history_[1:]) - 1e-12).all()


@pytest.mark.parametrize("seed", range(10))
def test_election_with_party_as_a_covariate(reference, seed):
    table = reference("election")
    table = table.select(*table.columns[:12], "PARTY").drop_nulls()
    model = Mixture(3, covariates=["PARTY"], estimate="ml", random_state=seed).fit(table)
    assert model.log_likelihood_ == pytest.approx(-16222.32, abs=0.005)
    assert (model.n_parameters_, model.columns_["PARTY"], model.converged_) == (112, "real", True)


@pytest.mark.parametrize("slopes", [(-2, 2), (-3, 0, 3), (-3, -1, 1, 3)])
def test_crossing_lines_are_found_and_keep_their_widths(slopes):
    random = np.random.default_rng(0)
    x = random.uniform(-50, 50, 600)
    table = {"x": x, "y": random.choice(slopes, 600) * x + random.normal(0, 0.01, 600)}
    model = Mixture(len(slopes), regress={"y": "x"}).fit(table)
    assert_allclose(np.sort(values(model, "coefficient", "x")), slopes, atol=1e-3)
    assert_allclose(values(model, "variance") ** 0.5, 0.01, rtol=0.2)


def test_the_fit_is_a_maximum_of_the_likelihood_as_scipy_finds_it():
    table = MIXTURE.sample(given=conditions(500))
    x, y, age, b = (*table["x", "y", "age"].to_numpy().T, (table["shop"] == "b").to_numpy())

    def loss(p):
        one, two = (
            stats.norm.pdf(y, a + s * x + c * b, np.exp(t)) for a, s, c, t in (p[:4], p[4:8])
        )
        share = expit(p[8] + p[9] * age)
        return -np.log((1 - share) * one + share * two).sum()

    best = optimize.minimize(loss, [1, 2, 3, -0.7, -1, -2, 1, 0, -0.5, 1.5])
    model = Mixture(regress=REGRESS, covariates="age", estimate="ml").fit(table)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(values(model, "share_coefficient", "age"), [0, best.x[9]], 1e-4)
    assert_allclose(best.x[[1, 5, 8, 9]], [2, -2, -0.5, 1.5], atol=0.35)  # so `sample` is sound
    assert model.bic(table) == pytest.approx(2 * best.fun + 10 * np.log(500))
    again = Mixture.from_parameters(model.parameters())
    assert (again.regress, again.covariates) == (REGRESS, ["age"])
    assert_allclose(again.score_samples(table), model.score_samples(table), 1e-12)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-8, 0), (1, 1e9), (-1e7, 1e12)])
def test_with_all_labels_the_shares_are_a_logistic_regression(factor, offset):
    random, table = np.random.default_rng(1), conditions(400)
    design = np.column_stack([table["age"], table["shop"] == "b"])
    labels = (design @ [[0, 2, -1], [0, 1, 2]] + random.gumbel(size=(400, 3))).argmax(axis=1)
    peer = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cg").fit(design, labels)
    table = table.with_columns(pl.col("age") * factor + offset)
    model = Mixture(3, covariates=["age", "shop"], estimate="ml").fit(table, labels=labels)
    probabilities = model.predict_proba(table.with_columns(x=None))
    assert_allclose(probabilities, peer.predict_proba(design), atol=1e-5)
    assert model.n_iter_ < 15


@pytest.mark.parametrize("labelled", [True, False])
def test_separation_ends_soon_and_finite(labelled):
    table = conditions(300).with_columns(pl.col("x") + 40 * (pl.col("age") > 0)).drop("shop")
    labels = (table["age"] > 0).cast(int).alias("side") if labelled else None
    with pytest.warns(SoftcountWarning, match="no finite estimate"):
        plain = Mixture(covariates=["age"], estimate="ml").fit(table, labels=labels)
    gentle = Mixture(covariates=["age"]).fit(table, labels=labels)
    for model in plain, gentle:
        assert model.converged_
        assert model.n_iter_ < 100
        assert np.isfinite(model.predict_log_proba(table.with_columns(pl.col("age") * 1e6))).all()
        assert_rising(model)
    assert_allclose(plain.predict_proba(table.with_columns(x=None)).max(axis=1), 1, atol=1e-6)
    assert 3 < abs(values(gentle, "share_coefficient", "age")[1]) < 30


@pytest.mark.parametrize("slope", [-300, -8, 40])
def test_the_objective_never_falls_from_a_start_where_newton_overshoots(slope):
    table = MIXTURE.sample(given=conditions(200), state_column="group")
    wild = LOGITS | {"share_coefficients": {"age": [0, slope]}}
    start = Mixture.from_parameters(weights=[0.5, 0.5], **REGRESSIONS, **wild)
    model = Mixture(regress=REGRESS, covariates=["age"], estimate="ml", accelerate=False)
    best = model.fit(table, labels="group").log_likelihood_
    assert model.fit(table, labels="group", start=start).log_likelihood_ == pytest.approx(best)
    assert_rising(model)


def test_constant_and_collinear_columns_change_nothing():
    table = MIXTURE.sample(given=conditions(300))
    plain = Mixture(regress=REGRESS, covariates=["age"], estimate="ml").fit(table)
    table = table.with_columns(one=0.1, months=pl.col("age") * 12, twice=pl.col("x") * 2)
    padded = Mixture(
        regress={"y": ["x", "one", "twice", "shop"]},
        covariates=["one", "age", "months"],
        estimate="ml",
    )
    with pytest.warns(SoftcountWarning, match="Only one value"):
        padded.fit(table)
    assert_allclose(padded.score_samples(table), plain.score_samples(table), atol=1e-4)


def test_a_switching_regression_equals_the_sum_over_its_paths():
    table = CHAIN.sample(given=conditions(8))
    table = table.with_columns(table["y"].scatter([2, 5], None), table["x"].scatter(2, None))
    oracle, paths = Oracle(MIXTURE), np.array(list(itertools.product([0, 1], repeat=8)))
    logs = np.array([[oracle.log_responses(row, s) for s in (0, 1)] for row in table.to_dicts()])
    joint = logs[np.arange(8), paths].sum(axis=1) + np.log(CHAIN.initial_[paths[:, 0]])
    joint += np.log(CHAIN.transitions_[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    second = np.exp(joint - logsumexp(joint)) @ paths
    assert CHAIN.score_samples(table).sum() == pytest.approx(logsumexp(joint), rel=1e-12)
    assert_allclose(CHAIN.predict_proba(table)[:, 1], second, atol=1e-12)
    assert CHAIN.predict(table).tolist() == paths[joint.argmax()].tolist()
    with pytest.warns(SoftcountWarning, match="gaps in 'x' stay empty"):
        filled = CHAIN.impute(table)
    means = [oracle.line(s, "y") @ oracle.design(table.row(5, named=True), "y") for s in (0, 1)]
    assert filled["y"][5] == pytest.approx(np.dot(means, [1 - second[5], second[5]]))
    assert filled["y"][2] is None
    with pytest.raises(SoftcountError, match="cannot forecast without the predictors"):
        CHAIN.forecast(table)
    with pytest.warns(SoftcountWarning, match="Left out 'y' in 6 rows"):
        blind = CHAIN.tracker().filter(table.with_columns(x=None))
    assert_allclose(blind, CHAIN.filter(table.with_columns(y=None)))


def test_a_switching_regression_is_recovered():
    table = CHAIN.sample(given=conditions(3000), lengths=[1000] * 3, state_column="state")
    model = HMM(regress=REGRESS).fit(table.drop("state"), lengths=[1000] * 3)
    counts = stats.contingency.crosstab(table["state"][:-1], table["state"][1:]).count
    assert_allclose(model.transitions_, counts / counts.sum(axis=1, keepdims=True), atol=0.015)
    for key in ("intercept",), ("coefficient", "x"), ("coefficient", "shop=b"), ("variance",):
        assert_allclose(values(model, *key), values(CHAIN, *key), atol=0.15)
    assert model.n_parameters_ == 11
    assert_rising(model)
    assert_same(HMM.from_parameters(model.parameters()), model)


def test_queries_and_imputation_by_hand():
    given, second = {"x": 1, "shop": "b", "age": 1}, expit(1)
    answer = MIXTURE.query("y", given)
    assert answer.mean == pytest.approx(6 * (1 - second) - 2 * second)
    assert answer.std**2 == pytest.approx(0.25 * (1 - second) + second + 64 * second * (1 - second))
    assert MIXTURE.query("group", {"age": 1})[1] == pytest.approx(second)
    assert MIXTURE.impute(given | {"y": None})["y"][0] == pytest.approx(answer.mean)
    drawn = MIXTURE.sample(20_000, given=given)["y"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((answer.mean, answer.std), abs=0.08)
    assert CHAIN.query("y", {"x": 1, "shop": "b"}).mean == pytest.approx(6 * 2 / 3 - 2 / 3)


def test_intercepts_coefficients_and_logits_can_be_held():
    table = MIXTURE.sample(given=conditions(300))
    design = np.column_stack([table["x"], table["shop"] == "b"])
    one = Mixture(1, regress=REGRESS, estimate="ml", fixed={"intercepts": {"y": [0]}})
    slopes = np.linalg.lstsq(design, table["y"])[0]
    one.fit(table.drop("age"))
    assert_allclose([values(one, "coefficient", x)[0] for x in ("x", "shop=b")], slopes)
    one.set_params(fixed={"coefficients": {"y": {"x": [2]}}}).fit(table.drop("age"))
    assert values(one, "intercept") == pytest.approx((table["y"] - 2 * table["x"]).mean())
    assert one.n_parameters_ == 2
    model = Mixture(regress=REGRESS, covariates=["age"], fixed=[*LOGITS, "variances"])
    model.fit(table, start=MIXTURE).partial_fit(table)
    assert values(model, "share_coefficient", "age").tolist() == [0, 1.5]
    assert (values(model, "variance").tolist(), model.n_parameters_) == ([0.25, 1], 6)


def test_a_plain_mixture_can_be_the_start():
    table = MIXTURE.sample(given=conditions(300))
    start = Mixture().fit(table)
    model = Mixture(regress=REGRESS, covariates=["age"], max_iter=0).fit(table, start=start)
    assert_allclose(values(model, "intercept"), values(start, "mean")[:2])
    assert_allclose(model.predict_proba(table.with_columns(y=None))[0], start.weights_)


def test_batches_with_a_new_first_level_come_near_the_whole():
    table = MIXTURE.sample(given=conditions(3000), state_column="group").sort(
        "shop", descending=True
    )
    model, whole = (Mixture(regress=REGRESS, covariates=["age", "shop"]) for _ in range(2))
    for batch in table.iter_slices(1000):
        model.partial_fit(batch, labels="group")
    whole.fit(table, labels="group")
    assert_allclose(model.predict_proba(table), whole.predict_proba(table), atol=0.01)
    assert model.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.5)


def test_an_array_names_its_columns_by_position():
    table = MIXTURE.sample(given=conditions(200)).drop("shop")
    named = Mixture(regress={"y": "x"}, covariates="age", n_init=4).fit(table)
    model = Mixture(regress={0: [1]}, covariates=[2], n_init=4).fit(table.to_numpy())
    assert model.log_likelihood_ == pytest.approx(named.log_likelihood_)
    assert model.sample(given=np.ones((4, 2))).shape == model.sample(4, given={1: 0, 2: 0}).shape
    assert named.fit(table, start=model).n_iter_ <= 2


TABLE = MIXTURE.sample(given=conditions(40))


@pytest.mark.parametrize(
    ("act", "told"),
    [
        (lambda: Mixture(regress={"y": ["ag"]}).fit(TABLE), "Did you mean 'age'"),
        (lambda: Mixture(regress="y=x").fit(TABLE), "must be a dict"),
        (lambda: Mixture(regress={"y": []}).fit(TABLE), "no predictor"),
        (lambda: Mixture(regress={"y": "x"}, columns={"y": "kernel"}).fit(TABLE), "one: .*'real'"),
        (lambda: Mixture(regress={"y": "x", "x": "age"}).fit(TABLE), "both a response and"),
        (lambda: Mixture(covariates=TABLE.columns).fit(TABLE), "none is left"),
        (lambda: Mixture(covariates="x", fixed={"weights": [0.5, 0.5]}).fit(TABLE), "row to row"),
        (lambda: Mixture(regress=REGRESS, fixed={"means": {"y": [0, 1]}}).fit(TABLE), "no mean"),
        (lambda: Mixture(regress={"y": "x"}, fixed=REGRESSIONS).fit(TABLE), "no term for 'y'"),
        (lambda: Mixture().fit(TABLE).set_params(regress=REGRESS).partial_fit(TABLE), "anew"),
        (lambda: Mixture(regress=REGRESS).fit(TABLE, labels="shop"), "add a copy"),
        (lambda: MIXTURE.sample(3), "Pass them in given="),
        (lambda: CHAIN.sample(3), "Pass them in given="),
        (lambda: MIXTURE.sample(3, given=TABLE), "given has 40 rows"),
        (lambda: MIXTURE.sample(given={"x": 1, "age": 1}), "also needs 'shop'"),
        (lambda: MIXTURE.sample(given={"x": 1, "age": 1, "shop": "c"}), "level of 'shop'"),
        (lambda: Mixture(regress=REGRESS, shared="age").fit(TABLE), "no predictor in regress"),
        (lambda: MIXTURE.query("x"), "no distribution"),
        (lambda: MIXTURE.query("y", {"x": 1}), "depends on 'shop'"),
    ],
)
def test_refusals(act, told):
    with pytest.raises(SoftcountError, match=told):
        act()


@pytest.mark.parametrize("name", ["v1-mixture-conditioned", "v1-hmm-regress"])
def test_version_1_files_score_as_recorded_and_go_on_learning(name):
    recorded = json.loads((FILES / "conditioned.json").read_text())
    model = load(FILES / f"{name}.json")
    assert_allclose(model.score_samples(recorded["rows"]), recorded[name], 1e-12)
    assert model.partial_fit(recorded["rows"]).summary().startswith("Read 84 rows")


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv")

    def shell(line, status=0):
        with pytest.raises(SystemExit) as end:
            run(line.split())
        assert end.value.code == status
        return capsys.readouterr()[bool(status)]

    assert "takes Y=X1,X2" in shell("fit mixture rows.csv --regress y=x,", 2)
    fit = "fit mixture rows.csv --regress y=x,shop --covariate age --json -o model.json"
    expected = Mixture(regress=REGRESS, covariates=["age"]).fit(TABLE)
    assert json.loads(shell(fit))["log_likelihood"] == pytest.approx(expected.log_likelihood_)
    lines = shell("sample model.json -n 2 --given x=1.5 --given shop=b --given age=0").splitlines()
    assert [line.split(",")[1:] for line in lines[1:]] == [["1.5", "b", "0.0"]] * 2
