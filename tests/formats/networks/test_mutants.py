"""A damaged network file loads as a sound network or raises SoftcountError, in little memory."""

import gzip
import random
import re
import tracemalloc

import numpy as np
import pytest
from file_samples import SAMPLES

from softcount import SoftcountError
from softcount.formats import networks

pytestmark = pytest.mark.filterwarnings("ignore::softcount.SoftcountWarning")

MUTANTS = 250
MOST_BYTES = 20e6
TOKEN = re.compile(r"[\w.]+|\s+|.", re.S)
INTRUDERS = [
    "", "0", "-1", "1e999", "1e-999", "nan", "inf", "9" * 9, "9" * 30, "9" * 5000, "0.5.5", "٣",
    "rain", "wet", "yes", "table", "default", '"', '""', "\\", "(" * 3000, "{", "}", ")", "|", ";",
    "/*", "//", "%", "<", "<a>" * 3000, "</", "&amp;", "&x;", "&#0;", "<!--", "²",
    "\0", "\ufeff", "é",
    '<!DOCTYPE a [<!ENTITY x "y">]>', ' encoding="klingon"', ' encoding="utf-16"',
]  # fmt: skip


def mutant(text, chance):
    """With tokens or lines replaced, dropped, repeated or swapped; or cut short; or a bad byte."""
    for _ in range(chance.randint(1, 2)):
        parts = (TOKEN.findall(text) if chance.random() < 0.7 else text.splitlines(True)) or [""]
        here, there = chance.randrange(len(parts)), chance.randrange(len(parts))
        match chance.randrange(6):
            case 0 | 1:
                parts[here] = chance.choice(INTRUDERS)
            case 2:
                parts.insert(here, chance.choice([*INTRUDERS, *parts]))
            case 3:
                parts[here] *= chance.choice([0, 2, 40])
            case 4:
                parts[here], parts[there] = parts[there], parts[here]
            case 5:
                parts = parts[:here] + parts[there:] * chance.randrange(2)
        text = "".join(parts)
    return text.encode()


def damaged(data, chance):
    place = chance.randrange(len(data))
    return data[:place] + chance.randbytes(1) + data[place + 1 :] * chance.randrange(2)


def assert_sound(nodes):
    states = {node.name: node.states for node in nodes}
    assert len(states) == len(nodes)
    for node in nodes:
        assert len(set(node.states)) == len(node.states)
        assert node.table.shape == tuple(len(states[name]) for name in (*node.parents, node.name))
        assert (node.table >= 0).all()
        np.testing.assert_allclose(node.table.sum(axis=-1), 1)


@pytest.mark.parametrize("extension", SAMPLES)
@pytest.mark.slow
def test_mutants_load_or_are_refused(tmp_path, extension):
    chance, sample, loaded = random.Random(extension), SAMPLES[extension], 0
    plain, packed = tmp_path / f"a.{extension}", tmp_path / f"a.{extension}.gz"
    plain.write_text(sample)
    networks.read(plain)  # builds the parser
    tracemalloc.start()
    try:
        for number in range(MUTANTS):
            path = plain if number % 20 else packed
            data = sample.encode() if path == plain else gzip.compress(sample.encode(), mtime=0)
            path.write_bytes(mutant(sample, chance) if number % 10 else damaged(data, chance))
            try:
                nodes = networks.read(path)
            except SoftcountError:
                continue
            assert_sound(nodes)
            loaded += 1
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    assert 0 < loaded < MUTANTS
