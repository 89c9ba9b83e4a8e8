"""Parameters with the result of their E-step: where a run of EM stands."""

import math
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from softcount.arrays import Totals


class Learner(Protocol):
    def m_step(self, statistics: Any) -> Self: ...
    def log_prior(self, statistics: Any) -> Totals: ...


Model = TypeVar("Model", bound=Learner)


class Point(NamedTuple, Generic[Model]):
    model: Model
    statistics: Any
    log_likelihood: Totals
    objective: Totals

    def objectives(self) -> list[float]:
        """One for each model of a stack, or else just one."""
        own = self.objective
        return list(own.tolist()) if isinstance(own, np.ndarray) else [own]


def point_at(model: Model, statistics: Any, log_likelihood: Totals) -> Point[Model]:
    is_hopeless = not isinstance(log_likelihood, np.ndarray) and log_likelihood == -math.inf
    prior = 0.0 if is_hopeless else model.log_prior(statistics)
    return Point(model, statistics, log_likelihood, log_likelihood + prior)
