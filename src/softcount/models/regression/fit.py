"""All that a fitted regression knows."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from softcount.models.fit import Fit
from softcount.models.regression.coefficients import Coefficients
from softcount.models.regression.factors import Factors
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import LeastSquaresProblem, Rule, residuals, sum_of_squares


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(Fit):
    model: RegressionModel = field(kw_only=False)  # type: ignore[assignment]
    statistics: Factors | None = None  # type: ignore[assignment]
    target: str
    rule: Rule
    solver: str = "exact"

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.model.terms, self.model.solution, self.rule, self.target)

    @property
    def prior_coefficients(self) -> Coefficients:
        assert self.statistics
        prior = LeastSquaresProblem(self.statistics, self.rule).before_rows(self.model.solution)
        return replace(self.coefficients, solution=prior)

    def r_squared(self) -> float:
        """Compute R² on the training rows. Without an intercept, the squares are about zero."""
        assert self.statistics
        terms, triangle = self.model.terms, self.statistics.with_target()
        if self.rule.intercept:
            total = sum_of_squares(triangle[1:, -1] * terms.scales[-1])
        else:
            predicting_zero = -terms.centres[-1] * np.eye(1, terms.size)[0]
            total = sum_of_squares(residuals(triangle, terms, predicting_zero))
        unexplained = sum_of_squares(residuals(triangle, terms, self.model.solution.coefficients))
        return 1 - unexplained / total if total else 1.0
