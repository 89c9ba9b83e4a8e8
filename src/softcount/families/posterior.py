"""What every conjugate posterior provides, for variational Bayes and for users' priors.

Under `estimate="bayes"` a family passes through three forms. During EM it is `variational`: its
parameters and `jensen_gap` make its own log probabilities the posterior's E log p, so the same
kernels serve. Afterwards it is `predictive`, and its answers are averaged over the posterior.
Criteria judge it `at_mean`.
"""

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

Likelihood = TypeVar("Likelihood", bound=Family)
Priors = Mapping[str, Any]  # by column: a user's prior, or a list with one for each state


class Predictive:
    """Marks a subclass of a family whose answers are averaged over the posterior."""


class Marginal(NamedTuple):
    """The posterior of each number of a part, `where` it is not certain."""

    where: Flags
    name: str  # of a distribution in scipy.stats
    arguments: Mapping[str, Any]  # that distribution's, in the shape of the part


@dataclass(frozen=True, eq=False)
class Posterior(ABC, Generic[Likelihood]):
    """The posterior of a family's parameters after the `counted` statistics.

    The family's `prior` holds the hyperparameters, as the statistics of pseudo-rows. Fixed
    parameters are certain.
    """

    family: Likelihood
    counted: Sums

    takes: ClassVar[tuple[type, ...]]  # the users' priors
    predictive_type: ClassVar[Any] = None  # the family that predicts, if the means will not do

    @property
    def prior(self) -> Sums:
        assert self.family.prior
        return self.family.prior

    @cached_property
    def total(self) -> Sums:
        return self.prior + self.counted

    # The prior

    @classmethod
    def owners(cls, family: Likelihood) -> Sequence[Column]:
        """The columns under whose names the family's priors are given."""
        return family.columns[family.n_predictors :]

    @classmethod
    @abstractmethod
    def user_prior(cls, family: Likelihood, priors: Priors) -> dict[str, Floats]:
        """The user's priors as arrays, with NaN where there is none."""

    @classmethod
    def flat(cls, statistic: str) -> float:
        """The pseudo-statistic of a flat prior. Without it, plain estimates give the mode."""
        return 1.0

    @classmethod
    def primed(
        cls, family: Likelihood, pooled: Sums, known: Sums | None, values: Values
    ) -> Likelihood:
        """The family with the user's prior in the place of its default one."""
        parts = dict((family.prior or pooled * 0.0).parts)
        for part, given in family.user_prior.items():
            pseudo = given if family.keeps_posterior else given - cls.flat(part)
            if (pseudo < 0).any():
                raise SoftcountError(
                    "With a concentration or shape below 1 a prior has no mode, so "
                    "estimate='map' cannot use it. Raise it, or use estimate='bayes'."
                )
            parts[part] = np.where(np.isnan(pseudo), parts[part], pseudo)
        return replace(family, prior=family.statistics_type(parts))

    @classmethod
    def hyperparameters(cls, family: Likelihood) -> dict[str, Floats]:
        """All of the family's prior, as a model file keeps it."""
        assert family.prior
        return dict(family.prior.parts)

    @classmethod
    def hyperparameter_shapes(cls, family: Likelihood) -> dict[str, tuple[int, ...]]:
        return {part: family.unknown(part).shape for part in family.statistic_parts}

    @classmethod
    def with_hyperparameters(cls, family: Likelihood, parts: Mapping[str, Floats]) -> Likelihood:
        """The family, set to keep a posterior under this prior."""
        return replace(family, keeps_posterior=True, prior=family.statistics_type(dict(parts)))

    @classmethod
    def with_expert(cls, family: Likelihood, expected: Sums, trace: float) -> Likelihood:
        """Under the statistics that an expert expects, and a `trace` of the default prior."""
        assert family.prior
        return replace(family, prior=expected + family.prior * trace)

    # The posterior

    @abstractmethod
    def log_evidence(self) -> float:
        """log ∫ prior × exp(`expected_log_probability` of the counted statistics)."""

    @abstractmethod
    def mean(self) -> dict[str, Floats]:
        """The posterior means of the parameters."""

    @abstractmethod
    def expected_logs(self) -> dict[str, Any]:
        """The fields under which the family's log probabilities are the posterior's E log p."""

    @abstractmethod
    def marginals(self, part: str) -> list[Marginal]:
        """The posterior of each number of one parameter."""

    def variational(self) -> Likelihood:
        """The family for the variational E-step."""
        return replace(self.family, counted=self.counted, **self.expected_logs())

    def at_mean(self) -> Likelihood:
        """The plain family at the posterior's means, even from one that averages."""
        return replace(self.plain_family(), parameters=self.mean(), counted=None, jensen_gap=0.0)

    def predictive(self) -> Likelihood:
        """The family whose parameters are the means, and whose answers are the averages."""
        family = replace(self.at_mean(), counted=self.counted)
        return _recast(family, self.predictive_type) if self.predictive_type else family

    def plain_family(self) -> Likelihood:
        """The family without the averaging of a `Predictive`."""
        plain = next(base for base in type(self.family).__mro__ if not issubclass(base, Predictive))
        return _recast(self.family, plain)

    def fixed_or(self, part: str, values: Floats) -> Floats:
        """The parameter where it is fixed, and elsewhere these values."""
        fixed = self.family.fixed.get(part)
        return values if fixed is None else np.where(fixed, self.family.parameters[part], values)

    def is_fixed(self, part: str) -> Flags:
        return self.family.fixed.get(part, np.zeros(self.family.unknown(part).shape, bool))


def _recast(family: Likelihood, family_class: Any) -> Likelihood:
    members = {field.name: getattr(family, field.name) for field in fields(family)}
    result: Likelihood = family_class(**members)
    return result


def as_list(given: Any) -> list[Any]:
    """The priors that are given for a column: one, or one for each state."""
    return list(given) if isinstance(given, list | tuple) else [given]


def by_state(given: Any, n_states: int, name: str) -> list[Any]:
    """A column's prior in each state."""
    if not isinstance(given, list | tuple):
        return [given] * n_states
    if len(given) != n_states:
        raise SoftcountError(
            f"Give one prior for {name!r}, or a list of {n_states:,}: one for each state, or for "
            "each setting of the parents."
        )
    return list(given)
