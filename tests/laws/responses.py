"""Responses of every kind, shared coefficients and gaps in predictors, under the laws."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from laws.columns import drawn_table
from laws.mixtures import MixtureProblem
from laws.problem import FEW_STEPS, Case, draws
from numpy.testing import assert_allclose
from oracle import Oracle

from softcount import Mixture

GIVEN = ("real", "category", "real")  # c0 and c1 are the predictors, and c2 may be a covariate


class ResponseProblem(MixtureProblem):
    rounding = 1e-13

    def rows_with_predictors(self):
        return self.table.drop_nulls(["c0", "c1"])

    def sample(self, model, n):
        return model.sample(n, given=self.table.drop_nulls(list(self.conditioned))[:n])

    def check_against_naive(self):
        """A log link leaves SciPy's range long before a line does, so the tails are nearer."""
        model = self.fit(estimate="map")
        oracle = Oracle(model)
        total = oracle.scores(self.table, self.labels) @ self.weights
        assert model.log_likelihood_ == pytest.approx(total, rel=1e-11)
        table = self.table[:15].with_columns(
            pl.col("c0") * 8, pl.col(*self.columns("count", "gamma"), "^$") * 100
        )
        assert_allclose(model.score_samples(table), oracle.scores(table), 1e-9, 1e-12)
        assert_allclose(model.predict_proba(table), oracle.posterior(table), 1e-6, 1e-300)


def make(kinds, settings, labelled, draw):
    """Labels keep the states apart, which so few rows of such responses would not."""
    random, n_rows = np.random.default_rng(draw.seed), 2 * draw.n_rows
    states = np.arange(n_rows) % draw.n_states
    table = drawn_table(
        GIVEN + kinds, random, states, lambda name: random.random(n_rows) < draw.gaps / 2
    )
    labels = [int(state) if random.random() < labelled else None for state in states]
    template = Mixture(
        draw.n_states,
        regress={name: ["c0", "c1"] for name in table.columns[len(GIVEN) :]},
        columns=dict(zip(table.columns, GIVEN + kinds, strict=True)),
        estimate=draw.estimate,
        **settings,
        **FEW_STEPS,
    )
    problem = ResponseProblem(template, table, random.integers(1, 4, n_rows) * 1.0, labels)
    return replace(problem, start=problem.fit(estimate="map", n_init=1, max_iter=1))


def case(kinds, **settings):
    """A Newton step is no textbook's M-step. tests/estimators/test_responses.py checks its end."""
    return Case(partial(make, kinds, settings, 0.6), draws(), has_textbook_step=False)


CASES = {
    "responses": case(("count", "category", "gamma", "proportion"), covariates=["c2"]),
    "responses-shared": case(("real", "ordinal", "negative-binomial", "category"), shared=["c1"]),
}
