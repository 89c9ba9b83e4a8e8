"""Learning a network: published examples, priors, starts, ties, search and bad input."""

import itertools

import networkx
import numpy as np
import polars as pl
import pytest
from conftest import REFERENCE
from enumeration import Truth, with_gaps
from numpy.testing import assert_allclose
from oracle import assert_same
from sklearn.utils.estimator_checks import parametrize_with_checks

from softcount import BayesNet, BDeu, Expert, Mixture, SoftcountError, SoftcountWarning, load

ROWS = pl.DataFrame({"a": list("xxxxyy"), "b": list("ppqqpp")})
QUIET = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")


def probabilities_of(network, node):
    return network.table(node)["probability"].to_numpy()


def test_example_of_complete_data(example):
    network = example("flavor_wrapper")["network"]
    assert network.query("flavor")["cherry"] == pytest.approx(0.6)
    assert network.query("wrapper", {"flavor": "cherry"})["red"] == pytest.approx(0.8)
    assert network.query("wrapper", {"flavor": "lime"})["red"] == pytest.approx(0.25)


def test_example_of_two_bags(example):
    found = example("two_bags")
    for model, bag in (found["network"], "bag"), (found["mixture"], "group"):
        assert model.query(bag)[0] == pytest.approx(0.6124, abs=5e-5)
        learned = [
            [model.query(name, {bag: state})[levels[0]] for name, levels in found["LEVELS"].items()]
            for state in (0, 1)
        ]
        assert_allclose(learned, [[0.6684, 0.6483, 0.6558], [0.3887, 0.3817, 0.3827]], atol=5e-5)
    assert_allclose(found["history"][[0, 1, 10]], [-2044.260, -2021.026, -1982.018], 0, 5e-4)
    assert_allclose(found["steps"](30)[1].history_, found["history"], 1e-12)
    assert found["truth"] == pytest.approx(-1982.214, abs=5e-4)


def test_example_of_tied_reviewers(example):
    found = example("movie_genre")
    network = found["network"]
    assert_allclose(found["comedy"], [0.6923, 0.5], atol=5e-5)
    assert network.query("genre")["comedy"] == pytest.approx(0.5962, abs=5e-5)
    for reviewer in "first", "second":
        assert_allclose(probabilities_of(network, reviewer)[[1, 3]], [0.7903, 0.6905], atol=5e-5)
    assert network.n_parameters_ == 3


@pytest.mark.parametrize("estimate", ["ml", "map"])
def test_a_row_with_an_empty_child_still_counts_for_its_parent(estimate):
    rows = {"A": ["t"] * 10 + ["f"] * 10, "B": [None] * 8 + ["t", "f"] * 6}
    assert BayesNet("A -> B", estimate=estimate).fit(rows).query("A")["t"] == pytest.approx(0.5)


EXPERT = BayesNet.from_parameters(
    "b -> a",  # the arc reversed: only its joint distribution counts
    probabilities={"b": {"q": 0.5, "p": 0.5}, "a": {"q": {"x": 0.2, "y": 0.8}, "p": {"x": 1.0}}},
)


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"estimate": "ml"}, 0),
        ({}, 0.25),
        ({"smoothing": 2}, 2),
        ({"prior": BDeu(10)}, 2.5),
        ({"prior": Expert(EXPERT, 10)}, np.array([[5, 1], [0, 4]])),
    ],
)
def test_a_prior_is_pseudo_counts(settings, added, tmp_path):
    network, counts = BayesNet("a -> b", **settings).fit(ROWS), np.array([[2, 2], [2, 0]])
    for copies in 1, 2:
        total = copies * counts + added
        found = network.table("b").sort("a", "b")["probability"]
        assert_allclose(found, (total / total.sum(1, keepdims=True)).ravel())
        network.save(tmp_path / "network.json")
        network = load(tmp_path / "network.json").partial_fit(ROWS)


def test_an_expert_is_a_prior_for_numeric_nodes_too():
    expert = BayesNet.from_parameters(
        "x -> y; n",
        intercepts={"x": 0, "y": 1},
        coefficients={"y": {"x": 2}},
        variances={"x": 1, "y": 1},
        rates={"n": 3},
    )
    rows = {"x": [0.5, 1.5, 2.5], "y": [0.1, -1.0, 0.3], "n": [0, 1, 11]}
    network = BayesNet("x -> y; n", prior=Expert(expert, 3)).fit(rows)
    assert network.query("n").mean == pytest.approx((12 + 9) / 6)
    squares = np.array([[3.0 + 3, 4.5], [4.5, 8.75 + 3]])  # of (1, x), with the expert's rows
    line = np.linalg.solve(squares, [-0.6 + 3, -0.7 + 6])
    assert_allclose(network.table("y").row(0)[:2], line)


