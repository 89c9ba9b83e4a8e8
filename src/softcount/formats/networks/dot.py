"""This writes Graphviz's DOT, a drawing of the arcs without states or tables."""

from collections.abc import Iterator, Sequence

from softcount.formats.networks.nodes import Node
from softcount.formats.networks.writing import UNPRINTABLE, Spelling

NAMES = Spelling(rf"(?:\n|[^{UNPRINTABLE}])+")
STATES = Spelling(r"(?s).*")
# Graphviz reads \N and the like as commands in a label, and &lt; as an entity.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def write(nodes: Sequence[Node]) -> Iterator[str]:
    quoted = {node.name: f'"{node.name.translate(ESCAPES)}"' for node in nodes}
    yield "digraph network {"
    for node in nodes:
        shape = "ellipse" if node.table is None else "box"
        yield f"  {quoted[node.name]} [label={quoted[node.name]}, shape={shape}];"
    for node in nodes:
        yield from (f"  {quoted[parent]} -> {quoted[node.name]};" for parent in node.parents)
    yield "}"
