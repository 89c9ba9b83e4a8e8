"""The means and covariances of a fit's Gaussian columns, in scikit-learn's shapes."""

import numpy as np

from softcount.arrays import Floats
from softcount.families.entries import Slot, arrange
from softcount.families.gaussian.base import COVARIANCE, MEAN, VARIANCE
from softcount.families.parameters import Axis, Parameter
from softcount.models.states.fit import StateFit


def means(fit: StateFit) -> Floats:
    """Give the (states, columns) means, without the columns that have a part in a regression."""
    return _arranged(fit, MEAN)


def covariances(fit: StateFit) -> Floats:
    """Give the covariances of the same columns, in the shape for the fit's covariance type."""
    if fit.covariance in ("full", "tied"):
        size = len(_names(fit))
        matrices = _arranged(fit, COVARIANCE).reshape(len(fit.states), size, size)
        return matrices[0] if fit.covariance == "tied" else matrices
    variances = _arranged(fit, VARIANCE)
    return variances if fit.covariance == "diag" else variances.max(axis=1, initial=0)


def _names(fit: StateFit) -> tuple[str, ...]:
    return tuple(column.name for column in fit.columns if column.is_gaussian and column.is_plain)


def _arranged(fit: StateFit, parameter: Parameter) -> Floats:
    """A constant column has no covariance with the others, which is 0 here."""
    names = _names(fit)
    slots: list[Slot] = [(name, names if parameter.axis is Axis.COLUMN else None) for name in names]
    return np.nan_to_num(arrange(fit.entries, parameter.name, slots, len(fit.states)))
