"""A model reads later files as it read its own, and no command harms a file or ends obscurely."""

import json
import os
import pickle
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import softcount
from softcount import HMM, Mixture, NaiveBayes, SoftcountError, SoftcountWarning, load, read
from softcount.cli.main import run
from softcount.learning.em import EM
from softcount.tables import columns
from softcount.tables.reading import File, Options

AGES = [20.5, 30.5, -99, 40.5, 28.5] * 4


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and give its status, its output and its messages."""
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"age": AGES, "pay": -99.0 + np.arange(20), "n": [1, 3] * 10}).write_csv("a.csv")

    def command(line):
        with pytest.raises(SystemExit) as end:
            run(shlex.split(line))
        return end.value.code, *capsys.readouterr()

    return command


def mean(name, path="m.json"):
    return load(path).query(name).mean


@pytest.mark.parametrize("choice", ["-k 1", "-k 1 --memory 200", "-k 1 --covariance full,diag"])
def test_codes_and_weights_hold_for_later_files(shell, choice):
    fit = f"fit mixture a.csv {choice} --estimate ml --missing age=-99 --weights n -o m.json"
    assert shell(fit)[0] == 0
    assert json.loads(Path("m.json").read_text())["reading"] == {
        "missing": ["age=-99"],
        "weights": "n",
    }
    Path("b.csv").write_text("AGE,pay,N\n-99,-99,30\n50,-90,10\n")
    assert shell("impute m.json b.csv")[1].splitlines()[1].split(",")[0] != "-99"
    assert shell("impute m.json b.csv --not-missing age=-99")[1].splitlines()[1] == "-99,-99,30"
    model, gaps = load("m.json"), {"age": [None, 50], "pay": [-99, -90]}
    for twin in model, pickle.loads(pickle.dumps(model)):
        assert twin.score_samples("b.csv") == pytest.approx(model.score_samples(gaps))
    expected = softcount.evaluate(model, gaps, sample_weight=[30, 10]).metrics
    assert softcount.evaluate(model, "b.csv").metrics == pytest.approx(expected)
    before = mean("pay")
    shell("update m.json b.csv")
    assert mean("pay") == pytest.approx((40 * before - 99 * 30 - 90 * 10) / 80)
    assert mean("age") > 25
    assert "reading" in json.loads(Path("m.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["naive-bayes --target n", "hmm -k 1", "network", "regression --target pay", "density"]
)
def test_every_model_remembers_through_an_update(shell, model):
    shell(f"fit {model} a.csv --missing age=-99 -o m.json")
    shell("update m.json a.csv")
    shell("update m.json a.csv")
    assert "\n-99," not in shell("impute m.json a.csv")[1]
    assert json.loads(Path("m.json").read_text())["reading"] == {"missing": ["age=-99"]}


def test_a_later_file_without_weights_is_said(shell):
    shell("fit mixture a.csv -k 1 --weights n -o m.json")
    Path("b.csv").write_text("age,pay\n1,2\n")
    assert "weights in 'n', which b.csv lacks" in shell("update m.json b.csv")[2]
    assert "weights" not in shell("update m.json b.csv --weights ''")[2]


def test_marks_and_orders_that_were_found_settle_later_doubts(shell):
    rows = "".join(f"{day:02}/01/2024;{day},5\n" for day in range(1, 20))
    Path("a.csv").write_text("day;x\n" + rows)
    model = HMM(1, time="day").fit("a.csv")
    Path("b.csv").write_text("day;x\n02/03/2024;1.234\n01/03/2024;2\n")
    plain = {"day": ["2024-03-02", "2024-03-01"], "x": [1234, 2]}
    assert model.score_samples("b.csv") == pytest.approx(model.score_samples(plain))
    # A file that shows the other mark has its way.
    Path("c.csv").write_text("day,x,y\n2024-03-01,1.234,0.5\n")
    plain = {"day": ["2024-03-01"], "x": [1.234]}
    assert model.score_samples("c.csv") == pytest.approx(model.score_samples(plain))


@pytest.mark.parametrize("layout", [{"header": [1, 2]}, {"skip": [2]}])
def test_a_layout_is_remembered_and_costs_a_plain_file_no_row(shell, layout):
    Path("a.csv").write_text("size,kind\ncm,which one\n1.5,u\n2.5,v\n3.5,u\n")
    model = Mixture(1).fit(read("a.csv", **layout))
    Path("b.csv").write_text("size,kind\n1.5,u\n2.5,v\n3.5,u\n")
    assert len(model.predict("a.csv")) == len(model.predict("b.csv")) == 3


def test_a_model_without_a_header_reads_its_own_output(shell):
    Path("a.csv").write_text("1.5,2.5\n2.5,\n3.5,1.5\n4.5,0.5\n")
    shell("fit mixture a.csv -k 1 --header 0 -o m.json")
    shell("impute m.json a.csv -o b.csv")
    assert len(load("m.json").predict("a.csv")) == len(load("m.json").predict("b.csv")) == 4


def test_filled_percentages_are_read_back(shell):
    Path("a.csv").write_text("share,fee\n1.5%,$2.5\n,$3.5\n2.5%,\n3.5%,$1\n")
    shell("fit mixture a.csv -k 1 -o m.json")
    shell("impute m.json a.csv -o b.csv")
    assert read("b.csv").dtypes == [pl.Float64, pl.Float64]


def test_an_ordinary_file_adds_nothing_to_the_model_file(shell):
    shell("fit mixture a.csv -k 1 -o m.json")
    assert "reading" not in json.loads(Path("m.json").read_text())


def test_labels_reach_the_summary_and_the_page(shell):
    Path("a.csv").write_text("Q1,Q2\nYour <b>age</b>?,Pay\n20.5,$5.5\n30.5,$7\n41.5,$6\n")
    Mixture(1).fit(File("a.csv", Options(header=[1, 2]))).save("m.json")
    assert "Your <b>age</b>?" in load("m.json").summary()
    assert "Pay ($)" in load("m.json").summary()
    load("m.json").report("m.html")
    assert "Your &lt;b&gt;age" in Path("m.html").read_text()


def test_use_names_the_columns_and_spares_the_roles(shell):
    shell("fit regression a.csv --target age --use 'P*' -o m.json")
    assert load("m.json").columns_ == {"pay": "real", "n": "ignore"}
    shell("fit mixture a.csv -k 1 --use age --kind category --weights n -o m.json")
    assert load("m.json").columns_ == {"age": "category", "pay": "ignore"}
    assert "Did you mean 'age'" in shell("fit mixture a.csv --use agee")[2]


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("fit mixture a.csv -k 1 --start m.json -o m.json", "is an input"),
        ("fit network a.csv --expert m.json --report m.json", "is an input"),
        ("fit network a.csv --structure arcs.txt -o ./arcs.txt", "is an input"),
        ("fit mixture a.csv --checkpoint a.csv", "is an input"),
        ("impute m.json '**/a.csv' -o a.csv", "is an input"),
        ("sample m.json -o kept.csv", "read-only"),
        ("update kept.json a.csv", "read-only"),
        ("fit mixture a.csv -o other.csv", "a model is no .csv"),
        ("update m.json a.csv -o m.onnx", "a model is no .onnx"),
        ("report m.json a.csv -o m.pdf", "a page is no .pdf"),
        ("sample m.json -n 1000000000000", "GB of memory"),
    ],
)
def test_files_are_left_as_they_were(shell, line, told):
    shell("fit mixture a.csv -k 1 -o m.json")
    Path("arcs.txt").write_text("n -> age")
    for name in "kept.csv", "kept.json":
        Path(name).write_bytes(Path("m.json").read_bytes())
        Path(name).chmod(0o444)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, message = shell(line)
    assert status == 2
    assert told in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_open_stream_is_written_to_and_not_replaced(shell):
    shell("fit mixture a.csv -k 1 -o m.json")
    Path("all.csv").write_text("old\n")
    with Path("all.csv").open("a") as stream:
        shell(f"sample m.json -n 1 -o /dev/fd/{stream.fileno()}")
    assert Path("all.csv").read_text().splitlines()[:2] == ["old", "age,pay,n"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
@pytest.mark.parametrize("name", ["b.csv", "b.csv.gz", "b.parquet", "b.jsonl", "b.xlsx"])
def test_a_full_disk(shell, name):
    shell("fit mixture a.csv -k 1 -o m.json")
    Path(name).symlink_to("/dev/full")
    assert f"Cannot write {name}: No space left" in shell(f"sample m.json -n 900 -o {name}")[2]


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_a_full_standard_output(shell):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "softcount", "inspect", "a.csv"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.stderr == "Error: Cannot write standard output: No space left on device.\n"


@pytest.mark.parametrize("n_rows", [2, 500])
def test_a_huge_cell(shell, monkeypatch, n_rows):
    monkeypatch.setattr(columns, "LONGEST_CELL", 5000)
    table = pl.DataFrame({"note": ["a b"] * n_rows + ["x" * 6000]})
    table.write_csv("a.csv")
    for X in table, table.to_pandas(), "a.csv":
        with pytest.raises(SoftcountError, match="'note' has a cell of over 5,000 characters"):
            Mixture(1).fit(X)


@pytest.fixture
def ctrl_c(monkeypatch):
    """Press Ctrl-C as the next EM run begins to finish, and count those runs."""
    finish, runs = EM.finish, []

    def interrupted(*arguments):
        runs.append(None)
        os.kill(os.getpid(), signal.SIGINT)
        return finish(*arguments)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: monkeypatch.setattr(EM, "finish", interrupted) or runs
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_in_the_fit_saves_it_and_skips_the_bootstrap(shell, ctrl_c):
    runs = ctrl_c()
    status, _, _ = shell("fit mixture a.csv -k 3 --starts 1 --tol 0 --bootstrap 9 -o m.json")
    assert (status, len(runs), load("m.json").converged_) == (130, 1, False)


def test_ctrl_c_as_a_bootstrap_begins_is_not_swallowed(shell, ctrl_c):
    model = Mixture(2, n_init=1).fit("a.csv")
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        model.bootstrap("a.csv", 5)


def test_quadratic_work_is_refused():
    with pytest.raises(SoftcountError, match="10,001 classes"):
        NaiveBayes().fit(np.zeros((10_001, 1)), np.arange(10_001))
    codes = pl.int_range(25_000, eager=True).scatter(range(10_000), None)
    with pytest.raises(SoftcountError, match="15,000 levels and 10,000 gaps"):
        softcount.BayesNet(search="hill-climb", columns="category").fit({"a": codes})


@pytest.mark.parametrize("verb", ["score", "score_samples", "bic", "aic"])
def test_lengths_in_the_place_of_y_are_noticed(verb):
    X = np.arange(12.0)[:, None]
    with pytest.warns(SoftcountWarning, match="pass it as lengths="):
        getattr(HMM(1).fit(X), verb)(X, [4, 8])