@QUIET
@pytest.mark.parametrize("estimate", ["map", "bayes"])
def test_an_expert_with_a_posterior_speaks_through_its_means(estimate, tmp_path):
    truth = Truth.random(0, 1, 2, 1, density=1)
    rows, settings = truth.network().sample(60), {"columns": truth.kinds}
    expert = BayesNet(truth.structure, estimate="bayes", **settings).fit(rows[::2])
    one, other = (
        BayesNet(truth.structure, estimate=estimate, prior=Expert(network, 5), **settings).fit(rows)
        for network in (expert, Truth.of(expert, truth.parents).network())
    )
    assert_same(one, other)
    one.save(tmp_path / "network.json")
    assert_same(load(tmp_path / "network.json").partial_fit(rows), one.partial_fit(rows))


def test_declared_states_and_settings_never_seen():
    with pytest.warns(SoftcountWarning, match="never show 1 setting of the parents of 'b'"):
        network = BayesNet("a -> b", states={"a": ["z", "y", "x"]}, estimate="ml").fit(ROWS)
    assert network.states_["a"] == ["z", "y", "x"]
    assert network.unseen_ == {"b": [{"a": "z"}]}
    assert_allclose(probabilities_of(network, "b"), [0.5, 0.5, 1, 0, 0.5, 0.5])
    assert network.table("b")["rows"].to_list() == [0, 0, 2, 2, 4, 4]


def test_a_fixed_table_is_held_while_em_learns_the_rest():
    """A test of known accuracy reveals the prevalence."""
    accuracy = {"ill": {"+": 0.9, "-": 0.1}, "well": {"+": 0.2, "-": 0.8}}
    network = BayesNet(
        "state -> test", hidden={"state": ["ill", "well"]}, fixed={"test": accuracy}, estimate="ml"
    ).fit({"test": ["+", "-"]}, sample_weight=[41, 59])
    assert network.query("state")["ill"] == pytest.approx(0.3, abs=1e-5)
    assert network.query("test", {"state": "ill"})["+"] == pytest.approx(0.9, abs=1e-15)
    assert network.n_parameters_ == 1


@pytest.mark.parametrize("seed", range(3))
def test_starts_find_the_published_latent_classes(reference, seed):
    table = reference("carcinoma")
    arcs = [("class", name) for name in table.columns]
    network = BayesNet(arcs, hidden={"class": 3}, estimate="ml", random_state=seed).fit(table)
    assert network.log_likelihood_ == pytest.approx(-293.705, abs=1e-3)
    assert network.bic(table) == pytest.approx(697.1357, abs=2e-3)
    assert (np.diff(probabilities_of(network, "class")) < 0).all()


def test_gaussian_networks_reach_the_published_fits(reference):
    air = reference("airquality")[:, :4]
    arcs = [(a, b) for at, a in enumerate(air.columns) for b in air.columns[at + 1 :]]
    network = BayesNet(arcs, estimate="ml").fit(air)
    assert network.log_likelihood_ == pytest.approx(-2326.6974, abs=1e-4)
    table = reference("faithful")
    first, second = table.columns
    arcs = [("group", first), ("group", second), (first, second)]
    network = BayesNet(arcs, hidden={"group": 2}, estimate="ml").fit(table)
    assert network.log_likelihood_ == pytest.approx(-1130.264, abs=1e-3)


@QUIET
def test_labels_name_the_hidden_states(penguins):
    known = penguins["species"].clone().scatter(np.flatnonzero(np.arange(344) % 10), None)
    table, species = penguins.drop("species", "year"), penguins["species"].unique().sort()
    arcs = [("species", name) for name in table.columns]
    network = BayesNet(arcs, hidden={"species": species}, estimate="ml", n_init=16)
    network.fit(table, labels=known)
    mixture = Mixture(3, covariance="diag", estimate="ml", n_init=16).fit(table, labels=known)
    assert network.log_likelihood_ == pytest.approx(mixture.log_likelihood_, abs=1e-4)
    assert (network.predict(table, "species") == mixture.predict(table)).all()


