"""This reads and writes XMLBIF 0.3."""

from collections.abc import Iterator, Sequence
from html import escape

from softcount.formats.networks.markup import HEAD, root
from softcount.formats.networks.nodes import Node
from softcount.formats.networks.reading import (
    Definition,
    Draft,
    LineError,
    Variable,
    numbers,
    unsupported,
)
from softcount.formats.networks.writing import UNPRINTABLE, Spelling, row_texts

# Readers drop the white space around an element's text.
NAMES = STATES = Spelling(rf"(?!\s)[^{UNPRINTABLE}]+(?<!\s)")


def parse(data: bytes) -> Draft:
    network = root(data, "bif", "XMLBIF").only("network")
    old = network.every("probability")
    if old:  # its tables are in another order
        raise LineError(old[0].line, "This is XMLBIF from before 0.3. Save it as XMLBIF 0.3.")
    draft = Draft()
    for variable in network.every("variable"):
        name, kind = variable.only("name").text.strip(), variable.attributes.get("type", "nature")
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(variable.line, name, kind)
        draft.variables.append(Variable(variable.line, name, variable.texts("outcome")))
    for definition in network.every("definition"):
        name, table = definition.only("for").text.strip(), definition.only("table")
        values = numbers(table.text, table.line)
        draft.definitions.append(Definition(table.line, name, definition.texts("given"), values))
    return draft


def _elements(tag: str, *texts: str) -> list[str]:
    return [f"  <{tag}>{escape(text, quote=False)}</{tag}>" for text in texts]


def write(nodes: Sequence[Node]) -> Iterator[str]:
    yield from (HEAD, '<BIF VERSION="0.3">', "<NETWORK>", "<NAME>unknown</NAME>")
    for node in nodes:
        yield '<VARIABLE TYPE="nature">'
        yield from _elements("NAME", node.name) + _elements("OUTCOME", *node.states)
        yield "</VARIABLE>"
    for node in nodes:
        assert node.table is not None
        yield "<DEFINITION>"
        yield from _elements("FOR", node.name) + _elements("GIVEN", *node.parents)
        yield from _elements("TABLE", "\n         ".join(row_texts(node.table)))
        yield "</DEFINITION>"
    yield from ("</NETWORK>", "</BIF>")
