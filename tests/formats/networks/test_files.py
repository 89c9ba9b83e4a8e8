"""Reading and writing sound network files."""

import gzip
import subprocess
import sys
import warnings

import numpy as np
import pytest
from file_samples import LAWN, SAMPLES, WET, plain, sample
from hypothesis import given, settings
from hypothesis import strategies as st

from softcount import SoftcountWarning
from softcount.formats.networks import Node, is_network_file, read, write

pytestmark = pytest.mark.filterwarnings("error::softcount.SoftcountWarning")
WRITTEN = ["bif", "xmlbif", "net", "xdsl"]


def coin(name, states=("a", "b"), parents=()):
    return Node(
        name, states, parents, np.full((2,) * len(parents) + (len(states),), 1 / len(states))
    )


def test_extensions():
    for name in ("a.bif", "A.BIF.GZ", "a.b.xmlbif", "a.bifxml", "a.xml", "a.Net", "a.uai", "a.gv"):
        assert is_network_file(name)
    for name in ("a.json", "a.gz", "bif", "a.bif.zip", "a.bif/b", "a.csv.gz"):
        assert not is_network_file(name)


def test_lark_waits_until_a_grammar_is_needed(tmp_path):
    code = (
        "import sys; from softcount.formats.networks import read\n"
        "for path in sys.argv[1:]: read(path); print('lark' in sys.modules)"
    )
    command = [sys.executable, "-c", code, sample(tmp_path, "xdsl"), sample(tmp_path, "bif")]
    assert subprocess.check_output(command, text=True).split() == ["False", "True"]


@pytest.mark.parametrize("extension", WRITTEN)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_samples(extension, line_end, mark, tmp_path):
    path = sample(tmp_path, extension, "0.2", "2.0E-001", "0.8", "+.8", "\n", line_end)
    path.write_bytes(mark.encode() + path.read_bytes())
    assert plain(read(path)) == plain(LAWN)


def test_uai_tables_belong_to_the_last_node_of_their_scope(tmp_path):
    nodes = read(sample(tmp_path, "uai"))
    assert [node.table.tolist() for node in nodes] == [node.table.tolist() for node in LAWN]
    assert plain(nodes)[2][:3] == ("2", ("0", "1"), ("0", "1"))


@pytest.mark.parametrize(
    ("extension", "changes"),
    [
        ("bif", ("0.8, 0.2;", "0.8, /* a;\n} */ 0.2; // (no, on) 1, 0;", "yes, no", "yes//\nno")),
        ("bif", ("{ type", '{ property "a;b" ; property at = (1, 2) http://x ; type')),
        ("bif", ("(no, on)", "property x; (no, on)", "lawn { }", '"My lawn" { property a; }')),
        ("bif", ("rain", '"rain"', "(yes", '("yes"', ",", "", "|", "")),
        ("bif", ("network lawn { }", "", " [ 2 ] ", "[2]")),
        ("bif", ("(no, on)", "default")),
        ("net", ("(0.7 0.3))", '(0.7 0.3)) % 5" (a; b', "{ states", '{ label = "5%;\\"}"; states')),
        ("net", ("net { }", "class lawn { inputs = ();", "1.0)));\n}", "1.0))); } } % lawn")),
        ("net", ("node rain", "discrete node rain", "(rain)", "(rain |)", '"yes"', "yes")),
        ("net", ("  data =", "model_data = (if (a == 1, b >= 2, c)); experience = (1); data =")),
        ("xmlbif", ("<BIF", "<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]><!-- c --><BIF")),
        ("xmlbif", ("VARIABLE", "variable", ">rain<", ">\n <![CDATA[rain]]> <", "yes", "&#121;es")),
        ("xdsl", ("</cpt>", '<property id="a">b</property></cpt>')),
    ],
)
def test_other_ways_to_say_the_same(extension, changes, tmp_path):
    assert plain(read(sample(tmp_path, extension, *changes))) == plain(LAWN)


def test_bif_keywords_can_be_names(tmp_path):
    nodes = read(sample(tmp_path, "bif", "rain", "table", "yes", "property", "low", "default"))
    assert (nodes[0].name, nodes[0].states) == ("table", ("property", "no"))
    assert nodes[2].table.tolist() == WET.tolist()


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ('states = ("" ""); subtype = number; state_values = (1 2.5);', ("1", "2.5")),
        ("subtype = interval; state_values = (0 5 inf);", ("0 - 5", "5 - inf")),
        ("subtype = boolean;", ("false", "true")),
        (r'states = ("5\" (wide)" "10%");', ('5" (wide)', "10%")),
    ],
)
def test_hugin_states(attributes, states, tmp_path):
    assert read(sample(tmp_path, "net", 'states = ("yes" "no");', attributes))[0].states == states


def test_deterministic_xdsl_nodes_become_tables(tmp_path):
    node = (
        '<deterministic id="mud"><state id="a"/><state id="b"/><parents>rain hose</parents>'
        "<resultingstates>a a b b a b</resultingstates></deterministic></nodes>"
    )
    table = read(sample(tmp_path, "xdsl", "</nodes>", node))[3].table
    assert table.tolist() == np.eye(2)[[[0, 0, 1], [1, 0, 1]]].tolist()


@pytest.mark.parametrize("extension", ["xmlbif", "xdsl"])
@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "UTF-16", "UTF-8"])
def test_xml_is_in_its_declared_encoding(extension, encoding, tmp_path):
    path = sample(tmp_path, extension, "rain", "grêle", "?>", f' encoding="{encoding}"?>')
    path.write_bytes(path.read_bytes().decode().encode(encoding))
    assert read(path)[2].parents == ("grêle", "hose")


