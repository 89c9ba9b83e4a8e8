"""The eight laws of docs/laws.md for HMMs, against the enumeration of all paths."""

import pickle
from dataclasses import dataclass, replace
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest
from chain_oracle import ChainOracle
from exponential import Exponential
from laws.cases import DRAWS, MIXED
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, numbers_of

from softcount import HMM, load
from softcount.models.hmm.model import HiddenMarkovModel

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")

# Column kinds, settings, and the share of steps whose state is known.
CASES = {
    "full": (MIXED, {"covariance": "full"}, 0),
    "tied": (("real",) * 3, {"covariance": "tied"}, 0),
    "spherical": (("real", "category", "real"), {"covariance": "spherical"}, 0),
    "some-labels": (MIXED, {"covariance": "diag"}, 0.3),
    "left-to-right": (("real", "category"), {"covariance": "diag", "allowed": "left-to-right"}, 0),
    "own-family": ((Exponential, "category"), {"covariance": "diag"}, 0),
}


@dataclass(frozen=True)
class Problem:
    model: HMM
    table: pl.DataFrame
    lengths: np.ndarray
    weights: np.ndarray  # of the sequences
    labels: list | None
    start: HMM | None = None

    def fit(self, **changes):
        return HMM(**self.model.get_params() | changes).fit(
            self.table, lengths=self.lengths, sample_weight=self.weights,
            labels=self.labels, start=self.start,
        )  # fmt: skip

    def sequences(self, picked):
        spans = np.split(np.arange(len(self.table)), self.lengths.cumsum()[:-1])
        rows = np.concatenate([spans[one] for one in picked]).tolist()
        return replace(
            self, table=self.table[rows], lengths=self.lengths[picked],
            weights=self.weights[picked], labels=self.labels and [self.labels[r] for r in rows],
        )  # fmt: skip

    def columns(self, *kinds):
        return [name for name, kind in self.model.columns.items() if kind in kinds]


@cache
def make_problem(name, seed, n_states, gaps, estimate):
    (kinds, chosen, labelled), random = CASES[name], np.random.default_rng(seed)
    lengths = random.permutation(np.arange(24) % 6 + 1)
    states = np.concatenate([np.sort(random.integers(n_states, size=n)) for n in lengths])
    factor, is_void = random.normal(size=len(states)), random.random(len(states)) < gaps / 2
    table = pl.DataFrame(
        pl.Series(f"c{place}", DRAWS[kind](random, states, factor)).scatter(
            np.flatnonzero(is_void & (states == np.roll(states, 1)) | (random.random(84) < gaps)),
            None,
        )
        for place, kind in enumerate(kinds)
    )
    # A sequence that shows nothing has no weight, which the oracle does not know.
    table = table.with_columns(
        pl.when(pl.int_range(pl.len()).is_in((lengths.cumsum() - 1).tolist()))
        .then(pl.col("c0").fill_null(pl.col("c0").mean()))
        .otherwise("c0")
    )
    labels = [int(state) if random.random() < labelled else None for state in states]
    model = HMM(
        n_states, columns=dict(zip(table.columns, kinds, strict=True)), estimate=estimate,
        max_iter=3, tol=0, accelerate=False, **chosen,
    )  # fmt: skip
    weights = random.integers(1, 4, len(lengths)).astype(float)
    problem = Problem(model, table, lengths, weights, labels if labelled else None)
    return replace(problem, start=problem.fit(estimate="map", n_init=1, max_iter=1))


def law(test):
    """Runs test(problem) on every case: once with gaps and no prior, and once the other way."""
    runs = [(name, *own) for name in CASES for own in [(3, 0.2, "ml"), (2, 0, "map")]]
    runs += [(name, 3, 0.2, "bayes") for name in ("full", "left-to-right")]

    @pytest.mark.parametrize(("name", "n_states", "gaps", "estimate"), runs)
    def run(name, n_states, gaps, estimate):
        test(make_problem(name, list(CASES).index(name), n_states, gaps, estimate))

    return run


@law
def test_1_a_step_with_gaps_is_the_textbook_step(problem):
    expected = ChainOracle(problem.start, problem.lengths).step(
        problem.table,
        problem.weights.repeat(problem.lengths),
        problem.labels,
        problem.model.covariance,
    )
    assert_same(problem.fit(estimate="ml", max_iter=1), expected)


@law
def test_2_weights_are_copies(problem):
    weighted = replace(problem, weights=np.where(np.arange(24) % 7 == 5, 0, problem.weights))
    copied = weighted.sequences(np.arange(24).repeat(weighted.weights.astype(int)))
    one, other = weighted.fit(), replace(copied, weights=None).fit()
    assert_same(one, other)
    assert one.log_likelihood_ == pytest.approx(other.log_likelihood_, rel=1e-10)
    for verb in HMM.bic, HMM.aic, HMM.score:
        value = verb(one, weighted.table, lengths=weighted.lengths, sample_weight=weighted.weights)
        assert value == pytest.approx(verb(other, copied.table, lengths=copied.lengths), rel=1e-10)


