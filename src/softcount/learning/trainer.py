"""What an estimator that EM fits hands down to its trainer, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from softcount import checks
from softcount.learning.checkpoints import Watch
from softcount.learning.progress import Report
from softcount.learning.settings import FitSettings, prior_rule
from softcount.models.fit import Fit
from softcount.tables.inputs import Inputs
from softcount.tables.resources import Resources
from softcount.types import RandomState

TrainedFit = TypeVar("TrainedFit", bound=Fit)


@dataclass(frozen=True, kw_only=True)
class EMOptions:
    """An estimator's arguments about EM, as the user gave them."""

    estimate: str
    smoothing: float | None
    default_smoothing: float | None
    n_init: int | None
    default_n_init: int | None
    max_iter: int
    tol: float
    accelerate: bool
    random_state: RandomState
    resources: Resources
    report: Report | None
    watch: Callable[[object], Watch]  # that of a first fit, given its start

    def settings(self, n_states: int) -> FitSettings:
        """Check the arguments, and make of them the settings for a model of so many states."""
        n_init = self.default_n_init
        if self.n_init is not None:
            n_init = checks.whole("n_init", self.n_init, 1)
        return FitSettings(
            rule=prior_rule(self.estimate, self.smoothing, self.default_smoothing, n_states),
            n_init=n_init,
            max_iter=checks.whole("max_iter", self.max_iter, 0),
            tol=checks.number("tol", self.tol, 0),
            accelerate=bool(self.accelerate),
            random=checks.generator(self.random_state),
            report=self.report,
        )


@dataclass(frozen=True)
class Trained(Generic[TrainedFit]):
    """A fit and its notices. These wait until it is stored, as a filter may make errors of them."""

    fit: TrainedFit
    announce: Callable[[], None] = lambda: None


class Trainer(Protocol[TrainedFit]):
    """Turns inputs and earlier fits into a new fit, and changes none of them."""

    def fit(self, inputs: Inputs, start: TrainedFit | None) -> Trained[TrainedFit]:
        """Learn from these rows alone, beginning at the parameters of any `start`."""

    def partial_fit(self, inputs: Inputs, old: TrainedFit, kept: float) -> Trained[TrainedFit]:
        """Learn from these rows and from those of `old`, whose weights are multiplied by `kept`."""

    def merge(self, old: TrainedFit, other: TrainedFit) -> Trained[TrainedFit]:
        """Learn from the statistics of two fits."""
