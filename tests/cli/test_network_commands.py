"""Networks in the shell, and in files that must always open."""

import io
import itertools
import json
from pathlib import Path

import polars as pl
import pytest
from conftest import REFERENCE, ROOT
from enumeration import Truth, with_gaps
from numpy.testing import assert_allclose
from oracle import assert_same

from softcount import BayesNet, BDeu, Expert, Mixture, load

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
TRUTH = Truth.random(1, 4, density=0.8)
ARCS = "c0 -> c1, c2, c3"


@pytest.fixture
def rows(command):
    """Also leaves rows.csv and truth.bif in the folder."""
    TRUTH.network().save("truth.bif")
    table = with_gaps(TRUTH.network().sample(300), 0.1)
    table.write_csv("rows.csv")
    return table


def table_in(printed):
    return pl.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (f"--structure '{ARCS}' --sample-size 4", {"structure": ARCS, "prior": BDeu(4)}),
        ("--forbidden 'c0 -> c1'", {"search": "hill-climb", "forbidden": "c0 -> c1"}),
        ("--search tan --target c2", {"search": "tan", "target": "c2"}),
        (
            "--structure 'h -> c1, c2, c3' --hidden h=low,high --starts 2",
            {"structure": "h -> c1, c2, c3", "hidden": {"h": ["low", "high"]}, "n_init": 2},
        ),
        (
            f"--structure '{ARCS}' --expert truth.bif --sample-size 9",
            {"structure": ARCS, "prior": Expert(TRUTH.network(), 9)},
        ),
    ],
)
def test_fit_is_the_librarys(command, rows, flags, settings):
    facts = json.loads(command(f"fit network rows.csv {flags} -o net.json --json").out)
    expected = BayesNet(**settings).fit(rows)
    assert_same(load("net.json"), expected)
    assert facts["bic"] == pytest.approx(expected.bic(rows))
    assert list(map(tuple, facts["edges"])) == expected.edges_
    assert command("show net.json").out == expected.summary() + "\n"


@pytest.mark.usefixtures("rows")
def test_declared_whole_numbers_stay_numbers(command):
    command("fit network rows.csv --structure 'c0 -> c1' --states c1=3,2,1,0 -o net.json")
    assert load("net.json").states_["c1"] == [3, 2, 1, 0]


@pytest.mark.usefixtures("rows")
def test_queries(command):
    def answer(words):
        return json.loads(command(f"query truth.bif {words} --given c3=1 --json").out)

    joint = TRUTH.joint({"c3": 1}, ["c0", "c1", "c2"])
    assert_allclose(list(answer("c0")["probabilities"].values()), joint.sum(axis=(1, 2)))
    assert answer("c0 c2")["probabilities"]["1, 0"] == pytest.approx(joint[1, :, 0].sum())
    assert [item["target"] for item in answer("")] == ["c0", "c1", "c2"]
    assert joint[tuple(map(int, answer("--most-probable").values()))] == joint.max()
    rough = answer("c0 --method sampling --samples 5000")
    assert abs(rough["probabilities"]["0"] - joint[0].sum()) < 4 * rough["standard_error"]["0"]
    assert "standard error" in command("query truth.bif c0 --method sampling").out


def test_verbs_on_rows(command, rows):
    cases = rows.to_dicts()[:10]
    scores = table_in(command("score truth.bif rows.csv"))["log_probability"]
    assert_allclose(scores[:10], list(map(TRUTH.score, cases)), atol=1e-12)
    probabilities = table_in(command("predict truth.bif rows.csv --target c1"))["probability_0"]
    assert_allclose(
        probabilities[:10], [TRUTH.joint(row | {"c1": None}, ["c1"])[0] for row in cases]
    )
    assert table_in(command("impute truth.bif rows.csv")).equals(TRUTH.network().impute(rows))
    assert table_in(command("sample truth.bif -n 9 --given c3=1"))["c3"].to_list() == [1] * 9


@pytest.mark.usefixtures("rows")
def test_convert_goes_round_the_formats(command):
    names = ["truth.bif", "a.net", "b.xmlbif.gz", "c.json", "d.bif", "e.dot"]
    for source, target in itertools.pairwise(names):
        command(f"convert {source} {target}")
    assert Path("d.bif").read_text() == Path("truth.bif").read_text()
    assert Path("e.dot").read_text().count("->") == len(TRUTH.network().edges_)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("fit network rows.csv --structure 'c0 -> cl'", "no column 'cl'"),
        ("fit network rows.csv --structure 'h -> c1' --hidden h", "--hidden takes NODE=K"),
        ("fit network rows.csv --structure 'c0 -> c1' --tied c0", "two or more names"),
        ("predict truth.bif rows.csv", "Name the node to predict"),
        ("query truth.bif c0 --given c1=7", "no level of 'c1'"),
        ("query truth.bif c0 --given c3=1 --memory 100", "largest clique"),
        ("query truth.bif c0 --samples 5", "needs --method sampling"),
        ("sample truth.bif --state-column s", "does not apply"),
        ("convert truth.bif out.csv", "Cannot tell the format"),
        ("convert truth.bif truth.bif", "is an input"),
        ("convert mixture.json out.bif", "Only a network"),
        ("query mixture.json c0 c1", "Give one TARGET"),
        ("forecast truth.bif rows.csv", "Only an HMM"),
    ],
)
def test_bad_commands(command, rows, line, told):
    Mixture(1).fit(rows).save("mixture.json")
    assert told in command(line, status=2).err


@pytest.mark.usefixtures("reference")
def test_other_programs_files_give_pyagrums_posteriors(tmp_path):
    import pyagrum

    for path in (REFERENCE / "formats").iterdir():
        network, copy = load(path), tmp_path / "copy.bifxml"
        network.save(copy)  # test_files_peers.py holds the tables to the peers' own reading
        *nodes, last = network.states_
        state = network.query(last).probabilities
        peer = pyagrum.LazyPropagation(pyagrum.loadBN(str(copy)))
        best = max(state, key=state.get)
        peer.setEvidence({last: list(state).index(best)})
        answers = network.marginals({last: best})
        for node in nodes:
            ours = list(answers[node].probabilities.values())
            assert_allclose(ours, peer.posterior(node).toarray(), atol=1e-6)


def test_version_1_files_open_whole():
    truth, case = Truth.random(3, 4, 2, 1, density=0.7), {"c1": 1, "c3": 0, "r1": 0.5, "p0": 2}
    by_hand, fitted = (
        load(ROOT / "tests" / "formats" / "model_files" / f"v1-network{name}.json")
        for name in ("-written", "")
    )
    assert by_hand.log_probability(case) == pytest.approx(truth.score(case), rel=1e-12)
    assert fitted.log_probability(case) == pytest.approx(-5.507149977430975, rel=1e-12)
    assert_same(fitted.prior.network, by_hand)
    fitted.partial_fit(fitted.sample(20).drop("c0"))
    assert fitted.summary().startswith("Read 100 rows")
    assert fitted.table("c2")["probability"].equals(by_hand.table("c2")["probability"])
    assert fitted.table("p1").equals(fitted.table("p2"))