def test_every_form_of_structure_gives_the_same_network(tmp_path):
    expected = BayesNet("a -> b").fit(ROWS)
    (tmp_path / "arcs.txt").write_text("\ufeff# causes\r\na -> b  # the only arc\r\n")
    expected.save(tmp_path / "arcs.bif")
    (tmp_path / "arcs.csv").write_text("To,From\nb,a\n")
    files = tmp_path / "arcs.txt", str(tmp_path / "arcs.bif"), tmp_path / "arcs.csv"
    files += (pl.DataFrame({"parent": ["a"], "child": ["b"]}),)
    for structure in [("a", "b")], '"a"->b;', networkx.DiGraph([("a", "b")]), *files:
        assert_same(BayesNet(structure).fit(ROWS), expected)


@pytest.mark.parametrize(
    ("name", "message"), [("arcs.txt", "has no arc"), ("arcs.csv", "columns 'from' and 'to'")]
)
def test_a_file_of_bare_pairs_is_not_taken_for_lone_nodes(name, message, tmp_path):
    (tmp_path / name).write_text("a,b\nb,c\n")
    with pytest.raises(SoftcountError, match=message):
        BayesNet(tmp_path / name).fit(ROWS)


def test_no_arcs_leave_every_column_on_its_own():
    network = BayesNet([], estimate="ml").fit(ROWS)
    assert network.probability({"a": "y", "b": "q"}) == pytest.approx(1 / 9)


def test_a_start_may_be_a_file(tmp_path):
    EXPERT.save(tmp_path / "start.bif")
    network = BayesNet("b -> a", fixed=["b"]).fit(ROWS[:3], start=tmp_path / "start.bif")
    assert network.query("b")["p"] == 0.5


@pytest.mark.parametrize("estimate", ["ml", "map"])
@pytest.mark.parametrize("value", [1.5e-8, 1e9 + 0.5])
def test_a_constant_real_node_is_no_evidence(estimate, value):
    rows = ROWS.with_columns(
        k=pl.Series([None, *[value] * 5]), y=pl.Series([0.5, 1.5, 2.5, 3.5, 4.5, 5.5])
    )
    with pytest.warns(SoftcountWarning, match="'k' collapsed"):
        network = BayesNet("a -> b, k; k -> y", estimate=estimate).fit(rows)
    assert network.query("a", {"k": value})["x"] == pytest.approx(network.query("a")["x"])
    assert network.query("y", {"k": value}).mean == pytest.approx(3)


def test_a_single_row_is_enough():
    network = BayesNet("a -> n", estimate="ml").fit({"a": ["x"], "n": [4]})
    assert network.query("n")[4] == 1


@QUIET
def test_starts_leave_no_noise_in_a_table_that_no_row_informs():
    rows = ROWS.with_columns(c=None)
    for arcs, hidden in ("a -> b, c", None), ("h -> a, b; a -> c", {"h": 2}):
        network = BayesNet(arcs, hidden=hidden, states={"c": [0, 1]}, estimate="ml", n_init=2)
        assert_allclose(probabilities_of(network.fit(rows), "c"), 0.5)


def test_overlapping_ties_share_their_levels_along_a_long_chain():
    names = [f"n{at}" for at in range(100)]
    rows = {name: ["pq"[at % 2], "r"] for at, name in enumerate(names)}
    ties = list(itertools.pairwise(names[:0:-1]))
    network = BayesNet(list(itertools.pairwise(names)), tied=ties, estimate="ml").fit(rows)
    assert_allclose(probabilities_of(network, "n7"), [0, 1, 0, 1, 0, 0, 0, 0, 1])
    assert network.table("n7")["rows"][::3].to_list() == [50, 49, 99]


