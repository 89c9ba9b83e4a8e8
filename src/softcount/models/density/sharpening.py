"""A product kernel smears rows that lie close to a line or a plane. This undoes that, for ranking.

If the rows were Gaussian with variance λ in some direction, in units of the kernel's, the estimate
would have λ + 1 there. Where that is over three times λ, the density is multiplied by the ratio of
two Gaussians, with the variances 3λ and λ + 1. Other directions are left alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.models.density.kernel import KernelModel
from softcount.models.density.points import patterns, systematic_sample
from softcount.models.density.reference import mean_and_covariance, reference_gaussian

MOST_WIDENING = 3.0
MOST_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Sharpening:
    """A Gaussian of the real columns, in units of the kernel's standard deviations."""

    places: Integers
    centres: Floats
    units: Floats
    covariance: Floats

    @classmethod
    def of(cls, model: KernelModel) -> Self | None:
        """Find the Gaussian, or None if no relation among the columns is thin enough to matter."""
        points = model.points
        places = np.array([at for at in points.reals if len(points.value_counts[at].values) > 1])
        picked, weights = systematic_sample(points.distinct.counts, MOST_ROWS)
        if len(places) < 2 or len(picked) < 2 * len(places):  # so few rows always lie near a plane
            return None
        columns = [points.value_counts[place].without_wild_values() for place in places]
        centres = np.array([column.mean() for column in columns])
        deviations = np.array([column.deviation() for column in columns])
        ends = np.array([column.values[[0, -1]] for column in columns]).T
        cells = points.distinct.values[picked][:, places]
        cells = np.where((cells < ends[0]) | (cells > ends[1]), np.nan, cells)
        rounding = (np.array([column.step() for column in columns]) / deviations) ** 2 / 12
        gaussian = reference_gaussian((cells - centres) / deviations, weights, rounding)
        mean, covariance = mean_and_covariance(gaussian)
        kernels = [model.real_kernels[place] for place in places]
        # A kernel that is wider than its column was asked for, and hides no relation.
        units = np.minimum(
            [kernel.width * kernel.shape.deviation for kernel in kernels], deviations
        )
        covariance = covariance * np.outer(deviations / units, deviations / units)
        if (MOST_WIDENING - 1) * np.linalg.eigvalsh(covariance)[0] >= 1:
            return None
        return cls(places, centres + mean * deviations, units, covariance)

    def _quadratic(self, observed: Flags) -> tuple[Floats, float]:
        """Give A and c, where the log of the ratio is c - zᵀ A z / 2 for these columns."""
        variances, axes = np.linalg.eigh(self.covariance[np.ix_(observed, observed)])
        smeared = variances + 1
        sharp = np.minimum(MOST_WIDENING * variances, smeared)
        return (axes * (1 / sharp - 1 / smeared)) @ axes.T, float(np.log(smeared / sharp).sum() / 2)

    def terms(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """Give each row's log ratio, and by cell its slope and its negative second derivative."""
        offsets = (rows[:, self.places] - self.centres) / self.units
        logs, (slopes, curvatures) = np.zeros(len(rows)), np.zeros((2, *rows.shape))
        for observed, members in patterns(offsets):
            matrix, constant = self._quadratic(observed)
            some, units = offsets[np.ix_(members, observed)], self.units[observed]
            gradients, cells = some @ matrix, np.ix_(members, self.places[observed])
            logs[members] = constant - 0.5 * (gradients * some).sum(axis=1)
            slopes[cells], curvatures[cells] = -gradients / units, matrix.diagonal() / units**2
        return logs, slopes, curvatures
