"""Column kinds, and matching columns and levels."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from softcount import Mixture, NaiveBayes, SoftcountError, SoftcountWarning

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")

ROWS = range(40)
SIZES = np.random.default_rng(0).normal(size=40)


def fitted(cells, name="c", library=dict, **settings):
    return Mixture(1, **settings).fit(library({name: cells, "size": SIZES}))


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([row % 10 for row in ROWS], "category"),
        ([row % 11 for row in ROWS], "real"),
        ([None if row == 5 else row % 3 * 1.0 for row in ROWS], "category"),
        ([row % 3 / 2 for row in ROWS], "real"),
        ([f"{row}.5" for row in ROWS], "real"),
        ([f"0{row % 20}" for row in ROWS], "category"),
        ([row % 2 == 0 for row in ROWS], "category"),
        (["strongly agree with it", "do not agree at all"] * 20, "category"),
        (["2 doors", "4 doors"] * 20, "category"),
        ([f"see you at gate {row}" for row in ROWS], "text"),
    ],
)
def test_kinds_come_from_values(library, cells, kind):
    assert fitted(cells, library=library).columns_["c"] == kind


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("id", list(ROWS), "numbers the rows"),
        ("name", [f"n{row}" for row in ROWS], "all different"),
        ("start_date", [45292 + row for row in ROWS], "as a spreadsheet numbers them"),
        ("Day", [45292 + row for row in ROWS], "as a spreadsheet numbers them"),
        ("gone", [None] * 40, "is empty"),
        *(
            ("when", [make(1 + row % 28) for row in ROWS], "dates or times")
            for make in (
                lambda day: datetime.date(2024, 1, day),
                lambda day: datetime.time(1, day),
                datetime.timedelta,
                "2024-01-{:02}".format,
                "{}/1/2024".format,
                "{} Jan 2024".format,
                "March {}, 2024".format,
            )
        ),
    ],
)
def test_columns_that_are_ignored(library, name, cells, reason):
    with pytest.warns(SoftcountWarning, match=f"Ignored '{name}', as .*{reason}"):
        assert fitted(cells, name, library).columns_[name] == "ignore"


def test_a_named_kind_wins():
    assert fitted(list(ROWS), "id", columns={"id": "count"}, estimate="ml").query(
        "id"
    ).mean == pytest.approx(19.5)
    with pytest.raises(SoftcountError, match=r"no column 'sise'. Did you mean 'size'"):
        fitted(list(ROWS), columns={"sise": "real"})
    with pytest.raises(SoftcountError, match="Did you mean 'category'"):
        fitted(list(ROWS), columns={"c": "categorical"})


@pytest.mark.parametrize(
    "cells",
    [
        *([form.format(row) for row in ROWS] for form in ("{},5", "1,{:03}", "${}", "{}.5 mm")),
        ["#DIV/0!", *map(str, SIZES[1:])],
    ],
)
def test_spoilt_numbers_do_not_pass_as_levels(cells):
    with pytest.raises(SoftcountError, match=r"'c' looks numeric, but has '[^']*' in row 1\b"):
        fitted(cells)


@pytest.mark.parametrize("slip", ["CAFÉ", "café.", "cafe\u0301", "ｃａｆé", "café "])
def test_levels_and_classes_that_look_alike_get_a_notice(slip):
    cells = ["café", "tea", slip, "tea"] * 10
    with pytest.warns(SoftcountWarning, match="look alike .* in 'c'"):
        assert fitted(cells, estimate="ml").query("c")[slip] == 0.25
    with pytest.warns(SoftcountWarning, match="look alike"):
        NaiveBayes().fit(SIZES[:, None], cells)


def test_levels_are_matched_by_what_they_say():
    for trained, asked in (3, "3"), (3, 3.0), (True, "TRUE"), ("café", "cafe\u0301"):
        model = Mixture(1, estimate="ml").fit({"c": [trained] * 3 + [type(trained)(0)] * 9})
        assert np.exp(model.score_samples({"c": [asked]})) == pytest.approx([0.25])


def test_columns_are_matched_by_name(penguins):
    model = NaiveBayes().fit(penguins, "species")
    other = penguins.select(pl.lit("x").alias("extra"), *penguins.columns[::-1])
    assert_array_equal(model.predict_proba(other), model.predict_proba(penguins))
    with pytest.raises(SoftcountError, match="needs 'sex'"):
        model.predict(penguins.drop("sex"))


@pytest.mark.parametrize("container", [np.array, list])
@pytest.mark.parametrize("unit", ["D", "us", "ns"])
def test_numpys_dates_are_dates_in_any_unit(container, unit):
    days = np.array([*["2024-01-01", "2024-01-02"] * 19, "NaT", "NaT"], f"M8[{unit}]")
    with pytest.warns(SoftcountWarning, match="dates or times"):
        assert fitted(container(days)).columns_["c"] == "ignore"
    levels = fitted(container(days), columns={"c": "category"}).query("c")
    assert [str(level)[:10] for level in levels] == ["2024-01-01", "2024-01-02"]


@pytest.mark.parametrize(
    ("X", "told"),
    [
        ([{"a": 1.5}, [2.5]], "Some rows of X are dicts"),
        ({1: SIZES, "1": SIZES}, "'1' repeats"),
        ({"a": np.ones((3, 2))}, "'a' is a table"),
    ],
)
def test_misshapen_containers_are_refused(X, told):
    with pytest.raises(SoftcountError, match=told):
        Mixture(1).fit(X)
