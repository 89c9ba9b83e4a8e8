"""Two corrections that a finished fit makes to its answers, though not to its likelihood.

A mixture of Gaussians follows a column's normal scores only roughly, and least at a heap's edge.
So answers pass through a rising map that makes the fitted mixture exactly Gaussian, with the mean
and variance that it had. Then samples have the column's own distribution. One state needs none.

Spreading ties over their ranges weakens each covariance by the two columns' reliabilities: the
parts of their variances that lie between ranges. Answers have that undone.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Floats, ratio
from softcount.families.base import Family
from softcount.families.statistics import Sums, diagonal, products_of_deviations

MOST_POINTS = 600
LEAST_RELIABILITY = 0.3  # a state that lies nearly all in one heap tells too little to undo more


class Calibration(NamedTuple):
    fitted: Floats = np.zeros(1)  # ascending scores, as the states have them
    normal: Floats = np.zeros(1)  # where they go

    @classmethod
    def of(cls, weights: Floats, means: Floats, deviations: Floats) -> Self:
        from scipy.special import ndtr, ndtri

        is_used = weights > 1e-12 * weights.sum()
        if is_used.sum() < 2:
            return cls()
        weights, means, deviations = (each[is_used] for each in (weights, means, deviations))
        weights = weights / weights.sum()
        points = np.unique(means + deviations * np.linspace(-5, 5, 101)[:, None])
        points = points[:: 1 + len(points) // MOST_POINTS]
        distances = (points[:, None] - means) / deviations
        below, above = ndtr(distances) @ weights, ndtr(-distances) @ weights
        standard = np.maximum.accumulate(np.where(below < above, ndtri(below), -ndtri(above)))
        mean = weights @ means
        deviation = np.sqrt(weights @ (deviations**2 + (means - mean) ** 2))
        return cls(points, mean + deviation * standard)

    def forward(self, scores: Floats) -> Floats:
        return scores + np.interp(scores, self.fitted, self.normal - self.fitted)

    def backward(self, scores: Floats) -> Floats:
        return scores + np.interp(scores, self.normal, self.fitted - self.normal)


def disattenuated(family: Family, statistics: Sums, within: Floats) -> Family | None:
    """Restore a joint family's covariances, given the (states, columns) scatter within ranges."""
    if "covariance" not in family.parameters or not within.any():
        return None
    size = within.shape[1]
    reliabilities = 1 - ratio(within, diagonal(statistics["scatter"], size), 0.0)
    reliabilities = np.maximum(reliabilities, LEAST_RELIABILITY)
    factors = np.where(np.eye(size), 1, reliabilities[:, :, None] * reliabilities[:, None, :])

    def restored(flat: Floats) -> Floats:
        units = products_of_deviations(flat, size)
        before = ratio(flat, units, 0.0).reshape(-1, size, size)
        sizes, axes = np.linalg.eigh(before / factors)
        sizes = np.maximum(sizes, np.linalg.eigvalsh(before)[:, :1] / 4)  # positive definite still
        after = (axes * sizes[:, None] @ axes.mT).reshape(flat.shape)
        return ratio(after, products_of_deviations(after, size), 0.0) * units

    counted = family.counted
    if counted:
        counted = type(counted)({**counted.parts, "scatter": restored(counted["scatter"])})
    parameters = {**family.parameters, "covariance": restored(family.parameters["covariance"])}
    return replace(family, parameters=parameters, counted=counted)