def test_tied_nodes_are_written_down_once():
    network = BayesNet.from_parameters(
        "a -> b -> c; x -> y -> z",
        probabilities={"a": [1, 0], "c": [[0.9, 0.1], [0.2, 0.8]]},
        intercepts={"y": 1},
        coefficients={"y": {"x": 2}},
        variances={"x": 1, "y": 1},
        tied=[["b", "c"], ["y", "z"]],
    )
    assert network.query("c")[0] == pytest.approx(0.83)
    assert network.query("z").mean == pytest.approx(3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Give a structure"),
        ({"structure": "a -> bb"}, "no column 'bb'. Did you mean 'b'.*declared hidden"),
        ({"structure": "a -> b; b -> a"}, "form a cycle"),
        ({"structure": "a -> a"}, "form a cycle"),
        ({"structure": "a -> ; b"}, "Cannot read line 1"),
        ({"structure": "a <- b"}, "Cannot read line 1"),
        ({"structure": [("a", "b", "c")]}, "An arc is a pair"),
        ({"structure": iter(())}, "has run out"),
        ({"structure": pl.DataFrame({"from": ["a", "b"], "to": ["b", None]})}, "row 2 .* an end"),
        ({"structure": "h -> a", "hidden": {"h": "real"}}, "A hidden node is a category"),
        ({"structure": "absent.bif"}, "absent.bif"),
        ({"structure": "a -> b", "hidden": {"h": 2}}, "hidden 'h'"),
        ({"structure": "h -> a, b", "hidden": {"h": 0}}, "number of states of 'h'"),
        ({"structure": "a -> b", "states": {"a": ["x"]}}, "has 'y', but its states are 'x'"),
        ({"structure": "a -> b", "tied": [["a", "b"]]}, "cannot share a table"),
        ({"structure": "a -> b", "fixed": ["a"]}, "Pass a start"),
        ({"structure": "a -> b", "fixed": {"a": [0.5, 0.4]}}, "must sum to 1"),
        ({"structure": "a -> b", "fixed": {"a": [1, 0]}}, r"row 5 \(counting from 1\) impossible"),
        ({"structure": "a -> b", "prior": BDeu(), "estimate": "ml"}, "A prior needs"),
        ({"structure": "a -> b", "prior": 3}, "prior must be"),
        ({"structure": "a -> b", "memory": "lots"}, "memory must be"),
        ({"structure": "a -> b", "max_parents": 1}, "needs search="),
        ({"search": "tan"}, "target"),
        ({"search": "hill-climb", "required": "a -> b", "forbidden": "a -> b"}, "forbidden"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(SoftcountError, match=message):
        BayesNet(**settings).fit(ROWS)


def test_a_number_cannot_be_the_parent_of_a_category(penguins):
    with pytest.raises(SoftcountError, match=r"'body_mass_g' \(real\) cannot be a parent of 'sex'"):
        BayesNet("body_mass_g -> sex").fit(penguins["body_mass_g", "sex"])


def test_networks_that_cannot_merge():
    with pytest.raises(SoftcountError, match="differ at 'a'"):
        BayesNet("a -> b").fit(ROWS).merge(BayesNet("b -> a").fit(ROWS))
    hidden = BayesNet("h -> a, b", hidden={"h": 2}, n_init=1).fit(ROWS)
    with pytest.raises(SoftcountError, match="Hidden states"):
        hidden.merge(hidden)


def skeleton(network):
    return set(map(frozenset, network.edges_))


@pytest.mark.parametrize("search", ["chow-liu", "hill-climb"])
def test_search_finds_a_chain_though_hardly_any_row_is_complete(search):
    names = [f"n{place}" for place in range(8)]
    tables = {"n0": [0.5, 0.5]} | {name: [[0.85, 0.15], [0.2, 0.8]] for name in names[1:]}
    truth = BayesNet.from_parameters(" -> ".join(names), probabilities=tables)
    table = with_gaps(truth.sample(3000), 0.45)
    found = BayesNet(search=search).fit(table)
    assert skeleton(found) == skeleton(truth)
    assert found.log_likelihood_ >= truth.score_samples(table).sum()


@QUIET
def test_search_obeys_its_rules_on_mixed_columns(penguins):
    tan = BayesNet(search="tan", target="species").fit(penguins)
    assert {child for parent, child in tan.edges_ if parent == "species"} == {*penguins.columns[1:]}
    assert (tan.predict(penguins) == penguins["species"].to_numpy()).mean() > 0.97
    rules = {"required": "year -> sex", "forbidden": "species -> island; island -> species"}
    found = BayesNet(search="hill-climb", max_parents=2, **rules).fit(penguins)
    assert ("year", "sex") in found.edges_
    assert {"species", "island"} not in skeleton(found)
    assert max(np.unique([child for _, child in found.edges_], return_counts=True)[1]) == 2


@QUIET
@pytest.mark.usefixtures("reference")
def test_hill_climbing_on_alarm_is_as_good_as_the_truth():
    """test_structure_search.py holds the search itself to pyAgrum's."""
    truth = load(REFERENCE / "networks" / "alarm.bif")
    table = truth.sample(20_000)
    ours = BayesNet(search="hill-climb", estimate="ml").fit(table).bic(table)
    assert ours <= BayesNet(truth.edges_, estimate="ml").fit(table).bic(table)


@QUIET
@parametrize_with_checks([BayesNet(search="chow-liu", target=0, columns="category")])
def test_estimator_contract(estimator, check):
    check(estimator)
