"""What selection, curves and the bootstrap need of an estimator, which they fit again and again.

Everything else that they know of a model comes from its `Fit`.
"""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from softcount.learning.settings import FitSettings
from softcount.models.fit import Fit
from softcount.tables.sequences import Timeline


class Traits(NamedTuple):
    """What an estimator's class and arguments say about it, before any fit."""

    n_jobs: int | None = None
    memory: int | str | None = None
    timeline: Timeline | None = None  # how rows make sequences, if they do
    predicts_any_column: bool = False  # so that y names a column of X, and stays in X
    target: str | int | None = None  # the column that such a model predicts unless told otherwise
    state_count: str | None = None  # the argument that counts hidden states, for the ratio test
    default_criterion: str = "bic"  # of `select`
    is_normalised: bool = True  # whether its density integrates to 1


@runtime_checkable
class Learner(Protocol):
    """Any estimator or pipeline that follows scikit-learn's conventions."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Self: ...

    def fit(self, *arguments: Any, **keywords: Any) -> object: ...


@runtime_checkable
class Refittable(Learner, Protocol):
    """An estimator of this library."""

    def __softcount_fit__(self) -> Fit:
        """Give all that was learned, or raise if nothing was."""

    def __softcount_traits__(self) -> Traits: ...

    def __softcount_chosen__(self, fit: Fit, selection: Any) -> None:
        """Take this fit in place of the present one, and keep the `Selection` that chose it."""


@runtime_checkable
class Resamplable(Refittable, Protocol):
    """An estimator that EM fits, and that can therefore be refitted under other weights."""

    def __softcount_primed__(self, X: Any, sample_weight: Any, labels: Any, lengths: Any) -> Fit:
        """Fit a copy for no steps from the present parameters, and give its fit.

        That restores the prior, which is scaled to the rows and which a model file lacks.
        """

    def __softcount_refitting__(self, random_state: Any) -> AbstractContextManager[FitSettings]:
        """Give the settings of refits, whose progress is reported until the context ends."""
