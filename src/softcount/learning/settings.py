"""The checked settings of one fit."""

from dataclasses import dataclass, field

import numpy as np

from softcount.learning.checkpoints import Watch
from softcount.learning.progress import Report
from softcount.models.source import Assumptions


@dataclass(frozen=True)
class FitSettings(Assumptions):
    """Besides where a fit begins, how EM runs."""

    max_iter: int
    tol: float  # the least gain of a step, per unit of weight
    accelerate: bool
    random: np.random.Generator
    report: Report | None
    watch: Watch = field(default_factory=Watch)
