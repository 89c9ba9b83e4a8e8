"""Plain densities of the kinds that share the Gaussian block, and of zero inflation."""

import numpy as np
from independent import negative_binomial
from scipy import stats

PREFIXES = {
    "real": "",
    "student": "",
    "lognormal": "log_",
    "zero+lognormal": "log_",
    "quantile": "score_",
}


def log_inflated(cell, kind, parameter):
    """All of a cell's log probability, but for the density of a log-normal one."""
    inflation, inner = parameter("zero_inflation"), 0.0 if cell else -np.inf
    if kind == "zero+count":
        inner = stats.poisson.logpmf(cell, parameter("rate"))
    elif kind == "zero+negative-binomial":
        inner = negative_binomial(cell, parameter("mean"), parameter("dispersion"))
    elif kind == "zero+gamma" and cell:
        inner = stats.gamma.logpdf(cell, parameter("shape"), scale=parameter("scale"))
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log(inflation * (cell == 0)), np.log(1 - inflation) + inner)


def score_of(cell, kind, sketch):
    """A cell's mean and variance on the Gaussian scale, and its log Jacobian."""
    if kind == "quantile":
        shares = np.interp(
            [cell - sketch.step / 2, cell + sketch.step / 2], sketch.corners, sketch.cumulative
        )
        scores = stats.truncnorm(*stats.norm.ppf(shares))
        log_base = -(scores.moment(2) + np.log(2 * np.pi)) / 2
        return scores.mean(), scores.var(), np.log(np.ptp(shares) / sketch.step) - log_base
    return (np.log(cell), 0, -np.log(cell)) if PREFIXES[kind] else (cell, 0, 0)


def log_block(numbers, kinds, sketches, row, state):
    """The log density of a row's cells in the block. Student columns stand alone or with reals."""
    names = [name for name, kind in kinds.items() if kind in PREFIXES and row[name] is not None]
    names = [name for name in names if row[name] or kinds[name] != "zero+lognormal"]
    if not names:
        return 0.0

    def get(part, name, level=None):
        return numbers.get((PREFIXES[kinds[name]] + part, state, name, level), 0.0)

    cells = [score_of(row[name], kinds[name], sketches[name]) for name in names]
    scores, variances, log_jacobians = np.transpose(cells)
    means = [get("mean", name) for name in names]
    matrix = np.diag([get("variance", name) for name in names])
    is_joint = not matrix.any()
    matrix += [[get("covariance", a, b) for b in names] for a in names]
    degrees = {name: get("degrees_of_freedom", name) for name in kinds if kinds[name] == "student"}
    if degrees and is_joint:
        return stats.multivariate_t.logpdf(scores, means, matrix, max(degrees.values()))
    if degrees:
        each = zip(names, scores, means, np.sqrt(matrix.diagonal()), strict=True)
        return sum(stats.t.logpdf(x, degrees.get(name, np.inf), *rest) for name, x, *rest in each)
    blur = np.linalg.inv(matrix).diagonal() @ variances / 2
    return stats.multivariate_normal.logpdf(scores, means, matrix) - blur + log_jacobians.sum()
