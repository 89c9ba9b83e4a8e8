"""Positive columns whose logarithms are Gaussian."""

from typing import Any

import numpy as np

from softcount.arrays import Floats
from softcount.families.base import Family
from softcount.families.gaussian.real import Real
from softcount.families.kinds import register
from softcount.families.parameters import Parameter
from softcount.families.roles import Design
from softcount.families.transforms.base import Scores, Transform
from softcount.families.transforms.family import TransformedKind, on_scale
from softcount.tables.columns import LARGEST, Column
from softcount.tables.kinds import Support

LEAST_LOG, GREATEST_LOG = -700.0, float(np.log(LARGEST)) - 1e-9


class Logarithm(Transform):
    def scores(self, values: Floats) -> Scores:
        logs = np.log(values)
        return Scores(logs, -logs)

    def upper_ends(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(values, 0)))

    def values(self, scores: Floats) -> Floats:
        return np.asarray(np.exp(np.clip(scores, LEAST_LOG, GREATEST_LOG)))

    def moments(self, scores: Any) -> tuple[Floats, Floats]:
        """A posterior predicts a t, whose exponential has no mean. Its Gaussian kernel's serves."""
        centres, scales = scores.args[-2:]
        means = self.values(centres + scales**2 / 2)
        return means, means**2 * np.expm1(np.minimum(scales**2, 200))


@register
class Lognormal(TransformedKind):
    """Numbers above 0 whose logarithms are Gaussian within a state, as incomes often are.

    The logarithms are correlated with real columns as `covariance` says. The parameters are
    `log_mean` and `log_variance` or `log_covariance`, and answers are in the column's own units.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"price": Lognormal()}).fit({"price": [1, 10, 100]})
    >>> low, high = model.query("price").interval(0.5)
    >>> round(low * high)
    100
    """

    name = "lognormal"
    support = Support.POSITIVE
    scale = "log"
    transform = Logarithm()

    @property
    def regression_parameters(self) -> tuple[Parameter, ...]:
        """The declarations of the parameters that a response of this kind has."""
        return tuple(on_scale(parameter, self.scale) for parameter in Real().regression_parameters)

    def regression(self, column: Column, design: Design, n_states: int, covariance: str) -> Family:
        """Make the linear regression of a response's logarithm."""
        return Real().regression(column, design, n_states, covariance)
