"""The conjugate priors that users give in `prior=`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted
from softcount.tables.columns import Label, as_label

Rule = Literal["any", "positive", "definite"]
FORMS = ("a finite number", "finite: a number or a vector", "finite numbers")  # by dimensions


@dataclass(frozen=True)
class Dirichlet:
    """The prior of a table of probabilities, with density ∝ Π p ^ (concentration - 1).

    Parameters
    ----------
    concentration : float, dict or array_like, default 1.0
        One number for every level, a dict by level, a list in the levels' order, or a matrix with
        such a list for each state.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, estimate="bayes", prior=Dirichlet({"a": 1, "b": 1, "c": 3}))
    >>> round(model.fit({"letter": ["a", "a", "b", "a", "b"]}).query("letter")["c"], 6)
    0.3
    """

    concentration: ArrayLike | Mapping[Any, float] = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.concentration, Mapping):
            _freeze(self, "concentration", 2)
            return
        by_level = {
            as_label(level): _checked(self, "concentration", value, 0)
            for level, value in self.concentration.items()
        }
        object.__setattr__(self, "concentration", by_level)


@dataclass(frozen=True)
class Beta:
    """The prior of a column with two levels.

    Parameters
    ----------
    a, b : float, default 1.0
        The pseudo-counts of `level`, and of the other.
    level : label, optional
        It may be left out if a = b, or if the levels are 0 and 1 or truth values: then it is 1.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, estimate="bayes", prior=Beta(3, 3))
    >>> round(model.fit({"heads": [1, 1, 1, 0]}).query("heads")[1], 6)
    0.6
    """

    a: float = 1.0
    b: float = 1.0
    level: Label | None = None

    def __post_init__(self) -> None:
        _freeze(self, "a", 0)
        _freeze(self, "b", 0)
        object.__setattr__(self, "level", None if self.level is None else as_label(self.level))


@dataclass(frozen=True)
class Gamma:
    """The prior of a count's rate: as if `shape` events had been seen in `rate` rows.

    Parameters
    ----------
    shape, rate : float, default 1.0
        Those of the gamma distribution, whose mean is shape / rate.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns="count", estimate="bayes", prior=Gamma(2, 1))
    >>> round(model.fit({"calls": [3, 5, 6]}).query("calls").mean, 6)
    4.0
    """

    shape: float = 1.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        _freeze(self, "shape", 0)
        _freeze(self, "rate", 0)


@dataclass(frozen=True)
class NormalInverseWishart:
    """The prior of jointly Gaussian columns.

    Σ ~ InverseWishart(freedom, scale), and given Σ, the means ~ Normal(mean, Σ / precision).

    Parameters
    ----------
    mean : float or array_like, default 0.0
        A number, or a vector in the order of the columns that the prior is given for.
    precision : float, default 1.0
        The number of rows that the mean is worth.
    freedom : float, optional
        The degrees of freedom. The default, the number of columns + 2, makes `scale` the mean of Σ.
    scale : float or array_like, default 1.0
        A number, a diagonal or a matrix.

    Examples
    --------
    >>> from softcount import Mixture
    >>> prior = {("x", "y"): NormalInverseWishart(mean=[0, 10], precision=2)}
    >>> model = Mixture(1, estimate="bayes", prior=prior).fit({"x": [1.5, 2.5], "y": [7.5, 8.5]})
    >>> model.means_.round(6)
    array([[1., 9.]])
    """

    mean: ArrayLike = 0.0
    precision: float = 1.0
    freedom: float | None = None
    scale: ArrayLike = 1.0

    def __post_init__(self) -> None:
        _freeze(self, "mean", 1, "any")
        _freeze(self, "precision", 0)
        _freeze(self, "scale", 2, "definite")
        if self.freedom is not None:
            _freeze(self, "freedom", 0)


@dataclass(frozen=True)
class NormalInverseGamma:
    """The prior of one Gaussian column, or of a regression.

    σ² ~ InverseGamma(shape, scale), and given σ², w ~ Normal(mean, σ² precision⁻¹). For a column,
    w is its mean. In a regression it is the intercept, if there is one, followed by `coef_`.

    Parameters
    ----------
    mean : float or array_like, default 0.0
        A number or a vector.
    precision : float or array_like, default 1.0
        A number, a diagonal or a matrix.
    shape, scale : float, default 1.0
        Those of the inverse-gamma distribution.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, estimate="bayes", prior=NormalInverseGamma(mean=0, precision=2))
    >>> model.fit({"x": [1.5, 2.5]}).means_.round(6)
    array([[1.]])
    """

    mean: ArrayLike = 0.0
    precision: ArrayLike = 1.0
    shape: float = 1.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        _freeze(self, "mean", 1, "any")
        _freeze(self, "precision", 2, "definite")
        _freeze(self, "shape", 0)
        _freeze(self, "scale", 0)


PRIOR_TYPES = (Beta, Dirichlet, Gamma, NormalInverseGamma, NormalInverseWishart)


def normal_hyperparameters(prior: NormalInverseGamma, size: int) -> tuple[Floats, Floats]:
    """Expand a prior to the mean vector and the precision matrix of `size` numbers."""
    mean, precision = np.array(prior.mean), np.array(prior.precision)
    if {*mean.shape, *precision.shape} - {size}:
        raise SoftcountError(
            f"The prior's mean and precision must be single numbers, or cover "
            f"{counted(size, 'coefficient')}, with any intercept first."
        )
    return mean * np.ones(size), precision if precision.ndim == 2 else precision * np.eye(size)


def wishart_hyperparameters(prior: NormalInverseWishart, size: int) -> tuple[Floats, float, Floats]:
    """Expand a prior to the mean vector, degrees of freedom and scale matrix of `size` columns."""
    mean, scale = np.array(prior.mean), np.array(prior.scale)
    degrees = size + 2.0 if prior.freedom is None else prior.freedom
    if {*mean.shape, *scale.shape} - {size} or degrees <= size - 1:
        raise SoftcountError(
            f"For {counted(size, 'real column')}, a NormalInverseWishart needs a mean and a "
            f"scale of that size, or single numbers, and a freedom above {size - 1}."
        )
    return mean * np.ones(size), degrees, scale if scale.ndim == 2 else scale * np.eye(size)


def _freeze(prior: object, name: str, dimensions: int, rule: Rule = "positive") -> None:
    value = _checked(prior, name, getattr(prior, name), dimensions, rule)
    object.__setattr__(prior, name, value)


def _checked(prior: object, name: str, given: Any, dimensions: int, rule: Rule = "positive") -> Any:
    """Check that these are numbers in at most so many dimensions, and make tuples of them."""
    owner = f"The {name} of a {type(prior).__name__}"
    try:
        value = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.ndim > dimensions or not value.size or not (abs(value) < 1e200).all():
        raise SoftcountError(f"{owner} must be {FORMS[dimensions]}.")
    if rule == "definite" and value.ndim == 2:
        if not _is_definite(value):
            raise SoftcountError(f"{owner} must be symmetric and positive definite.")
    elif rule != "any" and not (value > 0).all():
        raise SoftcountError(f"{owner} must be positive.")
    return _as_tuples(value.tolist())


def _is_definite(matrix: Floats) -> bool:
    if matrix.shape != matrix.T.shape or not (matrix.diagonal() > 0).all():
        return False
    roots = np.sqrt(matrix.diagonal())
    correlations = matrix / np.outer(roots, roots)
    is_symmetric = np.allclose(correlations, correlations.T)
    return is_symmetric and bool(np.linalg.eigvalsh(correlations)[0] > 1e-15)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
