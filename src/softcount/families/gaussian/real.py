"""The kind of column that is Gaussian within a state."""

from collections.abc import Hashable

from softcount.families.base import Family
from softcount.families.gaussian.bayesian_regression import BayesianLinearRegression
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.families.gaussian.normal_posteriors import (
    NormalInverseGammaPosterior,
    NormalInverseWishartPosterior,
)
from softcount.families.gaussian.regression import RegressionFamily
from softcount.families.kinds import Kind, register
from softcount.families.roles import Design
from softcount.tables.columns import Column
from softcount.tables.kinds import Support

COVARIANCES = ("full", "diag", "tied", "spherical")

IndependentGaussian.conjugate = NormalInverseGammaPosterior
JointGaussian.conjugate = NormalInverseWishartPosterior
LinearGaussianFamily.conjugate = BayesianLinearRegression


@register
class Real(Kind):
    """Measurements that are Gaussian within a state, jointly or apart as `covariance` says.

    Their parameters are `mean` and `variance` or `covariance`. A response has `intercept`,
    `coefficient` and `variance`.

    Examples
    --------
    >>> from softcount import Mixture
    >>> Mixture(1, columns={"age": Real()}).fit({"age": [20, 30, 20, 30]}).means_
    array([[25.]])
    """

    name = "real"
    support = Support.REAL
    is_gaussian = True
    families = (IndependentGaussian, JointGaussian, LinearGaussianFamily)

    def group(self, column: Column, covariance: str) -> Hashable:
        """Tell whether the column is one of those that are jointly Gaussian."""
        return covariance in ("full", "tied") and not column.constant

    def family(self, columns: tuple[Column, ...], n_states: int, covariance: str) -> Family:
        """Make the joint or the independent Gaussian of a group of columns."""
        if self.group(columns[0], covariance):
            return JointGaussian(columns, n_states, is_tied=covariance == "tied")
        return IndependentGaussian(columns, n_states, is_tied=covariance == "spherical")

    def regression(self, column: Column, design: Design, n_states: int, covariance: str) -> Family:
        """Make the linear regression of a response."""
        is_tied = covariance == "tied"
        return RegressionFamily((column,), n_states, is_tied=is_tied, predictors=design)
