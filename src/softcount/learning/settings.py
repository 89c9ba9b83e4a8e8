"""The checked settings of one fit."""

from dataclasses import dataclass, field

import numpy as np

from softcount import checks
from softcount.errors import SoftcountError
from softcount.families.base import PriorRule
from softcount.families.entries import Entries
from softcount.learning.checkpoints import Watch
from softcount.learning.progress import Report
from softcount.models.source import Assumptions


@dataclass(frozen=True)
class FitSettings:
    rule: PriorRule
    n_init: int | None  # None leaves it to the search, and 0 begins at the labelled rows alone
    max_iter: int
    tol: float  # the least gain of a step, per unit of weight
    accelerate: bool
    random: np.random.Generator
    report: Report | None
    start: Entries = field(default_factory=dict)
    fixed: Entries = field(default_factory=dict)
    watch: Watch = field(default_factory=Watch)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self.rule, self.start, self.fixed, self.n_init)


def prior_rule(
    estimate: object, smoothing: object, default: float | None, n_states: int
) -> PriorRule:
    """Turn the arguments `estimate` and `smoothing`, which has a `default`, into the weak prior."""
    if checks.one_of("estimate", estimate, ("ml", "map", "bayes")) == "ml":
        if smoothing is not None:
            raise SoftcountError(
                "smoothing is a prior, so it needs estimate='map' or 'bayes', not 'ml'."
            )
        return PriorRule(0.0, None)
    pseudo_count = default if smoothing is None else checks.number("smoothing", smoothing, 0)
    if estimate == "bayes" and pseudo_count == 0:
        raise SoftcountError("Under estimate='bayes', smoothing must be above 0.")
    return PriorRule(1 / n_states, pseudo_count, estimate == "bayes")


def remaining(forget: object) -> float:
    """Turn the argument `forget` into the fraction of their weight that earlier rows keep."""
    fraction = checks.number("forget", forget, 0)
    if fraction >= 1:
        raise SoftcountError(f"forget must be from 0 to below 1, not {forget!r}.")
    return 1 - fraction
