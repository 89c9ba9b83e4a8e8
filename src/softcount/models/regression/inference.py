"""Predictions, scores and filled cells, for one block of encoded rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from softcount.arrays import Floats, Integers
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.predictors import Completions
from softcount.tables.encoding import Rows


class Outlook(NamedTuple):
    """For each of some rows, the target's distribution: a mixture of t distributions."""

    places: Integers
    found: Completions
    shares: Floats
    means: Floats
    scales: Floats
    freedom: float  # infinite for Gaussians

    def components(self) -> stats.rv_continuous:
        if self.freedom == np.inf:
            return stats.norm(self.means, self.scales)
        return stats.t(self.freedom, self.means, self.scales)

    def quantiles(self, share: float) -> Floats:
        """A mixture's quantile lies between its components' own. Bisect."""
        found = self.found
        ends = self.means + self.scales * special.stdtrit(self.freedom, share)
        low, high = np.minimum.reduceat(ends, found.firsts), np.maximum.reduceat(ends, found.firsts)
        enough = 1e-10 * np.minimum.reduceat(self.scales, found.firsts)
        for _ in range(100):
            middle = (low + high) / 2
            if not (open_ := (high - low > enough)[found.owners]).any():
                break
            distances = (middle[found.owners] - self.means)[open_] / self.scales[open_]
            masses = self.shares[open_] * special.stdtr(self.freedom, distances)
            below = np.bincount(found.owners[open_], masses, len(low)) < share
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.asarray((low + high) / 2)


def outlooks(model: RegressionModel, rows: Rows, uncertain: bool) -> Iterator[Outlook]:
    """If `uncertain`, the coefficients and σ are averaged over, and otherwise taken as known."""
    solution = model.solution
    for places, found in model.pieces(rows):
        features = model.terms.features(found.reals, found.codes)
        variances, freedom = np.full(len(features), solution.variance), np.inf
        if uncertain and solution.root is not None:
            variances = solution.spread * (1 + ((features @ solution.root) ** 2).sum(axis=1))
            freedom = solution.freedom
        scales = np.sqrt(variances + (model.loadings(found) ** 2).sum(axis=1))
        means = features @ solution.weights + model.terms.centres[-1]
        yield Outlook(places, found, found.shares()[0], means, scales, freedom)


def predict(model: RegressionModel, rows: Rows) -> Floats:
    reals, codes, _ = rows.values
    result = model.means(reals, codes) + model.terms.centres[-1]
    if len(gappy := np.flatnonzero(~np.isfinite(result) | ~codes.all(axis=1))):
        for own in outlooks(model, rows[gappy], uncertain=False):
            result[gappy[own.places]] = own.found.total(own.shares * own.means)
    return np.asarray(result)


def deviations(model: RegressionModel, rows: Rows) -> Floats:
    """A posterior's standard deviation, or else the standard error of a prediction."""
    result, is_bayes = np.full(len(rows), np.inf), model.solution.log_evidence is not None
    for own in outlooks(model, rows, uncertain=True):
        if own.freedom > 2 * is_bayes:
            within = own.scales**2 * (own.freedom / (own.freedom - 2) if is_bayes else 1)
            apart = own.means - own.found.total(own.shares * own.means)[own.found.owners]
            result[own.places] = np.sqrt(own.found.total(own.shares * (within + apart**2)))
    return result


def intervals(model: RegressionModel, rows: Rows, probability: float) -> Floats:
    result = np.tile([-np.inf, np.inf], (len(rows), 1))
    for own in outlooks(model, rows, uncertain=True):
        if own.freedom:
            ends = [own.quantiles((1 + sign * probability) / 2) for sign in (-1, 1)]
            result[own.places] = np.column_stack(ends)
    return result


def scores(model: RegressionModel, rows: Rows, uncertain: bool) -> Floats:
    """log p(target | the predictors shown), and 0 where the target is empty."""
    result, answered = np.zeros(len(rows)), np.flatnonzero(~np.isnan(rows.values[2][:, 0]))
    for own in outlooks(model, rows[answered], uncertain):
        places, found = answered[own.places], own.found
        with np.errstate(over="ignore", divide="ignore"):
            logs = own.components().logpdf(rows.values[2][places[found.owners], 0])
            logs = found._replace(logs=logs + np.log(own.shares)).shares()[1]
        result[places] = np.where(logs > -1e300, logs, -np.inf)
    return result


def complete(model: RegressionModel, rows: Rows, random: np.random.Generator | None) -> Rows:
    """The rows with each gap's best value, or with `random` one joint draw of a row's gaps."""
    reals, codes, targets = (part.copy() for part in rows.values)
    unanswered = np.isnan(targets[:, 0])
    for chosen, curved in (np.flatnonzero(~unanswered), True), (np.flatnonzero(unanswered), False):
        for places, before in model.pieces(rows[chosen], curved):
            places = chosen[places]
            found = model.given(before, targets[places, 0])
            filled, codes[places] = _drawn(found, random) if random else _best(found)
            reals[places] = np.where(np.isnan(reals[places]), filled, reals[places])
    if not random:
        targets[unanswered, 0] = predict(model, rows[unanswered])
        return Rows((reals, codes, targets), rows.weights)
    filled_rows, places = Rows((reals, codes, targets), rows.weights), np.flatnonzero(unanswered)
    for own in outlooks(model, filled_rows[places], model.solution.log_evidence is not None):
        targets[places[own.places], 0] = own.components().rvs(len(own.means), random_state=random)
    return filled_rows


def _best(found: Completions) -> tuple[Floats, Integers]:
    shares, codes = found.shares()[0], found.codes[found.firsts]
    for place, own in enumerate(found.codes.T):
        chances = np.zeros((len(codes), int(own.max()) + 1))
        np.add.at(chances, (found.owners, own), shares)
        codes[:, place] = chances.argmax(axis=1)
    return found.total(shares[:, None] * found.reals), codes


def _drawn(found: Completions, random: np.random.Generator) -> tuple[Floats, Integers]:
    """The greatest of log probability plus Gumbel noise is a draw."""
    order = np.lexsort((-found.logs - random.gumbel(size=len(found.logs)), found.owners))
    picked = order[found.firsts]
    noise = random.standard_normal((len(picked), found.roots.shape[2], 1))
    return found.reals[picked] + (found.roots[picked] @ noise)[:, :, 0], found.codes[picked]