@law
def test_3_pieces_equal_the_whole_and_threads_leave_no_trace(problem):
    whole = problem.fit()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HiddenMarkovModel, "piece_size", lambda *_: 2)
        patch.setattr(HiddenMarkovModel, "block_size", lambda *_: 13)
        alone, together = problem.fit(n_jobs=1), problem.fit(n_jobs=3)
    assert numbers_of(alone) == numbers_of(together)
    assert_array_equal(alone.history_, together.history_)
    assert_same(whole, alone)


@law
def test_4_units_spelling_and_order_change_nothing(problem):
    random, lengths = np.random.default_rng(0), problem.lengths
    factors = [1e3] * 3 if problem.model.covariance == "spherical" else [1e-8, -3.0, 1e6]
    marks = problem.start.predict(problem.table, lengths=lengths)
    table = problem.table.with_columns(
        unit=np.arange(24).repeat(lengths),
        at=np.arange(len(marks)),
        weight=problem.weights.repeat(lengths),
        known=pl.Series(problem.labels or [None] * len(marks), dtype=pl.Int64),
        marks=marks,
    )
    order = random.permutation(len(table))
    changed = table.with_columns(
        *((pl.col(c) + 100) * x for c, x in zip(problem.columns("real"), factors, strict=False)),
        *(pl.col(name).str.reverse() for name in problem.columns("category")),
        pl.format("unit {}", 99 - pl.col("unit")).alias("unit"),
        pl.col("at") * 0.5 - 7,
    ).select(table.columns[::-1])[order]
    found = []
    for own in table, changed:  # the same start in both spellings: one made by labelling each row
        given = problem.model.get_params() | {"sequence": "unit", "time": "at"}
        start = HMM(**given | {"estimate": "map", "max_iter": 0})
        start.fit(own.drop("known"), labels="marks", sample_weight="weight")
        model = HMM(**given).fit(
            own.drop("marks"), labels="known", sample_weight="weight", start=start
        )
        found.append(model.predict_proba(own))
    assert_allclose(found[0][order], found[1], atol=1e-8)


@law
def test_5_fast_equals_naive_in_the_tails_too(problem):
    model, lengths = problem.fit(estimate="map"), problem.lengths
    known = ChainOracle(model, lengths).sequences(problem.table, problem.labels)
    assert model.log_likelihood_ == pytest.approx([p.total for p in known] @ problem.weights, 1e-11)
    some = problem.sequences(np.arange(9))
    oracle, lengths = ChainOracle(model, some.lengths), some.lengths
    far = pl.col(*problem.columns("real", "count", Exponential)) * 100
    for table in some.table, some.table.with_columns(far):
        prefixes = oracle.sequences(table, prefixes=True)
        whole = [prefixes[end - 1] for end in oracle.bounds[1:]]
        scores = np.split(model.score_samples(table, lengths=lengths), oracle.bounds[1:-1])
        totals = np.concatenate([own.cumsum() for own in scores])
        assert_allclose(totals, [own.total for own in prefixes], 1e-10, 1e-12)
        filtered = [own.smoothed[-1] for own in prefixes]
        assert_allclose(model.filter(table, lengths=lengths), filtered, 1e-6, 1e-140)
        smoothed = np.vstack([own.smoothed for own in whole])
        assert_allclose(model.predict_proba(table, lengths=lengths), smoothed, 1e-6, 1e-140)
        moves = sum(own.moves for own in whole)
        assert_allclose(model.expected_moves(table, lengths=lengths), moves, 1e-6, 1e-140)
        paths = np.split(model.predict(table, lengths=lengths), oracle.bounds[1:-1])
        for path, own in zip(paths, whole, strict=True):
            assert own.log_joint(path) == pytest.approx(own.joint.max(), rel=1e-12)


@law
def test_6_the_objective_never_falls(problem):
    for accelerate in False, True:
        history = problem.fit(max_iter=15, accelerate=accelerate).history_
        assert len(history) == 16
        assert (np.diff(history) >= -1e-11 * abs(history[1:])).all()
        assert history[-1] > history[0]


@law
def test_7_save_then_load_gives_the_same_model(problem):
    model = problem.fit()
    if problem.columns(Exponential):
        again = pickle.loads(pickle.dumps(model))
    else:
        with TemporaryDirectory() as folder:
            model.save(f"{folder}/model.json")
            again = load(f"{folder}/model.json")
    assert again.get_params() == model.get_params()
    assert again.summary() == model.summary()
    assert again.sample(20).equals(model.sample(20))
    assert numbers_of(again) == numbers_of(model)
    for own in model, again:
        own.partial_fit(problem.table, labels=problem.labels, lengths=problem.lengths)
    assert numbers_of(again) == numbers_of(model)


@law
def test_8_no_nan_comes_out(problem):
    model, lengths = problem.fit(), [*problem.lengths, 2]
    table = pl.concat([problem.table, problem.table.clear(2)])
    assert_allclose(model.score_samples(table, lengths=lengths)[-2:], 0, atol=1e-14)
    for verb in model.predict_proba, model.filter:
        assert_allclose(verb(table, lengths=lengths).sum(axis=1), 1)
    for result in (
        model.impute(table, lengths=lengths).drop(problem.columns("text")),
        model.impute(table, draw=True, lengths=lengths),
        model.forecast(table, 2, lengths=lengths),
        model.sample(9),
        model.parameters().select("value"),
    ):
        assert not result.fill_nan(None).null_count().sum_horizontal().item()
