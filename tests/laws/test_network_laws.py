"""The laws of docs/laws.md on random small networks, against enumeration."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest
from enumeration import Truth, with_gaps
from hypothesis import example, given, strategies
from laws.effort import drawing
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, numbers_of

from softcount import BayesNet, load
from softcount.models.network import junction_tree, patterns, plan

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")

SHAPES = {  # categories, reals, counts, and whether c0 is hidden
    "categories": (5, 0, 0, False),
    "hidden": (4, 0, 0, True),
    "gaussian": (0, 5, 0, False),
    "mixed": (2, 3, 1, False),
    "mixed-hidden": (2, 3, 1, True),
}


@dataclass(frozen=True)
class Problem:
    truth: Truth
    hidden: dict
    estimate: str
    table: pl.DataFrame
    weights: np.ndarray

    def model(self, **settings):
        steps = {"estimate": self.estimate, "max_iter": 3, "tol": 0, "accelerate": False}
        return BayesNet(self.truth.structure, hidden=self.hidden, **steps | settings)

    def fit(self, **settings):
        start = self.truth.network()
        return self.model(**settings).fit(self.table, sample_weight=self.weights, start=start)

    @cached_property
    def fitted(self):
        """Shared by the laws, which must not change it."""
        return self.fit()


@lru_cache(maxsize=32)
def make_problem(shape, seed, gaps, estimate):
    truth = Truth.random(seed, *shape[:3])
    # Every setting has rows enough to estimate from.
    even = {name: np.full_like(own, 1 / own.shape[-1]) for name, own in truth.probabilities.items()}
    table = replace(truth, probabilities=even).network().sample(200, seed)
    hidden = {"c0": truth.size("c0")} if shape[3] else {}
    weights = np.random.default_rng(seed).integers(1, 4, len(table)).astype(float)
    return Problem(truth, hidden, estimate, with_gaps(table.drop(hidden), gaps, seed), weights)


def law(test):
    @pytest.mark.parametrize("name", SHAPES)
    @drawing(1)  # no gaps, "ml"
    @example(seed=1, gaps=0.25, estimate="map")
    @example(seed=2, gaps=0.25, estimate="bayes")
    @given(
        seed=strategies.integers(0, 2**32 - 1),
        gaps=strategies.sampled_from([0.0, 0.05, 0.25]),
        estimate=strategies.sampled_from(["ml", "map", "bayes"]),
    )
    def run(name, seed, gaps, estimate):
        test(make_problem(SHAPES[name], seed, gaps, estimate))

    return run


@law
def test_1_a_step_with_gaps_is_the_textbook_step(problem):
    fitted = Truth.of(problem.fit(estimate="ml", max_iter=1), problem.truth.parents)
    expected = problem.truth.step(problem.table, problem.weights)
    assert_allclose(fitted.numbers(), expected.numbers(), 1e-8, 1e-10)


@law
def test_1_empty_rows_change_nothing(problem):
    table = pl.concat([problem.table, problem.table.clear(5)])
    one = problem.fitted
    other = replace(problem, table=table, weights=np.append(problem.weights, np.ones(5))).fit()
    assert_same(one, other)
    assert other.bic(table) == pytest.approx(one.bic(problem.table))
    assert_allclose(other.score_samples(table)[-5:], 0, atol=1e-12)


@law
def test_2_weights_are_copies(problem):
    weights = np.where(np.arange(len(problem.weights)) % 7 == 5, 0, problem.weights)
    copies = problem.table[np.arange(len(weights)).repeat(weights.astype(int))]
    one, other = (
        replace(problem, weights=weights).fit(),
        replace(problem, table=copies, weights=None).fit(),
    )
    assert_same(one, other)
    assert one.bic(problem.table, sample_weight=weights) == pytest.approx(
        other.bic(copies), rel=1e-10
    )


@law
def test_3_any_division_of_the_rows_equals_the_whole(problem):
    whole, table = problem.fitted, problem.table
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in [
            (patterns, "GROUP_WORK", 2_000), (patterns, "LARGE", 0), (patterns, "COMPILING", 200),
            (junction_tree, "CHUNK", 4), (plan, "FEW_STATES", 0),
        ]:  # fmt: skip
            patch.setattr(module, name, value)
        alone, together = problem.fit(n_jobs=1), problem.fit(n_jobs=3)
        assert_array_equal(alone.score_samples(table), together.score_samples(table))
        assert alone.impute(table, True).equals(together.impute(table, True))
        scores = alone.score_samples(table)
    assert numbers_of(alone) == numbers_of(together)
    assert_same(whole, alone)
    assert_allclose(scores, whole.score_samples(table), 1e-8, 1e-11)


@pytest.mark.parametrize("name", ["categories", "gaussian", "mixed"])
@pytest.mark.parametrize("estimate", ["ml", "map"])
def test_3_complete_batches_equal_the_whole(name, estimate):
    problem = make_problem(SHAPES[name], 1, 0, estimate)
    table = problem.table.with_columns(weight=problem.weights).sort(problem.table.columns[:2])
    whole, model = (problem.model(columns=problem.truth.kinds) for _ in range(2))
    whole.fit(table, sample_weight="weight")
    for batch in table.iter_slices(45):  # sorted, so that later batches bring new levels
        model.partial_fit(batch, sample_weight="weight")
    assert_same(model, whole)
    assert model.log_likelihood_ == pytest.approx(whole.log_likelihood_, rel=1e-9)
    first, second = (
        problem.model(columns=problem.truth.kinds).fit(half, sample_weight="weight")
        for half in (table[:45], table[45:])
    )
    assert_same(first.merge(second), whole)
    assert first.log_likelihood_ == pytest.approx(whole.log_likelihood_, rel=1e-9)
    assert first.summary() == whole.summary()


@law
def test_4_units_spelling_and_order_change_nothing(problem):
    if problem.hidden:
        problem = make_problem(
            (2, 2, 1, False), len(problem.truth.structure), 0.3, problem.estimate
        )
    truth, order = problem.truth, np.random.default_rng(0).permutation(len(problem.table))
    factors = dict(zip(truth.intercepts, [1e-8, -3.0, 1e6, 1.0, 7.0], strict=False))
    changed = problem.table.with_columns(
        *((pl.col(name) + 100) * factor for name, factor in factors.items()),
        *(
            pl.col(name).replace_strict([0, 1, 2], ["z", "y", "x"], default=None)
            for name in truth.probabilities
        ),
    ).select(problem.table.columns[::-1])
    one = problem.model(columns=truth.kinds).fit(problem.table, sample_weight=problem.weights)
    other = problem.model(columns=truth.kinds).set_params(structure=truth.structure[::-1])
    other.fit(changed[order], sample_weight=problem.weights[order])
    shift = sum(
        np.log(abs(own)) * changed[name].is_not_null().to_numpy() for name, own in factors.items()
    )
    assert_allclose(
        other.score_samples(changed) + shift, one.score_samples(problem.table), 1e-7, 1e-7
    )


@law
def test_5_fast_equals_enumeration_in_the_tails_too(problem):
    model = problem.fit(estimate="map")
    truth, table = Truth.of(model, problem.truth.parents), problem.table[:20]
    far = table.with_columns(pl.col(*truth.intercepts, *truth.rates, "^$") * 300)
    for rows in table, far:
        expected = [truth.score(row) for row in rows.to_dicts()]
        assert_allclose(model.score_samples(rows), expected, 1e-8, 1e-12)
        assert_allclose(
            [model.log_probability(row) for row in rows.to_dicts()], expected, 1e-8, 1e-12
        )
        for name in list(truth.probabilities)[:2]:
            expected = [truth.joint(row | {name: None}, [name]) for row in rows.to_dicts()]
            assert_allclose(model.predict_proba(rows, name), expected, 1e-5, 1e-100)
    total = model.score_samples(problem.table) @ problem.weights
    assert model.log_likelihood_ == pytest.approx(total, rel=1e-11)


@law
def test_6_the_objective_never_falls(problem):
    is_complete = not (problem.hidden or any(own.has_nulls() for own in problem.table))
    is_exact = is_complete and problem.estimate == "bayes"  # the evidence, whatever the start
    for accelerate in False, True:
        history = problem.fit(max_iter=12, accelerate=accelerate).history_
        assert len(history) == 13
        assert (np.diff(history) >= -1e-10 * abs(history[1:])).all()
        assert history[-1] > history[0] or is_exact


@law
def test_7_save_then_load_gives_the_same_model(problem):
    model = problem.fit(fixed=[problem.table.columns[-1]])
    with TemporaryDirectory() as folder:
        model.save(f"{folder}/model.json")
        copies = load(f"{folder}/model.json"), pickle.loads(pickle.dumps(model))
    assert numbers_of(BayesNet.from_parameters(model.parameters())) == numbers_of(model)
    summary, drawn, scores = model.summary(), model.sample(20), model.score_samples(problem.table)
    for again in copies:
        assert again.get_params() == model.get_params()
        assert again.summary() == summary
        assert again.sample(20).equals(drawn)
        assert_array_equal(again.score_samples(problem.table), scores)
    for own in model, *copies:
        own.set_params(max_iter=1).partial_fit(problem.table)
    assert numbers_of(copies[0]) == numbers_of(copies[1]) == numbers_of(model)


@law
def test_8_no_nan_comes_out(problem):
    model = problem.model(
        columns={name: problem.truth.kinds[name] for name in problem.table.columns}, n_init=3
    )
    model.fit(problem.table[:25])
    table = pl.concat([problem.table[:25], problem.table.clear(1)])
    assert not np.isnan(model.score_samples(problem.table)).any()
    assert np.isfinite(model.parameters()["value"].to_numpy()).all()
    for filled in model.impute(table), model.impute(table, draw=True), model.sample(9):
        assert not filled.fill_nan(None).null_count().sum_horizontal().item()
