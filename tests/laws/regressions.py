"""Linear-Gaussian regression under the laws."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from laws.problem import Case, Problem, draws
from numpy.testing import assert_allclose
from regression_cases import assert_alike, design, table
from scipy import stats

from softcount import LinearGaussian
from softcount.models.regression.terms import Terms


class RegressionProblem(Problem):
    @property
    def arguments(self):
        return {"y": "y", "sample_weight": self.weights}

    def histories(self):
        return [self.fitted.history_]

    def where_specified(self):
        """The table of parameters says nothing of the predictors."""
        return replace(self, table=self.table.drop_nulls(["a", "b", "g"]))

    def numbers(self, model):
        return model.parameters().fill_nan(None).rows()

    def assert_same(self, one, other):
        assert_alike(one, other)

    def specified(self, model):
        return LinearGaussian.from_parameters(model.parameters(), degree=model.degree)

    def use_small_blocks(self, patch):
        patch.setattr(Terms, "block_size", 29)

    def batches(self):
        order = self.table.with_row_index().sort("g", "a", descending=True)["index"].to_numpy()
        return list(map(self.units, np.split(order, [1, 50])))

    def other_units(self):
        """A penalty depends on units by definition, and only an intercept absorbs an offset."""
        offset = 1e6 if self.template.fit_intercept else 0
        factor = 1 if self.template.penalty else 1e-8
        return {"a": (offset, 1), "b": (0, factor), "y": (offset, 1000)}

    def invariants(self, table, order, units):
        model = self.model().fit(table[order], "y", sample_weight=self.weights[order])
        (means, spreads), (offset, factor) = model.predict(table, True), units.get("y", (0, 1))
        return np.array([means - offset, spreads]) / factor, {"rtol": 0, "atol": 1e-6}

    def check_against_naive(self):
        model, near = self.fitted, self.table.drop_nulls()
        aic = model.aic(self.table, sample_weight=self.weights)
        assert aic == pytest.approx(2 * model.n_parameters_ - 2 * model.log_likelihood_, 1e-11)
        for rows in near, near.with_columns(near["a"] * 1000):
            means = design(rows, model.degree, reference=False) @ [model.intercept_, *model.coef_]
            assert_allclose(model.predict(rows), means, 1e-10)
            if model.estimate != "bayes":  # which scores by a t
                expected = stats.norm.logpdf(rows["y"], means, model.sigma_)
                assert_allclose(model.score_samples(rows), expected, 1e-9)


def make(settings, draw):
    rows = table(draw.seed, 120, 0.1 if draw.gaps else 0)
    weights = np.random.default_rng(draw.seed).integers(1, 4, len(rows)).astype(float)
    # Enough steps to converge, since wholly empty rows slow EM, though they leave its optimum.
    return RegressionProblem(LinearGaussian(tol=0, max_iter=40, **settings), rows, weights)


def case(with_gaps=True, **settings):
    chosen = [draw for draw in draws() if with_gaps or not draw.gaps]
    return Case(partial(make, settings), chosen, has_textbook_step=False, counts_exactly=True)


CASES = {
    "regression": case(),
    "regression-no-intercept": case(False, degree=2, fit_intercept=False),
    "regression-map": case(False, estimate="map"),
    "regression-bayes": case(estimate="bayes"),
    "regression-bayes-powers": case(False, estimate="bayes", degree=2),
    "regression-ridge": case(penalty=1),
    "regression-light-ridge": case(False, penalty=0.1),
}
