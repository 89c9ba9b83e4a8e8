"""What every conjugate posterior provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from softcount.arrays import Flags, Floats, Values
from softcount.errors import SoftcountError
from softcount.families.base import Family
from softcount.families.statistics import Sums
from softcount.tables.columns import Column

LEAST_LOG = -500.0  # E log p stops here, so that its exponential never rules a row out

Own = TypeVar("Own", bound=Family)
Priors = Mapping[str, Any]  # by column: a typed prior, or a list with one for each state


class Predictive:
    """Marks a subclass of a family whose answers are averaged over the posterior."""


class Marginal(NamedTuple):
    """The posterior of each number of a part, `where` it is not certain."""

    where: Flags
    name: str  # of a distribution in scipy.stats
    arguments: Mapping[str, Any]  # its own, in the shape of the part


@dataclass(frozen=True, eq=False)
class Posterior(ABC, Generic[Own]):
    """Of a family's parameters, after the `counted` statistics. Held parameters are certain.

    The family's `prior` holds the hyperparameters, as the statistics of pseudo-rows.
    """

    family: Own
    counted: Sums

    takes: ClassVar[tuple[type, ...]]  # the typed priors
    # What is taken from a typed prior under "map", so that plain estimates give the mode.
    flat: ClassVar[Mapping[str, float]] = {}
    averaging: ClassVar[Any] = None  # the family that predicts, if the mean parameters do not

    @property
    def prior(self) -> Sums:
        assert self.family.prior
        return self.family.prior

    @cached_property
    def total(self) -> Sums:
        return self.prior + self.counted

    # The prior

    @classmethod
    def owners(cls, family: Own) -> Sequence[Column]:
        """The columns under whose names the family's priors are given."""
        return family.columns

    @classmethod
    @abstractmethod
    def stated(cls, family: Own, priors: Priors) -> dict[str, Floats]:
        """Typed priors as arrays, with NaN where there is none."""

    @classmethod
    def primed(cls, family: Own, pooled: Sums, known: Sums | None, values: Values) -> Own:
        """The family with what is stated in the place of its weak prior."""
        parts = dict((family.prior or pooled * 0.0).parts)
        for part, given in family.stated.items():
            own = given if family.conjugate else given - cls.flat.get(part, 0.0)
            if (own < 0).any():
                raise SoftcountError(
                    "With a concentration or shape below 1 a prior has no mode, so "
                    "estimate='map' cannot use it. Raise it, or use estimate='bayes'."
                )
            parts[part] = np.where(np.isnan(own), parts[part], own)
        return replace(family, prior=family.statistics_type(parts))

    # The posterior

    @abstractmethod
    def log_evidence(self) -> float:
        """log ∫ prior × exp(`expected_log_probability` of the counted statistics)."""

    @abstractmethod
    def mean(self) -> dict[str, Floats]: ...

    @abstractmethod
    def expected_logs(self) -> dict[str, Any]:
        """The fields under which the family's own log probabilities are the posterior's E log p."""

    @abstractmethod
    def marginals(self, part: str) -> list[Marginal]: ...

    def variational(self) -> Own:
        """The family for the variational E-step."""
        return replace(self.family, counted=self.counted, **self.expected_logs())

    def at_mean(self) -> Own:
        """The plain family at the posterior's means, even from one that averages."""
        plain = next(base for base in type(self.family).__mro__ if not issubclass(base, Predictive))
        family: Own = recast(self.family, plain)
        return replace(family, parameters=self.mean(), counted=None, jensen_gap=0.0)

    def predictive(self) -> Own:
        """The family whose parameters are the means, and whose answers are the averages."""
        family = replace(self.at_mean(), counted=self.counted)
        return recast(family, self.averaging) if self.averaging else family

    def held_or(self, part: str, values: Floats) -> Floats:
        held = self.family.held.get(part)
        return values if held is None else np.where(held, self.family.parameters[part], values)

    def is_held(self, part: str) -> Flags:
        return self.family.held.get(part, np.zeros(self.family.unknown(part).shape, bool))


def recast(family: Family, kind: Any) -> Any:
    return kind(**{field.name: getattr(family, field.name) for field in fields(family)})


def by_state(given: Any, n_states: int, name: str) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * n_states
    if len(given) != n_states:
        raise SoftcountError(
            f"Give one prior for {name!r}, or a list of {n_states:,}: one for each state, or for "
            "each setting of the parents."
        )
    return list(given)
