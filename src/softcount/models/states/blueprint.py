"""What the user asks of a model with one state per row, before any row has been seen."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from softcount import checks
from softcount.errors import SoftcountError, counted, listing
from softcount.families.gaussian.real import COVARIANCES
from softcount.families.parameters import Parameter
from softcount.models.states.fit import StateFit
from softcount.models.states.model import StateSource
from softcount.models.states.priors import StatePriors
from softcount.tables.columns import Column, Index, Label
from softcount.tables.encoding import Rows
from softcount.tables.inputs import Inputs
from softcount.tables.sequences import Timeline
from softcount.threads import Threads
from softcount.types import ColumnKeys, FixedLike, KindsLike, Regressions

StateFitType = TypeVar("StateFitType", bound=StateFit)


class TableInfo(NamedTuple):
    """What a fit remembers of its table, besides the columns."""

    target: str | None  # the name of the column of labels
    named: bool
    library: str | None = None
    timeline: Timeline | None = None


@dataclass(frozen=True, kw_only=True)
class Blueprint(ABC, Generic[StateFitType]):
    """An estimator's arguments about its model. A subclass says where the states come from."""

    kinds: KindsLike | None
    estimate: str
    prior: object
    fixed: FixedLike | None
    covariance: str = "diag"
    regress: Regressions | None = None
    covariates: ColumnKeys | None = None
    threshold: float | None = None  # above which a number is on
    class_prior: object = None

    model_name: ClassVar[str]
    noun: ClassVar[str]  # for a state, in messages
    latent: ClassVar[tuple[Parameter, ...]]  # all that the states themselves may have
    is_classifier: ClassVar[bool] = False  # whether labels make the states, or only name some
    default_target: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        checks.one_of("covariance", self.covariance, COVARIANCES)

    @abstractmethod
    def states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        """Name the states, from the rows' labels and the states of a start or of earlier rows."""

    @abstractmethod
    def blank(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> StateFitType:
        """Make a fit whose model has neither parameters nor a prior."""

    def layout(
        self, columns: tuple[Column, ...], states: tuple[Label, ...], info: TableInfo
    ) -> StateFitType:
        """Make a blank fit with the user's priors, and with any levels that only these name."""
        blank = self.blank(columns, states, info)
        if self.prior is None:
            return blank
        priors = StatePriors.of(self.prior, self.estimate, blank)
        blank = self.blank(priors.widened(columns), states, info)
        return replace(blank, model=priors.imposed_on(blank.model, states))

    def source(
        self, layout: StateFitType, inputs: Inputs, rows: Rows, threads: Threads
    ) -> StateSource[Any]:
        """Lay out the encoded rows of some inputs for EM."""
        return layout.model.source(rows, threads, inputs.table.row_names)

    def announce(self, fit: StateFitType) -> None:
        """Give the notices about a new fit that only this class of model has."""


@dataclass(frozen=True, kw_only=True)
class HiddenBlueprint(Blueprint[StateFitType]):
    """The user chooses the number of states, by an argument that is named after the `noun`."""

    n_states: int

    most_states: ClassVar[int]
    spare_name: ClassVar[str]  # for a state that no label names

    def states(self, labels: Sequence[Label], before: Sequence[Label]) -> tuple[Label, ...]:
        argument = f"n_{self.noun}s"
        size = checks.whole(argument, self.n_states, 1, self.most_states)
        if before and len(before) != size:
            raise SoftcountError(
                f"{argument} is {size}, but the model to go on from has {len(before)}."
            )
        usual = Index(tuple(before or range(size)))
        if all(usual.find(label) >= 0 and not isinstance(label, bool) for label in labels):
            return tuple(usual.labels)
        marks_unknown = -1 in labels and all(label in range(-1, size) for label in labels)
        if len(labels) > size or marks_unknown:
            raise SoftcountError(
                f"The labels {listing(labels)} do not fit {counted(size, self.noun)}. Leave "
                f"unknown labels empty (None or NaN), or raise {argument}."
            )
        return (*labels, *self._spare_labels(labels, size - len(labels)))

    def _spare_labels(self, labels: Sequence[Label], count: int) -> list[Label]:
        candidates: Any = itertools.count()
        if not all(type(label) is int for label in labels):
            candidates = (f"{self.spare_name} {n}" for n in itertools.count(len(labels)))
        return list(itertools.islice((x for x in candidates if x not in labels), count))
