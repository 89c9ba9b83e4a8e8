"""The conjugate priors that users give in `prior=`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted
from softcount.tables.columns import as_label

FORMS = ("a finite number", "finite: a number or a vector", "finite numbers")


def checked_numbers(prior: object, name: str, given: Any, most: int, rule: str = "positive") -> Any:
    """Numbers in at most `most` dimensions, as tuples. `rule` is any, positive or definite."""
    owner = f"The {name} of a {type(prior).__name__}"
    try:
        value = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.ndim > most or not value.size or not (abs(value) < 1e200).all():
        raise SoftcountError(f"{owner} must be {FORMS[most]}.")
    if rule == "definite" and value.ndim == 2:
        if not _is_definite(value):
            raise SoftcountError(f"{owner} must be symmetric and positive definite.")
    elif rule != "any" and not (value > 0).all():
        raise SoftcountError(f"{owner} must be positive.")
    return _frozen(value.tolist())


def freeze(prior: object, name: str, most: int, rule: str = "positive") -> None:
    object.__setattr__(prior, name, checked_numbers(prior, name, getattr(prior, name), most, rule))


def _is_definite(value: Floats) -> bool:
    if value.shape != value.T.shape or not (value.diagonal() > 0).all():
        return False
    unit = value / np.outer(root := np.sqrt(value.diagonal()), root)
    return np.allclose(unit, unit.T) and bool(np.linalg.eigvalsh(unit)[0] > 1e-15)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@dataclass(frozen=True)
class Dirichlet:
    """For a table of probabilities: density ∝ Π p ^ (concentration - 1).

    `concentration` is one number for every level, a dict by level, a list in the levels' order,
    or a matrix with such a list for each state.
    """

    concentration: Any = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.concentration, Mapping):
            freeze(self, "concentration", 2)
            return
        pairs = self.concentration.items()
        by_level = {as_label(key): checked_numbers(self, "concentration", x, 0) for key, x in pairs}
        object.__setattr__(self, "concentration", by_level)


@dataclass(frozen=True)
class Beta:
    """For two levels: `a` counts for `level`, and `b` for the other.

    `level` may be left out if a = b, or if the levels are 0 and 1 or truth values: then it is 1.
    """

    a: float = 1.0
    b: float = 1.0
    level: Any = None

    def __post_init__(self) -> None:
        freeze(self, "a", 0)
        freeze(self, "b", 0)
        object.__setattr__(self, "level", None if self.level is None else as_label(self.level))


@dataclass(frozen=True)
class Gamma:
    """For the rate of a count: as if `shape` events had been seen in `rate` rows."""

    shape: float = 1.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        freeze(self, "shape", 0)
        freeze(self, "rate", 0)


@dataclass(frozen=True)
class NormalInverseWishart:
    """Σ ~ InverseWishart(freedom, scale), and given Σ, the means ~ Normal(mean, Σ / precision).

    `mean` is a number or a vector, and `scale` a number, a diagonal or a matrix. `freedom`
    defaults to the number of columns + 2, which makes `scale` the mean of Σ.
    """

    mean: Any = 0.0
    precision: float = 1.0
    freedom: float | None = None
    scale: Any = 1.0

    def __post_init__(self) -> None:
        freeze(self, "mean", 1, "any")
        freeze(self, "precision", 0)
        freeze(self, "scale", 2, "definite")
        if self.freedom is not None:
            freeze(self, "freedom", 0)

    def _sized(self, size: int) -> tuple[Floats, float, Floats]:
        """The mean, the freedom and the scale matrix, for `size` columns."""
        mean, scale = np.array(self.mean), np.array(self.scale)
        freedom = size + 2.0 if self.freedom is None else self.freedom
        if {*mean.shape, *scale.shape} - {size} or freedom <= size - 1:
            raise SoftcountError(
                f"For {counted(size, 'real column')}, a NormalInverseWishart needs a mean and a "
                f"scale of that size, or single numbers, and a freedom above {size - 1}."
            )
        return mean * np.ones(size), freedom, scale if scale.ndim == 2 else scale * np.eye(size)


@dataclass(frozen=True)
class NormalInverseGamma:
    """σ² ~ InverseGamma(shape, scale), and given σ², w ~ Normal(mean, σ² precision⁻¹).

    `mean` is a number or a vector, and `precision` a number, a diagonal or a matrix. In a
    regression w is the intercept, if there is one, followed by `coef_`.
    """

    mean: Any = 0.0
    precision: Any = 1.0
    shape: float = 1.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        freeze(self, "mean", 1, "any")
        freeze(self, "precision", 2, "definite")
        freeze(self, "shape", 0)
        freeze(self, "scale", 0)

    def _sized(self, size: int) -> tuple[Floats, Floats]:
        """The mean and the precision matrix of `size` numbers."""
        mean, precision = np.array(self.mean), np.array(self.precision)
        if {*mean.shape, *precision.shape} - {size}:
            raise SoftcountError(
                f"The prior's mean and precision must be single numbers, or cover "
                f"{counted(size, 'coefficient')}, with any intercept first."
            )
        return mean * np.ones(size), precision if precision.ndim == 2 else precision * np.eye(size)
