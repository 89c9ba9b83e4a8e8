"""All that a fitted HMM knows."""

from dataclasses import dataclass, field
from typing import ClassVar

from softcount.models.fit import StateFit
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.tables.sequences import Timeline


@dataclass(frozen=True, eq=False, kw_only=True)
class HMMFit(StateFit):
    model: HiddenMarkovModel = field(kw_only=False)
    timeline: Timeline

    usual_name: ClassVar[str] = "state"
