"""Student's t: what real columns predict, averaged over their means and variances."""

from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import Floats, Integers, Values
from softcount.families.distribution import Distribution
from softcount.families.gaussian.base import Gaussian
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.posterior import Predictive
from softcount.kernels.student import add_student


def peak_ratio(freedom: Any, size: Any) -> Floats:
    """log of a t's density at its centre, over that of the Gaussian with the same scale."""
    from scipy.special import betaln, gammaln

    half = np.maximum(size, 1) / 2
    logs = gammaln(half) - betaln(freedom / 2, half) - half * np.log(freedom / 2)
    return np.asarray(logs * (size > 0))


def tail(freedom: Any, size: Any, distances: Floats) -> Floats:
    """What the log density loses at these squared distances from the centre."""
    return np.asarray((freedom + size) / 2 * np.log1p(distances / freedom))


class Student(Predictive, Gaussian):
    """A Gaussian whose covariance is divided by χ²(ν) / ν."""

    @cached_property
    def _gaussian(self) -> Any:
        return self.posterior().kernel_of_predictive()

    @cached_property
    def _freedom(self) -> Floats:
        return np.asarray(self.posterior().marginal_freedom)

    def distribution(self, place: int, states: Integers) -> Any:
        from scipy.stats import t

        normal, freedom = self._gaussian.distribution(place, states), self._freedom
        return t(freedom[states, place % freedom.shape[1]], *normal.args)


class VectorStudent(Student):
    """All the columns are divided by the same χ²."""

    def _measured(self, block: Any, values: Floats) -> tuple[Floats, Floats, Integers]:
        """By state and row, the Gaussian's log peak and squared distance; and the cells shown."""
        peaks = self._gaussian.log_peaks(block)
        self._gaussian.add_log_probability(block, logs := np.zeros_like(peaks))
        shown = (~np.isnan(values) & self.varying).sum(axis=1)
        return peaks, np.maximum(2 * (peaks - logs), 0), shown

    def add_log_probability(self, block: Any, out: Floats) -> None:
        peaks, distances, shown = self._measured(block, getattr(block, "values", block))
        freedom = self._freedom[:, :1]
        ratios = peak_ratio(freedom, np.arange(len(self.columns) + 1)).take(shown, axis=1)
        out += peaks + ratios - tail(freedom, shown, distances)

    def _given(self, values: Floats) -> tuple[Floats, Floats]:
        """By state and row, the freedom of the gaps, and the factor on their scale."""
        _, distances, shown = self._measured(self.prepare(values), values)
        freedom = self._freedom[:, :1]
        return freedom + shown, np.sqrt((freedom + distances) / (freedom + shown))

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        freedom, factors = (own[states, np.arange(len(states))] for own in self._given(values))
        factors *= np.sqrt(freedom / np.maximum(random.chisquare(freedom), 1e-100))
        centres = self.fill(values, 1.0 * (np.arange(self.n_states)[:, None] == states))
        return centres + (self._gaussian.draw(values, states, random) - centres) * factors[:, None]

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        from scipy.stats import t

        answer = self._gaussian.query(values, place, posterior)
        if not self.varying[place]:
            return answer  # type: ignore[no-any-return]
        (centres, scales), (freedom, factors) = answer._components.args, self._given(values)
        components = t(freedom[:, 0], centres, scales * factors[:, 0])
        return Distribution._mixture(answer.name, posterior, components)


class JointStudent(VectorStudent, JointGaussian):
    pass


class SphericalStudent(VectorStudent, IndependentGaussian):
    pass


class IndependentStudent(Student, IndependentGaussian):
    """Each column is a t of its own."""

    @cached_property
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        (curvatures, peaks), freedom = self._gaussian.terms, self._freedom
        peaks = peaks + peak_ratio(freedom, 1) * self.varying
        return 2 * curvatures / freedom, (freedom + 1) / 2, peaks

    def add_log_probability(self, block: Floats, out: Floats) -> None:
        add_student(block, self.parameters["mean"], *self._cells, out)
