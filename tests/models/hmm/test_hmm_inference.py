"""The recursions: underflow, long sequences in pieces, and every way of filling the lanes."""

from dataclasses import replace

import numpy as np
import pytest
from chain_oracle import Paths, Recursions
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from softcount import HMM, SoftcountError
from softcount.models.hmm import messages
from softcount.models.hmm.model import HiddenMarkovModel

LEAVING = {"initial": [1, 0], "transitions": [[0.5, 0.5], [0, 1]]}


def gaussian(means, **chain):
    return HMM.from_parameters(**chain, means=means, variances=np.ones(len(means)))


def logs_of(model, values):
    return np.nan_to_num(stats.norm.logpdf(values, model.means_[:, 0]))


def assert_right(model, values, lengths):
    parts = np.split(logs_of(model, values), np.cumsum(lengths)[:-1])
    oracles = [Recursions(model.initial_, model.transitions_, logs) for logs in parts]
    for verb, name in (
        (model.score_samples, "scores"),
        (model.filter, "filtered"),
        (model.predict_proba, "smoothed"),
        (model.predict, "path"),
    ):
        expected = np.concatenate([getattr(oracle, name) for oracle in oracles])
        assert_allclose(verb(values, lengths=lengths), expected, 1e-8, 1e-13, err_msg=name)
    weights = np.arange(len(lengths)) + 0.5
    counts = np.tensordot(weights, [oracle.transition_counts for oracle in oracles], 1)
    found = model.expected_moves(values, lengths=lengths, sample_weight=weights.repeat(lengths))
    assert_allclose(found, counts, 1e-8, 1e-13)


def make_chain(kind, states, random):
    table = random.dirichlet(np.ones(states), states)
    table = {
        "mixing": table,
        "sticky": table + 300 * np.eye(states),
        "nearly-cut": table * 1e-80 + np.eye(states),
        "left-to-right": np.triu(table) + 30 * np.eye(states),
        "periodic": np.roll(np.eye(states), 1, axis=1),
    }[kind]
    return {
        "initial": random.dirichlet(np.ones(states)),
        "transitions": table / table.sum(axis=1, keepdims=True),
    }


def with_weights_below_one(model, random):
    """Variational EM runs the recursions on such weights."""
    fitted = model._state
    chain, *others = fitted.model.families
    less = {part: x * random.uniform(0.3, 1, x.shape) for part, x in chain.parameters.items()}
    families = replace(chain, parameters=less), *others
    model._state = replace(fitted, model=replace(fitted.model, families=families))
    return model


def test_the_two_oracles_agree():
    random = np.random.default_rng(0)
    given = random.random(3), random.random((3, 3)), random.normal(size=(6, 3))
    every, long = Paths(*given), Recursions(*given)
    assert_allclose(long.smoothed, every.smoothed)
    assert_allclose(long.transition_counts, every.transition_counts)
    assert_allclose(
        [long.scores.sum(), every.log_joint(long.path)], [every.total, max(every.joint)]
    )


@pytest.mark.parametrize("states", [1, 2, 3, 4, 5, 7, 8, 9, 13, 17])
def test_any_number_of_states_and_sequences(states):
    random = np.random.default_rng(states)
    model = gaussian(random.normal(size=states), **make_chain("mixing", states, random))
    lengths = [1, 16, 17, *random.integers(1, 40, states)]
    assert_right(model, random.normal(size=(sum(lengths), 1)), lengths)


@pytest.mark.parametrize("kind", ["mixing", "sticky", "nearly-cut", "left-to-right", "periodic"])
@pytest.mark.parametrize("spread", [0.2, 4, 40])
@pytest.mark.parametrize("sums_to_one", [True, False])
def test_long_sequences_in_pieces(monkeypatch, kind, spread, sums_to_one):
    monkeypatch.setattr(HiddenMarkovModel, "piece_size", lambda *_: 24)
    monkeypatch.setattr(HiddenMarkovModel, "block_size", lambda *_: 100)
    random, lengths = np.random.default_rng(0), [300, 1, 24, 25, 70]
    model = gaussian(spread * np.arange(3), **make_chain(kind, 3, random))
    values = spread * random.integers(3, size=(420, 1)) + random.normal(size=(420, 1))
    values[100:130] = np.nan if kind != "periodic" else 0  # whose paths would tie
    assert_right(model if sums_to_one else with_weights_below_one(model, random), values, lengths)


