"""This reads and writes XDSL, the format of GeNIe and SMILE."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, unknown
from softcount.formats.networks.markup import HEAD, Element, root
from softcount.formats.networks.nodes import Axes, Node
from softcount.formats.networks.reading import (
    Definition,
    Draft,
    LineError,
    Variable,
    check_count,
    numbers,
    unsupported,
)
from softcount.formats.networks.writing import Spelling, page_positions, parents_first, row_texts

# GeNIe wants identifiers. States such as 0 and 1 are common, and other readers take them.
_IDENTIFIER = r"(?a)[A-Za-z]\w*"
NAMES = Spelling(r"[^\W\d_]\w*", _IDENTIFIER)
STATES = Spelling(r"\w+", _IDENTIFIER)


def parse(data: bytes) -> Draft:
    top = root(data, "smile", "XDSL")
    dynamic = top.every("dynamic")
    if dynamic:
        raise LineError(dynamic[0].line, "This network is dynamic. Unroll it in GeNIe first.")
    draft = Draft()
    for element in top.only("nodes").children:
        draft.definitions.append(_definition(element))
        states = tuple(state.attributes.get("id", "") for state in element.every("state"))
        draft.variables.append(Variable(element.line, draft.definitions[-1].name, states))
    editors = [genie for part in top.every("extensions") for genie in part.every("genie")]
    by_agrum = any(genie.attributes.get("app", "").startswith("aGrUM") for genie in editors)
    if by_agrum and any(len(definition.parents) > 1 for definition in draft.definitions):
        draft.remarks.append(
            "aGrUM wrote this file, and may have ordered the rows of nodes with several parents "
            "differently from GeNIe, whose order is read here. Save it from aGrUM as BIF instead."
        )
    return draft


def _definition(element: Element) -> Definition:
    name = element.attributes.get("id", "")
    parents = tuple(" ".join(element.texts("parents")).split())
    if element.tag == "cpt":
        table = element.only("probabilities")
        return Definition(table.line, name, parents, numbers(table.text, table.line))
    if element.tag == "deterministic":
        results = element.only("resultingstates")
        entries = functools.partial(_certain, name, results.text.split())
        return Definition(results.line, name, parents, entries)
    if element.tag in ("noisymax", "noisyadder"):
        raise LineError(
            element.line,
            f"Node {name!r} is of type {element.tag!r}, which is not read. "
            "Change it to a general chance node in GeNIe, so that the file holds its full table.",
        )
    raise unsupported(element.line, name, element.tag)


def _certain(name: str, results: list[str], axes: Axes, states: Sequence[str]) -> Floats:
    """Build the table of a node that takes one known state for each setting of its parents."""
    check_count(name, len(results), math.prod(map(len, axes.values())))
    codes = {state: code for code, state in enumerate(states)}
    table = np.zeros((len(results), len(states)))
    for row, result in enumerate(results):
        if result not in codes:
            raise SoftcountError(
                f"Node {name!r} has a wrong result. {unknown('state', result, states)}"
            )
        table[row, codes[result]] = 1
    return table


def write(nodes: Sequence[Node]) -> Iterator[str]:
    yield from (HEAD, '<smile version="1.0" id="Network" numsamples="10000">', "  <nodes>")
    for node in parents_first(nodes):  # SMILE resolves each parent as it reads
        assert node.table is not None
        yield f'    <cpt id="{node.name}">'
        yield from (f'      <state id="{state}" />' for state in node.states)
        if node.parents:
            yield f"      <parents>{' '.join(node.parents)}</parents>"
        yield f"      <probabilities>{' '.join(row_texts(node.table))}</probabilities>"
        yield "    </cpt>"
    yield from ("  </nodes>", "  <extensions>")
    yield '    <genie version="1.0" app="softcount" name="Network">'
    for name, (left, top) in page_positions(nodes).items():
        yield f'      <node id="{name}">'
        yield f"        <name>{name}</name>"
        yield '        <interior color="ffffff" />'
        yield '        <outline color="000000" />'
        yield '        <font color="000000" name="Arial" size="8" />'
        yield f"        <position>{left} {top} {left + 100} {top + 40}</position>"
        yield "      </node>"
    yield from ("    </genie>", "  </extensions>", "</smile>")
