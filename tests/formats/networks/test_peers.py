"""Network files against pyAgrum, pgmpy and published answers."""

import itertools
import math

import numpy as np
import pyagrum
import pytest
from conftest import REFERENCE
from file_samples import LAWN, WET, sample
from pgmpy.readwrite import BIFReader, NETReader, XDSLReader, XMLBIFReader

from softcount import SoftcountWarning
from softcount.formats.networks import read, write

PGMPY = {".bif": BIFReader, ".bifxml": XMLBIFReader, ".net": NETReader, ".xdsl": XDSLReader}


def by_pyagrum(path):
    """Each node's axes, as names with their states, and its table along them."""
    network, result = pyagrum.loadBN(str(path)), {}
    for name in network.names():
        table = network.cpt(name)
        axes = {axis: tuple(network.variable(axis).labels()) for axis in reversed(table.names)}
        result[name] = axes, table.toarray()
    return result


def by_pgmpy(path):
    return {
        cpd.variable: ({axis: tuple(cpd.state_names[axis]) for axis in cpd.variables}, cpd.values)
        for cpd in PGMPY[path.suffix](str(path)).get_model().get_cpds()
    }


def assert_agree(nodes, theirs):
    states = {node.name: node.states for node in nodes}
    assert states.keys() == theirs.keys()
    for node in nodes:
        (axes, table), order = theirs[node.name], (*node.parents, node.name)
        assert axes == {axis: states[axis] for axis in order}
        table = table.transpose([list(axes).index(axis) for axis in order])
        # pyAgrum reads single precision, and neither peer renormalises.
        np.testing.assert_allclose(node.table, table / table.sum(-1, keepdims=True), atol=2e-7)


@pytest.mark.usefixtures("reference")
class TestReferenceFiles:
    @pytest.mark.parametrize(
        ("name", "peer"),
        [
            *(
                (f"networks/{name}.bif", by_pyagrum)
                for name in ("alarm", "andes", "asia", "hepar2", "munin1", "pigs", "water")
            ),
            ("networks/win95pts.bif", by_pyagrum),
            ("networks/child.bif", by_pgmpy),
            ("formats/alarm_bnlearn.net", by_pyagrum),
            ("formats/chest_clinic_hugin.net", by_pyagrum),
            ("formats/golf_hugin.net", by_pyagrum),
            ("formats/test2_hugin.net", by_pyagrum),
            ("formats/alarm_agrum.xmlbif", by_pyagrum),
            ("formats/dog.xmlbif", by_pgmpy),
            ("formats/sample_bn_genie.xdsl", by_pgmpy),
        ],
    )
    @pytest.mark.filterwarnings("error::softcount.SoftcountWarning")
    def test_tables_are_the_peers(self, name, peer, tmp_path):
        link = tmp_path / name.partition("/")[2].replace(".xmlbif", ".bifxml")
        link.symlink_to(REFERENCE / name)
        assert_agree(read(REFERENCE / name), peer(link))

    def test_hugin_weights_are_normalised_with_one_notice(self):
        path = REFERENCE / "formats/test1_hugin.net"
        with pytest.warns(SoftcountWarning, match="'C4', 'C3', 'C2', 'C1'") as notices:
            nodes = read(path)
        assert len(notices) == 1
        assert nodes[2].table[1, 1].tolist() == [29 / 36, 7 / 36]
        assert_agree(nodes, by_pyagrum(path))

    def test_uai_gives_the_chest_clinic_marginals(self):
        nodes = read(REFERENCE / "formats/ChestClinic_merlin.uai")
        first = np.zeros(8)
        for world in itertools.product((0, 1), repeat=8):
            cells = [n.table[tuple(world[int(x)] for x in (*n.parents, n.name))] for n in nodes]
            first += math.prod(cells) * (1 - np.array(world))
        # Smoker, bronchitis, cancer, Asia, tuberculosis, either, X-ray, dyspnoea.
        expected = [0.5, 0.45, 0.055, 0.01, 0.0104, 0.064828, 0.11029004, 0.4359706]
        np.testing.assert_allclose(first, expected, rtol=1e-9)

    @pytest.mark.parametrize(
        ("extension", "peer", "states"),
        [
            ("bif", by_pgmpy, ("<7.5", ">=7.5")),
            ("bifxml", by_pgmpy, ("<7.5", ">=7.5")),
            ("net", by_pyagrum, ("<7.5", ">=7.5")),
            ("xdsl", by_pgmpy, ("lt_7_5", "ge_7_5")),
        ],
    )
    @pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")
    def test_odd_states_convert(self, extension, peer, states, tmp_path):
        nodes, path = read(REFERENCE / "networks/child.bif"), tmp_path / f"child.{extension}"
        write(path, nodes)
        back = {node.name: node for node in read(path)}
        assert back["CO2Report"].states == states
        assert all(np.array_equal(node.table, back[node.name].table) for node in nodes)
        assert_agree(back.values(), peer(path))


@pytest.mark.parametrize(
    ("extension", "peer"),
    [
        *itertools.product(("bif", "bifxml", "net"), (by_pyagrum, by_pgmpy)),
        ("xdsl", by_pgmpy),  # pyAgrum takes XDSL's parents in the opposite order to GeNIe
    ],
)
def test_peers_read_what_is_written(extension, peer, tmp_path):
    path = tmp_path / f"lawn.{extension}"
    write(path, LAWN[::-1])
    assert_agree(LAWN, peer(path))


@pytest.mark.parametrize("peer", [by_pyagrum, by_pgmpy])
def test_a_bif_table_with_parents_is_ordered_as_the_peers_order_it(peer, tmp_path):
    path = tmp_path / "lawn.bif"
    write(path, LAWN)
    values = ", ".join(map(str, np.moveaxis(WET, -1, 0).ravel()))
    path.write_text(path.read_text().partition("  (yes, on)")[0] + f"  table {values};\n}}\n")
    assert_agree(read(path), peer(path))


@pytest.mark.parametrize("extension", ["bif", "bifxml", "net"])
def test_what_pyagrum_writes_is_read(extension, tmp_path):
    network = pyagrum.loadBN(str(sample(tmp_path, "bif")))
    path = tmp_path / f"saved.{extension}"
    pyagrum.saveBN(network, str(path))
    assert_agree(read(path), by_pyagrum(tmp_path / "lawn.bif"))


@pytest.mark.parametrize("extension", ["xdsl", "uai"])
def test_pyagrums_own_row_order_draws_a_notice(extension, tmp_path):
    network = pyagrum.loadBN(str(sample(tmp_path, "bif")))
    path = tmp_path / f"saved.{extension}"
    pyagrum.saveBN(network, str(path))
    with pytest.warns(SoftcountWarning, match="aGrUM .* as BIF"):
        read(path)
