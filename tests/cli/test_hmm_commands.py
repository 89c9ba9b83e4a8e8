"""Every command on a CSV log of interleaved, numbered units, beside the library's answers."""

import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same

from softcount import HMM, load

FIT = "fit hmm log.csv --sequence unit --time at --kind faults=count --starts 3"
TRUTH = HMM.from_parameters(
    initial=[0.7, 0.3],
    transitions=[[0.9, 0.1], [0.2, 0.8]],
    means={"heat": [60, 70]},
    variances={"heat": [4, 9]},
    rates={"faults": [0.5, 4]},
    sequence="unit",
    time="at",
)
HOURS = pl.datetime(2024, 1, 31) + pl.duration(hours="at")
# How the times are written, their step, and the time that follows the last.
TIMES = {
    "numbers": (pl.col("at") + 1990, "1", "2020"),
    "dates": (pl.date(2024, 1, 31) + pl.duration(days="at"), "1d", "2024-03-01"),
    "times": (HOURS.dt.strftime("%F %H:%M"), "1h", "2024-02-01T06:00:00"),
    "zoned": (HOURS.dt.strftime("%FT%T+01:00"), "auto", "2024-02-01T05:00:00"),
}


def write_log(times):
    """Unit 10 sorts after 9 as a number, one row is skipped, and one cell is empty."""
    table = TRUTH.sample(lengths=[30, 30]).with_columns(pl.col("unit") + 9, times.alias("at"))
    table[4, "heat"] = None
    table = table[np.random.default_rng(0).permutation(np.delete(np.arange(60), 7))]
    table.write_csv("log.csv")
    return table


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.filterwarnings("error::softcount.SoftcountWarning")
def test_every_command(command, kind):
    def table(line):
        return pl.read_csv(io.StringIO(command(line).out))

    times, step, following = TIMES[kind]
    numbered, log = write_log(pl.col("at")), write_log(times)
    facts = json.loads(command(f"{FIT} --time-step {step} -o m.json --json").out)
    model = HMM(sequence="unit", time="at", time_step=1, columns={"faults": "count"}, n_init=3)
    assert_same(load("m.json"), model.fit(numbered))
    assert (facts["n_rows"], facts["columns"]) == (59, {"heat": "real", "faults": "count"})
    assert facts["bic"] == pytest.approx(model.bic(numbered))
    assert_allclose(facts["transitions"], model.transitions_)

    predicted = table("predict m.json log.csv")
    assert predicted[:, :4].equals(pl.read_csv("log.csv"))
    assert_array_equal(predicted["prediction"], model.predict(numbered))
    assert_allclose(predicted["probability_1"], model.predict_proba(numbered)[:, 1])
    assert_allclose(table("score m.json log.csv")["log_probability"], model.score_samples(numbered))
    filled = table("impute m.json log.csv")
    assert_allclose(filled["heat"], model.impute(numbered)["heat"])
    assert filled.drop("heat").equals(pl.read_csv("log.csv").drop("heat"))
    assert len(table("impute m.json log.csv --draws 2").drop_nulls()) == 2 * len(log)

    ahead = table("forecast m.json log.csv --steps 2 --interval 0.5")
    assert ahead["unit"].to_list() == [9, 9, 10, 10]
    assert str(ahead["at"][0]).startswith(following)
    assert_allclose(ahead["heat_low"], model.forecast(numbered, 2, interval=0.5)["heat_low"])

    command("sample m.json -n 4 --sequences 3 --state-column state -o new.csv")
    assert table("predict m.json new.csv")["unit"].to_list() == [0] * 4 + [1] * 4 + [2] * 4
    assert "expected stay" in command("show m.json").out
    assert len(table("show m.json --parameters").filter(part="transition")) == 4
    assert "95% interval" in command("query m.json heat --given faults=3").out


@pytest.mark.parametrize("allowed", ["line", "110,011,001"])
def test_allowed_moves(command, allowed):
    write_log(pl.col("at"))
    assert "Time steps are uneven" in command(f"{FIT} -k 3 --allowed {allowed} -o m.json").err
    assert_array_equal(load("m.json").transitions_ > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])


@pytest.mark.parametrize(
    ("line", "told"),
    [
        (f"{FIT} --allowed 11,01,1", "2 × 2"),
        (f"{FIT} --allowed upward", "left-to-right"),
        (f"{FIT} --time-step 1", "take a unit"),
        ("fit hmm log.csv --time at", "must not repeat"),
    ],
)
def test_bad_input_exits_2(command, line, told):
    write_log(TIMES["dates"][0])
    assert told in " ".join(command(line, status=2).err.split())


def test_the_commands_in_the_manual(command):
    page = (ROOT / "docs" / "hmm.md").read_text(encoding="utf-8")
    exec(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)[0], {})
    for line in re.findall(r"^softcount (.*)", page, re.M):
        command(line)
    assert len(pl.read_csv(Path("ahead.csv"))) == 5 * 7
