"""Regressions in files and the shell. Those in regression_files/ must open in every version."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from regression_cases import table

from softcount import LinearGaussian, SoftcountError, load
from softcount.cli.main import run
from softcount.families.priors import NormalInverseGamma

FILES = Path(__file__).parent / "regression_files"
RECORDED = json.loads((FILES / "recorded.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_version_1_files_answer_as_recorded_and_go_on_learning(name):
    model, rows = load(FILES / f"{name}.json"), FILES / "rows.csv"
    found = [*model.predict(rows, return_std=True), model.score_samples(rows)]
    assert_allclose(found, RECORDED[name], 1e-11)
    if name == "v1-written":
        with pytest.raises(SoftcountError, match="no statistics"):
            model.partial_fit(rows)
    else:
        assert model.partial_fit(rows).summary().startswith("Read 44 rows")
    assert model.prior == (NormalInverseGamma(0, 0.5, 2, 3) if name == "v1-bayes" else None)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["degree"], 3),
        (["target"], "a"),
        (["low"], [0.0]),
        (["parameters", "variance"], 0.0),
        (["parameters", "root"], None),
        (["parameters", "aliased"], [99]),
        (["statistics", "complete"], [[1.0]]),
        (["statistics"], {"surplus": 0.0}),
        (["rule", "prior", "shape"], -1.0),
    ],
)
def test_damage_is_refused(place, value, tmp_path):
    part = document = json.loads((FILES / "v1-bayes.json").read_text())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(SoftcountError, match="damaged"):
        load(tmp_path / "model.json")


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"fit_intercept": False}])
def test_a_table_of_parameters_gives_the_model_back(options):
    frame = table().to_pandas()
    model = LinearGaussian(**options).fit(frame, "y")
    again = LinearGaussian.from_parameters(model.parameters())
    assert_allclose(again.score_samples(frame), model.score_samples(frame), 1e-10)
    assert again.n_parameters_ == model.n_parameters_


def test_keywords():
    model = LinearGaussian.from_parameters(coef=[1, 2], degree=2, intercept=3, sigma=0.5)
    assert_allclose(model.predict([[2]], return_std=True), [[13], [0.5]])
    with pytest.raises(SoftcountError, match=r"'x0'.*written from parameters"):
        model.predict([[np.nan]])
    with pytest.raises(SoftcountError, match="sigma"):
        LinearGaussian.from_parameters(coef=[1])


def test_the_command_line(tmp_path, monkeypatch, capsys):
    def shell(line, status=0):
        with pytest.raises(SystemExit) as end:
            run(line.split())
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed.err if status else printed.out

    def rows(line):
        return pl.read_csv(io.StringIO(shell(line)))

    monkeypatch.chdir(tmp_path)
    frame = table(gaps=0.05)
    frame.write_csv("data.csv")
    frame.drop("y").write_csv("new.csv")
    model = LinearGaussian(estimate="bayes").fit(frame, "y")
    printed = shell("fit regression data.csv --target y --estimate bayes -o model.json")
    assert printed == shell("show model.json") == f"{model.summary()}\n"
    facts = json.loads(shell("show model.json --json"))
    assert (facts["n_rows"], facts["log_evidence"]) == (120, pytest.approx(model.log_evidence_))
    found = rows("predict model.json new.csv").select("prediction", "std", "low", "high")
    assert_allclose(
        found, np.column_stack([*model.predict(frame, True), model.predict_interval(frame)])
    )
    assert_allclose(
        rows("score model.json data.csv")["log_probability"], model.score_samples(frame)
    )
    assert "no column 'y'" in shell("score model.json new.csv", 2)
    assert_allclose(rows("impute model.json data.csv").drop("g"), model.impute(frame).drop("g"))
    assert not any(rows("impute model.json new.csv --draws 2").null_count().row(0))
    answer = json.loads(shell("query model.json y --given a=1 --given g=q --json"))
    assert answer["mean"] == pytest.approx(model.query("y", {"a": 1, "g": "q"}).mean)
    assert rows("sample model.json -n 3").columns == frame.columns
    assert_allclose(rows("show model.json --parameters")["low"], model.parameters()["low"])
    frame.drop_nulls().write_csv("whole.csv")
    line = "fit regression whole.csv --target y --degree 2 --penalty 0.1 --no-intercept --json"
    exact, descended = (json.loads(shell(line + more)) for more in ("", " --solver gd"))
    assert descended["coefficients"] == pytest.approx(exact["coefficients"], abs=1e-4)
    assert (exact["intercept"], len(exact["coefficients"])) == (0, 7)
