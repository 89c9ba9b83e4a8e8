"""Kernel and nearest-neighbour densities under the laws."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from density_cases import MODELS, table
from laws.problem import Case, Problem, draws, log_jacobian
from numpy.testing import assert_allclose

from softcount import NeighborDensity


class DensityProblem(Problem):
    def fit_to_save(self):
        return self.model().fit(self.table, sample_weight=np.linspace(0.5, 3, len(self.table)))

    def made_up(self, model):
        used = self.columns("real", "category")
        return [rows.select(used) for rows in super().made_up(model)]

    def numbers(self, model):
        return model.parameters().rows()

    def assert_same(self, one, other):
        assert_allclose(self.scores(one), self.scores(other), 1e-9, 1e-9)
        assert one.log_likelihood_ == pytest.approx(other.log_likelihood_, 1e-9)
        assert one.bic(self.table) == pytest.approx(other.bic(self.table), 1e-9)

    def use_small_blocks(self, patch):
        """A density is fitted in one piece."""

    def batches(self):
        rows = self.table.with_row_index().sort("kind", descending=True, nulls_last=True)
        return list(map(self.units, np.split(rows["index"].to_numpy(), [20, 40])))

    def other_units(self):
        return {"a": (0, 1e-8), "b": (1e4, 20)}

    def invariants(self, table, order, units):
        model = self.model()
        if units and isinstance(model, NeighborDensity):
            model.set_params(n_neighbors=self.fitted.n_neighbors_)
        model.fit(table[order], sample_weight=self.weights[order])
        scores = model.score_samples(table) + log_jacobian(table, units)
        filled = model.impute(table)["a"] / units.get("a", (0, 1))[1]
        return np.array([scores, filled]), {"rtol": 1e-7, "atol": 1e-7}

    def check_against_naive(self):
        """The sums themselves meet plain NumPy in the tests of the density models."""
        total = self.scores(self.fitted) @ self.weights
        assert self.fitted.log_likelihood_ == pytest.approx(total, 1e-11)


def make(model, draw):
    weights = np.random.default_rng(draw.seed).integers(1, 4, 60).astype(float)
    return DensityProblem(model, pl.from_pandas(table(draw.seed)), weights)


def case(model):
    complete = [draw._replace(gaps=0) for draw in draws()]  # gaps hide nothing from a density
    absent = {"uses_em": False, "has_textbook_step": False, "has_parameters": False}
    return Case(partial(make, model), complete, counts_exactly=True, **absent)


CASES = {repr(model).replace(" ", ""): case(model) for model in MODELS}
