"""Densities and weighted maximum likelihood of the kinds that are independent given the state.

A `log_density` takes a cell and the state's parameters, and a `best` takes cells and weights.
"""

from collections import namedtuple

import numpy as np
from scipy import optimize, special, stats

Formulas = namedtuple("Formulas", "parts log_density best")


def root(function, low=1e-9, high=1e9):
    return optimize.brentq(function, low, high, xtol=1e-300, rtol=1e-15, maxiter=500)


def negative_binomial(x, mean, dispersion):
    """As the product of the ratios of successive probabilities, which holds at the Poisson too."""
    counts = np.arange(x)
    at_zero = -np.log1p(dispersion * mean) / dispersion if dispersion else -mean
    ratios = mean * (1 + dispersion * counts) / ((counts + 1) * (1 + dispersion * mean))
    return at_zero + np.log(ratios).sum()


def best_negative_binomial(x, weights):
    mean = np.average(x, weights=weights)
    if np.average((x - mean) ** 2, weights=weights) <= mean:
        return mean, 0.0

    def slope(size):
        digammas = [(1 / (size + np.arange(count))).sum() for count in x]
        return np.average(digammas, weights=weights) - np.log1p(mean / size)

    return mean, 1 / root(slope, 1e-6, 1e6)


def best_beta(x, weights):
    logs, rests = (np.average(cells, weights=weights) for cells in (np.log(x), np.log1p(-x)))

    def b_given(a):
        return root(lambda b: special.digamma(b) - special.digamma(a + b) - rests, 1e-9, 1e9)

    a = root(lambda a: special.digamma(a) - special.digamma(a + b_given(a)) - logs, 1e-3, 1e4)
    return a, b_given(a)


def best_von_mises(x, weights):
    resultant = np.average(np.exp(1j * x), weights=weights)
    return np.angle(resultant), root(lambda k: special.i1e(k) / special.i0e(k) - abs(resultant))


FORMULAS = {
    "negative-binomial": Formulas(
        ("mean", "dispersion"), negative_binomial, best_negative_binomial
    ),
    "proportion": Formulas(("alpha", "beta"), stats.beta.logpdf, best_beta),
    "angle": Formulas(
        ("direction", "concentration"),
        lambda x, direction, concentration: stats.vonmises.logpdf(x, concentration, direction),
        best_von_mises,
    ),
}


def ordinal_masses(thresholds, location):
    """Each from its nearer tail, which keeps the digits of a small one."""
    cuts = np.array([-np.inf, *thresholds, np.inf]) - location
    return np.where(cuts[:-1] < 0, np.diff(special.expit(cuts)), -np.diff(special.expit(-cuts)))


def best_ordinal(counts):
    """Solve the likelihood equations of a (states, levels) table, with locations that average 0."""
    n_cuts, rows = counts.shape[1] - 1, counts.sum(axis=1)

    def slopes(x):
        below = special.expit(x[:n_cuts] - x[n_cuts:, None])
        ratios = counts / np.diff(below, prepend=0, append=1)
        by_cell = -np.diff(ratios) * below * (1 - below)
        return [*by_cell.sum(axis=0), *by_cell.sum(axis=1)[1:], rows @ x[n_cuts:]]

    start = special.logit(counts.sum(axis=0).cumsum()[:-1] / counts.sum())
    found = optimize.root(slopes, np.append(start, 0 * rows), tol=1e-14).x
    return found[:n_cuts], found[n_cuts:]


def ends_of(label):
    """The edges of a range such as '[0, 1.5)'."""
    return tuple(map(float, label[1:-1].split(", ")))
