"""The examples in the README and the manual run as they are written."""

import re
import shutil
from functools import partial

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator

import softcount

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


def commands(page):
    """The first block of shell commands, if it is on the examples and uses softcount alone."""
    lines = "".join(blocks(page, "sh")[:1]).replace("\\\n", "").splitlines()
    is_runnable = lines and "examples/" in lines[0] and lines[0].startswith("softcount ")
    return lines if is_runnable else []


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_opening_commands(page, command):
    for line in commands(page):
        command(line.removeprefix("softcount "))


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "examples" / "README.md"]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            goal = page.parent / path if path else page
            assert goal.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", goal.read_text("utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
                assert anchor in anchors, (page.name, path, anchor)


def test_the_index_shows_each_example_with_its_picture():
    index = (ROOT / "examples" / "README.md").read_text("utf-8")
    for script in (ROOT / "examples").glob("*.py"):
        assert re.search(rf"\({script.name}\).*images/{script.stem}\.png", index), script.name
        assert f'savefig("{script.stem}.png"' in script.read_text("utf-8")


def test_the_manual_names_all_that_is_public():
    manual = set(re.findall(r"\w+", "".join(page.read_text("utf-8") for page in PAGES)))
    names = set(softcount.__all__)
    for kind in (getattr(softcount, name) for name in softcount.__all__):
        if hasattr(kind, "fit"):
            names |= set(dir(kind)) - set(dir(BaseEstimator))
    assert not {name for name in names if not name.startswith(("_", "set_"))} - manual


def test_the_five_jobs_of_the_readme(command):
    random, side = np.random.default_rng(0), np.arange(60) // 10 % 2
    answers = {name: np.where(side ^ (random.random(60) < 0.1), "yes", "no") for name in "abc"}
    answers["a"][::7] = ""
    texts = [
        f"{['see you at lunch', 'win cash now'][is_spam]} {at}" for at, is_spam in enumerate(side)
    ]
    numbers = {"x": random.normal(size=60) + 8 * side, "y": random.normal(size=60)}
    tables = {
        "mail": {"text": texts, "label": np.where(side, "spam", "ham")},
        "new": {"text": ["win cash now"]},
        "survey": {"x": numbers["x"], "a": answers["a"]},
        "log": {"machine": np.arange(60) // 30, "day": np.arange(60) % 30, "x": numbers["x"]},
        "records": dict(zip(("cough", "fever", "disease"), answers.values(), strict=True)),
        "rows": {"x": np.append(numbers["x"], 4), "y": np.append(numbers["y"], 9)},
    }
    for name, cells in tables.items():
        pl.DataFrame(cells).write_csv(f"{name}.csv")
    readme, names = PAGES[0].read_text("utf-8"), {n: getattr(softcount, n) for n in dir(softcount)}
    for name in "Mixture", "HMM":  # fewer starts, for time
        names[name] = partial(names[name], n_init=1)
    printed, results = [], []
    for shell, python in re.findall(r"\| (`softcount (?:fit|discover) .*) \| (.*) \|", readme):
        fit, use = re.findall("`softcount (.*?)`", shell)
        command(fit + " --starts 1" * (" -k " in fit))
        printed.append(command(use).out)
        fit, use = re.findall("`(.*?)`", python)
        exec(fit, names)
        results.append(eval(use, names))
    spam, groups, forecast, disease, odd = results
    assert spam.tolist() == pl.read_csv(printed[0].encode())["prediction"].to_list() == ["spam"]
    assert groups.tolist() == pl.read_csv("segments.csv")["prediction"].to_list()
    assert len(set(zip(groups, side, strict=True))) == 2
    assert_allclose(forecast["x"], pl.read_csv(printed[2].encode())["x"])
    assert disease["yes"] > 0.7
    assert f"{disease['yes']:.4f}" in printed[3]
    assert odd["row"][0] + 1 == pl.read_csv(printed[4].encode())["row_number"][0] == 61
