"""`fit outliers`, the commands that take its model, and `impute --draws`."""

import json
from io import StringIO

import numpy as np
import polars as pl


def test_odd_rows(command):
    a, noise = np.random.default_rng(0).normal(size=(2, 100))
    rows = pl.DataFrame({"a": a, "b": a + 0.1 * noise})
    rows[4, "b"] = 2.0
    rows.write_csv("rows.csv")
    facts = json.loads(command("fit outliers rows.csv --contamination 0.01 -o m.json --json").out)
    assert facts["n_outliers"] == 1
    flags = pl.read_csv(StringIO(command("predict m.json rows.csv").out))
    assert flags["outlier"].arg_true().to_list() == [4]
    odd = pl.read_csv(StringIO(command("unusual m.json rows.csv -n 1").out))
    assert (odd["row_number"][0], odd["score"][0]) == (5, flags["score"][4])
    assert command("score m.json rows.csv").out.startswith("a,b,score\n")
    assert "only scores rows" in command("impute m.json rows.csv", 2).err
    assert "Read 200 rows" in command("update m.json rows.csv").out


def test_each_imputation_has_its_own_parameters(command):
    seen = np.random.default_rng(0).normal(size=20)
    rows = pl.DataFrame({"y": [*seen, *[None] * 180], "g": ["u", "v"] * 100})
    rows.write_csv("rows.csv")
    rows[10:].write_csv("others.csv")
    command("fit mixture rows.csv -k 1 -o m.json")
    copies = pl.read_csv(StringIO(command("impute m.json rows.csv --draws 40").out))
    spread = copies.group_by("imputation").agg(pl.mean("y"))["y"].std()
    assert 0.65 < spread / (seen.std() / 20**0.5) < 1.3  # one set of parameters would give 0.3
    assert "same parameters" in command("impute m.json others.csv --draws 2").err
