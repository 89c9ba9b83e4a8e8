"""The reading options, `inspect`, and tables on their way out."""

import io
import json
import sys
from pathlib import Path

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from softcount import load
from softcount.tables.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")

NOTES = ["=SUM(A1:A2)", "@home", "-2+3", "-5"]
TABLE = "day,size,note\n" + "".join(f"{n},{n % 5}.5,{NOTES[n % 4]}\n" for n in range(1, 13))


@pytest.fixture
def shell(command, monkeypatch):
    Path("table.csv").write_text(TABLE)

    def with_input(line, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        return command(line)

    return with_input


def test_reading_options_reach_the_fit(shell):
    Path("odd.txt").write_bytes("Отчёт\nland:n\nNA:1,250\nNA:-99\nРФ:3,750\nend\n".encode("cp1251"))
    printed = shell(
        "fit mixture odd.txt -k 1 --estimate ml -o model.json --encoding cp1251 --separator : "
        "--decimal , --header 2 --footer 1 --missing -99 --no-markers"
    )
    assert "Read as missing: '-99'." in printed.out
    assert load("model.json").query("n").mean == pytest.approx(2.5)
    assert load("model.json").query("land")["NA"] == pytest.approx(2 / 3)


def test_standard_input(shell):
    fitted = shell("fit mixture table.csv -k 1 -o model.json").out
    assert shell("fit mixture - -k 1", TABLE.encode()).out == fitted
    scored = shell("score model.json table.csv").out
    assert shell("score model.json -", TABLE.encode()).out == scored


@pytest.mark.parametrize(
    "model", ["naive-bayes --target note", "hmm -k 1 --time day", "network --target note"]
)
def test_a_header_in_another_case(shell, model):
    shell(f"fit {model} table.csv -o model.json")
    Path("upper.csv").write_text(TABLE.replace("day,size,note", "DAY,Size,Note"))
    for command in "predict", "score":
        plain, upper = (shell(f"{command} model.json {name}.csv") for name in ("table", "upper"))
        assert upper.out == plain.out.replace("day,size,note", "DAY,Size,Note")
        assert upper.err == plain.err


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.xlsx", "a.jsonl", "a.parquet"])
def test_output_follows_the_extension(shell, name):
    shell("fit mixture table.csv -k 1 -o model.json")
    shell(f"impute model.json table.csv -o {name}")
    assert read(name).equals(read("table.csv"))
    assert shell("inspect - --json", Path(name).read_bytes()).out.count('"n_rows": 12') == 1


def test_formulas_stay_text(shell):
    shell("fit mixture table.csv -k 1 -o model.json")
    printed = shell("impute model.json table.csv")
    notes = pl.read_csv(io.StringIO(printed.out))["note"]
    assert set(notes) == {"'=SUM(A1:A2)", "'@home", "'-2+3", "-5"}
    assert "apostrophe before 9 cells" in printed.err
    shell("impute model.json table.csv -o out.xlsx")
    names, *rows = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert {row[names.index("note")] for row in rows} == set(NOTES)  # a formula would read as 0


def test_output_has_one_decimal_mark(shell):
    Path("german.csv").write_text("size;name\n1,5;a\n;a\n2,5;a\n")
    shell("fit mixture german.csv -k 1 -o model.json")
    assert shell("impute model.json german.csv").out.split() == [
        "size,name",
        "1.5,a",
        "2.0,a",
        "2.5,a",
    ]


def test_inspect(shell):
    rows = "".join(f"{n},25;0{n % 2};{n or 'lost'};\x1b[31m\n" for n in range(12))
    Path("odd.csv").write_text("Title\nsize;code;age;[b]\n" + rows + "NA;00;5;x\n")
    printed = shell("inspect odd.csv").out
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[:2] == [
        "odd.csv: CSV, encoding 'utf-8', separator ';', header row 2",
        "13 rows and 4 columns.",
    ]
    assert "size real numbers, decimal comma NA 0.25, 1.25, 2.25 1 12" in lines
    assert r"[b] category text \x1b[31m, x 0 2" in lines
    assert "'lost' in row 1" in lines[-1]
    columns = json.loads(shell("inspect odd.csv --json").out)["columns"]
    assert [column["kind"] for column in columns] == ["real", "category", None, "category"]


@pytest.mark.parametrize(
    "arguments",
    [
        "regression --target Size",
        "naive-bayes --target Group",
        "density",
        "network --target Group",
        "hmm --sequence Unit --time Step --starts 1",
        "mixture -k 1:2 --starts 1",
    ],
)
def test_held_out_rows_in_another_case_with_hostile_text(shell, arguments):
    hostile = "\x1b[31m[/b]\u202e"
    names = f"Unit;Step;Size;Group;Weight;x{hostile}\n"
    rows = "".join(
        f"{n // 20};{n % 20};{n % 13},5;{n % 2}{hostile};{n % 7 and 1};{n * n % 17 or 'NA'}\n"
        for n in range(40)
    )
    Path("rows.csv").write_text(names + rows, "utf-16")
    Path("upper.csv").write_text(names.upper() + rows, "utf-16")
    weights = "" if "hmm" in arguments else "--weights Weight"
    kind, _, options = arguments.partition(" ")
    fit = shell(f"fit {kind} rows.csv {options} {weights} --test upper.csv -o model.json")
    same, upper = (shell(f"evaluate model.json {name}.csv {weights}") for name in ("rows", "upper"))
    assert same.out == upper.out
    assert same.out in fit.out
    assert "Read as missing: 'NA'." in fit.out
    assert not set("".join([*fit, *upper])) & {"\x1b", "\u202e"}
