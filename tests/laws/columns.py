"""The kinds of column that the laws try. A family joins with a line in DRAWS."""

from functools import partial

import numpy as np
import polars as pl
from exponential import Exponential, RateExponential

from softcount.kinds import Binned

WORDS = np.array(["ant", "bee", "cat", "dog", "eel", "fox"])
ANSWERS = np.array(["no", "yes", "maybe"])
MIXED = ("real", "category", "real", "count", "text", "real", "category")
BINNED = Binned(edges=(-30, -1, 0.5, 2, 40))
SHAPED = ("negative-binomial", "category", "proportion", "angle", "ordinal", BINNED, "ordinal")
POSITIVE = ("gamma", "Exponential", "RateExponential")


def _levels(random, states, size):
    strays = random.integers(size, size=len(states)) * (random.random(len(states)) < 0.7)
    return (states + strays) % size


def _text(random, state):
    return " ".join(WORDS[_levels(random, np.full(random.integers(1, 7), state), 6)])


def _with_zeros(kind, random, states, factor):
    return DRAWS[kind](random, states, factor) * (random.random(len(states)) > 0.3)


# How to draw one column of each kind, given the rows' states and a factor that columns share.
DRAWS = {
    "real": lambda random, states, factor: (
        random.normal(size=9)[states] * 2 + factor + random.normal(size=len(states))
    ),
    "category": lambda random, states, factor: ANSWERS[_levels(random, states, 3)],
    "count": lambda random, states, factor: random.poisson(2 + 3 * states),
    "text": lambda random, states, factor: np.array([_text(random, state) for state in states]),
    "gamma": lambda random, states, factor: random.gamma(0.7 + 2 * states, 1 + states),
    "negative-binomial": lambda random, states, factor: random.negative_binomial(
        1 + states, 0.3 / (1 + 2 * states)
    ),
    "proportion": lambda random, states, factor: random.beta(0.8 + 2 * states, 3),
    "angle": lambda random, states, factor: random.vonmises(3 - 2 * states, 1 + states),
    "ordinal": lambda random, states, factor: np.digitize(random.logistic(states), [0, 1, 2]) + 1,
    BINNED: lambda random, states, factor: random.normal(states - 0.5, 2),
    "student": lambda random, states, factor: (
        3 * states + factor + random.standard_t(3, len(states))
    ),
    "lognormal": lambda random, states, factor: random.lognormal(states + factor / 2),
    "quantile": lambda random, states, factor: (
        random.lognormal(states + factor).round().clip(0, 20)
    ),
    "zero+count": partial(_with_zeros, "count"),
    "zero+negative-binomial": partial(_with_zeros, "negative-binomial"),
    "zero+gamma": partial(_with_zeros, "gamma"),
    "zero+lognormal": partial(_with_zeros, "lognormal"),
    Exponential: lambda random, states, factor: random.exponential(1 + 2 * states),
    RateExponential: lambda random, states, factor: random.exponential(1 + 2 * states),
}


def drawn_table(kinds, random, states, gaps):
    """Columns c0, c1 and so on. `gaps` gives the empty rows of the column with a name."""
    factor, columns = random.normal(size=len(states)), []
    for place, kind in enumerate(kinds):
        cells = pl.Series(f"c{place}", DRAWS[kind](random, states, factor))
        columns.append(cells.scatter(np.flatnonzero(gaps(cells.name)), None))
    return pl.DataFrame(columns)


def other_units(problem):
    """Gaussian columns may move and stretch, and positive ones only stretch."""
    covariance = problem.template.get_params().get("covariance")
    if covariance in ("VVE", "VEV"):  # whose axes turn with the units
        return dict.fromkeys(problem.columns("real", "student"), (1e5, 1e3))
    factors = [1e3] * 4 if covariance == "spherical" else [1e-8, -3.0, 1e6, 1.0]
    reals = zip(problem.columns("real", "student"), factors, strict=False)
    positive = zip(
        problem.columns("gamma", "lognormal", "zero+gamma", "quantile"), [1e-8, 1e6], strict=False
    )
    return {name: (100 * x, x) for name, x in reals} | {name: (0, x) for name, x in positive}
