"""Levels, and the order of columns, through keywords and the table of parameters."""

from datetime import date, datetime

import polars as pl
import pytest
from numpy.testing import assert_allclose

from softcount import BayesNet, Mixture, SoftcountError


@pytest.mark.parametrize(
    "levels",
    [
        [date(2020, 1, 2), date(2021, 3, 4)],
        [datetime(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5, 6)],
        [2.0, 10.5],
        [-1, 2**60 + 1],
        [False, True],
        ["1.1", "1.10"],
        ["007", "8"],
        ["2020-01-02", "20200103"],
        ["1.5", "inf"],
    ],
)
@pytest.mark.parametrize(
    "model", [Mixture(1, columns="category"), BayesNet("a -> b", columns="category")]
)
def test_levels_come_back_as_they_were(model, levels):
    rows = pl.DataFrame({"a": [levels[at] for at in (0, 1, 1, 0, 1)], "b": list("xxyyy")})
    again = type(model).from_parameters(model.fit(rows).parameters())
    assert_allclose(again.score_samples(rows), model.score_samples(rows))
    drawn = again.sample(200)["a"]
    assert drawn.dtype == rows["a"].dtype
    assert drawn.unique().sort().to_list() == levels


def test_a_network_without_arcs_lists_its_categories_first():
    net = BayesNet.from_parameters(
        rates={"n": 2}, variances={"y": 1, "x": 1}, intercepts={"x": 0}, probabilities={"a": [1]}
    )
    assert list(net.columns_) == ["a", "x", "y", "n"]


def test_a_level_on_a_parameter_that_has_none_is_refused():
    table = BayesNet.from_parameters(variances={"x": 1}).parameters()
    with pytest.raises(SoftcountError, match="intercept of 'x' needs a finite value"):
        BayesNet.from_parameters(table.with_columns(table["level"].scatter(0, "low")))
