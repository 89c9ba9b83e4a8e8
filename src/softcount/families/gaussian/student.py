"""Student's t: what real columns predict, averaged over their means and variances."""

from functools import cached_property
from typing import Any

import numpy as np

from softcount.arrays import Floats, Integers, Values
from softcount.families.distribution import Distribution, components_of, mixture_of
from softcount.families.gaussian.base import Gaussian
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.joint import JointBlock, JointGaussian
from softcount.families.posterior import Predictive
from softcount.kernels.independent import add_student


def peak_ratio(degrees: Any, size: Any) -> Floats:
    """Compute the log of a t's density at its centre, over that of a Gaussian of the same scale."""
    from scipy.special import betaln, gammaln

    half = np.maximum(size, 1) / 2
    logs = gammaln(half) - betaln(degrees / 2, half) - half * np.log(degrees / 2)
    return np.asarray(logs * (size > 0))


def tail(degrees: Any, size: Any, distances: Floats) -> Floats:
    """Compute what the log density loses at these squared distances from the centre."""
    return np.asarray((degrees + size) / 2 * np.log1p(distances / degrees))


class Student(Predictive, Gaussian):
    """A Gaussian whose covariance is divided by χ²(ν) / ν."""

    @cached_property
    def _gaussian(self) -> Any:
        return self.posterior().kernel_of_predictive()

    @cached_property
    def _degrees(self) -> Floats:
        return np.asarray(self.posterior().marginal_degrees)

    def distribution(self, place: int, states: Integers) -> Any:
        from scipy.stats import t

        normal, degrees = self._gaussian.distribution(place, states), self._degrees
        return t(degrees[states, place % degrees.shape[1]], *normal.args)


class VectorStudent(Student):
    """All the columns are divided by the same χ²."""

    def _measured(self, block: Any) -> tuple[Floats, Floats, Integers]:
        """Give the Gaussian's log peaks and squared distances, and each row's number of cells."""
        peaks = self._gaussian.log_peaks(block)
        logs = np.zeros_like(peaks)
        self._gaussian.add_log_probability(block, logs)
        values = block.values if isinstance(block, JointBlock) else block
        observed = (~np.isnan(values) & self.varying).sum(axis=1)
        return peaks, np.maximum(2 * (peaks - logs), 0), observed

    def add_log_probability(self, block: Any, out: Floats) -> None:
        peaks, distances, observed = self._measured(block)
        degrees = self._degrees[:, :1]
        ratios = peak_ratio(degrees, np.arange(len(self.columns) + 1)).take(observed, axis=1)
        out += peaks + ratios - tail(degrees, observed, distances)

    def _given(self, values: Floats) -> tuple[Floats, Floats]:
        """Give by state and row the gaps' degrees of freedom, and the factor on their scale."""
        _, distances, observed = self._measured(self.prepare(values))
        degrees = self._degrees[:, :1]
        return degrees + observed, np.sqrt((degrees + distances) / (degrees + observed))

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        degrees, factors = (array[states, np.arange(len(states))] for array in self._given(values))
        factors *= np.sqrt(degrees / np.maximum(random.chisquare(degrees), 1e-100))
        centres = self.fill(values, 1.0 * (np.arange(self.n_states)[:, None] == states))
        return centres + (self._gaussian.draw(values, states, random) - centres) * factors[:, None]

    def query(self, values: Values, place: int, posterior: Floats) -> Distribution:
        from scipy.stats import t

        answer = self._gaussian.query(values, place, posterior)
        if not self.varying[place]:
            return answer  # type: ignore[no-any-return]
        (centres, scales), (degrees, factors) = components_of(answer)[1].args, self._given(values)
        components = t(degrees[:, 0], centres, scales * factors[:, 0])
        return mixture_of(answer.name, posterior, components)


class JointStudent(VectorStudent, JointGaussian):
    """The multivariate t of jointly Gaussian columns."""


class SphericalStudent(VectorStudent, IndependentGaussian):
    """The multivariate t of columns that share one variance."""


class IndependentStudent(Student, IndependentGaussian):
    """Each column is a t of its own."""

    @cached_property
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        (curvatures, peaks), degrees = self._gaussian.terms, self._degrees
        peaks = peaks + peak_ratio(degrees, 1) * self.varying
        return 2 * curvatures / degrees, (degrees + 1) / 2, peaks

    def add_log_probability(self, block: Floats, out: Floats) -> None:
        add_student(block, self.parameters["mean"], *self._cells, out)