@pytest.mark.parametrize(("kind", "tries"), [("mixing", 1), ("periodic", 2)])
def test_a_chain_that_forgets_is_run_once(monkeypatch, kind, tries):
    made, original = [], messages.Messages
    monkeypatch.setattr(HiddenMarkovModel, "piece_size", lambda *_: 400)
    monkeypatch.setattr(messages, "Messages", lambda *a, **k: made.append(0) or original(*a, **k))
    model = gaussian([0, 1, 2], **make_chain(kind, 3, np.random.default_rng(0)))
    assert_right(model, model.sample(3_300).to_numpy(), [3_300])
    assert len(made) == 5 * tries


@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
def test_a_state_that_underflows_and_then_wins():
    model, values = gaussian([0, 50], **LEAVING), np.array([0, 41] + [20] * 10)[:, None]
    assert model.score_samples(values).sum() == pytest.approx(-2859.15, abs=0.005)
    assert_allclose(
        model.predict_proba(values), Paths(**LEAVING, logs=logs_of(model, values)).smoothed
    )
    assert not model.predict(values).any()
    assert_right(model, np.vstack([values, values[:1], values]), [12, 1, 12])
    fit = HMM(estimate="ml", max_iter=0).fit(values, start=model)
    assert fit.log_likelihood_ == pytest.approx(-2859.15, abs=0.005)


@pytest.mark.parametrize("estimate", ["map", "ml"])
@pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
def test_one_far_value_at_the_end(estimate):
    values = np.append(np.random.default_rng(0).normal(size=200), 1000)[:, None]
    model = HMM(2, estimate=estimate).fit(values)
    assert np.isfinite(model.parameters()["value"].to_numpy()).all()
    assert_allclose([model.initial_.sum(), *model.transitions_.sum(axis=1)], 1)
    assert_array_equal(model.predict(values), [0] * 200 + [1])
    assert_allclose(model.predict_proba(values).sum(axis=1), 1)
    assert np.isfinite(model.forecast(values, 2).to_numpy()).all()


def test_a_tight_ring_in_35_dimensions():
    random = np.random.default_rng(0)
    truth = HMM.from_parameters(
        initial=np.eye(6)[0],
        transitions=0.8 * np.eye(6) + 0.2 * np.roll(np.eye(6), 1, axis=1),
        means=random.normal(size=(6, 35)),
        variances=np.full((6, 35), 0.01),
    )
    table = truth.sample(600, state_column="state")
    values, states = table.drop("state").to_numpy(), table["state"]
    fitted = HMM(6, allowed="ring", covariance="diag", n_init=6).fit(values)
    assert len(set(zip(fitted.predict(values), states, strict=True))) == 6
    for model in truth, fitted:
        for rows in values, random.permutation(values):
            assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


@pytest.mark.parametrize("piece", [2, 100])
def test_an_impossible_sequence(monkeypatch, piece):
    monkeypatch.setattr(HiddenMarkovModel, "piece_size", lambda *_: piece)
    model = HMM.from_parameters(
        **LEAVING, probabilities={"sign": {"a": [1, 0], "b": [0, 1]}}, sequence="unit"
    )
    table = {"unit": list("xxyyyyyyy"), "sign": list("abaabbabb")}
    assert_array_equal(
        np.exp(model.score_samples(table)).round(9), [1, 0.5, 1, 0.5, 0.5, 1, 0, 0, 0]
    )
    assert model.score(table) == -np.inf
    for verb in [
        "predict",
        "predict_proba",
        "filter",
        "forecast",
        "sample_paths",
        "expected_moves",
    ]:
        with pytest.raises(SoftcountError, match=r"step 5 of sequence 'y' in row"):
            getattr(model, verb)(table)
    with pytest.raises(SoftcountError, match=r"step 5 of sequence 'y'.* impossible"):
        HMM(sequence="unit", estimate="ml").fit(table, start=model)


@pytest.mark.parametrize("kind", ["mixing", "sticky", "left-to-right"])
def test_appending_rows_never_changes_earlier_filtered_values(monkeypatch, kind):
    monkeypatch.setattr(HiddenMarkovModel, "piece_size", lambda *_: 160)
    random = np.random.default_rng(0)
    model = gaussian([0, 1, 3], **make_chain(kind, 3, random))
    values = model.sample(1_000).to_numpy(writable=True)
    values[500:700], values[900] = np.nan, 500
    whole = model.filter(values)
    for rows in 1, 159, 160, 161, 480, 650, 900, 901:
        assert_array_equal(model.filter(values[:rows]), whole[:rows])


@pytest.mark.parametrize("weight", [1e-90, 1e90])
def test_extreme_weights(weight):
    model, values = gaussian([0, 18], **LEAVING), np.array([[0], [18], [9], [1], [18.0]])
    counts = model.expected_moves(values, sample_weight=np.full(5, weight))
    assert_allclose(
        counts / weight, Paths(**LEAVING, logs=logs_of(model, values)).transition_counts, 1e-10
    )
