"""The checked settings of one fit."""

from dataclasses import dataclass, field

import numpy as np

from softcount.families.base import PriorRule
from softcount.families.entries import Entries
from softcount.learning.em import Report
from softcount.learning.watch import Watch


@dataclass(frozen=True)
class FitSettings:
    rule: PriorRule
    n_init: int | None  # None leaves it to the search, and 0 begins at the labelled rows alone
    max_iter: int
    tol: float
    accelerate: bool
    random: np.random.Generator
    report: Report | None
    start: Entries = field(default_factory=dict)
    fixed: Entries = field(default_factory=dict)
    watch: Watch = field(default_factory=Watch)
