"""Choosing a kernel density's bandwidths: by a rule, or by leaving each row out in turn."""

from dataclasses import replace

import numpy as np

from softcount.arrays import Floats, log
from softcount.families.kernel.bandwidths import guarded_sheather_jones, scott, silverman
from softcount.families.kernel.smoothing import SHAPES
from softcount.models.density.kernel import WIDEST, KernelModel
from softcount.models.density.points import Points, evenly
from softcount.threads import Threads

RULES = {"scott": scott, "silverman": silverman, "sheather-jones": guarded_sheather_jones}
MOST_PAIRS = 25_000_000  # per candidate; beyond this only some rows take a turn
FEWEST_TURNS = 1000
STRAY = 1e-3  # of a row, spread over the data's range, so that one outlier cannot set the width
FACTORS = 2.0 ** np.arange(-7, 3)  # of Silverman's widths


def floors(points: Points, kernel: str) -> Floats:
    """The widths at which the kernel's standard deviation is each column's recording step."""
    return np.array([points.tallies[at].step() / SHAPES[kernel].deviation for at in points.reals])


def _within(widths: Floats, bounds: Floats) -> Floats:
    return np.asarray(np.minimum(widths, WIDEST * (bounds[:, 1] - bounds[:, 0])))


def by_rule(points: Points, rule: str, kernel: str, bounds: Floats) -> Floats:
    tallies = [points.tallies[place] for place in points.reals]
    tallies = tallies if rule == "scott" else [tally.without_spikes() for tally in tallies]
    deviations = np.array([RULES[rule](tally, len(tallies)) for tally in tallies])
    widths = np.maximum(deviations / SHAPES[kernel].deviation, floors(points, kernel))
    return _within(widths, bounds)


def cross_validated(model: KernelModel, candidates: Floats | None, threads: Threads) -> Floats:
    """The best of the candidates, or else the best multiple of the model's own widths."""
    points, least = model.points, _within(floors(model.points, model.kernel), model.bounds)
    values, counts = points.distinct
    some, weights = evenly(counts, max(MOST_PAIRS // len(counts), FEWEST_TURNS))
    extents = np.array([np.ptp(points.tallies[place].values) for place in points.reals])
    shown = ~np.isnan(values[some][:, points.reals])
    stray = np.log(STRAY / counts.sum()) - shown @ np.log(np.maximum(extents, least))
    # Copies of a row leave with it, or they would draw the width to its floor. But rounding
    # makes ties in plenty, and to take all those out would leave a hole that widens the kernel.
    is_rounded = all(points.tallies[place].is_rounded() for place in points.reals)
    tied = np.flatnonzero((counts[some] > 1) & is_rounded)
    known: dict[bytes, float] = {}

    def score(widths: Floats) -> float:
        if (key := widths.tobytes()) not in known:
            trial = replace(model, widths=widths)
            scores = trial.held_out(some, threads)
            if len(tied):  # put back all of a row's copies but one
                copies, total = counts[some[tied]], counts.sum()
                with_all = trial.log_density(values[some[tied]], threads)
                scores[tied] = np.logaddexp(
                    with_all + np.log(total * (copies - 1)), scores[tied] + log(total - copies)
                ) - np.log(copies * (total - 1))
            known[key] = float(weights @ np.logaddexp(scores, stray))
        return known[key]

    def scaled(factor: float) -> Floats:
        return np.asarray(np.maximum(np.minimum(model.widths * factor, 3 * extents), least))

    if candidates is not None:
        options: list[Floats] = [np.maximum(width, least) for width in np.sort(candidates)[::-1]]
        return max(options, key=score)
    if len(counts) < 3 or not points.reals:
        return model.widths
    best = max(FACTORS[::-1], key=lambda factor: score(scaled(factor)))
    while best <= FACTORS[0] and score(scaled(best / 2)) > score(scaled(best)):
        best /= 2  # tight clusters far apart
    for step in 2.0 ** (0.5 ** np.arange(1, 6)):
        best = max((best, best * step, best / step), key=lambda factor: score(scaled(factor)))
    return scaled(best)
