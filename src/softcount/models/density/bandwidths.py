"""Choosing a kernel density's bandwidths: by a rule, or by leave-one-out cross-validation."""

from dataclasses import replace

import numpy as np

from softcount.arrays import Floats, log
from softcount.families.kernel.bandwidths import guarded_sheather_jones, scott, silverman
from softcount.families.kernel.smoothing import SHAPES
from softcount.models.density.kernel import WIDEST, KernelModel
from softcount.models.density.points import Points, systematic_sample
from softcount.threads import Threads

RULES = {"scott": scott, "silverman": silverman, "sheather-jones": guarded_sheather_jones}
MOST_PAIRS = 25_000_000  # per candidate; beyond this only some rows are left out
FEWEST_LEFT_OUT = 1000
BACKGROUND = 1e-3  # of a row, spread over the data's range, so that no outlier sets the bandwidth
MULTIPLES = 2.0 ** np.arange(-7, 3)  # of Silverman's bandwidths


def _floors(points: Points, kernel: str) -> Floats:
    """Find the bandwidths at which the kernel's standard deviation is the recording step."""
    steps: Floats = np.array([points.value_counts[place].step() for place in points.reals])
    return steps / SHAPES[kernel].deviation


def _capped(bandwidths: Floats, bounds: Floats) -> Floats:
    return np.asarray(np.minimum(bandwidths, WIDEST * (bounds[:, 1] - bounds[:, 0])))


def by_rule(points: Points, rule: str, kernel: str, bounds: Floats) -> Floats:
    """Apply one of the `RULES` to each real column."""
    columns = [points.value_counts[place].without_wild_values() for place in points.reals]
    if rule != "scott":
        columns = [column.without_spikes() for column in columns]
    deviations = np.array([RULES[rule](column, len(columns)) for column in columns])
    bandwidths = np.maximum(deviations / SHAPES[kernel].deviation, _floors(points, kernel))
    return _capped(bandwidths, bounds)


class LeaveOneOutLikelihood:
    """The criterion of cross-validation, as a function of the bandwidths."""

    def __init__(self, model: KernelModel, ranges: Floats, threads: Threads) -> None:
        self.model, self.threads = model, threads
        points, (values, counts) = model.points, model.points.distinct
        most = max(MOST_PAIRS // len(counts), FEWEST_LEFT_OUT)
        self.picked, self.weights = systematic_sample(counts, most)
        observed = ~np.isnan(values[self.picked][:, points.reals])
        self.log_background = np.log(BACKGROUND / counts.sum()) - observed @ np.log(ranges)
        # Copies of a row leave with it, or they would draw the bandwidth to its floor. But rounding
        # makes ties in plenty, and to take all those out would leave a hole that widens the kernel.
        is_rounded = all(points.value_counts[place].is_rounded() for place in points.reals)
        self.tied = np.flatnonzero((counts[self.picked] > 1) & is_rounded)
        self.known: dict[bytes, float] = {}

    def __call__(self, bandwidths: Floats) -> float:
        key = bandwidths.tobytes()
        if key not in self.known:
            scores = self._scores(replace(self.model, bandwidths=bandwidths))
            self.known[key] = float(self.weights @ np.logaddexp(scores, self.log_background))
        return self.known[key]

    def _scores(self, trial: KernelModel) -> Floats:
        scores = trial.leave_one_out(self.picked, self.threads)
        if len(self.tied):  # put back all of a row's copies but one
            (values, counts), rows = trial.points.distinct, self.picked[self.tied]
            copies, total = counts[rows], counts.sum()
            with_all = trial.log_density(values[rows], self.threads) + np.log(total * (copies - 1))
            with_none = scores[self.tied] + log(total - copies)
            scores[self.tied] = np.logaddexp(with_all, with_none) - np.log(copies * (total - 1))
        return scores


def cross_validated(model: KernelModel, candidates: Floats | None, threads: Threads) -> Floats:
    """Choose the best of the candidates, or else the best multiple of the model's bandwidths."""
    points = model.points
    floors = _capped(_floors(points, model.kernel), model.bounds)
    ranges = np.array([np.ptp(points.value_counts[place].values) for place in points.reals])
    likelihood = LeaveOneOutLikelihood(model, np.maximum(ranges, floors), threads)
    if candidates is not None:
        options: list[Floats] = [np.maximum(width, floors) for width in np.sort(candidates)[::-1]]
        return max(options, key=likelihood)
    if len(points.distinct.counts) < 3 or not points.reals:
        return model.bandwidths

    def scaled(multiple: float) -> Floats:
        return np.asarray(np.maximum(np.minimum(model.bandwidths * multiple, 3 * ranges), floors))

    def score(multiple: float) -> float:
        return likelihood(scaled(multiple))

    best = max(MULTIPLES[::-1], key=score)
    while best <= MULTIPLES[0] and score(best / 2) > score(best):
        best /= 2  # tight clusters far apart
    for step in 2.0 ** (0.5 ** np.arange(1, 6)):
        best = max((best, best * step, best / step), key=score)
    return scaled(best)
