"""The density models against plain sums, SciPy, scikit-learn, quadrature and R's bandwidths."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors

from softcount import KernelDensity, NeighborDensity, SoftcountWarning
from softcount.models.density.neighbor import NeighborTree
from softcount.models.density.neighbor_count import criterion
from softcount.threads import SERIAL

KERNELS = {
    "gaussian": stats.norm(),
    "epanechnikov": stats.beta(2, 2, -1, 2),
    "biweight": stats.beta(3, 3, -1, 2),
    "triweight": stats.beta(4, 4, -1, 2),
    "linear": stats.triang(0.5, -1, 2),
    "tophat": stats.uniform(-1, 2),
}
RULES = ["scott", "silverman", "sheather-jones", "cv"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_gaps(values, share=0.2):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def plain_terms(values, weights, queries, bandwidths, kernel="gaussian"):
    """(queries, rows): the documented model, with no shortcut."""
    weights = weights * ~np.isnan(values).all(axis=1)
    with np.errstate(divide="ignore"):
        terms = np.tile(np.log(weights / weights.sum()), (len(queries), 1))
        for cells, asked, width in zip(values.T, queries.T, bandwidths, strict=True):
            logs = KERNELS[kernel].logpdf((asked[:, None] - cells) / width) - np.log(width)
            observed = ~np.isnan(cells)
            probabilities = weights[observed] / weights[observed].sum()
            logs[:, ~observed] = special.logsumexp(logs[:, observed], 1, probabilities)[:, None]
            terms += np.where(np.isnan(asked)[:, None], 0, logs)
    return terms


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("columns", "share"), [(1, 0), (2, 0), (3, 0.2)])
def test_scores_equal_a_plain_sum_with_weights_gaps_and_far_tails(kernel, columns, share):
    values, weights = with_gaps(normal(700, columns), share), np.exp(normal(700, seed=2))
    queries = with_gaps(normal(90, columns, seed=3) * np.geomspace(0.1, 1e4, 90)[:, None])
    bandwidths = [0.05, 0.9, 0.6][:columns]
    model = KernelDensity(bandwidths, kernel=kernel).fit(values, sample_weight=weights)
    expected = special.logsumexp(plain_terms(values, weights, queries, bandwidths, kernel), axis=1)
    assert_allclose(model.score_samples(queries), expected, 1e-12, 1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "linear", "tophat"])
def test_a_bandwidth_means_what_it_does_in_scikit_learn(kernel):
    values, queries = normal(300, 1), normal(40, 1, seed=1) / 2
    peer = neighbors.KernelDensity(bandwidth=0.4, kernel=kernel).fit(values)
    ours = KernelDensity(0.4, kernel=kernel).fit(values)
    assert_allclose(ours.score_samples(queries), peer.score_samples(queries), 1e-9)


def test_the_default_is_scipys_in_one_column():
    values = normal(200, 1)
    expected = stats.gaussian_kde(values.T).logpdf(values.T)
    assert_allclose(KernelDensity().fit(values).score_samples(values), expected, 1e-12)
    assert KernelDensity().fit(values).log_likelihood_ == pytest.approx(expected.sum())


def test_rules_give_the_bandwidths_of_r(reference):
    """bw.nrd0 and bw.SJ of faithful$eruptions. R bins the pairs coarsely."""
    eruptions = reference("faithful").select("eruptions")
    assert KernelDensity("silverman").fit(eruptions).bandwidth_ == pytest.approx(0.3348, abs=1e-4)
    assert KernelDensity("sheather-jones").fit(eruptions).bandwidth_ == pytest.approx(0.14, 0.01)


@pytest.mark.parametrize("rule", RULES)
def test_bandwidths_follow_the_units(rule):
    values = normal(150, 2) * [1, 300]
    bandwidths = KernelDensity(rule).fit(values).bandwidth_
    assert_allclose(KernelDensity(rule).fit(values * 20).bandwidth_, bandwidths * 20, 1e-9)
    assert 200 < bandwidths[1] / bandwidths[0] < 450


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("unrounded", [0, 50])
def test_rounded_data_gets_a_smooth_estimate(rule, kernel, unrounded):
    values = normal(20_000, 1)
    values[unrounded:] = np.round(values[unrounded:] * 2) / 2
    model = KernelDensity(rule, kernel=kernel).fit(values)
    line = np.linspace(-2, 2, 33)
    density = np.exp(model.score_samples(line[:, None]))
    assert model.bandwidth_[0] >= 0.5
    assert (np.diff(density[:16]) > 0).all()
    assert (np.diff(density[17:]) < 0).all()
    assert_allclose(density, stats.norm.pdf(line), atol=0.07)


@pytest.mark.parametrize("rule", RULES)
def test_a_heap_on_zero_does_not_collapse_the_bandwidth(rule):
    values = np.append(np.zeros(900), 5 + normal(300))[:, None]
    assert 0.1 < KernelDensity(rule).fit(values).bandwidth_[0] < 4


@pytest.mark.parametrize("rule", RULES)
def test_copies_of_continuous_values_do_not_collapse_the_bandwidth(rule):
    assert KernelDensity(rule).fit(normal(300, 1).repeat(50, axis=0)).bandwidth_[0] > 0.1


@pytest.mark.parametrize("rule", RULES[1:])
def test_one_outlier_does_not_set_the_bandwidth(rule):
    values = normal(300, 1)
    bandwidths = [
        KernelDensity(rule).fit(x).bandwidth_ for x in (values, np.vstack([values, [1e9]]))
    ]
    assert_allclose(*bandwidths, 0.15)


def test_cross_validation_finds_the_best_held_out_likelihood():
    values, candidates = with_gaps(normal(60, 2) ** 3, 0.1), np.geomspace(0.05, 5, 15)
    values = values[~np.isnan(values).all(axis=1)]

    def leave_one_out(width):
        terms = (
            plain_terms(np.delete(values, at, 0), np.ones(len(values) - 1), row[None], [width] * 2)
            for at, row in enumerate(values)
        )
        return [special.logsumexp(logs) for logs in terms]

    model = KernelDensity(0.7).fit(values)._fitted.model
    found = model.leave_one_out(np.arange(len(values)), SERIAL)
    assert_allclose(np.sort(found), np.sort(leave_one_out(0.7)), 1e-12)
    values = np.append(normal(150), 4 + normal(100, seed=1) / 3)[:, None]
    squares = cdist(values, values, "sqeuclidean") + np.diag(np.full(250, np.inf))

    def best(bandwidths):
        return max(
            bandwidths, key=lambda h: (special.logsumexp(-squares / h**2 / 2, 1) - np.log(h)).sum()
        )

    assert KernelDensity("cv", candidates=candidates).fit(values).bandwidth_ == best(candidates)
    searched = KernelDensity("cv").fit(values).bandwidth_
    assert searched == pytest.approx(best(np.geomspace(0.1, 0.5, 80)), rel=0.03)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_uniform_data_has_density_1_at_its_bounds(kernel):
    values = np.random.default_rng(0).random((20_000, 1))
    model = KernelDensity(kernel=kernel, bounds=(0, 1)).fit(values)
    edges = np.exp(model.score_samples([[0], [1], [-1e-9], [1.01]]))
    assert_allclose(edges, [1, 1, 0, 0], atol=0.06)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("bounds", "width"), [((0, 1), 0.2), ((0, 1), 2.5), ((0, None), 0.4)])
def test_scores_queries_and_samples_describe_one_density(kernel, bounds, width):
    values = np.random.default_rng(0).beta(1, 3, (25, 1))
    model = KernelDensity(width, kernel=kernel, bounds=bounds).fit(values)
    step = (bounds[1] or 4) / 8000
    line = (np.arange(8000) + 0.5) * step
    masses, answer = np.exp(model.score_samples(line[:, None])) * step, model.query(0)
    close = 3e-4 if kernel == "tophat" else 1e-6
    assert masses.sum() == pytest.approx(1, abs=close)
    assert answer.mean == pytest.approx(masses @ line, abs=close)
    assert answer.std**2 == pytest.approx(masses @ (line - answer.mean) ** 2, abs=close)

    def cdf(x):
        return np.interp(x, line + step / 2, np.cumsum(masses))

    assert_allclose(cdf(answer.interval(0.8)), [0.1, 0.9], atol=close)
    assert stats.kstest(model.sample(4000)["x0"], cdf).pvalue > 1e-3
    assert model.impute([[np.nan]])[0, 0] == pytest.approx(answer.mean)


def test_a_gap_is_the_integral_or_sum_over_its_column(penguins):
    model = KernelDensity(bounds={"bill_depth_mm": (13, None)})
    model.fit(penguins.select("sex", "bill_depth_mm", "body_mass_g"))
    line = np.linspace(13, 30, 1001)

    def density(sex, depths):
        rows = {"sex": [sex] * len(depths), "bill_depth_mm": depths}
        return np.exp(model.score_samples(rows | {"body_mass_g": [4000] * len(depths)}))

    joint = density("male", line) + density("female", line)
    assert_allclose(joint, density(None, line), 1e-12)
    assert integrate.simpson(joint, x=line) == pytest.approx(density(None, [None])[0], 1e-8)


def test_imputing_is_kernel_regression_on_the_rows_where_the_column_is_observed():
    values = with_gaps(normal(300, 1) + 0.3 * normal(300, 3, seed=5))
    model, gaps = KernelDensity(0.4).fit(values), np.isnan(values[:, 1])
    terms = plain_terms(values, np.ones(300), values[gaps], [0.4] * 3)[:, ~gaps]
    assert_allclose(model.impute(values)[gaps, 1], special.softmax(terms, 1) @ values[~gaps, 1])


@pytest.mark.parametrize("model", [KernelDensity(0.15), NeighborDensity(10)])
def test_drawn_gaps_are_one_joint_draw(model):
    values = normal(500, 1) + 0.1 * normal(500, 2, seed=1)
    for drawn in model.fit(values).impute(np.full((800, 2), np.nan), True), model.sample(800):
        assert np.corrcoef(np.asarray(drawn).T)[0, 1] > 0.9
        assert np.asarray(drawn).std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("columns", "tolerance"), [(1, 3e-4), (2, 2e-3), (3, 5e-2)])
@pytest.mark.parametrize(("rows", "bounds"), [(1, None), (60, (-4, None)), (60, (-4, 4))])
@pytest.mark.filterwarnings("ignore:Only one value")
def test_a_grid_is_within_its_stated_error(columns, tolerance, rows, bounds):
    values = with_gaps(normal(rows, columns), 0.2 * (rows > 1))
    weights = np.exp(normal(rows, seed=4))
    model = KernelDensity(1.5, bounds=bounds).fit(values, sample_weight=weights)
    *axes, density = model.grid([200, 30, 9][:columns], limits=[(-5, 2.5), None, None][:columns])
    places = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, columns)
    error = abs(density.ravel() - np.exp(model.score_samples(places))).max()
    assert error < tolerance * stats.norm(0, 1.5).pdf(0) ** columns


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_grid_marginalises_the_other_columns(kernel, penguins):
    model = KernelDensity(kernel=kernel).fit(penguins)
    line, density = model.grid(columns="bill_length_mm")
    rows = penguins.clear(len(line)).with_columns(bill_length_mm=line)
    exact = np.exp(model.score_samples(rows))
    assert abs(density - exact).max() < exact.max() * (0.03 if kernel == "tophat" else 2e-3)


def test_a_grid_that_cannot_resolve_the_kernel_says_so():
    with pytest.warns(SoftcountWarning, match="too many bandwidths of 'x0'"):
        KernelDensity([1e-3, 1]).fit(normal(10, 2)).grid()


@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("standardize", [False, True])
def test_neighbours_give_k_over_n_times_the_volume(columns, standardize):
    values, queries = normal(200, columns) * np.arange(1, columns + 1), normal(30, columns, seed=1)
    queries[0] *= 1e6
    scales = values.std(axis=0, ddof=1) if standardize else np.ones(columns)
    radii = np.sort(cdist(queries / scales, values / scales), axis=1)[:, 6]
    volumes = np.pi ** (columns / 2) / special.gamma(columns / 2 + 1) * radii**columns
    found = NeighborDensity(7, standardize=standardize).fit(values).score_samples(queries)
    assert_allclose(found[1:], np.log(7 / 200 / volumes / scales.prod())[1:], 1e-10)
    assert found[0] == pytest.approx(np.log(7 / 200 / volumes[0] / scales.prod()), abs=1e-9)


def test_neighbours_are_the_rows_that_show_what_the_scored_row_shows():
    values, model = with_gaps(normal(200, 2)), NeighborDensity(5, standardize=False)
    alone = model.fit(values[:, :1]).score_samples([[0.3]])
    both = model.fit(values[~np.isnan(values).any(axis=1)]).score_samples([[0.3, 1]])
    assert_allclose(model.fit(values).score_samples([[0.3, np.nan], [0.3, 1]]), [*alone, *both])
    apart = np.where(np.arange(200)[:, None] % 2 == [0, 1], normal(200, 2), np.nan)
    scores = model.fit(apart).score_samples([[0.3, 1], [0.3, np.nan], [np.nan, 1]])
    assert scores[0] == pytest.approx(scores[1:].sum())


@pytest.mark.parametrize("k", [1, 5, "cv"])
def test_neighbours_are_safe_with_duplicates(k):
    model = NeighborDensity(k).fit(np.round(normal(5000, 1) * 2) / 2)
    line = np.array([-1, -0.8, 0, 0.1, 0.5])
    assert_allclose(np.exp(model.score_samples(line[:, None])), stats.norm.pdf(line), atol=0.13)


def test_the_criterion_for_k_is_the_normalised_held_out_likelihood():
    values, sizes = normal(200, 1), np.array([3.0, 10, 40])
    model = NeighborDensity(3, standardize=False).fit(values)._fitted.model
    found = criterion(
        NeighborTree(model, np.array([True])), sizes, np.random.default_rng(0), SERIAL
    )
    line = np.linspace(values.min(), values.max(), 20_001)
    among_rows, others = (np.sort(abs(x - values.T), axis=1) for x in (values, line[:, None]))
    expected = [
        np.log(k / 199 / 2 / among_rows[:, k]).mean()
        - np.log(integrate.trapezoid(k / 200 / 2 / others[:, k - 1], line))
        for k in (3, 10, 40)
    ]
    assert_allclose(found, expected, atol=0.04)
    assert 10 < NeighborDensity().fit(values).n_neighbors_ <= 100


def test_effective_parameters_count_the_clusters_that_stand_alone():
    values = pl.DataFrame({"x": np.arange(60) // 10 * 100 + normal(60) / 1000})
    assert KernelDensity(1).fit(values).n_parameters_ == 6
    assert NeighborDensity(10).fit(values).n_parameters_ == 6


def test_the_example_goes_from_spiky_to_oversmoothed(example):
    found = example("density_widths")
    assert 3 < found["best_k"] < 40
    assert all(0.02 < width < 0.2 for width in found["best_widths"])
    for few, some, many in found["peaks"].values():
        assert few > some > many
    spiky, fair, flat = found["errors"]["kernel"]
    assert fair < min(spiky, flat)
