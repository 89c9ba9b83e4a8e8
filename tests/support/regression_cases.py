"""Seeded tables for the regression tests."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from softcount.models.fit import fit_of


def table(seed=0, n_rows=120, gaps=0.0):
    """Correlated reals `a` and `b`, a category `g`, and the target `y`."""
    random = np.random.default_rng(seed)
    level = random.integers(3, size=n_rows)
    a = random.normal(size=n_rows) + level
    b = 5 + 2 * random.normal(size=n_rows) + a
    y = 1 + a - 0.5 * b + np.array([0, 2, -1])[level] + random.normal(size=n_rows)
    frame = pl.DataFrame({"a": a, "g": np.array(["p", "q", "r"])[level], "b": b, "y": y})
    return pl.DataFrame(
        [cells.scatter(np.flatnonzero(random.random(n_rows) < gaps), None) for cells in frame]
    )


def design(frame, degree=1, reference=True):
    """1, then the columns in the order of `coef_`."""
    a, b = (frame[name].to_numpy()[:, None] ** np.arange(1, degree + 1) for name in "ab")
    levels = frame["g"].to_numpy()[:, None] == np.array(["p", "q", "r"][reference:])
    return np.column_stack([np.ones(len(frame)), a, levels, b])


def numbers(model):
    return model.parameters().select("value", "standard_error", "low", "high").to_numpy()


def assert_alike(first, second, tolerance=1e-9):
    assert_allclose(numbers(first), numbers(second), tolerance, tolerance)
    assert_allclose(first.log_likelihood_, second.log_likelihood_, tolerance)
    assert_allclose(fit_of(first).facts()["bic"], fit_of(second).facts()["bic"], tolerance)
    if first.estimate == "bayes":
        assert_allclose(first.log_evidence_, second.log_evidence_, tolerance)
