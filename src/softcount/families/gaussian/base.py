"""What the Gaussian families share: the scale of the prior, and the floor on variances."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from softcount.arrays import Flags, Floats, Values
from softcount.errors import SoftcountError, listing
from softcount.families.base import Family, PriorRule
from softcount.families.entries import Entries, Slot, arrange
from softcount.families.gaussian import prior_scale
from softcount.families.parameters import Axis, Domain, Parameter, Role
from softcount.families.statistics import Moments, Sums
from softcount.kernels.independent import add_moments
from softcount.threads import Threads

FLOOR = 1e-9  # no variance falls below this share of the column's typical one
COLLAPSED = 2 * FLOOR
LOG_TAU = float(np.log(2 * np.pi))

MEAN = Parameter("mean", role=Role.MEAN)
VARIANCE = Parameter("variance", Domain.POSITIVE, role=Role.VARIANCE)
COVARIANCE = Parameter("covariance", axis=Axis.COLUMN, role=Role.VARIANCE)
INTERCEPT = Parameter("intercept", role=Role.INTERCEPT)
COEFFICIENT = Parameter("coefficient", axis=Axis.TERM, role=Role.COEFFICIENT)


def moments(values: Floats, weights: Floats) -> Moments:
    """By state and column, of the cells that are observed."""
    count, mean, scatter = np.zeros((3, len(weights), values.shape[1]))
    add_moments(values, weights, count, mean, scatter)
    return Moments({"count": count, "mean": mean, "scatter": scatter})


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """What all four covariance types share.

    The prior is `pseudo_rows` rows per state with the `typical` variances. They sit at the state's
    own mean, wherever that is, so the distance between states never enters a variance.
    """

    shared: bool = False  # one variance for all columns, or one covariance for all states
    typical: Floats | None = None
    pseudo_rows: float = 0.0
    extra_rows: Any = 0.0  # beside a `prior`: rows that count for the variances alone

    statistic_parts = ("count", "mean", "scatter")
    statistics_type = Moments
    can_overshoot = False
    signed_statistics = ("mean", "scatter")
    layout_properties = "varying", "_units"

    @cached_property
    def varying(self) -> Flags:
        return np.array([not column.constant for column in self.columns])

    @property
    def scale(self) -> Floats:
        assert self.typical is not None
        return self.typical

    @abstractmethod
    def averaged(self, values: Floats) -> Floats:
        """The mean over all that share a variance."""

    @property
    def n_sharing(self) -> int:
        return self.n_states if self.shared else 1

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        return replace(self, pseudo_rows=rule.pseudo_rows)

    def with_scale(
        self, pooled: Sums, known: Sums | None, values: Values, threads: Threads
    ) -> Self:
        if known:
            typical = prior_scale.of_known_states(known, pooled)
        else:
            # Among this many rows the prior hardly counts, and a floor needs less care still.
            some = values[:: 1 + len(values) // (250_000 if self.pseudo_rows else 20_000)]
            typical = prior_scale.of_hidden_states(some, self.n_states, threads)
            if len(some) < len(values) and not typical[self.varying].all():
                typical = prior_scale.of_hidden_states(values, self.n_states, threads)
        if self.user_prior:  # a column that has yet to vary takes its prior's word
            spread = self.user_prior["spread"].min(axis=0)
            spread = spread if len(spread) == len(typical) else spread[:: len(typical) + 1]
            typical = np.where(typical < 1e-240, np.fmax(spread, typical), typical)
        faint = self.varying & (typical < 1e-240)
        if faint.any():
            names = [self.columns[place].name for place in np.flatnonzero(faint)]
            raise SoftcountError(f"The values of {listing(names)} differ too little. Rescale them.")
        return replace(self, typical=np.where(self.varying, typical, 1.0))

    def centres(self, statistics: Sums) -> Floats:
        """The new means: as fixed, or as counted."""
        if "mean" not in self.fixed:
            return statistics["mean"]
        return np.where(self.fixed["mean"], self.parameters["mean"], statistics["mean"])

    def given_or(self, entries: Entries, part: str, other: str, slots: list[Slot]) -> Floats:
        """Variances may come as a covariance's diagonal, and the other way round."""
        given = arrange(entries, part, slots, self.n_states)
        return np.where(np.isnan(given), arrange(entries, other, slots, self.n_states), given)
