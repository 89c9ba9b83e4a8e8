"""Logs as people have them, and what an HMM says about them."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from chain_oracle import ChainOracle
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same
from scipy import sparse, stats

from softcount import HMM, SoftcountError, SoftcountWarning, load

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")

TRANSITIONS, HEAT, SPREAD, RATES = np.array([[0.9, 0.1], [0.2, 0.8]]), [60, 66], [2, 3], [0.5, 4]
PARAMETERS = {
    "initial": [0.7, 0.3],
    "transitions": TRANSITIONS,
    "means": {"heat": HEAT},
    "variances": {"heat": np.square(SPREAD)},
    "rates": {"faults": RATES},
    "probabilities": {"alarm": {"no": [0.9, 0.4], "yes": [0.1, 0.6]}},
}
KINDS, CELLS = {"faults": "count"}, ["heat", "faults", "alarm"]
FILES = ROOT / "tests" / "formats" / "model_files"


def machines(**settings):
    return HMM.from_parameters(**PARAMETERS, **{"sequence": "unit", "time": "day"} | settings)


def learner(**settings):
    return HMM(**{"sequence": "unit", "time": "day", "columns": KINDS, "n_init": 3} | settings)


@pytest.fixture(scope="module")
def labelled():
    return machines().sample(lengths=[40, 1, 59], state_column="state")


@pytest.fixture(scope="module")
def log(labelled):
    return labelled.drop("state")


def emptied(table, rows):
    is_kept = ~pl.int_range(pl.len()).is_in(rows)
    return table.with_columns(pl.when(is_kept).then(pl.col(name)) for name in CELLS)


# Input


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_results_come_in_the_order_of_the_rows(log, convert):
    model, order, log = machines(), np.random.default_rng(0).permutation(100), emptied(log, [5, 77])
    mixed = convert(log[order])
    for verb in model.predict, model.predict_proba, model.filter, model.score_samples:
        assert_array_equal(verb(mixed), verb(log.select(CELLS), lengths=[40, 1, 59])[order])
    assert_array_equal(model.sample_paths(mixed, 2), model.sample_paths(log, 2)[:, order])
    filled = model.impute(mixed)
    assert type(filled) is type(model.forecast(mixed)) is type(mixed)
    assert pl.DataFrame(filled).equals(model.impute(log)[order])
    assert_allclose(learner().fit(mixed).history_, learner().fit(log).history_, 1e-12)


def test_interleaved_rows_without_times_keep_their_order(log):
    model, order = machines(time=None), np.argsort(log["day"].to_numpy(), kind="stable")
    assert_array_equal(model.filter(log[order]), model.filter(log)[order])


@pytest.mark.parametrize("step", [1, "1", "auto"])
def test_skipped_steps_are_empty_rows(log, step):
    gone = [3, 4, 5, 50]
    kept, start = np.delete(np.arange(100), gone), machines()
    with pytest.warns(SoftcountWarning, match="uneven: 2 gaps .* from 2 to 6 in row 4"):
        start.predict(log[kept])
    expected = start.predict_proba(emptied(log, gone))[kept]
    assert_array_equal(machines(time_step=step).predict_proba(log[kept]), expected)
    one = learner(time_step=step).fit(log[kept], start=start)
    other = learner().fit(emptied(log, gone), start=start)
    assert_same(one, other)
    assert one.bic(log[kept]) == pytest.approx(other.bic(emptied(log, gone)))


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        ([0.1, 0.2, 0.4], 0.1, "0.5"),
        (["2024-02-26", "2024-02-27", "2024-02-29"], "1d", "2024-03-01"),
        (["2023-11", "2023-12", "2024-02"], "1mo", "2024-03-01"),
        (["2023-11-30", "2023-12-31", "2024-02-29"], "1mo", "2024-03-31"),
        (
            ["2024-01-01T23:00", "2024-01-01T23:15", "2024-01-01T23:45"],
            "15m",
            "2024-01-02 00:00:00",
        ),
        (["09:00", "10:00", "12:00"], datetime.timedelta(hours=1), "13:00:00"),
        (
            pd.to_datetime(["2024-03-29", "2024-03-30", "2024-04-01"]).tz_localize("Europe/Paris"),
            "1d",
            "2024-04-02 00:00:00+02:00",
        ),
    ],
)
def test_kinds_of_times(log, times, step, following):
    table = log[[0, 1, 3]].to_pandas().assign(day=times)
    expected = machines().filter(emptied(log[:4], [2]))[[0, 1, 3]]
    for model in machines(time_step=step), machines(time_step="auto"):
        assert_array_equal(model.filter(table), expected)
        assert following in str(model.forecast(table)["day"][0])


@pytest.mark.parametrize(
    ("settings", "change", "told"),
    [
        ({}, pl.col("day") // 2, "from 0 to 0 in row 2.* must not repeat"),
        ({}, pl.col("day").replace(7, None), "no time in row 8"),
        ({}, pl.col("unit").replace(1, None), "empty in row 41"),
        ({}, pl.format("03/04/{}", pl.col("day") + 2000).alias("day"), "year first"),
        ({"time_step": "1d"}, [], "numbers take none"),
        ({"time_step": 5}, [], "less than the time step"),
        ({"time_step": 1e-9}, [], "the limit is 50,000,000"),
        ({"time_step": "soon"}, [], "time_step must be"),
        ({"time_step": 1, "time": None}, [], "needs the name of a column"),
        ({"sequence": "units"}, [], "no column 'units'"),
        ({"allowed": "upward"}, [], "'left-to-right', 'line', 'ring'"),
        ({"allowed": [[1, 1]]}, [], "2 × 2"),
        ({"allowed": [[1, 1], [0, 0]]}, [], "allows no move"),
        ({"n_states": 1001}, [], "from 1 to 1,000"),
    ],
)
def test_bad_input(log, settings, change, told):
    with pytest.raises(SoftcountError, match=told):
        learner(**settings).fit(log.with_columns(change))


def test_lengths(log):
    values = log.select("heat").to_numpy()
    for lengths, told in ([50, 49], "sum to 99"), ([100, 0], "1 or more"), ([0.5, 99.5], "whole"):
        with pytest.raises(SoftcountError, match=told):
            HMM().fit(values, lengths=lengths)
    with pytest.warns(SoftcountWarning, match="pass it as lengths="):
        HMM(n_init=1).fit(values, [50, 50])
    assert machines().predict_proba(log[:0]).shape == (0, 2)


def test_the_forms_of_weights(log):
    column = log.with_columns(w=pl.col("unit") * 2)
    expected = learner().fit(column, sample_weight="w", start=machines())
    assert_same(learner().fit(log, sample_weight={0: 0, 1: 2, 2: 4}, start=machines()), expected)
    with pytest.raises(SoftcountError, match="constant within a sequence"):
        learner().fit(log, sample_weight=np.arange(100))


# Learning


def test_known_states_are_counted(labelled):
    model = learner(estimate="ml", covariance="diag").fit(labelled, labels="state")
    pairs = labelled.select("state", to=pl.col("state").shift(-1).over("unit")).drop_nulls()
    counts = np.bincount(2 * pairs["state"] + pairs["to"]).reshape(2, 2)
    assert_allclose(model.transitions_, counts / counts.sum(axis=1)[:, None])
    smoothed = learner().fit(labelled, labels="state").transitions_
    assert_allclose(smoothed, (counts + 1 / 4) / (counts.sum(axis=1)[:, None] + 1 / 2))
    with pytest.raises(SoftcountError, match=r"No allowed moves lead to the label of step .* 0, 1"):
        learner(allowed="line").fit(labelled, labels="state")


@pytest.mark.parametrize(("allowed", "free"), [("line", 3), ("left-to-right", 6), ("ring", 4)])
def test_a_chain_of_stages_is_recovered(allowed, free):
    transitions = np.diag([0.9, 0.9, 0.9, 1]) + 0.1 * np.eye(4, k=1)
    transitions[3] = [0.1, 0, 0, 0.9] if allowed == "ring" else transitions[3]
    means, lengths = [3, 0, 6, -3], [50] * 40
    truth = HMM.from_parameters(
        initial=np.eye(4)[0], transitions=transitions, means=means, variances=[1] * 4
    )
    values = truth.sample(lengths=lengths)
    model = HMM(4, allowed=allowed, n_init=8).fit(values, lengths=lengths)
    first = model.initial_.argmax()
    assert_allclose(np.roll(model.means_[:, 0], -first), means, atol=0.2)
    assert_allclose(model.transitions_, transitions, atol=0.06)
    assert np.count_nonzero(model.transitions_) == 4 + free
    assert model.n_parameters_ == 3 + free + 8


def test_a_search_on_excerpts_recovers_the_model_whatever_the_threads():
    table = machines().sample(lengths=[30_000, 7, 5_000])
    alone, together = (learner(n_jobs=n).fit(table) for n in (1, 2))
    assert_array_equal(alone.history_, together.history_)
    assert_allclose(alone.transitions_, TRANSITIONS, atol=0.015)
    assert alone.score(table) > machines().score(table)


def test_held_parameters(log):
    model = learner(fixed={"initial": [1, 0], "transitions": [None, [0.5, 0.5]]}).fit(log)
    assert (model.initial_.tolist(), model.transitions_[1].tolist()) == ([1, 0], [0.5, 0.5])
    assert model.n_parameters_ == 1 + 8
    model = learner(fixed=["transitions", "heat"]).fit(log, start=machines())
    assert_array_equal(model.transitions_, TRANSITIONS)
    assert (model.means_[:, 0].tolist(), model.n_parameters_) == (HEAT, 1 + 4)
    assert_same(HMM.from_parameters(model.parameters()), model)
    with pytest.raises(SoftcountError, match="`allowed` rules that move out"):
        machines(allowed="line")
    with pytest.raises(SoftcountError, match="must sum to 1"):
        HMM.from_parameters(**PARAMETERS | {"transitions": TRANSITIONS.T})


def test_word_counts():
    states = np.arange(80) // 20 % 2
    counts = np.random.default_rng(0).poisson(0.2 + 3 * (np.arange(6) % 2 == states[:, None]))
    path = HMM(n_init=3).fit_predict(sparse.csr_array(counts))
    assert_array_equal(path ^ path[0], states)


# Inference


def test_a_tracker_goes_on_where_it_stopped(log):
    model, log = machines(time_step=1), log.filter(pl.col("day") != 10).sort("day")
    tracker, filtered, scores = model.tracker(), [], []
    for rows in log.iter_slices(7):
        filtered.append(tracker.filter(rows))
        scores.append(tracker.scores)
        tracker = pickle.loads(pickle.dumps(tracker))
        with pytest.raises(SoftcountError, match="must not repeat or go back"):
            tracker.filter(rows)
    assert_allclose(np.vstack(filtered), model.filter(log), 1e-12)
    assert_allclose(np.hstack(scores), model.score_samples(log), 1e-12)
    assert_allclose(tracker.forecast(2)["heat"], model.forecast(log, 2)["heat"], 1e-12)


def test_a_tracker_remembers_a_state_too_unlikely_for_a_float():
    tracker = HMM.from_parameters(
        initial=[1, 0], transitions=[[0.5, 0.5], [0, 1]], means=[0, 50], variances=[1, 1]
    ).tracker()
    total = 0
    for value in [0, 41] + [20] * 10:
        tracker.filter([[value]])
        total += tracker.scores[0]
    assert total == pytest.approx(-2859.15, abs=0.005)


def test_forecast(log):
    model = machines()
    table = model.forecast(log, 3, interval=0.8)
    assert table.select("unit", "step", "day").rows()[2:4] == [(0, 3, 42), (1, 1, 1)]
    last = model.filter(log)[[39, 40, 99]]
    probabilities = np.array(
        [filtered @ np.linalg.matrix_power(TRANSITIONS, n) for filtered in last for n in (1, 2, 3)]
    )
    assert_allclose(table.select("probability_0", "probability_1"), probabilities)
    assert_array_equal(table["state"], probabilities.argmax(axis=1))
    assert_allclose(table["heat"], probabilities @ HEAT)
    squares = probabilities @ (np.square(HEAT) + np.square(SPREAD))
    assert_allclose(table["heat_std"], np.sqrt(squares - (probabilities @ HEAT) ** 2))
    assert_allclose(table["faults"], probabilities @ RATES)
    assert_allclose(table["alarm_probability_yes"], probabilities @ [0.1, 0.6])
    counts = probabilities @ stats.poisson.cdf(np.arange(30), np.c_[RATES])
    for end, share in ("low", 0.1), ("high", 0.9):
        below = stats.norm.cdf(table.select(f"heat_{end}").to_numpy(), HEAT, SPREAD)
        assert_allclose((probabilities * below).sum(axis=1), share)
        assert_array_equal(table[f"faults_{end}"], (counts < share).sum(axis=1))


def test_impute_uses_both_neighbours(log):
    model, table = machines(), emptied(log[:6], [2, 3])
    probabilities = ChainOracle(model, [6]).posterior(table)[2:4]
    filled = model.impute(table)
    assert_allclose(filled["heat"][2:4], probabilities @ HEAT)
    assert_array_equal(filled["faults"][2:4], np.rint(probabilities @ RATES))
    assert emptied(filled, [2, 3]).equals(table)


def test_drawn_gaps_follow_one_path():
    model = HMM.from_parameters(
        initial=[0.5, 0.5], transitions=np.eye(2), means=[0, 100], variances=[1, 1]
    )
    drawn = model.impute(np.full((600, 1), np.nan), draw=True, lengths=[3] * 200)
    is_high = np.asarray(drawn).reshape(200, 3) > 50
    assert (is_high == is_high[:, :1]).all()
    assert 0.4 < is_high.mean() < 0.6


def test_paths_are_drawn_from_the_posterior(log):
    model, table = machines(), emptied(log[:3], [1, 2]).select(CELLS)
    expected = ChainOracle(model, [3]).sequences(table)[0].probabilities
    drawn = model.sample_paths(pl.concat([table] * 5_000), 4, lengths=[3] * 5_000)
    counts = np.bincount(drawn.reshape(-1, 3) @ [4, 2, 1], minlength=8)
    assert stats.chisquare(counts, 20_000 * expected).pvalue > 0.001


def test_samples_follow_the_model():
    table = machines().sample(lengths=[5] * 4_000, state_column="state")
    counted = learner(estimate="ml", covariance="diag").fit(table, labels="state")
    assert_allclose(counted.initial_, [0.7, 0.3], atol=0.02)
    assert_allclose(counted.transitions_, TRANSITIONS, atol=0.02)
    assert_allclose(counted.means_[:, 0], HEAT, atol=0.1)


@pytest.mark.parametrize(
    ("transitions", "stationary", "stays"),
    [
        (TRANSITIONS, [2 / 3, 1 / 3], [10, 5]),
        ([[0, 1], [1, 0]], [0.5, 0.5], [1, 1]),
        ([[0.5, 0.5], [0, 1]], [0, 1], [2, np.inf]),
        (np.eye(2), [0.7, 0.3], [np.inf, np.inf]),
        ([[1, 1e-30], [3e-30, 1]], [0.75, 0.25], [1e30, 1e30 / 3]),
    ],
)
def test_the_long_run(transitions, stationary, stays):
    model = HMM.from_parameters(**PARAMETERS | {"transitions": transitions})
    assert_allclose(model.stationary_, stationary, atol=1e-12)
    assert_allclose(model.expected_stay_, stays)
    assert model.query("heat").mean == pytest.approx(np.dot(stationary, HEAT))


# The model file. Never rewrite those in model_files/.


def test_a_version_1_file_answers_as_recorded_and_goes_on_learning():
    model, rows = load(FILES / "v1-hmm.json"), FILES / "hmm-rows.csv"
    recorded = json.loads((FILES / "hmm-recorded.json").read_text())
    assert_allclose(model.score_samples(rows), recorded["scores"], 1e-12, 1e-14)
    assert model.predict(rows).tolist() == recorded["predictions"]
    assert list(map(str, model.forecast(rows)["day"])) == recorded["next_days"]
    assert model.partial_fit(rows).summary().startswith("Read 127 rows")


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("allowed", [[True]], "states by states"),
        ("allowed", np.eye(3, dtype=bool).tolist(), "rules that move out"),
        ("step", {"size": 1.5, "unit": "d"}, "whole number of days"),
        ("time", "heat", "names repeat"),
    ],
)
def test_a_changed_file_is_refused(tmp_path, key, value, told):
    document = json.loads((FILES / "v1-hmm.json").read_text()) | {key: value}
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(SoftcountError, match=told):
        load(tmp_path / "model.json")
