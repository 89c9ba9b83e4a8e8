"""The gamma family against SciPy. The laws cover it in mixtures, naive Bayes and HMMs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import numbers_of
from scipy import optimize, special, stats

from softcount import Mixture, NaiveBayes, SoftcountError, SoftcountWarning


def fitted(values, **settings):
    return Mixture(1, columns="gamma", **{"estimate": "ml"} | settings).fit({"x": values})


def shapes_and_scales(model):
    table = model.parameters()
    return [table.filter(part=part)["value"].to_numpy() for part in ("shape", "scale")]


@pytest.mark.parametrize("shape", [0.02, 0.5, 1, 7, 3e3, 4e5])
@pytest.mark.parametrize("scale", [1e-8, 1e9])
def test_maximum_likelihood_is_scipys(shape, scale):
    values = np.random.default_rng(0).gamma(shape, scale, 500)
    expected_shape, _, expected_scale = stats.gamma.fit(values, floc=0)
    model = fitted(values)
    assert_allclose(shapes_and_scales(model), [[expected_shape], [expected_scale]], 1e-7)
    expected = stats.gamma.logpdf(values, expected_shape, scale=expected_scale)
    assert_allclose(model.score_samples({"x": values}), expected, 1e-7, 1e-7)
    assert model.n_parameters_ == 2


@pytest.mark.parametrize("value", [0.01, 2.5, 400])
def test_either_parameter_can_be_fixed(value):
    values = np.random.default_rng(1).gamma(3, 2, 300)
    model = fitted(values, fixed={"shapes": {"x": [value]}})
    assert_allclose(shapes_and_scales(model), [[value], [values.mean() / value]], 1e-12)
    model = fitted(values, fixed={"scales": {"x": [value]}})
    target = np.log(values / value).mean()
    best = optimize.brentq(lambda shape: special.digamma(shape) - target, 1e-6, 1e6, xtol=1e-14)
    assert_allclose(shapes_and_scales(model), [[best], [value]], 1e-10)
    assert model.n_parameters_ == 1


def test_the_prior_steadies_the_shape_and_leaves_distant_means_alone():
    random = np.random.default_rng(2)
    values = np.concatenate([random.gamma(50, 0.02, 40), random.gamma(50, 2e4, 40), [7, 7]])
    labels = np.repeat([0, 1, 2], [40, 40, 2])
    shapes, scales = shapes_and_scales(NaiveBayes(columns="gamma").fit({"x": values}, labels))
    assert_allclose(shapes * scales, [values[labels == k].mean() for k in range(3)], 1e-12)
    alone = [stats.gamma.fit(values[labels == k], floc=0)[0] for k in range(2)]
    assert_allclose(shapes[:2], alone, 0.01)
    # Two tied rows and a third of a pseudo-row: a seventh of the typical dispersion.
    assert shapes[2] == pytest.approx(7 * max(alone), rel=0.01)


def test_default_starts_recover_a_mixture():
    random = np.random.default_rng(3)
    states = random.random(6000) < 0.3
    values = random.gamma(np.where(states, 12, 1.5), np.where(states, 2, 1))
    model = Mixture(2, columns="gamma").fit({"x": values})
    assert_allclose(model.weights_, [0.7, 0.3], atol=0.02)
    assert_allclose(shapes_and_scales(model), [[1.5, 12], [1, 2]], 0.1)
    assert model.converged_


def test_starts_in_a_stack_take_the_paths_that_they_would_alone(monkeypatch):
    values = {"x": np.random.default_rng(4).gamma([2, 30] * 100)}
    stacked = Mixture(2, columns="gamma", n_init=6).fit(values)
    monkeypatch.setattr("softcount.families.gamma.GammaFamily.stackable", False)
    alone = Mixture(2, columns="gamma", n_init=6).fit(values)
    assert numbers_of(stacked) == pytest.approx(numbers_of(alone), rel=1e-8)


def test_tied_values_collapse_with_a_notice():
    with pytest.warns(SoftcountWarning, match="collapsed"):
        model = fitted([4.0] * 10)
    assert np.isfinite(model.log_likelihood_)


def test_draws_are_never_zero():
    model = Mixture.from_parameters(weights=[1], shapes={"x": [0.001]}, scales={"x": [1]})
    assert np.isfinite(model.score_samples(model.sample(200))).all()


@pytest.mark.parametrize("cell", [0, -2.5])
def test_a_cell_that_is_not_positive_is_named(cell):
    with pytest.raises(SoftcountError, match=f"'x' has {cell} in row 2.* numbers above 0"):
        fitted(pl.Series([1.5, cell, 3.0], strict=False))


def test_bad_parameters_are_refused():
    with pytest.raises(SoftcountError, match="The shape of 'x' must be positive"):
        Mixture.from_parameters(weights=[1], shapes={"x": [0]}, scales={"x": [1]})
