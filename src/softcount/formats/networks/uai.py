"""This reads the format of the UAI competitions, whose nodes and states have only numbers."""

import re

from softcount.formats.networks.nodes import check_size
from softcount.formats.networks.reading import (
    Definition,
    Draft,
    LineError,
    Variable,
    at_line,
    decoded,
    numbers,
)

WORD = re.compile(r"\S+")


class WordStream:
    """A file's words are taken in order. Line breaks mean nothing, but errors name them."""

    def __init__(self, text: str) -> None:
        self.text, self.matches = text, WORD.finditer(text)
        self.line, self.end = 1, 0

    def take(self, what: str) -> str:
        match = next(self.matches, None)
        if match is None:
            raise LineError(
                self.line, f"The file ends where {what} should follow. Is it cut short?"
            )
        self.line += self.text.count("\n", self.end, match.start())
        self.end = match.end()
        return match[0]

    def whole(self, what: str, limit: str = "table entries") -> int:
        word = self.take(what)
        if not re.fullmatch(r"[0-9]{1,30}", word):
            raise LineError(self.line, f"Expected {what}, but found {word[:30]!r}.")
        with at_line(self.line):
            check_size(int(word), limit)
        return int(word)

    def definition(self, scope: list[str]) -> Definition:
        *parents, name = scope
        count = self.whole(f"the size of the table of node {name}")
        line, start = self.line, self.end
        for _ in range(count):
            self.take("a probability")
        return Definition(line, name, tuple(parents), numbers(self.text[start : self.end], line))

    def scope(self) -> list[str]:
        size = self.whole("the number of nodes in a table")
        if not size:
            raise LineError(self.line, "This table is for no node. Remove it.")
        with at_line(self.line):
            check_size(size - 1, "parents", "This node")
        return [str(self.whole("the number of a node")) for _ in range(size)]


def parse(data: bytes) -> Draft:
    text, comments = re.subn(r"#.*", "", decoded(data))
    words = WordStream(text)
    kind = words.take("BAYES")
    if kind.upper() != "BAYES":
        raise LineError(
            words.line,
            f"The file starts with {kind[:30]!r}. Only BAYES files hold a Bayesian network; "
            "the factors of a MARKOV file are not conditional probabilities.",
        )
    count = words.whole("the number of nodes", "statements")
    sizes = [(words.whole("a number of states"), words.line) for _ in range(count)]
    scopes = [words.scope() for _ in range(words.whole("the number of tables", "statements"))]
    draft = Draft(definitions=[words.definition(scope) for scope in scopes])
    if text[words.end :].strip():
        extra = words.take("more")
        raise LineError(words.line, f"{extra[:30]!r} follows the last table. Check the sizes.")
    # Each state has an entry, so the file's own length bounds the names made here.
    spare = len(text)
    for node, (size, line) in enumerate(sizes):
        spare -= size
        if spare < 0:
            raise LineError(line, f"The file is too short for the {size:,} states of node {node}.")
        draft.variables.append(Variable(line, str(node), tuple(map(str, range(size)))))
    if comments and any(len(scope) > 2 for scope in scopes):
        draft.remarks.append(
            "Standard UAI has no comments. aGrUM writes them, and orders its rows differently from "
            "the standard, which is followed here. If aGrUM wrote this file, save it as BIF."
        )
    return draft