@pytest.mark.parametrize("extension", SAMPLES)
@pytest.mark.parametrize("third", ["0.33", "0.333", "0.3333", "0.33333334"])
def test_rounded_rows_are_renormalised_in_silence(extension, third, tmp_path):
    path = sample(tmp_path, extension, "0.375", third, "0.125", third)
    path.write_text(path.read_text().replace("0.5,", f"{third},").replace("0.5 ", f"{third} "))
    np.testing.assert_allclose(read(path)[1].table, 1 / 3, rtol=1e-15)


@pytest.mark.parametrize("digits", [".2f", ".3f", ".4f", ".2g", ".3g", ".6g"])
def test_any_honest_rounding_passes(digits, tmp_path):
    table = np.random.default_rng(0).dirichlet(np.full(5, 20), size=300)
    rows = " ".join(format(value, digits) for value in table.ravel())
    path = tmp_path / "rounded.uai"
    path.write_text(f"BAYES 2 300 5 2 1 0 2 0 1 300 1 {'0 ' * 299} 1500 {rows}")
    np.testing.assert_allclose(read(path)[1].table.sum(axis=1), 1, rtol=1e-15)


@pytest.mark.parametrize("extension", [*WRITTEN, "BIF.GZ", "xml.gz", "net.gz", "xdsl.gz"])
def test_tables_come_back_bit_for_bit(extension, tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        Node("a", ("only",), (), np.array([1 - 9e-13])),
        Node("b", ("x", "y", "z"), (), np.array([5e-324, 1e-300, 1.0])),
        Node("c", ("x", "y"), ("b",), random.dirichlet([1, 1], size=3)),
        Node("d", tuple("pqrs"), ("c", "a", "b"), random.dirichlet([0.1] * 4, size=(2, 1, 3))),
    ]
    path = tmp_path / f"a.{extension}"
    write(path, nodes)
    assert plain(read(path)) == plain(nodes)
    if extension.lower().endswith(".gz"):
        assert b"1e-300" in gzip.decompress(path.read_bytes())


@pytest.mark.parametrize("extension", WRITTEN)
def test_order_is_kept_except_that_xdsl_puts_parents_first(extension, tmp_path):
    path = tmp_path / f"a.{extension}"
    write(path, LAWN[::-1])
    assert plain(read(path)) == plain(LAWN if extension == "xdsl" else LAWN[::-1])


@pytest.mark.parametrize(
    ("extension", "name", "states", "new_name", "new_states", "words"),
    [
        ("bif", "a b", ("<5", "x, (y)"), "a b", ("<5", "x, (y)"), "do not accept 'a b', '<5'"),
        ("bif", "a", ('5"', "x5"), "a", ("x5_2", "x5"), "cannot spell '5\"'; the file has 'x5_2'"),
        ("net", "my age", ("<5 %", 'a"b'), "my_age", ("<5 %", "a_b"), "cannot spell 'my age'"),
        ("net", "node", ("a", "b"), "node_2", ("a", "b"), "cannot spell 'node'"),
        ("net", "âge", ("a", "b"), "âge", ("a", "b"), "do not accept 'âge'"),
        ("xdsl", "1st", ("-1", "<=1"), "x1st", ("minus_1", "le_1"), "cannot spell '1st', '-1'"),
        ("xdsl", "a", ("0", "1"), "a", ("0", "1"), "do not accept '0', '1'"),
        ("xmlbif", "<a&b>", (" a", "a"), "<a&b>", ("a_2", "a"), "cannot spell ' a'"),
    ],
)
def test_awkward_names_get_one_notice(
    extension, name, states, new_name, new_states, words, tmp_path
):
    path = tmp_path / f"a.{extension}"
    with pytest.warns(SoftcountWarning, match=words) as notices:
        write(path, [coin(name, states), coin("child", parents=(name,))])
    parent, child = read(path)
    assert (parent.name, parent.states, child.parents) == (new_name, new_states, (new_name,))
    assert len(notices) == 1


LETTERS = st.sampled_from('a1_ /*"\\%;(){}|,<&\n\ufeff\ud800\u2028²é') | st.characters()


@pytest.mark.parametrize("extension", WRITTEN)
@settings(max_examples=100)
@given(
    words=st.lists(st.text(LETTERS, min_size=1, max_size=4), min_size=2, max_size=2, unique=True)
)
def test_any_name_survives_or_is_reported(extension, words, tmp_path):
    nodes = [coin(words[0], tuple(words)), coin(words[1], parents=(words[0],))]
    with warnings.catch_warnings(record=True, action="always") as notices:
        path = tmp_path / f"a.{extension}"
        write(path, nodes)
    told = any("cannot spell" in str(notice.message) for notice in notices)
    assert (plain(read(path)) != plain(nodes)) == told


def test_dot_draws_numeric_nodes_and_keeps_text_as_text(tmp_path):
    name = 'a" -> \\N &lt;\n\\'
    path = tmp_path / "a.gv"
    write(path, [coin(name), Node("node", (), (name,), None)])
    quoted = r'"a\" -> \\N &amp;lt;\n\\"'
    assert path.read_text().splitlines() == [
        "digraph network {",
        f"  {quoted} [label={quoted}, shape=box];",
        '  "node" [label="node", shape=ellipse];',
        f'  {quoted} -> "node";',
        "}",
    ]
